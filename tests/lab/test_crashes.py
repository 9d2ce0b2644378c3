"""`--on-crash`: each way in which a real guest ends, and which files stay."""

import re
import signal

import pytest
from agents import start_agent
from host import read_json, tags
from puppet import Puppet
from recordings import SYNCS, Recording, begin
from xenlab.hvm import SERIAL_PORT, boot_hvm_guest

PANIC = "echo LAST-WORDS-$((6 * 7)) >/dev/console; echo c >/proc/sysrq-trigger"
PANIC_LINE = "Kernel panic - not syncing: sysrq triggered crash"
SCHED_OP, SHUTDOWN, WATCHDOG_OP = 29, 2, 6
POWEROFF, REBOOT, SUSPEND, CRASH, WATCHDOG, SOFT_RESET = range(6)
puppets = pytest.mark.boot("pvh")


def saved(host, job, name):
    job.expect(rf"to {re.escape(name)};")
    crash, = host.info(name)["crashes"]
    return crash


def files(host):
    return host.run("ls").out.split()


def test_a_crash_is_saved_with_its_own_console_and_leads_info(host):
    host.run("echo '[ 1.0] Kernel panic - not syncing: an earlier guest' "
             ">/var/log/xen/console/guest-doomed.log")
    doomed = host.create_guest("doomed").wait_for_boot()
    job = host.begin("xentrail record -e sched --on-crash t")
    bare = host.begin("xentrace -e sched --on-crash --console-logs /nowhere bare")
    host.create_guest("merely-destroyed").destroy()
    destroyed = saved(host, job, "t.end1")
    doomed.start(PANIC)
    crash, from_ring = saved(host, job, "t.crash1"), saved(host, bare, "bare.crash1")
    assert job.stop(signal.SIGTERM).checked().err.count("[guest-crashed]") == 1

    assert (destroyed["name"], destroyed["verdict"]) == ("merely-destroyed", "destroyed")
    assert (crash["domain"], crash["name"], crash["reason"], crash["panic"]) == (
        doomed.domid, "doomed", "crash", PANIC_LINE)
    assert "earlier guest" not in crash["guest_log"] and "(XEN) " in crash["xen_log"]
    assert crash["guest_log"].count("Kernel Offset") == 1
    assert (doomed.domid, 0, CRASH) in [record.words for record in host.capture("t.crash1").records
                                        if record.event == 0x28007]
    shown = host.run("xentrail info t.crash1").out
    assert re.match(rf'doomed \(domain {doomed.domid}\) crashed at 2.*"{PANIC_LINE}"\.\n', shown)
    assert "  | LAST-WORDS-42\n" in shown and "(XEN) Xen version" not in shown
    assert from_ring["panic"] and "Kernel Offset" in from_ring["guest_log"]


@pytest.mark.long
def test_a_guest_is_not_given_the_panic_of_one_that_had_its_name(host):
    first = host.create_guest("twin").wait_for_boot()
    job = host.begin("xentrail record -e sched.min --on-crash t")
    host.run("xl rename twin renamed")
    first.name = "renamed"
    second = host.create_guest("twin").wait_for_boot()
    first.start(PANIC)
    assert saved(host, job, "t.crash1")["domain"] == first.domid
    second.destroy()
    assert saved(host, job, "t.end1")["verdict"] == "destroyed"


@pytest.mark.boot("why-credit2")
@pytest.mark.parametrize("command, name, verdict, devices", [
    ("reboot -f", "t.end1", "orderly", "closed"),
    ("echo b >/proc/sysrq-trigger", "t.crash1", "suspected", None)], ids=["orderly", "abrupt"])
@pytest.mark.long
def test_a_reboot_is_orderly_only_if_the_guest_shut_down(host, command, name, verdict, devices):
    guest = host.create_guest("restless", on_reboot="preserve").wait_for_boot()
    host.disk.attach(guest)
    job = host.begin("xentrail record -e sched --on-crash t")
    guest.start(command)
    end = saved(host, job, name)
    assert (end["reason"], end["verdict"], end.get("devices")) == ("reboot", verdict, devices)
    assert read_json(host.fetch(name), "why", "restless")["verdict"] == "restarted"


# At an NMI it prints a panic and resets the machine, as Linux does.
PANIC_AT_NMI = f"""
    xor %ax, %ax; mov %ax, %ds; movl $panic, 8; sti
1:  hlt; jmp 1b
panic:
    mov $text, %si; mov $(end - text), %cx; mov ${SERIAL_PORT}, %dx; cld; rep outsb
    mov $0xcf9, %dx; mov $6, %al; out %al, %dx
2:  jmp 2b
text: .ascii "\\n[    1.000000] {PANIC_LINE}\\n"
end:
"""


@pytest.mark.boot("why-credit2")
def test_an_hvm_guests_panic_is_a_reboot_and_its_log_is_where_xenserver_keeps_it(host):
    guest = boot_hvm_guest(host, "hvm", PANIC_AT_NMI, cpu=1, on_reboot="destroy")
    host.run(f"ln -s /run/hvm.serial /run/console.{guest.domid}.log; "
             "xenstore-write /local/logconsole/@ /run/console.%d.log")
    try:
        job = host.begin("xentrail record -e sched --on-crash t")
        host.run("xl trigger hvm nmi")
        crash = saved(host, job, "t.crash1")
    finally:
        host.run("xenstore-rm /local/logconsole")
    assert (crash["reason"], crash["verdict"], crash["panic"]) == ("reboot", "crashed", PANIC_LINE)
    answer = read_json(host.fetch("t.crash1"), "why", "hvm")
    assert answer["verdict"] == "crashed" and PANIC_LINE in " ".join(answer["text"])


