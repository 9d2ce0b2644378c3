"""The export and the queries in a real ClickHouse, on hosts whose answers are known."""

import itertools
import json
import random
import subprocess

import pytest
from cli.recordings import START as NODE_START
from cli.recordings import Node, write_recording
from stream import change, item, record, window
from xenlab import LabError
from xenlab.clickhouse import ClickHouse
from xenlab.paths import BUILD, PROJECT

MS = 1_000_000
START = 10**9
NEW_YEAR = 1_735_689_600 * 10**9
RUNNING, RUNNABLE, BLOCKED = range(3)
IDLE = 0x7fff
EXIT, SVM_IO, SVM_HLT = 0x81103, 0x7b, 0x78
ODD_NAME = "a\t'\"\\\x1b[2J"
VERSION_1 = {
    "events": "time_ns UInt64, node String, cpu Int32, domain Int32, domain_name String, "
              "domain_uuid String, vcpu Int32, event String, fields String",
    "runstates": "domain Int32, domain_name String, domain_uuid String, vcpu Int32, state String, "
                 "start_ns UInt64, duration_ns UInt64, duration_cycles UInt64"}


def run(*words):
    return subprocess.run([BUILD / "xentrail", *words], capture_output=True, check=True).stdout


def write_host(folder, name, hog_ms, web):
    """The hog runs while web waits; then web runs for 100 ms."""
    handover, end = START + hog_ms * MS, START + (hog_ms + 100) * MS
    exits = [record(EXIT, START + 1 + n, SVM_IO if n % 4 else SVM_HLT, 0, 0) for n in range(hog_ms)]
    (folder / name).write_bytes(window(
        0, item(kind="host", name=name, cpu_khz=10**6, time="2025-01-01T00:00:00Z", tsc=str(START),
                cpu_vendor="amd", xen_version="4.20"),
        item(kind="domain", domain=web, name="web", uuid="w"),
        item(kind="domain", domain=9, name=ODD_NAME, uuid=f"hog-{name}")) + window(
        0, change(START, web, 0, BLOCKED, RUNNABLE), change(START, IDLE, 0, RUNNING, RUNNABLE),
        change(START, 9, 0, RUNNABLE, RUNNING), *exits, change(handover, 9, 0, RUNNING, BLOCKED),
        change(handover, web, 0, RUNNABLE, RUNNING), change(end, web, 0, RUNNING, BLOCKED),
        change(end, IDLE, 0, RUNNABLE, RUNNING)))
    return folder / name


def load(server, *words, tables=("events", "runstates")):
    for table in tables:
        server.load(table, run("export", "--clickhouse", "--table", table, *words))


def count(server, suffix=""):
    return [server.ask(f"SELECT count() AS n FROM xentrail.{table}{suffix}")[0]["n"]
            for table in ("events", "runstates")]


def ask(server, name):
    return server.ask((PROJECT / f"docs/clickhouse/{name}.sql").read_text())


@pytest.fixture
def hosts(tmp_path):
    return write_host(tmp_path, "a", 300, web=1), write_host(tmp_path, "b", 500, web=4)


@pytest.fixture
def server(tmp_path_factory):
    with ClickHouse(tmp_path_factory.mktemp("server")) as server:
        for _ in range(2):
            server.client("-n", given=run("export", "--clickhouse", "--table", "schema"))
        yield server


def test_events_are_those_of_dump(server, hosts):
    load(server, hosts[0])
    rows = server.ask("SELECT * FROM xentrail.events ORDER BY serial")
    events = map(json.loads, run("dump", "--json", hosts[0]).splitlines())
    assert [(row["day"], row["time_ns"] - NEW_YEAR, row["domain"], row["event"],
             json.loads(row["fields"])) for row in rows] == [
        ("2025-01-01", event["time_ns"], -1 if event["domain"] is None else event["domain"],
         event["event"], event["fields"]) for event in events]
    assert any(row["domain_name"].endswith("\\x1b[2J") for row in rows)


def test_loading_again_adds_nothing_however_it_is_done(server, hosts, tmp_path):
    rows = run("export", "--clickhouse", hosts[0])
    with pytest.raises(LabError):
        server.load("events", rows[:-3])
    load(server, *hosts)
    once = count(server)
    moved = hosts[0].rename(tmp_path / "elsewhere")
    for words in [hosts[1], moved], [moved], [hosts[1]]:
        load(server, *words)
        assert count(server) == once
    for table in "events", "runstates":
        server.client("-q", f"OPTIMIZE TABLE xentrail.{table}_v2 FINAL")
    assert count(server, "_v2") == once == [814, 8]


