"""`xentrail top` agrees with Xen's own accounts and with known loads."""

import json
import re
import signal

import pytest
from causes import reading
from host import read_json, tags

STATES = ("running", "waiting", "blocked", "offline", "unknown")


def periods(text):
    found = [json.loads(line) for line in text.splitlines()]
    for period in found:
        period["by_name"] = {domain["name"]: domain for domain in period["domains"]}
        for domain in period["domains"]:
            assert sum(domain[f"{state}_share"] for state in STATES) == pytest.approx(1, abs=1e-4)
    return found


def seconds(found, name, state):
    return sum(each["by_name"][name][f"{state}_share"] * each["by_name"][name]["vcpus"]
               * each["duration_ns"] for each in found) / 1e9


def count(found, name, kind):
    return sum(each["by_name"][name][f"{kind}_per_second"] * each["duration_ns"]
               for each in found) / 1e9


def xens_own_seconds(host):
    rows = [line.split() for line in host.run("xl vcpu-list").out.splitlines()[1:]]
    return {row[0]: float(row[5]) for row in rows}


def recorded_exits(host, name):
    return sum(row["count"] for row in read_json(host.fetch(name), "report", "exits")["reasons"])


def test_running_time_is_what_xen_accounts(host):
    outer_before = xens_own_seconds(host)
    job = host.start("xentrail top --json -i 250ms")
    job.expect("\n")
    inner_before = xens_own_seconds(host)
    job.expect(rf"(.*\n){{{job.output.count(chr(10)) + 10}}}")
    inner_after = xens_own_seconds(host)
    job.expect(rf"(.*\n){{{job.output.count(chr(10)) + 2}}}")
    found = periods(job.stop().checked().out)
    outer_after = xens_own_seconds(host)

    rounding = 0.11
    assert {each["lost_records"] for each in found} == {0}
    for name in host.guests:
        ran = seconds(found, name, "running")
        assert 0.3 < inner_after[name] - inner_before[name] <= ran + rounding
        assert ran <= outer_after[name] - outer_before[name] + rounding
        assert seconds(found, name, "unknown") < 0.1 < seconds(found, name, "blocked")
        assert count(found, name, "exits") == 0
    # The busy share is from Xen's idle time, and the domains' shares are from the records.
    busy = sum(each["busy_share"] * each["cpus"] * each["duration_ns"] for each in found) / 1e9
    assert busy == pytest.approx(sum(seconds(found, name, "running")
                                     for name in found[0]["by_name"]), rel=0.15)
    host.assert_at_rest()


@pytest.mark.parametrize(("paused", "working"), [("web", "batch"), ("batch", "web")])
def test_hypercalls_count_for_the_guest_that_made_them(host, paused, working):
    # Both loads make thousands a second, and which makes more depends on the emulator's pace.
    host.run(f"xl pause {paused}")
    try:
        found = periods(host.run("xentrail top --json -i 250ms -n 4").out)
    finally:
        host.run(f"xl unpause {paused}")
    assert count(found, paused, "hypercalls") == 0
    assert count(found, working, "hypercalls") > 100
    for period in found:
        assert period["by_name"][paused]["verdict"] == "paused"
        assert period["by_name"][paused]["longest_stall_ns"] == pytest.approx(
            period["duration_ns"], rel=0.01)
        assert period["by_name"][working]["verdict"] != "paused"
    assert {period["by_name"][working]["verdict"] for period in found} != {"unknown"}


def test_a_vcpu_with_no_record_has_the_state_that_xen_gives(host):
    host.run("""xl create -q -p /dev/null 'name="unborn"' 'kernel="/guest/vmlinux"' """
             """memory=128 vcpus=2 'type="pv"'""")
    try:
        found = periods(host.run("xentrail top --json --no-rates -i 200ms -n 2").out)
    finally:
        host.run("xl destroy unborn")
    for period in found:
        unborn = period["by_name"]["unborn"]
        assert (unborn["vcpus"], unborn["exits_per_second"]) == (2, None)
        assert unborn["offline_share"] == pytest.approx(1)


