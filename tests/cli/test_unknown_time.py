"""What a trace does not show is unknown, and what it shows twice counts once."""

import pytest
from programs import ENDED, described, xentrail
from recordings import START, SWITCH, Node, capture, turns, write_recording
from scheduling import ENTRY, MS, SECOND, STILL_RUNNING, US, Host, named, report, take_turns
from stream import BLOCKED, IDLE, RUNNABLE, RUNNING, change, item, loss, record, window

SWITCHED = 0x2800A


def times(answer, state):
    return {(row["domain"], row["vcpu"]): row[f"{state}_ns"] for row in answer["vcpus"]}


def save(folder, **captures):
    for name, data in captures.items():
        (folder / name).write_bytes(data)
    return [folder / name for name in captures]


def rounds(count):
    """In each round, CPU 0 wakes a vCPU, and CPU 1 runs it 20 us later."""
    for time in range(SECOND, SECOND + count * 100 * MS, 100 * MS):
        yield window(0, change(time, 1, 0, BLOCKED, RUNNABLE), record(ENTRY, time + 90 * MS))
        yield window(1, change(time + 20 * US, 1, 0, RUNNABLE, RUNNING),
                     change(time + MS, 1, 0, RUNNING, BLOCKED), record(ENTRY, time + 91 * MS))


@pytest.mark.parametrize("start", [b"", described(collector="xentrail", marks_end=1)])
def test_a_file_that_ends_between_two_cpus_windows_has_no_last_wait(start):
    data = start + b"".join(list(rounds(10))[:-1])
    answer = report(data, "latency", "--cpu-hz", "1G")
    assert max(wait["duration_ns"] for wait in answer["worst_waits"]) == 20 * US


def test_a_wait_that_a_whole_file_ends_in_is_known():
    data = described(collector="xentrail", marks_end=1) + b"".join(list(rounds(10))[:-1]) + ENDED
    assert report(data, "latency")["worst_waits"][0]["duration_ns"] == 90 * MS


def test_cpus_that_log_nothing_belong_to_the_host():
    data = take_turns().capture(100 * MS, *named(web=1, batch=2), cpu_count=8, cpu_mask="0-7")
    answer = report(data)
    assert (answer["cpu_count"], answer["busy_share"]) == (8, 1 / 8)


def test_a_silent_cpu_is_not_idle_if_some_vcpu_may_hold_it():
    data = take_turns().capture(100 * MS, *named(web=1, batch=2, unseen=3), cpu_count=2,
                                cpu_mask="0-1")
    assert report(data, "pcpu")["known_share"] == 0.5


def spin(begin):
    return described(name="h") + window(
        0, change(begin, 1, 0, RUNNABLE, RUNNING), record(ENTRY, begin + SECOND)) + ENDED


@pytest.mark.parametrize("is_one_file", [False, True])
def test_nobody_runs_between_two_captures(tmp_path, is_one_file):
    first, second = spin(SECOND), spin(30 * SECOND)
    paths = save(tmp_path, a=first + second) if is_one_file else save(tmp_path, a=first, b=second)
    answer = xentrail("report", "runstate", "--json", *paths).json
    assert (times(answer, "running"), times(answer, "unknown")) == (
        {(1, 0): 2 * SECOND}, {(1, 0): 28 * SECOND})


def test_a_counter_that_restarts_begins_a_new_stretch():
    data = b"".join(rounds(100))
    once, twice = (xentrail("report", "latency", "--cpu-hz", "1G", "--json", "-", input=each)
                   for each in (data, data + data))
    assert "counter-restart" in twice.tags
    assert [row["count"] for row in twice.json["waits"]] == 2 * [
        row["count"] for row in once.json["waits"]]
    assert {wait["duration_ns"] for wait in twice.json["worst_waits"]} == {20 * US}


@pytest.mark.parametrize("is_described", [False, True])
def test_rotated_parts_that_were_joined_newest_first_read_as_the_parts_do(tmp_path, is_described):
    def part(number):
        records = b"".join([*rounds(120)][60 * (number - 1):60 * number])
        if not is_described:
            return records
        start = described(collector="xentrail", marks_end=1, time="2026-01-01T00:00:00.000000000Z")
        numbered = item(kind="part", number=number, whole_from_tsc=str((3 * number - 2) * SECOND))
        return (start + window(0, numbered) * (number > 1) + records
                + (ENDED if number == 4 else window(0, item(kind="end", cause="rotation"))))

    def read(*command, **settings):
        return xentrail(*command, "--cpu-hz", "1G", "--json", **settings)

    paths = save(tmp_path, **{"t": part(4), **{f"t.000{n}": part(n) for n in (1, 2, 3)}})
    joined = b"".join(path.read_bytes() for path in paths)
    events = read("dump", "-", input=joined)
    assert set(events.tags) <= {"same-clock"}
    assert events.json_lines == read("dump", *paths).json_lines != []
    answer = read("report", "runstate", "-", input=joined).json
    assert times(answer, "running") == {(1, 0): 120 * (MS - 20 * US)}
    assert answer["duration_ns"] == 12 * SECOND - 9 * MS
    if is_described:
        assert answer == read("report", "runstate", *paths).json
        assert (answer["ending"], answer["lost_records_exact"]) == ("complete", True)


