"""What a host at rest holds: memory, descriptors, probes, grants and xenstore keys."""

import json
import re
from collections import Counter
from dataclasses import dataclass, field

from domains import Domain
from host import Host
from recordings import LEFTOVERS
from xenlab import Guest

# The allocator keeps some of what is freed, and the kernel has caches.
PROCESS_SLACK_KIB = 1024
DOMAIN_SLACK_KIB = 16 * 1024

# Each line that these print is a thing that is held.
HOLDINGS = {
    "probe": f"{LEFTOVERS}; cut -d' ' -f1 /sys/kernel/tracing/enabled_functions",
    # A killed session's entry stays until its slot, one of 64, is next taken.
    "file": "find /dev/shm /run/xentrail* /var/lib/xentrail ! -type d ! -path '*/sessions/*'",
    "spool": "ls /var/lib/xentrail",
    "event channel": "grep -o 'evtchn:.*' /proc/interrupts",
    "process": "for pid in $(pidof xentrail xentrace xentrail-owner xentrail-agent "
               "xentrail-warden xentrail-run lab-ticker); do cd /proc/$pid; read name <comm; "
               "set -- fd/*; echo -n $name $# ''; set -- task/*; echo -n $# ''; "
               "awk '/ r.-s / { shared++ } /RssAnon/ { print shared + 0, $2 }' maps status; done",
    "memory": "grep MemAvailable /proc/meminfo",
}


@dataclass
class Census:
    things: Counter[str] = field(default_factory=Counter)
    process_kib: Counter[str] = field(default_factory=Counter)
    available_kib: dict[str, int] = field(default_factory=dict)

    def add_domain(self, domain: Domain) -> None:
        script = "; ".join(f"{command}; echo ==" for command in HOLDINGS.values())
        found = dict(zip(HOLDINGS, domain.shell.run(script).out.split("==\n")))
        self.available_kib[domain.name] = int(found.pop("memory").split()[1])
        for line in found.pop("process").splitlines():
            name, descriptors, threads, shared, kib = line.split()
            process = f"{domain.name}: {name}"
            self.process_kib[process] += int(kib)
            self.things.update({
                f"{process} processes": 1, f"{process} descriptors": int(descriptors),
                f"{process} threads": int(threads), f"{process} shared mappings": int(shared)})
        for kind, lines in found.items():
            self.things.update(f"{domain.name}: {kind} {line}" for line in lines.splitlines())

    def add_xen(self, host: Host, names: dict[str, str]) -> None:
        """`names` has the guests' names by their ids, which change when they are made again."""
        self.things["domains"] = len(host.run("xl list").out.splitlines()) - 1
        self.things["sessions"] = len(json.loads(
            host.run("xentrail sessions --json").out)["sessions"])
        tables = host.run("xl dmesg -c >/dev/null; xl debug-keys g; xl dmesg").out
        self.things["mapped grants"] = len(re.findall(r"\[0x[0-9a-f]+\] +\d+ 0x", tables))
        assert self.things["mapped grants"], f"not even the consoles' grants are in:\n{tables}"
        for line in host.run("xenstore-ls -f").out.splitlines():
            key = line.partition(" = ")[0]
            # The lab's own channels.
            if "/lab/" not in key:
                key = re.sub(r"(?:(?<=/domain/)|(?<=/libxl/)|(?<=/backend/console/))\d+",
                             lambda match: names.get(match[0], match[0]), key)
                self.things[f"xenstore: {key}"] += 1

    def changes_since(self, first: "Census") -> list[str]:
        changes = [f"{thing}: {first.things[thing]} at first, and now {self.things[thing]}"
                   for thing in sorted(first.things | self.things)
                   if first.things[thing] != self.things[thing]]
        changes += [f"{process} has grown by {kib} KiB"
                    for process, kib in (self.process_kib - first.process_kib).items()
                    if kib > PROCESS_SLACK_KIB]
        changes += [f"{name} has {kib - self.available_kib[name]} KiB less memory available"
                    for name, kib in first.available_kib.items()
                    if kib - self.available_kib[name] > DOMAIN_SLACK_KIB]
        return changes

    def describe_growth(self, first: "Census") -> str:
        process = max(kib - first.process_kib[name] for name, kib in self.process_kib.items())
        domain = max(kib - self.available_kib[name] for name, kib in first.available_kib.items())
        return f"the most that a process has grown is {process} KiB, and a domain {domain} KiB"


def take_census(host: Host, domains: list[Domain]) -> Census:
    census = Census()
    for domain in domains:
        census.add_domain(domain)
    census.add_xen(host, {str(domain.shell.domid): domain.name for domain in domains
                          if isinstance(domain.shell, Guest)})
    return census
