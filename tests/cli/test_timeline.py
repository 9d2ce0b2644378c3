"""The forms of a capture, several at once, ranges, and the index."""

import os
import random

import pytest
from programs import SAMPLES, compressed, described, dump, xentrail
from stream import (BLOCKED, RUNNABLE, RUNNING, Capture, change, item, old_record, record, swapped,
                    window)

ENTRY, OLD_WAKE, OLD_SWITCH, LOST = 0x81001, 0x2F004, 0x2F00A, 0x1F001
STILL_RUNNING = 0x21002
OLD_FORMS = [(36, "<"), (60, "<"), (36, ">"), (60, ">")]
SAMPLE = Capture(SAMPLES / "capture-v1.trace.zst").data


def files(tmp_path, **contents):
    for name, data in contents.items():
        (tmp_path / name).write_bytes(data)
    return [tmp_path / name for name in contents]


def ticks(cpu, *tscs):
    return window(cpu, *(record(ENTRY, tsc) for tsc in tscs))


def times(run):
    return [event["time_ns"] for event in run.json_lines]


def test_byte_order_and_compression_change_nothing():
    expected = dump(SAMPLE).out
    for data in (swapped(SAMPLE), compressed(swapped(SAMPLE))):
        assert dump(data).out == expected
        assert "big-endian" in xentrail("info", "-", input=data).out


@pytest.mark.parametrize("size, order", OLD_FORMS)
def test_old_records_are_recognised_merged_and_decoded(size, order):
    wide = 2**(32 if size == 36 else 64) - 2
    data = b"".join(old_record(size, order, *each) for each in [
        (1, 500, OLD_WAKE, 3, 1), (1, 700, OLD_SWITCH, 0, 1, 3, 1), (1, 800, 0x0100F001, wide, 2),
        (1, 900, LOST, 12), (0, 600, OLD_WAKE, 4, 0)])
    run = dump(data, "--cpu-hz=1G")
    assert [(event["time_ns"], event["cpu"], event["domain"], event["event"])
            for event in run.events] == [
        (0, 1, 0, "sched.wake"), (100, 0, None, "sched.wake"), (200, 1, 0, "sched.switch"),
        (300, 1, 3, "0x0100f001"), (400, 1, None, "lost")]
    assert run.events[0]["fields"] == {"domain": 3, "vcpu": 1}
    assert run.events[3]["fields"]["words"][0] == (wide if size == 36 else hex(wide))
    assert xentrail("info", "--json", "-", input=data).json["lost_records"] == 12
    assert f"old {size}-byte records" in xentrail("info", "-", input=data).out


