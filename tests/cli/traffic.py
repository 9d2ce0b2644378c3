"""Recordings with socket events, written from formats/ctf/socket.h without xentrail."""

import struct
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from recordings import START, Node, encode, raw_event, write_recording

PROTOCOLS = ("tcp", "udp", "unix_stream", "unix_datagram")
PEEK, UNPLACED = 1, 2
READ, WRITE = 1, 6
WAITS = ("first_arrived", "last_arrived", "woken", "resumed")

HEAD = ("tid:u32 pid:u32 comm:string protocol:u8 call:u8 flags:u8 local:string local_port:u16 "
        "remote:string remote_port:u16 socket:u64 peer:u64 first:u64 bytes:u32 hash:u32 took:u64 "
        "blur:u32")
RECEIVE_HEAD = HEAD + "".join(f" {name}:u64" for name in WAITS)
STACK_XML = (
    '<field name="_stack" type="u16" hidden="true"/><sequence name="stack" length="_stack">'
    '<struct><field name="address" type="u64"/><field name="function" type="string"/>'
    '<field name="file" type="string"/><field name="line" type="u32"/></struct></sequence>')
KINDS = (("socket.send", HEAD + " payload:bytes"),
         ("socket.receive", RECEIVE_HEAD + " payload:bytes"),
         ("shop.note", "tid:u32 pid:u32 comm:string text:string"))

Frame = tuple[int, str, str, int]


class Talker(Node):
    """A node whose events may be added in any order. Times count from START."""

    def __init__(self, name: str, domain: int, **facts: Any):
        super().__init__(name, domain, KINDS, **facts)
        self.said: list[tuple[int, bytes | int]] = []

    def note(self, time: int, text: str, pid: int = 7, tid: int = 0) -> None:
        self.said.append((time, self.event(START + time, tid or pid, pid, "app", text, kind=2)))

    def lose(self, time: int, count: int) -> None:
        self.said.append((time, count))

    def write(self, folder: Path) -> None:
        waiting: list[bytes] = []
        discarded = 0
        for time, said in sorted(self.said, key=lambda each: each[0]):
            if isinstance(said, bytes):
                waiting.append(said)
            if waiting and (isinstance(said, int) or len(waiting) == 1000):
                self.packet(*waiting, discarded=discarded)
                waiting = []
            if isinstance(said, int):
                discarded += said
                self.packet(discarded=discarded, span=(START + time, START + time))
        if waiting:
            self.packet(*waiting, discarded=discarded)
        super().write(folder)
        xml = folder / "xentrail" / "events.xml"
        payload = '<field name="_payload"'
        xml.write_text(xml.read_text().replace(payload, STACK_XML + payload))


@dataclass
class Socket:
    """One end. `sent` and `read` are the positions of the next bytes, and move on."""

    node: Talker
    protocol: str
    local: tuple[str, int]
    remote: tuple[str, int]
    socket: int = 0
    peer: int = 0
    sent: int = 0
    read: int = 0
    comm: str = "app"
    pid: int = 7
    tid: int = 0
    stack: list[Frame] = field(default_factory=list)

    def encode(self, time: int, size: int, is_receive: bool, first: int, flags: int = 0,
               took: int = 0, blur: int = 0, digest: int = 0, payload: bytes = b"",
               **waits: int) -> bytes:
        values = [self.tid or self.pid, self.pid, self.comm, PROTOCOLS.index(self.protocol),
                  READ if is_receive else WRITE, flags, *self.local, *self.remote, self.socket,
                  self.peer, first, size, digest, took, blur]
        values += [waits.get(name, 0) for name in WAITS]
        types = [each.split(":")[1] for each in (RECEIVE_HEAD if is_receive else HEAD).split()]
        frames = b"".join(b"".join(map(encode, ("u64", "string", "string", "u32"), frame))
                          for frame in self.stack)
        return raw_event(is_receive, START + time, b"".join(map(encode, types, values))
                         + struct.pack("<H", len(self.stack)) + frames + encode("bytes", payload))

    def is_stream(self) -> bool:
        return self.protocol in ("tcp", "unix_stream")

    def send(self, time: int, size: int = 10, **more: Any) -> None:
        self.node.said.append((time, self.encode(time, size, False, self.sent, **more)))
        self.sent += size * self.is_stream()

    def receive(self, time: int, size: int = 10, **more: Any) -> None:
        self.node.said.append((time, self.encode(time, size, True, self.read, **more)))
        self.read += size * (self.is_stream() and not more.get("flags", 0) & PEEK)

    def used_by(self, **process: Any) -> "Socket":
        return replace(self, **process)


def address_of(node: Talker) -> str:
    return f"10.0.0.{node.facts['domain']}"


def tcp(client: Talker, server: Talker, origins: tuple[int, int] = (1000, 900_000),
        ports: tuple[int, int] = (40000, 80)) -> tuple[Socket, Socket]:
    """As on Linux, the end that connected has its own origin one too low."""
    up, down = origins
    near, far = (address_of(client), ports[0]), (address_of(server), ports[1])
    too_low = (up - 1) % 2**32
    return (Socket(client, "tcp", near, far, down, too_low, too_low + 1, down, "client", 7),
            Socket(server, "tcp", far, near, up, down, down, up, "server", 9))


def udp(client: Talker, server: Talker, host: str = "") -> tuple[Socket, Socket]:
    near, far = (host or address_of(client), 40000), (host or address_of(server), 53)
    return (Socket(client, "udp", near, far, comm="client"),
            Socket(server, "udp", far, near, comm="server", pid=9))


def unix(node: Talker, protocol: str = "unix_stream",
         ids: tuple[int, int] = (1, 2)) -> tuple[Socket, Socket]:
    near, far = ("", 0), ("/run/app.sock", 0)
    return (Socket(node, protocol, near, far, ids[0], ids[1], comm="client"),
            Socket(node, protocol, far, near, ids[1], ids[0], comm="server", pid=9))


def write_traffic(folder: Path, *nodes: Talker, xen: bytes | None = None, **manifest: Any) -> Path:
    return write_recording(folder, xen, *nodes, **manifest)
