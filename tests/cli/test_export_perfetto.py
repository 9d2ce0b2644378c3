"""`xentrail export --perfetto`, read as Perfetto reads it: sorted by time, and then paired."""

import struct
from collections import Counter, defaultdict

import pytest
from device_samples import slow_disk
from programs import SAMPLES, described, xentrail
from protobuf import decode
from recordings import MS
from stream import (BLOCKED, IDLE, RUNNABLE, RUNNING, change, item, loss, packed, record, window)

ENTRY, EXIT, HLT, SWITCH = 0x81001, 0x81102, 0x82013, 0x2800A
BEGIN, END, INSTANT, COUNTER = 1, 2, 3, 4
INTEL_CPUID, INTEL_HLT = 10, 12


class Trace:
    """Its `slices`, `instants` and `counts`, by each track's path."""

    def __init__(self, *arguments, **settings):
        run = xentrail("export", "--perfetto", *arguments, **settings)
        assert run.status == 0, run.err
        self.paths, self.counters, self.event_names, self.keys = {}, set(), {}, {}
        self.slices, self.instants, self.counts = (defaultdict(list) for _ in range(3))
        events = []
        for number, packet in enumerate(map(decode, decode(run.raw_out)[1])):
            assert (packet[10], packet[13]) == ([1], [2 if number else 1])
            for interned in map(decode, packet[12]):
                for field, table in ((2, self.event_names), (3, self.keys)):
                    table.update({each[1][0]: each[2][0].decode()
                                  for each in map(decode, interned[field])})
            for track in map(decode, packet[60]):
                self.add_track(track)
            events += [(packet[8][0], *self.read_event(decode(each))) for each in packet[11]]
        for table in self.event_names, self.keys:
            assert len(set(table.values())) == len(table)
        self.pair(sorted(events, key=lambda event: event[0]))

    def add_track(self, track):
        assert track[1][0] not in self.paths
        parent = self.paths[track[5][0]] + "/" if track[5] else ""
        self.paths[track[1][0]] = parent + track[2][0].decode()
        if track[8]:
            self.counters.add(track[1][0])

    def read_event(self, event):
        assert (event[9] == [COUNTER]) == (event[11][0] in self.counters)
        name = self.event_names[event[10][0]] if event[10] else b"".join(event[23]).decode()
        values = event[30] or [struct.unpack("<d", raw)[0] for raw in event[44]]
        return (event[9][0], self.paths[event[11][0]], name,
                values[0] if values else self.read_members(event[4]))

    def read_members(self, annotations):
        return {self.keys[each[1][0]]: self.read_value(each) for each in map(decode, annotations)}

    def read_value(self, annotation):
        readers = {2: bool, 3: int, 4: lambda number: number - (number >> 63 << 64), 7: int,
                   5: lambda raw: struct.unpack("<d", raw)[0], 6: bytes.decode}
        for field, reader in readers.items():
            if annotation[field]:
                return reader(annotation[field][0])
        return self.read_members(annotation[11]) or [
            self.read_value(decode(each)) for each in annotation[12]]

    def pair(self, events):
        begun = {}
        for time, kind, path, name, details in events:
            if kind == BEGIN:
                assert path not in begun and name
                begun[path] = name, time, details
            elif kind == END:
                name, start, first_details = begun.pop(path)
                self.slices[path].append((name, start, time, first_details | details))
            elif kind == INSTANT:
                self.instants[path].append((name, time, details))
            else:
                self.counts[path].append((time, details))
        assert not begun

    def spans(self, path):
        return [each[:3] for each in self.slices[path]]


def of(data, *options):
    return Trace(*options, "-", input=described(name="h", cpu_vendor="GenuineIntel") + data)


def vm_exit(tsc, reason):
    return packed(EXIT, tsc, "IQ", reason, 0xFFFFFFFF81000000)


def switch(tsc, leaving, state, entering):
    return change(tsc, leaving, 0, RUNNING, state) + change(tsc + 1, entering, 0, RUNNABLE, RUNNING)


