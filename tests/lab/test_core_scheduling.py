"""A host on which one thread logs the switches of its whole core."""

import pytest
from host import read_events, read_json, tags

pytestmark = pytest.mark.boot("core")


def test_each_thread_has_its_own_vcpu_and_its_own_time(host):
    host.run("xentrail record -e sched.min,pv -T 2 t")
    path = host.fetch("t")
    report = read_json(path, "report", "pcpu")
    assert all(0 < cpu["busy_ns"] <= report["duration_ns"] for cpu in report["cpus"])
    assert report["migrations"] == []
    assert {(call["cpu"], call["vcpu"]) for call in read_events(
        path, "--filter", 'event == "pv.hypercall" && domain == 0')} == {(0, 0), (1, 1)}


def test_a_chosen_guest_loses_no_record_and_gets_no_more_time_than_passed(host):
    web = host.create_guest("web", vcpus=2).wait_for_boot()
    web.load("faults 5 20", "faults 5 20")
    whole = host.begin("xentrail record -e sched.min,pv whole")
    result = host.run("xentrail record --domain web -e sched.min,pv -T 2 chosen")
    whole.stop().checked()
    assert "filter-keeps-all" in tags(result.err)

    its_calls = f'event == "pv.hypercall" && domain == {web.domid}'
    chosen, everything = (
        {(call["vcpu"], int(call["tsc"]))
         for call in read_events(host.fetch(name), "--filter", its_calls)}
        for name in ("chosen", "whole"))
    first, last = (pick(tsc for _, tsc in chosen) for pick in (min, max))
    assert len(chosen) > 100 and {vcpu for vcpu, _ in chosen} == {0, 1}
    assert {(vcpu, tsc) for vcpu, tsc in everything if first < tsc < last} <= chosen

    report = read_json(host.fetch("chosen"), "report", "pcpu")
    assert all(0 < cpu["busy_ns"] <= report["duration_ns"] for cpu in report["cpus"])
    assert report["migrations"] == []


def test_the_two_cpus_are_known_as_threads_of_one_core(host):
    host.run("yes >/dev/null & a=$!; yes >/dev/null & b=$!; "
             "xentrail record -e sched.min -T 1 siblings; kill $a $b")
    report = read_json(host.fetch("siblings"), "report", "placement")
    assert [(cpu["socket"], cpu["core"], cpu["node"]) for cpu in report["cpus"]] == [(0, 0, 0)] * 2
    [dom0] = [row for row in report["domains"] if row["domain"] == 0]
    assert dom0["sibling_busy_share"] > 0.5 and dom0["outside_ns"] == 0
