"""`xentrail export --ctf`, as babeltrace2 reads it."""

import json
import re
import subprocess

import pytest
from programs import SAMPLES, described, xentrail
from stream import RUNNABLE, RUNNING, change, item, loss, packed, record, window

ENTRY = 0x81001
TOKEN = re.compile(r'"(?:\\.|[^"\\])*"|\[\d+\] =|[][{}():=]|[^][{}():=,\s]+')


def parse(tokens):
    """Take one value, as babeltrace2 prints it, off the end of the reversed `tokens`."""
    token = tokens.pop()
    if token == "(":
        label, _, _, _, number, _ = (tokens.pop() for _ in range(6))
        return int(number, 0) if label == "<unknown>" else json.loads(label)
    if token == "[":
        elements = []
        while tokens.pop() != "]":
            elements.append(parse(tokens))
        return elements
    if token == "{":
        return parse_members(tokens)
    if token.startswith('"'):
        return re.sub(r"\\(.)", r"\1", token[1:-1])
    return int(token, 0) if re.fullmatch(r"-?\d+|0x\w+", token) else float(token)


def parse_members(tokens):
    """What the export adds to a structure is taken out again, as docs/exporting.md has it."""
    members = {}
    while tokens[-1] != "}":
        if tokens[-1] == "{":
            members = parse(tokens)
            continue
        name, _, value = tokens.pop(), tokens.pop(), parse(tokens)
        if re.fullmatch(r"_union\d+", name):
            members |= value
        elif not re.fullmatch(r"_\w+_(length|case)", name):
            members[name] = value
    tokens.pop()
    if "_bits" in members:
        return Flags(members)
    return members.get("_item", members)


class Flags:
    def __init__(self, members):
        self.bits = members.pop("_bits")
        self.names = [name for name, is_set in members.items() if is_set]

    def __eq__(self, listed):
        unnamed = sum(int(each, 16) for each in listed if each.startswith("0x"))
        return (self.names == [each for each in listed if not each.startswith("0x")]
                and self.bits & unnamed == unnamed
                and (self.bits ^ unnamed).bit_count() == len(self.names))


def babeltrace(*arguments):
    return subprocess.run(["babeltrace2", "--no-delta", "--color=never", *arguments],
                          capture_output=True, text=True, check=True, timeout=60)


def read(folder):
    events = []
    for line in babeltrace("--clock-cycles", folder).stdout.splitlines():
        cycles, name, rest = re.fullmatch(r"\[(\d+)\] (\S+): (.*)", line).groups()
        tokens = TOKEN.findall(rest)[::-1]
        events.append({"time_cycles": int(cycles), "event": name} | parse(tokens) | parse(tokens)
                      | {"fields": parse(tokens)})
    return events


def with_numbers(value):
    """JSON has addresses and TSCs as strings."""
    if isinstance(value, dict):
        return {key: with_numbers(each) for key, each in value.items()}
    if isinstance(value, str) and re.fullmatch(r"0x[0-9a-f]+|\d+", value):
        return int(value, 0)
    return value


def is_same(ours, dumped):
    if isinstance(ours, dict):
        return list(ours) == list(dumped) and all(is_same(ours[key], dumped[key]) for key in ours)
    if isinstance(ours, list):
        return len(ours) == len(dumped) and all(map(is_same, ours, dumped))
    if isinstance(dumped, bool):
        return bool(ours) == dumped
    return ours == (with_numbers(dumped) if isinstance(ours, int) else dumped)


def export(tmp_path, *arguments, **settings):
    run = xentrail("export", "-o", tmp_path / "out.ctf", *arguments, **settings)
    assert run.status == 0, run.err
    return tmp_path / "out.ctf"


def compare_with_dump(tmp_path, *arguments, **settings):
    events = read(export(tmp_path, *arguments, **settings))
    dumped = xentrail("dump", "--json", *arguments, **settings).json_lines
    assert len(events) == len(dumped) > 0
    # babeltrace2 orders streams by nanoseconds, of which each has several cycles.
    events.sort(key=lambda event: (event["time_cycles"], event["host"], event["cpu_id"]))
    for event, line in zip(events, dumped):
        assert is_same(event, {
            "time_cycles": line["time_cycles"],
            "event": "undescribed" if line["event"] == line["id"] else line["event"],
            "host": line["host"] or "unnamed", "cpu_id": line["cpu"], "xen_id": line["id"],
            "domain": -1 if line["domain"] is None else line["domain"],
            "vcpu": -1 if line["vcpu"] is None else line["vcpu"],
            "domain_name": line["domain_name"] or "-", "fields": line["fields"]}), (event, line)
    return events


def warnings(folder):
    return re.findall(r"discarded (\d+) (event|packet)s? between \[(\S+)\] and \[(\S+)\].*/(\S+)\"",
                      babeltrace("--clock-seconds", folder).stderr)


@pytest.mark.parametrize("path", sorted(SAMPLES.glob("*.trace.zst")), ids=lambda path: path.name)
def test_real_captures_have_the_events_and_losses_of_the_dump(tmp_path, path):
    compare_with_dump(tmp_path, path)
    discarded = [int(count) for count, what, *_ in warnings(tmp_path / "out.ctf")
                 if what == "event"]
    assert sum(discarded) == xentrail("info", "--json", path).json["lost_records"]


