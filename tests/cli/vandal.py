"""vandal.py MISCHIEF COMMAND...: speaks protocol 1 to its session, badly, while COMMAND runs."""

import contextlib
import mmap
import os
import random
import socket
import struct
import subprocess
import sys
import time
from pathlib import Path

LANE_BYTES, STATES_AT, SLOT = 384, 128, 1 << 18


def call() -> socket.socket:
    link = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    link.connect(str(next(Path(os.environ["XENTRAIL_SOCKETS"]).iterdir())))
    return link


class Ring:
    def __init__(self, link: socket.socket):
        link.send(b"\1\0\0\0vandal.spray\0paint:[]{a:string b:<c:u8|>}\0")
        answer, (self.fd,), _, _ = socket.recv_fds(link, 100, 1)
        _, _, lanes, block_bytes, self.own_class = struct.unpack("<HHIIH", answer)
        self.memory = mmap.mmap(self.fd, 0)
        self.slots_at = lanes * LANE_BYTES
        self.records_at = self.slots_at + block_bytes // 8

    def write(self, number: int, kind: int, payload: bytes) -> None:
        record = struct.pack("<QIHH", time.monotonic_ns(), 1, kind, len(payload)) + payload
        at = self.records_at + 64 * number
        self.memory[at:at + len(record)] = record
        struct.pack_into("<I", self.memory, self.slots_at + 4 * number, 8 * number + 1)
        struct.pack_into("<Q", self.memory, 0, (number + 1) * SLOT)


def scribble(ring: Ring) -> None:
    dice = random.Random(1)
    for turn in range(300):
        ring.write(turn, ring.own_class, dice.randbytes(dice.randrange(4)) + b"\0" * (turn % 7))
        ring.memory[dice.randrange(ring.slots_at, ring.records_at + 20000)] = dice.randrange(256)
        if turn > 200:
            ring.memory[dice.choice([0, 2, 4, STATES_AT, STATES_AT + 8])] = dice.randrange(256)
        time.sleep(0.001)


def repeat(ring: Ring) -> None:
    """A hundred slots name one record, of which a block has room for one."""
    ring.write(0, ring.own_class, b"\1\0" + b"a" * 60000 + b"\0\1\0")
    ring.memory[ring.slots_at:ring.slots_at + 400] = struct.pack("<I", 1) * 100
    struct.pack_into("<Q", ring.memory, 0, 100 * SLOT)


def misbehave(mischief: str, link: socket.socket) -> None:
    if mischief in ("garbage", "version", "pose"):
        link.send({"garbage": b"\1\0\0\0no end", "version": b"\2\0\0\0",
                   "pose": b"\1\0\0\0kprobe.f\0\0<x>\0\0a\0b:[]<|>\0"}[mischief])
        link.recv(100)
    if mischief in ("garbage", "version", "pose", "silence"):
        return
    ring = Ring(link)
    if mischief == "resize":
        with contextlib.suppress(PermissionError):
            os.ftruncate(ring.fd, 0)
    elif mischief == "boast":
        struct.pack_into("<Q", ring.memory, 8, 2**64 - 1)
    elif mischief == "repeat":
        repeat(ring)
    elif mischief == "forge":
        for kind in range(5):
            ring.write(kind, kind, struct.pack("<IQ", 0, 5))
    else:
        scribble(ring)


if __name__ == "__main__":
    subprocess.run([*sys.argv[2:-1], "0"], check=True)
    with call() as own_link:
        misbehave(sys.argv[1], own_link)
        sys.exit(subprocess.run(sys.argv[2:], check=False).returncode)
