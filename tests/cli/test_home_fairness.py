"""What an agent can take of home without breaking the protocol: its time, and its totals."""

import itertools
import resource
import struct

import time

import pytest
from programs import Run, xentrail
from scripted_agent import AGREED, FRESH, NOTE, PACKET, PULLED, Agent, message, packet


@pytest.fixture
def guests(guests):
    guests.add("web", Agent())
    return guests


@pytest.fixture
def record(guests, tmp_path):
    def run(line):
        done = Run("fake-xentrail", *f"record --home home --on all -p kprobe:f -r 0 {line}".split(),
                   tmp_path / "out", env=guests.env)
        assert done.status == 0 and nodes(tmp_path)["web"]["events"] == 200, done.err
        return done
    return run


def nodes(tmp_path):
    return {node["name"]: node
            for node in xentrail("info", "--json", tmp_path / "out").json["nodes"]}


def test_a_trickle_is_cut_off_and_what_it_brought_is_kept(guests, record, tmp_path):
    def trickle(agent, usual):
        began = time.monotonic_ns()
        for serial in range(50):
            yield message(PACKET, packet(serial, began + 1000 * serial, 1000))
            time.sleep(0.2)
        yield message(PULLED, next=50)

    guests.add("slow", Agent(PULL=trickle))
    run = record("-T 20ms --node-timeout 2s --best-effort")
    assert run.tags[-3:] == ["silent", "incomplete", "not-pulled"] and "too slowly" in run.err
    assert 0 < nodes(tmp_path)["slow"]["events"] < 50_000


def test_a_pull_that_keeps_pace_may_outlast_the_timeout(guests, record, tmp_path):
    def keep_pace(agent, usual):
        # With no events, since 256 MiB of them would take the test longer than the pull.
        for serial in range(256):
            head = bytearray(packet(serial, time.monotonic_ns(), 0))
            struct.pack_into("<2I", head, 8, 8 << 20, 8 << 20)
            yield message(PACKET, bytes(head).ljust(1 << 20, b"\0"))
            time.sleep(0.012)
        yield message(PULLED, next=256)

    guests.add("big", Agent(LIMIT=message(AGREED, max_bytes=256 << 20), PULL=keep_pace))
    run = Run("fake-xentrail", *"record --home home --on big -p kprobe:f -r 0 -T 20ms".split(),
              "--node-timeout", "3s", tmp_path / "out", env=guests.env)
    stream = tmp_path / "out/nodes/big/stream-0"
    assert (run.status, "silent" in run.tags, stream.stat().st_size) == (0, False, 256 << 20)
    stream.unlink()


def test_claimed_losses_are_kept_apart_from_xens(guests, record, tmp_path):
    def boast(agent, usual):
        claim = bytearray(agent.packets[0])
        struct.pack_into("<Q", claim, 40, 2**64 - 1)
        return [message(PACKET, bytes(claim)), message(PULLED, next=1)]

    for name in "evil", "worse":
        guests.add(name, Agent(PULL=boast))
    record("-T 20ms")
    info = xentrail("info", "--json", tmp_path / "out").json
    assert (info["xen_lost_records"], info["lost_records"], info["records"]) == (0, 2**53, 222)
    assert nodes(tmp_path)["web"]["lost"] == 0
    assert "0 by Xen; by the nodes' own count, 9,007," in xentrail("info", tmp_path / "out").out


def record_beside(guests, record, pieces):
    """Returns how long an agent that sends without pause was heard."""
    guests.add("evil", Agent(START=lambda agent, usual: itertools.chain([usual], pieces)))
    began = time.monotonic()
    record("-M 1M --follow -T 2 --node-timeout 1s --best-effort")
    return time.monotonic() - began


@pytest.mark.parametrize("events, most_each_second", [(0, 50_000), (25_000, 134)])
def test_a_flight_recorders_flood_is_read_at_a_bounded_rate(
        guests, record, events, most_each_second):
    batch = 1 if events else 1000
    piece, sent = message(FRESH, packet(0, 1, events)) * batch, itertools.count()
    seconds = record_beside(guests, record, (piece for _ in sent))
    # A second in advance, and what the socket holds.
    assert 10 < next(sent) < (seconds + 1.5) * most_each_second / batch


def test_an_agent_cannot_wake_home_for_every_byte(guests, record):
    def drip():
        for byte in message(NOTE, tag="x", text="x" * 900_000):
            time.sleep(0.00001)
            yield bytes([byte])

    before = resource.getrusage(resource.RUSAGE_CHILDREN).ru_nvcsw
    seconds = record_beside(guests, record, drip())
    assert resource.getrusage(resource.RUSAGE_CHILDREN).ru_nvcsw - before < (seconds + 2) * 2000
