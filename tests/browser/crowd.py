"""A made-up capture of a large host, whose cycles are nanoseconds."""

import random

from stream import BLOCKED, IDLE, RUNNABLE, RUNNING, change, item, loss, window

START = 10**9
MS = 10**6
GUEST_VCPUS = 16


def play_cpu(cpu: int, guests: tuple[int, int], end: int, dice: random.Random) -> list[bytes]:
    """Two guests have a vCPU there. The first is busier, and both are in the middle third."""
    vcpu, now, records = cpu % GUEST_VCPUS, START, []
    while now < end:
        own, other = guests if dice.random() < 0.8 else guests[::-1]
        is_rush = end - START < 3 * (now - START) < 2 * (end - START) and own % 3 == 0
        records += [change(now, own, vcpu, BLOCKED, RUNNABLE),
                    change(now + 900, IDLE, cpu, RUNNING, RUNNABLE),
                    change(now + 1000, own, vcpu, RUNNABLE, RUNNING)]
        if is_rush:
            records += [change(now + 2000, other, vcpu, BLOCKED, RUNNABLE)]
            now += dice.randrange(MS, 9 * MS)
            records += [change(now, own, vcpu, RUNNING, BLOCKED),
                        change(now + 100, other, vcpu, RUNNABLE, RUNNING)]
        now += dice.randrange(MS, (2 + own % 7) * MS)
        records += [change(now, other if is_rush else own, vcpu, RUNNING, BLOCKED),
                    change(now + 100, IDLE, cpu, RUNNABLE, RUNNING)]
        now += dice.randrange(1000, MS if is_rush else 12 * MS)
        if cpu % 100 == 37 and dice.random() < 0.01:
            records += [loss(now, now + 20 * MS, 1234, IDLE, cpu)]
            now += 21 * MS
    return records


def make_crowd(cpus: int, duration_ms: int) -> bytes:
    dice = random.Random(1)
    groups = -(-cpus // GUEST_VCPUS)
    names = [item(kind="domain", domain=number, name=f"guest-{number}",
                  vcpus=min(cpus, GUEST_VCPUS))
             for number in range(1, 2 * groups + 1)]
    played = [play_cpu(cpu, (1 + cpu // GUEST_VCPUS, 1 + groups + cpu // GUEST_VCPUS),
                       START + duration_ms * MS, dice) for cpu in range(cpus)]
    rounds = max(duration_ms // 100, 1)
    return window(0, item(kind="host", cpu_khz=MS, name="crowd"), *names) + b"".join(
        window(cpu, *records[len(records) * turn // rounds:len(records) * (turn + 1) // rounds])
        for turn in range(rounds) for cpu, records in enumerate(played))
