"""`xentrail export`: where the output goes, and the tables for databases."""

import csv
import io
import json
import os
import pty
import resource
import signal
import sqlite3

import pytest
from programs import SAMPLES, described, xentrail
from stream import BLOCKED, RUNNABLE, RUNNING, change, item, loss, record, window

ENTRY, STILL_RUNNING = 0x81001, 0x21002
SAMPLE, STOCK_SAMPLE = SAMPLES / "capture-v1.trace.zst", SAMPLES / "stock-4.17.trace.zst"
STATES = ["running", "runnable", "blocked", "offline", "unknown"]
COLUMNS = {"host": "TEXT", "domain": "INTEGER", "domain_name": "TEXT", "domain_uuid": "TEXT",
           "vcpu": "INTEGER", "state": "TEXT", "start_ns": "INTEGER", "duration_ns": "INTEGER",
           "start_cycles": "INTEGER", "duration_cycles": "INTEGER"}
OUTPUTS = ["out.pftrace", "out.ctf", "out.csv", "out.jsonl"]


def runstates(data, *options):
    return xentrail("export", "--jsonl", "--table=runstates", *options, "-", input=data).json_lines


def load(*arguments):
    run = xentrail("export", "--csv", "--table=runstates", *arguments)
    heading, *rows = csv.reader(io.StringIO(run.out))
    assert (run.status, heading) == (0, list(COLUMNS))
    database = sqlite3.connect(":memory:")
    database.execute(f"CREATE TABLE runstates ({', '.join(map(' '.join, COLUMNS.items()))})")
    database.executemany(f"INSERT INTO runstates VALUES ({','.join('?' * len(COLUMNS))})", rows)
    return database


@pytest.mark.parametrize("path", [SAMPLE, STOCK_SAMPLE], ids=lambda path: path.name)
@pytest.mark.parametrize("options", [
    [], ["--from=10ms", "--to=-10ms"], ["--filter=domain == 1"], ["--filter=cpu == 1"]])
def test_a_database_sums_the_runstates_as_the_report_does(path, options):
    database = load(*options, path)
    report = xentrail("report", "runstate", "--json", *options, path).json
    expected = {(vcpu["domain"], vcpu["vcpu"], state): vcpu[f"{state}_cycles"]
                for vcpu in report["vcpus"] for state in STATES if vcpu[f"{state}_cycles"]}
    sums = database.execute(
        "SELECT domain, vcpu, state, sum(duration_cycles) FROM runstates GROUP BY 1, 2, 3")
    assert expected and {row[:3]: row[3] for row in sums} == expected
    for length_ns, in database.execute(
            "SELECT sum(duration_ns) FROM runstates GROUP BY domain, vcpu"):
        assert abs(length_ns - report["duration_ns"]) <= 1


def test_a_row_is_a_whole_stretch_and_a_loss_is_unknown():
    data = described(name="h1") + window(0, item(kind="domain", domain=3, name="db", uuid="u"))
    data += window(0, change(100, 3, 1, RUNNABLE, RUNNING), record(STILL_RUNNING, 105, 3 << 16 | 1),
                   change(110, 3, 1, RUNNING, BLOCKED), loss(120, 130, 5),
                   change(150, 3, 1, BLOCKED, RUNNABLE))
    rows = runstates(data)
    assert rows[0] == dict(zip(COLUMNS, ["h1", 3, "db", "u", 1, "running", 0, 10, 0, 10]))
    assert [(row["state"], row["start_ns"], row["duration_ns"]) for row in rows[1:]] == [
        ("blocked", 10, 10), ("unknown", 20, 10), ("blocked", 30, 20)]


def test_without_a_rate_tables_have_cycles_and_the_others_are_refused(tmp_path):
    data = window(0, change(100, 3, 1, RUNNABLE, RUNNING), record(ENTRY, 107))
    assert runstates(data) == [
        dict(zip(COLUMNS, [None, 3, None, None, 1, "running", None, None, 0, 7]))]
    for name in ("out.pftrace", "out.ctf"):
        run = xentrail("export", "-o", tmp_path / name, "-", input=data)
        assert (run.status, run.tags[-1]) == (1, "no-clock")
        assert "--cpu-hz" in run.err.splitlines()[-1]
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("form", ["--csv", "--json"])
def test_the_table_of_events_is_the_dump(form):
    exported = xentrail("export", form, "--from=10ms", SAMPLE).out
    assert exported and exported == xentrail("dump", form, "--from=10ms", SAMPLE).out


@pytest.mark.parametrize("name", [b"\x1b]0;x\x07\xff\"\n\\", b"=cmd|' /C calc'!A0,1"])
def test_names_stay_text(name):
    data = described(name=name) + window(0, item(kind="domain", domain=1, name=name, uuid=name))
    data += window(0, change(1, 1, 0, RUNNABLE, RUNNING), record(ENTRY, 9))
    line, table = (xentrail("export", form, "--table=runstates", "-", input=data).out
                   for form in ("--jsonl", "--csv"))
    assert line[:-1].isprintable() and table.replace("\n", "").isprintable()
    assert json.loads(line)["domain_name"] == name.decode(errors="backslashreplace")
    row, = csv.DictReader(io.StringIO(table))
    assert row["state"] == "running"
    assert all(row[key][0] not in "=+-@" for key in ("host", "domain_name", "domain_uuid"))


