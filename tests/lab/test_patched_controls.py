"""The collector with the controls of xen-patches, and its fallbacks on a stock Xen."""

import re
import signal
import time
from collections import Counter

import pytest
from hooks import DELIVERY, MAP, SEND, fields, select
from host import ALL_EVENTS, summary, tags
from stock_reader import xenalyze
from stream import IDLE, LOST

patched = pytest.mark.boot("patched")

VCPU_STATE, HYPERCALL_ENTRY, PV_CLASS = 0x23001, 0x48001, 0x20
KICKS = 0x804000
ON, FILTER, OVERWRITE = 1, 2, 4


@pytest.fixture(autouse=True)
def usual_size_afterwards(host, request):
    yield
    if request.node.get_closest_marker("boot"):
        host.run("lab-tbuf reset; lab-tbuf size 512")


def state(host):
    """Xen's mode, pages, event mask and CPU mask."""
    return tuple(map(int, host.run("lab-tbuf state").out.split()))


def callers(capture):
    return {record.words[0] >> 16 for record in capture.records if record.event == HYPERCALL_ENTRY}


def stated(capture):
    """The domain and number of each vCPU that has a state record."""
    return {divmod(record.words[0], 1 << 16)
            for record in capture.records if record.event == VCPU_STATE}


def pv_records_by_domain(capture):
    running, counts = {}, Counter()
    for record in capture.records:
        if record.event & ~0x300 == 0x21001:
            running[record.cpu] = record.words[0] >> 16
        elif record.event >> 16 == PV_CLASS and record.cpu in running:
            counts[running[record.cpu]] += 1
    return counts


def test_a_stock_xen_is_filtered_in_dom0(host):
    web = host.guests["web"].domid
    witness = host.begin("xentrail record -e sched.min,pv witness")
    result = host.run("xentrail record -e sched.min,pv --domain web -T 0.5 t")
    witness.stop().checked()
    assert "filter-in-dom0" in tags(result.err) and "add a filter by domain" in result.err
    assert set(pv_records_by_domain(host.capture("t"))) == {web}
    assert {0, web} <= set(pv_records_by_domain(host.capture("witness")))
    described = host.info("t")["host"]
    assert (described["chosen_domains"], described["chosen_ids"]) == ("web", str(web))
    assert described["xen_features"] == "none"

    for unknown in "nobody", "999":
        refused = host.run(f"xentrail record --domain web,{unknown} u", check=False)
        assert (refused.status, tags(refused.err)) == (1, {"no-domain"})


def test_a_stock_xen_names_the_patches_that_it_lacks(host):
    result = host.run("xentrace -D --overwrite -S 64 -e sched,hw.evtchn -T 0.3 t")
    assert tags(result.err) == {"overwrite-in-dom0", "size-fixed", "needs-patch", "armed"}
    for patch in ("trace: add an overwrite mode", "trace: allow the buffers to be resized",
                  "evtchn: trace sends and deliveries"):
        assert f'"{patch}"' in result.err
    assert len(host.capture("t").records) == summary(result.err)[0] > 0
    assert tags(host.run("xentrace -D -S 256 -e hw,dom0op -T 0.1 t").err) == set()


@patched
def test_xen_filters_by_the_union_and_each_capture_gets_its_own(host):
    web, batch = host.guests["web"], host.guests["batch"]
    record = "xentrail record -e sched.min,dom0op.hypercall"
    first = host.begin(f"{record} --domain web first")
    second = host.begin(f"{record} --domain {batch.domid} second")
    assert state(host)[0] == ON | FILTER
    web.run("true")
    batch.run("true")
    everything = host.begin(f"{record} everything")
    assert state(host)[0] == ON
    everything.stop().checked()
    assert state(host)[0] == ON | FILTER
    second.stop().checked()
    assert "filter-in-dom0" not in tags(first.stop().checked().err)

    assert callers(host.capture("first")) == {web.domid}
    assert callers(host.capture("second")) == {batch.domid}
    assert 0 in callers(host.capture("everything"))
    assert "filter" in host.info("first")["host"]["xen_features"].split(",")
    assert state(host)[0] == 0