def end_puppet(host, name, script):
    guest = Puppet(host, script, name)
    host.run(f"xl unpause {guest.domid}; "
             f"while xl list {guest.domid} | grep -q ' [r-][b-]----'; do :; done", timeout=30)
    return guest


def shutting_down(reason):
    return f"hypercall {SCHED_OP}, {SHUTDOWN}, why; .data; why: .long {reason}"


def end_and_save(host, job, name, reason, file):
    guest = end_puppet(host, name, shutting_down(reason))
    job.expect(rf"to {re.escape(file)};")
    host.run(f"xl destroy {guest.domid}")


@puppets
def test_every_end_that_may_be_a_crash_is_saved_and_no_other(host):
    job = host.begin("xentrail record -e sched.min --on-crash t")
    for reason in POWEROFF, SUSPEND:
        host.run(f"xl destroy {end_puppet(host, 'quiet', shutting_down(reason)).domid}")
    end_and_save(host, job, "soft", SOFT_RESET, "t.crash1")
    hung = Puppet(host, f"hypercall {SCHED_OP}, {WATCHDOG_OP}, timer; 1: jmp 1b; "
                        ".data; timer: .long 0, 1", "hung")
    host.run(f"xl unpause {hung.domid}")
    watchdog = saved(host, job, "t.crash2")
    host.run(f"xl destroy {hung.domid}")
    job.stop().checked()

    assert files(host) == ["t", "t.crash1", "t.crash2"]
    soft_reset, = host.info("t.crash1")["crashes"]
    assert (soft_reset["reason"], soft_reset["verdict"]) == ("soft-reset", "suspected")
    assert (watchdog["reason"], watchdog["verdict"], watchdog["xen_line"]) == (
        "watchdog", "crashed", f"Watchdog timer fired for domain {hung.domid}")


@puppets
def test_a_domain_that_vanishes_unseen_is_saved(host):
    guest = Puppet(host, shutting_down(REBOOT), "brief")
    job = host.begin("xentrail record -e sched.min --on-crash t")
    host.run(f"kill -STOP {job.pid}; xl unpause brief; sleep 0.5; xl destroy brief; "
             f"kill -CONT {job.pid}")
    end = saved(host, job, "t.end1")
    assert (end["domain"], end["name"], end["reason"]) == (guest.domid, "brief", "destroyed")


@puppets
def test_a_crash_is_saved_where_the_outputs_folder_has_been_moved(host):
    host.run("mkdir here")
    job = host.begin("xentrail record -e sched.min --on-crash --keep-crashes 2 here/t")
    end_and_save(host, job, "loop", CRASH, "here/t.crash1")
    host.run("mv here there")
    for number in 2, 3:
        end_and_save(host, job, "loop", CRASH, f"/tmp/there/t.crash{number}")
    job.stop().checked()
    assert host.run("ls there").out.split() == ["t", "t.crash1", "t.crash3"]


@puppets
def test_a_loop_keeps_its_first_crash_through_a_restart_and_lesser_ends(host):
    command = "xentrail record -e sched.min --on-crash --keep-crashes 2 t.zst"
    job = host.begin(command)
    for number in 1, 2, 3:
        end_and_save(host, job, "loop", CRASH, f"t.crash{number}.zst")
    assert "removed t.crash2.zst" in job.stop().checked().err
    host.run("rm t.zst")

    job = host.begin(command)
    end_and_save(host, job, "loop", CRASH, "t.crash4.zst")
    for number in 5, 6, 7:
        end_and_save(host, job, "loop", REBOOT, f"t.crash{number}.zst")
    assert "removed" in tags(job.stop().checked().err)
    assert files(host) == [f"t.crash{number}.zst" for number in (1, 4, 5, 7)] + ["t.zst"]


@pytest.mark.boot("agents")
def test_a_crashs_recording_has_the_guests_last_events_and_the_others(host):
    doomed = host.create_guest("doomed").wait_for_boot()
    start_agent(doomed)
    job = begin(host, f"--on-crash --on doomed,web {SYNCS}")
    host.guests["web"].run("sync")
    doomed.start(f"sync; sync; sleep 0.5; {PANIC}")
    job.expect(r"saved the whole host to out\.crash1 ")
    job.stop().checked()

    recording = Recording(host, "out.crash1")
    assert recording.info["crashes"][0]["panic"] == PANIC_LINE
    assert (len(recording.events("doomed")), len(recording.events("web"))) == (2, 1)
    assert len(recording.events("doomed", "lost")) == 1 and not recording.events("web", "lost")
    assert (recording.endings("doomed"), recording.endings("web")) == (
        [("destroyed", False)], [("snapshot", True)])
    assert files(host) == ["out", "out.crash1"] and not recording.info["left_out"]
