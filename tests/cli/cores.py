"""Dumps of hosts that never were: rings as Xen writes them, in an ELF core."""

import struct
from pathlib import Path

from stream import PADDING, record

PAGE = 4096
FIRST_WORD = 129  # of the table's frames, with Xen's default of 256 CPUs
SIGNATURE_FRAME, TABLE_FRAME, RING_FRAME = 0x100, 0x102, 0x110
CPU_KHZ = 2_400_000
OVERWRITE = 1 << 5


class Ring:
    """`written` has every record, with its place in bytes since the first."""

    def __init__(self, pages: int = 4, junk: bytes = b""):
        self.pages, self.size = pages, pages * PAGE - 8
        self.data = bytearray(junk[-self.size:].rjust(self.size, b"\0"))
        self.produced = self.consumed = 0
        self.written: list[tuple[int, bytes]] = []
        self.indices: tuple[int, int] | None = None

    def write(self, *records: bytes) -> "Ring":
        for one in records:
            left = self.size - self.produced % self.size
            if len(one) > left:
                timed = left > 32
                tsc = struct.unpack_from("<Q", one, 4)[0] if timed else None
                words = left // 4 - 1 - 2 * timed
                header = record(PADDING, tsc, *[0] * words)[:left - 4 * words]
                self.scribble(header)
                self.produced += left
            self.scribble(one)
            self.written.append((self.produced, one))
            self.produced += len(one)
        return self

    def scribble(self, data: bytes) -> None:
        at = self.produced % self.size
        data = data[:self.size - at]
        self.data[at:at + len(data)] = data

    def consume(self, leaving: int = 0) -> "Ring":
        self.consumed = self.written[-leaving][0] if leaving else self.produced
        return self

    def intact(self, margin: int = 0) -> list[bytes]:
        return [one for at, one in self.written if at >= self.produced - self.size + margin]

    def image(self) -> bytes:
        cons, prod = self.indices or (
            self.consumed % (2 * self.size), self.produced % (2 * self.size))
        return struct.pack("<II", cons, prod) + self.data


def signature(frame: int, table_frame: int, cpus: int, table_pages: int = 1, version: int = 1,
              khz: int = CPU_KHZ) -> bytes:
    return struct.pack("<16sIIQQIIHHI", b"XenTraceBuffers", version, cpus, frame, table_frame,
                       table_pages, khz, 4, 17, OVERWRITE).ljust(PAGE, b"\0")


def ring_frame(cpu: int, page: int, pages: int = 4) -> int:
    """Backwards, since a ring's pages need not follow each other."""
    return RING_FRAME + cpu * pages + pages - 1 - page


def memory(*rings: Ring | None, signed: bool = True, base: int = 0) -> dict[int, bytes]:
    """Pages by frame."""
    assert rings[0]
    count, pages = rings[0].pages, {}
    table = bytearray(-(-4 * (FIRST_WORD + len(rings) * count) // PAGE) * PAGE)
    struct.pack_into("<H", table, 0, count)
    for cpu, ring in enumerate(rings):
        if ring:
            offset, image = FIRST_WORD + cpu * count, ring.image()
            struct.pack_into("<H", table, 2 + 2 * cpu, offset)
            for page in range(count):
                frame = base + ring_frame(cpu, page, count)
                struct.pack_into("<I", table, 4 * (offset + page), frame)
                pages[frame] = image[page * PAGE:][:PAGE]
    for page in range(len(table) // PAGE):
        pages[base + TABLE_FRAME + page] = bytes(table[page * PAGE:][:PAGE])
    if signed:
        pages[base + SIGNATURE_FRAME] = signature(
            base + SIGNATURE_FRAME, base + TABLE_FRAME, len(rings), len(table) // PAGE)
    return pages


def headers(segments: list[tuple[int, int, int]]) -> bytes:
    """Each segment is an offset, a physical address and a length."""
    return struct.pack("<16sHHIQQQIHHHHHH", b"\x7fELF\2\1\1", 4, 62, 1, 0, 64, 0, 0, 64, 56,
                       len(segments), 0, 0, 0) + b"".join(
        struct.pack("<IIQQQQQQ", 1, 0, offset, 0xFFFF830000000000 + address, address, size, size, 0)
        for offset, address, size in segments)


def write_core(path: Path, pages: dict[int, bytes], hole: int = 0) -> Path:
    """A segment for each page, and then one of `hole` bytes that takes no disk."""
    start = 64 + 56 * (len(pages) + 1)
    frames = sorted(pages)
    segments = [(start + PAGE * at, PAGE * frame, PAGE) for at, frame in enumerate(frames)]
    segments.append((start + PAGE * len(pages), 1 << 44, hole))
    with path.open("wb") as file:
        file.write(headers(segments) + b"".join(pages[frame] for frame in frames))
        file.truncate(file.tell() + hole)
    return path
