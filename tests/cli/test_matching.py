"""Which send each receive is linked to, by `xentrail flows --messages`."""

import random

import pytest

from programs import xentrail
from recordings import MS, Node, START, write_recording
from traffic import PEEK, UNPLACED, Talker, tcp, udp, unix, write_traffic


class Matched:
    """Its `links` as (send time, receive time, bytes), and `unlinked` as (time, bytes, reason)."""

    def __init__(self, folder, *options):
        self.run = xentrail("flows", "--messages", "--json", *options, folder)
        lines = self.run.json_lines
        ends = [end for line in lines for end in (line["send"], line["receive"]) if end]
        # The trace begins at its first event, which every test puts at 0.
        assert not ends or options or min(end["time_ns"] for end in ends) == 0
        links = [line for line in lines if "reason" not in line]
        self.links = sorted((each["send"]["time_ns"], each["receive"]["time_ns"], each["bytes"])
                            for each in links)
        self.inferred = sorted(each["receive"]["time_ns"] for each in links if each["inferred"])
        self.unlinked = sorted(
            ((line["send"] or line["receive"])["time_ns"], line["bytes"], line["reason"])
            for line in lines if "reason" in line)


@pytest.fixture
def web():
    return Talker("web", 1)


@pytest.fixture
def db():
    return Talker("db", 2)


@pytest.fixture
def match(tmp_path, web, db):
    return lambda *more: Matched(write_traffic(tmp_path / "out", web, db, *more))


def test_reads_split_and_merge_writes(web, db, match):
    client, server = tcp(web, db)
    for time, size in ((0, 10), (1, 10), (2, 30)):
        client.send(time, size)
    for time, size in ((10, 25), (11, 5), (12, 20)):
        server.receive(time, size)
    server.send(20, 7)
    client.receive(30, 7)
    matched = match()
    assert matched.links == [(0, 10, 10), (1, 10, 10), (2, 10, 5), (2, 11, 5), (2, 12, 20),
                             (20, 30, 7)]
    assert (matched.unlinked, matched.inferred) == ([], [])


@pytest.mark.parametrize("receives_first", [False, True])
@pytest.mark.parametrize("origin", [2**32 - 15, 2**32 - 1, 0, 1, 2**31])
def test_sequence_numbers_wrap(web, db, match, origin, receives_first):
    client, server = tcp(web, db, (origin, 5000))
    for number in range(3):
        client.send(10 * number + 5 * receives_first, took=5 * receives_first)
        server.receive(10 * number + 5 * (not receives_first))
    matched = match()
    assert [abs(send - receive) for send, receive, _ in matched.links] == [5, 5, 5]
    assert not matched.unlinked


def test_bytes_four_gigabytes_apart_are_not_confused(web, db, match):
    client, server = tcp(web, db)
    client.send(0)
    server.read += 2**32
    server.receive(5)
    assert match().links == []


def test_a_trace_that_starts_in_mid_connection(web, db, match):
    client, server = tcp(web, db)
    client.sent += 10**10 + 30
    server.read += 10**10
    client.send(0)
    server.receive(5, 35)
    matched = match()
    assert matched.links == [(0, 5, 5)]
    assert matched.unlinked == [(0, 5, "not-read"), (5, 30, "sent-earlier")]


def test_a_peek_is_linked_and_takes_nothing(web, db, match):
    client, server = tcp(web, db)
    client.send(0)
    server.receive(1, 4, flags=PEEK)
    server.receive(2, 15, flags=PEEK)
    server.receive(3, 20)
    client.send(4, took=3)
    matched = match()
    assert matched.links == [(0, 1, 4), (0, 2, 10), (0, 3, 10), (4, 2, 5), (4, 3, 10)]
    assert not matched.unlinked


def test_two_writers_whose_events_are_out_of_order(web, db, match):
    client, server = tcp(web, db)
    other = client.used_by(tid=8, sent=client.sent + 10)
    other.send(0, 5)
    client.send(1, 10)
    server.receive(2, 12)
    server.receive(3, 3)
    assert match().links == [(0, 2, 2), (0, 3, 3), (1, 2, 10)]


def test_a_reused_port_is_another_connection_even_where_its_numbers_overlap(web, db, match):
    old_client, _ = tcp(web, db, (1000, 7000))
    client, server = tcp(web, db, (1004, 9000))
    old_client.send(0)
    client.send(1)
    server.receive(2)
    matched = match()
    assert (matched.links, matched.unlinked) == ([(1, 2, 10)], [(0, 10, "not-recorded")])


