"""Reaching an instant among nodes' events, in recordings that tests/bench/probed.c makes up."""

import json
import math
import os
import random
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import urlencode
from urllib.request import urlopen

from browser import viewing
from reader import XENTRAIL, measure
from stream import BLOCKED, RUNNING, change, item, window
from targets import verdict
from viewer import MemoryWatch
from xenlab.paths import BUILD

EVENTS = 50 * 10**6
KHZ = MS = 10**6
START, LENGTH = 10**12, 10**11
SHAPES = (2, 2), (64, 4)
SEEKS, ZOOMS, SHOWN_LANES = 40, 200, 32
TARGET_MS, MEMORY_TARGET_MB = 100, 64
COMMON = "".join(f'<field name="{name}" type="{kind}"/>'
                 for name, kind in (("tid", "u32"), ("pid", "u32"), ("comm", "string")))
CLASSES = f"""<events version="1" align="packed">
<event name="kprobe.vfs_read" id="0">{COMMON}<field name="size" type="u64"/></event>
<event name="tracepoint.sched.sched_switch" id="1">{COMMON}<field name="next_comm" type="string"/>
<field name="next_pid" type="s32"/></event>
</events>"""


def write_all_but_streams(out: Path, nodes: int) -> None:
    for domain in range(1, nodes + 1):
        own = out / f"nodes/g{domain}/xentrail"
        own.mkdir(parents=True)
        (own / "events.xml").write_text(CLASSES)
        (own / "anchors").write_text(f"{START} {START} 0 same-counter\n")
        (own / "node.json").write_text(json.dumps({
            "name": f"g{domain}", "domain": domain, "clock_khz": KHZ, "ending": "stopped",
            "started_tsc": str(START), "ended_tsc": str(2 * START), "is_pulled": True}))
    (out / "manifest.json").write_text(json.dumps({
        "format": "xentrail-recording", "version": 1, "host": "bench", "cpu_khz": KHZ,
        "time": "2025-01-01T00:00:00Z", "tsc": str(START), "is_complete": True}))
    changes = (change(at, 1, 0, BLOCKED, RUNNING) + change(at + MS, 1, 0, RUNNING, BLOCKED)
               for at in range(START, START + LENGTH, 10 * MS))
    (out / "xen.trace").write_bytes(window(0, item(kind="host", name="bench", cpu_khz=KHZ))
                                    + window(0, *changes) + window(0, item(kind="end")))


def write(out: Path, nodes: int, vcpus: int) -> None:
    write_all_but_streams(out, nodes)
    each = EVENTS // nodes // vcpus
    for number in range(nodes * vcpus):
        node, vcpu = divmod(number, vcpus)
        with open(out / f"nodes/g{node + 1}/stream-{vcpu}", "wb") as stream:
            subprocess.run([BUILD / "bench-probed", *map(str, (vcpu, each, START + number,
                                                               LENGTH // each))],
                           stdout=stream, check=True)
    os.sync()


def count_bytes_read(*words: str | Path) -> int:
    counts = subprocess.check_output(["sh", "-c", '"$@" >/dev/null && cat /proc/$$/io', "sh",
                                      XENTRAIL, *words], text=True)
    return int(counts.split()[1])


def ask(address: str, route: str, **parameters: int | str) -> Any:
    with urlopen(f"{address}api/{route}?{urlencode(parameters)}") as reply:
        answered = json.load(reply)
    assert answered["ok"], answered
    return answered["answer"]


def time_zooms(out: Path) -> Iterator[str]:
    """Anywhere and at any scale, as the page asks: a picture, and a table of events."""
    dice, times, watch = random.Random(1), [], MemoryWatch()
    watch.start()
    with viewing(out, stderr=subprocess.DEVNULL) as address:
        while ask(address, "status")["phase"] == "opening":
            time.sleep(0.02)
        count = len(ask(address, "outline")["lanes"])
        lanes = ",".join(map(str, range(max(count - SHOWN_LANES, 0), count)))
        for _ in range(ZOOMS):
            length = int(math.exp(dice.uniform(math.log(1000), math.log(LENGTH))))
            start = dice.randrange(LENGTH - length + 1)
            span = {"from": start, "to": start + length}
            for route, asked in ("picture", 1200), ("events", 100):
                began = time.perf_counter()
                ask(address, route, lanes=lanes, count=asked, **span)
                times.append(1000 * (time.perf_counter() - began))
    watch.is_over = True
    yield (f"  {ZOOMS} zooms: median {statistics.median(times):.0f} ms, at worst "
           f"{max(times):.0f} {verdict(max(times) < TARGET_MS)}; {watch.most_mb:.0f} MB "
           f"{verdict(watch.most_mb < MEMORY_TARGET_MB)}")


def time_recording(out: Path) -> Iterator[str]:
    dice = random.Random(1)
    first = measure([XENTRAIL, "info", out], out)
    yield f"  the first `info`, which indexes: {first.seconds:.1f} s"
    costs = [measure([XENTRAIL, "dump", f"--from={start}ns", f"--to={start + MS}ns", out], out)
             for start in (dice.randrange(LENGTH) for _ in range(SEEKS))]
    times = [1000 * cost.seconds for cost in costs]
    memory = max(cost.resident_mb for cost in costs)
    yield (f"  `dump` of 1 ms at {SEEKS} places: median {statistics.median(times):.0f} ms, at "
           f"worst {max(times):.0f} {verdict(max(times) < TARGET_MS)}; {memory:.0f} MB "
           f"{verdict(memory < MEMORY_TARGET_MB)}")
    yield (f"  `report runstate` reads {count_bytes_read('report', 'runstate', out) / 1e6:.1f} MB "
           f"in all, with Xen's capture of {(out / 'xen.trace').stat().st_size / 1e6:.1f} MB")
    yield from time_zooms(out)


def node_index() -> Iterator[str]:
    for nodes, vcpus in SHAPES:
        # /tmp is often in memory.
        with tempfile.TemporaryDirectory(dir=os.environ.get("TMPDIR") or "/var/tmp") as folder:
            out = Path(folder) / "out"
            write(out, nodes, vcpus)
            size = sum(path.stat().st_size for path in out.glob("nodes/*/stream-*"))
            yield (f"{EVENTS:,} events of {nodes} nodes with {vcpus} vCPUs, {size / 1e9:.1f} GB "
                   f"(targets: {TARGET_MS} ms, {MEMORY_TARGET_MB} MB)")
            yield from time_recording(out)
