"""Requests and their replies, on made-up recordings. Times here are in ms."""

import random

import pytest

from chatter import write_chatter
from programs import BUILD, xentrail
from recordings import MS, SECOND, START
from test_explain import DB, WEB, Xen, ns, talker
from traffic import PEEK, tcp, udp, unix, write_traffic

END = str(START + 100 * SECOND)


@pytest.fixture
def web():
    return talker("web", WEB, ended_tsc=END)


@pytest.fixture
def db():
    return talker("db", DB, ended_tsc=END)


def ask(ends, at, server_ms=1, payload=b""):
    """Each way takes 1 ms."""
    client, server = ends
    client.send(ns(at), payload=payload)
    server.receive(ns(at + 1), payload=payload)
    server.send(ns(at + 1 + server_ms))
    client.receive(ns(at + 2 + server_ms))


def flows(folder, *options):
    return xentrail("flows", "--json", *options, folder).json


def ranked(folder, *options):
    return [(each["response_ns"] / MS, *each["doubts"])
            for each in flows(folder, *options)["slowest_requests"]]


def explain(folder, *options):
    answer = xentrail("explain", "--json", *options, folder).json
    for key in "legs", "parts":
        assert sum(each["duration_ns"] for each in answer[key]) == answer["response_ns"]
    answer["trip"] = [(leg["leg"], leg["duration_ns"] / MS) for leg in answer["legs"]]
    answer["tags"] = {caution["tag"] for caution in answer["cautions"]}
    return answer


@pytest.mark.parametrize("protocol", ["tcp", "unix"])
def test_a_slow_server_is_first_and_idle_time_is_in_no_request(tmp_path, web, db, protocol):
    ends = tcp(web, db) if protocol == "tcp" else unix(db)
    for at, server_ms in (10, 1), (20, 2000), (60_000, 3):
        ask(ends, at, server_ms)
    out = write_traffic(tmp_path, web, db)
    assert ranked(out) == [(2002,), (5,), (3,)]
    assert "worst 2.00 s\n" in xentrail("flows", out).out
    assert explain(out)["trip"] == [("request", 1), ("server", 2000), ("reply", 1)]
    assert explain(out, "--from", "50s")["response_ns"] == 5 * MS
    assert xentrail("explain", "--message", "--json", out).json["latency_ns"] == MS


def test_a_server_that_waited_for_a_cpu_is_said_to_have(tmp_path, web, db):
    ask(tcp(web, db), 10, 500)
    xen = Xen().vcpu(DB, "5 run, 20 wait, 420 run, 600 sleep")
    assert explain(write_traffic(tmp_path, web, db, xen=xen.capture()))["verdict"].startswith(
        "The request took 502.00 ms, and 500.00 ms of that was in db:server[9], between reading "
        "it and replying. For 400.00 ms of it, it waited for a physical CPU")


def test_a_slow_way_back_is_not_put_down_to_the_server(tmp_path, web, db):
    client, server = tcp(web, db)
    client.send(ns(10))
    server.receive(ns(11))
    server.send(ns(12))
    server.send(ns(15))
    client.receive(ns(13), flags=PEEK)
    client.receive(ns(14))
    client.receive(ns(300))
    answer = explain(write_traffic(tmp_path, web, db))
    assert answer["trip"] == [("request", 1), ("server", 1), ("replying", 3), ("reply", 285)]
    assert "on the way back" in answer["verdict"] and answer["first_reply_ns"] == 4 * MS


def test_one_side_is_enough(tmp_path, web, db):
    ask(tcp(web, db), 10, 500)
    client = explain(write_traffic(tmp_path / "web", web))
    assert (client["timed_at"], client["trip"]) == ("client", [("away", 502)])
    assert "no-server" in client["tags"] and "does not show" in client["verdict"]
    server = explain(write_traffic(tmp_path / "db", db))
    assert (server["timed_at"], server["trip"]) == ("server", [("server", 500)])
    assert "no-client" in server["tags"]


