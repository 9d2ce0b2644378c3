"""The collector beside the stock xentrace, in the same boot. See docs/benchmarks.md."""

import functools
import re
import signal
import statistics
import time
from collections.abc import Iterator

from stream import Capture
from targets import verdict
from xenlab import Job, LabError, Machine

STOCK, OURS, RECORD = "stock-xentrace", "xentrace", "xentrail record"
ROUNDS = 5
SMALL_ROUNDS = 11
CPU_SECONDS = 30
MB = 1e6
MEMORY_ALLOWANCE_MB = 16
CPU_ALLOWANCE = 1.2


class Run:
    def __init__(self, data: bytes, cpu_ms: float):
        self._data = data
        self.megabytes = len(data) / MB
        self.cpu_ms = cpu_ms

    @functools.cached_property
    def _counts(self) -> tuple[int, int]:
        capture = Capture(self._data)
        return len(capture.records), capture.lost

    @property
    def records(self) -> int:
        return self._counts[0]

    @property
    def lost(self) -> int:
        return self._counts[1]

    @property
    def lost_share(self) -> float:
        return self.lost / (self.lost + self.records)


def measure(machine: Machine, command: str) -> Run:
    """`command` runs one collector under lab-cost, and leaves its capture in `t`."""
    cost = machine.run(command).err.rpartition("cpu_us=")[2]
    data = machine.fetch("t").read_bytes()
    machine.run("rm t")
    return Run(data, int(cost) / 1e3)


def alternate(machine: Machine, tools: list[str], options: str,
              rounds: int = ROUNDS) -> dict[str, list[Run]]:
    """Each round begins with another tool, so that drift in the emulator favours none."""
    runs: dict[str, list[Run]] = {tool: [] for tool in tools}
    for turn in range(rounds):
        for tool in tools[turn % len(tools):] + tools[:turn % len(tools)]:
            runs[tool].append(measure(machine, f"lab-cost {tool} -D {options} t"))
    return runs


def blocked(machine: Machine) -> Iterator[str]:
    yield "Output blocked for 4 s of 6 (target: none lost)"
    for tool in (STOCK, OURS):
        run = measure(machine, "mkfifo pipe; (exec <pipe; sleep 4; cat >t) & "
                               f"lab-cost {tool} -D -e all -S 256 -T 6 pipe; wait; rm pipe")
        yield (f"  {tool:16} {run.lost:9,} lost, {run.lost_share:5.1%} of "
               f"{run.lost + run.records:,}  {verdict(not run.lost) if tool != STOCK else ''}")


def cpu(machine: Machine) -> Iterator[str]:
    yield (f"dom0 CPU time for each MB, in {ROUNDS} runs of {CPU_SECONDS} s "
           f"(target: {CPU_ALLOWANCE} x stock)")
    tools = [STOCK, OURS, RECORD]
    # No guest here writes records of the class 0x0800f000, so these runs only start and stop.
    empty = alternate(machine, tools, "-e 0x0800f000 -S 256 -T 1")
    full = alternate(machine, tools, f"-e all -S 256 -T {CPU_SECONDS}")
    start_ms = {tool: statistics.median(run.cpu_ms for run in empty[tool]) for tool in tools}

    def cost(tool: str, less_ms: float = 0) -> float:
        return statistics.median((run.cpu_ms - less_ms) / run.megabytes for run in full[tool])

    for tool in tools:
        each = [run.cpu_ms / run.megabytes for run in full[tool]]
        ratio = cost(tool) / cost(STOCK)
        rate = statistics.median(run.megabytes for run in full[tool]) / CPU_SECONDS
        yield (f"  {tool:16} median {cost(tool):5.1f} ms ({min(each):.1f} to {max(each):.1f}) "
               f"at {rate:.1f} MB/s, {ratio:.2f} x"
               f"  {verdict(ratio <= CPU_ALLOWANCE) if tool != STOCK else ''}")
        yield (f"  {'':16} starting and stopping take {start_ms[tool]:.0f} ms; without that, "
               f"{cost(tool, start_ms[tool]) / cost(STOCK, start_ms[STOCK]):.2f} x")


def memory_mb(machine: Machine, job: Job) -> float:
    """The whole queue or ring, and all else that either process has resident, shared or not."""
    owner = job.expect(r"owner is pid (\d+)")[1]
    maps = machine.run(f"cat /proc/{job.pid}/smaps /proc/{owner}/smaps").out
    spool_kib = other_kib = 0
    for name, size, resident in re.findall(r"^\w+-\w+ (.*)\nSize: +(\d+)(?:.*\n)+?Rss: +(\d+)",
                                           maps, re.MULTILINE):
        if "xentrail-queue" in name or "/dev/shm/" in name:
            spool_kib = int(size)
        else:
            other_kib += int(resident)
    if not spool_kib:
        raise LabError("found no queue or ring among the collector's mappings")
    return (spool_kib + other_kib) * 1024 / MB


def memory(machine: Machine) -> Iterator[str]:
    yield f"Memory beyond the queue or ring, both processes (target: {MEMORY_ALLOWANCE_MB} MB)"
    for command in (OURS, f"{RECORD} -z", f"{OURS} -M 64M", f"{RECORD} -z --on-crash -M 64M"):
        job = machine.start(f"{command} -v -D -S 256 t")
        time.sleep(4)
        if "-M" in command:
            job.signal(signal.SIGUSR1)
            job.expect("wrote ")
        beyond = memory_mb(machine, job) - 64 * 2**20 / MB
        job.stop().checked()
        machine.run("rm t*")
        yield f"  {command:38} {beyond:5.1f} MB  {verdict(beyond <= MEMORY_ALLOWANCE_MB)}"


def small(machine: Machine) -> Iterator[str]:
    yield f"Buffers of 2 pages, in {SMALL_ROUNDS} runs of 4 s (target: no more lost than stock)"
    runs = alternate(machine, [STOCK, OURS], "-e all -S 2 -T 4", SMALL_ROUNDS)
    shares = {tool: [run.lost_share for run in runs[tool]] for tool in runs}
    for tool, mine in shares.items():
        is_met = statistics.median(mine) <= statistics.median(shares[STOCK])
        yield (f"  {tool:16} median {statistics.median(mine):5.1%} lost ({min(mine):.1%} to "
               f"{max(mine):.1%}), {statistics.median(run.lost for run in runs[tool]):,} records"
               f"  {verdict(is_met) if tool != STOCK else ''}")
