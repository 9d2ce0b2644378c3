"""`xentrail why`: each verdict where its cause is planted, and where it must not be given."""

import pytest
from programs import xentrail
from scheduling import (CREATE, DESTROY, ENTRY, EXIT, MS, SECOND, SHUTDOWN, US, Host, named, report,
                        take_turns, why)
from stream import BLOCKED, OFFLINE, RUNNABLE, item, record, window

DOM0, WEB = (0, 0), (1, 0)
UUID = "11111111-2222-3333-4444-555555555555"
INTEL = {"cpu_vendor": "GenuineIntel"}
CPUID, IO, WRMSR, PAUSE = 10, 30, 32, 40
PORT_WRITE, MSR_WRITE, SLEEP, SHUTDOWN_CODE = 0x82216, 0x8200D, 0x28003, 0x28010
POWEROFF, REBOOT, SUSPEND, CRASH = range(4)


def guest(domain=1, **facts):
    return item(kind="domain", domain=domain, **{"name": "web", "vcpus": 1} | facts)


def shares(answer):
    assert sum(each["share"] for each in answer["causes"]) == pytest.approx(1)
    return {each["cause"]: round(each["share"], 2) for each in answer["causes"]
            if each["share"] >= 0.005}


def said(answer):
    return " ".join(answer["text"])


def with_dom0(cpus=2):
    """dom0 has the last CPU to itself, and web begins on the first."""
    host = Host(cpus)
    host.run(0, cpus - 1, DOM0)
    host.run(0, 0, WEB)
    return host


def suspend(host, begin, end):
    host.run(begin, 0, leaving=OFFLINE)
    host.move(end, WEB, RUNNABLE, cpu=1)
    host.run(end + US, 0, WEB)


def test_a_full_host():
    answer = why(take_turns().capture(100 * MS, *named(web=1, batch=2)), "web")
    assert (answer["verdict"], answer["waited_share"], answer["offline_share"]) == (
        "host-full", 0.75, 0)
    assert [(each["name"], each["share"]) for each in answer["ran_instead"]] == [("batch", 0.96)]
    assert answer["worst_waits"][0] | {"vcpu": 0, "start_ns": MS,
                                       "duration_ns": 3 * MS} == answer["worst_waits"][0]


def test_pinning():
    answer = why(take_turns(cpus=2).capture(100 * MS))
    assert (answer["verdict"], answer["host_busy_share"]) == ("pinned", 0.5)


def test_a_cap_is_offline_and_not_waiting():
    answer = why(take_turns(leaving=OFFLINE).capture(100 * MS))
    assert (answer["verdict"], answer["waited_share"], answer["offline_share"]) == (
        "capped", 0, 0.75)


@pytest.mark.parametrize("ran_ms, leaving, woken_ms, verdict", [
    (1, BLOCKED, 100, "asleep"), (40, BLOCKED, 100, "served"),
    (40, BLOCKED, 50, "slow-waking")])
def test_the_other_verdicts(ran_ms, leaving, woken_ms, verdict):
    host = Host(1)
    host.run(0, 0, (1, 0))
    host.run(ran_ms * MS, 0, leaving=leaving)
    host.move(woken_ms * MS, (1, 0), RUNNABLE)
    host.run(100 * MS, 0, (1, 0))
    assert why(host.capture(100 * MS))["verdict"] == verdict


def test_a_wait_is_charged_to_the_cpu_that_the_vcpu_got():
    host = Host(2)
    host.run(0, 0, (2, 0))
    host.run(0, 1, (3, 0))
    host.move(10, (1, 0), RUNNABLE, cpu=0)
    host.run(40, 1, (1, 1))
    host.run(110, 1, (1, 0))
    assert [(each["domain"], each["share"]) for each in why(host.capture(200))["ran_instead"]] == [
        (1, pytest.approx(70 / 190)), (3, pytest.approx(30 / 190))]


