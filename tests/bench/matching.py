"""Matching messages, in recordings that tests/bench/chatter.c makes up."""

import json
import os
import shutil
import statistics
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

from reader import XENTRAIL, Cost, measure
from targets import verdict
from xenlab.paths import BUILD

MILLION = 10**6
ROUNDS = 3
SECONDS_TARGET, MEMORY_TARGET_MB, LINEAR_TARGET = 2, 128, 1.25


def write_recording(out: Path, kind: str, messages: int) -> None:
    start, khz = 10**12, 2_500_000
    names = ("web", "db")
    for name in names:
        (out / "nodes" / name / "xentrail").mkdir(parents=True)
    description = subprocess.check_output([BUILD / "bench-chatter", kind, str(messages), str(start),
                                           *(out / "nodes" / name / "stream-0" for name in names)])
    (out / "manifest.json").write_text(json.dumps({
        "format": "xentrail-recording", "version": 1, "host": "bench", "cpu_khz": khz,
        "time": "2025-01-01T00:00:00Z", "tsc": str(start), "is_complete": True}))
    for domain, name in enumerate(names, 1):
        own = out / "nodes" / name / "xentrail"
        (own / "events.xml").write_bytes(description)
        (own / "anchors").write_text(f"{start} {start} 0 same-counter\n")
        (own / "node.json").write_text(json.dumps({
            "name": name, "domain": domain, "vcpus": 1, "clock_khz": khz, "ending": "stopped",
            "started_tsc": str(start), "ended_tsc": str(2 * start), "is_pulled": True}))


def time_flows(folder: Path, kind: str, messages: int) -> Cost:
    out = folder / "out"
    write_recording(out, kind, messages)
    os.sync()
    sockets = json.loads(subprocess.run([XENTRAIL, "info", "--json", out], capture_output=True,
                                        check=True).stdout)["sockets"]
    assert (sockets["messages"], sockets["inferred"]) == (messages, 0), sockets
    costs = [measure([XENTRAIL, "flows", out], folder) for _ in range(ROUNDS)]
    shutil.rmtree(out)
    return Cost(statistics.median(cost.seconds for cost in costs),
                max(cost.resident_mb for cost in costs))


def matching() -> Iterator[str]:
    yield (f"`xentrail flows`; median of {ROUNDS} (targets: a million messages in "
           f"{SECONDS_TARGET} s, ten million in linear time, both in {MEMORY_TARGET_MB} MB)")
    with tempfile.TemporaryDirectory(dir=os.environ.get("TMPDIR") or "/var/tmp") as folder:
        for kind in ("lasting", "brief", "datagrams"):
            one, ten = (time_flows(Path(folder), kind, count * MILLION) for count in (1, 10))
            growth = ten.seconds / one.seconds / 10
            yield (f"  {kind:10} {one.seconds:.2f} s {verdict(one.seconds < SECONDS_TARGET)}; "
                   f"ten million {ten.seconds:.1f} s, {growth:.2f} x for each "
                   f"{verdict(growth <= LINEAR_TARGET)}; "
                   f"{one.resident_mb:.0f} and {ten.resident_mb:.0f} MB "
                   f"{verdict(max(one.resident_mb, ten.resident_mb) <= MEMORY_TARGET_MB)}")