@patched
def test_the_rings_hold_only_what_concerns_a_chosen_domain(host):
    """A capture is filtered again in dom0, so this reads what Xen wrote while there was none."""
    web, batch = host.guests["web"], host.guests["batch"]
    lender = web.start("lab-provoke lend 0")
    refs = lender.expect(r"refs (\d+ \d+)\n")[1]
    host.run("xentrail record -x --domain web -S 2048 -T 0.1 "
             "-e sched.min,dom0op.hypercall,hw.evtchn,mem t")
    host.run(f"lab-provoke borrow {web.domid} {refs} 1")
    lender.wait().checked()
    # A new command makes dom0 signal the guest, which the end of one need not.
    web.run("true")
    batch.run("true")
    host.run("lab-tbuf off; xentrace -X -S 2048 -T 0.1 rings")

    rings = host.capture("rings")
    assert rings.lost == 0 and callers(rings) == {web.domid}
    sends = {(send.domain, send.target) for send in map(fields, select(rings.records, SEND))}
    assert (0, web.domid) in sends and all(web.domid in pair for pair in sends)
    assert {web.domid in (each.domain, each.source)
            for each in map(fields, select(rings.records, DELIVERY))} == {True}
    assert select(rings.records, MAP, domain=0)
    assert batch.domid in {record.words[0] >> 16 for record in rings.records
                           if record.event & ~0x300 == 0x21001}


@patched
def test_a_name_is_followed_to_its_next_domain(host):
    old = host.create_guest("phoenix")
    job = host.begin("xentrace -D -S 512 -e dom0op.hypercall --domain phoenix t")
    time.sleep(0.5)
    old.destroy()
    new = host.create_guest("phoenix")
    time.sleep(2)
    job.stop().checked()
    assert callers(host.capture("t")) == {old.domid, new.domid}


@patched
def test_every_capture_begins_with_every_state(host):
    everyone = {(0, 0), (0, 1), (IDLE, 0), (IDLE, 1), (IDLE, 2)}
    everyone |= {(guest.domid, 0) for guest in host.guests.values()}
    first = host.begin("xentrail record -e sched.min first")
    host.run("xentrail record -e sched.min -T 0.2 joined")
    first.stop().checked()
    # The owner asks from CPU 0, which this capture does not trace.
    host.run("taskset 1 xentrail record -e sched.min -c 1 -T 1 narrow & taskset 2 usleep 900000; "
             "wait")
    for name in "first", "joined", "narrow":
        assert stated(host.capture(name)) >= everyone
    assert host.capture("narrow").cpus == {1}


@patched
def test_overwriting_leaves_the_rings_alone_until_a_snapshot(host):
    job = host.begin("xentrail record --overwrite -S 8 -e sched.min,pv,guest t")
    assert state(host)[:2] == (ON | OVERWRITE, 8)
    host.run("lab-mark 1 old; timeout 0.5 lab-load faults; true")
    assert host.run("xentrail snapshot").out == "/tmp/t.snap1\n"
    assert state(host)[0] == ON | OVERWRITE
    job.signal(signal.SIGUSR1)
    job.expect(r"to t\.snap2;")
    result = job.stop().checked()

    counts = [host.info(name)["snapshot"]["overwritten"] for name in ("t.snap1", "t.snap2", "t")]
    assert 1000 < counts[0] <= counts[1] <= counts[2]
    assert f"overwrote {counts[2]:,} older records" in result.err
    assert not tags(result.err) & {"rival-reader", "mask-changed", "overwrite-in-dom0"}
    snapshot = host.capture("t.snap1")
    assert 20 * 1024 < len(snapshot.data) < 3 * 32 * 1024 + 8192
    assert snapshot.losses == [] and (0, 0) in stated(snapshot)
    assert 0x800 not in snapshot.classes
    assert int(host.info("t.snap1")["snapshot"]["whole_from_tsc"]) > 0
    assert host.capture("t").gaps == []
    assert state(host)[0] == 0


@patched
def test_a_snapshot_takes_nothing_from_the_next(host):
    job = host.begin("xentrail record --overwrite -S 1 -e guest -c 0 t")
    host.run("taskset 1 lab-mark 1 one; taskset 1 lab-mark 2 two; xentrail snapshot; "
             "taskset 1 lab-mark 3 three")
    assert "overwritten" not in tags(job.stop().checked().err)
    assert [record.event & 0xFFF for record in host.capture("t.snap1").records] == [1, 2]
    assert [record.event & 0xFFF for record in host.capture("t").records] == [1, 2, 3]


@patched
def test_overwriting_excludes_other_captures_both_ways(host):
    for running, refused in ("--overwrite", ""), ("", "--overwrite"):
        job = host.begin(f"xentrail record --force -e sched.min {running} t")
        result = host.run(f"xentrail record {refused} -T 1 u", check=False)
        assert (result.status, tags(result.err)) == (1, {"rings-exclusive"})
        assert summary(job.stop().checked().err)[0] > 0


@patched
def test_an_overwriting_recorder_saves_a_crash_and_outlives_its_owner(host):
    doomed = host.create_guest("doomed", on_crash="preserve").wait_for_boot()
    job = host.begin("xentrail record --overwrite --on-crash -S 16 -e sched.min t")
    host.run(f"kill -KILL {job.owner}")
    job.expect(r"\[took-over\]")
    doomed.start("echo c >/proc/sysrq-trigger")
    job.expect(r"to t\.crash1;")
    assert "rival-reader" not in tags(job.stop().checked().err)
    assert (doomed.domid, 0) in stated(host.capture("t.crash1"))
    assert state(host)[0] == 0


