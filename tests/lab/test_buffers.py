"""Xen's buffers: their size, their losses, damaged rings, and CPUs that have none."""

import signal
import time

import pytest
from host import read_json, summary, tags
from stock_reader import xenalyze
from stream import LOST, Capture

HVM_HANDLER, HVM_CPUID = 0x82000, 0x8200E


def test_a_size_that_can_no_longer_change_is_explained(host):
    assert tags(host.first.err) == set()
    result = host.run("xentrace -D -S 32 -T 0.1 t")
    assert tags(result.err) == {"size-fixed"}
    assert "256 pages (1 MiB), not 32" in result.err


def test_impossible_indices_are_an_error_and_discarding_repairs_them(host):
    job = host.begin("xentrace -D t")
    time.sleep(0.3)
    # With the owner stopped, its next pass cannot write over the damage.
    host.run(f"kill -STOP {job.owner}; lab-tbuf spoil 1; kill -CONT {job.owner}")
    result = job.wait()
    assert result.status == 1 and "bad-ring" in tags(result.err) and "CPU 1" in result.err
    assert len(host.capture("t").records) == summary(result.err)[0] > 0

    again = host.run("xentrace -T 0.3 t", check=False)
    assert again.status == 1 and "bad-ring" in tags(again.err)
    assert tags(host.run("xentrace -D -T 0.3 t").err) == {"ring-reset"}
    assert host.capture("t").cpus == {0, 1}
    host.assert_at_rest()


@pytest.mark.boot("tiny")
def test_buffers_filled_since_boot_give_stale_records_a_gap_and_the_rest(host):
    assert "stale-records" in tags(host.first.err)
    capture = Capture(host.share / "first")
    for cpu in (0, 1):
        records = capture.on(cpu)
        gap = next(at for at, record in enumerate(records) if record.event == LOST)
        assert 100 < gap < len(records) - 100
        assert records[gap].tsc - records[gap].first_lost_tsc > capture.cycles / 2
    assert read_json(host.share / "first", "info")["records"] == len(capture.records)
    xenalyze(host.share / "first")


@pytest.mark.boot("tiny")
def test_losses_are_counted_with_advice_and_hide_time_in_the_report(host):
    job = host.begin("xentrail record t")
    host.run(f"kill -STOP {job.owner}; usleep 500000; kill -CONT {job.owner}; usleep 200000")
    result = job.stop().checked()
    assert {"lost-in-xen", "size-fixed"} <= tags(result.err)
    capture, info = host.capture("t"), host.info("t")
    assert summary(result.err)[1] == capture.lost == info["lost_records"] > 1000
    assert info["host"]["scheduler"] == "credit"
    report = read_json(host.share / "t", "report", "runstate")
    assert all(vcpu["unknown_ns"] > 0.3e9 for vcpu in report["vcpus"])


@pytest.mark.boot("tiny")
def test_the_interrupt_drains_the_rings_between_ticks_of_the_timer(host):
    host.run("xentrace -D -s -1 -T 2 t")
    both_buffers = 2 * 2 * 4096
    assert len(host.capture("t").data) > 20 * both_buffers


@pytest.mark.boot("tiny")
def test_discarding_also_forgets_losses_from_before(host):
    host.run("lab-tbuf on; usleep 300000; lab-tbuf mask 0")
    host.run("xentrail record -e sched.min -T 0.5 t")
    began_tsc = int(host.info("t")["host"]["tsc"])
    capture = host.capture("t")
    just_before = began_tsc - capture.cycles
    assert capture.records and all(record.tsc > just_before for record in capture.records)
    assert all(loss.first_lost_tsc > just_before for loss in capture.losses)


@pytest.mark.boot("tiny")
def test_a_loss_pending_at_the_end_is_counted(host):
    job = host.begin("xentrail record t")
    host.run(f"kill -STOP {job.owner}; usleep 500000")
    job.signal(signal.SIGINT)
    host.run(f"usleep 200000; kill -CONT {job.owner}")
    job.wait().checked()
    capture = host.capture("t")
    longest = max(capture.losses, key=lambda loss: loss.tsc - loss.first_lost_tsc)
    assert longest.words[0] > 1000 and longest.tsc - longest.first_lost_tsc > capture.cycles / 4


@pytest.mark.boot("tiny")
def test_a_loss_that_xen_never_reports_is_a_gap_of_unknown_size(host):
    job = host.begin("xentrace -D -X t")
    host.run(f"kill -STOP {job.owner}; lab-tbuf on; usleep 500000; lab-tbuf off; "
             f"kill -CONT {job.owner}")
    result = job.stop().checked()
    assert "of unknown size" in result.err
    capture = host.capture("t")
    assert [capture.on(cpu)[-1] for cpu in (0, 1)] == capture.gaps
    assert not host.info("t")["lost_records_exact"]
    xenalyze(host.share / "t")


@pytest.mark.boot("four")
def test_a_size_that_xen_clamps_is_explained(host):
    pages = read_json(host.share / "first", "info")["host"]["buffer_pages"]
    assert "size-clamped" in tags(host.first.err)
    assert f"has {pages} pages" in host.first.err and pages < 65535


@pytest.mark.boot("four")
def test_a_filtered_capture_keeps_the_time_of_records_that_inherit_it(host):
    guest = host.create_guest("hardware", type="pvh", cpus="2").wait_for_boot()
    guest.load("cpuid 2 20")
    everything = host.begin("xentrail record -e hvm -c 2 everything")
    host.run("xentrail record -e hvm.handler -T 1 filtered")
    everything.stop().checked()

    filtered = host.capture("filtered")
    assert HVM_CPUID in filtered.events
    mine = [record for record in filtered.on(2) if record.event != LOST]
    theirs = [record for record in host.capture("everything").on(2)
              if record.event & ~0xFFF == HVM_HANDLER]
    start = theirs.index(mine[0])
    assert theirs[start:start + len(mine)] == mine
    assert len({record.tsc for record in mine}) > len(mine) / 4
    assert [domain["type"] for domain in host.info("filtered")["domains"]] == ["pv", "pvh"]


@pytest.mark.boot("four")
def test_a_cpu_without_a_buffer_is_reported_when_it_comes_online(host):
    assert "CPU 3: offline and without a trace buffer" in host.first.err
    job = host.begin("xentrail record t")
    host.run("xen-hptool cpu-online 3")
    job.expect(r"CPU 3: online without a trace buffer.*\[cpu-no-buffer\]")
    # The gap is in the file already, and does not wait for a clean end.
    time.sleep(1.5)
    job.stop(signal.SIGKILL)
    host.run("xen-hptool cpu-offline 3")
    assert 3 in host.info("t")["cpus"] and not host.info("t")["lost_records_exact"]


@pytest.mark.boot("four")
def test_a_cpu_that_goes_offline_and_comes_back_silent_is_reported(host):
    job = host.begin("xentrail record -e sched t")
    host.run("xen-hptool cpu-offline 2")
    job.expect(r"CPU 2: .*\[cpu-offline\]")
    host.run("xen-hptool cpu-online 2")
    job.expect(r"CPU 2: .*\[cpu-back-online\]")
    job.stop().checked()
    assert 2 in {gap.cpu for gap in host.capture("t").gaps}

    # A later capture has not seen it go, and must notice its silence.
    host.create_guest("pinned", cpus="2")
    later = host.begin("xentrail record -e sched later")
    later.expect(r"CPU 2: .*\[cpu-silent\]")
    later.stop().checked()
    assert not host.info("later")["lost_records_exact"]
