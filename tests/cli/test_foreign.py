"""Other tracers' CTF on the timeline. The command babeltrace2 judges what a trace holds."""

import csv
import json
import random
import shutil
import struct
import subprocess

import pytest
from ctf_traces import event, packet, read_with_babeltrace, write_trace
from programs import BUILD, SAMPLES, Run, described, xentrail
from stream import BLOCKED, RUNNABLE, RUNNING, change, window

SECOND = 10**9
TICK = {"app:tick": "u32 _n;"}
REQUEST = {"app:request": """
    enum : s8 { failed = -1, idle, busy } _state; s16 _delta; u64 _bytes; f32 _load; f64 _ratio;
    string _path; u16 _count; u32 _sizes[_count]; u8 _grid[2][3];
    struct { u8 _port; struct { string _name; } _inner; } _peers[2];"""}


def tick(ns, number=0):
    return event(0, ns, struct.pack("<I", number))


def request(ns, dice):
    sizes = [dice.getrandbits(32) for _ in range(dice.randrange(20))]
    numbers = struct.pack("<bhQfd", dice.randrange(-1, 3), dice.randrange(-999, 999),
                          dice.getrandbits(50), dice.randrange(99) + 0.5, -2.25)
    path = "".join(dice.choices("abc/", k=dice.randrange(900))).encode() + b"\0"
    lists = struct.pack(f"<H{len(sizes)}I", len(sizes), *sizes) + dice.randbytes(6)
    return event(0, ns, numbers + path + lists + b"\1a\0\2b\0", vpid=ns)


def dump(*arguments):
    run = xentrail("dump", "--json", *arguments)
    run.events = run.json_lines
    return run


def essentials(run):
    return [(each["time_ns"], each["cpu"], each["event"], each["fields"]) for each in run.events]


def payloads(run):
    return [{name: value for name, value in each["fields"].items() if name != "context"}
            for each in run.events]


@pytest.fixture
def xen(tmp_path):
    """From 1 s to 3 s after the CTF clock's zero, on a host of the same name."""
    path = tmp_path / "xen.trace"
    path.write_bytes(
        described(name="web", tsc=str(SECOND), time="2026-01-01T00:00:01.000000000Z")
        + window(0, change(SECOND, 1, 0, RUNNABLE, RUNNING),
                 change(3 * SECOND, 1, 0, RUNNING, BLOCKED)))
    return path


@pytest.fixture
def ticks(tmp_path):
    write_trace(tmp_path / "app" / "ust", TICK,
                packet(5, *(tick(second * SECOND, second) for second in (0, 2, 4))))
    return tmp_path / "app"


def test_nested_fields_of_any_length_are_as_babeltrace_reads_them(tmp_path):
    dice = random.Random(1)
    folder = write_trace(tmp_path / "t", REQUEST, *(
        packet(cpu, *(request(1000 + 10 * at + cpu, dice) for at in range(1500)))
        for cpu in (0, 3)))
    run = dump(folder)
    assert (len(run.events), run.tags) == (3000, [])
    assert essentials(run) == read_with_babeltrace(folder)
    rows = list(csv.DictReader(xentrail("dump", "--csv", folder).out.splitlines()))
    assert [(row["node"], json.loads(row["fields"])) for row in rows] == [
        ("t", each["fields"]) for each in run.events]
    chosen = dump("--filter", 'state == "failed" && peers[1].inner.name == "b"', folder).events
    assert chosen and chosen == [each for each in run.events if each["fields"]["state"] == "failed"]


def test_a_trace_by_lttng_is_as_babeltrace_reads_it():
    run = dump(SAMPLES / "lttng-ust")
    assert (len(run.events), run.tags) == (5, [])
    assert essentials(run) == read_with_babeltrace(SAMPLES / "lttng-ust")


def test_a_variant_shows_its_option(tmp_path):
    fields = """
        enum : u8 { number, text, none } _kind;
        variant <_kind> { u32 number; string text; struct { } none; } _value; u8 _after;"""
    folder = write_trace(tmp_path / "t", {"v": fields}, packet(
        0, event(0, 1, b"\0\x09\0\0\0\1"), event(0, 2, b"\1hi\0\2"), event(0, 3, b"\2\3")))
    assert [(each["value"], each["after"]) for each in payloads(dump(folder))] == [
        ({"number": 9}, 1), ({"text": "hi"}, 2), ({"none": {}}, 3)]


