"""The reports on scheduling, `why`, intervals, comparisons, and the forms of output."""

import csv
import io
import math
import random

import pytest
from programs import SAMPLES, described, xentrail
from scheduling import ENTRY, MS, Host, named, report, take_turns, why
from stream import BLOCKED, IDLE, OFFLINE, RUNNABLE, RUNNING, change, item, loss, record, window

MIXES = {(1, 0, 0): "full_run", (1, 0, 1): "partial_run", (1, 1, 0): "concurrency_hazard",
         (1, 1, 1): "concurrency_hazard", (0, 1, 0): "full_contention",
         (0, 1, 1): "partial_contention", (0, 0, 1): "all_blocked"}


def invent_host(seed):
    """Returns it, and the mix of states of domain 1 in each nanosecond."""
    dice, host, mixes = random.Random(seed), Host(3), []
    vcpus = [(1, vcpu) for vcpu in range(4)]
    for time in range(2000):
        who, cpu = dice.choice(vcpus), dice.randrange(3)
        state = host.states.get(who, BLOCKED)
        if time and dice.random() < 0.3 and (who[1] < 3 or time > 1200):
            if state == RUNNING:
                host.run(time, host.running.index(who), leaving=dice.randint(RUNNABLE, OFFLINE))
            elif state == RUNNABLE:
                host.run(time, cpu, who)
            else:
                host.move(time, who, RUNNABLE, cpu)
        now = {min(host.states.get(each, BLOCKED), BLOCKED) for each in vcpus}
        mixes.append(MIXES[tuple(int(state in now) for state in (RUNNING, RUNNABLE, BLOCKED))])
    return host, mixes


@pytest.mark.parametrize("seed", range(8))
def test_the_domain_states_are_those_of_every_instant(seed):
    host, mixes = invent_host(seed)
    domain, = report(host.capture(2000), "runstate")["domains"]
    assert {mix: domain[f"{mix}_ns"] for mix in MIXES.values()} == {
        mix: mixes.count(mix) for mix in MIXES.values()}

    lines = xentrail("report", "runstate", "--json", "--interval=300ns", "-",
                     input=host.capture(2000)).json_lines
    assert [line["start_ns"] for line in lines] == [*range(0, 2000, 300)]
    for line in lines:
        part = mixes[line["start_ns"]:][:line["duration_ns"]]
        assert all(line["domains"][0][f"{mix}_ns"] == part.count(mix) for mix in MIXES.values())


def test_a_loss_makes_the_domain_state_unknown_and_no_wait_spans_it():
    data = described() + window(
        0, change(0, 1, 0, RUNNABLE, RUNNING), change(10, 1, 1, BLOCKED, RUNNABLE),
        change(90, 1, 0, RUNNING, BLOCKED), change(90, 1, 1, RUNNABLE, RUNNING),
        record(ENTRY, 100)) + window(1, record(ENTRY, 0), loss(30, 50, 5))
    answer = report(data, "runstate,latency")["reports"]
    domain, = answer["runstate"]["domains"]
    assert (domain["any_unknown_ns"], domain["concurrency_hazard_ns"],
            domain["partial_run_ns"]) == (20, 60, 20)
    assert answer["latency"]["waits"] == []


def test_percentiles_are_by_count_ordered_and_within_their_error():
    dice, host, time, waits = random.Random(1), Host(1), 0, []
    for _ in range(3000):
        waits.append(int(math.exp(dice.uniform(2, 17))))
        host.move(time, (1, 0), RUNNABLE)
        time += waits[-1]
        host.run(time, 0, (1, 0))
        host.run(time + 5, 0, leaving=BLOCKED)
        time += 10
    answer = report(host.capture(time), "latency")
    row, = answer["waits"]
    waits.sort()
    assert (row["after"], row["count"], row["total_ns"], row["max_ns"]) == (
        "wake-up", 3000, sum(waits), waits[-1])
    for key, percent in (("median", 50), ("p95", 95), ("p99", 99)):
        assert row[f"{key}_ns"] == pytest.approx(waits[30 * percent - 1], rel=0.016)
    assert [each["duration_ns"] for each in answer["worst_waits"]] == waits[:-21:-1]
    assert all(each["count"] == sum(each["from_ns"] <= wait < each["to_ns"] for wait in waits)
               for each in answer["histogram"])
    assert sum(each["count"] for each in answer["histogram"]) == 3000