def test_a_server_alone_counts_the_time_for_which_a_request_lay_unread(tmp_path, web, db):
    _, server = tcp(web, db)
    server.receive(ns(500), first_arrived=ns(400), last_arrived=ns(400))
    server.send(ns(501))
    assert explain(write_traffic(tmp_path, db))["trip"] == [("unread", 400), ("server", 1)]


@pytest.mark.parametrize("recorded, response_ms", [("web db", 3), ("web", 3), ("db", 1)])
def test_a_greeting_is_no_request(tmp_path, web, db, recorded, response_ms):
    client, server = tcp(web, db, ports=(40000, 3306))
    server.send(ns(1))
    client.receive(ns(2))
    ask((client, server), 5000)
    nodes = [{"web": web, "db": db}[name] for name in recorded.split()]
    assert ranked(write_traffic(tmp_path, *nodes)) == [(response_ms,)]


def test_what_arrived_before_a_request_is_not_its_reply(tmp_path, web, db):
    client, _ = tcp(web, db)
    client.send(ns(10))
    client.receive(ns(11), first_arrived=ns(5), last_arrived=ns(5))
    answer = flows(write_traffic(tmp_path, web))
    assert (answer["requests"]["answered"], answer["requests"]["unanswered"]) == (0, 1)


def test_a_request_with_no_reply_is_listed_apart(tmp_path, web, db):
    client, server = ends = tcp(web, db)
    ask(ends, 10)
    client.send(ns(100))
    server.receive(ns(101))
    ask(ends, 9100)
    out = write_traffic(tmp_path, web, db)
    assert ranked(out) == [(3,), (3, "pipelined")]
    assert [each["silent_ns"] for each in flows(out)["unanswered_requests"]] == [9000 * MS]
    assert "unanswered" in explain(out)["tags"]
    run = xentrail("explain", "--request", "--event", "web@0.1", out)
    assert run.status == 1 and "no reply in the trace" in run.err


def test_a_hung_server_is_not_passed_over_in_silence(tmp_path, web, db):
    client, server = tcp(web, db)
    client.send(ns(10))
    server.receive(ns(11))
    web.note(ns(5010), "still up")
    out = write_traffic(tmp_path, web, db)
    assert [each["silent_ns"] for each in flows(out)["unanswered_requests"]] == [5000 * MS]
    assert "no-reply" in xentrail("explain", out).tags


@pytest.mark.parametrize("connect", [tcp, udp])
@pytest.mark.parametrize("sender", [0, 1])
def test_a_one_way_stream_has_no_requests(tmp_path, web, db, connect, sender):
    ends = connect(web, db)
    for at in 10, 20, 2000, 4000:
        ends[sender].send(ns(at))
        ends[not sender].receive(ns(at + 1))
    out = write_traffic(tmp_path, web, db)
    assert (ranked(out), flows(out)["unanswered_requests"]) == ([], [])
    assert xentrail("explain", "--json", out).json["latency_ns"] == MS


def test_pipelining_is_a_guess_while_replies_lag(tmp_path, web, db):
    client, _ = tcp(web, db)
    for at in 10, 11, 30:
        client.send(ns(at))
    for at in 20, 35, 50:
        client.receive(ns(at))
    client.send(ns(60))
    client.receive(ns(61))
    out = write_traffic(tmp_path, web)
    assert ranked(out) == [(20, "pipelined"), (10, "pipelined"), (1,)]
    assert "which is a guess; the worst that is not is 1.00 ms" in xentrail("flows", out).out
    answer = explain(out)
    assert "which is a guess" in answer["verdict"]
    assert {"pipelined", "slowest-sure"} <= answer["tags"]


def test_other_guesses_say_why(tmp_path, web, db):
    ask(udp(web, db), 10, 1)
    ask(tcp(web, db, ports=(40000, 50051)), 20, 2)
    client, _ = subscriber = tcp(web, db, origins=(5000, 7000))
    ask(subscriber, 30)
    client.receive(ns(5030))
    assert ranked(write_traffic(tmp_path, web, db)) == [
        (5000, "stream"), (4, "roles"), (3, "datagram")]