@pytest.mark.parametrize("size, order", OLD_FORMS)
@pytest.mark.parametrize("count", [1, 3, 5, 9000])
def test_old_records_of_any_number_read_back(size, order, count):
    dice = random.Random(count)
    written = [(dice.randrange(2) * (at // 300 % 3), 10**12 + at, 0x0100F001,
                *(dice.getrandbits(32 if size == 36 else 64) for _ in range(5)))
               for at in range(count)]
    events = dump(b"".join(old_record(size, order, *each) for each in written)).events
    assert [(event["cpu"], int(event["tsc"]), int(event["id"], 16),
             *(int(str(word), 0) for word in event["fields"]["words"]))
            for event in events] == written


@pytest.mark.parametrize("size", [36, 60])
@pytest.mark.parametrize("junk", [36 * 60 // 12, 7])
def test_old_records_that_are_damaged_or_cut_keep_their_offsets(size, junk):
    records = [old_record(size, "<", 0, 10**12 + at, OLD_WAKE, 1) for at in range(100)]
    run = dump(b"".join(records[:70]) + b"\xff" * junk + b"".join(records[70:])[:-5], "--cpu-hz=1G")
    assert (len(run.events), run.tags) == (99, ["damaged", "cut-short"])
    assert f"at byte {70 * size};" in run.err and f"byte {99 * size + junk} " in run.err


@pytest.mark.parametrize("fill", [b"\0" * 48, b"\xff" * 48, random.Random(1).randbytes(400)],
                         ids=["zeros", "ones", "random"])
@pytest.mark.parametrize("form", [bytes, swapped])
def test_a_window_that_is_spoiled_inside_is_skipped_whole(fill, form):
    windows = [window(turn % 2, *(record(0x28004, 10**11 + 1000 * turn + at, 1, 0)
                                  for at in range(50))) for turn in range(4)]
    start = described() + windows[0]
    run = dump(form(start + windows[1][:104] + fill + windows[1][104 + len(fill):] + windows[2]
                    + windows[3]))
    assert times(run) == [1000 * turn + at for turn in (0, 2, 3) for at in range(50)]
    assert run.tags == ["damaged"] and f"at byte {len(start)};" in run.err


@pytest.mark.parametrize("data, tag", [
    (b"", "empty"), (b"hello\n", "not-a-trace"), (bytes(100_000), "not-a-trace"),
    (random.Random(2).randbytes(100_000), "not-a-trace"), (compressed(b"text" * 99), "not-a-trace"),
], ids=["empty", "text", "zeros", "random", "compressed"])
def test_what_is_no_trace_is_called_so(data, tag):
    run = xentrail("dump", "-", input=data)
    assert (run.status, run.out, run.tags) == (1, "", [tag])


def test_captures_of_one_boot_merge_by_their_tsc(tmp_path):
    paths = files(tmp_path, a=ticks(0, 100, 300), b=compressed(ticks(1, 200, 400)))
    run = xentrail("dump", "--json", "--cpu-hz=1G", *paths)
    assert (times(run), run.tags) == ([0, 100, 200, 300], ["same-clock"])
    answer = xentrail("info", "--json", "--cpu-hz=1G", *paths).json
    assert (answer["records"], answer["cpus"], answer["duration_ns"]) == (4, [0, 1], 300)
    assert [each["start_ns"] for each in answer["captures"]] == [0, 100]


def host(name, second, tsc, khz=1_000_000):
    return window(0, item(kind="host", name=name, cpu_khz=khz, tsc=str(tsc),
                          time=f"2026-01-01T00:{second // 60:02}:{second % 60:02}.500000000Z"))


def test_hosts_merge_by_their_wall_clocks_whatever_their_rates(tmp_path):
    second = 10**9
    paths = files(
        tmp_path,
        a=host("a", 1, 50 * second) + window(0, change(50 * second, 1, 0, RUNNABLE, RUNNING),
                                             change(52 * second, 1, 0, RUNNING, BLOCKED)),
        b=host("b", 0, 0, 3_000_000) + window(0, change(0, 1, 0, BLOCKED, RUNNABLE),
                                              change(6 * second, 1, 0, RUNNABLE, RUNNING)))
    run = xentrail("dump", "--json", *paths)
    assert [(event["host"], event["time_ns"]) for event in run.json_lines] == [
        ("b", 0), ("a", second), ("b", 2 * second), ("a", 3 * second)]
    assert run.tags == ["wall-clocks"]
    assert times(xentrail("dump", "--json", "--filter", 'host == "b"', *paths)) == [0, 2 * second]
    rows = xentrail("report", "runstate", "--json", *paths).json["vcpus"]
    assert [(row["host"], row["running_ns"], row["runnable_ns"], row["unknown_ns"])
            for row in rows] == [("a", 2 * second, 0, second), ("b", 0, 2 * second, second)]


def test_a_reboot_is_told_from_a_later_capture(tmp_path):
    second = 10**9
    first, later, rebooted = files(
        tmp_path, first=host("a", 0, 500 * second) + ticks(0, 500 * second),
        later=host("a", 100, 600 * second) + ticks(0, 600 * second),
        rebooted=host("a", 200, 30 * second) + ticks(0, 30 * second))
    assert xentrail("dump", first, later).tags == []
    run = xentrail("dump", "--json", rebooted, later, first)
    assert (times(run), run.tags) == ([0, 100 * second, 200 * second], ["wall-clocks"])


def test_the_time_between_captures_is_unknown_unless_they_are_parts(tmp_path):
    start = host("a", 0, 0)
    first = start + window(0, change(0, 1, 0, RUNNABLE, RUNNING), record(ENTRY, 10))
    rest = ticks(0, 50) + window(0, change(100, 1, 0, RUNNING, BLOCKED))
    part = window(0, item(kind="part", number=2, whole_from_tsc="10"))
    for second, unknown_ns in ((start + rest, 40), (start + part + rest, 0)):
        row, = xentrail("report", "runstate", "--json",
                        *files(tmp_path, b=second, a=first)).json["vcpus"]
        assert (row["running_ns"], row["unknown_ns"]) == (100 - unknown_ns, unknown_ns)


def test_a_folder_of_parts_reads_as_one_capture_and_keeps_who_runs(tmp_path):
    files(tmp_path, notes=b"not a trace", **{
        f"t.{number}": host("a", 0, 0) + (
            window(0, item(kind="part", number=number)) if number > 1 else b"") + window(
            0, record(STILL_RUNNING, 6000, 7 << 16) if number == 600
            else record(ENTRY, 10 * number))
        for number in range(1, 1300)})
    run = xentrail("dump", "--json", tmp_path)
    assert (times(run), run.tags) == ([*range(0, 12990, 10)], ["passed-over"])
    assert {event["domain"] for event in run.json_lines} == {7}


def test_two_captures_of_the_same_records_count_states_once(tmp_path):
    paths = files(tmp_path, a=SAMPLE, b=SAMPLE)
    assert (xentrail("report", "runstate", "--json", *paths).json["vcpus"]
            == xentrail("report", "runstate", "--json", paths[0]).json["vcpus"])


@pytest.mark.parametrize("options, expected", [
    ("--from 1s", [1000, 2000, 3000]), ("--to 1000ms", [0, 1000]), ("--from 1 --to 1", [1000]),
    ("--from 1.000000001s --to 2.999999999s", [2000]), ("--from -1s", [2000, 3000]),
    ("--to=-2.5s", [0]), ("--from 4800000000cycles", [2000, 3000]), ("--from 9s", []),
])
def test_a_range_includes_both_its_ends(options, expected):
    data = ticks(0, *(77 + second * 2_400_000_000 for second in range(4)))
    run = dump(data, "--cpu-hz=2.4G", *options.split())
    assert times(run) == [ms * 10**6 for ms in expected]
    assert run.tags == ([] if expected else ["empty-range"])
    assert xentrail("info", "--json", "--cpu-hz=2.4G", *options.split(), "-",
                    input=data).json["records"] == len(expected)


def test_a_range_that_cannot_be_had_is_refused():
    data = ticks(0, 1, 2)
    backwards = xentrail("dump", "--cpu-hz=1G", "--from=2s", "--to=1s", "-", input=data)
    assert (backwards.status, backwards.tags) == (2, ["usage"])
    no_rate = xentrail("dump", "--from=1s", "-", input=data)
    assert (no_rate.status, no_rate.out) == (1, "") and "--from needs the clock" in no_rate.err


def test_a_report_takes_a_range_and_a_filter():
    data = described() + window(0, item(kind="domain", domain=2, name="db", vcpus=2)) + window(
        0, change(0, 1, 0, RUNNABLE, RUNNING), change(5, 2, 0, BLOCKED, RUNNABLE),
        change(60, 1, 0, RUNNING, BLOCKED), change(60, 2, 0, RUNNABLE, RUNNING), record(ENTRY, 100))

    def report(*options):
        return [(row["domain"], row["vcpu"], row["running_ns"], row["runnable_ns"])
                for row in xentrail("report", "runstate", "--json", *options, "-",
                                    input=data).json["vcpus"]]

    assert report("--from=20ns", "--to=70ns") == [(1, 0, 40, 0), (2, 0, 10, 40), (2, 1, 0, 0)]
    assert report("--filter", 'domain == "db"') == [(2, 0, 40, 55), (2, 1, 0, 0)]
    assert report("--filter", 'event ~ "hvm.*"') == [(2, 0, 40, 55)]


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    path = tmp_path_factory.mktemp("large") / "t"
    filler = record(0x82013, None, 0) * 8000
    path.write_bytes(described() + window(0, change(0, 4, 0, RUNNABLE, RUNNING)) + b"".join(
        window(0, record(ENTRY, 1000 * turn), filler) for turn in range(1, 280)))
    return path


def seek(path, *options):
    run = xentrail("dump", "--from=250us", "--to=251us", "--filter", 'event == "hvm.entry"',
                   *options, path)
    assert (run.status, run.err) == (0, "")
    return run.out


def test_answers_are_the_same_whatever_became_of_the_index(large, index_folder, monkeypatch):
    expected = seek(large, "--no-index")
    assert expected.count("d4v0") == 2 and not index_folder.exists()
    assert seek(large) == expected
    index, = index_folder.iterdir()
    whole, written_ns = index.read_bytes(), index.stat().st_mtime_ns
    assert seek(large) == expected and index.stat().st_mtime_ns == written_ns
    assert (index.stat().st_mode & 0o777, index_folder.stat().st_mode & 0o777) == (0o600, 0o700)

    other_version = whole[:8] + b"\x7f" + whole[9:]
    flipped = whole[:-40] + bytes([whole[-40] ^ 1]) + whole[-39:]
    for spoiled in (b"", whole[:-1], other_version, flipped):
        index.write_bytes(spoiled)
        assert seek(large) == expected and index.read_bytes() == whole
    monkeypatch.setenv("XDG_CACHE_HOME", "/dev/null/nowhere")
    assert seek(large) == expected


def test_a_capture_that_has_grown_is_surveyed_again(large, tmp_path):
    path, = files(tmp_path, t=large.read_bytes())
    before = xentrail("info", "--json", path).json["records"]
    with open(path, "ab") as file:
        file.write(ticks(1, 10**6))
    assert xentrail("info", "--json", path).json["records"] == before + 1


def test_the_oldest_indexes_go_when_the_folder_is_full(large, index_folder):
    index_folder.mkdir(parents=True)
    for age in (1, 2):
        with open(index_folder / f"old{age}", "wb") as file:
            file.truncate(200 * 2**20)
        os.utime(index_folder / f"old{age}", (0, 1000 - age))
    seek(large)
    assert [path.name for path in index_folder.glob("old*")] == ["old1"]


@pytest.fixture
def defs(tmp_path):
    return files(tmp_path, defs=b"0 %(cpu)d %(tsc)d %(reltsc)d %(event)x %(1)d\n")[0]


def test_format_is_in_file_order_unless_sorted(defs, tmp_path):
    data = window(0, record(ENTRY, 10), record(0x82013, None, 5), record(ENTRY, 30)) + ticks(1, 20)
    assert xentrail("format", defs, input=data).out.splitlines() == [
        "0 0 0 1f003 0", "0 10 0 81001 0", "0 0 0 82013 5", "0 30 20 81001 0", "1 0 0 1f003 1",
        "1 20 0 81001 0"]
    assert xentrail("format", "--sorted", defs, *files(tmp_path, t=data)).out.splitlines() == [
        "0 10 0 81001 0", "0 10 0 82013 5", "1 20 0 81001 0", "0 30 20 81001 0"]
    assert xentrail("format", defs, "--filter", "cpu == 1", input=data).out == "1 20 0 81001 0\n"


def test_sorted_old_records_keep_their_wide_values(defs):
    data = old_record(60, "<", 1, 9, OLD_WAKE, 2**63) + old_record(60, "<", 0, 8, OLD_WAKE, 1)
    assert xentrail("format", "--sorted", defs, input=data).out.splitlines() == [
        "0 8 0 2f004 1", f"1 9 0 2f004 {2**63}"]


def states(data, *options):
    return {(row["domain"], state): row[f"{state}_ns"]
            for row in xentrail("report", "runstate", "--json", *options, "-",
                                input=data).json["vcpus"]
            for state in ("running", "runnable", "blocked", "unknown") if row[f"{state}_ns"]}


def test_a_range_knows_what_records_outside_it_say():
    woken_for_another_cpu = [change(time, 2, 0, BLOCKED, RUNNABLE) for time in (10, 900)]
    data = described() + window(
        0, record(ENTRY, 0), woken_for_another_cpu[0], change(800, 1, 0, RUNNING, BLOCKED),
        change(850, 3, 0, BLOCKED, RUNNABLE), woken_for_another_cpu[1])
    assert states(data, "--from=100ns", "--to=200ns") == {
        (1, "running"): 100, (2, "unknown"): 100, (3, "blocked"): 100}


@pytest.mark.parametrize("place", [0, 3, 4])
def test_one_wild_time_costs_only_its_window(place):
    spoiled = [2000 + at + (2**44 if at == place else 0) for at in range(5)]
    run = dump(described() + ticks(0, 1000) + ticks(0, *spoiled) + ticks(1, 2500) + ticks(0, 3000))
    assert (times(run), run.tags) == ([0, 1500, 2000], ["damaged"])


def test_a_long_sleep_is_no_damage_and_every_late_record_is_counted():
    run = xentrail("info", "--json", "-", input=described() + 2 * (
        ticks(0, 10, 20, 2**40) + ticks(0, 2**40 + 5)))
    assert (run.json["records"], run.tags) == (8, ["time-went-back"]) and ": 3 records" in run.err


def test_stock_captures_that_cannot_be_from_one_boot_are_kept_apart(tmp_path):
    amd, far, intel, named = files(
        tmp_path, amd=window(0, record(0x81002, 50, 0x72, 0)), far=ticks(0, 10**12),
        intel=window(0, record(0x81002, 70, 12, 0)), named=host("a", 0, 0) + ticks(0, 5))
    run = xentrail("dump", "--json", "--cpu-hz=1G", amd, intel)
    assert [event["fields"]["reason"] for event in run.json_lines] == ["cpuid", "hlt"]
    assert times(xentrail("dump", "--json", "--cpu-hz=1G", "--separate", amd, far)) == [0, 0]
    assert "give --cpu-hz" in xentrail("dump", named, far).err


@pytest.mark.parametrize("data", [
    swapped(2 * ticks(0, *range(1, 9000))),
    b"".join(old_record(36, "<", 0, 10**12 + at, OLD_WAKE) for at in range(999)),
], ids=["big", "old"])
def test_a_form_is_found_beyond_a_damaged_start(data):
    run = xentrail("info", "--json", "-", input=bytes(4096) + data[4096:])
    assert run.json["records"] > 800 and "damaged" in run.tags


def test_many_small_parts_are_indexed(large, tmp_path, index_folder):
    small = large.read_bytes()[:2 * 2**20]
    files(tmp_path, **{f"t.{number}": small for number in range(10)})
    xentrail("info", tmp_path)
    assert len(list(index_folder.iterdir())) == 2


def test_format_in_file_order_warns_of_damage_and_still_prints_it(defs):
    whole = ticks(0, *range(1, 9))
    run = xentrail("format", defs, input=whole + whole[:24] + bytes(12) + whole[36:] + whole)
    assert run.tags == ["damaged"] and run.out.count(" 81001 ") == 23
    assert f"byte {len(whole) + 24}" in run.err


def test_a_stock_capture_of_some_cpus_claims_no_wait():
    woken_for_other_cpus = [window(0, change(10 * turn, 2, 0, BLOCKED, RUNNABLE))
                            for turn in range(30)]
    data = b"".join(woken_for_other_cpus) + window(
        0, change(300, 3, 0, BLOCKED, RUNNABLE), change(400, 1, 0, RUNNING, BLOCKED))
    assert states(data, "--cpu-hz=1G") == {
        (1, "running"): 400, (2, "unknown"): 400, (3, "unknown"): 400}
