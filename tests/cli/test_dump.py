"""`xentrail dump`: order, times, who was running, and what Xen's events look like."""

import csv
import io
import json
import subprocess

import pytest
from programs import BUILD, SAMPLES, described, dump, xentrail
from stream import (BLOCKED, IDLE, PADDING, RUNNABLE, RUNNING, Capture, change, item, loss, packed,
                    record, window)

ENTRY, EXIT, HLT, SWITCH, TIME_RAN = 0x81001, 0x81102, 0x82013, 0x2800A, 0x2800E
HYPERCALL = 0x20100D
STOCK_SAMPLE, STOCK_SAMPLE_KHZ = SAMPLES / "stock-4.17.trace.zst", 2_445_411


def fields_of(*records, options=(), **host):
    return [event["fields"] for event in dump(described(**host) + window(0, *records),
                                              *options).events]


def runners(data, *options):
    return [(event["domain"], event["vcpu"]) for event in dump(data, *options).events]


def test_a_line_has_the_keys_that_scripts_rely_on():
    data = described(name="h1") + window(0, item(kind="domain", domain=3, name="db", uuid="u"))
    data += window(2, change(2**60, 3, 1, RUNNABLE, RUNNING), record(ENTRY, 2**60 + 7))
    assert dump(data).events[1] == {
        "time_ns": 7, "time_cycles": 7, "tsc": str(2**60 + 7), "host": "h1", "node": None, "cpu": 2,
        "domain": 3, "domain_name": "db", "domain_uuid": "u", "vcpu": 1, "event": "hvm.entry",
        "id": "0x00081001", "fields": {}}


def test_text_is_aligned_with_names_and_real_units():
    data = described() + window(0, item(kind="domain", domain=12, name="web")) + window(
        10, record(TIME_RAN, 1000, IDLE, 10, 8_320_500), change(1500, IDLE, 10, RUNNING, RUNNABLE),
        change(2000, 12, 0, RUNNABLE, RUNNING), record(ENTRY, 12_000_001_000))
    data += window(3, record(0x28004, 1700, 12, 0))
    assert xentrail("dump", "-", input=data).out.splitlines() == [
        " 0.000000000s  cpu10  idle   -    sched.switch_infprev           domain=idle vcpu=10 "
        "ran=8.3205ms",
        " 0.000000500s  cpu10  idle   -    sched.runstate                 vcpu=10 domain=idle "
        "old=running new=runnable",
        " 0.000000700s  cpu3   -      -    sched.wake                     domain=web vcpu=0",
        " 0.000001000s  cpu10  d12v0  web  sched.runstate                 vcpu=0 domain=web "
        "old=runnable new=running",
        "12.000000000s  cpu10  d12v0  web  hvm.entry"]


@pytest.mark.parametrize("name", ["stock-4.17", "capture-v1", "events-4.14", "events-4.17",
                                  "events-4.20", "events-4.17-patched"])
def test_real_captures_give_every_record_once_in_order_and_described(name):
    path = SAMPLES / f"{name}.trace.zst"
    run = xentrail("dump", "--json", path)
    events, records = run.json_lines, Capture(path).records
    assert len(events) == len(records) == xentrail("info", "--json", path).json["records"]
    assert [event["time_ns"] for event in events] == sorted(event["time_ns"] for event in events)
    for cpu in {each.cpu for each in records}:
        mine = [(each.event, each.tsc) for each in records if each.cpu == cpu]
        theirs = [(int(event["id"], 16), int(event["tsc"])) for event in events
                  if event["cpu"] == cpu]
        first_tsc = next(tsc for _, tsc in mine if tsc)
        assert theirs == [(event, tsc or first_tsc) for event, tsc in mine]
    assert not {"undescribed", "no-layout", "needs-vendor", "needs-version"} & set(run.tags)


