"""The agent's side of the protocol, with synthetic probes. The lab has the real ones."""

import os
import resource
import shutil
import signal
import struct
import time

import pytest
import scripted_agent as wire
from programs import SAMPLES
from scripted_home import RUN, Home

KIB, MIB = 1 << 10, 1 << 20
BURST_EVENT_BYTES = 234


@pytest.fixture
def spool(tmp_path):
    return tmp_path / "spool"


@pytest.fixture
def call(spool):
    homes = []

    def start(*options, **settings):
        homes.append(Home(spool, *options, **settings))
        return homes[-1]

    yield start
    for home in homes:
        home.close()


def counts(packets):
    return sorted(count for packet in packets for _, _, count in packet.events)


def check_streams(packets):
    """Returns how many events the last packets say were stored, and were discarded."""
    assert all(one.serial < other.serial for one, other in zip(packets, packets[1:]))
    last = {}
    for packet in packets:
        times = [packet.begin, *(when for _, when, _ in packet.events), packet.end]
        assert times == sorted(times)
        if before := last.get(packet.stream):
            assert packet.number > before.number and packet.begin >= before.end
            assert packet.events_before == before.events_before + len(before.events)
        last[packet.stream] = packet
    return (sum(packet.events_before + len(packet.events) for packet in last.values()),
            sum(packet.discarded for packet in last.values()))


