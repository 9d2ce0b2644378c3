"""The reading commands, beside Debian's xenalyze on the same machine. See docs/benchmarks.md."""

import json
import lzma
import math
import os
import random
import shutil
import statistics
import subprocess
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from targets import verdict
from xenlab import LabError, Machine, parts
from xenlab.paths import BUILD

ROUNDS = 5
REPORT_ROUNDS = 11
DUMP_TARGET, FORMAT_TARGET, SUMMARY_TARGET, THREE_REPORTS_TARGET = 4, 3, 3, 2
THREE_REPORTS = "runstate,exits,hypercalls"
HUGE_BYTES = 15 * 10**9
MEMORY_TARGET_MB = 64
LINEAR_TARGET = 1.25
SEEK_TARGET_MS = 100
SEEKS = 40
XENTRAIL = BUILD / "xentrail"

Command = list[str | Path]


@dataclass
class Cost:
    seconds: float
    resident_mb: float


class Desk:
    """A scratch folder with the capture to read, and the DEFS file."""

    def __init__(self, folder: Path, trace: str, defs: str):
        self.folder = folder
        self.trace = folder / "once.trace"
        self.defs = Path(defs) if defs else folder / "xen.formats"
        os.environ["XDG_CACHE_HOME"] = str(folder / "cache")
        if trace:
            data = Path(trace).read_bytes()
            self.trace.write_bytes(lzma.decompress(data) if trace.endswith(".xz") else data)
        else:
            record_in_lab(self.trace)
        if not defs:
            self.defs.write_bytes(subprocess.check_output([BUILD / "xentrail-gen", "defs"]))
        self.info = self.describe(self.trace)

    @staticmethod
    def describe(trace: Path) -> Any:
        done = subprocess.run([XENTRAIL, "info", "--json", trace], capture_output=True, check=False)
        if done.returncode:
            raise LabError(done.stderr.decode().strip())
        return json.loads(done.stdout)

    def repeat(self, times: int) -> Path:
        path = self.folder / f"{times}-times.trace"
        if shutil.disk_usage(self.folder).free < 1.1 * times * self.trace.stat().st_size:
            raise LabError(f"{self.folder} has no room for {times} copies; name another in TMPDIR")
        with open(self.trace, "rb") as once, open(path, "wb") as longer:
            subprocess.run([BUILD / "bench-repeat", str(times)], stdin=once, stdout=longer,
                           check=True)
            os.fsync(longer)
        return path

    def measure(self, command: Command, stdin: Path | str = os.devnull) -> Cost:
        return measure(command, self.folder, stdin)


def measure(command: Command, folder: Path, stdin: Path | str = os.devnull) -> Cost:
    """The output is thrown away. GNU time's own memory is too small to hide the command's."""
    memory = folder / "memory"
    with open(stdin, "rb") as source:
        began = time.perf_counter()
        done = subprocess.run(["time", "-o", memory, "-f", "%M", *command], stdin=source,
                              stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, check=False)
        seconds = time.perf_counter() - began
    if done.returncode:
        raise LabError(f"{Path(command[0]).name} failed: {done.stderr.decode()[-500:]}")
    return Cost(seconds, int(memory.read_text()) * 1024 / 1e6)


def record_in_lab(path: Path) -> None:
    with Machine("bench-trace") as machine:
        for guest in [machine.create_guest(name) for name in ("one", "two")]:
            guest.wait_for_boot().load("faults")
        machine.run("xentrace -D -e all -S 256 -T 30 t")
        shutil.copy(machine.fetch("t"), path)


def name_xenalyze(desk: Desk) -> Command:
    return [parts.xenalyze(), *(["--svm-mode"] if desk.info["cpu_vendor"] == "amd" else [])]


def race(desk: Desk, runners: dict[str, tuple[Command, int]], rounds: int) -> Iterator[str]:
    """The first is the stock tool. Each is given the capture on stdin, and has a target or 0."""
    for times in (1, 10):
        trace = desk.repeat(times)
        yield (f"{trace.stat().st_size / 1e6:,.0f} MB, {times * desk.info['records']:,} records; "
               f"median of {rounds}")
        seconds: dict[str, list[float]] = {name: [] for name in runners}
        for _ in range(rounds):
            for name, (command, _) in runners.items():
                seconds[name].append(desk.measure(command, trace).seconds)
        stock = statistics.median(next(iter(seconds.values())))
        for name, (_, target) in runners.items():
            each = seconds[name]
            ratio = stock / statistics.median(each)
            outcome = f"target {target} x: {verdict(ratio >= target)}" if target else ""
            yield (f"  {name:36} {statistics.median(each):6.3f} s ({min(each):.3f} to "
                   f"{max(each):.3f})  {ratio:4.1f} x  {outcome}")
        trace.unlink()