def test_the_three_forms_agree():
    events = xentrail("dump", "--json", STOCK_SAMPLE).json_lines
    rows = list(csv.DictReader(io.StringIO(xentrail("dump", "--csv", STOCK_SAMPLE).out)))
    lines = xentrail("dump", STOCK_SAMPLE).out.splitlines()
    assert len(events) == len(rows) == len(lines) > 5000
    for event, row, line in zip(events, rows, lines):
        assert json.loads(row.pop("fields")) == event.pop("fields")
        assert row == {key: "" if value is None else str(value) for key, value in event.items()}
        seconds, cpu, _, name = line.split()[:4]
        assert (int(seconds[:-1].replace(".", "")), cpu, name) == (
            event["time_ns"], f"cpu{event['cpu']}", event["event"])


def test_the_rate_of_a_stock_capture_is_estimated_and_labelled():
    run = xentrail("info", "--json", STOCK_SAMPLE)
    assert run.json["cpu_khz"] == pytest.approx(STOCK_SAMPLE_KHZ, rel=0.001)
    assert (run.json["cpu_khz_source"], run.tags[0]) == ("estimated", "estimated-clock")
    assert "estimated from context switches" in xentrail("info", STOCK_SAMPLE).out
    given = xentrail("info", "--json", "--cpu-hz=3G", STOCK_SAMPLE)
    assert (given.json["cpu_khz"], given.json["cpu_khz_source"]) == (3_000_000, "option")


@pytest.mark.parametrize("khz", [24_000, 1_900_000, 3_700_000])
def test_the_estimate_outlasts_losses_and_times_that_wrap(khz):
    tsc, records = 10**9, []
    for turn in range(400):
        ns = 9 * 10**9 if turn % 50 == 20 else 3_000_000 + turn * 997
        tsc += ns * khz // 10**6
        if turn % 50 == 7:
            records.append(loss(tsc - 5, tsc, 1))
        elif turn != 333:
            records.append(record(TIME_RAN, tsc, 1, 0, ns % 2**32))
    answer = xentrail("info", "--json", "-", input=window(0, *records)).json
    assert answer["cpu_khz"] == pytest.approx(khz, rel=0.0001)


def test_without_a_rate_times_are_in_cycles():
    data = window(0, record(ENTRY, 100), record(TIME_RAN, 350, 1, 0, 100))
    run = dump(data)
    assert [(event["time_ns"], event["time_cycles"]) for event in run.events] == [
        (None, 0), (None, 250)]
    assert run.tags == ["no-clock"]
    assert xentrail("dump", "-", input=data).out.startswith("  0 cycles  cpu0")


def exits(*reasons, event=EXIT):
    return [packed(event, 10 + at, "IQ", reason, 0xFFFFFFFF81000000)
            for at, reason in enumerate(reasons)]


@pytest.mark.parametrize("records, vendor, names", [
    (exits(0x400, 0x72, 0x00, 0x40), "amd", ["npf", "cpuid", "cr0_read", "exception_de"]),
    (exits(48, 10, 0, 0x40), "intel", ["ept_violation", "cpuid", "exception_nmi", "xrstors"]),
    (exits(0x72, event=0x81103), "amd", ["cpuid"]),
])
def test_the_vendor_is_inferred_and_labelled(records, vendor, names):
    run = dump(window(0, *records), "--cpu-hz=1G")
    assert [event["fields"]["reason"] for event in run.events] == names
    assert run.tags == ["inferred-vendor"]
    answer = xentrail("info", "--json", "-", input=window(0, *records)).json
    assert (answer["cpu_vendor"], answer["cpu_vendor_source"]) == (vendor, "inferred")


def test_the_file_outranks_inference_and_the_option_outranks_both():
    assert fields_of(*exits(10), cpu_vendor="AuthenticAMD")[0]["reason"] != "cpuid"
    assert fields_of(*exits(10), cpu_vendor="AuthenticAMD", options=["--vendor=Intel"])[0][
        "reason"] == "cpuid"


