"""`xentrail report period`."""

import statistics

import pytest
from programs import described, xentrail
from stream import RUNNABLE, RUNNING, change, loss, record, window

MS = 1_000_000
START = 5000


def wakes(times):
    return [record(0x28004, START + time, 1, 0) for time in times]


def period(records, *options, head=described()):
    return xentrail("report", "period", "--json", "--filter", 'event == "sched.wake"', *options,
                    "-", input=head + window(0, change(START, 1, 0, RUNNABLE, RUNNING), *records))


def test_intervals_jitter_and_the_worst_are_exact():
    times = [at * 10 * MS + late for at, late in enumerate([0, 0, 300, 0, 0, -2000, -500, 0])]
    intervals = [after - before for before, after in zip(times, times[1:])]
    answer = period(wakes(times), "--set", "period=10ms").json
    assert [answer[f"{key}_ns"] for key in ("mean", "median", "min", "max", "peak_to_peak")] == [
        10 * MS, 10 * MS, 10 * MS - 2000, 10 * MS + 1500, 3500]
    assert answer["standard_deviation_ns"] == round(statistics.pstdev(intervals))
    assert [(row["start_ns"], row["deviation_ns"]) for row in answer["worst"][:2]] == [
        (40 * MS, -2000), (50 * MS - 2000, 1500)]
    assert sum(row["count"] for row in answer["histogram"]) == answer["intervals"] == 7
    slope = statistics.linear_regression(range(len(times)), times).slope
    assert answer["drift_ppm"] == pytest.approx((slope / (10 * MS) - 1) * 1e6, abs=0.01)


@pytest.mark.parametrize("nominal", ["10ms", "0.01s", "10000 us", "10000000cycles"])
@pytest.mark.parametrize("step", [500, -500])
def test_missed_beats_and_extra_events_leave_the_drift_alone(nominal, step):
    times = [at * (10 * MS + step) for at in range(101) if at not in (20, 21, 70)]
    answer = period(wakes(sorted(times + [502 * MS])), "--set", f"period={nominal}").json
    assert answer["drift_ppm"] == pytest.approx(step / 10)
    assert (answer["drift_ns"], answer["fitted_period_ns"]) == (100 * step, 10 * MS + step)
    assert (answer["missed_beats"], answer["extra_events"], answer["nominal_source"]) == (
        3, 1, "given")


def test_an_interval_across_a_gap_is_left_out_and_counted():
    beats = [at * (MS + 20) for at in range(10)]
    answer = period([*wakes(beats), loss(START + 10 * MS, START + 50 * MS, 9, 1),
                     *wakes(50_400_000 + time for time in beats)], "--set", "period=1ms").json
    assert (answer["intervals"], answer["intervals_across_gaps"], answer["missed_beats"]) == (
        18, 1, 0)
    assert (answer["max_ns"], answer["drift_ppm"]) == (MS + 20, pytest.approx(20))


@pytest.mark.parametrize("count, source", [(50, "median"), (70_000, "early median")])
def test_without_a_nominal_period_the_exact_median_serves(count, source):
    answer = period(wakes(at * 1_234_567 for at in range(count) if at != count - 5)).json
    assert (answer["nominal_ns"], answer["nominal_source"]) == (1_234_567, source)
    assert (answer["drift_ppm"], answer["missed_beats"], len(answer["worst"])) == (0, 1, 1)


@pytest.mark.parametrize("times, tag", [([], "no-intervals"), ([5], "no-intervals"),
                                        ([5, 5, 5], "no-period")])
def test_what_has_no_period_has_no_drift(times, tag):
    run = period(wakes(times))
    assert (run.json["events"], run.json["drift_ppm"], run.tags) == (len(times), None, [tag])


@pytest.mark.parametrize("nominal", ["10", "ms", "10 parsecs", "0ms", "-1s", "nans", "1e30s", ""])
def test_a_bad_nominal_period_is_refused(nominal):
    run = period(wakes([0, MS]), "--set", f"period={nominal}")
    assert run.status and run.tags == ["bad-period"]


def test_a_period_in_time_needs_the_clock_rate():
    run = period(wakes([0, MS]), "--set", "period=1ms", head=b"")
    assert run.status and "--cpu-hz, or the period in cycles" in run.err
    assert period(wakes([0, 1001]), "--set", "period=1000cycles", head=b"").json[
        "drift_cycles"] == 1


def test_it_needs_a_filter():
    run = xentrail("report", "period", "-", input=described() + window(0, *wakes([0, MS])))
    assert run.status and run.tags == ["needs-filter"] and "--filter '" in run.err