def dump(desk: Desk) -> Iterator[str]:
    ours: Command = [XENTRAIL, "dump", "--no-index", "-"]
    return race(desk, {
        "xenalyze --dump-all": ([*name_xenalyze(desk), "--dump-all", "/dev/stdin"], 0),
        "dump": (ours, DUMP_TARGET),
        "dump --json": ([*ours, "--json"], DUMP_TARGET),
        "dump --csv": ([*ours, "--csv"], DUMP_TARGET),
        "dump, on one core": (["taskset", "-c", str(min(os.sched_getaffinity(0))), *ours], 0),
        f"xentrace_format {desk.defs.name}": ([BUILD / "xentrace_format", desk.defs],
                                              FORMAT_TARGET),
    }, ROUNDS)


def packed(desk: Desk) -> Iterator[str]:
    """A packed file by name, beside its own tool in a pipe."""
    ours = f"{XENTRAIL} report summary --no-index"
    tools = {"gzip": ("gzip", "gzip -dc"), "bzip2": ("bzip2", "bzip2 -dc"),
             "xz": ("xz -1", "xz -dc"), "zstd": ("zstd --long", "zstd -dc"),
             "tar.gz": (f"tar cz -C {desk.folder} {desk.trace.name}", "tar xzO")}
    path = desk.folder / "packed"
    yield f"{desk.trace.stat().st_size / 1e6:,.0f} MB; median of {ROUNDS}"
    for name, (pack, unpack) in tools.items():
        subprocess.run(f"{pack} <{desk.trace} >{path}", shell=True, check=True)
        pairs = [[desk.measure(["sh", "-c", line], path).seconds
                  for line in (f"{ours} {path}", f"{unpack} | {ours} -")] for _ in range(ROUNDS)]
        direct, piped = map(statistics.median, zip(*pairs))
        yield f"  {name:8} {direct:6.3f} s; with `{unpack} |`, {piped:6.3f} s"
    path.unlink()


def reports(desk: Desk) -> Iterator[str]:
    runners: dict[str, tuple[Command, int]] = {
        "xenalyze --summary": ([*name_xenalyze(desk), "--summary", "/dev/stdin"], 0)}
    for names, target in (("summary", SUMMARY_TARGET), (THREE_REPORTS, THREE_REPORTS_TARGET)):
        runners[names] = ([XENTRAIL, "report", names, "--no-index", "-"], target)
        runners[f"{names}, indexed"] = ([XENTRAIL, "report", names, "-"], 0)
    runners["why"] = ([XENTRAIL, "why", "--no-index", "-"], 0)
    return race(desk, runners, REPORT_ROUNDS)


def seek_ms(desk: Desk, trace: Path, command: Command) -> list[float]:
    """Each reads a ten-thousandth of one copy's length, at a random place."""
    cycles, dice = desk.describe(trace)["duration_cycles"], random.Random(1)
    starts = [dice.randrange(cycles) for _ in range(SEEKS - 1)] + [cycles]
    length = desk.info["duration_cycles"] // 10**4
    return [1000 * desk.measure([XENTRAIL, *command, f"--from={start}cycles",
                                 f"--to={start + length}cycles", trace]).seconds
            for start in starts]


def huge(desk: Desk) -> Iterator[str]:
    times = math.ceil(HUGE_BYTES / desk.trace.stat().st_size)
    tenth, whole = desk.repeat(math.ceil(times / 10)), desk.repeat(times)
    growth = whole.stat().st_size / tenth.stat().st_size
    yield (f"{whole.stat().st_size / 1e9:.1f} GB (targets: {MEMORY_TARGET_MB} MB; "
           f"time for each byte within {LINEAR_TARGET} x that of a tenth of it)")
    for words in (["info"], ["dump"], ["format", str(desk.defs)], ["report", "summary"],
                  ["report", THREE_REPORTS]):
        small, large = (desk.measure([XENTRAIL, *words, "--no-index", trace])
                        for trace in (tenth, whole))
        ratio = large.seconds / small.seconds / growth
        name = words[words[0] == "report"]
        yield (f"  {name:26} {large.seconds:6.1f} s, {ratio:.2f} x "
               f"{verdict(ratio <= LINEAR_TARGET)}; {large.resident_mb:5.1f} MB "
               f"{verdict(large.resident_mb <= MEMORY_TARGET_MB)}")
    yield f"Reaching {SEEKS} instants in it, once indexed (target: {SEEK_TARGET_MS} ms)"
    for words in (["dump"], ["report", "runstate"]):
        each = seek_ms(desk, whole, [*words])
        yield (f"  {words[0]:8} median {statistics.median(each):.0f} ms, at worst {max(each):.0f}  "
               f"{verdict(max(each) < SEEK_TARGET_MS)}")
    for trace in (tenth, whole):
        trace.unlink()