def test_nat_changes_addresses_and_no_link(web, db, match):
    client, server = tcp(web, db)
    client.remote, server.remote = ("192.0.2.1", 8080), ("192.0.2.9", 61000)
    client.send(0)
    server.receive(1)
    server.send(2)
    client.receive(3)
    assert match().links == [(0, 1, 10), (2, 3, 10)]


def test_sockets_that_cannot_be_told_apart_are_not_linked(web, db, match):
    client, server = tcp(web, db, (5, 5))
    client.send(0)
    client.receive(1)
    client, server = tcp(web, db)
    client.send(2)
    client.used_by(local=("10.0.0.9", 1)).send(3)
    client.send(4, flags=UNPLACED)
    server.receive(5, 20)
    matched = match()
    assert matched.links == [(2, 5, 10)]
    assert [time for time, _, reason in matched.unlinked if reason == "unplaced"] == [0, 1, 3, 4]


def test_origins_that_are_each_near_a_third_are_not_linked(web, db, match):
    client, server = tcp(web, db, (100, 200))
    server.receive(0, 1)
    client.used_by(socket=client.socket + 1, sent=client.sent + 50).send(1)
    server.used_by(peer=server.peer - 1, read=client.sent + 50).receive(2)
    assert match().links == []


def test_a_send_that_was_lost_is_said_to_be(web, db, match):
    client, server = tcp(web, db)
    client.send(0)
    client.sent += 10
    web.lose(1, 1)
    client.send(2)
    for time in (3, 4, 5):
        server.receive(time)
    matched = match()
    assert matched.links == [(0, 3, 10), (2, 5, 10)]
    assert matched.unlinked == [(4, 10, "lost")]
    assert matched.run.tags == ["node-losses"]


def test_a_writer_that_was_not_selected_is_not_blamed_on_a_loss(web, db, match):
    client, server = tcp(web, db)
    client.send(0)
    client.sent += 10
    client.send(1)
    server.receive(2, 30)
    assert match().unlinked == [(2, 10, "not-recorded")]


def test_unix_streams_link_only_inside_their_node(web, db, match):
    client, server = unix(web)
    _, stranger = unix(db)
    client.send(0, 8)
    stranger.receive(1, 8)
    server.used_by(peer=0).receive(2, 8)
    matched = match()
    assert (matched.links, matched.unlinked) == ([(0, 2, 8)], [(1, 8, "not-recorded")])


@pytest.mark.parametrize("pair", [udp, lambda web, _: unix(web, "unix_datagram")])
def test_distinct_datagrams_link_whatever_their_order_and_losses(web, db, match, pair):
    client, server = pair(web, db)
    for number in range(4):
        client.send(number, 10, digest=number)
    client.send(4, 11, digest=0)
    for time, number in ((10, 2), (11, 0), (12, 9)):
        server.receive(time, 10, digest=number)
    matched = match()
    assert (matched.links, matched.inferred) == ([(0, 11, 10), (2, 10, 10)], [])
    assert [time for time, _, _ in matched.unlinked] == [1, 3, 4, 12]


@pytest.mark.parametrize("sends, receives, expected", [
    ((0, 1, 2), (10, 11, 12), [(0, 10), (1, 11), (2, 12)]),
    ((0, 100, 200, 300), (5, 205, 305), [(0, 5), (200, 205), (300, 305)]),
    ((0,), (5, 6), [(0, 5), (0, 6)]),
])
def test_like_datagrams_link_by_order_and_are_inferred(web, db, match, sends, receives, expected):
    client, server = udp(web, db)
    for time in sends:
        client.send(time)
    for time in receives:
        server.receive(time)
    matched = match()
    assert [link[:2] for link in matched.links] == expected
    assert matched.inferred == list(receives)


def test_a_datagram_is_not_linked_to_a_later_send(web, db, match):
    client, server = udp(web, db)
    server.receive(0)
    client.send(MS)
    assert match().links == []


def test_a_peeked_datagram_is_still_certain_and_one_after_a_loss_is_not(web, db, match):
    client, server = udp(web, db)
    client.send(0)
    server.receive(1, flags=PEEK)
    server.receive(2)
    web.note(3, "the gap begins at the event before it")
    web.lose(3, 1)
    client.send(4, digest=1)
    server.receive(5, digest=1)
    matched = match()
    assert (len(matched.links), matched.inferred) == (3, [5])


def test_two_guests_loopbacks_are_apart(web, db, match):
    client, server = udp(web, db, "127.0.0.1")
    client.send(0)
    server.receive(1)
    assert match().links == []


