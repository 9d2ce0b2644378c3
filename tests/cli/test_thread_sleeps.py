"""How long a guest's threads slept, who woke them, and who held the others up."""

import pytest
from programs import xentrail
from recordings import MS, START, SWITCH, Node, capture, turns, write_recording

WAKING = ("tracepoint.sched.sched_waking",
          "tid:u32 pid:u32 comm:string arg_pid:s32 common_flags:u8")
NAMES = {0: "swapper", 10: "writer", 11: "reader", 12: "xentrail-run", 20: "logger"}
PIDS = {0: 0, 10: 10, 11: 10, 12: 10, 20: 20}
PREEMPTED, SLEEPING, ON_DISK, ZOMBIE, IDLING = 0x100, 1, 2, 0x20, 0x80
XEN = capture(turns(0, (1, 0, 0, 100 * MS)), turns(1, (1, 1, 0, 100 * MS)))


class Guest(Node):
    def __init__(self, waking=WAKING):
        super().__init__(kinds=(SWITCH, waking))

    def switch(self, ms, prev, state, following):
        return self.event(START + ms * MS, prev, PIDS[prev], NAMES[prev], NAMES[prev], prev, state,
                          NAMES[following], following)

    def wake(self, ms, current, woken, flags=0):
        return self.event(START + ms * MS, current, PIDS[current], NAMES[current], woken, flags,
                          kind=1)

    def vcpus(self, folder, *streams):
        for vcpu, events in enumerate(streams):
            self.packet(*events, vcpu=vcpu, span=(START, START + 100 * MS))
        return write_recording(folder, XEN, self)


def sleeps(out):
    return {(row["comm"], row["state"], row["woken_by"], row["waker_comm"]): row["slept_ns"] / MS
            for row in xentrail("report", "threads", "--json", out).json["sleeps"]}


def holders(out):
    return {row["comm"]: row["held_up_ns"] / MS
            for row in xentrail("why", "web", "--json", out).json["held_others_up"]}


def one_sleep(folder, web, sleeper=11, state=SLEEPING, flags=0, meanwhile=()):
    """The writer has vCPU 0, and at 60 ms wakes a thread that left vCPU 1 at 10 ms."""
    return web.vcpus(
        folder, [web.switch(1, 0, 0, 10), *meanwhile, web.wake(60, 10, sleeper, flags)],
        [web.switch(2, 0, 0, sleeper), web.switch(10, sleeper, state, 0),
         web.switch(65, 0, 0, sleeper)])


def test_a_busy_thread_that_ends_a_sleep_held_it_up(tmp_path):
    out = one_sleep(tmp_path, Guest())
    assert sleeps(out) == {("reader", "interruptible", "thread", "writer"): 50}
    assert holders(out) == {"writer": 50}
    assert "threads waited longest for writer (thread 10): they slept for 50.00 ms" in " ".join(
        xentrail("why", "web", "--json", out).json["text"])


@pytest.mark.parametrize("waking, flags, woken_by", [
    (WAKING, 0x09, "interrupt"), (WAKING, 0x18, "interrupt"), (WAKING, 0x10, "softirq"),
    ((WAKING[0], WAKING[1].replace(" common_flags:u8", "")), 0, None)])
def test_a_thread_that_may_only_have_been_interrupted_is_not_named(
        tmp_path, waking, flags, woken_by):
    out = one_sleep(tmp_path, Guest(waking), flags=flags)
    assert (sleeps(out), holders(out)) == ({("reader", "interruptible", woken_by, None): 50}, {})


@pytest.mark.parametrize("sleeper, state, held", [
    (20, SLEEPING, {}), (11, IDLING, {}), (12, SLEEPING, {}),
    (20, ON_DISK, {"writer": 50})])
def test_waiting_for_work_is_not_being_held_up(tmp_path, sleeper, state, held):
    assert holders(one_sleep(tmp_path, Guest(), sleeper, state)) == held


@pytest.mark.parametrize("state, held", [(SLEEPING, 2), (ON_DISK, 50), (PREEMPTED, 50)])
def test_a_waker_holds_nobody_up_while_it_is_itself_idle(tmp_path, state, held):
    web = Guest()
    out = one_sleep(tmp_path, web, meanwhile=[web.switch(20, 10, state, 0),
                                              web.switch(58, 0, 0, 10)])
    assert holders(out) == {"writer": held}


@pytest.mark.parametrize("state", [0, PREEMPTED, ZOMBIE])
def test_preemption_and_exit_are_no_sleep(tmp_path, state):
    assert sleeps(one_sleep(tmp_path, Guest(), state=state)) == {}


def test_a_waking_that_overtakes_the_switch_leaves_no_sleep_and_a_last_sleep_has_no_waker(tmp_path):
    web = Guest()
    out = web.vcpus(tmp_path, [web.switch(1, 0, 0, 10), web.wake(9, 10, 11)], [
        web.switch(2, 0, 0, 11), web.switch(10, 11, SLEEPING, 0), web.switch(30, 0, 0, 11),
        web.switch(80, 11, ON_DISK, 0)])
    assert sleeps(out) == {("reader", "uninterruptible", None, None): 20}


def test_a_loss_on_another_vcpu_makes_the_sleep_unknown(tmp_path):
    web = Guest()
    web.packet(web.switch(2, 0, 0, 11), web.switch(10, 11, SLEEPING, 0), web.switch(65, 0, 0, 11),
               vcpu=1, span=(START, START + 100 * MS))
    web.packet(web.switch(1, 0, 0, 10), span=(START, START + 20 * MS))
    web.packet(web.wake(30, 10, 20), discarded=3)
    web.packet(web.wake(60, 10, 11), discarded=3)
    assert sleeps(write_recording(tmp_path, XEN, web)) == {}