def make_history(seed):
    """For each CPU, pieces that no window parts. Each has a time, and some have equal records."""
    chance = random.Random(seed)
    history = []
    for cpu in range(2):
        pieces, now = [], START
        for _ in range(60):
            domain = chance.choice([1, 2])
            _, woken, runs, exits, blocks = itertools.accumulate(
                (chance.randrange(1, MS) for _ in range(4)), initial=now)
            now = blocks
            pieces += [
                (woken, change(woken, domain, cpu, BLOCKED, RUNNABLE)),
                (runs, change(runs, IDLE, cpu, RUNNING, RUNNABLE)
                 + change(runs, domain, cpu, RUNNABLE, RUNNING)),
                (exits, record(EXIT, exits, SVM_IO, 0, 0) + record(0x82216, None, 0x80, 0) * 3),
                (blocks, change(blocks, domain, cpu, RUNNING, BLOCKED)
                 + change(blocks, IDLE, cpu, RUNNABLE, RUNNING))]
        history.append(pieces)
    return history


def write_part(path, history, from_ms=0, to_ms=1000, **host):
    facts = {"name": "a", "cpu_khz": 2_500_000, "time": "2025-01-01T00:00:00Z", "tsc": str(START)}
    path.write_bytes(window(0, item(kind="host", **facts | host)) + b"".join(
        window(cpu, *(data for tsc, data in pieces if from_ms * MS <= tsc - START < to_ms * MS))
        for cpu, pieces in enumerate(history)))
    return path


def read_all(server):
    """Times in ns are left out, since each load rounds them its own way."""
    return [server.ask(f"SELECT {columns}, count() AS n{more} FROM xentrail.{view} "
                       f"GROUP BY {columns} ORDER BY {columns}")
            for view, columns, more in [
                ("events", "host, cpu, event, fields", ""),
                ("runstates", "host, domain, vcpu, state", ", sum(duration_cycles) AS cycles")]]


def read_alone(server, *words):
    load(server, *words)
    rows = read_all(server)
    for table in "events", "runstates":
        server.client("-q", f"TRUNCATE TABLE xentrail.{table}_v2")
    return rows


def test_a_folder_that_grows_has_each_row_once(server, tmp_path):
    history, folder = make_history(1), tmp_path / "out"
    parts = {"middle": (50, 70), "first": (0, 20), "last": (100, 1000), "between": (25, 45)}
    folder.mkdir()
    for name, span in parts.items():
        write_part(tmp_path / name, history, *span)
    once = read_alone(server, *(tmp_path / name for name in parts))
    for name in parts:
        (tmp_path / name).rename(folder / name)
        load(server, folder)
    assert read_all(server) == once and sum(row["n"] for row in once[0]) > 500


@pytest.mark.parametrize("first, second", [
    ({}, {}), ({"boot": "x"}, {"boot": "x", "time": "2025-01-01T00:00:01Z"})],
    ids=["one session", "one boot"])
def test_captures_that_overlap_add_up_to_the_whole(server, tmp_path, first, second):
    history = make_history(2)
    whole = read_alone(server, write_part(tmp_path / "whole", history, **first))
    for span, host in ((40, 1000), first), ((0, 80), second), ((55, 57), first):
        load(server, write_part(tmp_path / "part", history, *span, **host))
    assert read_all(server) == whole
    load(server, "--filter", "domain == 1", "--from", "3ms", "--to", "20ms", tmp_path / "whole")
    assert read_all(server) == whole


@pytest.mark.parametrize("other", [{"name": "b"}, {"time": "2025-01-01T00:05:00Z"}, {"boot": "y"}])
def test_equal_records_of_another_host_or_boot_are_all_kept(server, tmp_path, other):
    history = make_history(3)
    load(server, write_part(tmp_path / "one", history))
    once = count(server)
    load(server, write_part(tmp_path / "other", history, **other))
    assert count(server) == [2 * rows for rows in once]


