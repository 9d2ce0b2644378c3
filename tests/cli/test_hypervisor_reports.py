"""The reports exits, hypercalls, irqs and memory, and --symbols."""

import subprocess
from collections import Counter

import pytest
from programs import ENDED, PROJECT, SAMPLES, described, dump, xentrail
from stream import (BLOCKED, IDLE, OFFLINE, RUNNABLE, RUNNING, change, loss, packed, record, window)
from xenalyze_counts import compare, parse_summary

CPUID, HLT, IO, WRMSR, EPT = 10, 12, 30, 32, 48
PORT_READ, PORT_WRITE, MSR_WRITE, MMIO_WRITE = 0x82016, 0x82216, 0x8200D, 0x82217
HYPERCALL, SUBCALL, VMMCALL = 0x20100D, 0x20200E, 0x82012
TEXT = 0xFFFFFFFF81000000
SEEDS = PROJECT / "tests/fuzz/seeds/symbols"


def runs(tsc, domain=1, vcpu=0):
    return change(tsc, domain, vcpu, RUNNABLE, RUNNING)


def leaves(tsc, reason, rip=TEXT):
    return packed(0x81102, tsc, "IQ", reason, rip)


def enters(tsc):
    return record(0x81001, tsc)


def report(name, *windows, options=(), **host):
    return xentrail("report", name, "--json", "--vendor=intel", *options, "-",
                    input=described(**host) + b"".join(windows) + ENDED)


def columns(rows, *keys):
    return sorted((tuple(row[key] for key in keys) for row in rows), key=str)


def test_sleep_and_waiting_are_no_part_of_an_exits_cost():
    answer = report("exits", window(
        0, runs(1000), leaves(1100, HLT), change(1130, 1, 0, RUNNING, BLOCKED), runs(1130, 2),
        leaves(1200, CPUID), enters(1207), change(6130, 1, 0, BLOCKED, RUNNABLE)), window(
        1, runs(1000, IDLE, 1), change(6430, IDLE, 1, RUNNING, RUNNABLE), runs(6430),
        enters(6450))).json
    expected = [(1, 1, 50, 5000, 300, 0), (2, 1, 7, 0, 0, 0)]
    keys = "domain", "count", "cost_ns", "sleep_ns", "wait_ns", "uncosted"
    assert columns(answer["reasons"], *keys) == columns(answer["domains"], *keys) == expected
    assert columns(answer["reasons"], "reason", "number") == [("cpuid", CPUID), ("hlt", HLT)]


