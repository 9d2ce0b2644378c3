"""Records as Xen 3.2 to 4.13 wrote them, where they differ from today's."""

import pytest
from programs import described, dump, xentrail
from stream import BLOCKED, IDLE, LOST, RUNNABLE, RUNNING, change, record, window

# One word of domain 5 and vCPU 2, in the order before Xen 4.7 and in today's.
OLD_WHO, WHO = 2 << 16 | 5, 5 << 16 | 2
NAMED = {"domain": 5, "vcpu": 2}
TIME_RAN_4_7, TIME_RAN_4_8 = record(0x2800E, 5, 1, 1000), record(0x2800E, 5, 1, 0, 1000)
KEPT_CPU = record(0x28011, 5, 1, 0, 1000, 1000)

# An id, the words after the vCPU's, and what they mean.
SWAPPED = [
    (0x22202, [3], {"position": 3}),
    (0x22203, [7, 8], {"credit": 7, "delta": 8}),
    (0x22205, [7], {"credit": 7}),
    (0x22207, [7, 8, 1], {"old_credit": 7, "new_credit": 8, "multiplier": 1}),
    (0x2220A, [0xDEAD0003], {"runq": 3}),
    (0x2220B, [9], {"avg_load": 9}),
    (0x22802, [7, 1, 8, 0], {"deadline": 2**32 + 7, "budget": 8}),
    (0x22803, [7, 0, 8], {"budget": 7, "delta": 8}),
    (0x22804, [7, 1, 8, 0], {"deadline": 2**32 + 7, "budget": 8}),
]


def decode_last(*records, release=None):
    run = dump(described() + window(0, *records), *(["--xen-version", release] if release else []))
    return run.events[-1]["fields"], [tag for tag in run.tags if "vendor" not in tag]


@pytest.mark.parametrize("event, words, fields", SWAPPED)
def test_before_4_7_the_domain_comes_before_the_vcpu(event, words, fields):
    old, new = record(event, 10, OLD_WHO, *words), record(event, 10, WHO, *words)
    assert decode_last(old, release="4.6") == (NAMED | fields, [])
    assert decode_last(new, release="4.7") == (NAMED | fields, [])
    assert decode_last(TIME_RAN_4_8, new) == (NAMED | fields, [])


@pytest.mark.parametrize("event, words, fields", SWAPPED)
def test_a_capture_that_may_have_either_order_names_neither(event, words, fields):
    assert decode_last(TIME_RAN_4_7, record(event, 10, OLD_WHO, *words)) == (
        fields, ["needs-version"])


@pytest.mark.parametrize("signs", [[], [TIME_RAN_4_7, TIME_RAN_4_8]], ids=["none", "at odds"])
def test_with_no_sign_of_the_release_todays_order_is_taken_with_a_note(signs):
    assert decode_last(*signs, record(0x22202, 10, WHO, 3)) == (
        NAMED | {"position": 3}, ["needs-version"])


