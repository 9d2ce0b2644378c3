"""What the series for 4.20 adds on Arm, with assertions on."""

import json

import pytest
import test_patched_hooks as hooks
from host import read_events, read_json

pytestmark = pytest.mark.boot("arm-patched")

CALLS = 200
VIRTUAL_TIMER = 27


@pytest.fixture(scope="module")
def capture(lab):
    host = lab.boot("arm-patched")
    job = host.begin("xentrail record -e sched.min,hvm,hw.irq,dom0op.hypercall -S 4096 t")
    host.run(f"lab-provoke call {hooks.XEN_VERSION} {hooks.XENVER_PAGESIZE} {CALLS}; "
             f"lab-provoke call {hooks.NO_SUCH_CALL} 0 7; sleep 0.5")
    job.stop().checked()
    path = host.fetch("t", "arm.trace")
    host.run("rm t")
    assert read_json(path, "info")["lost_records"] == 0
    return path


def test_hypercalls_are_counted_and_timed(capture):
    counted = {row["number"]: row["count"]
               for row in read_json(capture, "report", "hypercalls")["vmmcalls"]}
    assert counted[hooks.NO_SUCH_CALL] == 7 and CALLS <= counted[hooks.XEN_VERSION] < CALLS + 20
    results = [event["fields"]["result"] for event in read_events(
        capture, "--filter", 'event == "dom0op.hypercall_return" && op == "xen_version"')]
    assert results.count(4096) == CALLS


def test_traps_have_their_reasons_and_costs(capture):
    reasons = {row["reason"]: row for row in read_json(capture, "report", "exits")["reasons"]
               if row["domain"] == 0}
    calls = read_json(capture, "report", "hypercalls")["vmmcalls"]
    assert reasons["hvc64"]["count"] == pytest.approx(
        sum(row["count"] for row in calls if row["domain"] == 0), abs=2)
    assert reasons["hvc64"]["cost_ns"] > 0 and reasons["irq"]["count"] > 0
    assert reasons["wfi_wfe"]["sleep_ns"] > 0.4e9 > reasons["wfi_wfe"]["cost_ns"]


def test_interrupts_are_followed_from_arrival_to_injection(capture):
    report = read_json(capture, "report", "irqs")
    arrived = next(row for row in report["irqs"] if row["irq"] == VIRTUAL_TIMER)
    waits = next(row for row in report["injection_waits"] if row["vector"] == VIRTUAL_TIMER)
    injected = sum(row["count"] for row in report["injected"] if row["vector"] == VIRTUAL_TIMER)
    # The timer of a vCPU that sleeps is Xen's own, so not every injection has an arrival.
    assert 0 < arrived["count"] <= injected + 2 and arrived["cost_ns"] > 0
    assert injected - 4 <= waits["count"] <= injected and 0 < waits["median_ns"] < 10e6


def test_top_counts_traps_and_hypercalls(host):
    host.start(f"while :; do lab-provoke call {hooks.NO_SUCH_CALL} 0 100; sleep 0.1; done")
    sample = json.loads(host.run("xentrail top -n 1 --json").out)
    assert sample["exits_per_second"] > sample["hypercalls_per_second"] > 100


def test_a_guests_traps_and_interrupts_are_its_own(host):
    guest = host.create_guest("web").wait_for_boot()
    guest.load("spin 1 10")
    host.run("xentrail record -e sched.min,hvm,hw.irq,dom0op.hypercall -S 4096 -T 2 t; "
             "xl pause web; "
             "xentrail record -e sched.min,hvm,hw.irq,dom0op.hypercall -S 4096 -T 0.5 paused")
    ran, paused = host.fetch("t"), host.fetch("paused")
    reasons = {row["reason"]: row for row in read_json(ran, "report", "exits")["reasons"]
               if row["domain"] == guest.domid}
    # It sleeps some 180 times, and its timer ends each sleep.
    assert reasons["wfi_wfe"]["count"] > 50 and reasons["wfi_wfe"]["sleep_ns"] > 0.5e9
    assert sum(row["count"] for row in read_json(ran, "report", "irqs")["injected"]
               if (row["domain"], row["vector"]) == (guest.domid, VIRTUAL_TIMER)) > 50
    assert {row["domain"] for row in read_json(paused, "report", "exits")["reasons"]} == {0}
