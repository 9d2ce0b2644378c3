"""Reading a recording: nodes' events on Xen's timeline."""

import csv
import io
import shutil

import pytest

from programs import ENDED, xentrail
from recordings import (MS, SECOND, SEND, START, US, WEB_UUID, Node, capture, raw_event, turns,
                        write_recording)
from stream import loss, window

XEN = capture(turns(0, (1, 0, 0, 10 * MS), (2, 0, 20 * MS, 30 * MS)),
              turns(1, (1, 1, 1 * MS, 5 * MS), (1, 0, 40 * MS, 100 * MS)))


def at(ms):
    return START + int(ms * MS)


def web_and_db():
    web, db = Node(), Node("db", 2)
    web.packet(web.send(at(2), 50), web.send(at(15), 150), web.send(at(41), 250))
    web.packet(web.send(at(3), 350), vcpu=1)
    db.packet(db.send(at(25), 450))
    return web, db


@pytest.fixture
def out(tmp_path):
    return write_recording(tmp_path / "out", XEN, *web_and_db())


def dump(*arguments):
    run = xentrail("dump", "--json", *arguments)
    run.nodes = [event for event in run.json_lines if event["node"]]
    run.sizes = [event["fields"].get("size") for event in run.nodes]
    run.losses = [(event["fields"]["count"], int(event["fields"]["first_tsc"]), int(event["tsc"]))
                  for event in run.nodes if event["event"] == "lost"]
    return run


def node_facts(folder):
    return xentrail("info", "--json", folder).json["nodes"]


def test_events_are_on_xens_host_with_the_cpu_that_ran_their_vcpu(out):
    run = dump(out)
    assert run.err == ""
    assert [(e["node"], e["domain"], e["vcpu"], e["cpu"], e["time_ns"]) for e in run.nodes] == [
        ("web", 1, 0, 0, 2 * MS), ("web", 1, 1, 1, 3 * MS), ("web", 1, 0, None, 15 * MS),
        ("db", 2, 0, 0, 25 * MS), ("web", 1, 0, 1, 41 * MS)]
    assert run.nodes[0].items() >= {
        "host": "alpha", "domain_name": "web", "domain_uuid": WEB_UUID, "tsc": str(at(2)),
        "event": "kprobe.tcp_sendmsg", "fields": {"tid": 7, "comm": "nginx", "size": 50}}.items()
    times = [event["time_ns"] for event in run.json_lines]
    assert times == sorted(times)
    assert [e for e in run.json_lines if not e["node"]] == dump(out / "xen.trace").json_lines
    assert xentrail("info", "--json", out).json["records"] == len(times)


def test_the_cpu_is_unknown_in_xens_gaps_and_after_its_end(tmp_path):
    web = Node()
    web.packet(*(web.send(at(ms)) for ms in (-5, 1, 25, 55, 70)))
    xen = capture(turns(0, (1, 0, 0, 2 * MS)), window(0, loss(at(20), at(30), 4, 1, 0)),
                  turns(1, (2, 0, 0, 60 * MS)))
    assert [e["cpu"] for e in dump(write_recording(tmp_path, xen, web)).nodes] == [
        None, 0, None, 0, None]


@pytest.mark.parametrize("options, sizes", [
    (["--filter", 'node == "web" && size > 100'], [350, 150, 250]),
    (["--filter", 'domain == "db"'], [450]),
    (["--filter", "cpu == 1"], [350, 250]),
    (["--filter", "cpu == null"], [150]),
    (["--from", "3ms", "--to", "25ms"], [350, 150, 450])])
def test_filters_and_ranges_choose_among_them(out, options, sizes):
    run = dump(out, *options)
    assert (run.sizes, run.err) == (sizes, "")
    assert all(event in dump(out).nodes for event in run.nodes)


def test_a_slip_in_a_nodes_name_gets_a_note(out):
    run = dump(out, "--filter", 'node == "weg"')
    assert run.tags == ["no-such-node"] and '"web"' in run.err


def test_text_and_csv_name_the_node(out):
    chosen = ["--filter", "size == 150", out]
    assert xentrail("dump", *chosen).out.split() == [
        "0.015000000s", "web", "-", "d1v0", "web", "kprobe.tcp_sendmsg", "tid=7", 'comm="nginx"',
        "size=150"]
    [row] = csv.DictReader(io.StringIO(xentrail("dump", "--csv", *chosen).out))
    assert (row["node"], row["cpu"], row["vcpu"]) == ("web", "", "0")