def test_it_merges_with_xen_by_wall_clock(xen, ticks):
    run = dump(ticks, xen)
    assert [(each["time_ns"] / SECOND, each["host"], each["node"], each["event"])
            for each in run.events] == [
        (at, "web", None, "sched.runstate") if at % 2 else (at, "web", "app/ust", "app.tick")
        for at in range(5)]
    assert run.tags == ["wall-clocks"]
    assert xentrail("dump", xen, ticks).out.splitlines()[2].split()[:3] == [
        "2.000000000s", "app/ust", "cpu5"]
    info = xentrail("info", "--json", xen, ticks).json
    assert (info["records"], info["cpus"], info["captures"][1]["cpus"]) == (5, [0], [5])
    assert info["captures"][1]["ending"] is None
    assert "app/ust, 3 records" in xentrail("info", xen, ticks).out


def test_filters_and_ranges_know_its_events(xen, ticks):
    for options, expected in [
            (["--filter", 'event == "app.tick" && n > 0 && context.procname == "nginx"'], [2, 4]),
            (["--filter", "node == null"], [1, 3]), (["--filter", 'node ~ "app/*"'], [0, 2, 4]),
            (["--from=2s", "--to=3s"], [2, 3])]:
        assert [each["time_ns"] / SECOND for each in dump(*options, xen, ticks).events] == expected
    for wrong in ("app.tock", "app:tick"):
        run = xentrail("dump", "--filter", f'event == "{wrong}"', xen, ticks)
        assert run.status == 2 and 'did you mean "app.tick"' in run.err


def test_a_range_far_into_a_long_trace_is_exact(tmp_path):
    folder = write_trace(tmp_path / "t", TICK, packet(1, tick(0), tick(140_001, 1)),
                         packet(0, *(tick(2 * at, at) for at in range(1, 100_000))))
    run = dump("--from=140000ns", "--to=140002ns", folder)
    assert payloads(run) == [{"n": 70_000}, {"n": 1}, {"n": 70_001}]


def test_reports_are_not_disturbed(xen, ticks):
    for report, key in (("runstate", "vcpus"), ("pcpu", "cpus")):
        alone, both = (xentrail("report", report, "--json", *paths)
                       for paths in ([xen], [xen, ticks]))
        assert both.json[key] and both.json[key] == alone.json[key]
        assert both.tags == ["wall-clocks", "only-xen", *alone.tags]
    assert xentrail("report", "runstate", ticks).tags == ["not-xen"]


def test_exports_have_its_events_and_miss_no_runstates(xen, ticks, tmp_path):
    run = xentrail("export", "-o", tmp_path / "t.pftrace", xen, ticks)
    assert run.tags == ["wall-clocks"] and b"app.tick" in (tmp_path / "t.pftrace").read_bytes()
    assert xentrail("export", "-o", tmp_path / "t.ctf", xen, ticks).status == 0
    assert subprocess.check_output(["babeltrace2", tmp_path / "t.ctf"]).count(b"app/ust") == 3


def test_a_clock_with_no_origin_is_laid_from_the_start(xen, tmp_path):
    run = dump(xen, write_trace(tmp_path / "t", TICK, packet(0, tick(77)), absolute=False))
    assert ([each["time_ns"] for each in run.events], run.tags) == (
        [0, 0, 2 * SECOND], ["unrelated-clock"])


def test_traces_and_channels_that_share_names_do_not_clash(tmp_path):
    first = write_trace(tmp_path / "a" / "t", TICK, packet(0, tick(1, 1)),
                        packet(0, tick(3, 3), channel=1), channels=2)
    second = write_trace(tmp_path / "b" / "t", {"app:tick": "string _s;"},
                         packet(0, event(0, 2, b"two\0")))
    run = dump("--filter", 'event == "app.tick"', first, second)
    assert payloads(run) == [{"n": 1}, {"s": "two"}, {"n": 3}]
    assert [each["node"] for each in run.events] == ["t", "t#2", "t"]


def test_discarded_events_and_packets_are_losses(tmp_path):
    folder = write_trace(tmp_path / "t", TICK, packet(2, tick(10))
                         + packet(2, tick(20), tick(30), number=1, discarded=12)
                         + packet(2, tick(40), tick(50), number=5, discarded=12))
    assert [(each["time_ns"], each["cpu"], each["fields"]["count"])
            for each in dump(folder).events if each["event"] == "lost"] == [(20, 2, 12), (30, 2, 0)]
    info = xentrail("info", "--json", folder).json
    assert (info["lost_records"], info["lost_records_exact"]) == (12, False)


DEEP = "struct { " * 40 + "u8 _x;" + " } _s;" * 40