def test_occupancy_and_migrations():
    host = Host(2)
    for turn, cpu in enumerate([0, 0, 1, 0]):
        host.run(100 * turn, cpu, (1, 0))
        host.run(100 * turn + 50, cpu, leaving=BLOCKED)
    answer = report(host.capture(400), "pcpu")
    assert [(each["busy_ns"], each["idle_ns"], each["turns"], each["migrations_in"])
            for each in answer["cpus"]] == [(150, 250, 3, 1), (50, 350, 1, 1)]
    assert [(each["cpu"], each["share"]) for each in answer["occupancy"]] == [
        (0, 0.375), (1, 0.125)]
    assert (answer["migrations"][0]["migrations"], answer["busy_share"]) == (2, 0.25)


def test_the_summary_is_the_default_fits_a_screen_and_says_what_not_to_trust():
    host = take_turns()
    host.records[0] += [record(0x28007, 100 * MS, 2, 0, 3), record(0x41002, 400 * MS, 2),
                        loss(400 * MS, 500 * MS, 1234)]
    data = host.capture(500 * MS, *named(web=1, batch=2))
    text = xentrail("report", "-", input=data).out
    assert len(text.splitlines()) <= 24 and max(map(len, text.splitlines())) <= 100
    assert "batch (domain 2) shut down (crash)" in text and "1,234 records were lost" in text
    answer = report(data)
    assert [each["name"] for each in answer["domains"]] == ["batch", "web"]
    assert [each["what"] for each in answer["lifecycle"]] == ["shut down (crash)", "was destroyed"]
    assert [each["tag"] for each in answer["cautions"]] == [
        "losses", "unknown-time", "silent-wait", "silence", "absent-classes"]
    assert answer["cautions"][-1]["text"].endswith(": pv, mem, hw.")


def test_a_trace_that_begins_in_mid_switch_with_timers_under_idle_is_ordinary():
    data = described() + window(0, change(0, 1, 0, RUNNABLE, RUNNING), record(0x84009, 5),
                                change(10, 1, 0, RUNNING, BLOCKED),
                                change(10, IDLE, 0, RUNNABLE, RUNNING), record(0x8400A, 20))
    run = xentrail("report", "--json", "-", input=data)
    assert (run.json["busy_share"], run.err) == (0.5, "")


def test_several_reports_in_one_pass_give_what_each_gives_alone():
    sample = SAMPLES / "stock-4.17.trace.zst"
    names = [each["name"] for each in xentrail("report", "--list", "--json").json
             if each["name"] not in ("why", "compare", "period")]
    together = xentrail("report", ",".join(names), "--json", sample).json["reports"]
    assert set(together) == set(names)
    for name in names:
        alone = xentrail("report", name, "--json", sample).json
        assert alone | together[name] == alone


def test_csv_has_the_keys_and_values_of_json_and_names_stay_text():
    data = take_turns().capture(100 * MS, item(kind="domain", domain=1, name="=1,\x1b[2J"))
    table = xentrail("report", "latency", "--table=worst_waits", "-", input=data).out
    rows = list(csv.DictReader(io.StringIO(table)))
    expected = report(data, "latency")["worst_waits"]
    assert [list(row) for row in rows] == [list(row) for row in expected]
    assert [int(row["start_ns"]) for row in rows] == [row["start_ns"] for row in expected]
    assert rows[0]["name"] == "'=1,\\x1b[2J"
    for words in (["report"], ["report", "runstate,latency,pcpu"], ["why", "1"], ["why", "2"]):
        assert xentrail(*words, "-", input=data).out.replace("\n", "").isprintable()
    wrong = xentrail("report", "latency", "--table=wiats", "-", input=data)
    assert wrong.status == 2 and "latency.waits" in wrong.err


def test_csv_by_interval_has_one_heading():
    table = xentrail("report", "runstate", "--csv", "--interval=40ms", "--filter=domain == 1", "-",
                     input=take_turns().capture(100 * MS)).out
    assert [(row["interval_start_ns"], row["running_ns"])
            for row in csv.DictReader(io.StringIO(table))] == [
        ("0", "10000000"), ("40000000", "10000000"), ("80000000", "5000000")]


