"""`xentrail why` on stored captures of real Xen, each with a planted cause."""

import re

import pytest
from programs import SAMPLES, xentrail

MS = 1_000_000


def why(sample, *guest):
    return xentrail("why", "--json", *guest, SAMPLES / f"causes/{sample}.trace.zst").json


@pytest.mark.parametrize("sample, guest, verdict, evidence", [
    ("host-full", "victim", "host-full", r"\bother \("),
    ("pinned", "victim", "pinned", r"affinity\b[^.]*\b1\b"),
    ("pool", "crowd", "pinned", r"\bpool\b"),
    ("capped", "victim", "capped", r"\bcap\b[^.]*\b30%"),
    ("rtds", "crowd", "capped", "budget"),
    ("paused", "victim", "paused", "paused"),
    ("rebooted", "victim", "restarted", "reboot|restart"),
    ("crashed", "victim", "crashed", "Kernel panic - not syncing: sysrq triggered crash"),
    ("device-model", "hvm", "device-model", "0x3f8"),
    ("backend-starved", "victim", "backend-starved", r"\bother \("),
    ("in-xen", "4", "in-xen", "(?i)npf|mmio|0xfee00000"),
    ("lock-holder", "5", "lock-holder", "vCPU 0"),
])
def test_a_planted_cause_is_the_verdict_and_has_its_evidence(sample, guest, verdict, evidence):
    answer = why(sample, guest)
    assert answer["verdict"] == verdict
    assert re.search(evidence, " ".join(answer["text"]))
    assert sum(cause["share"] for cause in answer["causes"]) == pytest.approx(1, abs=0.01)
    assert [each["verdict"] for each in why(sample)["guests"]
            if each["domain"] == answer["domain"]] == [verdict]


@pytest.mark.parametrize("sample", ["capped", "paused", "rebooted", "crashed"])
def test_the_guest_that_suffered_comes_first_and_its_neighbour_sleeps(sample):
    guests = why(sample)["guests"]
    assert guests[0]["name"] == "victim"
    assert [guest["verdict"] for guest in guests if guest["name"] == "other"] == ["asleep"]


def test_nothing_is_blamed_where_nothing_was_planted():
    assert why("asleep-and-served", "victim")["verdict"] == "asleep"
    assert why("asleep-and-served", "other")["verdict"] == "served"


def test_a_slow_disk_is_said_to_be_unexamined():
    answer = why("slow-disk", "victim")
    assert answer["verdict"] in ("asleep", "served") and "disk" in answer["not_examined"]


def test_a_pause_is_the_first_stall():
    stall = why("paused", "victim")["stalls"][0]
    assert stall["start_ns"] == pytest.approx(3398 * MS, abs=20 * MS)
    assert stall["duration_ns"] == pytest.approx(1093 * MS, abs=20 * MS)
