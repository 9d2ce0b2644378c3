"""Outputs that fill up, close or block."""

import signal
import time

import pytest
from host import read_json, summary, tags

MIB = 1024 * 1024


def small_disk(host, size):
    host.run(f"mkdir disk; mount -t tmpfs -o size={size} tmpfs disk")


def ext2_disk(host):
    """16 MiB, of which 40% is kept for root."""
    host.run("for module in $(cat /modules/disk.list); do insmod /modules/$module; done; "
             "mkdir disk; truncate -s 16M image; mke2fs -F -m 40 image; "
             "mount -t ext2 -o loop image disk")


def available_bytes(host):
    blocks, block_bytes = host.run("stat -f -c '%a %S' disk").out.split()
    return int(blocks) * int(block_bytes)


def check_failed_whole(host, result, tag, name):
    assert result.status == 1 and tag in tags(result.err)
    host.assert_at_rest()
    capture = host.capture(name)
    assert len(capture.records) == summary(result.err)[0] > 0
    return capture


@pytest.mark.parametrize("command", [
    "xentrace -D -r 0 disk/t", "xentrace -D -r 0 -z disk/t", "xentrace -D -r 0 >disk/t"])
def test_a_full_disk_leaves_whole_windows(host, command):
    small_disk(host, "400k")
    result = host.run(command, check=False)
    assert "No space left on device" in result.err and "not-written" in tags(result.err)
    check_failed_whole(host, result, "disk-full", "disk/t")


@pytest.mark.parametrize("program", ["xentrace -D", "xentrail record"])
def test_50_mb_of_disk_are_left_by_default(host, program):
    small_disk(host, "51m")
    check_failed_whole(host, host.run(f"{program} disk/t", check=False), "disk-reserve", "disk/t")
    assert 50 * MIB <= available_bytes(host) < 50.3 * MIB


def test_a_disk_already_below_the_reserve_is_refused_at_once(host):
    small_disk(host, "10m")
    result = host.run("xentrace disk/t", check=False)
    assert (result.status, tags(result.err)) == (1, {"disk-reserve"})
    assert host.run("ls disk").out == ""


def test_blocks_kept_for_root_are_not_free(host):
    ext2_disk(host)
    reserve = available_bytes(host) - MIB
    result = host.run(f"xentrace -D -r {reserve // 1024}K disk/t", check=False)
    capture = check_failed_whole(host, result, "disk-reserve", "disk/t")
    assert len(capture.data) <= MIB


def test_a_limit_on_file_size_leaves_whole_windows(host):
    result = host.run("ulimit -f 1000; xentrace -D --queue 256K t", check=False)
    check_failed_whole(host, result, "write-failed", "t")


def test_a_closed_pipe_is_named_and_tracing_goes_off(host):
    result = host.run("set -o pipefail; xentrace -D | head -c 1000 >/dev/null", check=False)
    assert result.status == 1 and "pipe-closed" in tags(result.err)
    host.assert_at_rest()


def block_on_a_pipe(host, program="xentrace -D"):
    """Returns a collector whose reader takes nothing until something is written to `gate`."""
    host.run("mkfifo pipe gate")
    reader = host.start("exec <pipe; read -r go <gate; cat >t")
    job = host.begin(f"{program} pipe")
    time.sleep(1.5)
    return job, reader


def test_a_signal_during_a_blocked_write_stops_tracing_and_loses_nothing(host):
    job, reader = block_on_a_pipe(host)
    job.signal(signal.SIGINT)
    job.expect(r"\[waiting\]")
    host.run("echo >gate; ! test -e /run/xentrail/control")
    result = job.wait().checked()
    reader.wait().checked()
    host.assert_at_rest()
    assert (len(host.capture("t").records), 0) == summary(result.err)


@pytest.mark.parametrize("signals", [1, 2])
@pytest.mark.long
def test_a_pipe_that_never_drains_is_given_up_on_a_whole_window(host, signals):
    job, reader = block_on_a_pipe(host)
    for _ in range(signals):
        job.signal(signal.SIGINT)
        job.expect(r"\[waiting\]")
    result = job.wait()
    host.run("echo >gate")
    reader.wait().checked()
    assert "not-written" in tags(result.err)
    check_failed_whole(host, result, "output-blocked", "t")


@pytest.mark.long
def test_a_slow_pipe_is_waited_for_after_a_signal(host):
    host.run("mkfifo pipe")
    reader = host.start("exec <pipe; for n in $(seq 8); do dd bs=64k count=1; sleep 1; done >t; "
                        "cat >>t")
    job = host.begin("xentrace -D pipe")
    time.sleep(1.5)
    result = job.stop().checked()
    reader.wait().checked()
    assert "waiting" in tags(result.err)
    assert (len(host.capture("t").records), 0) == summary(result.err)