def test_a_comparison_pairs_domains_by_name(tmp_path):
    (tmp_path / "a").write_bytes(take_turns().capture(100 * MS, *named(web=1, batch=2)))
    (tmp_path / "b").write_bytes(take_turns().capture(100 * MS, *named(web=2, other=1)))
    changes = xentrail("report", "compare", "--json", "a", "b", cwd=tmp_path).json["changes"]
    used = {each["of"]: (each["before"], each["after"], each["change"]) for each in changes
            if each["measure"] == "cpus_used"}
    assert used == {"web": (0.25, 0.75, 2), "batch": (0.75, None, None),
                    "other": (None, 0.25, None)}
    text = xentrail("report", "compare,runstate", tmp_path / "a", tmp_path / "b").out
    assert "runstate web cpus_used 0.25 0.75 +200.0%".split() in map(str.split, text.splitlines())
    assert "latency" not in text


@pytest.mark.parametrize("line", [
    "report sumary f", "report compare f", "report --json --csv f", "why", "why 1",
    "report --interval 0 f", "report --set x f"])
def test_wrong_usage(line):
    run = xentrail(*line.split(), input=described())
    assert (run.status, run.out) == (2, "") and run.err


def test_a_cpu_that_is_idle_from_the_start_shows_pinning():
    host = take_turns(cpus=2)
    host.run(99 * MS, 1, (3, 0))
    assert why(host.capture(100 * MS))["verdict"] == "pinned"


def starve(others):
    """Domain 1 wakes at 1 ms, and never gets CPU 0. CPU 1 is busy for a tenth of the time."""
    host = Host(2)
    host.run(0, 0, (2, 0))
    host.move(MS, (1, 0), RUNNABLE)
    for turn in range(others):
        start = turn * 100 * MS // others
        host.run(start, 1, (3, 0))
        host.run(start + 10 * MS // others, 1, leaving=BLOCKED)
    return host.capture(100 * MS)


@pytest.mark.parametrize("others", [10, 5000])
def test_a_wait_that_never_ends_is_judged_and_listed(others):
    answer = why(starve(others))
    assert answer["verdict"] == "pinned"
    assert answer["beside_idle_share"] == pytest.approx(0.9, abs=0.02)
    worst = report(starve(others), "summary")["worst_waits"][0]
    assert (worst["duration_ns"], worst["at_least"], worst["cpu"]) == (99 * MS, True, None)


def test_a_vcpu_that_may_never_have_left_its_cpu_withholds_the_verdict():
    host = Host(2)
    host.records[1].clear()
    host.run(0, 0, (1, 1))
    host.run(MS, 0, leaving=BLOCKED)
    data = host.capture(100 * MS, item(kind="domain", domain=1, name="web", vcpus=2))
    assert why(data)["verdict"] == "unknown"


def test_one_vcpu_that_is_down_is_no_pause():
    host = take_turns(cpus=2)
    host.run(0, 1, (1, 1))
    host.run(MS, 1, leaving=OFFLINE)
    assert why(host.capture(100 * MS))["verdict"] == "pinned"


def test_an_empty_range_has_no_verdict():
    data = take_turns().capture(100 * MS)
    answer = xentrail("why", 1, "--from", "9s", "--json", "-", input=data).json
    assert answer["verdict"] == "unknown"


def test_a_guest_is_judged_by_its_own_hosts_span(tmp_path):
    (tmp_path / "a").write_bytes(take_turns().capture(100 * MS))
    (tmp_path / "b").write_bytes(
        described(name="other") + window(0, record(ENTRY, 0), record(ENTRY, 5000 * MS)))
    answer = xentrail("why", "h/1", "--json", tmp_path / "a", tmp_path / "b").json
    assert answer["verdict"] == "host-full"
    assert "unknown-time" not in [caution["tag"] for caution in answer["cautions"]]


def test_a_comparison_does_not_call_what_was_not_traced_gone(tmp_path):
    (tmp_path / "a").write_bytes(take_turns().capture(100 * MS))
    (tmp_path / "b").write_bytes(Host(1).capture(100 * MS))
    words = "report", "compare,runstate", tmp_path / "a", tmp_path / "b"
    text = xentrail(*words).out
    assert "unknown" in text and "gone" not in text
    assert [side["lost_records"] for side in xentrail(*words, "--json").json["traces"]] == [0, 0]
