"""Each side still works with what the other said in protocol 1."""

import struct

from fake_guests import Guests
from programs import SAMPLES, Run, xentrail
from scripted_agent import (AGREED, CLASS, DONE, PACKET, PONG, PULLED, STARTED, STOP, STOPPED,
                            WELCOME, Agent, message)
from scripted_home import Home, parse_pairs


def said_by(side):
    data = (SAMPLES / f"wire-v1.{side}").read_bytes()
    while data:
        length, kind = struct.unpack_from("<IH", data)
        yield kind, data[:8 + length]
        data = data[8 + length:]


def test_the_agent_obeys_a_home_of_protocol_1(tmp_path):
    home = Home(tmp_path)
    hello, probe, limit, start, stop, pull, _, bye = (said for _, said in said_by("home"))
    home.socket.sendall(hello + probe + limit + start + stop + pull)
    assert [home.receive()[0] for _ in range(5)] == [WELCOME, CLASS, DONE, AGREED, STARTED]
    kind, stopped = home.receive()
    packets, _ = home.gather(PACKET, PULLED)
    assert (kind, stopped["events"]) == (STOPPED, sum(len(packet.events) for packet in packets))
    home.socket.sendall(bye)
    assert (home.receive()[0], home.close()) == (DONE, 0)


def test_home_records_an_agent_of_protocol_1(tmp_path):
    def answer(*kinds):
        return b"".join(said for kind, said in said_by("agent") if kind in kinds)

    def tell_time(agent, usual):
        moment = STOPPED if STOP in agent.kinds() else STARTED
        return [message(PONG, time=str(parse_pairs(answer(moment)[8:])["time"]))]

    guests = Guests()
    guests.add("web", Agent(
        HELLO=answer(WELCOME), PROBE=answer(CLASS) + answer(DONE)[:8], LIMIT=answer(AGREED),
        START=answer(STARTED), STOP=answer(STOPPED), PULL=answer(PACKET, PULLED),
        PING=tell_time))
    run = Run("fake-xentrail", *"record --home home --on web -p kprobe:steady -T 10ms -r 0".split(),
              tmp_path / "out", env=guests.env)
    guests.close()
    assert run.status == 0, run.err
    events = xentrail("dump", "--json", tmp_path / "out").json_lines
    assert [event["fields"]["count"] for event in events] == list(range(14))