def test_a_stock_capture_is_known_by_its_beginning(server, tmp_path):
    for name, last in ("short", 1), ("long", 2):
        (tmp_path / name).write_bytes(window(0, *(record(EXIT, START + n, SVM_IO, 0, 0)
                                                  for n in range(last + 1))))
        load(server, "--cpu-hz=1G", tmp_path / name, tables=["events"])
    (tmp_path / "other").write_bytes(window(0, record(EXIT, START + 2, SVM_IO, 0, 0)))
    load(server, "--cpu-hz=1G", tmp_path / "other", tables=["events"])
    assert count(server)[0] == 3 + 1


def test_hosts_of_two_rates_are_the_same_alone_and_together(server, tmp_path):
    paths = [write_part(tmp_path / name, make_history(4), name=name, cpu_khz=khz)
             for name, khz in [("a", 2_500_000), ("b", 2_100_007), ("c", 2_900_003)]]
    for path in paths:
        load(server, path)
    events, states = read_all(server)
    load(server, *paths)
    assert read_all(server) == [events, [
        row | {"cycles": pytest.approx(row["cycles"], abs=2 * row["n"])} for row in states]]


def test_a_nodes_events_are_the_same_however_its_clock_is_aligned(server, tmp_path):
    for name, offset in ("snapshot", 0), ("recording", 700):
        node = Node(anchors=[(NODE_START, NODE_START + offset, 1000, "round-trip")])
        node.packet(*(node.send(NODE_START + time) for time in (MS, MS, 2 * MS)))
        node.packet(node.send(NODE_START + 3 * MS), discarded=4)
        node.packet(node.send(NODE_START + MS), vcpu=1)
        load(server, write_recording(tmp_path / name, None, node), tables=["events"])
    rows = server.ask("SELECT event, count() AS n FROM xentrail.events GROUP BY event ORDER BY n")
    assert rows == [{"event": "lost", "n": 1}, {"event": "kprobe.tcp_sendmsg", "n": 5}]


def test_tables_of_version_1_refuse_new_rows_and_can_be_copied(server, hosts):
    load(server, *hosts)
    queries = ["starved", "neighbours", "exit-storms"]
    before = read_all(server), [ask(server, name) for name in queries]
    for table, columns in VERSION_1.items():
        names = ", ".join(column.split()[0] for column in columns.split(","))
        serial = "serial" if table == "events" else "rowNumberInAllBlocks()"
        server.client("-n", given=f"""
            CREATE TABLE xentrail.{table}_v1 (day Date, host String, recording UInt64,
                serial UInt64, {columns})
            ENGINE = ReplacingMergeTree() PARTITION BY toYYYYMM(day) ORDER BY (recording, serial);
            INSERT INTO xentrail.{table}_v1
                SELECT day, host, recording, {serial}, {names} FROM xentrail.{table};
            DROP TABLE xentrail.{table}; DROP TABLE xentrail.{table}_v2;
            CREATE VIEW xentrail.{table} AS SELECT * FROM xentrail.{table}_v1 FINAL;""".encode())
        with pytest.raises(LabError):
            server.client("-q", f"INSERT INTO xentrail.{table}_v1 FORMAT RowBinary",
                          given=run("export", "--clickhouse", "--table", table, *hosts))
    assert (read_all(server), [ask(server, name) for name in queries]) == before
    server.client("-n", given=run("export", "--clickhouse", "--table", "schema"))
    for _ in range(2):
        server.client("-n", given=(PROJECT / "docs/clickhouse/upgrade-v1.sql").read_bytes())
    assert (read_all(server), [ask(server, name) for name in queries]) == before


def test_the_queries_find_what_was_planted(server, hosts):
    load(server, *hosts)
    assert ask(server, "starved") == [{
        "guest": "w", "name": "web", "hosts": ["a", "b"], "waited_ns": 800 * MS,
        "ran_ns": 200 * MS, "waited_share": 0.8, "worst_wait_ns": 500 * MS}]
    assert [(row["guest"], row["blamed_ns"]) for row in ask(server, "neighbours")] == [
        ("hog-b", 500 * MS), ("hog-a", 300 * MS)]
    assert [(row["uuid"], row["began"], row["exits"], row["commonest_reason"],
             row["of_that_reason"]) for row in ask(server, "exit-storms")] == [
        ("hog-b", "2025-01-01 00:00:00", 500, "ioio", 375),
        ("hog-a", "2025-01-01 00:00:00", 300, "ioio", 225)]
