"""Xen with xen-patches, beside the same source without. See docs/benchmarks.md."""

import itertools
import re
import statistics
from collections import defaultdict
from collections.abc import Iterator

from targets import verdict
from xenlab import LabError, Machine, hypervisors
from xenlab.debian import output_of

UNPATCHED, PATCHED = "4.17-unpatched", "4.17-patched"
BOOTS = 3
RUNS = 5
FILTER_RUNS = 3
FILTER_GAIN = 5
# These run only for a control operation, or once tracing is known to be on.
TRACING_ITSELF = re.compile("_*(trace|tb)_|.*_trace_|start_tracing|read_pos|flush_lost")
# The compiler puts unrelated work between a load and its test, and moves before the branch.
LOOKAHEAD = 16


def median_rate(version: str) -> float:
    with Machine("bench-patched", xen=version, xen_options="dom0_max_vcpus=1 dom0_vcpus_pin") as m:
        guest = m.create_guest("caller", cpus="1").wait_for_boot()
        return statistics.median(int(guest.run("lab-rate 1500").out) for _ in range(RUNS))


def overhead() -> Iterator[str]:
    yield (f"Hypercalls a second with tracing off; {BOOTS} boots, each the median of {RUNS} runs "
           "(target: no slower beyond noise)")
    rates: dict[str, list[float]] = {UNPATCHED: [], PATCHED: []}
    for turn in range(BOOTS):
        for version in sorted(rates, reverse=turn % 2 == 1):
            rates[version].append(median_rate(version))
    for version, mine in rates.items():
        yield (f"  {version:16} {statistics.median(mine):9,.0f} "
               f"({min(mine):,.0f} to {max(mine):,.0f})")
    theirs, ours = (statistics.median(rates[version]) for version in (UNPATCHED, PATCHED))
    noise = max(rates[UNPATCHED]) - min(rates[UNPATCHED])
    yield (f"  {ours / theirs:.2f} x, and the unpatched boots differ by {noise / theirs:.0%}: "
           f"{verdict(ours >= theirs - noise)}")


def shape_of_test(instructions: list[str]) -> str:
    """The mnemonics of a read of the switch, the first use of that value, and what follows."""
    read, *rest = instructions
    shape = [read]
    if loaded := re.match(r"mov .*,(%\w+) ", read):
        register = loaded[1]
        rest = list(itertools.dropwhile(lambda line: register not in line, rest))
        shape, rest = shape + rest[:1], rest[1:]
    shape += [line for line in rest if not re.match("mov|lea|push|pop|nop", line)][:1]
    return " ".join(line.split()[0] for line in shape)


def tests_of_switch(version: str) -> dict[str, list[str]]:
    listing = output_of("objdump", "-d", "--no-show-raw-insn", "-j", ".text",
                        hypervisors.compiled(version) / "xen-syms")
    found = defaultdict(list)
    for name, body in re.findall(r"^\w+ <(.+)>:\n((?:.+\n)+)", listing, re.MULTILINE):
        instructions = [line.split("\t")[-1] for line in body.splitlines()]
        for at, instruction in enumerate(instructions):
            if instruction.endswith("<tb_init_done>"):
                found[name].append(shape_of_test(instructions[at:at + LOOKAHEAD]))
    return found


def hooks() -> Iterator[str]:
    yield "Functions that read tb_init_done more often when patched (target: one test and branch)"
    before, after = tests_of_switch(UNPATCHED), tests_of_switch(PATCHED)
    hooked = [name for name in sorted(after)
              if len(after[name]) > len(before[name]) and not TRACING_ITSELF.match(name)]
    if not hooked:
        raise LabError("the disassembly of the patched Xen shows no hook")
    for name in hooked:
        shapes = sorted(set(after[name]))
        is_met = all(re.fullmatch("(cmpl?|mov test) jn?e", shape) for shape in shapes)
        yield (f"  {name:30} {len(before[name])} to {len(after[name])}  {'; '.join(shapes):40} "
               f"{verdict(is_met)}")


def neighbour() -> Iterator[str]:
    yield (f"2 s of all events beside a noisy guest; median of {FILTER_RUNS} "
           f"(target: {FILTER_GAIN} x smaller)")
    with Machine("bench-patched", xen=PATCHED) as machine:
        guests = [machine.create_guest(name) for name in ("web", "noisy")]
        for guest, load in zip(guests, ("faults 2 50", "faults")):
            guest.wait_for_boot().load(load)

        def size(options: str) -> int:
            return int(machine.run(
                f"xentrail record -D -e all -S 1024 -T 2 {options} t && wc -c <t && rm t*").out)

        pairs = [(size(""), size("--domain web")) for _ in range(FILTER_RUNS)]
    whole, part = (statistics.median(pair[side] for pair in pairs) for side in (0, 1))
    yield (f"  {whole / 1e6:.1f} MB, and with --domain web {part / 1e6:.1f} MB: "
           f"{whole / part:.1f} x  {verdict(whole >= FILTER_GAIN * part)}")