@pytest.mark.parametrize("report", ["runstate", "pcpu", "latency"])
def test_xens_reports_are_those_of_its_capture(tmp_path, report):
    web = Node()
    web.packet(web.send(at(1)), web.send(at(900)), discarded=3)
    out = write_recording(tmp_path, XEN, web)
    assert xentrail("report", report, "--json", out).json == xentrail(
        "report", report, "--json", out / "xen.trace").json


def test_info_shows_each_run_and_what_was_left_out(tmp_path):
    left_out = [{"node": "cache", "tag": "no-agent", "text": "it has no agent"}]
    web = Node(anchors=[(time, START + time, 9 * US, "cpuid-marks") for time in (0, SECOND)])
    web.packet(web.send(0), discarded=2)
    out = write_recording(tmp_path, XEN, web, left_out=left_out, probes=["kprobe:tcp_sendmsg"])
    info = xentrail("info", "--json", out).json
    assert info["nodes"][0].items() >= {
        "name": "web", "domain": 1, "uuid": WEB_UUID, "kernel": "6.1.0", "events": 1,
        "discarded": 2, "overwritten": 0, "ending": "stopped", "is_pulled": True,
        "clock_method": "cpuid-marks", "clock_bound_ns": 9 * US, "anchors": 2}.items()
    assert (info["left_out"], info["lost_records"], info["cpus"]) == (left_out, 2, [0, 1])
    text = " ".join(xentrail("info", out).out.split())
    assert "web 1 6.1.0 1 2 0 stopped cpuid-marks 9.00 us 2" in text
    assert "Left out on cache: it has no agent [no-agent]" in text


def test_one_name_may_have_other_fields_in_another_node(tmp_path):
    web, db = Node(), Node("db", 2, ((SEND[0], "size:u8 port:u16"),))
    web.packet(web.send(at(1), 5))
    db.packet(db.event(at(2), 6, 80))
    run = dump(write_recording(tmp_path, XEN, web, db), "--filter", f'event == "{SEND[0]}"')
    assert [event["fields"] for event in run.nodes] == [
        {"tid": 7, "comm": "nginx", "size": 5}, {"size": 6, "port": 80}]


def test_a_thousand_nodes_share_their_descriptions(tmp_path):
    nodes = [Node(f"g{number}", number + 1) for number in range(1024)]
    for number, node in enumerate(nodes):
        node.packet(node.send(at(1) - number, number))
    run = dump(write_recording(tmp_path, None, *nodes))
    assert run.sizes == list(range(1023, -1, -1))
    assert len({event["id"] for event in run.nodes}) == 1
    assert all(event["domain_name"] == event["node"] for event in run.nodes)


def test_the_longest_events_come_whole(tmp_path):
    web = Node(kinds=(("uprobe.write", "data:bytes"), ("uprobe.say", "text:string")))
    expected = []
    for vcpu in range(3):
        data, text = bytes([vcpu + 1]) * 65533, "xyz"[vcpu] * 65534
        web.packet(*(web.event(at(k), *[[data], [text]][k % 2], kind=k % 2) for k in range(6)),
                   vcpu=vcpu)
        expected.append([{"data": list(data)}, {"text": text}])
    run = dump(write_recording(tmp_path, XEN, web))
    assert [event["fields"] for event in run.nodes] == [
        expected[vcpu][k % 2] for k in range(6) for vcpu in range(3)]


def test_a_recording_needs_neither_xen_nor_events(tmp_path):
    nodes_only = write_recording(tmp_path / "nodes", None, *web_and_db())
    run = dump(nodes_only)
    assert (run.sizes, run.err) == ([50, 350, 150, 450, 250], "")
    assert {(e["host"], e["cpu"]) for e in run.nodes} == {("alpha", None)}
    assert (run.nodes[0]["time_ns"], run.nodes[0]["domain_uuid"]) == (0, WEB_UUID)
    nothing = write_recording(tmp_path / "nothing", b"", Node())
    assert xentrail("info", "--json", nothing).json["records"] == 0
    for folder in nodes_only, nothing:
        for command in (["info"], ["dump"], ["report"], ["report", "threads,clocks"],
                        ["export", "-o", f"{folder}.pftrace"], ["export", "-o", f"{folder}.ctf"]):
            assert xentrail(*command, folder).status == 0