def test_an_endless_heartbeat_keeps_its_order(web, db, match):
    client, server = udp(web, db)
    for number in range(9000):
        client.send(10 * number)
        server.receive(10 * number + 25)
    matched = match()
    assert matched.links == [(10 * number, 10 * number + 25, 10) for number in range(9000)]


def test_recordings_made_separately_link_and_an_overlap_counts_once(tmp_path, web, db):
    again = Talker("web", 1)
    client, server = tcp(web, db)
    twin = client.used_by(node=again)
    for socket in (client, twin):
        socket.send(0)
    server.receive(5)
    for name, node in (("a", web), ("b", db), ("c", again)):
        write_traffic(tmp_path / name, node)
    matched = Matched(tmp_path)
    assert (matched.links, matched.unlinked) == ([(0, 5, 10)], [])


def test_a_range_and_a_filter_choose_messages_by_either_end(tmp_path, web, db):
    client, server = tcp(web, db)
    for time in (0, 10, 20):
        client.send(time, 1 + time)
        server.receive(time + 5, 1 + time)
    out = write_traffic(tmp_path / "out", web, db)
    assert Matched(out, "--from", "12ns", "--to", "18ns").links == [(10, 15, 11)]
    assert Matched(out, "--filter", 'node == "db" && bytes > 20').links == [(20, 25, 21)]


def test_a_send_between_like_datagrams_is_no_rival_of_theirs(tmp_path, web, db):
    (client, server), (asker, answerer) = tcp(web, db), udp(web, db)
    asker.send(0, 10)
    client.send(1, 10)
    asker.send(2, 10)
    for time, socket in enumerate((answerer, server, answerer), 10):
        socket.receive(time, 10)
    out = write_traffic(tmp_path / "out", web, db)
    for event, receives in (("web@1ns", [11]), ("web@2ns", [12, 10])):
        [step] = xentrail("receiver", "--json", "--event", event, out).json["steps"]
        assert [other["time_ns"] for other in step["others"]] == receives


def test_sends_that_nobody_reads_are_let_go_and_counted(tmp_path, web, db, match):
    client, server = tcp(web, db)
    patient, late = tcp(web, db, (5000, 7000), (40001, 80))
    server.receive(0, 1)
    patient.send(0, 5)
    for number in range(2**17 + 3):
        client.send(1 + number, 1)
    late.receive(10**6, 5)
    matched = match()
    assert matched.run.tags == ["match-limit"]
    assert [time for time, _, reason in matched.unlinked if reason == "limit"] == [2, 3, 4]
    assert len(matched.unlinked) == 2**17 + 4
    [step] = xentrail("sender", "--json", "--event", "db@0.001", tmp_path / "out").json["steps"]
    assert [(other["time_ns"], other["bytes"]) for other in step["others"]] == [(0, 5)]


@pytest.mark.parametrize("seed", range(3))
def test_random_cuts_and_losses_never_give_a_wrong_link(web, db, match, seed):
    chance = random.Random(seed)
    times = iter(range(1, 10**6))
    web.note(0, "start")
    origins = [(chance.getrandbits(32), chance.getrandbits(32)) for _ in range(5)]
    ends = [(number, socket, is_receive, [0]) for number, pair in enumerate(origins)
            for is_receive, socket in enumerate(tcp(web, db, pair))]
    kept = []
    ends[0][1].send(0, 1)
    ends[0][3][0] = 1
    kept.append((0, False, 0, 0, 1))
    for _ in range(3000):
        number, socket, is_receive, done = chance.choice(ends)
        time, size = next(times), chance.randint(1, 50)
        (socket.receive if is_receive else socket.send)(time, size)
        if chance.random() < 0.05:
            socket.node.said.pop()
        else:
            kept.append((number, is_receive, time, done[0], done[0] + size))
        done[0] += size
    expected = [(send[2], receive[2], min(send[4], receive[4]) - max(send[3], receive[3]))
                for send in kept if not send[1] for receive in kept
                if receive[1] and receive[0] == send[0] and send[3] < receive[4]
                and receive[3] < send[4]]
    matched = match()
    assert matched.links == sorted(expected)
    assert (2 * sum(link[2] for link in matched.links) + sum(each[1] for each in matched.unlinked)
            == sum(end[4] - end[3] for end in kept))


def test_a_programs_event_of_the_same_name_is_no_socket(tmp_path):
    node = Node(kinds=(("socket.send", "tid:u32 pid:u32 comm:string size:u64"),))
    node.packet(node.event(START, 7, 7, "app", 5))
    run = xentrail("flows", write_recording(tmp_path / "out", None, node))
    assert (run.status, run.tags) == (1, ["no-sockets"]) and "--sockets" in run.err