def test_names_stay_text_and_counters_only_grow(host):
    path = f"/local/domain/{host.guests['web'].domid}/name"
    host.run(rf"""xenstore-write {path} 'a"b\\c\nd\x1b[2J'""")
    try:
        table = host.run("xentrail top -i 100ms -n 2").out
        screen = host.run("lab-terminal xentrail top -i 100ms -n 2").out
        job = host.start("xentrail top --json -i 100ms --prometheus x.prom")
        job.expect(r"(.*\n){2}")
        files = host.run("for i in 1 2 3; do cat x.prom; echo; usleep 200000; done").out
        found = periods(job.stop(signal.SIGTERM).checked().out)
    finally:
        host.run(f"xenstore-write {path} web")
    assert 'a"b\\c\nd\x1b[2J' in found[0]["by_name"]
    assert "\x1b" not in table + files and table.count("RUN%") == 2
    assert screen.count("\x1b") == 2 * screen.count("\x1b[H\x1b[J") == 4
    label = r'\w+="(?:[^"\\\n]|\\["\\n])*"'
    samples = [dict(re.fullmatch(rf"(\w+(?:\{{{label}(?:,{label})*\}})?) ([\d.]+)", line).groups()
                    for line in text.splitlines() if not line.startswith("#"))
               for text in files.split("\n\n")[:3]]
    assert any(r'name="a\"b\\c\\x0ad\\x1b[2J"' in key for key in samples[0])
    for earlier, later in zip(samples, samples[1:]):
        assert all(float(later[key]) >= float(value) for key, value in earlier.items()
                   if "_total" in key)
    assert samples[0] != samples[2]
    assert host.run("stat -c '%n %a' x.prom*").out == "x.prom 644\n"
    assert tags(host.run("xentrail top -i 100ms --prometheus /tmp", check=False).err) == {
        "not-a-file"}


def test_it_shares_the_rings_and_outlives_their_owner(host):
    recorder = host.begin("xentrail record -e sched.min t")
    job = host.start("xentrail top --json -i 200ms")
    job.expect("\n")
    host.run(f"kill -KILL {recorder.owner}")
    job.expect(r'"lost_records_exact":false.*\n(.*\n)*.*"lost_records_exact":true.*\n.*\n')
    result = job.stop().checked()
    recorder.stop().checked()
    assert "took-over" in tags(result.err)
    assert periods(result.out)[-1]["by_name"]["batch"]["running_share"] > 0
    assert {event & ~0xFFF for event in host.capture("t").events} <= {0x21000, 0x1F000}
    host.assert_at_rest()


@pytest.mark.boot("why-credit2")
@pytest.mark.parametrize("scheduler", ["credit2"])
def test_a_slow_disk_shows_in_the_figures_and_the_verdict(host, victim, other):
    with reading(host, victim, 25):
        found = periods(host.run("xentrail top --json --no-rates -n 3").out)
        blind = periods(host.run("xentrail top --json --no-rates --no-devices -n 1").out)
    slow = found[-1]["by_name"]["victim"]
    assert 20e6 < slow["disk_mean_latency_ns"] < 200e6 and 4 < slow["disk_requests_per_second"] < 60
    assert "xvda" in [device["name"] for device in slow["devices"]]
    assert "disk" in {period["by_name"]["victim"]["verdict"] for period in found}
    for period in found:
        assert period["by_name"]["other"]["disk_requests_per_second"] is None
        assert period["by_name"]["other"]["verdict"] != "disk"
    assert blind[0]["by_name"]["victim"]["disk_requests_per_second"] is None


@pytest.mark.boot("pvh")
def test_exits_are_those_of_a_capture(host):
    guest = host.create_guest("hardware", type="pvh", cpus="2").wait_for_boot()
    guest.load("cpuid 2 20")
    # The emulator's pace swings, so rates over two spans differ. Counts over nested spans nest.
    recorder = host.begin("xentrail record -e sched.min,hvm outer")
    job = host.start("xentrail top --json -i 250ms")
    job.expect("\n")
    host.run("xentrail record -e sched.min,hvm -T 3 inner")
    job.expect(rf"(.*\n){{{job.output.count(chr(10)) + 4}}}")
    found = periods(job.stop().checked().out)
    recorder.stop().checked()
    exits = round(count(found, "hardware", "exits"))
    assert 100 < recorded_exits(host, "inner") <= exits <= recorded_exits(host, "outer")
    assert count(found, "hardware", "hypercalls") < exits / 2
