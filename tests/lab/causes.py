"""What the scenarios of `xentrail why` share: two guests, and ways to record and to ask."""

import contextlib
import re

import pytest
from host import read_json

on_both_schedulers = pytest.mark.parametrize("scheduler", [
    pytest.param(name, marks=pytest.mark.boot(f"why-{name}")) for name in ("credit", "credit2")])


def keep(host, file, name):
    """The capture stays with the boot's logs, as share/NAME.trace."""
    return host.fetch(file, f"{name}.trace")


def record(host, name, options="", seconds=2):
    host.run(f"xentrail record {options} -T {seconds} {name}")
    return keep(host, name, name)


def record_with_stock(host, name, seconds=1):
    """This capture has no names, no clock rate and no settings of the scheduler."""
    host.run(f"stock-xentrace -D -e all -S 512 -T {seconds} stock")
    return keep(host, "stock", f"{name}-stock")


def why(trace, guest):
    """The answer, with its text as one string in `said`. Its causes must cover the guest's time."""
    answer = read_json(trace, "why", str(guest))
    answer["said"] = " ".join(answer["text"])
    assert sum(cause["share"] for cause in answer["causes"]) == pytest.approx(1, abs=0.01)
    return answer


def verdicts(trace):
    """Of every guest by its name, the worst first."""
    return {guest["name"]: guest["verdict"] for guest in read_json(trace, "why")["guests"]}


def says(answer, pattern):
    return re.search(pattern, answer["said"]) is not None


def pin(host, **cpus):
    """Each domain that is named may then use only those CPUs."""
    host.run(" && ".join(f"xl vcpu-pin {0 if name == 'dom0' else name} all {allowed}"
                         for name, allowed in cpus.items()))


@contextlib.contextmanager
def reading(host, guest, delay_ms, loads=("reads",), **rings):
    """It has a CPU to itself."""
    pin(host, dom0=0, other=0, victim=1)
    host.disk.set_delay(delay_ms)
    host.disk.attach(guest, **rings)
    try:
        guest.load(*loads)
        yield
    finally:
        guest.load()
        host.disk.detach(guest)
