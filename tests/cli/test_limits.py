"""Each limit from both sides, with time and memory capped. tests/soak has the costly ones."""

import struct

import pytest
import scripted_agent as wire
from capped import MIB, capped
from fake_guests import Guests
from programs import described
from stream import BLOCKED, RUNNING, change, record, window

CPUS = VCPUS = 4096
LAST_DOMAIN = 0x7FEF
NESTING = 64
FILE_BYTES, EVENT_BYTES, MESSAGE_BYTES = 16 * MIB, 65536, MIB
ID = 0x0100F001
FIELD = '<field name="a" type="u8"/>'
ONE_EVENT = described() + window(0, record(ID, 1, 7))


def read(*command, data=ONE_EVENT, **settings):
    return capped("xentrail", *command, "--json", "-", input=data, **settings)


def assert_refused(run, status, said):
    assert run.status == status and said in run.err and run.err.count("\n") <= 2, run.err


def turn(cpu, domain, vcpu):
    return window(cpu, change(10, domain, vcpu, BLOCKED, RUNNING),
                  change(30, domain, vcpu, RUNNING, BLOCKED))


def test_the_last_cpu_is_read_and_the_next_is_left_out_with_a_note():
    last = described() + turn(CPUS - 1, 1, 0)
    assert read("info", data=last).json["cpus"] == [CPUS - 1]
    run = read("info", data=last + turn(CPUS, 2, 0))
    assert (run.json["cpus"], run.json["lost_records_exact"]) == ([CPUS - 1], False)
    assert run.tags == ["damaged", "limit"] and "limit of 4096" in run.err


def test_a_capture_that_begins_past_the_last_cpu_is_refused():
    assert_refused(read("info", data=turn(CPUS, 1, 0)), 1, "limit of 4096")


def test_a_cpu_past_the_last_cannot_be_asked_for():
    assert_refused(capped("xentrace", "-c", CPUS, "t"), 1, "the highest is 4095")


def test_the_last_vcpu_of_the_last_domain_is_reported_and_the_next_is_noted():
    last = described() + turn(0, LAST_DOMAIN, VCPUS - 1)
    runs = [read("report", "runstate", data=data) for data in (last, last + turn(1, 1, VCPUS))]
    for run in runs:
        assert [(row["domain"], row["vcpu"], row["running_ns"]) for row in run.json["vcpus"]] == [
            (LAST_DOMAIN, VCPUS - 1, 20)]
    assert runs[0].tags == [] and runs[1].tags == ["limit"] and "4096 in a domain" in runs[1].err


def events_xml(members):
    return f'<events version="1"><event name="e" id="{ID}">{members}</event></events>'


def dump_with(path, text, **settings):
    path.write_text(text)
    return read("dump", "--events", path, **settings)


def test_a_description_of_16_mib(tmp_path):
    text = events_xml(FIELD + " " * (FILE_BYTES - len(events_xml(FIELD))))
    assert dump_with(tmp_path / "e.xml", text).json["fields"] == {"a": 7}
    assert_refused(dump_with(tmp_path / "e.xml", text + "\n"), 1, "limit of 16 MiB")


def test_a_defs_file_of_16_mib(tmp_path):
    text = f"\n{ID} got %(1)d\n".rjust(FILE_BYTES, "#")
    runs = []
    for more in "", "\n":
        (tmp_path / "defs").write_text(text + more)
        runs.append(capped("xentrace_format", tmp_path / "defs", input=window(0, record(ID, 1, 7))))
    assert runs[0].out == "got 7\n"
    assert_refused(runs[1], 1, "limit of 16 MiB")


def test_types_nest_64_deep(tmp_path):
    def nested(depth):
        # The event is a level too.
        return events_xml('<struct name="s">' * (depth - 1) + FIELD + "</struct>" * (depth - 1))

    assert dump_with(tmp_path / "e.xml", nested(NESTING)).out.count('"s"') == NESTING - 1
    assert_refused(dump_with(tmp_path / "e.xml", nested(NESTING + 1)), 1, "limit of 64")
    assert_refused(dump_with(tmp_path / "e.xml", nested(500_000)), 1, "limit of 64")


@pytest.mark.parametrize("before, after", [("(", ")"), ("!", "")])
def test_filters_nest_64_deep(before, after):
    def nested(depth):
        return read("dump", "--filter", before * depth + "tsc" + after * depth)

    assert len(nested(NESTING).json_lines) == 1
    for depth in NESTING + 1, 60_000:
        run = nested(depth)
        assert run.status == 2 and "limit of 64" in run.err


def test_an_event_of_64_kib(tmp_path):
    def check(size):
        (tmp_path / "e.xml").write_text(
            events_xml(f'{FIELD}<array name="b" type="u8" count="{size - 1}"/>'))
        return capped("xentrail-gen", "check", tmp_path / "e.xml")

    assert check(EVENT_BYTES).status == 0
    assert_refused(check(EVENT_BYTES + 1), 1, "limit of 65536 bytes")


def padded_packet(size):
    """A message with one packet of that size, whose events fill it."""
    lengths = [65524] * 15
    lengths.append(size - 72 - 12 * 16 - sum(lengths))
    events = b"".join(struct.pack("<HHQ", 0, length, 5) + b"\0".rjust(length, b"x")
                      for length in lengths)
    head = struct.pack("<4I6Q2I", 0xC1FC1FC1, 0, 8 * size, 8 * size, 5, 5, 0, 0, 0, 0, 0, 16)
    return wire.message(wire.PACKET, head + events)


@pytest.mark.parametrize("size", [MESSAGE_BYTES, MESSAGE_BYTES + 1])
def test_home_takes_a_message_of_1_mib(tmp_path, size):
    guests = Guests()
    guests.add("web", wire.Agent(
        PROBE=wire.message(wire.CLASS, id=0, name="say", fields="text:string")
        + wire.message(wire.DONE),
        PULL=padded_packet(size) + wire.message(wire.PULLED, next=1)))
    words = "record --home home --on web -p kprobe:f -T 1ms -r 0".split()
    try:
        run = capped("fake-xentrail", *words, tmp_path / "out", env=guests.env)
    finally:
        guests.close()
    if size == MESSAGE_BYTES:
        assert (run.status, run.tags) == (0, []) and "web: 16 events" in run.err
    else:
        assert run.tags[0] == "bad-message" and "the limit is 1048576" in run.err
