"""The viewer on a huge capture, as Chromium sees it. See docs/benchmarks.md."""

import math
import os
import random
import statistics
import subprocess
import threading
import time
from collections.abc import Iterator
from pathlib import Path

from browser import Browser, viewing
from reader import HUGE_BYTES, Desk
from targets import verdict

FIRST_TARGET_MS, MOVE_TARGET_MS, MEMORY_TARGET_MB = 1000, 100, 128
OPENINGS = 5
MOVES = 300
SHORTEST_VIEW_CYCLES = 1000
# Playwright's own waiting looks too seldom to time anything.
FIRST_PICTURE = """new Promise(function look(done) {
    const isDrawn = document.querySelector('#timeline[aria-busy="false"]');
    isDrawn ? requestAnimationFrame(done) : setTimeout(look, 5, done);
})"""
# From a change of the view until its picture is painted, with the refinement if there is one.
MOVE = """async ([from, to]) => {
    const { change } = await import("./state.js");
    const timeline = document.getElementById("timeline");
    const began = performance.now();
    change({ from, to });
    await new Promise((done) => new MutationObserver((_, observer) => {
        if (timeline.ariaBusy === "false") {
            observer.disconnect();
            requestAnimationFrame(done);
        }
    }).observe(timeline, { attributes: true }));
    return performance.now() - began;
}"""


def measure_resident_mb(pid: int) -> float:
    """Of its children, and theirs. What they share is counted once."""
    total = 0.0
    for children in Path(f"/proc/{pid}/task").glob("*/children"):
        for child in map(int, children.read_text().split()):
            if Path(f"/proc/{child}/comm").read_text().strip() in ("xentrail", "exe"):
                rollup = Path(f"/proc/{child}/smaps_rollup").read_text()
                total += int(rollup.partition("Pss:")[2].split()[0]) * 1024 / 1e6
                total += measure_resident_mb(child)
    return total


class MemoryWatch(threading.Thread):
    most_mb = 0.0
    is_over = False

    def run(self) -> None:
        while not self.is_over:
            time.sleep(0.02)
            try:
                self.most_mb = max(self.most_mb, measure_resident_mb(os.getpid()))
            except (OSError, IndexError):
                pass  # One has just ended.


def time_first_picture(browser: Browser, address: str, began: float) -> float:
    browser.call("goto", address)
    browser.call("evaluate", FIRST_PICTURE)
    return 1000 * (time.perf_counter() - began)


def open_afresh(browser: Browser, trace: Path) -> float:
    browser.call("open", {"viewport": {"width": 1400, "height": 860}})
    began = time.perf_counter()
    with viewing(trace, stderr=subprocess.DEVNULL) as address:
        return time_first_picture(browser, address, began)


def time_moves(browser: Browser, trace: Path) -> list[float]:
    """Anywhere, and at any scale from the whole trace down."""
    dice, times = random.Random(1), []
    with viewing(trace, stderr=subprocess.DEVNULL) as address:
        time_first_picture(browser, address, 0)
        end = browser.span()[1]
        for _ in range(MOVES):
            length = int(math.exp(dice.uniform(math.log(SHORTEST_VIEW_CYCLES), math.log(end))))
            start = dice.randrange(end - length + 1)
            times.append(browser.call("evaluate", f"({MOVE})([{start}, {start + length}])"))
    return sorted(times)


def view(desk: Desk) -> Iterator[str]:
    trace = desk.repeat(math.ceil(HUGE_BYTES / desk.trace.stat().st_size))
    browser, watch = Browser(), MemoryWatch()
    watch.start()
    try:
        yield f"{trace.stat().st_size / 1e9:.1f} GB, in a window of 1,400 by 860"
        yield f"  the first time, with indexing: {open_afresh(browser, trace) / 1000:.0f} s"
        first = statistics.median(open_afresh(browser, trace) for _ in range(OPENINGS))
        yield (f"  from the command to the first picture, median of {OPENINGS}: {first:.0f} ms; "
               f"target {FIRST_TARGET_MS}: {verdict(first < FIRST_TARGET_MS)}")
        times = time_moves(browser, trace)
        slow = times[len(times) * 95 // 100]
        yield (f"  {MOVES} zooms and pans: median {statistics.median(times):.0f} ms, worst "
               f"{times[-1]:.0f}, 95th percentile {slow:.0f}; target {MOVE_TARGET_MS}: "
               f"{verdict(slow < MOVE_TARGET_MS)}")
    finally:
        watch.is_over = True
        browser.close()
        trace.unlink()
    yield (f"  the most that all the server's processes had resident: {watch.most_mb:.0f} MB; "
           f"target {MEMORY_TARGET_MB}: {verdict(watch.most_mb < MEMORY_TARGET_MB)}")
