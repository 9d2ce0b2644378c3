"""An agent that a test can tell how to misbehave."""

import contextlib
import struct
import time

(FAILED, NOTE, HELLO, WELCOME, LIST, NAME, DONE, PROBE, CLASS, REFUSED, LIMIT, AGREED, START,
 STARTED, PING, PONG, MARK, MARKED, FOLLOW, FRESH, PROMISE, PULL, PACKET, PULLED, STORED, STOP,
 STOPPED, RESUME, BYE) = range(1, 30)
NEWEST = 44


def message(kind, body=b"", version=1, **pairs):
    body += b"".join(f"{key}{'#' if isinstance(value, int) else '='}{value}\0".encode()
                     for key, value in pairs.items())
    return struct.pack("<IHH", len(body), kind, version) + body


def packet(serial, when, count=10, stream=0):
    events = b"".join(struct.pack("<HHQQ", 0, 8, when + i, serial * count + i)
                      for i in range(count))
    bits = 8 * (72 + len(events))
    return struct.pack("<4I6Q2I", 0xC1FC1FC1, stream, bits, bits, when, when + count, serial, 0,
                       serial * count, serial, 0, count) + events


class Agent:
    """It has 20 packets of 10 events. A keyword names a request, and replaces the answer."""

    def __init__(self, **answers):
        self.answers = {globals()[name]: answer for name, answer in answers.items()}
        self.heard = []
        self.packets = []
        self.classes = -1

    def kinds(self):
        return [kind for kind, _ in self.heard]

    def usual(self, kind, pairs):
        now = time.monotonic_ns()
        if kind == START:
            self.packets = [packet(serial, now + 100 * serial) for serial in range(20)]
        if kind == PULL:
            return b"".join(message(PACKET, one) for one in self.packets[int(pairs["from"]):]
                            ) + message(PULLED, next=len(self.packets))
        if kind == PROBE and "nothing" in pairs["probe"]:
            return message(REFUSED, tag="probe-no-symbol", text='no symbol "nothing"')
        self.classes = -1 if kind == HELLO else self.classes + (kind == PROBE)
        classes = self.classes
        return {
            HELLO: message(WELCOME, kernel="k", cpus=1, clock_khz=10**6),
            PROBE: message(CLASS, id=classes, name=f"kprobe.p{classes}", fields="n:u64")
            + message(DONE),
            LIMIT: message(AGREED, max_bytes=min(int(pairs.get("max_bytes", 0)), 1 << 20)),
            START: message(STARTED, time=str(now)),
            PING: message(PONG, time=str(now)),
            STOP: message(STOPPED, time=str(now)),
            RESUME: message(STOPPED, time=str(now)),
            BYE: message(DONE),
        }.get(kind, b"")

    def __call__(self, connection):
        with connection, connection.makefile("rb") as reader, contextlib.suppress(OSError):
            while len(head := reader.read(8)) == 8:
                length, kind, _ = struct.unpack("<IHH", head)
                pairs = dict(pair.replace("#", "=", 1).split("=", 1)
                             for pair in reader.read(length).decode().split("\0")[:-1])
                self.heard.append((kind, pairs))
                usual = self.usual(kind, pairs)
                answer = self.answers.get(kind, usual)
                for piece in answer(self, usual) if callable(answer) else [answer]:
                    if piece is None:
                        return
                    connection.sendall(piece)
