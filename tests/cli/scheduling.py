"""Captures of a scheduler that is told what to do. Cycles are nanoseconds."""

from programs import described, xentrail
from stream import BLOCKED, IDLE, RUNNABLE, RUNNING, change, item, record, window

US, MS, SECOND = 10**3, 10**6, 10**9
ENTRY, EXIT, STILL_RUNNING = 0x81001, 0x81102, 0x21002
CREATE, DESTROY, SHUTDOWN = 0x41001, 0x41002, 0x28007


class Host:
    """It writes the records that Xen would. Each CPU must be told in the order of time."""

    def __init__(self, cpus):
        self.running = [(IDLE, cpu) for cpu in range(cpus)]
        self.states = dict.fromkeys(self.running, RUNNING)
        self.records = [[record(STILL_RUNNING, 0, IDLE << 16 | cpu)] for cpu in range(cpus)]

    def log(self, time, cpu, event, *words):
        self.records[cpu].append(record(event, time, *words))

    def move(self, time, who, state, cpu=0):
        self.records[cpu].append(change(time, *who, self.states.get(who, BLOCKED), state))
        self.states[who] = state

    def run(self, time, cpu, who=None, leaving=RUNNABLE):
        who = who or (IDLE, cpu)
        if self.states.get(who, BLOCKED) != RUNNABLE:
            self.move(time, who, RUNNABLE, cpu)
        before = self.running[cpu]
        self.move(time, before, RUNNABLE if before[0] == IDLE else leaving, cpu)
        self.move(time, who, RUNNING, cpu)
        self.running[cpu] = who

    def capture(self, end, *items, **host):
        return described(**{"name": "h"} | host) + window(0, *items) + b"".join(
            window(cpu, *records, record(ENTRY, end)) for cpu, records in enumerate(self.records))


def take_turns(cpus=1, leaving=RUNNABLE):
    """Domain 1 gets CPU 0 for 1 ms in every 4, and domain 2 for the rest."""
    host = Host(cpus)
    for turn in range(25):
        host.run(4 * turn * MS, 0, (1, 0))
        host.run((4 * turn + 1) * MS, 0, (2, 0), leaving)
    return host


def named(**ids):
    return [item(kind="domain", domain=domain, name=name, vcpus=1) for name, domain in ids.items()]


def why(data, domain=1, *options):
    return xentrail("why", domain, "--json", *options, "-", input=data).json


def report(data, *words):
    return xentrail("report", *words, "--json", "-", input=data).json
