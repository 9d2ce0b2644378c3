"""Tracepoints in programs, beside LTTng-UST, and under stress. See docs/benchmarks.md."""

import contextlib
import json
import os
import re
import shutil
import statistics
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from targets import verdict
from xenlab import BUILD, LabError

PROGRAMS = BUILD / "programs"
RUNS = 9
# Events of each thread, and MiB for each CPU. The first is so short that neither drops any.
MODES = {"discard": (100_000, 32), "overwrite": (2_000_000, 4)}
DISABLED_EVENTS = 300_000_000
STRESS_PROCESSES, STRESS_THREADS, STRESS_EVENTS = 2, 2, 100_000_000


class Cost(NamedTuple):
    cold_ns: float
    warm_ns: float
    discarded: int


def parse_cost(printed: str, discarded: int = 0) -> Cost:
    cold_ns, warm_ns = map(float, printed.split())
    return Cost(cold_ns, warm_ns, discarded)


def output_of(*command: object) -> str:
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False,
                          timeout=600)
    if done.returncode:
        raise LabError(f"{command[0]} failed: {done.stderr}")
    return done.stdout


@contextlib.contextmanager
def scratch() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(dir=os.environ.get("TMPDIR") or "/var/tmp") as folder:
        yield Path(folder)


class Lttng:
    """A session daemon of our own. Root's would be the machine's, so root becomes nobody."""

    def __init__(self, folder: Path):
        self.home = folder / "lttng"
        self.home.mkdir()
        self.program = shutil.copy(PROGRAMS / "cost-lttng", self.home)
        self.prefix = ["env", f"LTTNG_HOME={self.home}", f"HOME={self.home}"]
        if os.geteuid() == 0:
            folder.chmod(0o755)
            shutil.chown(self.home, "nobody")
            self.prefix += ["setpriv", "--reuid=nobody", "--regid=nogroup", "--clear-groups"]
        # It signals its parent once it is ready, and is ended when our pipe closes.
        self.daemon = subprocess.Popen(
            [*self.prefix, "sh", "-c",
             "trap : USR1; lttng-sessiond --sig-parent --no-kernel --quiet >/dev/null & "
             "wait; echo; read end; kill $!; wait"],
            stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        assert self.daemon.stdout
        self.daemon.stdout.readline()

    def run(self, *command: object) -> str:
        return output_of(*self.prefix, *command)

    def measure(self, mode: str, arguments: list[object]) -> Cost:
        out = self.home / "out"
        for line in (f"create bench --output {out}",
                     f"enable-channel -u --{mode} --num-subbuf 32 "
                     f"--subbuf-size {MODES[mode][1] * 32}k bench",
                     "enable-event -u -c bench cost:*", "start"):
            self.run("lttng", "-n", *line.split())
        printed = self.run(self.program, *arguments)
        self.run("lttng", "-n", "stop")
        counts = re.findall(r"Discarded events: +(\d+)", self.run("lttng", "-n", "list", "bench"))
        self.run("lttng", "-n", "destroy")
        if sum(path.stat().st_size for path in out.rglob("bench_*")) < 1_000_000:
            raise LabError("LTTng recorded nothing")
        shutil.rmtree(out)
        return parse_cost(printed, sum(map(int, counts)))

    def close(self) -> None:
        self.daemon.communicate(timeout=60)


def measure_ours(folder: Path, mode: str, arguments: list[object]) -> Cost:
    out = folder / "out"
    printed = output_of(BUILD / "xentrail-agent", "run", "-o", out, "--buffer-size",
                        f"{MODES[mode][1]}M", *["--overwrite"] * (mode == "overwrite"),
                        PROGRAMS / "cost", *arguments)
    node, = json.loads(output_of(BUILD / "xentrail", "info", "--json", out))["nodes"]
    if not node["events"]:
        raise LabError("xentrail-agent recorded nothing")
    shutil.rmtree(out)
    return parse_cost(printed, node["discarded"])


def judge(pairs_ns: list[tuple[float, float]]) -> str:
    """The machine's speed drifts, so each of our runs is held against LTTng's just before it."""
    theirs, ours = map(statistics.median, zip(*pairs_ns))
    ratio = statistics.median(our_ns / their_ns for their_ns, our_ns in pairs_ns)
    return f"{theirs:6.1f} {ours:6.1f}  {ratio:.2f} x {verdict(ratio <= 0.5):6}"


def compare(lttng: Lttng, folder: Path, mode: str, payload: str, threads: int) -> str:
    arguments = [payload, threads, MODES[mode][0]]
    runs = [(lttng.measure(mode, arguments), measure_ours(folder, mode, arguments))
            for _ in range(RUNS)]
    if mode == "discard" and any(cost.discarded for pair in runs for cost in pair):
        raise LabError(f"events were dropped, which is cheaper than writing them: {runs}")
    first = judge([(theirs.cold_ns, ours.cold_ns) for theirs, ours in runs])
    second = judge([(theirs.warm_ns, ours.warm_ns) for theirs, ours in runs])
    return f"  {mode:10} {payload:8} {threads:7} {first}   {second}"


def tracepoints() -> Iterator[str]:
    yield f"ns of a thread's CPU time for each event; median of {RUNS} (target: 0.5 x)"
    yield f"  {'':28} {'first pass':31}second pass"
    yield "  mode       payload  threads" + f"{'  LTTng   ours':31}" * 2
    with scratch() as folder, contextlib.closing(Lttng(folder)) as lttng:
        for mode in MODES:
            for payload in "numbers", "request":
                for threads in 1, 2:
                    yield compare(lttng, folder, mode, payload, threads)
        for name, program, payload in (("an empty loop", PROGRAMS / "cost", "nothing"),
                                       ("ours, disabled", PROGRAMS / "cost", "numbers"),
                                       ("LTTng, disabled", PROGRAMS / "cost-lttng", "numbers")):
            ns = min(parse_cost(output_of(program, payload, 1, DISABLED_EVENTS))[:2])
            yield f"  {name:22} {ns:.2f}"


def stress() -> Iterator[str]:
    each = STRESS_EVENTS // (STRESS_PROCESSES * STRESS_THREADS)
    yield (f"{STRESS_EVENTS:,} numbered events from {STRESS_PROCESSES} processes of "
           f"{STRESS_THREADS} threads, as fast as they can")
    for options in "", "--overwrite", "--buffer-size 128K":
        with scratch() as folder:
            out = folder / "out"
            output_of(BUILD / "xentrail-agent", "run", "-o", out, *options.split(),
                      PROGRAMS / "drill", "count", STRESS_PROCESSES, STRESS_THREADS, each)
            node, = json.loads(output_of(BUILD / "xentrail", "info", "--json", out))["nodes"]
            present = int(output_of("sh", "-c", '"$0" dump "$1" | "$2"', BUILD / "xentrail", out,
                                    PROGRAMS / "tally").split()[0])
        counted = node["discarded"] + node["overwritten"]
        yield (f"  {options or 'discard':20} {present:11,} once and in order, "
               f"{counted:11,} counted as lost: {verdict(present + counted == STRESS_EVENTS)}")