def in_burst(max_bytes):
    return (max_bytes + max_bytes // 4) // BURST_EVENT_BYTES + 1


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_a_run_keeps_every_event_until_home_has_stored_it(call, spool):
    home = call()
    started = home.start("kprobe:steady")
    assert started["abilities"] == "tracepoint,kprobe,event"
    wait_until(lambda: list(spool.glob("*/packets-*")))
    early, middle = home.pull()
    assert {path.stat().st_mode & 0o077 for path in [spool, *spool.rglob("*")]} == {0}
    assert home.pull()[0][:len(early)] == early
    stopped = home.ask(wire.STOP, wire.STOPPED)
    late, end = home.pull(middle)
    assert counts(early + late) == list(range(stopped["events"]))
    assert check_streams(early + late) == (stopped["events"], 0) and "was_cut" not in stopped
    assert all(started["time"] <= one.begin <= one.end <= stopped["time"] for one in early + late)

    home.send(wire.STORED, next=end - 1)
    assert home.pull(end - 1)[0] == (early + late)[-1:]
    home.send(wire.STORED, next=end)
    assert home.pull() == ([], end) and not list(spool.glob("*/packets-*"))
    home.ask(wire.BYE, wire.DONE)
    assert home.close() == 0 and not list(spool.iterdir())


@pytest.mark.parametrize("asked, agreed", [(0, MIB), (5 * MIB, MIB), (70_000, 70_000), (50, 50)])
def test_at_the_lesser_limit_it_discards_and_counts(call, tmp_path, asked, agreed):
    (tmp_path / "conf").write_text("max-data = 1M\n")
    home = call("--config", tmp_path / "conf")
    home.greet()
    home.arm("kprobe:burst")
    assert home.ask(wire.LIMIT, wire.AGREED, max_bytes=asked) == {"max_bytes": agreed}
    home.ask(wire.START, wire.STARTED)
    stopped = home.ask(wire.STOP, wire.STOPPED)
    packets, _ = home.pull()
    assert agreed - 400 < sum(packet.size for packet in packets if packet.events) <= agreed
    assert counts(packets) == list(range(stopped["events"]))
    assert check_streams(packets) == (stopped["events"], in_burst(agreed) - stopped["events"])
    assert stopped["discarded"] == in_burst(agreed) - stopped["events"]


def test_packets_of_counts_pass_the_limit_by_little_however_often_home_pulls(call):
    home = call()
    cpus = home.start("kprobe:steady", max_bytes=100)["cpus"]
    packets, serial = [], 0
    wait_until(lambda: packets.extend(home.pull(len(packets))[0]) or len(packets) > 900)
    for _ in range(100):
        time.sleep(0.002)
        more, serial = home.pull(len(packets))
        packets += more
    stopped = home.ask(wire.STOP, wire.STOPPED)
    packets += home.pull(serial)[0]
    assert sum(packet.size for packet in packets) <= 100 + 64 * KIB + 72 * cpus
    assert check_streams(packets) == (0, stopped["discarded"])


def test_a_flight_recorder_keeps_the_newest(call, spool):
    home = call()
    home.start("kprobe:burst", max_bytes=MIB, overwrites=1)
    home.ask(wire.STOP, wire.STOPPED)
    packets, _ = home.pull()
    assert 0.75 * MIB < sum(path.stat().st_size for path in spool.glob("*/packets-*")) <= MIB
    assert check_streams(packets) == (in_burst(MIB), 0)
    assert counts(packets)[0] > 0
    assert counts(packets)[-3000:] == list(range(in_burst(MIB) - 3000, in_burst(MIB)))


def test_what_has_aged_out_of_a_flight_recorder_is_still_counted(call):
    home = call()
    home.start("kprobe:burst", max_bytes=64 * KIB, overwrites=1, keep_ns=50_000_000)
    wait_until(lambda: not counts(home.pull()[0]))
    assert check_streams(home.pull()[0]) == (in_burst(64 * KIB), 0)


def test_a_follower_gets_every_packet_and_promises_that_hold(call):
    home = call()
    home.greet()
    home.arm("kprobe:steady")
    home.send(wire.FOLLOW)
    home.ask(wire.START, wire.STARTED)
    while len(home.followed) < 12:
        home.receive_any()
    home.ask(wire.STOP, wire.STOPPED)
    pulled, _ = home.pull()
    promised, fresh = 0, []
    for one in home.followed:
        if isinstance(one, int):
            assert one >= promised
            promised = one
        else:
            assert one.begin > promised
            fresh.append(one)
    assert promised and fresh == pulled


@pytest.mark.parametrize("wants_newest", [0, 1])
def test_a_follower_that_lags_gets_the_newest_packets_too_if_it_asks(call, wants_newest):
    home = call()
    home.greet()
    home.arm("kprobe:burst")
    home.arm("kprobe:steady")
    home.ask(wire.LIMIT, wire.AGREED, max_bytes=16 * MIB, overwrites=1)
    home.send(wire.FOLLOW, wants_newest=wants_newest)
    home.ask(wire.START, wire.STARTED)
    time.sleep(1.5)
    got = {wire.FRESH: [], wire.NEWEST: []}
    while len(got[wire.FRESH]) < 20:
        kind, content = home.receive_any()
        got.get(kind, []).append(content)
        time.sleep(0.02)
    assert bool(got[wire.NEWEST]) == bool(wants_newest)
    for packets in got.values():
        assert all(one.serial < other.serial for one, other in zip(packets, packets[1:]))
    if wants_newest:
        assert got[wire.NEWEST][-1].begin > got[wire.FRESH][-1].end
        assert got[wire.NEWEST][0].serial > got[wire.FRESH][-1].serial + 10


def test_a_ping_cuts_into_a_pull_and_other_requests_wait(call):
    home = call()
    home.start("kprobe:burst", max_bytes=16 * MIB)
    home.ask(wire.STOP, wire.STOPPED)
    home.socket.sendall(b"".join(map(wire.message, (wire.PULL, wire.BYE))))
    kinds = [home.receive()[0]]
    home.send(wire.PING)
    while kinds[-1] != wire.DONE:
        kinds.append(home.receive()[0])
    assert kinds.index(wire.PONG) < 12 < 60 < len(kinds) and kinds[-2] == wire.PULLED


def test_marks_are_in_order_between_two_pings(call):
    home = call()
    home.greet()
    before = home.ask(wire.PING, wire.PONG)["time"]
    marks = home.ask(wire.MARK, wire.MARKED, leaf=0x50000100, count=64)["times"].split(" ")
    times = [before, *map(int, marks), home.ask(wire.PING, wire.PONG)["time"]]
    assert len(marks) == 128 and times == sorted(times)


def test_each_probe_has_its_class_and_filter_and_a_refused_one_leaves_none(call):
    home = call()
    home.greet()
    first, = home.arm('kprobe:burst /count in {3, 5..6} && comm == "fake" && text ~ "x*"/')
    for probe, tag in {"kprobe:nothing": "probe-no-symbol", "kprobe:burst /cuont/": "bad-filter",
                       "kprobe:burst /id == 1/": "bad-filter", "web:kprobe:burst": "bad-probe",
                       "kprobe:burst\n-:x": "bad-probe", "uprobe:a:b": "probe-unsupported"}.items():
        assert home.ask(wire.PROBE, wire.REFUSED, probe=probe)["tag"] == tag
    second, = home.arm("K:burst /count < 3 and cpu == 0 and pid == 100/")
    assert [(one["id"], one["name"]) for one in (first, second)] == [
        (0, "kprobe.burst"), (1, "kprobe.burst_2")]
    home.send(wire.LIST, pattern="kprobe:st*")
    assert [one["probe"] for one in home.gather(wire.NAME, wire.DONE)[0]] == ["kprobe:steady"]
    home.ask(wire.LIMIT, wire.AGREED, max_bytes=MIB)
    home.ask(wire.START, wire.STARTED)
    home.ask(wire.STOP, wire.STOPPED)
    events = sorted((kind, count) for one in home.pull()[0] for kind, _, count in one.events)
    assert events == [(0, 3), (0, 5), (0, 6), (1, 0), (1, 2)]


def test_a_broken_pull_resumes(call):
    home = call()
    home.start("kprobe:burst", max_bytes=20 * MIB)
    stopped = home.ask(wire.STOP, wire.STOPPED)
    home.send(wire.PULL)
    early = [home.receive()[1] for _ in range(40)]
    home.send(wire.STORED, next=early[-1].serial + 1)
    home.send(wire.PING)
    home.gather(wire.PACKET, wire.PONG)
    assert home.close() == 0

    home = call()
    classes, resumed = home.resume()
    assert [one["name"] for one in classes] == ["kprobe.burst"] and resumed == stopped
    assert 0 < home.pull()[0][0].serial <= len(early)
    packets = early + home.pull(len(early))[0]
    assert counts(packets) == list(range(stopped["events"]))
    assert check_streams(packets) == (stopped["events"], stopped["discarded"])


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
def test_the_data_outlives_the_agent_and_a_torn_packet_is_left_out(call, spool, number):
    home = call()
    home.start("kprobe:steady")
    wait_until(lambda: list(spool.glob("*/packets-*")))
    seen, _ = home.pull()
    home.agent.send_signal(number)
    home.agent.wait()
    with max(spool.glob("*/packets-*")).open("r+b") as segment:
        torn = bytearray(segment.read(100))
        struct.pack_into("<Q", torn, 56, 10**6)
        segment.seek(0, os.SEEK_END)
        segment.write(torn)

    home = call()
    _, stopped = home.resume()
    packets, _ = home.pull()
    assert stopped["was_cut"] == 1 and packets[:len(seen)] == seen
    assert check_streams(packets) == (stopped["events"], 0)
    assert stopped["time"] >= max(packet.end for packet in packets)


def test_a_spool_of_the_first_version_is_resumed_and_a_later_one_refused(call, spool):
    shutil.copytree(SAMPLES / "spool-v1", spool)
    home = call()
    classes, stopped = home.resume()
    assert [one["name"] for one in classes] == ["kprobe.burst"]
    assert check_streams(home.pull()[0]) == (stopped["events"], stopped["discarded"]) == (3, 3)
    home.close()

    with (spool / RUN / "state").open("r+b") as state:
        state.seek(8)
        state.write(b"\2")
    for run, tag in {RUN: "bad-spool", "f" * 16: "no-run"}.items():
        home = call()
        home.greet(run)
        assert home.ask(wire.RESUME, wire.REFUSED)["tag"] == tag


# In the smaller files there is room for neither the state nor the second vCPU's counts.
@pytest.mark.parametrize("room", [80, 2000])
def test_with_no_room_on_the_disk_it_counts_and_says_so_once(call, room):
    home = call(preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (room, room)))
    home.start("kprobe:burst", max_bytes=MIB)
    stopped = home.ask(wire.STOP, wire.STOPPED)
    assert check_streams(home.pull()[0]) == (0, in_burst(MIB)) == (0, stopped["discarded"])
    assert home.notes == ["disk-full"]