def test_nothing_is_sure_across_lost_events(tmp_path, web, db):
    client, _ = tcp(web, db)
    client.send(ns(10))
    client.receive(ns(11))
    # The reply to the second, and all of the third request, are lost.
    client.send(ns(20))
    web.lose(ns(25), 2)
    client.read += 10
    client.sent += 10
    client.receive(ns(900))
    other, _ = tcp(web, db, origins=(5000, 7000))
    other.send(ns(21))
    other.receive(ns(800))
    out = write_traffic(tmp_path, web)
    assert ranked(out) == [(779, "lost-events"), (1,)]
    assert flows(out)["requests"]["unpaired"] == 1


def test_a_reply_does_not_go_on_past_lost_events(tmp_path, web, db):
    client, _ = tcp(web, db)
    client.send(ns(10))
    client.receive(ns(11))
    web.lose(ns(500), 1)
    client.receive(ns(900))
    assert ranked(write_traffic(tmp_path, web)) == [(1, "lost-events")]


def test_a_proxy_leads_on_to_its_own_request(tmp_path, web, db):
    app = talker("app", 3)
    ask(tcp(web, app), 10, 500)
    upstream, server = tcp(app, db, origins=(5000, 7000))
    ask((upstream.used_by(pid=9), server), 15, 480)
    out = write_traffic(tmp_path, web, app, db)
    assert ranked(out) == [(502,), (482,)]
    onward = explain(out, "--request", "--event", explain(out)["onward"]["request"]["event"])
    assert (onward["response_ns"], onward["onward"]) == (482 * MS, None)


def test_a_request_is_found_by_its_payload_or_by_any_of_its_events(tmp_path, web, db):
    ends = tcp(web, db)
    ask(ends, 10, 5, b"\0GET /a\r\n")
    ask(ends, 20, 50, b'\x1b\xff"GET /b')
    out = write_traffic(tmp_path, web, db)
    for test in 'payload ~ "*GET /a*"', 'payload ~ "*/a??" && node == "db"', "payload[0] == 0":
        assert ranked(out, "--filter", test) == [(7,)]
        assert explain(out, "--request", "--filter", test)["response_ns"] == 7 * MS
    for event in "web@0.010", "db@0.011", "db@0.016", "web@0.017":
        assert explain(out, "--request", "--event", event)["response_ns"] == 7 * MS
    assert ranked(out, "--filter", 'payload ~ "*GET /c*"') == []
    assert flows(out)["slowest_requests"][1]["payload_text"] == r"\x00GET /a\x0d\x0a"
    for command in "dump", "flows", "explain":
        assert r'"\x1b\xff\"GET /b"' in xentrail(command, out).out


@pytest.mark.parametrize("first", [["flows"], ["flows", "--from", "20ms"], ["info"]])
def test_the_slowest_does_not_depend_on_who_made_the_table(tmp_path, index_folder, first):
    out = write_chatter(BUILD, tmp_path / "out", "lasting", 40_000)
    right = xentrail("explain", "--json", "--no-index", out).json
    assert xentrail(*first, out).status == 0 and list(index_folder.parent.rglob("links/*"))
    assert xentrail("explain", "--json", out).json == right


def test_a_waiting_request_outlasts_more_sockets_than_there_is_room_for(tmp_path, web, db):
    slow, _ = tcp(web, db)
    slow.send(ns(1))
    for number in range(66_000):
        tcp(web, db, origins=(5000, 10 * number + 10**6))[0].receive(2 * MS + number)
    slow.receive(ns(901))
    assert ranked(write_traffic(tmp_path, web)) == [(900,)]


@pytest.mark.parametrize("seed", range(3))
def test_interleaved_connections_each_have_their_own_times(tmp_path, web, db, seed):
    dice, truth = random.Random(seed), []
    for number in range(20):
        ends = tcp(web, db, origins=(dice.getrandbits(32), dice.getrandbits(32)))
        at = 1 + number / 32
        for _ in range(10):
            server_ms = dice.randrange(1, 3000)
            ask(ends, at, server_ms)
            truth.append((server_ms + 2,))
            at += server_ms + dice.randrange(3, 3000)
    assert ranked(write_traffic(tmp_path, web, db), "--top", "0") == sorted(truth, reverse=True)
