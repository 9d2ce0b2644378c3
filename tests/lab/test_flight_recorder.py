"""The flight recorder: saving it while it runs, and after its collector's death."""

import contextlib
import re
import signal
import time

import pytest
from host import summary, tags
from recordings import begin
from stock_reader import xenalyze_snapshot_or_part


def test_a_ring_far_smaller_than_the_buffers_keeps_the_newest(host):
    witness = host.begin("xentrail record witness")
    result = host.run("xentrace -D -S 256 -M 64K -T 1 t")
    witness.stop().checked()
    capture, everything = host.capture("t"), host.capture("witness")
    assert 16 * 1024 < len(capture.data) <= 64 * 1024
    assert len(capture.records) == summary(result.err)[0]
    for cpu in capture.cpus:
        start = everything.on(cpu).index(capture.on(cpu)[0])
        assert start > 1000
        assert everything.on(cpu)[start:start + len(capture.on(cpu))] == capture.on(cpu)
    xenalyze_snapshot_or_part(host.share / "t")
    assert host.run("ls /dev/shm").out == ""


def test_a_ring_that_captured_nothing_gives_an_empty_file(host):
    result = host.run("xentrace -D -e guest -M 1M -T 0.3 t; stat -c %s t")
    assert (result.out, summary(result.err)) == ("0\n", (0, 0))


def test_keep_holds_that_long_and_says_so(host):
    result = host.run("xentrail record -e sched --keep 1s -T 3 t")
    info = host.info("t")
    assert 1e9 <= info["duration_ns"] < 2e9
    assert f"the last {info['duration_ns'] / 1e9:.2f} s" in result.err
    assert int(info["snapshot"]["whole_from_tsc"]) > int(info["host"]["tsc"])
    assert tags(host.run("xentrail report runstate t").err) == set()


def test_a_ring_too_small_for_keep_is_reported(host):
    result = host.run("xentrail record --keep 1h -M 128K -T 1 t")
    assert "ring-too-small" in tags(result.err)


def test_a_ring_that_its_tmpfs_cannot_hold_is_refused(host):
    result = host.run("mkdir disk; mount -t tmpfs -o size=1m tmpfs disk; "
                      "xentrail record -M 8M --ring-dir disk t", check=False)
    assert (result.status, tags(result.err)) == (1, {"no-room-for-ring"})
    assert host.run("ls -A . disk").out.split() == [".:", "disk", "disk:"]


@contextlib.contextmanager
def shm_replaced(host, change, undo):
    host.run(change)
    try:
        yield
    finally:
        host.run(undo)


def small_shm(host):
    return shm_replaced(host, "mount -t tmpfs -o size=1m tmpfs /dev/shm", "umount -l /dev/shm")


def no_shm(host):
    return shm_replaced(host, "umount -l /dev/shm; rmdir /dev/shm",
                        "mkdir /dev/shm; mount -t tmpfs tmpfs /dev/shm")


@pytest.mark.parametrize("fault", [small_shm, no_shm])
def test_without_room_in_dev_shm_the_ring_is_in_plain_memory(host, fault):
    with fault(host):
        job = host.begin("xentrace -D -M 64M t")
        job.signal(signal.SIGUSR1)
        job.expect(r"to t\.snap1;")
        assert host.run("xentrail snapshot").out == "/tmp/t.snap2\n"
        host.run(f"xentrail snapshot --session {job.pid} named")
        assert re.search(rf"{job.pid} +recording", host.run("xentrail snapshot --list").out)
        result = job.stop().checked()
        assert "ring-in-memory" in tags(result.err) and "will not survive a kill" in result.err
        final = host.capture("t").records
        assert len(final) == summary(result.err)[0]
        for name in "t.snap1", "t.snap2", "named":
            records = host.capture(name).records
            assert records and records == final[:len(records)]

        failed = host.run("xentrace -D -M 8M -T 0.2 /dev/full", check=False)
        assert "not-written" in tags(failed.err) and "recoverable" not in tags(failed.err)
        assert tags(host.run("xentrail recover", check=False).err) == {"no-recorder"}
        greedy = host.run("xentrace -M 100G u", check=False)
        assert (greedy.status, tags(greedy.err)) == (1, {"no-room-for-ring"})
    host.assert_at_rest()


