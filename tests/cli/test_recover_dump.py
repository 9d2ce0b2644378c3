"""`xentrail recover --dump`, on synthetic cores."""

import gzip
import os
import pty
import random
import struct
import subprocess

import pytest
from cores import (CPU_KHZ, PAGE, SIGNATURE_FRAME, TABLE_FRAME, Ring, headers, memory, ring_frame,
                   signature, write_core)
from programs import BUILD, compressed, xentrail
from stream import ITEM_BEGIN, LOST, Capture, item, record, window

EVENT = 0x28004
# Finding the step again costs a few records.
MARGIN = 240
GUEST = 0x1000


def events(count, seed=0, start=1000, payload=None):
    """Of all lengths, and a quarter of them without a time."""
    chance = random.Random(seed)
    payload = payload or (lambda: chance.getrandbits(32))
    return [record(EVENT, None if number % 4 == 3 else start + 10 * number, number,
                   *[payload() for _ in range(chance.randrange(7))]) for number in range(count)]


def parsed(records):
    return [(one.event, one.words) for one in Capture(window(0, *records)).records]


def busy(count=1000, **settings):
    return Ring().write(*events(count, **settings)).consume()


@pytest.fixture
def recover(tmp_path):
    def run(core, *options):
        if isinstance(core, dict):
            core = write_core(tmp_path / "core", core)
        path = tmp_path / "out"
        path.unlink(missing_ok=True)
        done = xentrail("recover", "--dump", core, path, "-r0", *options)
        assert path.exists() == (done.status == 0), done.err
        if done.status == 0:
            done.path, done.capture = path, Capture(path)
            done.on = lambda cpu: [
                (one.event, one.words) for one in done.capture.on(cpu) if one.event != LOST]
        return done
    return run


def check_newest(found, ring):
    assert len(found) >= len(ring.intact(MARGIN))
    assert found == parsed(ring.intact())[-len(found):]


def check_only_true_ones(found, ring, least_share):
    truth = parsed(ring.intact())
    assert found == [one for one in truth if one in found]
    assert len(found) >= least_share * len(truth)


def test_the_rings_become_a_described_capture(recover):
    rings = Ring().write(*events(50)), None, busy(seed=1)
    run = recover(memory(*rings))
    assert (run.status, run.tags, run.capture.cpus, run.capture.losses) == (0, [], {0, 2}, [])
    assert run.on(0) == parsed(events(50))
    check_newest(run.on(2), rings[2])
    assert f"wrote {len(run.capture.records)} records" in run.err
    assert run.path.stat().st_mode & 0o777 == 0o600

    info = xentrail("info", "--json", run.path).json
    assert (info["cpu_khz"], info["cpu_khz_source"]) == (CPU_KHZ, "trace")
    assert (info["host"]["xen_version"], info["host"]["cpu_count"]) == ("4.17", 3)
    first_tsc = next(one.tsc for one in run.capture.on(2) if one.tsc)
    assert int(info["snapshot"]["whole_from_tsc"]) == first_tsc
    assert "from the memory dump " in xentrail("info", run.path).out


@pytest.mark.parametrize("signed", [True, False])
@pytest.mark.parametrize("leaving", [0, 1, 300, 550])
def test_consumed_records_come_back_wherever_the_ring_stands(recover, signed, leaving):
    rings = [Ring().write(*events(600 + 37 * cpu, cpu)).consume(leaving) for cpu in range(40)]
    run = recover(memory(*rings, signed=signed))
    assert (run.tags, run.capture.losses) == ([] if signed else ["dump-unsigned"], [])
    for cpu, ring in enumerate(rings):
        check_newest(run.on(cpu), ring)


def test_a_ring_that_ends_exactly_at_its_end_is_whole(recover):
    records = [record(EVENT, None, number) for number in range(2 * 2047)]
    for count in 2047, 2 * 2047:
        ring = Ring().write(*records[:count]).consume()
        check_newest(recover(memory(ring)).on(0), ring)


def test_payloads_that_look_like_records_are_never_taken_for_them(recover):
    chance = random.Random(7)
    rings = [busy(900 + cpu, seed=cpu, payload=lambda: chance.randrange(16) << 28 | 0x21001)
             for cpu in range(60)]
    for ring in rings:
        ring.scribble(record(0x21001, None, 0x21001, 0x21001) * 3 + record(0x21001, None))
    run = recover(memory(*rings))
    for cpu, ring in enumerate(rings):
        found = run.on(cpu)
        assert found == parsed(ring.intact())[-len(found):] and len(found) > 500


def test_an_older_lap_that_reads_two_ways_is_left_out(recover):
    ring = Ring().write(*[record(EVENT, None, 1 << 28 | 0x21001)] * 3000).consume()
    assert {event for event, _ in recover(memory(ring)).on(0)} == {EVENT}


@pytest.mark.parametrize("junk", [
    random.Random(1).randbytes(4 * PAGE), b"".join(events(300, 5)) + b"\xff" * PAGE,
    b"".join(events(900, 5, start=10**9))], ids=["random", "records", "later records"])