@pytest.mark.parametrize("fields, data, expected, tag", [
    ("u8 _a; u8 _A; u8 _context;", b"\1\2\3", {"a": 1, "A_2": 2, "context_2": 3}, "renamed"),
    ('enum : u8 { "a <b>" } _e;', b"\0", {"e": "a__b_"}, "renamed"),
    ("enum : u8 { few = 1 ... 5 } _e;", b"\3", {"e": 3}, "unlabelled"),
    ("string _s; u8 _z;", "é".encode() * 5000 + b"\0\1", {"s": "é" * 1744, "z": 1}, "shortened"),
    ("u8 _l[4000]; u8 _z;", bytes(4000) + b"\1", {"l": [0] * 3487, "z": 1}, "shortened"),
    ("u8 _n; u8 _l[1][_n];", b"\2\3\4", {"n": 2, "l": [{"items": [3, 4]}]}, "wrapped"),
    (DEEP, b"\1", json.loads('{"s":' * 31 + "{}" + "}" * 31), "left-out"),
    ("".join(f"u64 _f{at};" for at in range(500)), bytes(4000),
     {f"f{at}": 0 for at in range(436)}, "left-out"),
], ids=["case", "label", "range", "string", "list", "lists", "deep", "wide"])
def test_what_cannot_be_represented_is_counted(tmp_path, fields, data, expected, tag):
    run = dump(write_trace(tmp_path / "t", {"e": fields}, packet(0, event(0, 1, data))))
    assert (payloads(run), run.tags) == ([expected], [f"ctf-{tag}"])


def test_an_impossible_cpu_is_counted(tmp_path):
    run = dump(write_trace(tmp_path / "t", TICK, packet(5000, tick(1))))
    assert (run.events[0]["cpu"], run.tags) == (0, ["ctf-cpu"])


def test_text_cannot_control_a_terminal(xen, tmp_path):
    evil = "\x1b[2J"
    folder = write_trace(tmp_path / f"t{evil}", {f"e{evil}": "string _s;"},
                         packet(0, event(0, 1, evil.encode() + b"\0")), host=f"h{evil}")
    for command in (["dump"], ["dump", "--csv"], ["dump", "--json"], ["info"]):
        run = xentrail(*command, xen, folder)
        assert run.status == 0 and "[2J" in run.out and "\x1b" not in run.out + run.err
    first = dump(folder).events[0]
    assert (first["event"], first["fields"]["s"]) == ("e__2J", evil)


def test_damage_is_an_error_or_else_a_gap(tmp_path, monkeypatch):
    folder = write_trace(tmp_path / "t", TICK,
                         packet(0, *(tick(at) for at in range(1, 500)), event(9, 600)))
    run = dump(folder)
    assert run.tags == ["damaged", "losses"]
    assert len(run.events) > 400 and run.events[-1]["event"] == "lost"
    # The parser in libbabeltrace2 leaks after a syntax error.
    monkeypatch.setenv("ASAN_OPTIONS", "detect_leaks=0")
    (folder / "metadata").write_text("/* CTF 1.8 */ trace {")
    run = xentrail("dump", folder)
    assert (run.status, run.out, run.tags) == (1, "", ["bad-ctf"]) and str(folder) in run.err


def test_metadata_that_is_cut_within_a_packet_is_refused(tmp_path):
    folder = shutil.copytree(SAMPLES / "lttng-ust", tmp_path / "t")
    (folder / "metadata").write_bytes((folder / "metadata").read_bytes()[:1859])
    run = xentrail("dump", folder)
    assert (run.status, run.tags) == (1, ["bad-ctf"]) and "middle of a packet" in run.err


def test_a_file_among_ctf_traces_is_not_dropped_silently(xen, ticks):
    shutil.copy(xen, ticks)
    assert dump(ticks).tags == ["passed-over"]


def test_only_the_plugin_needs_babeltrace(ticks, tmp_path, monkeypatch):
    program = shutil.copy(BUILD / "xentrail", tmp_path)
    assert b"babeltrace" not in subprocess.check_output(["ldd", program])
    monkeypatch.setenv("XENTRAIL_PLUGIN_PATH", str(BUILD / "plugins"))
    assert len(Run(program, "dump", ticks).out.splitlines()) == 3
    monkeypatch.delenv("XENTRAIL_PLUGIN_PATH")
    run = Run(program, "dump", ticks)
    if run.status == 0:
        pytest.skip("the plugin is installed on this machine")
    assert run.tags == ["missing-plugin"] and "install libbabeltrace2-dev" in run.err