def test_a_vendor_that_cannot_be_told_is_not_guessed():
    run = dump(described() + window(0, *exits(0)))
    assert (run.events[0]["fields"]["reason"], run.tags) == (0, ["needs-vendor"])


def test_numbers_past_the_tables_stay_numbers():
    found = fields_of(*exits(58, 62, 999, 2**31 | 33), record(HYPERCALL, 20, 777),
                      record(HYPERCALL, 21, 24 | 5 << 20, 99, 1), cpu_vendor="GenuineIntel")
    assert [each["reason"] for each in found[:3]] == ["invpcid", "pml_full", 999]
    assert found[3]["failed_entry"] is True and found[3]["rip"] == "0xffffffff81000000"
    assert found[4:] == [{"op": 777}, {"op": "vcpu_op", "cmd": 99, "vcpu": 1}]


def test_layouts_go_by_length_and_what_fits_none_is_raw():
    replenish = 0x22804
    run = dump(described(xen_version="4.10") + window(
        0, packed(replenish, 1, "HHQQ", 1, 2, 2**40, 4000), packed(replenish, 2, "HHIQQ", 1, 2, 3,
                                                                   2**40, 4000),
        record(replenish, 3, 7, 8)))
    common = {"vcpu": 1, "domain": 2, "deadline": 2**40, "budget": 4000}
    assert [event["fields"] for event in run.events] == [
        common, common | {"priority_level": 3}, {"words": [7, 8]}]
    assert run.tags == ["no-layout"] and "1 event, such as sched.rtds.budget_replenish" in run.err


def test_layouts_go_by_release_and_an_unknown_one_gives_only_what_is_sure():
    old = packed(0x10F005, None, "QHHI", 5, 3, 9, 0xBAD)
    new = packed(0x10F005, None, "QII", 5, 3, 9)
    whole = [{"gfn": "0x5", "domain": 3, "order": 9}]
    assert fields_of(old, xen_version="4.17.5-pre") == fields_of(new, xen_version="4.18.0") == whole
    assert fields_of(new, options=["--xen-version=4.20"]) == whole
    run = dump(described() + window(0, old))
    assert (run.events[0]["fields"], run.tags) == ({"gfn": "0x5", "domain": 3}, ["needs-version"])


def test_fields_have_their_sign_and_width():
    burn, = fields_of(packed(0x22203, 1, "HHiii", 4095, 32000, -500, 10, 7))
    assert (burn["vcpu"], burn["domain"], burn["credit"]) == (4095, 32000, -500)


def test_private_and_guest_records_are_shown_raw():
    run = dump(described() + window(0, record(0x0100F001, 1, 5, 6), record(0x0800F123, None, 7)))
    assert [(event["event"], event["fields"]) for event in run.events] == [
        ("0x0100f001", {"words": [5, 6]}), ("guest", {"number": 0x123, "words": [7]})]
    assert run.tags == ["undescribed"] and "--events" in run.err


def test_records_without_a_time_take_their_cpus_last():
    data = described() + window(0, record(HLT, None, 1), record(ENTRY, 100), record(HLT, None, 2))
    data += window(1, record(ENTRY, 90), record(ENTRY, 110))
    data += window(0, record(HLT, None, 3), record(PADDING, 120), record(HLT, None, 4))
    assert [(event["cpu"], event["tsc"]) for event in dump(data).events] == [
        (1, "90"), (0, "100"), (0, "100"), (0, "100"), (0, "100"), (1, "110"), (0, "120")]


def test_who_runs_is_taken_back_to_the_start_and_not_from_wake_ups():
    data = described() + window(
        0, record(ENTRY, 1), change(2, 9, 0, BLOCKED, RUNNABLE), change(3, 1, 1, RUNNING, BLOCKED),
        change(4, 2, 0, RUNNABLE, RUNNING), record(ENTRY, 5))
    assert runners(data) == [(1, 1), (1, 1), (1, 1), (2, 0), (2, 0)]
    verbose_only = window(0, record(ENTRY, 1), record(SWITCH, 2, 1, 1, 2, 0), record(ENTRY, 3))
    assert runners(verbose_only) == [(1, 1), (1, 1), (2, 0)]


