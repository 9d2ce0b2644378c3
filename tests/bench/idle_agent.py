"""What an agent costs while nobody traces. See docs/benchmarks.md."""

import re
from collections.abc import Iterator

from agents import start_agent, stop_agent
from targets import verdict
from xenlab import LabError, Machine

IDLE_SECONDS = 10
ALLOWANCE_MB = 8
STATUS = "for pid in $(pidof {}); do cat /proc/$pid/{}; done"


def add_up(key: str, text: str) -> int:
    numbers = re.findall(rf"{key}:\s+(\d+)", text)
    if not numbers:
        raise LabError(f"the agent's processes show no {key}")
    return sum(map(int, numbers))


def agent(machine: Machine) -> Iterator[str]:
    guest = machine.create_guest("idle").wait_for_boot()
    yield f"An agent, idle for {IDLE_SECONDS} s after a recording; all its processes and threads"
    for program in ("xentrail-agent", "static-xentrail-agent"):
        start_agent(guest, program)
        machine.run("xentrail record --on idle -p kprobe:vfs_read -T 1 idle/; rm -r idle; sleep 2")
        threads = STATUS.format(program, "task/*/status")
        before, after = guest.run(
            f"{threads}; echo LATER; sleep {IDLE_SECONDS}; {threads}").out.split("LATER")
        wakes = add_up("ctxt_switches", after) - add_up("ctxt_switches", before)
        megabytes = add_up("VmRSS", guest.run(STATUS.format(program, "status")).out) * 1024 / 1e6
        yield (f"  {program:22} {before.count('Tgid:')} threads woke {wakes} times: "
               f"{verdict(wakes == 0)}; {megabytes:.1f} MB resident, of {ALLOWANCE_MB}: "
               f"{verdict(megabytes < ALLOWANCE_MB)}")
        stop_agent(guest)
    guest.destroy()
