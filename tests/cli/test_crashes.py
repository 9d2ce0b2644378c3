"""What `info`, the HTML page and `why` make of a crash file."""

import html

import pytest
from programs import xentrail
from scheduling import MS, SECOND, SHUTDOWN, Host
from stream import OFFLINE, item

TIME = "2025-01-01T00:00:01.000Z"
BOOT_LOG = "".join(f"(XEN) line {number} of the boot\n" for number in range(90))
PANIC = "Kernel panic - not syncing: "


def panic(cause, time=9):
    return "".join(f"[{time:5}.000000] {line}\r\n" for line in (
        PANIC + cause, "Call Trace:", " panic+0x118/0x2f4", "Kernel Offset: disabled"))


def crash_file(reason="reboot", xen_log="", **facts):
    host = Host(1)
    host.run(0, 0, (7, 0))
    host.log(SECOND, 0, SHUTDOWN, 7, 0, 3 if reason == "crash" else 1)
    host.run(SECOND, 0, leaving=OFFLINE)
    return host.capture(SECOND + 300 * MS, item(kind="domain", domain=7, name="web", type="hvm"),
                        item(kind="crash", domain=7, name="web", time=TIME, reason=reason,
                             xen_log=BOOT_LOG + xen_log, **facts))


def read(data):
    return xentrail("info", "--json", "-", input=data).json["crashes"][0]


@pytest.mark.parametrize("earlier", [
    panic("of old") + panic("of late"), "[ 0.0] Linux version 6.1\n" + panic("of old"),
    panic("of old") + "[ 3.0] reboot: Restarting system\n"])
def test_info_leads_with_this_crash_and_leaves_out_earlier_ones_and_xens_boot(earlier):
    data = crash_file("crash", guest_log=earlier + "last words\n" + panic("today"))
    lines = xentrail("info", "-", input=data).out.splitlines()
    assert lines[:3] == [
        f'web (domain 7) crashed at {TIME}, with the reason "crash"; '
        f'its console says "{PANIC}today".', "The end of its console:", "  | last words"]
    assert not [line for line in lines if "of old" in line or "of late" in line or "boot" in line]
    assert "of old" in read(data)["guest_log"] and "of the boot" in read(data)["xen_log"]


@pytest.mark.parametrize("facts, verdict, words", [
    ({"guest_log": panic("now")}, "crashed", PANIC + "now"),
    ({"guest_log": panic("now") + f"---[ end {PANIC}now ]---\n"}, "crashed", f'"{PANIC}now"'),
    ({"guest_log": panic("late"), "devices": "closed"}, "crashed", "late"),
    ({"guest_log": "0x2f4\n[ 9.0] Kernel Offset: disabled\n"}, "crashed", "the end of a panic"),
    ({"guest_log": "panic: page fault\n"}, "crashed", "page fault"),
    ({"reason": "destroyed", "guest_log": panic("hung")}, "crashed", "hung"),
    ({"reason": "destroyed", "xen_log": "(XEN) [ 5.0] Domain 7 (vcpu#0) crashed on cpu#1:\n"},
     "crashed", 'Xen says "Domain 7 (vcpu#0)'),
    ({"reason": "crash", "xen_log": "(XEN) d7v0 VIRIDIAN CRASH: d1 1 2 3 4\n"}, "crashed", "d1 1"),
    ({"guest_log": panic("dumped") + "[ 0.0] Linux version 6.1\n[ 3.0] reboot: Restarting system\n",
      "own_log": 1, "devices": "closed"}, "crashed", "dumped"),
    ({}, "suspected", "may have crashed"),
    ({"reason": "soft-reset"}, "suspected", "may have crashed"),
    ({"xen_log": "(XEN) d7v0 Triple fault - invoking HVM shutdown action 1\n"},
     "suspected", "Triple fault"),
    ({"guest_log": "$ grep 'Kernel panic' log\n"}, "suspected", "may have crashed"),
    ({"guest_log": panic("old") + "[ 0.0] Linux version 6.1\n"}, "suspected", "may have crashed"),
    ({"xen_log": "(XEN) Domain 71 (vcpu#0) crashed on cpu#1:\n"
                 "(d9) Domain 7 (vcpu#0) crashed on cpu#1:\n"
                 "(d7) Watchdog timer fired for domain 7\n"}, "suspected", "may have crashed"),
    ({"devices": "closed"}, "orderly", "orderly shutdown."),
    ({"guest_log": panic("old") + "[ 3.0] reboot: Restarting system\n"}, "orderly", "shutdown."),
    ({"reason": "destroyed"}, "destroyed", "was destroyed at")])
