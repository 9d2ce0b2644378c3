"""Recordings, written from docs/formats.md without xentrail. Cycles are nanoseconds."""

import json
import struct
from pathlib import Path
from typing import Any

from stream import BLOCKED, IDLE, RUNNABLE, RUNNING, change, item, window

KHZ = 1_000_000
US, MS, SECOND = 10**3, 10**6, 10**9
START = 500 * SECOND
WEB_UUID = "11111111-2222-3333-4444-555555555555"
INTEGERS = {"u8": "B", "u16": "H", "u32": "I", "u64": "Q", "s32": "i", "s64": "q"}

SEND = ("kprobe.tcp_sendmsg", "tid:u32 comm:string size:u64")
SWITCH = ("tracepoint.sched.sched_switch",
          "tid:u32 pid:u32 comm:string prev_comm:string prev_pid:s32 prev_state:s64 "
          "next_comm:string next_pid:s32")

Kind = tuple[str, str]


def describe_field(field: str) -> str:
    name, kind = field.split(":")
    if kind != "bytes":
        return f'<field name="{name}" type="{kind}"/>'
    return (f'<field name="_{name}" type="u16" hidden="true"/>'
            f'<sequence name="{name}" type="u8" length="_{name}"/>')


def encode(kind: str, value: Any) -> bytes:
    if kind == "string":
        return (value if isinstance(value, bytes) else str(value).encode()) + b"\0"
    if kind == "bytes":
        return struct.pack("<H", len(value)) + bytes(value)
    return struct.pack("<" + INTEGERS[kind], value)


def raw_event(number: int, time: int, payload: bytes) -> bytes:
    return struct.pack("<HHQ", number, len(payload), time) + payload


class Node:
    """One run. Unless it is given anchors, its clock is the host's."""

    def __init__(self, name: str = "web", domain: int = 1, kinds: tuple[Kind, ...] = (SEND,),
                 anchors: list[tuple[int, int, int, str]] | None = None, **facts: Any):
        self.kinds = kinds
        self.anchors = [(START, START, 0, "same-counter")] if anchors is None else anchors
        self.facts: dict[str, Any] = {
            "name": name, "domain": domain, "uuid": WEB_UUID if name == "web" else None,
            "kernel": "6.1.0", "agent": "0.1.0", "vcpus": 2, "clock_khz": KHZ, "run": "r1",
            "max_bytes": 1 << 26, "overwrites": False, "started_tsc": str(START),
            "ended_tsc": str(START + 10 * SECOND), "ending": "stopped", "is_pulled": True,
            "stored": 0, **facts}
        self.streams: dict[int, bytes] = {}
        self.sent: dict[int, tuple[int, int]] = {}

    def event(self, time: int, *values: Any, kind: int = 0) -> bytes:
        types = [field.split(":")[1] for field in self.kinds[kind][1].split()]
        return raw_event(kind, time, b"".join(map(encode, types, values)))

    def send(self, time: int, size: int = 1) -> bytes:
        return self.event(time, 7, "nginx", size)

    def packet(self, *events: bytes, vcpu: int = 0, discarded: int = 0, arrives: bool = True,
               span: tuple[int, int] | None = None, count: int | None = None) -> "Node":
        times = [struct.unpack_from("<Q", event, 4)[0] for event in events if len(event) >= 12]
        begin, end = span or (min(times), max(times))
        number, before = self.sent.get(vcpu, (0, 0))
        body, count = b"".join(events), len(events) if count is None else count
        bits = 8 * (72 + len(body))
        head = struct.pack("<4I6Q2I", 0xC1FC1FC1, vcpu, bits, bits, begin, end, number, discarded,
                           before, self.facts["stored"], vcpu, count)
        self.streams[vcpu] = self.streams.get(vcpu, b"") + (head + body if arrives else b"")
        self.sent[vcpu] = number + 1, before + count
        self.facts["stored"] += 1
        return self

    def write(self, folder: Path) -> None:
        own = folder / "xentrail"
        own.mkdir(parents=True)
        (own / "node.json").write_text(json.dumps(self.facts))
        (own / "anchors").write_text(
            "".join(" ".join(map(str, anchor)) + "\n" for anchor in self.anchors))
        (own / "events.xml").write_text('<events version="1" align="packed">\n' + "".join(
            f'<event name="{name}" id="{number}">{"".join(map(describe_field, fields.split()))}'
            "</event>\n" for number, (name, fields) in enumerate(self.kinds)) + "</events>\n")
        for stream, data in self.streams.items():
            (folder / f"stream-{stream}").write_bytes(data)


def turns(cpu: int, *spans: tuple[int, int, int, int], waking: int = 0) -> bytes:
    """A CPU that is idle but for each (domain, vcpu, from, to), woken `waking` before."""
    records = []
    for domain, vcpu, begin, end in spans:
        records += [
            change(START + begin - waking, domain, vcpu, BLOCKED, RUNNABLE),
            change(START + begin, IDLE, cpu, RUNNING, RUNNABLE),
            change(START + begin, domain, vcpu, RUNNABLE, RUNNING),
            change(START + end, domain, vcpu, RUNNING, BLOCKED),
            change(START + end, IDLE, cpu, RUNNABLE, RUNNING)]
    return window(cpu, *records)


def capture(*windows: bytes, host: str = "alpha") -> bytes:
    ended = window(0, item(kind="end"))
    return window(
        0, item(kind="host", name=host, cpu_khz=KHZ, time="2025-01-01T00:00:00Z", tsc=str(START)),
        item(kind="domain", domain=1, name="web", uuid=WEB_UUID),
        item(kind="domain", domain=2, name="db")) + b"".join(windows) + ended


def write_recording(folder: Path, xen: bytes | None, *nodes: Node, **manifest: Any) -> Path:
    (folder / "nodes").mkdir(parents=True)
    (folder / "manifest.json").write_text(json.dumps({
        "format": "xentrail-recording", "version": 1, "host": "alpha",
        "home_domain": 9 if xen is None else 0, "cpu_khz": KHZ, "time": "2025-01-01T00:00:00Z",
        "tsc": str(START), "probes": [], "left_out": [], "is_complete": True, **manifest}))
    if xen is not None:
        (folder / "xen.trace").write_bytes(xen)
    for number, node in enumerate(nodes):
        name = f"n{number}" if not node.facts["name"].isalnum() else node.facts["name"]
        node.write(folder / "nodes" / (name + "~2" * (folder / "nodes" / name).exists()))
    return folder
