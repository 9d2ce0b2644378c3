"""The rings of a patched Xen with assertions on: from its boot, and under a careless dom0."""

import pytest
from host import read_events, summary
from stock_reader import xenalyze

pytestmark = pytest.mark.boot("patched-tiny")


def test_tracing_from_the_boot_begins_with_the_state_of_the_idle_vcpus(host):
    events = read_events(host.share / "first")
    assert {event["event"] for event in events[:2]} == {"sched.vcpu_state"}
    assert summary(host.first.err)[1] > 0


def test_no_index_or_record_that_dom0_writes_crashes_xen(host):
    host.run("xl dmesg -c; lab-tbuf scribble 8")
    assert "bogus prod" in host.run("xl dmesg").out
    host.run("xentrace -D -e all -T 1 t")
    assert host.capture("t").cpus == {0, 1}
    assert "|-- Domain 0 --|" in xenalyze(host.share / "t")
