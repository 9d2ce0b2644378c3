"""`xentrail why` tells apart the ways in which a real scheduler keeps a guest from a CPU."""

import pytest
from boots import CROWD_LOADS, POOL_CPUS
from causes import on_both_schedulers, pin, record, record_with_stock, says, verdicts, why
from stream import Capture


@on_both_schedulers
def test_a_full_host(host, victim, other):
    victim.load("spin", "spin")
    other.load("spin", "spin")
    trace, stock = record(host, "host-full"), record_with_stock(host, "host-full")
    answer = why(trace, "victim")
    assert answer["verdict"] == "host-full"
    assert 0.35 < answer["waited_share"] < 0.7 and answer["host_busy_share"] > 0.9
    assert "other" in [each["name"] for each in answer["ran_instead"][:2]] and says(answer, "other")
    assert verdicts(trace).items() >= {"victim": "host-full", "other": "host-full"}.items()
    assert why(stock, victim.domid)["verdict"] == "host-full"


@on_both_schedulers
def test_pinning(host, victim, other):
    victim.load("spin")
    other.load("spin")
    pin(host, victim=1, other=1)
    trace, stock = record(host, "pinned"), record_with_stock(host, "pinned")
    answer = why(trace, "victim")
    assert answer["verdict"] == "pinned" and says(answer, r"affinity\b[^.]*\b1\b")
    assert answer["waited_share"] > 0.35 and answer["ran_instead"][0]["name"] == "other"
    assert why(stock, victim.domid)["verdict"] == "pinned"


@on_both_schedulers
def test_a_cap(host, scheduler, victim, other):
    victim.load("spin")
    host.run(f"xl sched-{scheduler} -d victim -c 30")
    trace, stock = record(host, "capped", seconds=3), record_with_stock(host, "capped")
    answer = why(trace, "victim")
    assert answer["verdict"] == "capped" and says(answer, r"\bcap\b[^.]*\b30%")
    assert answer["offline_share"] > 0.5
    assert answer["running_ns"] / answer["duration_ns"] == pytest.approx(0.3, abs=0.12)
    guests = verdicts(trace)
    assert (next(iter(guests)), guests["victim"], guests["other"]) == ("victim", "capped", "asleep")
    assert why(stock, victim.domid)["verdict"] == "capped"


@on_both_schedulers
def test_a_guest_that_sleeps_beside_one_with_a_cpu_to_itself(host, scheduler, victim, other):
    """A cap that is never reached holds nobody back."""
    other.load("spin")
    victim.load("spin 1 500")
    pin(host, dom0=0, victim=0, other=1)
    host.run(f"xl sched-{scheduler} -d victim -c 90")
    trace = record(host, "asleep-and-served")
    assert why(trace, "victim")["verdict"] == "asleep"
    served = why(trace, "other")
    assert served["verdict"] == "served" and "inside" in served["not_examined"]
    assert served["running_ns"] > 0.9 * served["duration_ns"]


@pytest.fixture
def crowd(host):
    """The guest with three vCPUs, all at work. Afterwards it is where and as it was."""
    guest = host.guests["crowd"]
    guest.load("spin", "spin", "spin")
    yield guest
    host.run("xl cpupool-migrate crowd credit2 && xl vcpu-pin crowd all all")
    guest.load(*CROWD_LOADS)


@pytest.mark.boot("schedulers")
@pytest.mark.parametrize("pool", ["credit", "credit2"])
def test_a_guest_that_fills_its_pool_while_other_pools_idle(host, crowd, pool):
    host.run(f"xl cpupool-migrate crowd {pool}")
    answer = why(record(host, f"pool-{pool}", "-e sched.min"), "crowd")
    assert answer["verdict"] == "pinned" and says(answer, r"\bpool\b")
    assert answer["waited_share"] > 0.25 and answer["host_busy_share"] < 0.45


@pytest.mark.boot("schedulers")
@pytest.mark.parametrize("pool", ["credit", "credit2"])
def test_pinning_where_the_other_cpus_log_nothing(host, crowd, pool):
    cpu = max(POOL_CPUS[pool])
    host.run(f"xl cpupool-migrate crowd {pool}")
    pin(host, crowd=cpu)
    trace = record(host, f"pinned-silent-{pool}", "-e sched.min")
    assert not Capture(trace).cpus & (POOL_CPUS["rtds"] | POOL_CPUS["null"])
    answer = why(trace, "crowd")
    assert answer["verdict"] == "pinned" and says(answer, rf"affinity\b[^.]*\b{cpu}\b")
    assert answer["waited_share"] > 0.5 and answer["host_busy_share"] < 0.3


@pytest.mark.boot("schedulers")
def test_a_real_time_budget(host, crowd):
    """Three budgets of a fifth leave most of the pool's two CPUs idle."""
    host.run("xl cpupool-migrate crowd rtds && xl sched-rtds -d crowd -v all -p 20000 -b 4000 -e 0")
    for trace in record(host, "rtds"), record(host, "rtds-min", "-e sched.min"):
        answer = why(trace, "crowd")
        assert answer["verdict"] == "capped" and says(answer, "budget")
        assert answer["running_ns"] / answer["duration_ns"] == pytest.approx(0.6, abs=0.25)