def test_a_ready_file_that_cannot_be_written_spares_the_output(host):
    result = host.run("echo precious >t; xentrail record --ready-file /no/where t", check=False)
    assert (result.status, tags(result.err)) == (1, {"cannot-open"})
    assert host.run("cat t").out == "precious\n"


def test_a_frozen_disk_loses_nothing(host):
    ext2_disk(host)
    job = host.begin("xentrace -D -r 0 disk/t")
    # For as long as it takes to record more than Xen's two buffers could have held.
    host.run(f"fsfreeze --freeze disk; xentrace | head -c {3 * MIB} >/dev/null; "
             "fsfreeze --unfreeze disk")
    result = job.stop().checked()
    capture = host.capture("disk/t")
    assert (len(capture.records), capture.losses) == (summary(result.err)[0], [])
    assert len(capture.data) > 2 * MIB


def judge(host, name):
    info = host.info(name)
    assert info["records"] > 0
    return info["ending"], info["lost_records_exact"]


@pytest.mark.parametrize("options", ["-r 0", "-r 0 -z", "-r 100K"])
def test_the_ending_after_a_full_disk_is_incomplete(host, options):
    small_disk(host, "400k")
    assert host.run(f"xentrail record {options} disk/t", check=False).status == 1
    assert judge(host, "disk/t") == ("incomplete", False)


def test_the_ending_after_an_abandoned_pipe_is_incomplete(host):
    job, reader = block_on_a_pipe(host, "xentrail record")
    for _ in range(2):
        job.signal(signal.SIGINT)
        job.expect(r"\[waiting\]")
    assert "output-blocked" in tags(job.wait().err)
    host.run("echo >gate")
    reader.wait().checked()
    assert judge(host, "t") == ("incomplete", False)


def test_the_ending_is_incomplete_while_recording_and_after_a_kill(host):
    job = host.begin("xentrail record -e sched t")
    host.run("until [ $(stat -c %s t) -gt 8192 ]; do usleep 100000; done; cp t early")
    job.stop(signal.SIGKILL)
    assert judge(host, "early") == judge(host, "t") == ("incomplete", False)


def test_the_ending_of_a_recovered_recorder_is_incomplete(host):
    job = host.begin("xentrail record -e sched -M 1M t")
    host.run("xentrail snapshot alive")
    job.stop(signal.SIGKILL)
    host.run("xentrail recover")
    assert judge(host, "alive")[0] == "complete" and judge(host, "t") == ("incomplete", False)


@pytest.mark.parametrize("options", ["", "-M 1M"])
def test_the_ending_is_incomplete_if_nobody_can_drain_the_rings(host, options):
    job = host.begin(f"xentrail record -e sched {options} t")
    # With a file in the place of its folder, no other owner can start.
    host.run("usleep 600000; mv /run/xentrail /run/aside; touch /run/xentrail; "
             f"kill -KILL {job.owner}")
    try:
        result = job.wait()
    finally:
        host.run("rm /run/xentrail; mv /run/aside /run/xentrail; xentrace -D -T 0.1 next")
    assert result.status == 1 and "no other could take over" in result.err
    assert judge(host, "t") == ("incomplete", False)


def test_every_good_ending_is_complete(host):
    lines = {"timed": "-T 0.5 timed", "packed": "-T 0.5 -z packed", "flight": "-T 0.5 -M 1M flight",
             "piped": "-T 0.5 - | cat >piped"}
    for line in lines.values():
        host.run(f"xentrail record -e sched {line}")
    host.run("xentrace -D -e sched -T 0.5 --describe described; xentrace -D -e sched -T 0.5 bare")
    stops = signal.SIGINT, signal.SIGTERM, signal.SIGHUP
    for stop in stops:
        host.begin(f"xentrail record -e sched {stop.name}").stop(stop).checked()
    for name in *lines, "described", *(stop.name for stop in stops):
        assert judge(host, name)[0] == "complete", name
    assert judge(host, "bare")[0] is None


def test_the_ending_of_a_rotated_part_leads_to_the_next(host):
    host.run("xentrail record --rotate-size 64K -T 1 t; cat t.* t >joined")
    parts = [host.fetch(name) for name in host.run("ls t.*").out.split()]
    assert len(parts) > 2
    assert {read_json(path, "info")["ending"] for path in parts} == {"continued"}
    assert judge(host, "joined")[0] == "complete"
    assert read_json(host.fetch("t"), "info", *parts)["ending"] == "complete"
    assert not read_json(host.fetch("t"), "info", parts[0])["lost_records_exact"]


@pytest.mark.parametrize("options", ["", "--keep 5s -M 2M"])
def test_a_file_that_is_removed_meanwhile_is_saved_again(host, options):
    small_disk(host, "32m")
    job = host.begin(f"xentrail record -e sched -r 0 {options} disk/t")
    host.run("rm disk/t")
    result = job.stop()
    assert result.status == 0
    assert len(host.capture("disk/t").records) == summary(result.err)[0] > 0