@pytest.mark.long
def test_a_ring_in_plain_memory_saves_a_crash(host):
    doomed = host.create_guest("doomed").wait_for_boot()
    with no_shm(host):
        job = host.begin("xentrail record -e sched -M 8M --on-crash t")
        doomed.start("echo c >/proc/sysrq-trigger")
        job.expect(r"to t\.crash1;")
        job.stop().checked()
    info = host.info("t.crash1")
    assert info["crashes"][0]["name"] == "doomed" and info["records"] > 0


def test_a_ring_in_plain_memory_is_saved_by_a_trigger(host):
    with no_shm(host):
        job = host.start("""xentrail record -M 8M -e pv --trigger 'domain == "web"' t""")
        job.expect(r"to t\.snap1;")
        job.stop().checked()
    assert host.capture("t.snap1").records


@pytest.mark.boot("agents")
def test_a_ring_in_plain_memory_is_part_of_a_whole_host_snapshot(host):
    with no_shm(host):
        job = begin(host, "-M 8M --on web -p kprobe:ksys_sync")
        assert host.run("xentrail snapshot").out == "/tmp/out.snap1\n"
        job.stop().checked()
    assert host.capture("out.snap1/xen.trace").records


def test_a_script_learns_when_it_is_armed_and_snapshots_leave_no_hole(host):
    host.run("mkfifo ready")
    job = host.start("xentrail record -M 32M --ready-file ready t")
    assert host.run("read -r pid <ready; kill -USR1 $pid; echo $pid").out == f"{job.pid}\n"
    job.expect(r"to t\.snap1;")
    assert host.run("xentrail snapshot").out == "/tmp/t.snap2\n"
    named = host.run("xentrail snapshot named.zst")
    assert re.search(r"the last [\d.]+ m?s", named.err)
    assert re.search(rf"{job.pid} +recording +[\d.]+ m?s .* /tmp/t\n",
                     host.run("xentrail snapshot --list").out)
    assert "armed" in tags(job.stop().checked().err)

    final = host.capture("t")
    assert final.losses == []
    sizes = []
    for name in ("t.snap1", "t.snap2", "named.zst"):
        records = host.capture(name).records
        assert records == final.records[:len(records)]
        assert host.info(name)["cpu_khz_source"] == "trace"
        sizes.append(len(records))
    assert 0 < sizes[0] < sizes[1] < sizes[2] < len(final.records)


def test_a_snapshot_that_fails_leaves_the_recorder_running(host):
    job = host.begin("xentrail record -M 1M t")
    failed = host.run("xentrail snapshot /dev/full", check=False)
    assert (failed.status, tags(failed.err)) == (1, {"disk-full"})
    assert "no-recorder" in tags(host.run("xentrail recover x", check=False).err)
    assert summary(job.stop().checked().err)[0] > 0


@pytest.mark.parametrize("owner_too", [False, True])
def test_recover_gets_the_ring_back_after_sigkill(host, owner_too):
    job = host.begin("xentrace -D -M 128K t")
    time.sleep(1.5)
    host.run(f"kill -STOP {job.pid}; kill -KILL {job.owner if owner_too else ''} {job.pid}")
    assert "orphan" in tags(host.run("xentrace -D -T 0.1 next").err)

    result = host.run("xentrail recover")
    assert result.out == "/tmp/t\n"
    capture = host.capture("t")
    assert len(capture.records) == summary(result.err)[0] and len(capture.data) > 32 * 1024
    assert "web" in [domain["name"] for domain in host.info("t")["domains"]]
    xenalyze_snapshot_or_part(host.share / "t")
    assert host.run("ls /dev/shm").out == ""
    host.assert_at_rest()


def test_a_ring_that_cannot_be_saved_at_the_end_stays_recoverable(host):
    result = host.run("xentrace -D -M 1M -T 0.5 /dev/full", check=False)
    assert result.status == 1 and {"disk-full", "recoverable"} <= tags(result.err)
    host.run("xentrail recover t")
    assert host.capture("t").records