def test_only_evidence_makes_a_crash_or_an_orderly_end(facts, verdict, words):
    data = crash_file(**facts)
    assert read(data)["verdict"] == verdict
    assert words in xentrail("info", "-", input=data).out.splitlines()[0]
    answer = xentrail("why", "web", "--json", "-", input=data).json
    assert answer["verdict"] == ("crashed" if verdict == "crashed" else "restarted")
    assert ("may have crashed" in answer["text"][0]) == (verdict == "suspected")
    assert ("good order" in str(answer["text"])) == (verdict == "orderly")


def after_earlier_crashes(*items):
    """The recorder began a minute before its first record. web's domain 7 crashes at 1 s."""
    host = Host(2)
    host.run(0, 0, (7, 0))
    host.run(0, 1, (5, 0))
    host.log(SECOND, 0, SHUTDOWN, 7, 0, 3)
    host.run(SECOND, 0, leaving=OFFLINE)
    gone = {"shutdown": "crash", "ended": "2024-12-31T23:59:00.000Z"}
    return host.capture(2 * SECOND, *(
        item(kind="domain", domain=domain, name=name, uuid=name, vcpus=1, **facts)
        for domain, name, facts in [
            (1, "gone", gone), (2, "kept", {"shutdown": "crash"}), (3, "db", gone),
            (4, "db", {"shutdown": "crash"}), (5, "db", {}), (6, "web", gone),
            (7, "web", {"shutdown": "crash"})]), *items, time="2025-01-01T00:00:00Z", tsc="0")


def test_why_does_not_take_crashes_from_before_the_file_for_its_own():
    data = after_earlier_crashes(item(kind="crash", domain=7, reason="crash", guest_log=panic("x")))
    guests = xentrail("why", "--json", "-", input=data).json["guests"]
    assert [(each["name"], each["verdict"]) for each in guests] == [
        ("web", "crashed"), ("kept", "crashed"), ("db", "served")]
    text = xentrail("why", "web", "-", input=data).out
    assert text.startswith("web (domain 7) crashed at 1.000000 s") and PANIC in text
    assert "In all" not in text


def test_xens_lines_are_those_about_this_domain():
    data = crash_file("crash", "(XEN) Domain 6 (vcpu#0) crashed on cpu#0:\n(XEN) RIP: other\n"
                               "(d7) its own\n(XEN) Domain 7 (vcpu#0) crashed on cpu#1:\n"
                               "(d8) noise\n(XEN) RIP: its\n(XEN) d8v0 noise\n(XEN) more noise\n")
    assert [line[4:] for line in xentrail("info", "-", input=data).out.splitlines()
            if line.startswith("  | ")] == [
        "(d7) its own", "(XEN) Domain 7 (vcpu#0) crashed on cpu#1:", "(XEN) RIP: its"]


def test_the_html_page_leads_with_it_and_a_guests_text_stays_text():
    hostile = "</pre><script>\x1b[2J"
    data = crash_file(guest_log=panic(hostile))
    page = xentrail("report", "--html", "-", input=data).out
    lead = xentrail("info", "-", input=data).out.splitlines()[0]
    assert lead in html.unescape(page[:page.index("<svg")])
    assert "<script>" not in page and "\x1b" not in page + lead and "Call Trace" in page
