"""A home that a test drives by hand, against build/fake-agent on a socket."""

import re
import socket
import struct
import subprocess
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import scripted_agent as wire
from programs import BUILD

RUN = "0123456789abcdef"
HEAD = struct.Struct("<4I6Q2I")
Pairs = dict[str, Any]


class Packet(NamedTuple):
    stream: int
    size: int
    begin: int
    end: int
    number: int
    discarded: int
    events_before: int
    serial: int
    events: list[tuple[int, int, int]]  # class, time, and the field "count"


def parse_packet(body: bytes) -> Packet:
    magic, stream, bits, _, *counts, _, event_count = HEAD.unpack_from(body)
    events, at = [], HEAD.size
    while at < len(body):
        kind, length, time, count = struct.unpack_from("<HHQ13xQ", body, at)
        events.append((kind, time, count))
        at += 12 + length
    assert (magic, bits, at, len(events)) == (0xC1FC1FC1, 8 * len(body), len(body), event_count)
    begin, end, number, discarded, events_before, serial = counts
    return Packet(stream, len(body), begin, end, number, discarded, events_before, serial, events)


def parse_pairs(body: bytes) -> Pairs:
    return {key: int(value) if sign == "#" or key == "time" else value
            for key, sign, value in re.findall(r"(\w+)([=#])([^\0]*)\0", body.decode())}


class Home:
    """`notes` gathers the tags of NOTE, and `followed` what FRESH and PROMISE carry."""

    def __init__(self, spool: Path, *options: str | Path,
                 preexec_fn: Callable[[], None] | None = None):
        self.socket, theirs = socket.socketpair()
        self.socket.settimeout(60)
        with theirs:
            self.agent = subprocess.Popen(
                [BUILD / "fake-agent", "--config", "/dev/null", "--spool", spool, *options,
                 "--serve", str(theirs.fileno())],
                pass_fds=[theirs.fileno()], stderr=subprocess.PIPE, preexec_fn=preexec_fn)
        self._reader = self.socket.makefile("rb")
        self.notes: list[str] = []
        self.followed: list[Packet | int] = []

    def send(self, kind: int, **pairs: Any) -> None:
        self.socket.sendall(wire.message(kind, **pairs))

    def receive_any(self) -> tuple[int, Any]:
        length, kind, version = struct.unpack("<IHH", self._reader.read(8))
        assert version == 1
        body = self._reader.read(length)
        is_packet = kind in (wire.PACKET, wire.FRESH, wire.NEWEST)
        content: Any = (parse_packet if is_packet else parse_pairs)(body)
        if kind == wire.NOTE:
            self.notes.append(content["tag"])
        if kind in (wire.FRESH, wire.PROMISE):
            self.followed.append(content if kind == wire.FRESH else content["time"])
        return kind, content

    def receive(self) -> tuple[int, Any]:
        while (message := self.receive_any())[0] in (wire.NOTE, wire.FRESH, wire.PROMISE):
            pass
        return message

    def gather(self, each: int, last: int) -> tuple[list[Any], Pairs]:
        found = []
        while (message := self.receive())[0] == each:
            found.append(message[1])
        assert message[0] == last, message
        return found, message[1]

    def ask(self, kind: int, answer: int, **pairs: Any) -> Pairs:
        self.send(kind, **pairs)
        return self.gather(0, answer)[1]

    def greet(self, run: str = RUN) -> Pairs:
        return self.ask(wire.HELLO, wire.WELCOME, run=run)

    def arm(self, probe: str) -> list[Pairs]:
        self.send(wire.PROBE, probe=probe)
        return self.gather(wire.CLASS, wire.DONE)[0]

    def start(self, probe: str, run: str = RUN, **limit: int) -> Pairs:
        welcome = self.greet(run)
        self.arm(probe)
        self.ask(wire.LIMIT, wire.AGREED, **limit)
        return welcome | self.ask(wire.START, wire.STARTED)

    def pull(self, start: int = 0) -> tuple[list[Packet], int]:
        self.send(wire.PULL, **{"from": start})
        packets, pulled = self.gather(wire.PACKET, wire.PULLED)
        return packets, pulled["next"]

    def resume(self, run: str = RUN) -> tuple[list[Pairs], Pairs]:
        self.greet(run)
        self.send(wire.RESUME)
        return self.gather(wire.CLASS, wire.STOPPED)

    def close(self) -> int:
        """Returns the agent's exit status."""
        self._reader.close()
        self.socket.close()
        if self.agent.returncode is None:
            said = self.agent.communicate(timeout=60)[1].decode()
            assert "Sanitizer" not in said and "runtime error" not in said, said
        return self.agent.wait()
