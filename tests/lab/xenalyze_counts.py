"""Counts of exits and PV hypercalls, beside those of `xenalyze --summary`.

docs/hypervisor-reports.md explains the differences that are allowed.
As a program: xenalyze_counts.py CAPTURE...
"""

import json
import re
import subprocess
import sys
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from xenlab import parts
from xenlab.paths import BUILD

# By domain, or None for nobody; and by an exit's name or a hypercall's number.
Counts = Counter[tuple[int | None, str]]

OUR_NAMES = {
    "pending_interrupt": "interrupt_window", "pending_virt_nmi": "nmi_window", "vmoff": "vmxoff",
    "vmon": "vmxon", "mwait_instruction": "mwait", "monitor_instruction": "monitor",
    "pause_instruction": "pause", "machine_check": "mce_during_entry",
    "vmx_preemption_timer_expired": "preemption_timer"}


@dataclass
class Summary:
    exits: Counts = field(default_factory=Counter)
    hypercalls: Counts = field(default_factory=Counter)
    # On each CPU, the last exit of its default domain may find no entry there.
    default_cpus: int = 0


def parse_summary(text: str) -> Summary:
    summary = Summary()
    domain = None
    for line in text.splitlines():
        if found := re.match(r"\|-- (?:Domain (\d+)|Default domain) --\|", line):
            domain = int(found[1]) if found[1] else None
        elif line.startswith("-- v"):
            summary.default_cpus += domain is None
        elif found := re.match(r" (?:VMEXIT_)?([A-Z]\w+) +(\d+) +[\d.]+s ", line):
            name = found[1].lower()
            summary.exits[domain, OUR_NAMES.get(name, name)] += int(found[2])
        elif found := re.match(r"    \S+ *\[ *(\d+)\]: +(\d+)$", line):
            summary.hypercalls[domain, found[1]] += int(found[2])
    return summary


def ask_xentrail(capture: Path, *command: str) -> Any:
    return json.loads(subprocess.run([BUILD / "xentrail", *command, "--json", capture],
                                     capture_output=True, check=True).stdout)


def count_rows(rows: list[Any], key: str, column: str = "count") -> Counts:
    counts: Counts = Counter()
    for row in rows:
        counts[row["domain"], str(row[key])] += row[column]
    return counts


def total(counts: Counts, name: str) -> int:
    return sum(count for (_, each), count in counts.items() if each == name)


def compare(what: str, ours: Counts, theirs: Counts, excused: Counts, spare: int) -> list[str]:
    """xenalyze may lack those that are `excused`, and `spare` more in all."""
    faults = [f"{what} {name} of domain {domain}: xentrail has {ours[domain, name]}, "
              f"xenalyze {count}" for (domain, name), count in theirs.items()
              if domain is not None and count > ours[domain, name]]
    for name in sorted({name for _, name in ours + theirs}):
        our_total, their_total = total(ours, name), total(theirs, name)
        unexcused = max(0, our_total - their_total - total(excused, name))
        if their_total > our_total or unexcused > spare:
            faults.append(f"{what} {name}: xentrail has {our_total}, xenalyze {their_total}")
        else:
            spare -= unexcused
    return faults


def find_disagreements(capture: Path) -> list[str]:
    """The capture must not be compressed, which xenalyze cannot read."""
    mode = ["--svm-mode"] if ask_xentrail(capture, "info")["cpu_vendor"] == "amd" else []
    done = subprocess.run(
        [str(parts.xenalyze()), *mode, "--summary", "--show-default-domain-summary", str(capture)],
        capture_output=True, text=True, check=False)
    if done.returncode:
        return [f"xenalyze fails: {done.stderr.strip()[-200:]}"]

    theirs = parse_summary(done.stdout)
    reasons = ask_xentrail(capture, "report", "exits")["reasons"]
    calls = ask_xentrail(capture, "report", "hypercalls")
    return (compare("exit", count_rows(reasons, "reason"), theirs.exits,
                    count_rows(reasons, "reason", "uncosted"), theirs.default_cpus)
            + compare("hypercall", count_rows(calls["hypercalls"] + calls["subcalls"], "number"),
                      theirs.hypercalls, Counter(), 0))


def main(captures: list[str]) -> int:
    status = 0
    for capture in captures:
        faults = find_disagreements(Path(capture))
        print(f"{capture}: {'; '.join(faults) or 'agrees'}")
        status |= bool(faults)
    return status


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
