"""What recording sockets costs a program, beside strace. See docs/benchmarks.md."""

import re
import statistics
from collections.abc import Iterator
from pathlib import Path

from targets import verdict
from xenlab import LabError, Machine
from xenlab.image import Initramfs

ROUNDS = 2000
WARMING_ROUNDS = 200
TURNS = 5
MOST_SHARE = 0.2
RALLY = f"lab-rally tcp4 {ROUNDS}"
CALLS = 4 * (ROUNDS + WARMING_ROUNDS)
# What goes before the loop, and a command that counts the calls that were recorded.
WAYS = {
    "alone": ("", ""),
    "--sockets": ("xentrail-agent run -o out -p 'socket:*' --", ""),
    "--sockets --stacks": ("xentrail-agent run -o out -p 'socket:*(stacks)' --", ""),
    "strace -f": ("strace -f -o out", "grep -c '= 128$' out"),
}


def install_strace(machine: Machine) -> None:
    archive = Initramfs()
    archive.add_programs({"strace": Path("/usr/bin/strace")})
    (machine.share / "strace.cpio").write_bytes(archive.pack())
    machine.run("ip link set lo up; cd / && cpio -id </share/strace.cpio")


def time_round_us(machine: Machine, way: str) -> float:
    before, count = WAYS[way]
    result = machine.run(f"rm -rf out; {before} {RALLY}", timeout=300)
    if before:
        said = machine.run(count).out if count else result.err
        recorded = int(re.findall(r"\d[\d,]*", said)[0].replace(",", ""))
        if recorded != CALLS:
            raise LabError(f"{way} recorded {recorded} calls of {CALLS}")
    return int(result.out) / 1000


def socket_cost() -> Iterator[str]:
    with Machine("bench-sockets", xen_options="dom0_max_vcpus=1") as machine:
        install_strace(machine)
        turns = [{way: time_round_us(machine, way) for way in WAYS} for _ in range(TURNS)]
    medians = {way: statistics.median(turn[way] for turn in turns) for way in WAYS}
    added = {way: median - medians["alone"] for way, median in medians.items()}
    yield f"A request and its response over TCP, in us; the median and range of {TURNS} runs"
    for way, median in medians.items():
        times = [turn[way] for turn in turns]
        yield (f"  {way:20} {median:7.0f} ({min(times):.0f} to {max(times):.0f}); "
               f"adds {added[way]:.0f}, or {added[way] / added['strace -f']:.2f} of strace's")
    for way in "--sockets", "--sockets --stacks":
        share = added[way] / added["strace -f"]
        yield f"  {way} within {MOST_SHARE} of strace's: {verdict(share <= MOST_SHARE)}"