def test_what_was_in_the_pages_before_is_not_a_lap(recover, junk):
    ring = Ring(junk=junk).write(*events(20, start=10**6))
    assert recover(memory(ring, signed=False)).on(0) == parsed(events(20, start=10**6))


def test_a_ring_cannot_describe_the_capture(recover):
    ring = Ring().write(*events(50), item(kind="host", cpu_khz=1), *events(99, start=9000))
    run = recover(memory(ring), "--no-describe")
    assert run.tags == ["dump-damaged"] and not run.capture.is_described
    assert struct.pack("<I", 3 << 28 | ITEM_BEGIN) not in run.capture.data


@pytest.mark.parametrize("signed, gaps", [(True, 0), (False, 1)])
def test_a_full_ring_may_lack_the_last_events(recover, signed, gaps):
    ring = busy()
    ring.consume(len(ring.intact()))
    run = recover(memory(ring, signed=signed))
    assert "dump-ring-full" in run.tags and len(run.capture.gaps) == gaps
    assert run.on(0) == parsed(ring.intact())


@pytest.mark.parametrize("is_zeroed", [False, True])
@pytest.mark.parametrize("page", range(4))
def test_a_missing_page_costs_only_its_records(recover, page, is_zeroed):
    rings = busy(), busy(seed=1)
    pages = memory(*rings)
    del pages[ring_frame(1, page)]
    if is_zeroed:
        pages[ring_frame(1, page)] = bytes(PAGE)
    run = recover(pages)
    assert run.tags == ["dump-damaged" if is_zeroed else "dump-missing-pages"]
    check_newest(run.on(0), rings[0])
    check_only_true_ones(run.on(1), rings[1], 0.7)
    assert {gap.cpu for gap in run.capture.gaps} == {1}
    assert not xentrail("info", "--json", run.path).json["lost_records_exact"]


def test_damage_is_stepped_over(recover):
    rings = [busy(1200, seed=cpu) for cpu in range(30)]
    for cpu, ring in enumerate(rings):
        ring.data[4000 + 4 * cpu:4400] = random.Random(cpu).randbytes(400 - 4 * cpu)
    run = recover(memory(*rings))
    assert run.tags == ["dump-damaged"] * 30 and len(run.capture.gaps) == 30
    for cpu, ring in enumerate(rings):
        check_only_true_ones(run.on(cpu), ring, 0.9)


@pytest.mark.parametrize("count", [100, 1000])
@pytest.mark.parametrize("cons, prod", [(2, None), (1 << 31, None), (0, 1 << 31), (0, 6)])
def test_impossible_indices_are_done_without(recover, cons, prod, count):
    ring = busy(count)
    ring.indices = cons, prod or ring.produced % (2 * ring.size)
    run = recover(memory(ring))
    assert run.tags == ["dump-bad-index"] and f"cons {cons:#x}".replace("0x0", "0") in run.err
    check_only_true_ones(run.on(0), ring, 0.97)


def test_cons_in_the_middle_of_a_record_makes_up_nothing(recover):
    ring = busy().consume(500)
    ring.consumed += 4
    run = recover(memory(ring))
    assert run.tags == ["dump-damaged"]
    check_newest(run.on(0), ring)


def test_a_truncated_dump_gives_what_it_has(recover, tmp_path):
    rings = busy(), busy(seed=1)
    core = write_core(tmp_path / "cut", memory(*rings))
    os.truncate(core, core.stat().st_size - 4 * PAGE + 100)
    run = recover(core)
    assert run.tags == ["dump-truncated", "dump-missing-pages"]
    check_newest(run.on(0), rings[0])
    assert (run.on(1), [gap.cpu for gap in run.capture.gaps]) == ([], [1])

    os.truncate(core, 100)
    assert recover(core).tags == ["bad-dump"]


@pytest.mark.parametrize("data, tag, said", [
    (b"", "not-a-dump", "not an ELF file"),
    (window(0, *events(9)), "not-a-dump", "not an ELF file"),
    (headers([]), "not-a-dump", "xl dump-core"),
    (b"\x7fELF", "bad-dump", "cut or damaged"),
    (gzip.compress(b"core"), "dump-compressed", "gzip"),
    (compressed(b"core"), "dump-compressed", "zstd"),
    (b"KDUMP   \6\0\0\0", "dump-compressed", "makedumpfile -E"),
    (b"makedumpfile\0\0\0\0", "dump-compressed", "makedumpfile -R"),
    (headers([(120, 0, PAGE)]) + bytes(PAGE), "dump-no-rings",
     "trace: leave a signature for dump readers"),
], ids=range(9))
def test_what_cannot_be_read_is_named(recover, tmp_path, data, tag, said):
    (tmp_path / "file").write_bytes(data)
    run = recover(tmp_path / "file")
    assert (run.status, run.tags) == (1, [tag]) and said in run.err


