"""What a session of the soak records, and how it is started."""

import random
from dataclasses import dataclass

# For each probe, the events that it gives for one of lab-ticker's numbers.
PROBES = {
    "event:drill.number": ["drill.number"],
    "uprobe:/usr/bin/lab-ticker:ticker_pass(n=arg0:u32)": ["uprobe.ticker_pass"],
    "kprobe:ksys_lseek(fd=arg0:u32, n=arg1) /fd == 4242/": ["kprobe.ksys_lseek"],
    "tracepoint:syscalls:sys_enter_lseek(fd=arg0:u32, n=arg1) /fd == 4242/":
        ["tracepoint.syscalls.sys_enter_lseek"],
    # The filter leaves out the thread by which its tracepoints talk to the agent.
    'socket:unix(payload=4, process="lab-ticker") /comm == "lab-ticker"/':
        ["socket.send", "socket.receive"],
}
# The emulator is slow, and silence is not what the soak is after.
PATIENT = "--node-timeout 60"


@dataclass(frozen=True)
class Plan:
    program: str
    options: str
    nodes: tuple[str, ...] = ()
    probes: tuple[str, ...] = ()

    @property
    def is_flight_recorder(self) -> bool:
        return "-M" in self.options.split()

    @property
    def is_daemons(self) -> bool:
        return self.program == "xentrail start"

    @property
    def kinds(self) -> list[str]:
        return [kind for probe in self.probes for kind in PROBES[probe]]

    def command(self, output: str) -> str:
        words = [self.program, self.options, *(f"-p '{probe}'" for probe in self.probes)]
        if self.nodes:
            words += [PATIENT, "--on", ",".join(self.nodes)]
        return " ".join([*words, output])

    def __str__(self) -> str:
        kinds = ",".join(probe.partition(":")[0] for probe in self.probes)
        return f"{self.program} {self.options} {','.join(self.nodes)} {kinds}".strip()


def choose_some(dice: random.Random, choices: list[str]) -> tuple[str, ...]:
    return tuple(dice.sample(choices, dice.randint(1, min(3, len(choices)))))


def choose_plan(dice: random.Random, nodes: list[str]) -> Plan:
    """Small queues, rings and limits are among the choices, so that there are losses to count."""
    programs = ["xentrail record", "xentrail start"]
    if dice.random() < 0.5:
        return Plan(dice.choice([*programs, "xentrace -D"]), dice.choice([
            "-e guest", "-e guest,sched.min -z", "-e guest,sched --queue 128K",
            "-e guest,sched.min -M 256K", "-e all -M 2M"]))
    options = dice.choice(["", "--follow", "--max-data 64K", "-M 1M", "-M 1M --max-data 64K"])
    return Plan(dice.choice(programs), f"-e guest,sched.min {options}".strip(),
                choose_some(dice, nodes), choose_some(dice, list(PROBES)))
