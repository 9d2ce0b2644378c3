"""Writing small CTF traces like LTTng's, and having the command babeltrace2 read them."""

import json
import re
import struct
import subprocess

EPOCH_S = 1_767_225_600  # 2026-01-01T00:00:00Z
INTEGERS = "".join(
    f"typealias integer {{ size = {bits}; align = 8; signed = {signed}; }} := {letter}{bits};\n"
    for bits in (8, 16, 32, 64) for letter, signed in (("u", "false"), ("s", "true")))
PREAMBLE = """
typealias floating_point { exp_dig = 8; mant_dig = 24; align = 8; } := f32;
typealias floating_point { exp_dig = 11; mant_dig = 53; align = 8; } := f64;
typealias integer { size = 8; align = 8; signed = true; encoding = UTF8; } := letter;
trace { major = 1; minor = 8; byte_order = le;
        packet.header := struct { u32 magic; u32 stream_id; }; };
env { hostname = "%s"; };
clock { name = "monotonic"; freq = 1000000000; offset_s = %d; absolute = %s; };
typealias integer { size = 64; align = 8; map = clock.monotonic.value; } := stamp;
"""
STREAM = """
stream { id = %d;
    packet.context := struct { stamp timestamp_begin; stamp timestamp_end; u64 content_size;
        u64 packet_size; u64 packet_seq_num; u64 events_discarded; u32 cpu_id; };
    event.header := struct { u32 id; stamp timestamp; };
    event.context := struct { s32 _vpid; letter _procname[8]; }; };
"""


def event(kind, ns, payload=b"", vpid=7):
    return ns, struct.pack("<IQi8s", kind, ns, vpid, b"nginx") + payload


def packet(cpu, *events, number=0, discarded=0, channel=0):
    body = b"".join(data for _, data in events)
    bits = 8 * (60 + len(body))
    return struct.pack("<II6QI", 0xC1FC1FC1, channel, events[0][0], events[-1][0], bits, bits,
                       number, discarded, cpu) + body


def write_trace(folder, classes, *streams, host="web", absolute=True, channels=1):
    """@classes maps each event's name to its fields, and gives ids in that order."""
    folder.mkdir(parents=True)
    text = "/* CTF 1.8 */\n" + INTEGERS + PREAMBLE % (host, EPOCH_S, str(absolute).lower())
    for channel in range(channels):
        text += STREAM % channel + "".join(
            f'event {{ name = "{name}"; id = {kind}; stream_id = {channel};'
            f" fields := struct {{ {fields} }}; }};\n"
            for kind, (name, fields) in enumerate(classes.items()))
    (folder / "metadata").write_text(text)
    for number, data in enumerate(streams):
        (folder / f"channel_{number}").write_bytes(data)
    return folder


def write_ctf_2(folder):
    """Two events `app:request`, a microsecond apart, with the kinds of field that CTF 2 adds."""
    def fixed(kind, bits, **more):
        return {"type": f"fixed-length-{kind}", "length": bits, "byte-order": "little-endian",
                **more}

    def stamp(role):
        return fixed("unsigned-integer", 64, roles=[role])

    def structure(**members):
        return {"type": "structure", "member-classes": [
            {"name": name, "field-class": member} for name, member in members.items()]}

    text = {"type": "null-terminated-string"}
    fragments = [
        {"type": "preamble", "version": 2},
        {"type": "trace-class", "environment": {"hostname": "web"}},
        {"type": "clock-class", "id": "monotonic", "frequency": 10**9, "origin": "unix-epoch",
         "offset-from-origin": {"seconds": EPOCH_S}},
        {"type": "data-stream-class", "default-clock-class-id": "monotonic",
         "packet-context-field-class": structure(
             begin=stamp("default-clock-timestamp"),
             end=stamp("packet-end-default-clock-timestamp")),
         "event-record-header-field-class": structure(at=stamp("default-clock-timestamp"))},
        {"type": "event-record-class", "name": "app:request", "payload-field-class": structure(
            state=fixed("unsigned-integer", 8, mappings={"idle": [[0, 0]], "busy": [[1, 1]]}),
            is_cached=fixed("boolean", 8), flags=fixed("bit-array", 16),
            digest={"type": "static-length-blob", "length": 2},
            size={"type": "variable-length-unsigned-integer"},
            detail={"type": "variant", "selector-field-location": {"path": ["state"]}, "options": [
                {"selector-field-ranges": [[0, 0]], "field-class": fixed("signed-integer", 8)},
                {"selector-field-ranges": [[1, 1]], "field-class": text, "name": "path"}]})}]
    metadata = "".join(f"\x1e{json.dumps(fragment)}\n" for fragment in fragments).encode()
    folder.mkdir(parents=True)
    (folder / "metadata").write_bytes(metadata)
    (folder / "channel_0").write_bytes(
        struct.pack("<3QBBH2s", 1000, 2000, 1000, 0, 4, 0x102, b"ab") + b"\xac\x02\xff"
        + struct.pack("<QBBH2s", 2000, 1, 0, 0, b"cd") + b"\x07/index\0")
    return folder


def parse_value(tokens):
    """One value of babeltrace2's text. An enum becomes its label, or else its number."""
    token = tokens.pop(0)
    if token == "(":
        inside = [tokens.pop(0) for _ in range(tokens.index(")") + 1)]
        return inside[0].strip('"') if inside[0].startswith('"') else int(inside[-2])
    if token not in "{[":
        return token[1:-1] if token[0] == '"' else float(token) if "." in token else int(token, 0)
    parts = {}
    while tokens[0] not in "}]":
        key, _ = tokens.pop(0), tokens.pop(0)
        parts[key] = parse_value(tokens)
    tokens.pop(0)
    return parts if token == "{" else list(parts.values())


def read_with_babeltrace(folder):
    """For each event: nanoseconds since the first, CPU, name as we spell it, and fields."""
    text = subprocess.run(
        ["babeltrace2", "--clock-seconds", "--no-delta", "--fields=emf", "--color=never", folder],
        capture_output=True, text=True, check=True).stdout
    events = []
    for line in text.splitlines():
        seconds, ns, name, rest = re.fullmatch(r"\[(\d+)\.(\d+)\] (\S+): (.*)", line).groups()
        tokens = re.findall(r'"[^"]*"|\[\d+\]|[^\s,]+', rest)
        where, context, payload = (parse_value(tokens) for _ in range(3))
        events.append((int(seconds + ns), where["cpu_id"], name.replace(":", "."),
                       {"context": context, **payload}))
    return [(ns - events[0][0], *rest) for ns, *rest in events]
