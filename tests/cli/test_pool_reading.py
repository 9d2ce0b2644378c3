"""A pool's folder as one trace."""

import pytest
from pools import MS, member, sounding, write_logbook, write_part
from programs import SAMPLES, xentrail
from recordings import WEB_UUID, turns
from traffic import Talker, tcp, write_traffic

WORK = turns(0, (1, 0, 0, 10 * MS), (2, 0, 20 * MS, 1000 * MS))


@pytest.fixture
def pool(tmp_path):
    for name in "ab":
        write_part(tmp_path / name, WORK)
    return tmp_path


def times(path, host):
    events = xentrail("dump", "--json", path).json_lines
    return [event["time_ns"] for event in events if event["host"] == host]


def bounds(path):
    return [each["pool_bound_ns"] for each in xentrail("info", "--json", path).json["captures"]]


@pytest.mark.parametrize("arches, remedy", [
    (("aarch64", "aarch64"), "Xen on Arm logs no"),
    (("aarch64", "x86_64"), "`-e sched.min,mem` records them"),
    (("x86_64", "aarch64"), "`-e sched.min,mem` records them")])
def test_the_advice_for_arm_needs_every_host_to_be_one(tmp_path, arches, remedy):
    for name, arch in zip("ab", arches):
        write_part(tmp_path / name, WORK, arch=arch)
    assert remedy in xentrail("report", "memory", write_logbook(
        tmp_path, member("a"), member("b"))).err


def test_soundings_place_the_hosts_whatever_their_wall_clocks_say(pool):
    write_logbook(pool, member("a", 7 * MS, 3000), member("b", 0, 5000))
    assert (times(pool, "a")[0], times(pool, "b")[0]) == (7 * MS, 0)
    assert bounds(pool) == [3000, 5000]
    run = xentrail("info", pool)
    assert "aligned to within 8.00 us [host-clocks]" in run.err and "wall-clocks" not in run.tags
    assert "5.00 us from the pool's clock" in run.out


@pytest.mark.parametrize("has_offset, bound", [(True, 1000), (False, None)])
def test_a_dom0_with_a_counter_of_its_own_needs_its_offset_measured(tmp_path, has_offset, bound):
    write_part(tmp_path / "a", WORK)
    write_part(tmp_path / "b", WORK, has_tsc=False)
    write_logbook(tmp_path, member("a"), member("b", has_offset=has_offset))
    assert bounds(tmp_path) == [1000, bound]


def test_files_that_are_named_within_a_pool_are_placed_too(pool):
    write_logbook(pool, member("a", 7 * MS), member("b"))
    events = xentrail("dump", "--json", "a/xen.trace", "b", cwd=pool).json_lines
    assert next(event for event in events if event["host"] == "a")["time_ns"] == 7 * MS


def test_a_rate_that_the_soundings_disprove_is_corrected(pool):
    slow = [sounding(0, 0), sounding(1000 * MS, 1001 * MS)]
    write_logbook(pool, member("a"), member("b", soundings=slow))
    assert times(pool, "b")[-1] - times(pool, "a")[-1] == pytest.approx(MS, abs=1000)
    assert bounds(pool)[1] < 2000


@pytest.mark.parametrize("soundings, least", [
    ([sounding(0, 0), sounding(500 * MS, 502 * MS), sounding(1000 * MS, 1000 * MS)], MS),
    ([sounding(0, 0)], 200_000)], ids=["a clock that wanders", "no sounding at the end"])
def test_the_bound_grows_with_doubt(pool, soundings, least):
    write_logbook(pool, member("a"), member("b", soundings=soundings))
    assert least <= bounds(pool)[1] < 2 * least


@pytest.mark.parametrize("soundings", [[], [sounding(0, 0), sounding(1000 * MS, 5000 * MS)]])
def test_without_usable_soundings_no_bound_is_claimed(pool, soundings):
    write_logbook(pool, member("a"), member("b", soundings=soundings))
    assert bounds(pool) == [1000, None] and "wall-clocks" in xentrail("info", pool).tags


def test_missing_hosts_are_named_and_snapshots_left_out(pool):
    (pool / "a/xen.trace.snap1").write_bytes((pool / "a/xen.trace").read_bytes())
    write_logbook(pool, member("a"), member("b", tag="host-lost", fault="it broke"),
                  member("c", state="pending"), member("d", state="failed", fault="no \x1b route"))
    run = xentrail("info", "--json", pool)
    assert len(run.json["captures"]) == 2 and "\x1b" not in run.err
    assert run.tags[:3] == ["host-cut", "host-missing", "host-missing"]


