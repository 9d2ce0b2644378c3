"""Files that go or change, before they are read or meanwhile. A part never passes for the whole."""

import gzip
import os
import shutil
import subprocess

import pytest
from pools import member, sounding, write_logbook, write_part
from programs import BUILD, SAMPLES, compressed, xentrail
from recordings import KHZ, MS, SECOND, START, Node, capture, turns, write_recording
from stream import item, record, window

WORK = turns(0, (1, 0, 0, 10 * MS), (2, 0, 20 * MS, 1000 * MS))
EVENTS = 40_000


def ticks(value=0):
    return capture(*(window(0, *(record(0x2800E, START + at + i, value, 0) for i in range(100)))
                     for at in range(0, EVENTS, 100)))


def chatter(size=1):
    web = Node()
    for at in range(0, EVENTS, 100):
        web.packet(*(web.send(START + at + i, size) for i in range(100)))
    return web


def dump_around(change, *arguments):
    """Make the change once the first line is out. Returns the status, the lines and stderr."""
    with subprocess.Popen([BUILD / "xentrail", *arguments], stdout=subprocess.PIPE,
                          stderr=subprocess.PIPE, text=True) as dump:
        lines = [dump.stdout.readline()]
        change()
        lines += dump.stdout.readlines()
        return dump.wait(), lines, dump.stderr.read()


def replace(path, data):
    path.with_name("new").write_bytes(data)
    path.with_name("new").rename(path)


def append(path, data):
    with path.open("ab") as file:
        file.write(data)