def test_costs_have_exact_totals_and_percentiles_by_count():
    costs = [1000] * 97 + [50_000] * 2 + [900_000]
    records = [leaves(10**6 * at, CPUID) + enters(10**6 * at + cost)
               for at, cost in enumerate(costs, 1)]
    row, = report("exits", window(0, runs(1), *records)).json["reasons"]
    assert (row["count"], row["cost_ns"], row["mean_ns"], row["max_ns"]) == (
        100, sum(costs), sum(costs) // 100, 900_000)
    assert (row["median_ns"], row["p99_ns"]) == pytest.approx((1000, 50_000), rel=0.016)


def test_domains_sum_their_vcpus():
    answer = report("exits", *(
        window(cpu, runs(10, domain, vcpu), leaves(20, CPUID), enters(21 + cpu))
        for cpu, (domain, vcpu) in enumerate([(1, 0), (1, 1), (2, 0)]))).json
    assert columns(answer["vcpus"], "domain", "vcpu", "count") == [(1, 0, 1), (1, 1, 1), (2, 0, 1)]
    assert columns(answer["domains"], "domain", "count", "cost_ns") == [(1, 2, 3), (2, 1, 3)]


@pytest.mark.parametrize("between, elsewhere, uncosted", [
    ([loss(150, 180, 2, 1)], [], 1),
    ([], [loss(150, 180, 2, IDLE, 1)], 0),
    ([change(110, 1, 0, RUNNING, BLOCKED), change(185, 1, 0, BLOCKED, RUNNABLE), runs(190)],
     [loss(150, 180, 2, IDLE, 1)], 1),
], ids=["own CPU", "other CPU while running", "other CPU while asleep"])
def test_a_gap_that_could_hide_the_entry_leaves_the_cost_unknown(between, elsewhere, uncosted):
    row, = report("exits", window(0, runs(10), leaves(100, HLT), *between, enters(200),
                                  leaves(300, HLT), enters(305)),
                  window(1, runs(10, IDLE, 1), *elsewhere)).json["reasons"]
    assert (row["count"], row["uncosted"], row["cost_ns"]) == (2, uncosted, 5 if uncosted else 105)


def test_an_exit_with_no_entry_is_counted_without_a_cost():
    answer = report("exits", window(0, runs(1), enters(5), leaves(10, HLT), leaves(20, CPUID),
                                    enters(25), enters(28), leaves(30, HLT))).json
    assert columns(answer["reasons"], "reason", "count", "uncosted", "cost_ns") == [
        ("cpuid", 1, 0, 5), ("hlt", 2, 2, None)]


@pytest.mark.parametrize("start, domain", [(b"", None), (record(0x2800A, 5, IDLE, 0, 1, 0), 1)])
def test_without_runstates_exits_have_no_cost(start, domain):
    run = report("exits", window(0, start, leaves(10, HLT), enters(90)))
    assert columns(run.json["reasons"], "domain", "count", "cost_ns") == [(domain, 1, None)]
    assert columns(run.json["reasons"], "mean_ns", "sleep_ns", "load", "uncosted") == [
        (80, None, None, 1)]
    assert columns(run.json["domains"] + run.json["addresses"], "cost_ns") == [(None,)] * 2
    assert "no-runstates" in run.tags and "include sleep" in run.json["text"][0]
    assert any("another vCPU" in line for line in run.json["text"]) == (domain is None)


def test_with_only_exits_each_is_timed_to_the_next_entry_on_its_own_cpu():
    answer = report("exits", window(
        0, leaves(10, IO), record(PORT_WRITE, None, 0x80, 1), enters(60),
        leaves(70, HLT), loss(80, 90, 2), enters(100), leaves(110, EPT)), window(
        1, enters(11), leaves(20, CPUID), enters(23), leaves(75, CPUID), enters(120))).json
    assert columns(answer["reasons"], "number", "mean_ns", "max_ns") == [
        (CPUID, 24, 45), (HLT, None, None), (IO, 50, 50), (EPT, None, None)]
    assert columns(answer["ports"], "mean_ns", "cost_ns") == [(50, None)]


@pytest.mark.parametrize("elsewhere, whole", [(b"", 490), (loss(100, 200, 4), None),
                                              (loss(8, 900, 4), None)])
def test_with_only_switches_an_exit_is_timed_to_its_own_vcpus_entry(elsewhere, whole):
    def switch(tsc, old, new):
        return record(0x2800A, tsc, old, 0, new, 0)

    answer = report("exits", window(0, switch(5, IDLE, 1), leaves(10, HLT), switch(20, 1, 2),
                                    enters(30)),
                    window(1, switch(480, IDLE, 1), enters(500)),
                    window(2, switch(6, 3, IDLE), elsewhere)).json
    assert columns(answer["reasons"], "domain", "mean_ns") == [(1, whole)]


def test_with_runstates_nothing_is_timed_whole():
    answer = report("exits", window(0, leaves(10, HLT), enters(90)), window(1, runs(1))).json
    assert columns(answer["reasons"], "domain", "mean_ns") == [(None, None)]
    assert not answer.get("text")


def test_unnamed_reasons_and_stray_timer_emulation_upset_nothing():
    lapic_fire = record(0x8400A, 5)
    answer = report("exits", window(
        0, runs(1, IDLE), lapic_fire, change(6, IDLE, 0, RUNNING, RUNNABLE), runs(6),
        leaves(10, 58), enters(12), leaves(20, 999), enters(23))).json
    assert columns(answer["reasons"], "domain", "reason", "cost_ns") == [
        (1, "999", 3), (1, "invpcid", 2)]


def test_a_filter_chooses_exits_and_any_entry_ends_them():
    answer = report("exits", window(0, runs(1), leaves(10, HLT), leaves(20, CPUID), enters(25),
                                    leaves(30, HLT), enters(37)),
                    options=["--filter", 'reason == "hlt"']).json
    assert columns(answer["reasons"], "reason", "count", "cost_ns") == [("hlt", 2, 7)]


def test_ports_msrs_and_mmio_get_the_cost_of_their_exits_once():
    answer = report("exits", window(
        0, runs(1), leaves(100, IO), change(110, 1, 0, RUNNING, OFFLINE),
        change(500, 1, 0, OFFLINE, RUNNABLE), runs(520), record(PORT_READ, None, 0x1F0, 7),
        enters(525), leaves(600, IO), record(PORT_WRITE, None, 0x80, 1),
        record(PORT_WRITE, None, 0x80, 2), enters(604),
        leaves(700, WRMSR), record(MSR_WRITE, None, 0xC0000100, 0, 0), enters(703),
        leaves(800, EPT), record(MMIO_WRITE, None, 0xFEE000B0, 0), enters(809))).json
    assert columns(answer["ports"], "port", "access", "count", "cost_ns", "sleep_ns") == [
        (0x80, "write", 2, 4, 0), (0x1F0, "read", 1, 15, 390)]
    assert columns(answer["msrs"], "msr", "cost_ns") == [(0xC0000100, 3)]
    assert columns(answer["mmio"], "address", "cost_ns") == [("0xfee000b0", 9)]


def test_well_known_ports_and_msrs_are_named_beside_their_numbers():
    ports = {0x3F6: "primary IDE channel", 0x3F7: "floppy controller", 0x3F8: "COM1 serial port",
             0x3FF: "COM1 serial port", 0x400: None, 0xB008: "ACPI PM timer", 0xC000: None}
    msrs = {0x3F8: None, 0x6E0: "TSC deadline timer", 0x831: None, 0xFFFFFFFF: None,
            0x40000100: "Viridian crash code (bug check)", 0x40000105: "Viridian crash control"}
    capture = window(0, runs(1), *(record(PORT_WRITE, None, port, 0) for port in ports),
                     *(record(MSR_WRITE, None, msr, 0, 0) for msr in msrs))
    answer = report("exits", capture).json
    assert {row["port"]: row["device"] for row in answer["ports"]} == ports
    assert {row["msr"]: row["register"] for row in answer["msrs"]} == msrs
    text = xentrail("report", "exits", "--filter", "port == 0x3f8", "-", input=capture).out
    assert ["0x3f8" in line for line in text.splitlines() if "COM1" in line] == [True]


def test_an_address_that_grows_hot_late_is_found_among_more_than_are_kept():
    rips = [*range(1, 20_001), *(TEXT if at % 10 == 0 else at for at in range(30_000, 31_000))]
    run = report("exits", window(0, runs(1), *(
        leaves(10 * at, CPUID, rip) + enters(10 * at + 2) for at, rip in enumerate(rips, 1))))
    addresses = run.json["addresses"]
    assert columns(run.json["reasons"], "count", "cost_ns") == [(21_000, 42_000)]
    assert columns(addresses[:1], "rip", "count", "cost_ns") == [(hex(TEXT), 100, 200)]
    assert f"leaves out {21_000 - sum(row['count'] for row in addresses)} events" in run.err


def test_a_full_table_says_how_much_it_lacks():
    run = report("hypercalls", window(0, runs(1), *(record(VMMCALL, None, op)
                                                    for op in range(4100))))
    assert len(run.json["vmmcalls"]) == 4096 and "limit" in run.tags


def test_rows_beyond_the_histograms_keep_their_totals():
    run = report("exits", window(0, runs(1), *(
        leaves(10 * at, 1000 + at) + enters(10 * at + 2) for at in range(1, 601))))
    assert Counter(columns(run.json["reasons"], "mean_ns", "median_ns")) == {
        (2, 2): 512, (2, None): 88}
    assert "no-percentiles" in run.tags
    assert "88 rows lack percentiles, which are kept for the first 512;" in run.err


def symbols_at(path, *rips):
    run = report("exits", window(0, runs(1), *(leaves(10, HLT, rip) for rip in rips)),
                 options=["--symbols", path])
    names = {int(row["rip"], 16): row["symbol"] for row in run.json["addresses"]}
    return [names[rip] for rip in rips]


def test_a_system_map_names_the_kernel_and_not_user_space():
    assert symbols_at(SEEDS / "system-map", TEXT + 1, TEXT + 0x5F, 0x1000001, TEXT + 0x3000) == [
        "_text+0x1", "native_halt+0x1f", None, None]
    assert symbols_at(SEEDS / "saved-on-windows", TEXT + 1, TEXT + 0x41) == [
        "_text+0x1", "poll+0x1"]


@pytest.mark.parametrize("name", ["elf-64", "elf-32-dynamic"])
def test_an_elf_file_names_what_lies_within_its_symbols(name):
    assert symbols_at(SEEDS / name, 0x400FFF, 0x40101F) == [None, "_start+0x1f"]


def test_past_the_size_of_a_symbol_there_is_no_name():
    assert symbols_at(SEEDS / "elf-32-dynamic", 0x401020) == [None]


@pytest.mark.parametrize("contents, tag, words", [
    (b"10 T a\n\nzz T b\n", "bad-symbols", "line 3"),
    (b"10 T a\n10000000000000000 T b\n", "bad-symbols", "line 2"),
    (b"10 T\n", "bad-symbols", "line 1"),
    (b"10 T a\r20 T b\r", "bad-symbols", "CR alone"),
    (b"10 0008 T\n", "bad-symbols", "line 1"),
    ("10 T a\n".encode("utf-16"), "bad-symbols", "UTF-16"),
    (b"\x7fELF", "bad-symbols", "ELF"),
    (b"0 T a\n0 T b\n", "no-symbols", "as root"),
    (b"", "no-symbols", "System.map"),
])
def test_a_bad_file_of_symbols_is_refused_with_its_cause(tmp_path, contents, tag, words):
    (tmp_path / "map").write_bytes(contents)
    run = report("exits", window(0, runs(1)), options=["--symbols", tmp_path / "map"])
    assert run.status and run.tags[-1] == tag and words in run.err and "/map" in run.err


PROGRAM = b"""#include <cstdio>
namespace shop { template <class T> T sell(T item, const char *) { return item; } }
struct Till { virtual bool operator()(int (&)[3]) { return !new int; } } till;
int main() { return shop::sell(1u, "") + std::puts(""); }
"""
DEMANGLED = {"_ZN4shop4sellIjEET_S1_PKc": "unsigned int shop::sell<unsigned int>(unsigned int, "
                                          "char const*)",
             "_ZN4TillclERA3_i": "Till::operator()(int (&) [3])", "_ZTV4Till": "vtable for Till",
             "main": "main"}


@pytest.mark.parametrize("flags", ["", "-C", "-S", "-C -S", "-C -S -n -l"])
def test_the_output_of_nm_names_addresses(tmp_path, flags):
    subprocess.run(["g++", "-g", "-no-pie", "-xc++", "-o", tmp_path / "a", "-"], input=PROGRAM,
                   check=True)
    plain = subprocess.check_output(["nm", "--defined-only", tmp_path / "a"], text=True).split()
    addresses = dict(zip(plain[2::3], plain[::3]))
    (tmp_path / "map").write_bytes(subprocess.check_output(["nm", *flags.split(), tmp_path / "a"]))
    assert symbols_at(tmp_path / "map", *(int(addresses[name], 16) + 1 for name in DEMANGLED)) == [
        f"{name}+0x1" for name in (DEMANGLED.values() if "-C" in flags else DEMANGLED)]


def test_a_name_keeps_its_spaces_but_not_its_module_and_reaches_as_far_as_its_size(tmp_path):
    names = ["<[u8; 4] as core::fmt::Debug>::fmt", "f(int) [clone .cold]", "poll", "poll",
             "core::ptr::drop_in_place<&mut [u8]>"]
    (tmp_path / "map").write_text(
        f"1000 0010 t {names[0]}\n2000 t {names[1]}\n3000 t poll\t[xen]\n4000 t poll   [xen]\n"
        f"5000 T {'long<' * 9000}\n6000 t {names[4]}\n")
    found = symbols_at(tmp_path / "map", *range(0x1001, 0x7000, 0x1000), 0x1010)
    assert found[:4] + found[5:] == [f"{name}+0x1" for name in names] + [None]
    assert found[4].startswith("long<long<")


@pytest.mark.parametrize("name, rip, said", [
    ("exits", TEXT + 1, None), ("exits", 0x1000001, "such as 0x1000001"),
    ("runstate", TEXT + 1, "no report shows an address")])
def test_a_file_of_symbols_that_matches_nothing_is_named(name, rip, said):
    run = report(name, window(0, runs(1), leaves(10, HLT, rip)),
                 options=["--symbols", SEEDS / "system-map"])
    assert run.status == 0 and ("no-symbol-matches" in run.tags) == bool(said)
    assert not said or (said in run.err and "system-map" in run.err)


def test_an_object_file_is_refused(tmp_path):
    subprocess.run(["cc", "-c", "-xc", "-o", tmp_path / "a.o", "-"], input=b"int a;", check=True)
    run = report("exits", window(0, runs(1)), options=["--symbols", tmp_path / "a.o"])
    assert run.status and "kallsyms" in run.err


def test_hypercalls_go_by_op_and_command_with_subcalls_apart():
    one, two = 1 << 20, 1 << 22
    answer = report("hypercalls", window(
        0, runs(0x10), record(HYPERCALL, 20, 29 | one, 1), record(HYPERCALL, 21, 29 | one, 1),
        record(HYPERCALL, 22, 24 | one | two, 99, 0), record(HYPERCALL, 23, 13 | two, 1),
        record(SUBCALL, 24, 29 | one, 1), record(HYPERCALL, 25, 200),
        packed(0x201104, 26, "QQI", TEXT, 0, 2), packed(0x201103, 27, "QHH", TEXT, 13, 0)),
        window(1, runs(0x10, 2), record(VMMCALL, None, 32), enters(0x10 + 10**9))).json
    assert columns(answer["hypercalls"], "domain", "op", "count", "per_second") == [
        (1, "200", 1, 1), (1, "multicall", 1, 1), (1, "sched_op", 2, 2), (1, "vcpu_op", 1, 1)]
    assert columns(answer["subcalls"], "op", "count") == [("sched_op", 1)]
    assert columns(answer["vmmcalls"], "domain", "op") == [(2, "event_channel_op")]
    assert columns(answer["commands"], "op", "cmd", "subcall", "count") == [
        ("sched_op", "block", False, 2), ("sched_op", "block", True, 1),
        ("vcpu_op", "99", False, 1)]
    assert columns(answer["pv_entries"], "kind", "trap") == [
        ("page_fault", None), ("trap", "general_protection")]


def test_viridians_hypercalls_are_one_op_whatever_the_rest_of_eax():
    capture = window(0, runs(1), *(record(VMMCALL, None, eax) for eax in (
        0x80000000, 0x80000020, 0xFFFFFFFF, 32, 1)), runs(2, 2), record(VMMCALL, None, 0x7FFFFFFF))
    assert columns(report("hypercalls", capture).json["vmmcalls"],
                   "domain", "op", "number", "count") == [
        (1, "event_channel_op", 32, 1), (1, "mmu_update", 1, 1), (1, "viridian", None, 3),
        (2, "2147483647", 0x7FFFFFFF, 1)]
    for chosen, ops in [('op == "viridian"', ["viridian"] * 3), ("op == 1", ["mmu_update"]),
                        ('op == "event_channel_op"', ["event_channel_op"])]:
        assert [event["fields"] for event in dump(capture, "--filter", chosen).events] == [
            {"op": op} for op in ops]


def test_interrupts_are_timed_across_a_wrap_of_the_counter():
    handled, injected, stopped = 0x802008, 0x82004, 0x8200F
    answer = report("irqs", window(
        0, runs(1), record(handled, 10, 9, 0xFFFFFFF0, 0x10), record(handled, 20, 4, 100, 105),
        record(injected, None, 243, 0), record(injected, None, 243, 0), record(stopped, None, 240),
        record(stopped, None), record(0x82010, None)), window(3, record(handled, 15, 9, 0, 8))).json
    assert columns(answer["irqs"], "irq", "count", "cost_ns", "max_ns") == [
        (4, 1, 5, 5), (9, 2, 40, 32)]
    assert columns(answer["irq_cpus"], "irq", "cpu", "cost_ns") == [
        (4, 0, 5), (9, 0, 32), (9, 3, 8)]
    assert columns(answer["injected"], "domain", "vector", "count") == [(1, 243, 2)]
    assert columns(answer["interrupt_exits"], "cause", "vector") == [
        ("interrupt", 240), ("interrupt", None), ("nmi", None)]


def test_an_interrupt_on_arm_is_timed_from_pending_to_injected_but_not_across_a_gap():
    def pending(tsc, vcpu=0):
        return packed(0x802040, tsc, "HHI", vcpu, 1, 27)

    def injected(tsc):
        return record(0x82004, tsc, 27, 0)

    # The one at 50 is merged with an earlier one, and that at 110 is for another vCPU.
    answer = report("irqs", window(
        0, runs(1), injected(400), injected(450), injected(900)), window(
        1, runs(1, IDLE, 1), pending(50), pending(100), pending(110, 1), pending(500),
        loss(600, 700, 3))).json
    assert columns(answer["injection_waits"], "domain", "vector", "count", "max_ns") == [
        (1, 27, 1, 300)]
    assert (answer["unpaired"], answer["across_gaps"]) == (1, 1)


def test_a_trap_on_arm_is_an_exit_with_arms_reason():
    answer = report("exits", window(
        0, runs(1), packed(0x81110, 100, "IQI", 0x24, TEXT, 7), packed(0x82317, None, "Q", 1 << 33),
        enters(130))).json
    assert columns(answer["reasons"], "reason", "cost_ns") == [("data_abort", 30)]
    assert columns(answer["mmio"], "access", "cost_ns") == [("write", 30)]


def test_memory_goes_to_the_domain_that_owns_it():
    answer = report("memory", window(
        0, runs(1, 0), record(0x10F001, 2, 5), record(0x10F001, 3, 5), record(0x10F002, 4, 6),
        packed(0x10F010, None, "QQII", 1, 2, 5, 9), packed(0x10F010, None, "QQII", 1, 2, 5, 0),
        packed(0x10F005, None, "QII", 1, 6, 99), packed(0x10F004, None, "QQIHH", 1, 2, 3, 5, 1),
        record(0x40F002, None, 1), record(0x40F202, None, 1, 0),
        packed(0x82021, None, "QQII", 0x5008, 0, 0, 4),
        packed(0x82021, None, "QQII", 0x5FF0, 0, 0, 4)), options=["--xen-version=4.18"]).json
    assert columns(answer["grants"], "domain", "peer", "kind", "count") == [
        (0, 5, "map", 2), (0, 6, "unmap", 1)]
    assert columns(answer["frames"], "domain", "kind", "p2m_type", "count", "pages") == [
        (5, "pod_populate", None, 2, 513), (5, "set_p2m_entry", "ram_ro", 1, 2),
        (6, "decrease_reservation", None, 1, None)]
    assert columns(answer["shadow"], "kind", "count") == [("fast_propagate", 2)]
    assert columns(answer["nested_faults"], "p2m_type", "count") == [("mmio_dm", 2)]
    assert columns(answer["faulting_pages"], "address", "count") == [("0x5000", 2)]


@pytest.mark.parametrize("name, remedy", [("exits", "hvm"), ("hypercalls", "pv"),
                                          ("irqs", "hw.irq"), ("memory", "mem")])
def test_a_class_that_was_not_traced_is_named_with_its_option(name, remedy):
    run = report(name, window(0, runs(1), runs(5, 2)))
    assert run.status == 0 and "no-events" in run.tags and f"-e sched.min,{remedy}" in run.err


@pytest.mark.parametrize("sample, name, table, event, field", [
    ("stock-4.17", "exits", "reasons", "hvm.exit", "reason"),
    ("stock-4.17", "hypercalls", "hypercalls", "pv.hypercall", "op"),
    ("stock-4.17", "hypercalls", "subcalls", "pv.subcall", "op"),
    ("stock-4.17", "hypercalls", "vmmcalls", "hvm.vmmcall", "op"),
    ("stock-4.17", "irqs", "injected", "hvm.inject_interrupt", "vector"),
    ("events-4.17", "exits", "reasons", "hvm.exit", "reason"),
    ("events-4.17", "memory", "nested_faults", "hvm.npf", "p2m_type"),
])
@pytest.mark.parametrize("options", [[], ["--filter", "cpu != 1"]])
def test_counts_of_real_captures_are_those_of_dump(sample, name, table, event, field, options):
    path = SAMPLES / f"{sample}.trace.zst"
    dumped = Counter((each["domain"], each["fields"][field])
                     for each in xentrail("dump", "--json", *options, path).json_lines
                     if each["event"] == event)
    rows = xentrail("report", name, "--json", *options, path).json[table]
    assert {(row["domain"], row[field]): row["count"] for row in rows} == dumped
    assert dumped or options


@pytest.mark.parametrize("ours, uncosted, agrees", [
    ({2: 10}, 0, True), ({2: 11}, 1, True), ({2: 11}, 0, False), ({2: 9}, 0, False),
    ({2: 6, 3: 4}, 0, False), ({}, 0, False)])
def test_the_comparison_with_xenalyze_excuses_only_unfinished_exits(ours, uncosted, agrees):
    theirs = parse_summary("|-- Default domain --|\n VMEXIT_HLT  3  0.26s 12.18%\n"
                           "|-- Domain 2 --|\n VMEXIT_HLT  7  0.26s 12.18%\n").exits
    counts = Counter({(domain, "hlt"): count for domain, count in ours.items()})
    assert (not compare("exit", counts, theirs, Counter({(2, "hlt"): uncosted}), 0)) == agrees