@pytest.mark.parametrize("change, tag", [
    ({"version": 2}, "newer-format"), ({"hosts": []}, "bad-manifest"),
    ({"output": "../x"}, "bad-manifest"), ({"hosts": [member("../a")]}, "bad-manifest"),
    ({"hosts": [member("-oProxyCommand=x")]}, "bad-manifest"),
    ({"hosts": [member("a", state="odd")]}, "bad-manifest"),
    ({"hosts": [member("a", soundings=[{}])]}, "bad-manifest"),
    ({"hosts": [member("a", state="failed")]}, "not-a-trace")])
def test_a_damaged_logbook_is_refused(pool, change, tag):
    run = xentrail("info", write_logbook(pool, member("a"), **change))
    assert (run.status, run.tags[-1]) == (1, tag)


def test_hosts_of_one_name_go_by_the_names_that_ssh_knew(tmp_path):
    for name in "ab":
        write_part(tmp_path / name, WORK, host="localhost")
    report = xentrail("report", "runstate", "--json",
                      write_logbook(tmp_path, member("a"), member("b"))).json
    assert sorted((row["host"], row["domain"]) for row in report["domains"]) == [
        ("a", 1), ("a", 2), ("b", 1), ("b", 2)]


def test_why_follows_a_guest_by_its_uuid(tmp_path):
    write_part(tmp_path / "a", turns(0, (7, 0, 9 * MS, 20 * MS), waking=5 * MS), domain=7,
               created="2025-01-01T00:00:01Z")
    write_part(tmp_path / "b", turns(0, (1, 0, 3 * MS, 20 * MS), waking=2 * MS),
               name="web--migratedaway")
    write_logbook(tmp_path, member("a", 20 * MS), member("b"))
    alone = [xentrail("why", "--json", name, tmp_path).json for name in ("b/1", "a/7")]
    assert xentrail("why", "--json", WEB_UUID, tmp_path).json_lines == alone
    text = xentrail("why", WEB_UUID, tmp_path).out
    assert [line for line in text.splitlines() if "==" in line] == ["== On b", "== On a"]
    by_name = xentrail("why", "--json", "web", tmp_path)
    assert by_name.json == alone[1] and "migrated" in by_name.tags
    assert xentrail("why", "db", tmp_path).tags[-1] == "several-hosts"


@pytest.mark.parametrize("boots, begins_ms, web, has_migrated", [
    ("ab", 1000, {}, True),
    ("ab", 100, {"shutdown": "suspend"}, True),
    ("ab", 100, {}, False),
    ("aa", 1000, {}, False)])
def test_a_copy_of_a_guest_and_a_host_under_two_names_are_no_migration(
        tmp_path, boots, begins_ms, web, has_migrated):
    work = turns(0, (1, 0, 0, 900 * MS))
    write_part(tmp_path / "a", work, boot=boots[0], **web)
    write_part(tmp_path / "b", work, boot=boots[1])
    write_logbook(tmp_path, member("a"), member("b", begins_ms * MS))
    answers = xentrail("why", "--json", WEB_UUID, tmp_path).json_lines
    assert [each["verdict"] for each in answers] == 2 * ["restarted" if has_migrated else "served"]


def test_sockets_link_across_hosts_within_the_bound(tmp_path):
    web, db = Talker("web", 1), Talker("db", 2)
    client, server = tcp(web, db)
    client.send(50 * MS)
    server.receive(12 * MS)
    write_traffic(tmp_path / "a/recording", web, host="a")
    write_traffic(tmp_path / "b/recording", db, host="b")

    def find_link(bound):
        write_logbook(tmp_path, member("a", 0, bound), member("b", 40 * MS, bound),
                      output="recording")
        return xentrail("flows", "--json", tmp_path).json["slowest"][0]

    narrow, wide = find_link(1000), find_link(31_000)
    assert narrow["latency_ns"] == pytest.approx(2 * MS, abs=MS / 10)
    assert wide["clock_bound_ns"] - narrow["clock_bound_ns"] == 60_000
    assert "a/web:client[7]" in xentrail("flows", tmp_path).out


def test_the_sample_of_version_1_opens():
    run = xentrail("report", "runstate", "--json", SAMPLES / "pool-v1")
    assert {row["host"] for row in run.json["domains"]} == {"alpha", "beta"}
    assert "host-clocks" in run.tags
