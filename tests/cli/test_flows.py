"""`xentrail flows`, `sender` and `receiver`; and sockets in `info` and in Perfetto's trace."""

import shlex
import subprocess

import pytest

from programs import BUILD, SAMPLES, xentrail
from protobuf import read_arrows
from recordings import MS, SECOND, START, US
from test_export_perfetto import Trace
from traffic import Talker, tcp, udp, write_traffic

STACK = [(0x401000, "ask_db", "app.c", 41), (0x7F0000001234, "", "", 0)]


@pytest.fixture
def tiers(tmp_path):
    """Two requests, 10 ms apart. For each, web asks db twice. The second reply is slow."""
    home, web, db = Talker("dom0", 0), Talker("web", 1), Talker("db", 2)
    curl, front = tcp(home, web, (100, 2000))
    back, store = tcp(web, db, (30000, 400000), (40001, 5432))
    curl.comm, front.comm, store.comm = "curl", "nginx", "postgres"
    back = back.used_by(comm="nginx", pid=9, stack=STACK)
    legs = [(curl, front), (back, store), (store, back), (back, store), (store, back),
            (front, curl)]
    for request in range(2):
        for number, (sender, receiver) in enumerate(legs):
            time = (10 * request + number) * MS
            sender.send(time, 100 + number, payload=b"GET\x1b\0" * (number == 1))
            receiver.receive(time + (700 if (request, number) == (1, 5) else 100) * US,
                             100 + number)
    db.note(11 * MS + 500 * US, "bad query", pid=9)
    return write_traffic(tmp_path / "out", home, web, db)


def events(answer):
    return [(step["from"]["event"], *(other["event"] for other in step["others"]))
            for step in answer["steps"]]


def follow(command):
    words = shlex.split(command)
    assert words[0] == "xentrail"
    return xentrail(*words[1:], "--json").json


def test_flows_sums_processes_and_connections(tiers):
    flows = xentrail("flows", "--json", "--top", "2", tiers).json
    assert (flows["messages"], flows["bytes"], flows["early_receives"]) == (12, 1230, 0)
    assert flows["unlinked_sends"] == {"count": 0, "bytes": 0, "reasons": {}}
    assert abs(flows["median_latency_ns"] - 100 * US) < 2 * US
    assert [(each["node"], each["comm"], each["sends"], each["received_bytes"])
            for each in flows["processes"]] == [
        ("db", "postgres", 4, 408), ("dom0", "curl", 2, 210), ("web", "nginx", 6, 612)]
    reply, = [each for each in flows["connections"] if each["to"]["comm"] == "curl"]
    assert (reply["from"]["address"], reply["messages"], reply["bytes"]) == ("10.0.0.1:80", 2, 210)
    assert (reply["mean_latency_ns"], reply["worst_latency_ns"]) == (400 * US, 700 * US)
    assert [each["latency_ns"] for each in flows["slowest"]] == [700 * US, 100 * US]


def test_flows_as_text_names_the_slowest_by_its_events(tiers):
    lines = xentrail("flows", "--top", "1", tiers).out.splitlines()
    assert lines[2].split() == "Messages 12 with 1.2 KiB; 0 inferred".split()
    assert "and 3 more connections; --top shows them" in lines
    assert xentrail("flows", "--top", "0", tiers).out == xentrail("flows", "--top", "99", tiers).out
    assert lines[-1].split() == ["700.00", "us", "105", "web:nginx[9]", "dom0:curl[7]",
                                 "web@0.015000000", "dom0@0.015700000"]
    assert xentrail("flows", "--messages", tiers).out.splitlines()[0] == (
        "dom0@0.000000000 dom0:curl[7] > web@0.000100000 web:nginx[9]  bytes=100 latency=100.00 us")


@pytest.mark.parametrize("place", [
    ["--event", "db@0.011100000"], ["--event", "db@0.011100000s"], ["--event", "db@11.5ms"],
    ["--event", "db@0.012"], ["--process", "postgres", "--at", "12ms"],
    ["--process", "db:9", "--at", "0.0111"], ["--filter", 'text == "bad query"']])
def test_every_way_to_name_a_receive_leads_to_its_send(tiers, place):
    answer = xentrail("sender", "--json", *place, tiers).json
    assert events(answer) == [("db@0.011100000", "web@0.011000000")]


