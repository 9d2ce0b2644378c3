"""What sampling guests' devices costs, with fake rings. See docs/benchmarks.md."""

import subprocess
from collections.abc import Iterator

from targets import verdict
from xenlab import BUILD

DEVICES = 1000
ALLOWED_SHARE = 0.01


def sampling() -> Iterator[str]:
    yield f"Sampling {DEVICES:,} fake rings"
    for busy in 0, 10, 100, DEVICES:
        said = subprocess.check_output([BUILD / "bench-sampler", str(DEVICES), str(busy)])
        share, readings = map(float, said.split())
        yield (f"  {busy:5,} at work: {share:6.2%} of a core, {readings:6,.0f} readings a second  "
               f"{verdict(share < ALLOWED_SHARE)}")