def test_only_a_stall_in_which_no_cpu_logged_gets_a_caution():
    assert why(take_turns(cpus=2).capture(100 * MS))["cautions"] == []
    host = Host(2)
    host.run(0, 0, (1, 0))
    host.run(0, 1, (3, 0))
    host.run(MS, 0, (2, 0))
    host.run(200 * MS, 0, (1, 0))
    assert "the whole host may have stalled" in why(host.capture(201 * MS))["text"][-1]
    host.records[1] += [record(ENTRY, time) for time in range(0, 200 * MS, MS // 2)]
    assert "whole host" not in str(why(host.capture(201 * MS))["text"])


def test_the_verdict_is_short_and_a_wrong_domain_is_explained():
    data = take_turns().capture(100 * MS, *named(web=1))
    lines = xentrail("why", "web", "-", input=data).out.splitlines()
    assert "web (domain 1) was slow because the host was full" in lines[0] and len(lines) <= 18
    for domain, said in (("wbe", 'did you mean "web"?'), (9, "domain 9")):
        run = xentrail("why", domain, "-", input=data)
        assert (run.status, run.out, run.tags) == (1, "", ["no-such-domain"]) and said in run.err


def test_a_pause_leads_however_long_the_trace_is():
    host = with_dom0()
    suspend(host, 50 * SECOND, 50 * SECOND + 150 * MS)
    data = host.capture(100 * SECOND, guest(type="pv"), time="2025-01-01T00:00:00Z", tsc="0")
    answer = why(data)
    assert answer["verdict"] == "paused"
    assert "paused for 150.00 ms at 50.000000 s (2025-01-01 00:00:50.000 UTC)" in answer["text"][0]
    for stalls in answer["stalls"], report(data)["stalls"]:
        assert [(each["start_ns"], each["duration_ns"], each["cause"]) for each in stalls] == [
            (50 * SECOND, pytest.approx(150 * MS, abs=US), "paused")]


def test_a_brief_pause_is_no_stall():
    host = with_dom0()
    suspend(host, SECOND, SECOND + 60 * MS)
    data = host.capture(10 * SECOND, guest(type="pv"))
    assert (why(data)["verdict"], report(data)["stalls"]) == ("served", [])


def test_the_worst_vcpu_counts_beside_the_mean():
    host = take_turns(cpus=16)
    for cpu in range(1, 16):
        host.run(0, cpu, (1, cpu))
    answer = why(host.capture(100 * MS))
    assert (answer["verdict"], shares(answer)["host-full"]) == ("host-full", 0.05)
    assert "75% of vCPU 0" in said(answer)


@pytest.mark.parametrize("facts, words", [
    ({"affinity": "0", "pool_cpus": "0-23"}, "was pinned"),
    ({"affinity": "0-23", "pool_cpus": "0", "pool_name": "small"}, "confined to a pool"),
    ({}, "pinned or in a pool")])
def test_cpus_that_log_nothing_are_idle_beside_a_pinned_guest(facts, words):
    data = take_turns().capture(100 * MS, guest(**facts), guest(2, name="batch"), cpu_count=24,
                                cpu_mask="0-23")
    answer = why(data)
    assert (answer["verdict"], answer["host_busy_share"]) == ("pinned", pytest.approx(1 / 24))
    assert words in answer["text"][0] and "batch (domain 2)" in answer["text"][2]


@pytest.mark.parametrize("cpus, busy, verdict", [(48, 47, "host-full"), (48, 24, "pinned")])
def test_idle_cpus_make_pinning_only_if_they_are_enough_to_matter(cpus, busy, verdict):
    host = Host(cpus)
    for vcpu in range(4 * busy):
        host.move(0, (1, vcpu), RUNNABLE)
    for turn in range(20):
        for cpu in range(busy):
            host.run(US + turn * MS, cpu, (1, turn % 4 * busy + cpu))
    assert why(host.capture(20 * MS))["verdict"] == verdict


def test_a_lesser_loss_is_told_and_is_not_put_inside_the_guest():
    host = with_dom0()
    exit_often(host, 0, CPUID, US)
    suspend(host, SECOND, SECOND + 60 * MS)
    answer = why(host.capture(10 * SECOND, guest(type="pv")))
    assert answer["verdict"] == "served" and answer["text"][0].endswith(" it was paused.")


def test_a_vcpu_that_stays_offline_beside_others_is_not_served():
    host = with_dom0(cpus=3)
    host.run(0, 1, (1, 1))
    host.run(SECOND, 0, leaving=OFFLINE)
    answer = why(host.capture(3 * SECOND, guest(type="hvm", vcpus=2)))
    assert answer["verdict"] == "unknown" and "or was unplugged" in answer["text"][0]


def test_vcpus_that_stop_together_are_paused_and_wait_for_no_device():
    host = with_dom0(cpus=3)
    host.run(0, 1, (1, 1))
    for time in range(80 * MS, SECOND, 100 * MS):
        for cpu in 0, 1:
            host.run(time + cpu * US, cpu, leaving=OFFLINE)
            host.move(time + 19 * MS + cpu * US, (1, cpu), RUNNABLE, cpu=2)
            host.run(time + 19 * MS + 9 * US, cpu, (1, cpu))
    assert why(host.capture(SECOND, guest(type="hvm", vcpus=2)))["verdict"] == "paused"


def emulate(logs_exits):
    host = with_dom0()
    for time in range(0, 100 * MS, MS):
        if logs_exits:
            host.log(time + 100 * US, 0, EXIT, IO, 0x1000, 0)
            host.log(time + 101 * US, 0, PORT_WRITE, 0x3F8, 65)
        suspend(host, time + 110 * US, time + 900 * US)
        if logs_exits:
            host.log(time + 910 * US, 0, ENTRY)
    return host.capture(100 * MS, guest(type="hvm", cap=0), **INTEL)


@pytest.mark.parametrize("logs_exits", [True, False])
def test_waiting_for_qemu_is_no_cap(logs_exits):
    answer = why(emulate(logs_exits))
    assert (answer["verdict"], shares(answer)["device-model"]) == ("device-model", 0.79)
    assert ("port 0x3f8" in said(answer)) == logs_exits == ("exits" not in answer["not_examined"])


def offline_from_the_start(until, kind):
    host = Host(2)
    host.run(0, 1, DOM0)
    host.states[WEB] = OFFLINE
    host.move(until, WEB, RUNNABLE, cpu=1)
    host.run(until + US, 0, WEB)
    host.log(until + MS, 0, EXIT, CPUID, 0x1000, 0)
    host.log(until + MS + US, 0, ENTRY)
    return why(host.capture(4 * SECOND, guest(type=kind), **INTEL))


@pytest.mark.parametrize("kind, until, verdict, names_both", [
    ("hvm", 200 * MS, "unknown", True), ("hvm", 2 * SECOND, "paused", True),
    ("pvh", 200 * MS, "paused", False)])
def test_a_stay_whose_exit_came_before_the_trace_may_be_for_qemu(kind, until, verdict, names_both):
    answer = offline_from_the_start(until, kind)
    assert answer["verdict"] == verdict and "paused" in answer["text"][0]
    assert ("device model" in answer["text"][0]) == names_both


def test_a_device_model_that_is_preempted_twice_is_starved_and_its_own_pause_is_no_cause():
    host = with_dom0()
    host.log(MS, 0, EXIT, IO, 0x1000, 0)
    host.run(MS, 0, leaving=OFFLINE)
    host.log(2 * MS, 1, SLEEP, 1, 0)
    for time in 3 * MS, 73 * MS:
        host.run(time, 1, (2, 0))
        host.run(time + 60 * MS, 1, DOM0)
    host.move(151 * MS, WEB, RUNNABLE, cpu=1)
    host.run(152 * MS, 0, WEB)
    host.log(152 * MS, 0, ENTRY)
    data = host.capture(200 * MS, guest(type="hvm"), guest(0, name="dom0", affinity="1",
                                                           pool_cpus="0-1"), **INTEL)
    answer = why(data)
    assert answer["verdict"] == "backend-starved"
    assert shares(answer).items() >= {"backend-starved": 0.6, "device-model": 0.15}.items()


@pytest.mark.parametrize("is_answered", [True, False])
def test_all_of_a_device_models_waits_count_in_a_long_stall(is_answered):
    host = with_dom0()
    host.log(100 * US, 0, EXIT, IO, 0x1000, 0)
    suspend(host, 100 * US, 200 * US)
    host.log(210 * US, 0, ENTRY)
    host.log(MS, 0, EXIT, IO, 0x1000, 0)
    host.run(MS, 0, leaving=OFFLINE)
    for time in range(2 * MS, 400 * MS, 10 * MS):
        host.run(time, 1, (2, 0))
        host.run(time + 8 * MS, 1, DOM0)
    if is_answered:
        host.move(400 * MS + US, WEB, RUNNABLE, cpu=1)
    answer = why(host.capture(401 * MS, guest(type="hvm"),
                              guest(0, name="dom0", affinity="1", pool_cpus="0-1"), **INTEL))
    assert (answer["verdict"], shares(answer)["backend-starved"]) == ("backend-starved", 0.8)


@pytest.mark.parametrize("vcpus", [1, 2])
def test_a_slow_answer_among_quick_ones_is_no_pause(vcpus):
    host = with_dom0(cpus=3)
    host.run(0, 1, (1, 1) if vcpus == 2 else (2, 0))
    for begin, end in (100 * US, 400 * US), (500 * US, 60 * MS):
        for cpu in range(vcpus):
            host.log(begin, cpu, EXIT, IO, 0x1000, 0)
            host.run(begin, cpu, leaving=OFFLINE)
            host.move(end, (1, cpu), RUNNABLE, cpu=2)
            host.run(end + US, cpu, (1, cpu))
            host.log(end + US, cpu, ENTRY)
    answer = why(host.capture(100 * MS, guest(type="hvm", vcpus=vcpus), **INTEL))
    assert shares(answer) == {"device-model": 0.6, "own-work": 0.4}


def test_a_cap_is_no_device_model():
    host = with_dom0()
    for time in range(0, 300 * MS, 30 * MS):
        host.run(time + 9 * MS, 0, leaving=OFFLINE)
        host.run(time + 30 * MS, 0, WEB)
    answer = why(host.capture(300 * MS, guest(type="hvm", cap=30, scheduler="credit")))
    assert answer["verdict"] == "capped" and "Its cap is 30%" in said(answer)


def test_the_end_of_a_slot_is_a_cap_and_no_slow_waking():
    host = with_dom0()
    for time in range(0, 300 * MS, 30 * MS):
        host.run(time + 10 * MS, 0)
        host.run(time + 30 * MS, 0, WEB)
    assert why(host.capture(300 * MS))["verdict"] == "capped"


def serve(dom0_waits, asks=True, timer=False):
    """Every 10 ms, web sleeps for 9, and dom0 runs on CPU 1 instead of batch."""
    host = Host(2)
    host.run(0, 0, WEB)
    host.run(0, 1, (2, 0))
    for time in range(0, 200 * MS, 10 * MS):
        host.move(time + MS if dom0_waits else time + 9 * MS, DOM0, RUNNABLE,
                  cpu=0 if dom0_waits and asks else 1)
        host.run(time + MS, 0, leaving=BLOCKED)
        host.run(time + 9 * MS, 1, DOM0)
        host.move(time + 9900 * US, WEB, RUNNABLE, cpu=0 if timer else 1)
        host.run(time + 9950 * US, 1, (2, 0), BLOCKED)
        host.run(time + 10 * MS, 0, WEB)
    return why(host.capture(200 * MS, *named(web=1, batch=2)))


def test_a_sleep_that_a_starved_dom0_ends_is_its_neighbours_doing():
    answer = serve(dom0_waits=True)
    assert (answer["verdict"], shares(answer)["backend-starved"]) == ("backend-starved", 0.8)
    assert "batch (domain 2) ran in the backend's place" in said(answer)


def test_a_request_to_a_backend_that_never_sleeps_makes_no_record_and_still_counts():
    host = Host(2)
    host.run(0, 0, WEB)
    host.run(0, 1, DOM0)
    for time in range(0, 200 * MS, 10 * MS):
        host.run(time + MS, 1, (2, 0))
        host.run(time + MS, 0, leaving=BLOCKED)
        host.run(time + 9 * MS, 1, DOM0)
        host.move(time + 9900 * US, WEB, RUNNABLE, cpu=1)
        host.run(time + 10 * MS, 0, WEB)
    answer = why(host.capture(200 * MS, *named(web=1, batch=2),
                              guest(0, name="dom0", affinity="1", pool_cpus="0-1")))
    assert (answer["verdict"], shares(answer)["backend-starved"]) == ("backend-starved", 0.8)


@pytest.mark.parametrize("dom0_waits, timer", [(False, False), (True, False), (True, True)])
def test_other_sleep_is_nobodys_doing_and_is_not_put_inside_the_guest(dom0_waits, timer):
    answer = serve(dom0_waits, asks=False, timer=timer)
    assert answer["verdict"] == "served" and "backend-starved" not in shares(answer)
    assert "inside" not in answer["text"][0] and "disk" in answer["not_examined"]


def exit_often(host, cpu, reason, handling):
    for time in range(0, 100 * MS, 100 * US):
        host.log(time + US, cpu, EXIT, reason, 0x1000, 0)
        host.log(time + US + handling, cpu, ENTRY)


@pytest.mark.parametrize("handling, verdict, words", [
    (80 * US, "in-xen", '"cpuid"'), (5 * US, "served", "the cause is inside it")])
def test_xens_work_is_told_from_the_guests(handling, verdict, words):
    host = with_dom0()
    exit_often(host, 0, CPUID, handling)
    answer = why(host.capture(100 * MS, **INTEL))
    assert answer["verdict"] == verdict and words in said(answer)


def test_without_exits_the_cause_is_not_put_inside():
    assert "inside" not in why(with_dom0().capture(100 * MS))["text"][0]


@pytest.mark.parametrize("reason, verdict", [(PAUSE, "lock-holder"), (CPUID, "host-full")])
def test_only_spinning_makes_a_preempted_vcpu_a_lock_holder(reason, verdict):
    host = take_turns(cpus=2)
    host.run(0, 1, (1, 1))
    exit_often(host, 1, reason, 5 * US)
    assert why(host.capture(100 * MS, **INTEL))["verdict"] == verdict


def end_web(reason, comes_back, first_uuid=UUID):
    host = with_dom0()
    host.log(SECOND, 0, SHUTDOWN, 1, 0, reason)
    host.run(SECOND, 0, leaving=OFFLINE)
    host.log(1200 * MS, 1, DESTROY, 1)
    if comes_back:
        host.log(2 * SECOND, 1, CREATE, 2)
        host.states[2, 0] = OFFLINE
        host.move(3 * SECOND - US, (2, 0), RUNNABLE, cpu=1)
        host.run(3 * SECOND, 0, (2, 0))
    return host.capture(10 * SECOND, guest(uuid=first_uuid), *[guest(2, uuid=UUID)] * comes_back)


@pytest.mark.parametrize("reason, verdict", [
    (REBOOT, "restarted"), (SUSPEND, "restarted"), (CRASH, "crashed")])
def test_a_guest_is_its_uuid_and_was_down_for_a_stated_time(reason, verdict):
    data = end_web(reason, comes_back=True)
    for name in "web", 1, 2, UUID:
        answer = why(data, name)
        assert (answer["verdict"], answer["stopped_ns"], answer["down_ns"]) == (
            verdict, SECOND, 2 * SECOND)
        assert (shares(answer), answer["offline_ns"]) == ({"own-work": 0.8, "absent": 0.2}, 0)
    assert xentrail("why", "web", "-", input=data).err == ""
    guests = xentrail("why", "--json", "-", input=data).json["guests"]
    assert [(each["domain"], each["verdict"]) for each in guests] == [(2, verdict), (0, "served")]


@pytest.mark.parametrize("ending, verdict", [("0" * 12, "restarted"), ("9" * 12, "served")])
def test_the_sender_of_xapis_migration_is_the_same_guest(ending, verdict):
    assert why(end_web(SUSPEND, True, UUID[:24] + ending), 2)["verdict"] == verdict


@pytest.mark.parametrize("reason, verdict", [(CRASH, "crashed"), (REBOOT, "served")])
def test_a_crash_that_is_announced_counts_before_it_stops(reason, verdict):
    host = with_dom0()
    host.log(SECOND, 0, SHUTDOWN_CODE, 1, 0, reason)
    assert why(host.capture(2 * SECOND))["verdict"] == verdict


def test_time_outside_a_domains_life_is_not_offline_in_any_report():
    data = end_web(REBOOT, comes_back=True)
    assert [(each["offline_ns"], each["absent_ns"])
            for each in report(data, "runstate")["domains"] if each["domain"]] == [
        (200 * MS, 8800 * MS), (SECOND - US, 2 * SECOND)]
    assert report(data)["stalls"] == []


def test_a_guest_that_is_shut_down_has_not_stalled():
    answer = why(end_web(POWEROFF, comes_back=False))
    assert (answer["verdict"], answer["stalls"]) == ("served", [])
    assert answer["text"][0].endswith("It was shut down at 1.000000 s.")


def test_a_bug_check_is_a_crash():
    host = with_dom0()
    for number, value in enumerate([0xD1, 1, 2, 3, 4, 1 << 63]):
        host.log(SECOND + number * MS, 0, EXIT, WRMSR, 0x1000, 0)
        host.log(SECOND + number * MS, 0, MSR_WRITE, 0x40000100 + number, value & 0xFFFFFFFF,
                 value >> 32)
        host.log(SECOND + number * MS + US, 0, ENTRY)
    answer = why(host.capture(2 * SECOND, **INTEL))
    assert answer["verdict"] == "crashed" and "bug check 0xd1" in answer["text"][0]


def test_a_panics_line_stays_text():
    crash = item(kind="crash", domain=1, reason="crash",
                 guest_log="ok\n[ 1.0] Kernel panic - not syncing: \x1b[2Jgone\nrebooting")
    data = end_web(CRASH, comes_back=False) + window(0, crash)
    out = xentrail("why", "web", "-", input=data).out
    assert "Kernel panic - not syncing: \\x1b[2Jgone\n" in out and "\x1b" not in out


def test_every_guest_gets_a_line_and_the_worst_is_first(tmp_path):
    (tmp_path / "a.trace").write_bytes(take_turns().capture(100 * MS, *named(web=1, batch=2)))
    run = xentrail("why", "a.trace", cwd=tmp_path)
    assert [line.split()[:2] for line in run.out.splitlines()[:2]] == [
        ["host-full", "web"], ["host-full", "batch"]]
    assert (run.err, xentrail("why", "a.trace", "a.trace", cwd=tmp_path).out) == ("", run.out)