def test_abandoned_runs_are_bounded_and_expire_and_living_ones_stay(call, spool):
    living = call()
    living.start("kprobe:steady")
    names = [f"{age:016x}" for age in range(12)]
    for age, name in enumerate([*names, "not-a-run"]):
        (spool / name).mkdir()
        (spool / name / "state").touch()
        os.utime(spool / name / "state", (0, time.time() - 60 * age))
    os.utime(spool / names[3] / "state", (0, 0))
    call().start("kprobe:steady", run="e" * 16)
    assert {path.name for path in spool.iterdir()} == {
        RUN, "e" * 16, "not-a-run", *names[:3], *names[4:9]}
    os.utime(spool / names[0] / "state", (0, 0))
    call().start("kprobe:steady", run="d" * 16)
    assert not (spool / names[0]).exists() and (spool / names[8]).exists()


HELLO = wire.message(wire.HELLO, run=RUN)


@pytest.mark.parametrize("sent, tag", [
    (b"GET / HTTP/1.1\r\n\r\n", "bad-message"),
    (wire.message(wire.HELLO, version=2, run=RUN), "protocol"),
    (wire.message(wire.HELLO, run="../../../../tmp/x"), "bad-message"),
    (wire.message(wire.START), "bad-message"),
    (HELLO + HELLO, "bad-message"),
    (HELLO + wire.message(wire.WELCOME), "bad-message"),
    (HELLO + wire.message(wire.PROBE, b"no end"), "bad-message"),
    (HELLO + struct.pack("<IHH", 1 << 30, wire.PROBE, 1), "bad-message"),
    (HELLO + wire.message(wire.MARK, leaf=1, count=1), "bad-message"),
    (HELLO + wire.message(wire.MARK, leaf=0x5FFFFFFF, count=2), "bad-message"),
    (HELLO + wire.message(wire.MARK, leaf=0x50000000, count=65), "bad-message"),
])
def test_a_home_that_misbehaves_is_told_why_the_channel_closes(call, sent, tag):
    home = call()
    home.socket.sendall(sent)
    assert home.gather(wire.WELCOME, wire.FAILED)[1]["tag"] == tag
    assert home.close() == 1


def test_a_home_that_asks_and_does_not_listen_is_not_heard(call):
    home = call()
    home.greet()
    home.socket.settimeout(1)
    with pytest.raises(TimeoutError):
        for _ in range(1000):
            home.socket.sendall(wire.message(wire.PING) * 1000)
    assert home.close() == 0