@pytest.mark.parametrize("name", OUTPUTS)
def test_outputs_are_private(tmp_path, name):
    assert xentrail("export", "-o", tmp_path / name, SAMPLE, umask=0).status == 0
    assert list(tmp_path.iterdir()) == [tmp_path / name]
    for path in tmp_path.rglob("*"):
        assert path.stat().st_mode & 0o777 == (0o700 if path.is_dir() else 0o600)


@pytest.mark.parametrize("name, options", [(name, []) for name in OUTPUTS] + [
    ("out.csv", ["--table=runstates"])])
def test_a_failed_write_leaves_what_was_there(tmp_path, name, options):
    def allow_small_files():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))

    capture, folder = tmp_path / "capture", tmp_path / "outputs"
    capture.write_bytes(described() + window(0, *(
        change(10 + turn, 1, 0, turn % 2, 1 - turn % 2) for turn in range(1000))))
    folder.mkdir()
    before = {} if name == "out.ctf" else {name: "earlier"}
    for each, text in before.items():
        (folder / each).write_text(text)
    run = xentrail("export", *options, "-o", folder / name, capture, preexec_fn=allow_small_files)
    assert (run.status, run.tags) == (1, ["write-failed"]) and name in run.err
    assert {path.name: path.read_text() for path in folder.iterdir()} == before


def test_a_device_is_written_in_place():
    with open("/dev/full", "wb") as full:
        run = xentrail("export", "--perfetto", SAMPLE, stdout=full)
    assert (run.status, run.tags) == (1, ["write-failed"])


def test_a_named_pipe_stays_one(tmp_path):
    os.mkfifo(tmp_path / "out.csv")
    with open(os.open(tmp_path / "out.csv", os.O_RDONLY | os.O_NONBLOCK), "rb") as pipe:
        run = xentrail("export", "-o", tmp_path / "out.csv", "-",
                       input=described() + window(0, record(ENTRY, 1)))
        assert run.status == 0 and b"hvm.entry" in pipe.read()
    assert (tmp_path / "out.csv").is_fifo()


def test_an_input_is_never_overwritten(tmp_path):
    capture = tmp_path / "captures" / "a.trace"
    capture.parent.mkdir()
    capture.write_bytes(SAMPLE.read_bytes())
    (tmp_path / "link").symlink_to(capture)
    with open(capture, "ab") as appended, open(capture, "rb") as read:
        runs = [xentrail("export", "--csv", "-o", capture, capture),
                xentrail("export", "--perfetto", "-o", tmp_path / "link", capture.parent),
                xentrail("export", "--csv", "-o", capture, "-", stdin=read),
                xentrail("export", "--csv", capture, stdout=appended)]
    assert [(run.status, run.tags) for run in runs] == [(1, ["output-is-input"])] * 4
    run = xentrail("export", "--ctf", "-o", capture.parent, capture)
    assert (run.status, run.tags) == (1, ["output-exists"])
    assert capture.read_bytes() == SAMPLE.read_bytes()


def test_binary_never_goes_to_a_terminal():
    ours, theirs = pty.openpty()
    with open(ours, "rb"), open(theirs, "wb"):
        runs = [xentrail("export", "--perfetto", SAMPLE, stdout=theirs),
                xentrail("export", "--perfetto", "-o", os.ttyname(theirs), SAMPLE)]
    assert [(run.status, "is a terminal" in run.err) for run in runs] == [(2, True)] * 2


@pytest.mark.parametrize("line, said", [
    ("f", "give --format"), ("-o f.txt f", "give --format"), ("--format xml f", "not a format"),
    ("--csv --ctf f", "not both csv and ctf"), ("--ctf f", "name it with -o"),
    ("--csv --table exits f", "not a table"), ("--csv", "name a capture"),
    ("--perfetto --table events f", "only for csv, jsonl")])
def test_a_wrong_line_is_explained(line, said):
    run = xentrail("export", *line.split())
    assert (run.status, run.out) == (2, "") and said in run.err


def test_clickhouse_rows_are_the_same_from_a_file_and_a_pipe():
    sample = SAMPLES / "capture-v1.trace.zst"
    for table in "events", "runstates":
        rows = xentrail("export", "--clickhouse", "--table", table, sample).raw_out
        piped = xentrail("export", "--clickhouse", "--table", table, "-", input=sample.read_bytes())
        assert b"Domain-0" in rows and piped.raw_out == rows


def test_the_schema_is_only_for_clickhouse_and_reads_no_trace():
    assert "xentrail.runstates_v2" in xentrail("export", "--clickhouse", "--table", "schema").out
    assert xentrail("export", "--csv", "--table", "schema").status == 2
    assert xentrail("export", "--clickhouse", "--table", "schema", "x.trace").status == 2


def test_the_key_that_a_database_has_for_a_capture_never_changes():
    rows = xentrail("export", "--clickhouse", SAMPLES / "capture-v1.trace.zst").raw_out
    assert rows[2:10].hex() == "f8d785dc95fdfcd1"
    assert rows.partition(b"lab-dom0")[2][:16].hex() == "0fdc3fe23e000000fb594009d2a1776a"
