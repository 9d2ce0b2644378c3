"""`xentrail report runstate`."""

from programs import described, xentrail
from stream import (BLOCKED, IDLE, OFFLINE, RUNNABLE, RUNNING, change, item, loss, record, window)

STATES = ("running", "runnable", "blocked", "offline", "unknown")


def tick(tsc):
    return record(0x28001, tsc)


def report(data, *options):
    return xentrail("report", "runstate", *options, "-", input=data)


def times(run):
    """Each vCPU's times that are not 0, once it is checked that they add up."""
    found = {}
    for vcpu in run.json["vcpus"]:
        mine = {state: vcpu[f"{state}_ns"] for state in STATES if vcpu[f"{state}_ns"]}
        assert sum(mine.values()) == run.json["duration_ns"]
        found[vcpu["domain"], vcpu["vcpu"]] = mine
    return found


STORY = (
    window(0, item(kind="domain", domain=1, name="web", uuid="u", vcpus=2))
    + window(0, tick(1000), change(1200, IDLE, 0, RUNNING, RUNNABLE),
             change(1200, 1, 0, RUNNABLE, RUNNING), change(1500, 1, 0, RUNNING, BLOCKED))
    + window(1, change(1100, 1, 0, BLOCKED, RUNNABLE), change(1800, 32000, 5, RUNNING, OFFLINE),
             tick(2000)))


def test_open_intervals_count_and_a_silent_vcpu_is_unknown():
    run = report(described() + STORY, "--json")
    assert times(run) == {
        (1, 0): {"blocked": 600, "runnable": 100, "running": 300},
        (1, 1): {"unknown": 1000},
        (32000, 5): {"running": 800, "offline": 200}}
    web = run.json["domains"][0]
    assert web | {"domain": 1, "name": "web", "vcpu_count": 2, "running_ns": 300,
                  "unknown_ns": 1000} == web
    assert run.err == ""


def test_the_text_names_domains_and_gives_shares():
    rows = [line.split() for line in report(described() + STORY).out.splitlines()]
    assert "1 web 0 300 ns 30% 100 ns 10% 600 ns 60% - -".split() in rows
    assert "1 web all 300 ns 15% 100 ns 5% 600 ns 30% - 1.00 us 50%".split() in rows


def test_times_add_up_at_a_rate_that_does_not_divide_them():
    assert len(times(report(STORY, "--json", "--cpu-hz=2596095k"))) == 3


def test_without_a_clock_there_are_cycles_and_no_nanoseconds():
    vcpu = report(STORY, "--json").json["vcpus"][0]
    assert [vcpu[f"{state}_ns"] for state in STATES] == [None] * 5
    assert vcpu["running_cycles"] == 300


def test_a_stock_capture_is_not_trusted_before_all_its_cpus_begin():
    # It does not say either whether a domain that stays offline to the end still exists.
    assert times(report(STORY, "--json", "--cpu-hz=1G"))[32000, 5] == {
        "unknown": 300, "running": 700}


def test_a_snapshot_or_part_is_trusted_only_from_when_it_says():
    for kind in ("snapshot", "part"):
        start = described() + window(0, item(kind=kind, whole_from_tsc="1150"))
        assert times(report(start + STORY, "--json"))[1, 0] == {
            "unknown": 150, "runnable": 50, "running": 300, "blocked": 500}


def test_parts_that_are_joined_have_no_hole():
    later = window(0, item(kind="part", whole_from_tsc="2000")) + window(0, tick(2000))
    assert "unknown" not in times(report(described() + STORY + later, "--json"))[1, 0]


def test_a_loss_hides_all_but_what_runs_on_another_cpu():
    run = report(
        described()
        + window(0, change(100, 1, 0, RUNNABLE, RUNNING), loss(300, 500, 9, 3, 0), tick(1100))
        + window(1, change(100, 2, 0, RUNNABLE, RUNNING), change(200, 4, 0, BLOCKED, RUNNABLE),
                 change(900, 2, 0, RUNNING, BLOCKED), change(900, 4, 0, RUNNABLE, RUNNING)),
        "--json")
    assert times(run) == {
        (1, 0): {"running": 200, "unknown": 800},
        (2, 0): {"running": 800, "blocked": 200},
        (3, 0): {"unknown": 400, "running": 600},
        (4, 0): {"blocked": 100, "runnable": 500, "unknown": 200, "running": 200}}
    assert run.tags == ["losses"]


def test_damage_hides_time_like_a_loss():
    before = described() + window(0, change(100, 1, 0, RUNNABLE, RUNNING), tick(200))
    after = window(0, tick(700), change(1100, 1, 0, RUNNING, BLOCKED))
    run = report(before + bytes(40) + after, "--json")
    assert times(run) == {(1, 0): {"running": 500, "unknown": 500}}


def test_a_gap_may_reach_back_past_records_of_other_kinds():
    before = described() + window(0, change(100, 1, 0, RUNNABLE, RUNNING), tick(500), tick(899))
    after = window(0, loss(200, 900, 0), change(1100, 1, 0, RUNNING, BLOCKED))
    assert times(report(before + after, "--json")) == {(1, 0): {"running": 300, "unknown": 700}}


def test_wake_ups_for_a_vcpu_that_runs_on_an_untraced_cpu_are_unknown_with_one_note():
    wakes = window(2, *(change(tsc, 1, 0, BLOCKED, RUNNABLE) for tsc in range(100, 1100, 10)),
                   tick(1100))
    for data in (described() + wakes, described(cpu_count=4, cpu_mask="2") + wakes):
        run = report(data, "--json")
        assert (times(run), run.tags) == ({(1, 0): {"unknown": 1000}}, ["untraced-cpus"])


def test_a_capture_without_runstates_says_how_to_get_them():
    run = report(described() + window(0, tick(1), loss(2, 3, 9, 1, 0), tick(50)), "--json")
    assert (run.json["vcpus"], run.tags) == ([], ["no-runstates", "losses"])


def test_time_that_goes_back_and_impossible_vcpus_are_noted():
    run = report(described() + window(
        0, change(100, 1, 0, RUNNABLE, RUNNING), tick(500), change(400, 1, 0, RUNNING, BLOCKED),
        change(600, 1, 5000, RUNNING, BLOCKED)), "--json")
    assert times(run) == {(1, 0): {"running": 400, "blocked": 100}}
    assert run.tags == ["time-went-back", "limit"]
