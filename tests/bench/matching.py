"""Matching messages, in recordings that tests/bench/chatter.c makes up."""

import json
import math
import os
import random
import shutil
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.request import urlopen

from browser import viewing
from chatter import count_bytes, measure_bytes_read, write_chatter
from reader import XENTRAIL, Cost, measure
from targets import verdict
from viewer import MemoryWatch
from xenlab.paths import BUILD

MILLION = 10**6
ROUNDS = 3
SECONDS_TARGET, MEMORY_TARGET_MB, LINEAR_TARGET = 2, 128, 1.25
READ_TARGET_PERCENT, ZOOM_TARGET_MS, VIEWER_TARGET_MB = 5, 100, 64
ZOOMS = 200
QUESTIONS = ("explain", "explain --event db@2.000000000", "explain --process db:postgres",
             "explain --process db:postgres --at 2s", "sender --follow --event db@2.000000000",
             "sender --follow --process nginx", "sender --follow --process nginx --at 2s",
             "sender --process 100")


def time_flows(folder: Path, kind: str, messages: int) -> Cost:
    out = folder / "out"
    write_chatter(BUILD, out, kind, messages)
    os.sync()
    sockets = json.loads(subprocess.run([XENTRAIL, "info", "--json", out], capture_output=True,
                                        check=True).stdout)["sockets"]
    assert (sockets["messages"], sockets["inferred"]) == (messages, 0), sockets
    costs = []
    for _ in range(ROUNDS):
        shutil.rmtree(folder / "cache/xentrail/links")
        costs.append(measure([XENTRAIL, "flows", out], folder))
    shutil.rmtree(out)
    return Cost(statistics.median(cost.seconds for cost in costs),
                max(cost.resident_mb for cost in costs))


def matching() -> Iterator[str]:
    yield (f"the first `xentrail flows`, which saves the links; median of {ROUNDS} (targets: a "
           f"million messages in {SECONDS_TARGET} s, ten million in linear time, both "
           f"in {MEMORY_TARGET_MB} MB)")
    with tempfile.TemporaryDirectory(dir=os.environ.get("TMPDIR") or "/var/tmp") as folder:
        os.environ["XDG_CACHE_HOME"] = f"{folder}/cache"
        for kind in ("lasting", "brief", "datagrams"):
            one, ten = (time_flows(Path(folder), kind, count * MILLION) for count in (1, 10))
            growth = ten.seconds / one.seconds / 10
            yield (f"  {kind:10} {one.seconds:.2f} s {verdict(one.seconds < SECONDS_TARGET)}; "
                   f"ten million {ten.seconds:.1f} s, {growth:.2f} x for each "
                   f"{verdict(growth <= LINEAR_TARGET)}; "
                   f"{one.resident_mb:.0f} and {ten.resident_mb:.0f} MB "
                   f"{verdict(max(one.resident_mb, ten.resident_mb) <= MEMORY_TARGET_MB)}")


def time_zooms(out: Path) -> list[float]:
    """The server's answers, anywhere and at any scale, in ms."""
    dice, times = random.Random(1), []
    with viewing(out, stderr=subprocess.DEVNULL) as address:
        def ask(route: str) -> Any:
            with urlopen(f"{address}api/{route}") as reply:
                return json.load(reply)["answer"]

        while ask("status")["phase"] == "opening":
            time.sleep(0.1)
        lanes = ",".join(map(str, range(len(ask("outline")["lanes"]))))
        end = 10**10
        for _ in range(ZOOMS):
            length = int(math.exp(dice.uniform(math.log(1000), math.log(end))))
            start = dice.randrange(end - length + 1)
            began = time.perf_counter()
            picture = ask(f"picture?from={start}&to={start + length}&count=1400&lanes={lanes}")
            times.append(1000 * (time.perf_counter() - began))
            assert picture["messages"]["count"] or length < 100_000
    return sorted(times)


def ask_questions(out: Path, folder: Path) -> Iterator[str]:
    for question in QUESTIONS:
        command: list[str | Path] = [XENTRAIL, *question.split(), out]
        percent = 100 * measure_bytes_read(command) / count_bytes(out)
        yield (f"  {question:42} {1000 * measure(command, folder).seconds:4.0f} ms, reads "
               f"{percent:.2f}% {verdict(percent < READ_TARGET_PERCENT)}")
    watch = MemoryWatch()
    watch.start()
    try:
        times = time_zooms(out)
    finally:
        watch.is_over = True
    slow = times[len(times) * 95 // 100]
    yield (f"  {ZOOMS} zooms with arrows: median {statistics.median(times):.0f} ms, worst "
           f"{times[-1]:.0f}, 95th percentile {slow:.0f} {verdict(slow < ZOOM_TARGET_MS)}; "
           f"{watch.most_mb:.0f} MB {verdict(watch.most_mb < VIEWER_TARGET_MB)}")


def links() -> Iterator[str]:
    yield (f"50 million socket events, after `flows` (targets: a question reads "
           f"{READ_TARGET_PERCENT}%; a zoom takes {ZOOM_TARGET_MS} ms, in {VIEWER_TARGET_MB} MB)")
    with tempfile.TemporaryDirectory(dir=os.environ.get("TMPDIR") or "/var/tmp") as name:
        folder = Path(name)
        os.environ["XDG_CACHE_HOME"] = str(folder / "cache")
        out = write_chatter(BUILD, folder / "out", "lasting", 25 * MILLION)
        measure([XENTRAIL, "flows", out], folder)
        yield (f"  the recording has {count_bytes(out) / 1e9:.1f} GB, and its table "
               f"{count_bytes(folder / 'cache/xentrail/links') / 1e6:.0f} MB")
        yield from ask_questions(out, folder)