@pytest.mark.parametrize("fields, tag", [
    ({"table_frame": 0}, "dump-no-rings"), ({"table_frame": 1 << 60}, "dump-missing-pages"),
    ({"version": 2}, "dump-version"), ({"cpus": 1}, "dump-bad-table"),
    ({"cpus": 1 << 31}, "dump-bad-table"), ({"table_pages": 2}, "dump-bad-table"),
    ({"khz": 0}, "dump-bad-table")])
def test_a_signature_is_checked(recover, fields, tag):
    pages = memory(Ring(), Ring())
    pages[SIGNATURE_FRAME] = signature(
        SIGNATURE_FRAME, **{"table_frame": TABLE_FRAME, "cpus": 2, **fields})
    run = recover(pages)
    assert (run.status, run.tags) == (1, [tag])


def test_a_table_may_not_name_a_page_twice(recover):
    pages = memory(busy())
    first, second = (struct.pack("<I", ring_frame(0, page)) for page in (0, 1))
    pages[TABLE_FRAME] = pages[TABLE_FRAME].replace(second, first)
    assert recover(pages).tags == ["dump-bad-table"]


def test_a_nested_xen_and_copies_are_passed_over(recover):
    ring = busy()
    nested = {frame + 2 * GUEST: page for frame, page in memory(busy(seed=1), base=GUEST).items()}
    pages = memory(ring) | nested
    pages[7] = pages[SIGNATURE_FRAME]
    run = recover(pages)
    assert run.tags == []
    check_newest(run.on(0), ring)


@pytest.mark.parametrize("signed", [True, False])
def test_the_user_chooses_between_xen_and_a_forgery(recover, signed):
    ring, real = busy(), SIGNATURE_FRAME if signed else TABLE_FRAME
    pages = memory(ring, signed=signed) | memory(busy(seed=1), base=GUEST)
    run = recover(pages)
    assert (run.status, run.tags) == (1, ["dump-candidate"] * 2 + ["dump-ambiguous"])
    assert f"frame {real:#x}: " in run.err and f"p0 mfn {ring_frame(0, 0):x} " in run.err
    check_newest(recover(pages, "--frame", hex(real)).on(0), ring)
    assert recover(pages, "--frame", ring_frame(0, 1)).tags == ["dump-bad-table"]


def test_a_forgery_does_not_win_because_the_real_table_is_missing(recover):
    pages = memory(busy()) | memory(busy(seed=1), base=GUEST)
    del pages[TABLE_FRAME]
    assert recover(pages).tags[-1] == "dump-ambiguous"


def test_a_flood_of_forgeries_is_counted(recover):
    flood = {frame: signature(frame, TABLE_FRAME, 1) for frame in range(GUEST, GUEST + 200)}
    run = recover(memory(busy()) | flood)
    assert len(run.tags) == 65 and "201 sets of trace buffers, not all listed" in run.err


def test_a_table_of_several_pages_is_read(recover):
    rings = [Ring(500).write(*events(200, cpu)) for cpu in range(3)]
    assert recover(memory(*rings, signed=False)).on(2) == parsed(events(200, 2))


def test_a_dump_of_500_gib_shows_progress_and_takes_little_memory(tmp_path):
    core = write_core(tmp_path / "core", memory(busy()), hole=500 << 30)
    ours, theirs = pty.openpty()
    with open(ours, "rb", buffering=0) as screen, open(theirs, "wb") as terminal:
        child = subprocess.Popen([BUILD / "xentrail", "recover", "--dump", core, "-r0",
                                  tmp_path / "t.zst"], stderr=terminal)
        _, status, usage = os.wait4(child.pid, 0)
        shown = b""
        while status == 0 and b"wrote" not in shown:
            shown += screen.read(4096)
    core.unlink()
    assert status == 0 and usage.ru_maxrss < 1 << 20
    assert b"searching the dump: 4 KiB of 500" in shown
    assert len(Capture(tmp_path / "t.zst").records) > 500


def test_no_file_is_harmed(tmp_path):
    core, old = write_core(tmp_path / "core", memory(Ring())), tmp_path / "old"
    before = core.read_bytes()
    old.write_text("precious")
    assert xentrail("recover", "--dump", core, core).tags == ["output-is-input"]
    assert xentrail("recover", "--dump", core, old).tags == ["dump-empty"]
    assert (core.read_bytes(), old.read_text()) == (before, "precious")
    assert xentrail("recover", "--dump", "/dev/stdin", old, input=b"").tags == ["cannot-open"]


def test_stdout_takes_the_capture_and_a_full_disk_fails(tmp_path):
    core = write_core(tmp_path / "core", memory(busy()))
    assert len(Capture(xentrail("recover", "--dump", core, "-").raw_out).records) > 500
    assert xentrail("recover", "--dump", core, "/dev/full").tags == ["disk-full"]


@pytest.mark.parametrize("line", [
    "--dump core", "--frame 5 t", "--dump core --list t", "--dump core --frame 0 t"])
def test_wrong_usage_gives_status_2(line):
    assert xentrail("recover", *line.split()).status == 2
