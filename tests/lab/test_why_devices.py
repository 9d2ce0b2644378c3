"""`xentrail why` on guests that wait for qemu or for a disk, with dom0 at ease and starved."""

import pytest
from causes import on_both_schedulers, pin, reading, record, record_with_stock, says, why
from xenlab.hvm import SERIAL_PORT, boot_hvm_guest

pytestmark = on_both_schedulers

WRITE_SERIAL_FOREVER = f"mov ${SERIAL_PORT}, %dx; 1: out %al, %dx; jmp 1b"


def record_with_dom0_starved(host, scheduler, name, seconds=2):
    """`other` leaves dom0 a fifth of its CPU. With less, each command there would take minutes."""
    other = host.guests["other"]
    host.run(f"xl sched-{scheduler} -d other -w 512")
    other.load("spin", "spin")
    trace = record(host, name, seconds=seconds)
    other.load()
    return trace


@pytest.mark.long
def test_a_device_model(host, scheduler, victim, other):
    pin(host, dom0=0, victim=0, other=0)
    guest = boot_hvm_guest(host, "hvm", WRITE_SERIAL_FOREVER, cpu=1)
    full = record(host, "device-model", seconds=1)
    runstates = record(host, "device-model-min", "-e sched.min", seconds=1)
    stock = record_with_stock(host, "device-model")
    starved = record_with_dom0_starved(host, scheduler, "device-model-starved")

    for answer in why(full, "hvm"), why(stock, guest.domid):
        assert answer["verdict"] == "device-model" and says(answer, hex(SERIAL_PORT))
        assert "exits" not in answer["not_examined"]
    answer = why(runstates, "hvm")
    assert answer["verdict"] == "device-model" and "exits" in answer["not_examined"]
    answer = why(starved, "hvm")
    assert answer["verdict"] == "backend-starved" and says(answer, r"\bother \(")


@pytest.mark.parametrize("delay_ms", [0, pytest.param(5, marks=pytest.mark.soak)])
def test_a_disk_whose_backend_is_starved(host, scheduler, victim, other, delay_ms):
    with reading(host, victim, delay_ms):
        trace = record_with_dom0_starved(host, scheduler, "backend-starved", seconds=5)
    answer = why(trace, "victim")
    assert answer["verdict"] == "backend-starved" and says(answer, r"\bother \(")


def test_a_slow_disk_is_not_blamed_on_the_scheduler(host, victim, other):
    # Each read has its two vCPUs wait for each other, so many reads would plant a second cause.
    with reading(host, victim, delay_ms=100):
        traces = record(host, "slow-disk"), record_with_stock(host, "slow-disk")
    sampled, stock = (why(trace, victim.domid) for trace in traces)
    assert sampled["verdict"] == "disk" and "disk" not in sampled["not_examined"]
    assert stock["verdict"] in ("asleep", "served") and "disk" in stock["not_examined"]
    assert not says(stock, "cause is inside")
