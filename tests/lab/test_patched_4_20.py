"""The series for Xen 4.20, with assertions on. The soak also runs test_patched_hooks.py on it."""

import pytest
import test_patched_controls as controls
import test_patched_hooks as hooks
from hooks import IPI, NMI, SOFTIRQ, fields, select
from host import read_events
from test_patched_hooks import COUNT

pytestmark = pytest.mark.boot("4.20-patched")


@pytest.mark.parametrize("scenario", [
    hooks.test_pv_hypercalls_and_their_results,
    hooks.test_events_between_a_pv_guest_and_dom0,
    hooks.test_grants_mapped_unmapped_and_copied,
    controls.test_the_rings_hold_only_what_concerns_a_chosen_domain,
    controls.test_every_capture_begins_with_every_state,
    controls.test_overwriting_leaves_the_rings_alone_until_a_snapshot,
    controls.test_the_last_losses_are_counted_and_leave_no_gap,
    controls.test_xen_refuses_to_resize_rings_that_are_mapped_or_written,
    controls.test_a_cpu_that_comes_online_later_or_again_is_traced,
], ids=lambda scenario: scenario.__name__.removeprefix("test_"))
def test_as_on_4_17(host, scenario):
    scenario(host)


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
