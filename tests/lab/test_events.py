"""The descriptions of Xen's events, against what each scheduler really writes."""

import functools

import pytest
from boots import POOL_CPUS
from host import read_events
from stream import IDLE

pytestmark = pytest.mark.boot("schedulers")

EXPECTED = {
    "credit": {"schedule", "tickle", "picked_cpu", "steal_check"},
    "credit2": {"schedule", "credit_burn", "runq_pos", "runq_candidate", "runq_load", "vcpu_load"},
    "rtds": {"schedule", "runq_pick", "budget_burn", "budget_replenish"},
    "null": {"schedule"},
}
RTDS_DEFAULT_BUDGET_NS = 4_000_000


@functools.cache
def record_in_each_pool(host):
    """One capture serves all four schedulers. The guest ends in the pool where it began."""
    job = host.begin("xentrail record -D -e all -S 1024 t")
    host.run(" && ".join(f"xl cpupool-migrate crowd {scheduler} && sleep 0.5"
                         for scheduler in ("credit", "rtds", "null", "credit2")))
    job.stop().checked()
    return read_events(host.fetch("t"))


def named_vcpus(fields):
    """The pairs of domain and vCPU that a record's fields name."""
    return {(fields[f"{role}domain"], fields[f"{role}vcpu"])
            for role in ("", "prev_", "next_") if f"{role}domain" in fields
            and f"{role}vcpu" in fields}


def values_of(records, kind):
    """The values of all fields named `kind`, or like `peer_kind`."""
    return {value for record in records for name, value in record["fields"].items()
            if name.split("_")[-1] == kind}


@pytest.mark.parametrize("scheduler", EXPECTED)
def test_the_records_of_each_scheduler_are_decoded(host, scheduler):
    records = record_in_each_pool(host)
    raw = {record["id"] for record in records
           if record["event"].startswith("0x") or set(record["fields"]) == {"words"}}
    assert not raw

    prefix = f"sched.{scheduler}."
    own = [record for record in records if record["event"].startswith(prefix)]
    in_pool = [record for record in own if record["cpu"] in POOL_CPUS[scheduler]]
    assert {record["event"].removeprefix(prefix) for record in in_pool} >= EXPECTED[scheduler]

    guest = host.guests["crowd"].domid
    vcpus = {(domain, vcpu) for domain, count in ((0, 2), (guest, 3), (IDLE, host.cpus))
             for vcpu in range(count)}
    assert set().union(*(named_vcpus(record["fields"]) for record in records)) <= vcpus
    assert values_of(records, "domain") <= {0, guest, IDLE}
    assert values_of(records, "cpu") <= {*range(host.cpus), "none"}
    assert guest in values_of(own, "domain")

    for record in in_pool:
        if record["event"] == f"{prefix}schedule":
            assert record["fields"]["cpu"] == record["cpu"]
        if record["event"] == "sched.rtds.budget_replenish":
            assert record["fields"]["budget"] == RTDS_DEFAULT_BUDGET_NS
