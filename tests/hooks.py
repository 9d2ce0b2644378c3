"""The records that xen-patches adds, read without xentrail's descriptions of them."""

import struct
from collections import namedtuple
from collections.abc import Iterable
from typing import Any

from stream import Record

LAYOUTS: dict[int, tuple[struct.Struct, Any]] = {}


def _hook(event: int, name: str, layout: str, fields: str) -> int:
    LAYOUTS[event] = struct.Struct(f"<{layout}"), namedtuple(name, fields)
    return event


STATE = _hook(0x23001, "State", "HHHH", "vcpu domain runstate cpu")
TSC = _hook(0x23002, "Tsc", "HHBBHIQQ",
            "vcpu domain is_emulated fraction_bits padding khz offset ratio")
PAUSE = _hook(0x42001, "Pause", "HHI", "domain by count")
UNPAUSE = _hook(0x42002, "Unpause", "HHI", "domain by count")
SHUTDOWN = _hook(0x42003, "Shutdown", "HHI", "domain by reason")
CRASH = _hook(0x42004, "Crash", "HH", "domain by")
WAIT = _hook(0x44001, "Wait", "HHHBBIQ", "vcpu domain emulator type is_read size address")
WAITED = _hook(0x44002, "Waited", "HH", "vcpu domain")
ENTRY = _hook(0x48001, "Entry", "HHII", "vcpu domain op argument")
RETURN = _hook(0x48002, "Return", "HHIIq", "vcpu domain op is_preempted result")
MAP = _hook(0x10F041, "Map", "HHIII", "domain peer ref bytes is_readonly")
UNMAP = _hook(0x10F042, "Unmap", "HHIII", "domain peer ref bytes is_readonly")
COPY = _hook(0x10F043, "Copy", "HHHHIII",
             "domain source destination flags source_ref destination_ref bytes")
SOFTIRQ = _hook(0x804001, "Softirq", "I", "number")
IPI = _hook(0x804002, "Ipi", "III", "vector targets first")
NMI = _hook(0x804003, "Nmi", "IQQ", "count first_tsc rip")
SEND = _hook(0x808001, "Send", "HHIHHI", "vcpu domain port target_vcpu target target_port")
DELIVERY = _hook(0x808002, "Delivery", "HHIHHI", "vcpu domain port source kind source_port")


def fields(record: Record) -> Any:
    """A named tuple. A record of another length than its layout's is an error."""
    layout, kind = LAYOUTS[record.event]
    return kind(*layout.unpack(struct.pack(f"<{len(record.words)}I", *record.words)))


def select(records: Iterable[Record], *events: int, **wanted: int) -> list[Record]:
    """The records of those events whose fields have the wanted values, in order of time."""
    found = [record for record in records if record.event in events
             and all(getattr(fields(record), name) == wanted[name] for name in wanted)]
    return sorted(found, key=lambda record: record.tsc)


def spelled(records: Iterable[Record]) -> list[tuple[int, ...]]:
    """Each as its event, followed by its fields."""
    return [(record.event, *fields(record)) for record in records]
