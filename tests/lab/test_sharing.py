"""Several captures at once, other programs at the rings, and what is left of Xen's settings."""

import signal
import time

import pytest
from host import ALL_EVENTS, read_json, summary, tags
from stock_reader import xenalyze
from stream import Capture

SCHED, PV = 0x2, 0x20


def test_a_second_capture_gets_its_own_events_and_the_first_is_untouched(host):
    first = host.begin("xentrace -D -e sched first")
    second = host.run("xentrail record -e pv -c 1 -T 0.5 second")
    third = host.run("xentrace -e all -T 0.5 third")
    assert host.mask == 0x2F000
    first.stop().checked()
    host.assert_at_rest()

    assert "joined" in tags(second.err) & tags(third.err)
    one, two, three = map(host.capture, ("first", "second", "third"))
    assert (one.classes, one.cpus, one.losses) == ({SCHED}, {0, 1}, [])
    assert (two.classes, two.cpus, two.losses) == ({PV}, {1}, [])
    for cpu in (0, 1):
        shared = [record for record in three.on(cpu) if record.event >> 16 == SCHED]
        start = one.on(cpu).index(shared[0])
        assert one.on(cpu)[start:start + len(shared)] == shared


def test_the_second_goes_on_after_the_first_has_left_or_died(host):
    first = host.begin("xentrail record first")
    second = host.begin("xentrail record second")
    third = host.begin("xentrail record -e sched third")
    first.stop().checked()
    second.stop(signal.SIGKILL)
    time.sleep(0.5)
    third.stop().checked()
    host.assert_at_rest()
    survivor = host.capture("third")
    assert survivor.losses == []
    assert survivor.records[-1].tsc > host.capture("first").records[-1].tsc


def test_captures_that_start_together_share_one_owner(host):
    result = host.run("for n in 1 2 3 4; do xentrace -D -v -e sched -T 4 t$n & done; wait")
    owners = {line for line in result.err.splitlines() if "owner is pid" in line}
    assert len(owners) == 1 and result.err.count("; 0 lost\n") == 4
    host.assert_at_rest()


@pytest.mark.parametrize("name", ["t", "./alias", "-M 1M t"])
def test_the_same_file_twice_is_refused(host, name):
    first = host.begin("xentrace -D -e sched t")
    second = host.run(f"ln -s t alias; xentrace -e pv {name}", check=False)
    assert (second.status, tags(second.err)) == (1, {"output-in-use"})
    result = first.stop().checked()
    capture = host.capture("t")
    assert (len(capture.records), capture.classes) == (summary(result.err)[0], {SCHED})


def test_a_capture_that_falls_behind_loses_alone_and_says_how_much(host):
    steady = host.begin("xentrail record steady")
    slow = host.begin("xentrail record --queue 128K slow")
    slow.signal(signal.SIGSTOP)
    time.sleep(1.5)
    slow.signal(signal.SIGCONT)
    time.sleep(0.5)
    result = slow.stop().checked()
    steady.stop().checked()

    assert "lost-in-queue" in tags(result.err)
    whole, holed = host.capture("steady"), host.capture("slow")
    assert whole.losses == holed.gaps == []
    assert holed.lost == summary(result.err)[1] > 0
    for cpu in (0, 1):
        mine, all_of_them = holed.on(cpu), whole.on(cpu)
        kept = [record for record in mine if record not in holed.losses]
        lost = sum(loss.words[0] for loss in holed.losses if loss.cpu == cpu)
        assert all_of_them.index(kept[-1]) - all_of_them.index(kept[0]) + 1 == len(kept) + lost
    xenalyze(host.share / "slow")


def test_when_the_owner_is_killed_another_takes_over_and_marks_the_gap(host):
    jobs = {name: host.begin(f"xentrail record {name}") for name in ("one", "two")}
    time.sleep(0.3)
    host.run(f"kill -KILL {jobs['one'].owner}")
    for job in jobs.values():
        job.expect(r"\[took-over\]")
    time.sleep(0.3)
    for name, job in jobs.items():
        job.stop().checked()
        capture = host.capture(name)
        assert {gap.cpu for gap in capture.gaps} == {0, 1}
        assert capture.on(0)[-1] not in capture.gaps
        assert not host.info(name)["lost_records_exact"]
        xenalyze(host.share / name)
    host.assert_at_rest()


@pytest.mark.parametrize("number, status", [
    (signal.SIGHUP, 0), (signal.SIGQUIT, 0), (signal.SIGALRM, 0), (signal.SIGKILL, 137)])
def test_no_signal_leaves_tracing_on(host, number, status):
    assert host.begin("xentrace -D -e sched -c 1 t").stop(number).status == status
    host.assert_at_rest()


def test_a_collector_that_follows_a_killed_one_cleans_up(host):
    job = host.begin("xentrace -D -e pv -c 1 killed")
    host.run(f"kill -STOP {job.pid}; kill -KILL {job.owner} {job.pid}")
    assert (host.writing, host.mask) == ({1}, 0x20F000)

    result = host.run("xentrace -D -T 0.5 t")
    assert tags(result.err) == {"cleaned-up"}
    capture = host.capture("t")
    assert capture.classes >= {SCHED, PV} and capture.cpus == {0, 1}
    host.assert_at_rest()