def test_the_other_end_has_its_stack_payload_and_neighbours(tiers):
    place = ["--event", "db@0.0111", "--context", "1", tiers]
    send, = xentrail("sender", "--json", *place).json["steps"][0]["others"]
    assert send["stack"] == [
        {"address": "0x401000", "function": "ask_db", "file": "app.c", "line": 41},
        {"address": "0x7f0000001234", "function": None, "file": None, "line": None}]
    assert bytes(send["payload"]) == b"GET\x1b\0"
    assert [each["time_ns"] for each in send["around"]] == [10100 * US, 11 * MS, 12100 * US]
    assert send["link"] == {"bytes": 101, "latency_ns": 100 * US, "clock_bound_ns": 0,
                            "inferred": False, "is_rival": False}
    text = xentrail("sender", *place).out
    assert "    ask_db  app.c:41\n    0x7f0000001234\n" in text and "\x1b" not in text
    assert [line[2] for line in text.splitlines()[-3:]] == [" ", ">", " "]
    assert "  > web@0.011000000  thread 9  write of 101 bytes, tcp " in text


@pytest.mark.parametrize("command, place", [("sender", "db@0.001"), ("receiver", "web@0.0")])
def test_the_neighbours_are_exactly_those_of_dump(tmp_path, command, place):
    web, db = Talker("web", 1), Talker("db", 2)
    client, server = tcp(web, db)
    client.send(MS, 5)
    server.receive(2 * MS, 5)
    kind = ("user.big", "tid:u32 pid:u32 text:string small:u64 big:u64")
    values = ['"\\u0000aa\x9b\u00e9', 2**53 + 1, 2**64 - 1]
    for talker, pid in (web, 7), (db, 9):
        talker.kinds += (kind,)
        talker.said.append((3 * MS, talker.event(START + 3 * MS, pid, pid, *values,
                                                 kind=len(talker.kinds) - 1)))
    out = write_traffic(tmp_path / "out", web, db)
    run = xentrail(command, "--json", "--event", place, out)
    event = run.json["steps"][0]["others"][0]["around"][-1]
    assert [event["fields"][key] for key in ("text", "small", "big")] == values
    assert event in xentrail("dump", "--json", out).json_lines and "\x9b" not in run.out
    assert isinstance(event["time_ns"], int)


def test_receiver_takes_the_most_recent_send(tiers):
    answer = xentrail("receiver", "--json", "--process", "curl", tiers).json
    assert events(answer) == [("dom0@0.010000000", "web@0.010100000")]


def test_follow_walks_a_request_back_to_its_client_and_no_further(tiers):
    answer = xentrail("sender", "--json", "--follow", "--event", "db@0.0131", tiers).json
    assert events(answer) == [("db@0.013100000", "web@0.013000000"),
                              ("web@0.010100000", "dom0@0.010000000")]
    text = xentrail("sender", "--follow", "--event", "db@0.0131", tiers).out
    assert text.count("Before that, in the same thread:") == 1


def test_follow_walks_a_reply_back_and_a_request_on(tiers):
    back = xentrail("sender", "--json", "--follow", "--process", "curl", tiers).json
    assert [step[1] for step in events(back)] == [
        "web@0.015000000", "db@0.014000000", "web@0.013000000", "dom0@0.010000000"]
    on = xentrail("receiver", "--json", "--follow", "--event", "dom0@0", tiers).json
    assert [step[1] for step in events(on)] == [
        "web@0.000100000", "db@0.001100000", "web@0.002100000", "dom0@0.005100000"]


def test_several_places_are_listed_with_commands_that_go_there(tiers):
    place = ["--process", "9", "--at", "2.5ms", tiers]
    choices = xentrail("sender", "--json", *place).json["choices"]
    assert [each["event"] for each in choices] == ["db@0.001100000", "web@0.002100000"]
    assert [events(follow(each["command"]))[0][0] for each in choices] == [
        each["event"] for each in choices]
    assert f"    {choices[0]['command']}\n" in xentrail("sender", *place).out


def test_several_sends_are_listed_even_in_one_nanosecond(tmp_path):
    web, db = Talker("web", 1), Talker("db", 2)
    client, server = tcp(web, db)
    for size in (1, 2):
        client.send(0, size)
    server.receive(5, 7)
    out = write_traffic(tmp_path / "out", web, db)
    step, = xentrail("sender", "--json", "--event", "db@5ns", out).json["steps"]
    assert (step["unlinked_bytes"], step["reason"]) == (4, "not-recorded")
    again = follow(step["others"][0]["command"])["steps"][0]["others"]
    commands = [again[0]["command"], step["others"][1]["command"]]
    assert [[other["bytes"] for other in follow(command)["steps"][0]["others"]]
            for command in commands] == [[1], [2]]
    assert "No link for 4 of its bytes, because the other end was not recorded." in xentrail(
        "sender", "--event", "db@5ns", out).out


