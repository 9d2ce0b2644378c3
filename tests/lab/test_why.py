"""`xentrail why` tells apart the causes that a real scheduler can be made to have."""

import pytest
from host import read_json

pytestmark = pytest.mark.boot("why")


@pytest.fixture
def guests(host):
    """Both have two vCPUs, on a host with two CPUs. Afterwards they rest, with no limits."""
    yield host.guests["victim"], host.guests["other"]
    for name, guest in host.guests.items():
        host.run(f"xl vcpu-pin {name} all all && xl sched-credit2 -d {name} -c 0")
        guest.load()


def ask_why(host):
    host.run("xentrail record -D -e sched.min -S 256 -T 3 t")
    return read_json(host.fetch("t"), "why", "victim")


def test_a_full_host(host, guests):
    victim, other = guests
    victim.load("spin", "spin")
    other.load("spin", "spin")
    answer = ask_why(host)
    assert answer["verdict"] == "host-full"
    assert 0.35 < answer["waited_share"] < 0.7 and answer["host_busy_share"] > 0.9
    assert "other" in [each["name"] for each in answer["ran_instead"][:2]]


def test_pinning(host, guests):
    victim, other = guests
    victim.load("spin")
    other.load("spin")
    host.run("xl vcpu-pin victim all 1 && xl vcpu-pin other all 1")
    answer = ask_why(host)
    assert answer["verdict"] == "pinned" and "Its affinity is 1," in answer["text"][1]
    assert answer["waited_share"] > 0.35 and answer["ran_instead"][0]["name"] == "other"


def test_a_cap(host, guests):
    guests[0].load("spin")
    host.run("xl sched-credit2 -d victim -c 30")
    answer = ask_why(host)
    assert answer["verdict"] == "capped" and "Its cap is 30%" in answer["text"][1]
    assert answer["offline_share"] > 0.5
    assert answer["running_ns"] / answer["duration_ns"] == pytest.approx(0.3, abs=0.12)


def test_a_guest_that_sleeps_beside_a_busy_one(host, guests):
    guests[1].load("spin")
    guests[0].load("spin 1 500")
    assert ask_why(host)["verdict"] == "asleep"