@pytest.mark.parametrize("release, event, words, fields", [
    ("3.3", 0x2F001, [5, 2], NAMED),
    ("3.3", 0x2F004, [5, 2], NAMED),
    ("3.3", 0x2F00A, [5, 2, 6, 1],
     {"prev_domain": 5, "prev_vcpu": 2, "next_domain": 6, "next_vcpu": 1}),
    ("3.3", 0x2F00F, [5, 7, 8], {"domain": 5, "waited": 7, "slice": 8}),
    ("4.6", 0x28001, [5, 2], NAMED),
    ("4.7", 0x2800E, [5, 7], {"domain": 5, "ran": 7}),
    ("4.7", 0x2800F, [5, 7, 8], {"domain": 5, "waited": 7, "slice": 8}),
    ("4.2", 0x22003, [OLD_WHO, 7, 8], {"credit2_words": [OLD_WHO, 7, 8]}),
    ("4.3", 0x22003, [5, 2, 1], NAMED | {"active_vcpus": 1}),
    ("4.6", 0x22206, [0xDEADBE03], {"cpu": 3}),
    ("4.7", 0x22206, [0xDEAD0103], {"cpu": 259}),
    ("4.7", 0x2220C, [0x93, 0x81], {"load": 3, "avg_load": 9, "runq": 1, "balance_load": 8}),
    ("4.8", 0x22214, [WHO, 1, 4], NAMED | {"tickled_cpu": 1, "skipped": 4}),
    ("4.13", 0x22214, [WHO, 1, 4, 7], NAMED | {"tickled_cpu": 1, "skipped": 4, "credit": 7}),
    ("4.14", 0x22214, [WHO, 1, 7], NAMED | {"tickled_cpu": 1, "credit": 7}),
    ("4.6", 0x22802, [], {}),
    ("4.6", 0x22805, [OLD_WHO, 7, 0, 8, 0], NAMED | {"deadline": 7, "budget": 8}),
    ("3.2", 0x82016, [OLD_WHO, 7], {"words": [OLD_WHO, 7]}),
    ("4.0", 0x8200E, [1, 2, 3, 4, 5, 99], {"words": [1, 2, 3, 4, 5, 99]}),
    ("4.0", 0x8200F, [99], {"words": [99]}),
    ("4.1", 0x8200F, [99], {"vector": 99}),
])
def test_each_release_has_its_layout(release, event, words, fields):
    assert decode_last(record(event, 10, *words), release=release) == (fields, [])


@pytest.mark.parametrize("sign, event, words, key", [
    (KEPT_CPU, 0x22214, [WHO, 1, 7], "credit"),
    (record(0x81102, 5, 1, 0, 0), 0x8200F, [99], "vector"),
    (record(0x81102, 5, 1, 0, 0, 99), 0x8200F, [99], "words"),
])
def test_switches_and_exits_tell_the_release(sign, event, words, key):
    fields, tags = decode_last(sign, record(event, 10, *words))
    assert key in fields and "needs-version" not in tags


def test_the_long_exit_of_3_2_is_not_taken_for_amds_of_4_19():
    assert "inferred-vendor" not in dump(window(0, record(0x81003, 5, OLD_WHO, 12, 0, 0))).tags
    assert "inferred-vendor" in dump(window(0, record(0x81003, 5, 0x78, 0))).tags


@pytest.mark.parametrize("event", [0x2F00E, 0x2800E])
def test_the_clock_is_estimated_from_switches_that_name_no_vcpu(event):
    capture = window(0, *(record(event, 2_500_000 * turn, 1, 1_000_000) for turn in range(1, 20)))
    assert xentrail("info", "--json", "-", input=capture).json["cpu_khz"] == 2_500_000


def runstates(*records):
    capture = described() + window(0, *records)
    assert xentrail("info", "--json", "-", input=capture).json["lost_records"] == 77
    row, = xentrail("report", "runstate", "--json", "-", input=capture).json["vcpus"]
    return row["running_ns"], row["unknown_ns"]


@pytest.mark.parametrize("tsc, unknown", [(None, 400), (10_500, 300)], ids=["untimed", "timed"])
def test_a_loss_with_only_a_count_is_a_gap_between_its_neighbours(tsc, unknown):
    running, not_known = runstates(
        change(10_000, 1, 0, RUNNABLE, RUNNING), record(0x81001, 10_200), record(LOST, tsc, 77),
        record(0x82010, None), record(0x81001, 10_600), change(11_000, 1, 0, RUNNING, BLOCKED))
    assert (running, not_known) == (1000 - unknown, unknown)


def test_such_a_loss_may_come_first_or_last():
    known = change(10_000, 1, 0, RUNNABLE, RUNNING), change(11_000, 1, 0, RUNNING, BLOCKED)
    assert runstates(record(LOST, None, 77), *known) == (1000, 0)
    assert runstates(*known, record(LOST, None, 77)) == (1000, 0)


def test_after_such_a_loss_nobody_is_known_to_run():
    events = dump(described() + window(0, record(0x2F00A, 10, IDLE, 0, 1, 0), record(0x82010, None),
                                       record(LOST, None, 77), record(0x82010, None))).events
    assert [(event["event"], event["domain"]) for event in events[1:]] == [
        ("hvm.nmi", 1), ("lost", None), ("hvm.nmi", None)]
    assert events[2]["fields"] == {"count": 77}