TWO_GUESTS = window(0, item(kind="domain", domain=1, name="web")) + window(
    0, change(100, 1, 0, RUNNABLE, RUNNING), vm_exit(110, INTEL_CPUID), record(ENTRY, 115),
    change(118, 2, 0, BLOCKED, RUNNABLE), vm_exit(120, INTEL_HLT), switch(130, 1, BLOCKED, 2),
    record(ENTRY, 135), switch(150, 2, BLOCKED, IDLE), record(HLT, 160, 1))


def test_cpus_and_vcpus_have_slices_under_their_host():
    trace = of(TWO_GUESTS)
    assert trace.spans("h/CPUs/cpu0") == [("d1v0 web", 0, 30), ("d2v0", 31, 50), ("idle", 51, 60)]
    assert trace.spans("h/d1 web/d1v0") == [("running", 0, 30), ("blocked", 30, 60)]
    assert trace.spans("h/d2/d2v0") == [
        ("blocked", 0, 18), ("runnable", 18, 31), ("running", 31, 50), ("blocked", 50, 60)]
    assert trace.counts == {"h/CPUs known to be busy": [(0, 1), (30, 0), (31, 1), (50, 0)],
                            "h/vCPUs known to be runnable": [(18, 1), (31, 0)]}


def test_devices_have_counters_under_their_guest():
    trace = Trace("-", input=slow_disk())
    counts = {path.removeprefix("h/d1 web/"): [(time / MS, value) for time, value in values]
              for path, values in trace.counts.items() if path.startswith("h/d")}
    assert counts == {
        "xvda in flight": [(0, 2), (250, 1), (510, 0), (1250, 1), (1500, 0)],
        "xvda latency, ms": [(0, 25), (250, 0), (1250, 5), (1500, 0)],
        "xvda requests/s": [(0, 80), (250, 0), (510, 0), (1250, 200), (1500, 0)],
        "xvda bytes read/s": [(10, 8192), (510, 0)],
        "xvda bytes written/s": [(10, 0), (510, 0)],
        "vif1.0 slots received/s": [(500, 400), (750, 0)]}
    assert trace.spans("h/d1 web/xvda not sampled") == [("unknown", 1000 * MS, 1250 * MS)]
    assert trace.spans("h/devices not sampled") == [
        ("unknown", 750 * MS, 1000 * MS), ("unknown", 1500 * MS, 1600 * MS)]

    part = Trace("--from", "100ms", "--to", "400ms", "-", input=slow_disk())
    assert part.counts["h/d1 web/xvda in flight"] == [(100 * MS, 2), (250 * MS, 0)]
    assert part.spans("h/devices not sampled") == [("unknown", 250 * MS, 400 * MS)]


def test_an_exit_lasts_until_the_entry_or_the_switch():
    trace = of(TWO_GUESTS)
    fields = {"failed_entry": False, "rip": 0xFFFFFFFF81000000}
    assert trace.slices["h/d1 web/d1v0 exits"] == [
        ("cpuid", 10, 15, fields | {"reason": "cpuid"}),
        ("hlt", 20, 30, fields | {"reason": "hlt", "cut_by": "switch"})]
    assert [time for name, time, _ in trace.instants["h/CPUs/cpu0 events"]
            if name in ("hvm.entry", "hvm.exit")] == [35]


def test_a_range_cuts_slices_and_a_filter_chooses_vcpus():
    trace = of(TWO_GUESTS, "--from=25ns", "--to=40ns", "--filter=domain == 2")
    assert {path: trace.spans(path) for path in trace.slices} == {
        "h/CPUs/cpu0": [("d2v0", 31, 40)], "h/d2/d2v0": [("runnable", 25, 31), ("running", 31, 40)]}
    assert trace.counts["h/vCPUs known to be runnable"] == [(25, 1), (31, 0)]


def test_nothing_is_drawn_across_a_loss():
    trace = of(window(0, change(100, 1, 0, RUNNABLE, RUNNING), change(105, 2, 0, BLOCKED, RUNNABLE),
                      vm_exit(110, 999), loss(120, 140, 7, 1, 0), record(ENTRY, 150),
                      loss(160, 170, 0)))
    assert trace.slices["h/CPUs/cpu0 losses"] == [
        ("lost", 20, 40, {"count": 7}), ("gap", 60, 70, {})]
    assert trace.spans("h/CPUs/cpu0") == [("d1v0", 0, 20), ("d1v0", 40, 60)]
    assert ("unknown", 20, 40) in trace.spans("h/d1/d1v0")
    (name, start, end, details), = trace.slices["h/d1/d1v0 exits"]
    assert (name, start, end, details["cut_by"]) == ("exit 999", 10, 20, "gap")
    assert trace.counts["h/vCPUs known to be runnable"] == [(5, 1), (20, 0)]