def test_a_loss_is_an_event_and_nothing_is_taken_back_across_it():
    data = described() + window(0, record(ENTRY, 1), loss(2, 8, 40, 5, 1), record(ENTRY, 9),
                                change(10, 5, 1, RUNNING, BLOCKED))
    run = dump(data)
    assert runners(data) == [(None, None), (5, 1), (5, 1), (5, 1)]
    assert (run.events[1]["event"], run.events[1]["time_ns"], run.tags) == ("lost", 7, ["losses"])
    assert run.events[1]["fields"] == {"count": 40, "domain": 5, "vcpu": 1, "first_tsc": "2"}


def test_without_switches_a_loss_does_not_name_the_runner_of_later_events():
    data = described() + window(0, loss(2, 8, 40, 5, 1), record(ENTRY, 9))
    assert runners(data) == [(5, 1), (None, None)]
    assert "no-switches" in dump(data, "--filter", "domain == 5").tags


def test_a_reused_id_has_the_name_that_it_had_then():
    data = described() + window(0, item(kind="domain", domain=3, uuid="a", name="old"))
    data += window(1, change(10, 3, 0, RUNNABLE, RUNNING))
    data += window(0, item(kind="domain", domain=3, uuid="a", name="old", ended="t"))
    data += window(1, record(ENTRY, 50))
    data += window(0, item(kind="domain", domain=3, uuid="b", name="new"))
    assert [event["domain_name"] for event in dump(data).events] == ["old", "new"]
    assert len(dump(data, "--filter", 'domain == "old"').events) == 1


def test_thousands_of_sparse_cpus_and_high_ids():
    cpus = [*range(0, 4096, 3)]
    data = described() + b"".join(
        window(cpu, change(turn * 10_000 + 5000 - cpu, 32_000 - turn, cpu, RUNNABLE, RUNNING))
        for turn in range(3) for cpu in cpus)
    assert [(event["cpu"], event["domain"], event["vcpu"]) for event in dump(data).events] == [
        (cpu, 32_000 - turn, cpu) for turn in range(3) for cpu in reversed(cpus)]


@pytest.mark.parametrize("name", [b"\x1b]0;x\x07\xc2\x9b\xff\"\n\\", b"=cmd|' /C calc'!A0,1",
                                  "a\u202eb".encode(), b"idle", b"7", b"x reason=hlt"])
def test_names_stay_text(name):
    data = described(name=name) + window(0, item(kind="domain", domain=1, name=name, uuid=name))
    data += window(0, change(1, 1, 0, RUNNABLE, RUNNING))
    shown = xentrail("dump", "-", input=data).out
    assert shown[:-1].isprintable() and 'domain="' in shown

    run = dump(data)
    assert run.out[:-1].isprintable()
    assert run.events[0]["domain_name"] == name.decode(errors="backslashreplace")

    table = xentrail("dump", "--csv", "-", input=data).out
    row, = csv.DictReader(io.StringIO(table))
    assert table.replace("\n", "").isprintable() and row["event"] == "sched.runstate"
    assert all(row[key][0] not in "=+-@" for key in ("host", "domain_name", "domain_uuid"))


def test_a_full_disk_is_a_failure_and_a_closed_pipe_is_quiet():
    with open("/dev/full", "wb") as full:
        run = xentrail("dump", SAMPLES / "capture-v1.trace.zst", stdout=full)
    assert (run.status, run.tags) == (1, ["write-failed"])
    piped = subprocess.run(["sh", "-c", '"$0" dump --cpu-hz=1G --vendor=amd "$1" | head -1',
                            BUILD / "xentrail", STOCK_SAMPLE], capture_output=True, check=True)
    assert (piped.stdout.count(b"\n"), piped.stderr) == (1, b"")