def test_an_ambiguous_datagram_lists_its_rivals(tmp_path):
    web, db = Talker("web", 1), Talker("db", 2)
    client, server = udp(web, db)
    client.send(0)
    client.send(100)
    server.receive(200, last_arrived=150)
    out = write_traffic(tmp_path / "out", web, db)
    others = xentrail("sender", "--json", "--process", "server", out).json["steps"][0]["others"]
    assert [(each["time_ns"], each["link"]["inferred"], each["link"]["is_rival"])
            for each in others] == [(0, True, False), (100, True, True)]
    text = xentrail("receiver", "--process", "client", out).out
    assert "possible, but less likely" in text and "dropped on the way" in text


def test_a_command_is_safe_to_paste_whatever_a_node_is_called(tmp_path):
    name = "a'$(touch x) b"
    web, db = Talker(name, 1), Talker("db", 2)
    client, server = tcp(web, db)
    client.comm = "\x1b[2J"
    client.send(0)
    server.receive(5)
    write_traffic(tmp_path / "o ut", web, db)
    answer = xentrail("sender", "--json", "--process", "server", "o ut", cwd=tmp_path).json
    command = answer["steps"][0]["others"][0]["command"]
    done = subprocess.run(f"{shlex.quote(str(BUILD))}/{command}", shell=True, cwd=tmp_path,
                          capture_output=True, text=True, check=True)
    assert f"{name}:\\x1b[2J[7]" in done.stdout and not (tmp_path / "x").exists()
    assert "\x1b" not in xentrail("flows", tmp_path / "o ut").out


@pytest.mark.parametrize("line, status, tag, said", [
    ("", 2, "usage", "say where to begin"),
    ("--event 5", 2, "usage", "names no event"),
    ("--event web@soon", 2, "bad-number", "soon"),
    ("--event web@1#0", 2, "usage", "counts from 1"),
    ("--event web@0 --process a", 2, "usage", "either"),
    ("--event web@0 --at 1", 2, "usage", "--at needs --process"),
    ("--process web:", 2, "usage", "names no process"),
    ("--process 9 --context 1001", 2, "limit", "at most 1000"),
    ("--event wab@0", 1, "no-such-node", 'did you mean "web"'),
    ("--event web@1ns", 1, "no-such-event", "--process and --at"),
    ("--event dom0@0", 1, "no-such-end", "no receive before it"),
    ("--process ngnix", 1, "no-such-process", 'did you mean "nginx"'),
    ("--process curl --at 1ms", 1, "no-such-process", "by that time"),
    ("--process curl --other db@0", 1, "no-such-end", "--other"),
    ("--filter bytes>1000", 1, "no-such-event", "filter"),
])
def test_a_place_that_is_not_there_is_explained(tiers, line, status, tag, said):
    run = xentrail("sender", *line.split(), tiers)
    assert (run.status, run.tags, run.out) == (status, [tag], "") and said in run.err


def test_a_trace_without_sockets_says_how_to_record_them():
    for command in (["flows"], ["receiver", "--process", "1"]):
        run = xentrail(*command, SAMPLES / "capture-v1.trace.zst")
        assert (run.status, run.tags) == (1, ["no-sockets"])
    assert "sockets" not in xentrail("info", "--json", SAMPLES / "recording-v1").json


def test_info_reports_a_receive_before_its_send_only_beyond_the_bound(tmp_path):
    anchors = [(time, time, 50, "round-trip") for time in (START, START + SECOND)]
    web, db = Talker("web", 1), Talker("db", 2, anchors=anchors)
    client, server = tcp(web, db)
    web.note(0, "start")
    for time, early, took in ((1000, 40, 0), (2000, 500, 500), (3000, 500, 0)):
        client.send(time, took=took)
        server.receive(time - early)
    out = write_traffic(tmp_path / "out", web, db)
    run = xentrail("info", "--json", out)
    sockets = run.json["sockets"]
    assert (sockets["messages"], sockets["early_receives"]) == (3, 1)
    assert (sockets["earliest"][0]["latency_ns"], run.tags) == (-500, ["receive-before-send"])
    assert "db@0.000002500" in xentrail("info", out).out


def test_each_message_is_an_arrow_in_perfetto(tiers):
    arrows = read_arrows(xentrail("export", "--perfetto", tiers).raw_out)
    assert sorted(end - start for start, end in arrows) == [100 * US] * 11 + [700 * US]
    messages = [each for each in Trace(tiers).instants["alpha/d2 db/d2v0 events"]
                if each[0] == "message"]
    assert messages[0] == ("message", 1100 * US, {"comm": "postgres", "pid": 9, "bytes": 101})