def test_recordings_of_one_boot_share_a_host_and_others_do_not(tmp_path):
    web, db = web_and_db()
    write_recording(tmp_path / "all" / "a", XEN, web)
    write_recording(tmp_path / "all" / "b", None, db)
    run = dump(tmp_path / "all")
    assert (run.sizes, run.err) == ([50, 350, 150, 450, 250], "")
    assert run.nodes[3]["cpu"] == 0
    other = write_recording(tmp_path / "other", None, db, host="beta")
    run = dump(tmp_path / "all" / "a", other)
    assert (run.nodes[3]["host"], run.nodes[3]["cpu"], run.tags) == ("beta", None, ["wall-clocks"])


def test_a_later_version_and_a_broken_manifest_are_refused(tmp_path):
    run = xentrail("info", write_recording(tmp_path, XEN, version=2))
    assert (run.status, run.tags) == (1, ["newer-format"]) and "version 2" in run.err
    (tmp_path / "manifest.json").write_text('{"format": "xentr')
    run = xentrail("info", tmp_path)
    assert (run.status, run.tags) == (1, ["damaged"]) and "manifest.json:1" in run.err


def test_discards_and_missing_packets_are_losses_with_counts(tmp_path):
    web = Node()
    web.packet(web.send(at(1)))
    web.packet(web.send(at(2)), web.send(at(3)), discarded=5)
    web.packet(web.send(at(4)), web.send(at(5)), discarded=5, arrives=False)
    web.packet(web.send(at(6)), discarded=5)
    web.packet(discarded=9, span=(at(7), at(8)))
    out = write_recording(tmp_path, XEN, web)
    run = dump(out)
    assert run.losses == [(5, at(1), at(3)), (2, at(3), at(6)), (4, at(6), at(8))]
    assert run.tags == ["node-losses"]
    assert node_facts(out)[0].items() >= {"events": 4, "discarded": 9, "missing": 2}.items()
    cautions = xentrail("report", "--json", out).json["cautions"]
    assert {"tag": "node-losses", "text": "The node web lost 11 events."} in cautions


def test_what_a_flight_recorder_overwrote_at_its_start_is_no_loss(tmp_path):
    web = Node(overwrites=True, ending="snapshot")
    web.packet(web.send(at(1)), web.send(at(2)), arrives=False).packet(web.send(at(3)))
    out = write_recording(tmp_path / "start", XEN, web)
    assert (dump(out).losses, dump(out).err, node_facts(out)[0]["overwritten"]) == ([], "", 2)
    web.packet(web.send(at(4)), arrives=False).packet(web.send(at(5)))
    out = write_recording(tmp_path / "middle", XEN, web)
    assert (dump(out).losses, node_facts(out)[0]["overwritten"]) == ([(1, at(3), at(5))], 3)


@pytest.mark.parametrize("arrives, whole_until", [(True, 9), (False, 2)])
def test_a_cut_run_that_skipped_a_vcpus_last_packets_has_its_gap_from_there(
        tmp_path, arrives, whole_until):
    web = Node(overwrites=True, ending="destroyed", is_pulled=False)
    web.packet(web.send(at(1)), vcpu=2, arrives=False).packet(web.send(at(2)))
    web.packet(web.send(at(5)), arrives=arrives).packet(web.send(at(9)), vcpu=1)
    assert dump(write_recording(tmp_path, XEN, web)).losses == [(0, at(whole_until), at(100))]


def test_a_cut_run_has_a_gap_up_to_the_next_run_or_the_end(tmp_path):
    first, second = Node(ending="destroyed"), Node(started_tsc=str(at(50)), is_pulled=False)
    first.packet(first.send(at(5)))
    second.packet(second.send(at(60)))
    out = write_recording(tmp_path, XEN, first, second)
    run = dump(out)
    assert run.losses == [(0, at(5), at(50)), (0, at(60), at(100))]
    assert (run.nodes[1]["vcpu"], run.tags) == (None, ["node-cut"] * 2)
    info = xentrail("info", "--json", out).json
    assert (info["lost_records_exact"], info["records"]) == (False, len(run.json_lines))
    assert "node-cut" in [c["tag"] for c in xentrail("report", "--json", out).json["cautions"]]