def test_switches_alone_say_who_ran():
    trace = of(window(0, record(ENTRY, 100), record(SWITCH, 110, 1, 0, 2, 0),
                      record(SWITCH, 130, 2, 0, 1, 0), record(ENTRY, 170)))
    assert trace.spans("h/CPUs/cpu0") == [("d1v0", 0, 10), ("d2v0", 10, 30), ("d1v0", 30, 70)]


def test_exits_of_an_unknown_vcpu_are_instants():
    trace = of(window(0, vm_exit(100, INTEL_HLT), record(ENTRY, 170)))
    assert not trace.slices
    assert [each[:2] for each in trace.instants["h/CPUs/cpu0 events"]] == [
        ("hvm.exit", 0), ("hvm.entry", 70)]


def test_a_vcpu_on_two_cpus_at_once_has_no_overlapping_exits():
    trace = of(b"".join(
        window(cpu, change(100 + cpu, 1, 0, RUNNABLE, RUNNING), vm_exit(110 + cpu, INTEL_HLT),
               record(ENTRY, 120 + cpu)) for cpu in (0, 1)))
    assert trace.spans("h/d1/d1v0 exits") == [("hlt", 10, 11), ("hlt", 11, 21)]


def test_fields_keep_their_types_and_their_nesting():
    data = window(0, packed(0x0100F013, 1, "bBBHBHH2s2s2xf8s", 1, 2, 5, 0xFFE, 0x83, 80, 443, b"ab",
                            b"c", 0.5, b"\x1b\xff"), record(0x0200F001, 2, 7))
    trace = of(data, "--events", SAMPLES / "descriptions-v1.xml", "--vendor=amd",
               "--xen-version=4.17")
    assert trace.instants["h/CPUs/cpu0 events"] == [
        ("sample.all", 0, {
            "number": 3, "kind": "some", "detail": {"pair": {"low": 5, "high": -2}},
            "mode": "read|write|0x80", "ports": [80, 443], "tags": ["ab", "c"],
            "load": {"share": 0.5}, "text": "\\x1b\\xff"}),
        ("0x0200f001", 1, {"words": [7]})]


def test_each_host_has_its_own_tracks(tmp_path):
    for name in "ab":
        (tmp_path / name).write_bytes(described(name=name) + TWO_GUESTS)
    trace = Trace("--vendor=intel", tmp_path)
    assert trace.slices["a/d1 web/d1v0 exits"] == trace.slices["b/d1 web/d1v0 exits"] != []


@pytest.mark.parametrize("path", sorted(SAMPLES.glob("*.trace.zst")), ids=lambda path: path.name)
def test_real_captures_agree_with_the_dump_and_the_report(path):
    trace = Trace(path)
    drawn = Counter((name, time) for instants in trace.instants.values()
                    for name, time, _ in instants)
    lost, states = 0, Counter()
    for track, slices in trace.slices.items():
        for name, start, end, details in slices:
            if track.endswith(" exits"):
                drawn["hvm.exit", start] += 1
                drawn["hvm.entry", end] += "cut_by" not in details
            elif track.endswith(" losses"):
                lost += details.get("count", 0)
            elif "/CPUs/" not in track:
                states[track.split("/")[-1], name] += end - start
    assert drawn == Counter((event["event"], event["time_ns"]) for event in xentrail(
        "dump", "--json", path).json_lines if event["event"] != "lost")

    report = xentrail("report", "runstate", "--json", path).json
    assert lost == report["lost_records"]
    for vcpu in report["vcpus"]:
        for state in ("running", "runnable", "blocked", "offline", "unknown"):
            assert states[f"d{vcpu['domain']}v{vcpu['vcpu']}", state] == pytest.approx(
                vcpu[f"{state}_ns"], abs=200)