def test_old_masks_are_not_inherited_and_the_event_mask_is_put_back(host):
    host.run("stock-xentrace -D -e 0x21000 -c 1 -T 1 old; xentrace -D -T 0.5 t")
    capture = host.capture("t")
    assert capture.classes >= {SCHED, PV} and capture.cpus == {0, 1}
    assert host.mask == 0x21000


def test_nothing_is_changed_while_the_stock_xentrace_holds_the_rings(host):
    stock = host.start("stock-xentrace -D -e sched t")
    host.run("until [ -s t ]; do usleep 50000; done")
    for name in ("t", "new"):
        result = host.run(f"xentrace -D -e pv -c 0 {name}", check=False)
        assert (result.status, tags(result.err)) == (1, {"rings-busy"})
        assert f"(pid {stock.pid})" in result.err
    assert host.mask == 0x2F000
    time.sleep(0.3)
    stock.stop().checked()
    capture = host.capture("t")
    assert capture.classes == {SCHED}
    assert capture.records[-1].tsc - capture.on(1)[-1].tsc < capture.cycles / 10
    assert host.run("ls").out.split() == ["t"]


def test_nothing_is_changed_while_a_monitor_holds_the_interrupt(host):
    host.run("lab-tbuf mask 0x2f000; lab-tbuf on")
    host.start("lab-tbuf hold").expect("holding")
    result = host.run("xentrail record t", check=False)
    assert (result.status, tags(result.err)) == (1, {"rings-busy"})
    assert (host.mask, host.writing) == (0x2F000, {0, 1})


def test_masks_that_the_stock_xentrace_changes_are_restored_and_the_gap_marked(host):
    job = host.begin("xentrail record t")
    time.sleep(0.3)
    changed = host.run(f"kill -STOP {job.owner}; stock-xentrace -e 0x20f000 other; "
                       f"usleep 300000; kill -CONT {job.owner}")
    assert "change evtmask to 0x20f000" in changed.err
    job.expect(r"\[mask-changed\]")
    assert host.mask == ALL_EVENTS
    time.sleep(0.3)
    job.stop().checked()

    assert {gap.cpu for gap in host.capture("t").gaps} == {0, 1}
    assert [notice["tag"] for notice in host.info("t")["notices"]] == ["mask-changed"]
    # PV records kept coming, and must not make that time look known.
    report = read_json(host.share / "t", "report", "runstate")
    assert all(vcpu["unknown_ns"] > 0.3e9 and vcpu["running_ns"] for vcpu in report["vcpus"])
    xenalyze(host.share / "t")


def test_a_file_that_the_stock_xentrace_empties_is_reported(host):
    job = host.begin("xentrace -D t")
    host.run("until [ -s t ]; do usleep 50000; done; stock-xentrace t", check=False)
    result = job.wait()
    assert result.status == 1 and "output-truncated" in tags(result.err)


def test_another_reader_of_the_rings_is_reported(host):
    job = host.begin("xentrail record t")
    host.run("lab-tbuf steal 1")
    job.expect(r"\[rival-reader\]")
    job.stop().checked()
    assert host.capture("t").gaps


def test_only_root_with_the_same_protocol_is_served(host):
    job = host.begin("xentrail record t")
    assert "Permission denied" in host.run("lab-knock 65534 1", check=False).err
    host.run("chmod 777 /run/xentrail /run/xentrail/control")
    answers = host.run("lab-knock 65534 1; lab-knock 0 2; lab-knock 0 1").out.split()
    assert answers == ["peer-refused", "protocol", "synced"]
    assert summary(job.stop().checked().err)[1] == 0


def test_start_disabled_records_nothing_until_somebody_switches_on(host):
    assert summary(host.run("xentrace -D -X -T 0.3 t").err) == (0, 0)
    job = host.begin("xentrace -D -X t")
    host.run("lab-tbuf on; usleep 200000")
    # A capture that comes and goes must not switch it off again.
    host.run("xentrail record -T 0.1 visitor; usleep 300000")
    job.stop().checked()
    capture, visitor = host.capture("t"), host.capture("visitor")
    assert capture.records[0].tsc < visitor.records[0].tsc
    assert capture.records[-1].tsc - visitor.records[-1].tsc > 0.25e9
    host.assert_at_rest()


def test_start_disabled_does_not_stop_tracing_that_is_on(host):
    result = host.run("lab-tbuf on; xentrace -D -X -T 0.3 t")
    assert summary(result.err)[0] > 0
    assert host.writing == {0, 1}


def test_tracing_left_on_is_cut_cleanly_between_two_captures(host):
    host.run("xentrace -D -x -e sched -T 0.3 one; xentrace -e sched -T 0.3 -x two")
    assert host.writing == {0, 1}
    one, two = host.fetch("one"), host.fetch("two")
    joined = Capture(one.read_bytes() + two.read_bytes())
    # Each vCPU's next change begins in the state that its last one ended in, or one is missing.
    states = {}
    for record in sorted(joined.records, key=lambda record: record.tsc):
        if record.event & ~0x330 == 0x21001:
            assert states.get(record.words[0], record.event >> 8 & 3) == record.event >> 8 & 3
            states[record.words[0]] = record.event >> 4 & 3
    assert len(states) >= 4