def test_a_range_and_a_filter_apply(tmp_path):
    compare_with_dump(tmp_path, "--from=10ms", "--to=-10ms", "--filter=domain == 1",
                      SAMPLES / "capture-v1.trace.zst")


def test_every_type_of_the_language(tmp_path):
    data = described() + window(
        0, packed(0x0100F013, 1, "bBBHBHH2s2s2xf8s", 1, 2, 5, 0xFFE, 3, 80, 443, b"ab", b"c", 0.5,
                  b"done"),
        packed(0x0100F011, 2, "bBB1x2s2sf16s", -1, 0, 0x82, b"y", b"zz", -2.25, b"none"),
        packed(0x0100F010, 3, "Q", 16), record(0x0100F010, 4, 1, 2, 3), record(0x0200F001, 5, 7))
    events = compare_with_dump(tmp_path, "--events", SAMPLES / "descriptions-v1.xml",
                               "--vendor=amd", "--xen-version=4.17", "-", input=data)
    assert [list(event["fields"])[0] for event in events] == [
        "number", "number", "where", "words", "words"]


def test_keywords_and_what_ctf_cannot_nest(tmp_path):
    (tmp_path / "mine.xml").write_text("""<events version="1" align="packed">
      <event name="struct" id="0x0100f001">
        <field name="event" type="u8"/> <field name="align" type="s8"/>
        <field name="string" type="f64"/> <field name="_enum_length" type="u8"/>
        <array name="stream" count="2"><array type="u8" count="2"/></array>
        <sequence name="enum" type="u8" length="event"/>
        <array name="variant" count="2"><struct>
          <field name="tag" type="u8" hidden="true"/>
          <union tag="tag">
            <case value="0"/>
            <case value="1"><field name="integer" type="u8"/></case>
            <default><union tag="event">
              <case value="2"><field name="clock" type="s16"/></case>
            </union></default>
          </union>
        </struct></array>
        <array name="trace" count="1"><union tag="event">
          <default><field name="signed" type="bool"/></default>
        </union></array>
      </event></events>""")
    data = described() + window(
        0, packed(0x0100F001, 1, "BbdB6BBBBhB", 2, -3, 1.5, 9, *range(6), 1, 7, 5, -300, 1),
        packed(0x0100F001, 2, "BbdB6BBBBB", 2, -3, 1.5, 9, *range(6), 0, 1, 8, 0))
    first, second = read(export(tmp_path, "--events", tmp_path / "mine.xml", "-", input=data))
    assert first["fields"] == {
        "event": 2, "align": -3, "string": 1.5, "0_enum_length": 9, "stream": [[0, 1], [2, 3]],
        "enum": [4, 5], "variant": [{"integer": 7}, {"clock": -300}], "trace": [{"signed": 1}]}
    assert second["fields"]["variant"] == [{}, {"integer": 8}]


def test_losses_are_discarded_where_they_happened_whatever_the_filter(tmp_path):
    data = described() + window(0, loss(100, 110, 40), record(ENTRY, 120), loss(130, 150, 2))
    data += window(1, record(ENTRY, 100), loss(160, 170, 0), record(ENTRY, 180))
    assert warnings(export(tmp_path, '--filter=event == "hvm.entry"', "-", input=data)) == [
        ("40", "event", "0.000000000", "0.000000010", "host0-cpu0"),
        ("2", "event", "0.000000030", "0.000000050", "host0-cpu0"),
        ("1", "packet", "0.000000060", "0.000000070", "host0-cpu1")]


def test_hosts_share_a_clock_that_tells_the_time_of_day(tmp_path):
    for name, khz, time in (("a", 2_000_000, "00:00:01.25"), ("b", 500_000, "00:00:02")):
        (tmp_path / name).write_bytes(
            window(0, item(kind="host", name=name, cpu_khz=khz, tsc="1000",
                           time=f"2001-09-09T{time}Z"))
            + window(0, record(ENTRY, 1000), record(ENTRY, 1000 + 125 * khz)))
    events = compare_with_dump(tmp_path, tmp_path / "b", tmp_path / "a")
    assert [event["host"] for event in events] == ["a", "a", "b", "b"]
    shown = babeltrace("--clock-gmt", "--clock-date", tmp_path / "out.ctf").stdout
    assert re.findall(r"^\[2001-09-09 00:00:(\S+)\]", shown, re.MULTILINE) == [
        "01.250000000", "01.375000000", "02.000000000", "02.125000000"]


def test_a_long_stream_has_many_packets(tmp_path):
    data = described() + window(0, *(record(ENTRY, 1 + turn) for turn in range(30_000)))
    folder = export(tmp_path, "-", input=data)
    counts = subprocess.run(["babeltrace2", folder, "-c", "sink.utils.counter", "-p", "step=+0"],
                            capture_output=True, text=True, check=True).stdout
    assert re.search(r"\b30000 Event messages", counts)
    assert int(re.search(r"(\d+) Packet beginning", counts)[1]) > 1


def test_names_stay_text(tmp_path):
    name = b'x" = 7 }; \x1b\xff\n\\'
    data = described(name=name) + window(0, item(kind="domain", domain=1, name=name))
    data += window(0, change(1, 1, 0, RUNNABLE, RUNNING))
    event, = read(export(tmp_path, "-", input=data))
    assert event["host"] == event["domain_name"] == 'x" = 7 }; \\x1b\\xff\\x0a\\'