@pytest.mark.parametrize("cut, sizes, counts", [
    (1, [1, 2, None, None], [1, 0]), (40, [1, None, None], [2, 0]), (100, [1, None], [0])])
def test_a_killed_home_leaves_all_whole_events(tmp_path, cut, sizes, counts):
    web = Node(ending=None, ended_tsc=None, is_pulled=False)
    web.packet(web.send(at(1), 1)).packet(web.send(at(2), 2), web.send(at(3), 3))
    web.streams[0] = web.streams[0][:-cut]
    out = write_recording(tmp_path, XEN[:-len(ENDED) - 6], web, is_complete=False)
    with open(out / "nodes/web/xentrail/anchors", "a") as anchors:
        anchors.write("12 3")
    run = dump(out)
    assert (run.sizes, [count for count, _, _ in run.losses]) == (sizes, counts)
    assert run.tags == ["incomplete", "cut-short", "damaged", "node-cut"]


def test_bad_events_are_counted_and_the_good_ones_kept(tmp_path):
    web = Node()
    web.packet(web.send(at(1), 1), raw_event(9, at(2), b""), raw_event(0, at(2), b"\1" * 30),
               web.send(at(3), 2), web.send(2**64 - 1), web.send(at(2), 3), span=(at(1), at(3)))
    web.packet(web.send(at(4), 4), b"\xff" * 30, span=(at(4), at(5)), count=3)
    web.streams[0] *= 2
    out = write_recording(tmp_path, XEN, web)
    run = dump(out)
    assert run.sizes == [1, 2, 3, None, 4, None] and [n for n, _, _ in run.losses] == [2, 2]
    assert run.tags == [
        "bad-events", "outside-run", "repeated-packets", "time-went-back", "node-losses"]
    assert xentrail("info", "--json", out).json["duration_ns"] == 100 * MS


@pytest.mark.parametrize("name", ["xentrail/node.json", "xentrail/events.xml", "xentrail/anchors",
                                  "stream-0", "xentrail"])
@pytest.mark.parametrize("harm", ["garbage", "absent", "folder"])
def test_one_bad_node_leaves_the_rest(out, name, harm):
    path = out / "nodes" / "db" / name
    shutil.rmtree(path) if path.is_dir() else path.unlink()
    if harm == "garbage":
        path.write_bytes(bytes(range(256)) * 3)
    elif harm == "folder":
        path.mkdir()
    run = dump(out)
    assert [e["fields"]["size"] for e in run.nodes if e["node"] == "web"] == [50, 350, 150, 250]
    assert 450 not in run.sizes and run.tags


def test_a_guest_cannot_speak_for_xen_or_to_the_terminal(tmp_path):
    evil = Node("a\x1b[2Jb", kinds=(("sched.shutdown", "domain:u32 text:string"),),
                kernel="\x1b]0;", ending="\x1b[H")
    evil.packet(evil.event(at(1), 2, "\x1b[2J"))
    out = write_recording(tmp_path, None, evil)
    assert dump(out).nodes[0]["event"] == "node.sched.shutdown"
    assert xentrail("report", "--json", out).json["lifecycle"] == []
    for command in ["dump"], ["info"], ["report"], ["report", "clocks,threads"]:
        run = xentrail(*command, out)
        assert run.status == 0 and "\x1b" not in run.out + run.err


def test_period_times_a_probe_and_minds_only_its_nodes_gaps(tmp_path):
    web, db = Node(), Node("db", 2)
    web.packet(*(web.send(at(10 * beat)) for beat in range(-5, 20)))
    web.packet(web.send(at(300)), discarded=10)
    db.packet(db.send(at(50)), discarded=4)
    run = xentrail("report", "period", "--json", "--filter", 'node == "web" && size > 0',
                   write_recording(tmp_path, XEN, web, db))
    assert run.json.items() >= {"events": 26, "intervals": 24, "intervals_across_gaps": 1,
                                "max_ns": 10 * MS}.items()
