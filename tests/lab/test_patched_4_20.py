"""The series for Xen 4.20, with assertions on, and with what dom0 alone can provoke."""

import pytest
import test_patched_controls as controls
import test_patched_hooks as hooks
from hooks import (COPY, DELIVERY, ENTRY, IPI, MAP, NMI, SEND, SOFTIRQ, STATE, TSC, UNMAP, fields,
                   select, spelled)
from host import read_events
from test_patched_hooks import COUNT, INTERDOMAIN, numbers_in, recording

pytestmark = pytest.mark.boot("4.20-patched")


@pytest.mark.parametrize("scenario", [
    hooks.test_pv_hypercalls_and_their_results,
    controls.test_every_capture_begins_with_every_state,
    controls.test_overwriting_leaves_the_rings_alone_until_a_snapshot,
    controls.test_the_last_losses_are_counted_and_leave_no_gap,
    controls.test_xen_refuses_to_resize_rings_that_are_mapped_or_written,
    controls.test_a_cpu_that_comes_online_later_or_again_is_traced,
], ids=lambda scenario: scenario.__name__.removeprefix("test_"))
def test_as_on_4_17(host, scenario):
    scenario(host)


def test_events_and_grants_from_dom0_to_itself(host):
    lender = host.start("lab-provoke lend 0")
    first, second = map(int, lender.expect(r"refs (\d+) (\d+)\n").groups())
    listener = host.start(f"lab-provoke listen 0 {COUNT}")
    port = int(listener.expect(r"port (\d+) on")[1])
    with recording(host, hooks.CHANNELS | hooks.MEMORY) as records:
        [caller] = numbers_in(host.run(f"lab-provoke ring 0 {port} {COUNT}").out)
        host.run(f"lab-provoke borrow 0 {first} {second} 1")
    listener.wait().checked()
    lender.wait().checked()

    assert len(select(records, SEND, domain=0, port=caller, target=0, target_port=port)) == COUNT
    assert len(select(records, DELIVERY, domain=0, port=port, source=0, kind=INTERDOMAIN,
                      source_port=caller)) == COUNT
    assert spelled(select(records, MAP, UNMAP, COPY)) == hooks.borrowed(0, first, second, 1)


def test_the_filter_drops_dom0s_calls_and_keeps_the_scheduler(host):
    """No domain is chosen. This reads what Xen wrote, since a capture is filtered again in dom0."""
    host.run(f"lab-tbuf size 512; lab-tbuf mask {hooks.STATES | hooks.CALLS}; "
             f"lab-provoke control {hooks.START} {controls.FILTER}; lab-tbuf off; "
             "xentrace -X -S 512 -T 0.1 rings")
    rings = host.capture("rings")
    assert rings.lost == 0 and not select(rings.records, ENTRY)
    assert select(rings.records, STATE, domain=0)
    assert {fields(each)[:2] for each in select(rings.records, TSC)} == {(0, 0), (1, 0)}


def test_softirqs_ipis_and_nmis_read_as_on_4_17(host):
    job = host.begin("xentrail record -e hw.kick -S 2048 t")
    host.qmp("inject-nmi")
    host.run(f"{hooks.ON_CPU_1} lab-provoke yield {COUNT}; usleep 1100000")
    job.stop().checked()

    records = host.capture("t").records
    assert sum(fields(each).count for each in select(records, NMI) if each.cpu == 0) == 1
    assert select(records, IPI)
    assert sum(each.cpu == 1 for each in select(
        records, SOFTIRQ, number=hooks.SCHEDULE_SOFTIRQ)) >= COUNT
    # An NMI is written from the softirq of tracing, and Xen calibrates its clock every second.
    assert {event["fields"]["softirq"] for event in read_events(host.share / "t")
            if event["event"] == "hw.softirq"} >= {"timer", "schedule", "trace", "time_calibrate"}
