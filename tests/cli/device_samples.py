"""A capture with samples of a guest's devices. Its cycles are nanoseconds."""

from programs import described
from recordings import MS, START
from stream import BLOCKED, RUNNABLE, RUNNING, change, item, packed, window

PERIOD, DISK, RX, BYTES, FAULT, CONNECTION = (0x1F0F0 + low for low in (2, 3, 5, 6, 8, 9))
XVDA = 51712
PERIOD_US = 250_000


def period(end_ms):
    return packed(PERIOD, START + end_ms * MS, "II", PERIOD_US, 2)


def disk(end_ms, requests, in_flight_us):
    return packed(DISK, START + end_ms * MS, "HHIIIIIBBBB", 1, 4, XVDA, PERIOD_US, requests,
                  in_flight_us, 0, 100, 0, 25, 25)


def slow_disk():
    """xvda works, is stuck, idles, is not sampled, has a fault and works, for 250 ms each."""
    return described(name="h") + window(
        0, item(kind="domain", domain=1, name="web"),
        item(kind="device", domain=1, type="disk", device=XVDA, name="xvda")) + window(
        0, change(START, 2, 0, RUNNABLE, RUNNING), change(START, 1, 0, RUNNABLE, BLOCKED),
        period(250), disk(250, 20, 500_000),
        period(510), disk(510, 0, 250_000),
        packed(BYTES, START + 510 * MS, "HHIIQQ", 1, 0, XVDA, 2 * PERIOD_US, 4096, 0),
        period(750), packed(RX, START + 750 * MS, "HHIII", 1, 0, 0, PERIOD_US, 100),
        period(1250), packed(FAULT, START + 1250 * MS, "HHII", 1, 0, XVDA, 1),
        packed(CONNECTION, START + 1250 * MS, "HHII", 1, 0, XVDA, 1),
        period(1500), disk(1500, 50, 250_000),
        change(START + 1600 * MS, 2, 0, RUNNING, BLOCKED))
