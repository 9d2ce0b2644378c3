"""The export and the queries in a real ClickHouse, on hosts whose answers are known."""

import json
import subprocess

import pytest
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


def load(server, *words):
    for table in "events", "runstates":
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
        server.client("-q", f"OPTIMIZE TABLE xentrail.{table}_v1 FINAL")
    assert count(server, "_v1") == once == [814, 8]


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
