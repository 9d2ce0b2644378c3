"""`xentrail why` leads with a pause, a restart or a crash, however small a part of the trace."""

import pytest
from causes import keep, on_both_schedulers, says, verdicts, why
from host import read_events, read_json

pytestmark = on_both_schedulers

PANIC = "echo c >/proc/sysrq-trigger"
PANIC_LINE = "Kernel panic - not syncing: sysrq triggered crash"
MS = 1_000_000


def find_longest_offline(trace, domid):
    """From the first record that takes a vCPU offline to the one that ends it: start and length."""
    began, spans = {}, []
    for event in read_events(trace, "--filter", 'event == "sched.runstate"'):
        fields, now = event["fields"], event["time_ns"]
        if fields["domain"] == domid and fields["new"] == "offline":
            began[fields["vcpu"]] = now
        elif fields["domain"] == domid and fields["vcpu"] in began:
            start = began.pop(fields["vcpu"])
            spans.append((start, now - start))
    return max(spans, key=lambda span: span[1])


def test_one_pause_in_a_long_trace(host, victim, other):
    """`other` mostly sleeps, and its stall begins when its timer would have woken it."""
    victim.load("spin")
    other.load("spin 1 50")
    job = host.begin("xentrail record t")
    host.run("sleep 2; xl pause victim; sleep 1; xl unpause victim; sleep 2; "
             "xl pause other; sleep 1; xl unpause other; sleep 3")
    job.stop().checked()
    trace = keep(host, "t", "paused")
    for guest in victim, other:
        start, length = find_longest_offline(trace, guest.domid)
        answer = why(trace, guest.name)
        assert 900 * MS < length < answer["duration_ns"] / 4
        assert answer["verdict"] == "paused"
        stall = answer["stalls"][0]
        assert stall["start_ns"] == pytest.approx(start, abs=50 * MS)
        assert stall["duration_ns"] == pytest.approx(length, abs=50 * MS)
    assert verdicts(trace).items() >= {"victim": "paused", "other": "paused"}.items()


@pytest.mark.parametrize("restart", ["reboot", "save_and_restore"])
def test_a_restart_is_one_guest_that_was_down(host, victim, other, restart):
    victim.load("spin 5 20")
    first_domid = victim.domid
    job = host.begin("xentrail record t")
    getattr(victim, restart)()
    host.run("sleep 1")
    job.stop().checked()
    trace = keep(host, "t", restart)

    domains = [each for each in read_json(trace, "info")["domains"]
               if each["domain"] in (first_domid, victim.domid)]
    (uuid,) = {domain["uuid"] for domain in domains}
    assert len(domains) == 2
    for name in "victim", first_domid, victim.domid:
        assert why(trace, name)["verdict"] == "restarted"
    # Neither the time after the old domain's end nor that before the new one's start is offline.
    assert why(trace, "victim")["offline_ns"] < 500 * MS

    guests = read_json(trace, "why")["guests"]
    assert [guest["verdict"] for guest in guests if guest["uuid"] == uuid] == ["restarted"]
    assert guests[0]["uuid"] == uuid
    # dom0 and the new domain can fill both CPUs, and then `other` truly waits.
    assert verdicts(trace)["other"] in ("asleep", "served", "host-full")


def test_a_panic(host, victim, other):
    """A guest that is merely destroyed has not crashed."""
    doomed = host.create_guest("doomed").wait_for_boot()
    spare = host.create_guest("spare").wait_for_boot()
    plain = host.begin("xentrail record plain")
    flight = host.begin("xentrail record --on-crash flight")
    host.run("sleep 1")
    spare.destroy()
    doomed.start(PANIC)
    flight.expect(r"to flight\.crash1;")
    flight.stop().checked()
    plain.stop().checked()

    crash_file = keep(host, "flight.crash1", "crash-file")
    for trace in keep(host, "plain", "crashed"), crash_file:
        assert why(trace, "doomed")["verdict"] == "crashed"
        guests = verdicts(trace)
        assert [name for name in guests if guests[name] == "crashed"] == ["doomed"]
        assert next(iter(guests)) == "doomed" and guests["spare"] != "restarted"
    assert says(why(crash_file, "doomed"), PANIC_LINE)
