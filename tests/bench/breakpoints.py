"""What a breakpoint costs the users whom it is not for, beside gdb. See docs/benchmarks.md."""

import re
import statistics
from collections.abc import Iterator

from agents import start_agent
from shop import AGENT, add_debugging, add_stores
from targets import verdict
from xenlab import LabError, Machine, Network

TURNS = 5
CALLS = 5000
CALLS_UNDER_GDB = 100
MOST_SHARE = 0.1
CONDITIONS = {"a number": "customer == 1001", "a string": "*order->user == 'a'"}
WAYS = {"a tag": "", "a number": "--by arg1:s32 --is 1001", "a string": "--by '*(arg0+8):string'",
        "the uid": "--by uid --is 1001"}


def read_times_us(said: str) -> list[float]:
    times = [float(time) for time in re.findall(r"^took (\S+)", said, re.MULTILINE)]
    if len(times) != TURNS:
        raise LabError(f"the store did not time its calls:\n{said}")
    return times


def time_under_gdb(machine: Machine, condition: str) -> list[float]:
    return read_times_us(machine.run(
        f"yes '' | head -n {TURNS} >turns; "
        f'gdb -nx -batch -ex "break *handle_order if {condition}" '
        f"-ex 'run -n {CALLS_UNDER_GDB} <turns' /srv/store", timeout=600).out)


def time_under_xentrail(machine: Machine, options: str) -> list[float]:
    machine.run("rm -f turns; mkfifo turns")
    store = machine.start(f"exec /srv/store -n {CALLS} 0<>turns")
    keeper = machine.start(f"xentrail break --on dom0 --process {store.pid} --at handle_order "
                           f"--user alice --no-route {options}")
    keeper.expect(r"\A\d+\n")
    machine.run(f"yes '' | head -n {TURNS} >turns")
    store.expect(f"(?:took .*\n){{{TURNS}}}", timeout=600)
    if f"others: {TURNS * CALLS} passed" not in keeper.stop().checked().err:
        raise LabError(f"the breakpoint was not passed at each call:\n{keeper.output}")
    return read_times_us(store.stop().out)


def breakpoints() -> Iterator[str]:
    with Machine("bench-breakpoints", xen_options="dom0_max_vcpus=1") as machine:
        Network(machine)
        machine.install(add_stores)
        machine.install(add_debugging)
        start_agent(machine, AGENT)
        theirs = {f"gdb, by {way}": time_under_gdb(machine, condition)
                  for way, condition in CONDITIONS.items()}
        ours = {f"xentrail, by {way}": time_under_xentrail(machine, options)
                for way, options in WAYS.items()}
    least = min(statistics.median(times) for times in theirs.values())
    yield f"A call past another user's breakpoint, in us; the median and range of {TURNS} runs"
    for way, times in (theirs | ours).items():
        median = statistics.median(times)
        yield (f"  {way:22} {median:8.0f} ({min(times):.0f} to {max(times):.0f}); "
               f"{median / least:.3f} of gdb's least")
    most = max(statistics.median(times) for times in ours.values())
    yield f"  each within {MOST_SHARE} of gdb's: {verdict(most <= MOST_SHARE * least)}"