def test_stock_captures_that_were_joined_have_a_hole_between_them():
    def spinning(begin):
        return b"".join(window(0, record(0x21002, time, 1 << 16), change(time, 2, 0, *states))
                        for time, states in zip(range(begin, begin + SECOND + 1, 100 * MS),
                                                [(BLOCKED, 3), (3, BLOCKED)] * 6))

    answer = report(spinning(SECOND) + spinning(60 * SECOND), "runstate", "--cpu-hz", "1G")
    assert times(answer, "running")[1, 0] == 2 * SECOND


def test_captures_that_overlap_count_once(tmp_path):
    windows = list(rounds(10))
    start = described(name="h")
    whole, = save(tmp_path, whole=start + b"".join(windows) + ENDED)
    parts = save(tmp_path, a=start + b"".join(windows[:14]) + ENDED,
                 b=start + b"".join(windows[6:]) + ENDED)
    run = xentrail("dump", *parts)
    assert (run.out, run.tags) == (xentrail("dump", whole).out, ["overlap"])
    answers = [xentrail("report", "runstate", "--json", *paths).json for paths in (parts, [whole])]
    assert answers[0]["vcpus"] == answers[1]["vcpus"]


@pytest.mark.parametrize("yields", [0, 100])
def test_under_core_scheduling_each_switch_is_its_own_siblings(yields):
    """Whichever thread of the core comes last logs both switches."""
    logs = {0: [], 1: []}
    for turn in range(20):
        time, units = (turn + 1) * MS, [[(IDLE, 0), (IDLE, 1)], [(1, 0), (1, 1)]]
        for before, after in zip(*units[::1 if turn % 2 == 0 else -1]):
            logs[turn // 2 % 2] += [change(time, *before, RUNNING, RUNNABLE),
                                    change(time, *after, RUNNABLE, RUNNING)]
        logs[1] += [record(STILL_RUNNING, time + 1000 * (number + 1), after[0] << 16 | 1)
                    for number in range(yields)]
    data = described() + window(0, *logs[0]) + window(1, *logs[1]) + ENDED
    answer = report(data, "pcpu")
    assert [row["busy_ns"] for row in answer["cpus"]] == [10 * MS, 10 * MS]
    assert answer["migrations"] == []


def test_switches_alone_say_who_ran_and_no_more():
    data = described() + window(0, *(
        record(SWITCHED, turn * MS, 1 + turn % 2, 0, 2 - turn % 2, 0) for turn in range(1, 12)))
    answer = report(data, "runstate")
    assert times(answer, "running") == {(1, 0): 5 * MS, (2, 0): 5 * MS}
    assert set(times(answer, "runnable").values()) == {0}


def test_an_event_filter_chooses_a_vcpu_for_all_its_time():
    host = Host(1)
    for turn in range(25):
        host.run(4 * turn * MS, 0, (1, 0))
        if turn == 20:
            host.log(4 * turn * MS + US, 0, 0x82016, 0x3F8, 65)
        host.run((4 * turn + 1) * MS, 0, (2, 0))
    data = host.capture(100 * MS).replace(record(ENTRY, 100 * MS), record(0x82018, 100 * MS))
    for name, table in ("latency", "waits"), ("pcpu", "occupancy"), ("why", "guests"):
        by_event, by_domain = (report(data, name, "--filter", text)[table]
                               for text in ('event == "hvm.ioport_read"', "domain == 1"))
        assert by_event == by_domain != [], name


def test_an_event_filter_leaves_a_thread_all_its_time(tmp_path):
    web = Node(kinds=(SWITCH,))
    web.packet(*(web.event(START + time * MS, 7, 7, "nginx", "nginx", 7, 0, "nginx", 7)
                 for time in (1, 49)))
    spans = [(1, 0, time * MS, (time + 9) * MS) for time in range(1, 50, 10)]
    xen = capture(turns(0, *spans[:4]), turns(0, spans[4]).replace(
        change(START + 50 * MS, IDLE, 0, RUNNABLE, RUNNING), record(0x82018, START + 50 * MS, 0)))
    out = write_recording(tmp_path, xen, web)
    answers = [xentrail("report", "threads", "--json", *options, out).json["threads"]
               for options in ([], ["--filter", 'event ~ "tracepoint.*" && time > 45ms'])]
    assert answers[0] == answers[1] != []


def test_a_first_part_without_runstates_is_as_good_as_the_others(tmp_path):
    start = described(name="h", time="2025-01-01T00:00:00Z")
    first = start + window(0, record(ENTRY, SECOND - MS)) + ENDED
    second = start + window(
        0, item(kind="part", number=2, whole_from_tsc=str(SECOND))) + b"".join(rounds(3)) + ENDED
    answer = xentrail("report", "runstate", "--json", *save(tmp_path, a=first, b=second)).json
    assert times(answer, "unknown") == {(1, 0): 0}


def test_records_inside_a_gap_do_not_make_its_time_known():
    """Another program has masked the scheduler's events, and the collector notices later."""
    data = described() + window(
        0, change(SECOND, 1, 0, RUNNABLE, RUNNING), change(SECOND + 2 * MS, 1, 0, RUNNING, BLOCKED),
        change(SECOND + 3 * MS, 2, 0, RUNNABLE, RUNNING), record(ENTRY, SECOND + 99 * MS))
    data += window(0, loss(SECOND + MS, SECOND + 100 * MS, 0), record(ENTRY, SECOND + 100 * MS))
    assert times(report(data + ENDED, "runstate"), "running") == {(1, 0): MS, (2, 0): 0}
    entries = xentrail("dump", "--json", "--filter", 'event == "hvm.entry"', "-",
                       input=data + ENDED).json_lines
    assert entries[0]["domain"] is None
