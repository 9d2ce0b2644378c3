"""What recording takes of dom0's memory and of Xen's, and what it says when that is too little."""

import re
import signal

import pytest
from host import read_json, tags
from recordings import SYNCS, Recording, begin
from stream import Capture

MIB = 2**20


def ring_bytes(host, options):
    host.run(f"xentrail record --force -e sched.min -T 0.1 {options} t")
    return host.info("t")["recorder"]["bytes"]


def queue_bytes(host, job):
    """The size of the queue that the process of `job` has mapped."""
    line = host.run(f"grep xentrail-queue /proc/{job.pid}/maps").out
    begin, end = re.match(r"(\w+)-(\w+)", line).groups()
    return int(end, 16) - int(begin, 16)


def share_bytes(host):
    return int(host.run("grep MemTotal /proc/meminfo").out.split()[1]) * 1024 // 8


def test_a_flight_recorder_grows_with_its_time_and_cpus_up_to_a_share_of_memory(host):
    assert ring_bytes(host, "--keep 10500ms") == 134 * MIB
    assert ring_bytes(host, "--keep 10500ms -c 1") == 128 * MIB
    assert ring_bytes(host, "--keep 1h") == share_bytes(host) * 4 // 5 // MIB * MIB
    host.run("mkdir disk; mount -t tmpfs -o size=140m tmpfs disk")
    assert ring_bytes(host, "--keep 1h --ring-dir disk") == 128 * MIB


def test_a_ring_that_is_too_small_says_so_at_once_and_in_each_file(host):
    job = host.begin("xentrail record --keep 1h -M 256K t")
    job.expect(r"holds 3600.00 s at up to .* a second.*\[armed\]")
    job.expect(r"the flight recorder holds only the last .* \[ring-too-small\]")
    job.signal(signal.SIGUSR1)
    job.expect(r"to t\.snap1;")
    assert tags(host.run("xentrail snapshot named").err) == {"ring-too-small"}
    said = job.stop().checked().err
    assert re.findall(r"xentrail: (.*) holds only", said) == ["the flight recorder", "t.snap1", "t"]

    killed = host.begin("xentrail record --keep 1h -M 256K killed")
    killed.expect(r"\[ring-too-small\]")
    killed.stop(signal.SIGKILL)
    assert "ring-too-small" in tags(host.run("xentrail recover").err)

    for name in "t.snap1", "named", "t", "killed":
        info = host.info(name)
        last_tsc = max(record.tsc for record in Capture(host.share / name).records)
        cycles = last_tsc - int(info["snapshot"]["whole_from_tsc"])
        assert info["snapshot"]["keep_ns"] == 3600 * 10**9
        assert info["snapshot"]["held_ns"] == cycles * 10**6 // info["cpu_khz"]
    cautions = read_json(host.fetch("t"), "why", "web")["cautions"]
    assert "ring-too-small" in [each["tag"] for each in cautions]


@pytest.mark.parametrize("options", ["--keep 500ms -T 3", "--keep 1h -T 0.3", "-M 64K -T 0.5"])
def test_a_ring_that_lacks_nothing_that_was_asked_says_nothing(host, options):
    assert "ring-too-small" not in tags(host.run(f"xentrail record {options} t").err)
    snapshot = host.info("t")["snapshot"]
    assert "keep_ns" not in snapshot and ("whole_from_tsc" in snapshot) == ("1h" not in options)


def test_xentrace_describes_a_file_only_to_say_that_it_is_short(host):
    host.run("""xentrace -D --keep 1h -M 64K -T 0.5 short; xentrace -D -M 64K -T 0.5 stock
                xentrace -D --keep 1h -M 64K -T 0.5 --no-describe bare
                xentrace -D --keep 1h -M 32M -T 0.1 whole""")
    assert "held_ns" in host.info("short")["snapshot"]
    assert [host.info(name)["format_version"] for name in ("stock", "bare", "whole")] == [None] * 3


def test_a_queue_that_is_smaller_than_xens_buffers_is_reported(host):
    assert tags(host.run("xentrail record --queue 1M -e guest -T 0.1 t").err) == {"queue-small"}
    assert tags(host.run("xentrail record --queue 1M -e guest -c 0 -T 0.1 u").err) == set()


def test_neither_xentrace_nor_a_later_capture_speaks_of_xens_memory(host):
    assert "memory" not in host.first.err + host.run("xentrail record -T 0.1 t").err


@pytest.mark.boot("four")
def test_the_capture_that_allocates_says_what_that_takes_of_xens_memory(host):
    pages = read_json(host.share / "first", "info")["host"]["buffer_pages"]
    said = re.search(r"take ([\d.]+) MiB of Xen's memory \(.* each of 3 CPUs\) until it reboots\n",
                     host.first.err)
    assert float(said[1]) == pytest.approx(3 * pages * 4096 / MIB, abs=0.5)


@pytest.mark.boot("four")
@pytest.mark.parametrize("command", ["xentrace -D -e guest t", "xentrail top --json -i 100ms"])
def test_a_queue_grows_with_the_buffers_that_xen_already_has(host, command):
    job = host.start(command)
    host.run(f"until grep -q xentrail-queue /proc/{job.pid}/maps; do usleep 50000; done")
    assert queue_bytes(host, job) == pytest.approx(share_bytes(host), abs=MIB)
    job.stop()


@pytest.mark.boot("agents")
def test_a_whole_host_snapshot_says_that_it_is_short(host):
    job = begin(host, f"--keep 1h -M 16K --on web {SYNCS}")
    job.expect(r"the flight recorder holds only")
    job.signal(signal.SIGUSR1)
    job.expect(r"(?s)snap1/xen\.trace holds only.*saved the whole host")
    job.stop().checked()
    assert Recording(host, "out.snap1").info["snapshot"]["keep_ns"] == 3600 * 10**9


@pytest.mark.boot("patched")
def test_a_patched_xen_can_give_the_memory_back(host):
    host.run("xentrace -S 16 -e guest -T 0.1 t")
    assert ("take 768 KiB of Xen's memory (256 KiB for each of 3 CPUs) until it reboots or -S"
            in host.run("xentrail record -S 64 -e guest -T 0.1 u").err)