@patched
def test_a_size_takes_effect_unless_the_rings_are_in_use(host):
    host.run("xentrail record -S 16 -T 0.1 first")
    job = host.begin("xentrail record -e sched.min -S 64 t")
    assert state(host)[1] == 64
    second = host.run("xentrail record -e sched.min -S 128 -T 0.1 u")
    assert "size-fixed" in tags(second.err) and "cannot be resized" in second.err
    assert tags(job.stop().checked().err) == set()
    assert tags(host.run("xentrace -e sched.min -S 32 -T 0.1 t").err) == {"resized"}
    assert state(host)[1] == 32


@patched
def test_the_last_losses_are_counted_and_leave_no_gap(host):
    job = host.begin("xentrace -D -S 2 -X t")
    host.run(f"kill -STOP {job.owner}; lab-tbuf on; usleep 300000; lab-tbuf off; "
             f"kill -CONT {job.owner}")
    result = job.stop().checked()
    capture = host.capture("t")
    assert capture.gaps == [] and summary(result.err)[1] == capture.lost > 1000
    assert [capture.on(cpu)[-1].event for cpu in (0, 1)] == [LOST, LOST]


@patched
def test_both_masks_are_put_back(host):
    host.run("lab-tbuf mask 0x81000; lab-tbuf cpus 5; xentrail record -c 1 -e sched -T 0.1 t")
    assert state(host)[2:] == (0x81000, 5)
    host.run("xentrail record -x --domain web -S 4 -T 0.1 u")
    assert state(host)[:2] == (ON | FILTER, 4)
    host.run("lab-tbuf reset")
    assert state(host) == (0, 4, ALL_EVENTS, 7)


@patched
def test_a_cpu_that_comes_online_later_or_again_is_traced(host):
    host.run("xen-hptool cpu-offline 2")
    try:
        job = host.begin("xentrail record -S 128 -e sched.min,hw.kick t")
        host.run("xen-hptool cpu-online 2; usleep 1100000; xen-hptool cpu-offline 2")
        again = host.begin("xentrail record -e sched.min,hw.kick again")
    finally:
        host.run("xen-hptool cpu-online 2; usleep 1100000", check=False)
    results = again.stop().checked(), job.stop().checked()
    assert not any(tag.startswith("cpu-") for result in results for tag in tags(result.err))
    whole, later = host.capture("t"), host.capture("again")
    assert whole.on(2)[0].tsc < later.records[0].tsc < later.on(2)[0].tsc
    assert whole.gaps == []


@patched
def test_the_stock_tools_work(host):
    # Its -D would discard the state records, which come as it turns tracing on.
    host.run("lab-tbuf writing; stock-xentrace -e all -S 512 -T 1 t 2>&1")
    assert {VCPU_STATE, HYPERCALL_ENTRY} <= host.capture("t").events
    assert re.search(r"Domain 0\b", xenalyze(host.share / "t"))


@pytest.mark.boot("patched-debug")
def test_xen_refuses_to_resize_rings_that_are_mapped_or_written(host):
    def is_refused():
        return "busy" in host.run("lab-tbuf size 8", check=False).err

    host.run("lab-tbuf size 4; lab-tbuf on")
    assert is_refused()
    host.run("lab-tbuf off")
    holder = host.start("lab-tbuf hold")
    holder.expect("holding")
    assert is_refused() and state(host)[1] == 4
    holder.kill_group()
    assert summary(host.run("xentrail record -S 4 -T 0.1 t").err)[0] > 0
    assert not is_refused() and state(host)[1] == 8


@pytest.mark.boot("patched-debug")
def test_bad_indices_stop_the_tracing_and_not_xen(host):
    host.run("xentrail record -S 2 -T 0.1 t; xl dmesg -c >/dev/null")
    for damage in "spoil", "overfill":
        host.run(f"lab-tbuf writing; lab-tbuf {damage} 0; lab-tbuf on; taskset 1 true")
        assert state(host)[0] == 0
        assert "bogus" in host.run("xl dmesg -c").out
    host.run(f"lab-tbuf mask {KICKS}; taskset 2 lab-tbuf kick 1; lab-tbuf reset", timeout=30)
    assert "trc#1: bogus" in host.run("xl dmesg -c").out
    host.run("lab-tbuf race 2; lab-tbuf off")
    assert "bogus" in host.run("xl dmesg").out
    assert summary(host.run("xentrail record -S 64 -T 0.2 u").err)[0] > 100
    host.guests["web"].run("true")
