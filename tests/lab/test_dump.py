"""After Xen or dom0 has crashed, the last events come out of a dump of the host's memory."""

import struct
import subprocess

import pytest
from host import read_json, tags
from stream import Capture
from xenlab import BUILD

MARK, SHUTDOWN, SHUTDOWN_CRASH = 0x800F001, 0x42003, 3
FEW_EVENTS = 0x08062000  # guest, dom0op.lifecycle and sched.class
RING_PAGES = 64
MARKS = [f"mark {number}" for number in range(8)]
# A mark is written on the CPU that dom0 is running on, and order holds only within one.
PIN = "xl vcpu-pin 0 0 0; xl vcpu-pin 0 1 1"
WRITE_MARKS = "for n in 0 1 2 3 4 5 6 7; do taskset 1 lab-mark 1 \"mark $n\"; done"


@pytest.fixture
def doomed(lab, request):
    """A host that is not tidied up, since it will be dead."""
    yield lab.boot(request.node.get_closest_marker("boot").args[0])
    lab.power_off()


def await_halt(host, reason):
    def has_halted():
        console = (host.logs / "console.log").read_text(errors="replace")
        return reason in console and ("not rebooting" in console or "Manual reset" in console)

    host.jobs.wait_until(has_halted, reason, 60)


def panic(host):
    host.qmp("inject-nmi")
    await_halt(host, "Panic on CPU")


def recover(host):
    core, path = host.logs / "core", host.logs / "recovered"
    path.unlink(missing_ok=True)
    try:
        host.qmp("dump-guest-memory", paging=False, protocol=f"file:{core}")
        done = subprocess.run([BUILD / "xentrail", "recover", "--dump", core, path], text=True,
                              capture_output=True, check=False, timeout=120)
    finally:
        core.unlink(missing_ok=True)
    assert done.returncode == 0, done.stderr
    return path, tags(done.stderr)


def marks(capture):
    return [struct.pack("<7I", *record.words).rstrip(b"\0").decode()
            for record in capture.on(0) if record.event == MARK]


def record_until_rings_have_wrapped(host):
    """Leaves the collector running, and its capture in /share/live."""
    host.run(PIN)
    job = host.begin(f"xentrail record -e sched,guest -S {RING_PAGES} -s 20ms /share/live")
    host.jobs.wait_until(
        lambda: host.run("for n in 1 2 3 4 5 6 7 8; do taskset 1 true; done")
        and (host.share / "live").stat().st_size > 6 * RING_PAGES * 4096, "full rings", 90)
    return job


def whole_windows(path):
    data, at = path.read_bytes(), 0
    while at + 12 <= len(data):
        end = at + 12 + struct.unpack_from("<I", data, at + 8)[0]
        if end > len(data):
            break
        at = end
    return Capture(data[:at])


def check_against_the_collector(host, recovered):
    """What both have is the same, record for record, and on CPU 0 is most of a ring."""
    live = whole_windows(host.share / "live")
    for cpu in 0, 1:
        first = next(record for record in recovered.on(cpu) if record.tsc)
        ours, theirs = (records[records.index(first):]
                        for records in (recovered.on(cpu), live.on(cpu)))
        assert ours[:len(theirs)] == theirs
        assert cpu or sum(12 + 4 * len(record.words) for record in theirs) > RING_PAGES * 2048


@pytest.mark.boot("xen-panic")
def test_what_a_collector_had_consumed_is_there_after_a_panic_of_xen(doomed):
    record_until_rings_have_wrapped(doomed)
    doomed.run(WRITE_MARKS)
    panic(doomed)
    path, noted = recover(doomed)

    capture = Capture(path)
    assert (noted, marks(capture), capture.gaps) == (set(), MARKS, [])
    check_against_the_collector(doomed, capture)
    info = read_json(path, "info")
    live = read_json(doomed.share / "live", "info")
    assert (info["cpu_khz"], info["cpu_khz_source"]) == (live["cpu_khz"], "trace")
    assert (info["host"]["xen_version"], info["cpus"]) == ("4.17", [0, 1])
    assert info["snapshot"]["dump"].endswith("/core")


@pytest.mark.boot("dom0-crash")
def test_overwritten_rings_are_whole_in_a_dump(host):
    """A dump does the host no harm, so this comes before the crash of the same boot."""
    host.run(PIN)
    job = host.begin("xentrail record --overwrite -e sched,pv,guest -S 256 /share/live")
    host.run(f"taskset 1 timeout 3 lab-load faults; {WRITE_MARKS}")
    path, noted = recover(host)
    assert "overwritten" in tags(job.stop().checked().err)

    capture = Capture(path)
    assert (noted, marks(capture), capture.gaps) == ({"dump-ring-full"}, MARKS, [])
    # Xen went on after the dump, so the recorder has a later part of the same records.
    ours, theirs = capture.on(0), Capture(host.share / "live").on(0)
    theirs = theirs[next(place for place, record in enumerate(theirs) if record.tsc):]
    shared = ours[ours.index(theirs[0]):]
    assert shared == theirs[:len(shared)] and len(shared) > len(ours) / 2
    assert int(read_json(path, "info")["snapshot"]["whole_from_tsc"]) >= ours[0].tsc


@pytest.mark.boot("dom0-crash")
def test_a_crash_of_dom0_is_the_last_event_in_its_dump(doomed):
    doomed.run(PIN)
    # With no collector left, nothing is consumed, and the rings must not fill.
    doomed.run(f"xentrace -x -e {FEW_EVENTS:#x} -S 1024 -T 0.1 t; {WRITE_MARKS}")
    doomed.start("taskset 1 sh -c 'echo c >/proc/sysrq-trigger'")
    await_halt(doomed, "Hardware Dom0 crashed")
    path, noted = recover(doomed)

    capture = Capture(path)
    assert (noted, marks(capture), capture.losses) == (set(), MARKS, [])
    last = capture.on(0)[-1]
    assert (last.event, last.words) == (SHUTDOWN, (0, SHUTDOWN_CRASH))


@pytest.mark.boot("stock-panic")
def test_the_rings_of_a_stock_xen_are_found_without_a_signature(doomed):
    record_until_rings_have_wrapped(doomed)
    doomed.run(WRITE_MARKS)
    panic(doomed)
    path, noted = recover(doomed)

    capture = Capture(path)
    assert (noted, marks(capture), capture.gaps) == ({"dump-unsigned"}, MARKS, [])
    check_against_the_collector(doomed, capture)
