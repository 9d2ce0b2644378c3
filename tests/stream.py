"""The hypervisor's stream, read and written without xentrail, so that tests can judge it."""

import struct
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

LOST, PADDING, WINDOW = 0x1F001, 0x1F002, 0x1F003
ITEM_BEGIN, ITEM_DATA = 0x1F0F0, 0x1F0F1
ITEM_MAGIC = 0x4C525458
WINDOW_HEADER = 2 << 28 | WINDOW
RUNNING, RUNNABLE, BLOCKED, OFFLINE = range(4)
IDLE, NOBODY = 0x7FFF, 0x8000
ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"


class TornError(Exception):
    """The bytes are not whole windows of whole records."""


@dataclass(frozen=True, slots=True)
class Record:
    cpu: int
    event: int
    tsc: int  # its own, or that of the record before it on its CPU
    words: tuple[int, ...]

    @property
    def first_lost_tsc(self) -> int:
        return self.words[2] | self.words[3] << 32


class Capture:
    """A whole capture. Making one checks its framing, and that time goes forward on each CPU."""

    def __init__(self, source: Path | bytes):
        self.data = source if isinstance(source, bytes) else source.read_bytes()
        if self.data.startswith(ZSTD_MAGIC):
            self.data = subprocess.run(
                ["zstd", "-dc"], input=self.data, stdout=subprocess.PIPE, check=True).stdout
        everything = list(self._parse())
        self.is_described = any(record.event == ITEM_BEGIN for record in everything)
        self.described_words = [
            word for record in everything if record.event == ITEM_DATA for word in record.words]
        self.records = [
            record for record in everything if record.event not in (PADDING, ITEM_BEGIN, ITEM_DATA)]
        self.losses = [record for record in self.records if record.event == LOST]
        self.lost = sum(loss.words[0] for loss in self.losses)
        self.gaps = [loss for loss in self.losses if loss.words[0] == 0]
        self.events = {record.event for record in self.records} - {LOST}
        self.classes = {event >> 16 for event in self.events}
        self.cpus = {record.cpu for record in self.records}

    def _parse(self) -> Iterator[Record]:
        if len(self.data) % 4:
            raise TornError(f"{len(self.data)} bytes are not whole words")
        words = memoryview(self.data).cast("I")
        now: dict[int, int] = {}
        at = 0
        while at < len(words):
            if len(words) - at < 3 or words[at] != WINDOW_HEADER:
                raise TornError(f"no window begins at byte {4 * at}")
            cpu, end = words[at + 1], at + 3 + words[at + 2] // 4
            if end > len(words):
                raise TornError(f"the window at byte {4 * at} is cut")
            at += 3
            while at < end:
                header, start = words[at], at + 1 + 2 * (words[at] >> 31)
                if header >> 31:
                    tsc = words[at + 1] | words[at + 2] << 32
                    if tsc < now.get(cpu, 0):
                        raise TornError(f"time goes back at byte {4 * at}")
                    now[cpu] = tsc
                at = start + (header >> 28 & 7)
                yield Record(cpu, header & 0xFFFFFFF, now.get(cpu, 0), tuple(words[start:at]))
            if at != end:
                raise TornError(f"a record crosses the end of a window at byte {4 * end}")

    def on(self, cpu: int) -> list[Record]:
        return [record for record in self.records if record.cpu == cpu]

    @property
    def cycles(self) -> int:
        times = [record.tsc for record in self.records if record.tsc]
        return max(times) - min(times)


def record(event: int, tsc: int | None, *words: int) -> bytes:
    header = event | len(words) << 28
    start = struct.pack("<I", header) if tsc is None else struct.pack("<IQ", header | 1 << 31, tsc)
    return start + struct.pack(f"<{len(words)}I", *words)


def window(cpu: int, *records: bytes) -> bytes:
    body = b"".join(records)
    return record(WINDOW, None, cpu, len(body)) + body


def change(tsc: int, domain: int, vcpu: int, old: int, new: int) -> bytes:
    return record(0x21001 | old << 8 | new << 4, tsc, domain << 16 | vcpu)


def loss(first_tsc: int, tsc: int, count: int, domain: int = NOBODY, vcpu: int = 0) -> bytes:
    return record(LOST, tsc, count, vcpu << 16 | domain, first_tsc & 0xFFFFFFFF, first_tsc >> 32)


def item(version: int = 1, /, **fields: int | str | bytes) -> bytes:
    text = b""
    for key, value in fields.items():
        spelled = value if isinstance(value, bytes) else str(value).encode()
        text += key.encode() + (b"#" if isinstance(value, int) else b"=") + spelled + b"\0"
    pieces = [text[at:at + 28].ljust(28, b"\0") for at in range(0, len(text), 28)]
    return record(ITEM_BEGIN, None, ITEM_MAGIC, version, len(text)) + b"".join(
        record(ITEM_DATA, None, *struct.unpack("<7I", piece)) for piece in pieces)


def packed(event: int, tsc: int | None, layout: str, *values: int | float | bytes) -> bytes:
    """A record whose payload is in the notation of `struct`, padded to whole words."""
    payload = struct.pack(f"<{layout}", *values)
    payload += bytes(-len(payload) % 4)
    return record(event, tsc, *struct.unpack(f"<{len(payload) // 4}I", payload))


def swapped(capture: bytes) -> bytes:
    count = len(capture) // 4
    return struct.pack(f">{count}I", *struct.unpack(f"<{count}I", capture))


def old_record(size: int, order: str, cpu: int, tsc: int, event: int, *values: int) -> bytes:
    """As Xen 3.0 and 3.1 had them. The padding of the 60-byte form has whatever was there."""
    five = (*values, 0, 0, 0, 0, 0)[:5]
    if size == 36:
        return struct.pack(f"{order}IQI5I", cpu, tsc, event, *five)
    return struct.pack(f"{order}IQII5Q", cpu, tsc, event, 0xDEADBEEF, *five)