CHANGES = {
    "moved": lambda path, other: path.rename(path.with_name("moved")),
    "its folder moved": lambda path, other: path.parent.rename(path.parent.with_name("moved")),
    "removed": lambda path, other: path.unlink(),
    "replaced": replace,
    "cut": lambda path, other: os.truncate(path, len(other) // 2),
    "written over": lambda path, other: path.write_bytes(other),
    "written over with more": lambda path, other: path.write_bytes(other + other),
    "grown": lambda path, other: append(path, other[:50]),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_stream_that_changes_while_it_is_read_fails(tmp_path, change):
    folder = write_recording(tmp_path / "rec", None, chatter())
    status, lines, err = dump_around(
        lambda: CHANGES[change](folder / "nodes/web/stream-0", chatter(2).streams[0]),
        "dump", folder)
    if change == "grown":
        assert (status, len(lines), err) == (0, EVENTS, "")
    else:
        assert status == 1 and "stream-0 was changed, moved or removed" in err
    assert not any("size=2" in line for line in lines)


@pytest.mark.parametrize("command", [["dump"], ["format", "defs"]])
@pytest.mark.parametrize("change", CHANGES)
def test_a_capture_that_changes_while_it_is_read_is_whole_or_fails(tmp_path, monkeypatch, command,
                                                                   change):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "defs").write_text("0x2800e %(tsc)d has the value %(1)d\n")
    (tmp_path / "case").mkdir()
    (tmp_path / "case/t").write_bytes(ticks())
    whole = xentrail(*command, "case/t").out
    status, lines, err = dump_around(lambda: CHANGES[change](tmp_path / "case/t", ticks(7)),
                                     *command, "case/t")
    if change in ("cut", "written over", "written over with more"):
        assert status == 1 and err.endswith("[changed]\n")
    else:
        assert (status, "".join(lines)) == (0, whole)


def fingerprint(data):
    value = 0xCBF29CE484222325
    for byte in data[:4096] + data[-4096:]:
        value = (value ^ byte) * 0x100000001B3 % 2**64
    return str(value)


def write_listed(folder, xen):
    nodes = [Node(), Node("db", 2, started_tsc=str(START + 1))]
    for node in nodes:
        node.packet(node.send(START + MS))
    return write_recording(
        folder, xen, *nodes, runs={"web": str(START), "db": str(START + 1)},
        capture={"bytes": len(xen), "fingerprint": fingerprint(xen),
                 "is_compressed": xen[:4] != capture()[:4]})


def faults(folder):
    """The tags of what is left out. Each has a note, and the totals own up to it."""
    run = xentrail("info", "--json", folder)
    tags = [each["tag"] for each in run.json["left_out"]]
    assert run.json["is_complete"] == run.json["lost_records_exact"] == (not tags)
    assert set(tags) <= set(run.tags) and set(tags) <= set(xentrail("dump", folder).tags)
    return tags


def begun(at, host="alpha", **clock):
    return window(0, item(kind="host", name=host, cpu_khz=KHZ, **clock or {"tsc": str(at)})) + WORK


@pytest.mark.parametrize("xen, tag", [
    (None, "missing-capture"), (b"", "missing-capture"), (b"text", "missing-capture"),
    (begun(START, "beta"), "foreign-capture"), (begun(START - SECOND), "foreign-capture"),
    (begun(START + 11 * SECOND), "foreign-capture"),
    (begun(0, time="2025-01-01T00:00:11Z"), "foreign-capture"), (WORK, "changed-capture")],
    ids=["removed", "emptied", "text", "another host's", "earlier", "later", "later, by the wall",
         "a stock one"])
@pytest.mark.parametrize("is_listed", [False, True])
def test_a_recording_whose_capture_is_gone_or_anothers_says_so(tmp_path, is_listed, xen, tag):
    if is_listed:
        write_listed(tmp_path, capture(WORK))
    else:
        write_recording(tmp_path, capture(WORK), Node())
    assert faults(tmp_path) == []
    (tmp_path / "xen.trace").unlink()
    if xen is not None:
        (tmp_path / "xen.trace").write_bytes(xen)
    assert faults(tmp_path) == [tag]
    assert ("sched.runstate" in xentrail("dump", tmp_path).out) == (tag == "changed-capture")


@pytest.mark.parametrize("pack", [bytes, compressed])
def test_another_snapshot_of_the_same_session_is_told_by_its_fingerprint(tmp_path, pack):
    write_listed(tmp_path, pack(ticks()))
    assert faults(tmp_path) == []
    (tmp_path / "xen.trace").write_bytes(pack(ticks(7)))
    assert faults(tmp_path) == ["changed-capture"]


@pytest.mark.parametrize("pack, name, packed", [
    (bytes, "xen.trace.gz", gzip.compress), (bytes, "xen.trace", compressed),
    (compressed, "xen.trace", bytes), (compressed, "xen.trace.gz", gzip.compress)])
def test_a_listed_capture_may_be_packed_anew(tmp_path, pack, name, packed):
    write_listed(tmp_path, pack(ticks()))
    (tmp_path / "xen.trace").unlink()
    (tmp_path / name).write_bytes(packed(ticks()))
    assert faults(tmp_path) == []
    assert xentrail("info", "--json", tmp_path).json["records"] == EVENTS + 2


def test_a_listed_node_is_missed_and_one_from_elsewhere_left_out(tmp_path):
    nodes = write_listed(tmp_path, capture(WORK)) / "nodes"
    (nodes / "db").rename(nodes / "database")
    assert faults(tmp_path) == []
    shutil.rmtree(nodes / "database")
    assert faults(tmp_path) == ["missing-node"]
    assert xentrail("info", "--json", tmp_path).json["xen_lost_records_exact"]
    Node("db", 2, started_tsc=str(START - SECOND)).write(nodes / "db")
    assert faults(tmp_path) == ["foreign-node", "missing-node"]
    assert [node["name"] for node in xentrail("info", "--json", tmp_path).json["nodes"]] == ["web"]


@pytest.mark.parametrize("gone, tag", [
    ("xen.trace", "missing-capture"), ("nodes/db", "missing-node"), ("nodes", "missing-node"),
    ("nodes/web/stream-1", "changed-node"), ("nodes/db/xentrail/anchors", "changed-node"),
    ("nodes/web/xentrail", "bad-node"), ("manifest.json", "missing-manifest")])
def test_a_recording_of_version_1_is_checked_as_far_as_it_can_be(tmp_path, gone, tag):
    copy = shutil.copytree(SAMPLES / "recording-v1", tmp_path / "copy")
    assert faults(copy) == []
    (copy / gone).rename(tmp_path / "gone")
    assert faults(copy) == [tag]


def flight_recorder(first=3, last=7, **facts):
    """Its oldest packets are overwritten, and its newest is in stream 1."""
    web = Node(overwrites=True, **facts)
    for number in range(last + 1):
        web.packet(web.send(START + number * MS), vcpu=number % 2, arrives=number >= first)
    return web


def write_pulled(folder, web):
    streams = {f"stream-{number}": {"bytes": len(data), "fingerprint": fingerprint(data)}
               for number, data in web.streams.items()}
    return write_recording(folder, capture(WORK), web, runs={"web": str(START)}, pulled={
        "web": {"ended_tsc": web.facts["ended_tsc"], "streams": streams}})


PACKET_BYTES = len(flight_recorder(0, 0).streams[0])
LOSSES = {
    "all streams": lambda web: [path.unlink() for path in web.glob("stream-*")],
    "the last stream": lambda web: (web / "stream-1").unlink(),
    "the last packet": lambda web: os.truncate(web / "stream-1", 2 * PACKET_BYTES),
    "half a packet": lambda web: os.truncate(web / "stream-0", PACKET_BYTES + 80),
    "anchors": lambda web: (web / "xentrail/anchors").unlink(),
    "emptied anchors": lambda web: os.truncate(web / "xentrail/anchors", 0),
    "classes": lambda web: (web / "xentrail/events.xml").unlink(),
}
LOSSES_ONLY_A_LIST_SHOWS = {
    "an earlier stream": lambda web: (web / "stream-0").unlink(),
    "an earlier packet": lambda web: os.truncate(web / "stream-0", PACKET_BYTES),
    "another snapshot's stream":
        lambda web: (web / "stream-0").write_bytes(flight_recorder(1, 5).streams[0]),
}


@pytest.mark.parametrize("loss", {**LOSSES, **LOSSES_ONLY_A_LIST_SHOWS})
def test_a_flight_recorders_node_that_lacks_a_file_or_its_end_says_so(tmp_path, loss):
    folders = [write_pulled(tmp_path / "listed", flight_recorder())]
    if loss in LOSSES:
        folders.append(write_recording(tmp_path / "old", capture(WORK), flight_recorder()))
    for folder in folders:
        assert faults(folder) == []
        {**LOSSES, **LOSSES_ONLY_A_LIST_SHOWS}[loss](folder / "nodes/web")
        assert faults(folder) == ["changed-node"]


def test_packets_that_the_node_itself_lost_are_not_blamed_on_the_copy(tmp_path):
    web = Node()
    web.packet(web.send(START)).packet(web.send(START + MS), arrives=False)
    run = xentrail("info", "--json", write_pulled(tmp_path, web))
    assert (run.tags, run.json["lost_records_exact"]) == (["damaged"], False)


@pytest.mark.parametrize("name", ["stream-0 (1)", "stream-0.bak", "stream-00", "stream-7"])
def test_a_copy_of_a_stream_doubles_no_events(tmp_path, name):
    for folder in (write_pulled(tmp_path / "listed", flight_recorder()),
                   shutil.copytree(SAMPLES / "recording-v1", tmp_path / "old")):
        whole = xentrail("dump", folder)
        shutil.copy(folder / "nodes/web/stream-0", folder / "nodes/web" / name)
        run = xentrail("dump", folder)
        assert (run.out, run.tags) == (whole.out, ["passed-over", *whole.tags])
        assert faults(folder) == []


def test_a_copy_of_a_nodes_folder_doubles_no_events(tmp_path):
    copy = shutil.copytree(SAMPLES / "recording-v1", tmp_path / "copy")
    whole = xentrail("dump", copy)
    shutil.copytree(copy / "nodes/web", copy / "nodes/web (1)")
    run = xentrail("dump", copy)
    assert (run.out, run.tags) == (whole.out, ["passed-over", *whole.tags])


def test_a_node_from_another_snapshot_of_the_same_session_is_left_out(tmp_path):
    write_pulled(tmp_path, flight_recorder())
    shutil.rmtree(tmp_path / "nodes/web")
    flight_recorder(5, 9, ended_tsc=str(START + 11 * SECOND)).write(tmp_path / "nodes/web")
    assert faults(tmp_path) == ["foreign-node", "missing-node"]


@pytest.mark.parametrize("files", ["**/*", "nodes/**/*", "**/events.xml", "**/stream-*"])
def test_a_recording_whose_files_were_compressed_names_the_cause(tmp_path, files):
    copy = shutil.copytree(SAMPLES / "recording-v1", tmp_path / "copy")
    subprocess.run(["gzip", *(path for path in copy.glob(files) if path.is_file())], check=True)
    err = xentrail("info", copy).err
    assert "compressed" in err.splitlines()[0] and "No such file" not in err
    assert faults(copy)


def test_without_its_manifest_a_recording_has_the_same_events(tmp_path):
    copy = shutil.copytree(SAMPLES / "recording-v1", tmp_path / "copy")
    whole = xentrail("dump", copy).out
    (copy / "manifest.json").unlink()
    assert xentrail("dump", copy).out == whole
    (copy / "xen.trace").write_bytes(WORK)
    run = xentrail("dump", copy)
    assert (run.status, run.tags) == (1, ["missing-manifest", "damaged"])


def test_a_later_run_shows_that_an_earlier_one_is_gone(tmp_path):
    write_recording(tmp_path, None, Node(), Node(run="r2"), probes=["1:kprobe:f", "w*:kprobe:f"])
    assert faults(tmp_path) == []
    shutil.rmtree(tmp_path / "nodes/web")
    assert faults(tmp_path) == ["missing-node"]


def test_a_pools_host_need_have_no_node():
    assert faults(SAMPLES / "pool-v1") == []


@pytest.fixture
def pool(tmp_path):
    for name in "ab":
        write_part(tmp_path / "pool" / name, WORK)
    return write_logbook(tmp_path / "pool", member("a"), member("b"))


@pytest.mark.parametrize("gone, to", [("b", "../gone"), ("b/xen.trace", "../gone"),
                                      ("b/xen.trace", "b/xen.trace.snap1")])
def test_a_pool_that_has_lost_a_host_reads_the_rest_and_says_so(pool, gone, to):
    assert xentrail("info", "--json", pool).json["lost_records_exact"]
    (pool / gone).rename(pool / to)
    run = xentrail("info", "--json", pool)
    assert run.tags[0] == "host-missing" and not run.json["lost_records_exact"]
    assert run.json["host"]["name"] == "a" and "captures" not in run.json


@pytest.mark.parametrize("name", ["xen.trace.gz", "xen.trace.0001.gz"])
def test_a_pools_capture_may_be_compressed(pool, name):
    whole = xentrail("dump", pool)
    (pool / "b" / name).write_bytes(gzip.compress((pool / "b/xen.trace").read_bytes()))
    (pool / "b/xen.trace").unlink()
    run = xentrail("dump", pool)
    assert (run.tags, run.out) == (whole.tags, whole.out)


@pytest.mark.parametrize("cycles", [-3 * SECOND, SECOND])
def test_a_capture_from_elsewhere_is_not_placed_by_a_pools_soundings(pool, cycles):
    write_logbook(pool, member("a"), member("b", soundings=[
        sounding(cycles, 0), sounding(cycles + SECOND, SECOND)]))
    run = xentrail("info", "--json", pool)
    assert "foreign-capture" in run.tags and not run.json["lost_records_exact"]
    assert [each["pool_bound_ns"] for each in run.json["captures"]] == [1000, None]


def test_a_pools_recordings_are_checked_too(tmp_path):
    copy = shutil.copytree(SAMPLES / "pool-v1", tmp_path / "copy")
    shutil.copy(copy / "alpha/recording/xen.trace", copy / "beta/recording")
    assert faults(copy) == ["foreign-capture"]
