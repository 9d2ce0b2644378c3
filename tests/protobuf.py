"""Reading Perfetto's traces without xentrail's code."""

import struct
from collections import defaultdict

FLOW_BEGINS, FLOW_ENDS = 47, 48


def take_varint(data, at):
    number = shift = 0
    while True:
        number, at, shift = number | (data[at] & 0x7F) << shift, at + 1, shift + 7
        if data[at - 1] < 0x80:
            return number, at


def decode(data):
    """The values of each field of a message, by its number."""
    fields, at = defaultdict(list), 0
    while at < len(data):
        key, at = take_varint(data, at)
        value, at = (8, at) if key & 7 == 1 else take_varint(data, at)
        if key & 7:
            assert key & 7 in (1, 2) and at + value <= len(data)
            value, at = data[at:at + value], at + value
        fields[key >> 3].append(value)
    return fields


def read_arrows(trace):
    """The times at which each flow begins and ends."""
    arrows = defaultdict(dict)
    for packet in map(decode, decode(trace)[1]):
        for event in map(decode, packet[11]):
            for field in FLOW_BEGINS, FLOW_ENDS:
                for raw in event[field]:
                    arrows[struct.unpack("<Q", raw)][field] = packet[8][0]
    return [(arrow[FLOW_BEGINS], arrow[FLOW_ENDS]) for arrow in arrows.values()]
