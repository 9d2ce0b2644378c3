"""The boots that scenarios share. Each function prepares a host that has just started."""

from dataclasses import dataclass, field
from typing import Callable


@dataclass
class Boot:
    prepare: Callable = lambda host: None
    machine: dict = field(default_factory=dict)


def start_guests(host, **loads):
    guests = [host.create_guest(name) for name in loads]
    for guest in guests:
        guest.wait_for_boot().load(loads[guest.name])
        host.guests[guest.name] = guest


def prepare_busy(host):
    start_guests(host, web="faults 10 30", batch="spin 20 30")
    host.first = host.run("xentrace -D -e all -S 256 -T 100ms /share/first")


def prepare_tiny(host):
    start_guests(host, web="faults")
    host.first = host.run("xentrace -T 1 /share/first")


def prepare_four(host):
    host.run("xen-hptool cpu-offline 3")
    host.first = host.run("xentrail record -S 1G -T 100ms /share/first")


BOOTS = {
    # Two PV guests at work, and buffers of 256 pages.
    "busy": Boot(prepare_busy),
    # Buffers of 2 pages, which have been filling since Xen started.
    "tiny": Boot(prepare_tiny, {"xen_options": "tbuf_size=2 sched=credit"}),
    # dom0 on CPUs 0 and 1; CPU 2 free; CPU 3 offline and without a buffer.
    "four": Boot(prepare_four, {"cpus": 4, "xen_options": "dom0_max_vcpus=2 dom0_vcpus_pin"}),
    "4.14": Boot(machine={"xen": "4.14"}),
    "4.20": Boot(machine={"xen": "4.20"}),
    "no-tracing": Boot(machine={"xen": "4.17-no-tracing"}),
}
