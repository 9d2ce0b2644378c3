"""Real captures, cut or with skewed counters, must show nothing that the whole ones do not."""

import random
import re
import struct
from bisect import bisect_right
from collections import Counter, defaultdict

import pytest
from programs import SAMPLES, xentrail
from stream import ITEM_BEGIN, ITEM_DATA, LOST, Capture

# The samples of events are selections of records, and no host could have logged them so.
PATHS = sorted(path for path in SAMPLES.glob("**/*.trace*") if not path.name.startswith("events-"))
STATES = "running", "runnable", "blocked", "offline"
CUTS_OF_EACH = 6


def find_windows(data):
    """Each one's CPU, and the offsets of its records' start and end."""
    at = 0
    while at < len(data):
        _, cpu, size = struct.unpack_from("<3I", data, at)
        yield cpu, at + 12, at + 12 + size
        at += 12 + size


def skew(data, cycles):
    """With each CPU's counter ahead by so many cycles."""
    out = bytearray(data)

    def advance(at, by):
        struct.pack_into("<Q", out, at, struct.unpack_from("<Q", out, at)[0] + by)

    for cpu, at, end in find_windows(data):
        while at < end:
            header, = struct.unpack_from("<I", data, at)
            if header >> 31 and header & 0xFFFFFFF not in (ITEM_BEGIN, ITEM_DATA):
                advance(at + 4, cycles[cpu])
            if header & 0xFFFFFFF == LOST:
                advance(at + 20, cycles[cpu])
            at += 4 + 8 * (header >> 31) + 4 * (header >> 28 & 7)
    return bytes(out)


def measure(data):
    """Each vCPU's known times, and the worst wait, in cycles."""
    run = xentrail("report", "runstate,latency", "--json", "-", input=data)
    reports = run.json["reports"]
    times = {(row["domain"], row["vcpu"], state): row[f"{state}_cycles"]
             for row in reports["runstate"]["vcpus"] for state in STATES}
    worst = max([row["duration_cycles"] for row in reports["latency"]["worst_waits"]], default=0)
    return run, times, worst


def find_stays(capture):
    """Each vCPU's known stays, as a state between two values of the counter."""
    first = min(record.tsc for record in capture.records if record.tsc)
    stays = defaultdict(list)
    for row in xentrail("export", "--json", "--table", "runstates", "-",
                        input=capture.data).json_lines:
        start = first + row["start_cycles"]
        if row["state"] != "unknown" and row["duration_cycles"]:
            stays[row["domain"], row["vcpu"], row["state"]].append(
                (start, start + row["duration_cycles"]))
    return stays


@pytest.mark.parametrize("path", PATHS, ids=lambda path: path.name)
def test_a_cut_at_a_window_invents_no_time(path):
    capture = Capture(path)
    whole = find_stays(capture)
    ends = [end for _, _, end in find_windows(capture.data)][:-1]
    for end in random.Random(path.name).sample(ends, min(CUTS_OF_EACH, len(ends))):
        cut = Capture(capture.data[:end])
        for key, stays in find_stays(cut).items() if any(each.tsc for each in cut.records) else ():
            starts = [start for start, _ in whole[key]]
            for start, stop in stays:
                place = bisect_right(starts, start)
                assert place and stop <= whole[key][place - 1][1], (end, key, start, stop)


@pytest.mark.parametrize("path", PATHS, ids=lambda path: path.name)
def test_skewed_counters_make_no_wait_grow(path):
    capture, dice = Capture(path), random.Random(path.name)
    run, whole_times, whole_worst = measure(capture.data)
    assert "tsc-skew" not in run.tags
    wakes = Counter(divmod(each.words[0], 1 << 16) for each in capture.records
                    if each.event & 0xFFFF0FF == 0x21011)
    for most in 10**5, 10**6, 10**7, 10**8:
        _, times, worst = measure(skew(capture.data, [dice.randrange(most) for _ in range(64)]))
        # A skew that leaves every record in order cannot be seen, and only moves a wait's ends.
        assert worst <= whole_worst + most
        assert [key for key, time in times.items()
                if time > whole_times[key] + 2 * most * (wakes[key[:2]] + 1)] == [], most


@pytest.mark.parametrize("cycles", [(260_000, 0), (0, 260_000), (26_000_000, 0)])
def test_a_skew_is_measured_and_told(cycles):
    data = Capture(SAMPLES / "causes/slow-disk.trace.zst").data
    true, run = (xentrail("why", "victim", "--json", "-", input=each)
                 for each in (data, skew(data, cycles)))
    told = re.search(r"skew of up to ([\d.]+) ([um])s", run.err)
    assert float(told[1]) * {"u": 1e-3, "m": 1}[told[2]] == pytest.approx(
        max(cycles) / true.json["cpu_khz"], rel=0.1)
    assert run.json["waited_share"] == pytest.approx(true.json["waited_share"], abs=0.02)
    assert "tsc-skew" in [caution["tag"] for caution in run.json["cautions"]]


@pytest.mark.parametrize("name, cycles", [
    ("pinned", (26_000_000, 0)), ("capped", (0, 260_000_000))])
def test_a_first_wake_up_that_a_skew_delays_makes_no_wait_since_the_start(name, cycles):
    data = Capture(SAMPLES / f"causes/{name}.trace.zst").data
    assert measure(skew(data, cycles))[2] <= measure(data)[2] + max(cycles)


def test_a_skew_that_cannot_be_measured_leaves_only_running_known():
    data = Capture(SAMPLES / "causes/backend-starved.trace.zst").data
    run, times, _ = measure(skew(data, (260_000_000, 0)))
    assert "could not be measured" in run.err
    assert {state for (_, _, state), time in times.items() if time} == {"running"}
