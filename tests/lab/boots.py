"""The boots that scenarios share. Each function prepares a host that has just started."""

from dataclasses import dataclass, field
from typing import Callable

from agents import start_agent
from host import ArmHost, Host
from shop import Shop
from xenlab import Disk, Network, Sshd
from xenlab.network import add_web
from xenlab.toolstack import add_toolstack
from xenlab.xenserver import add_dom0, register_with_xapi


@dataclass
class Boot:
    prepare: Callable = lambda host: None
    machine: dict = field(default_factory=dict)
    kind: type = Host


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


def prepare_why(host):
    host.guests |= {name: host.create_guest(name, vcpus=2) for name in ("victim", "other")}
    host.disk = Disk(host)
    for guest in host.guests.values():
        guest.wait_for_boot()


def prepare_agents(host):
    host.guests["web"] = host.create_guest("web", vcpus=2, cpus="1")
    host.guests["db"] = host.create_guest("db")
    start_agent(host)
    host.guests["web"].wait_for_boot().run(
        "mkdir /etc/xentrail; echo home = any >/etc/xentrail/agent.conf")
    for guest in host.guests.values():
        start_agent(guest.wait_for_boot())


def prepare_web(**settings):
    def prepare(host):
        host.guests["web"] = host.create_guest("web", **settings)
        start_agent(host.guests["web"].wait_for_boot())
    return prepare


def prepare_ssh(host):
    web = host.guests["web"] = host.create_guest("web")
    host.sshd = Sshd(host, "alpha")
    start_agent(web.wait_for_boot())


def prepare_network(host):
    host.network = Network(host)
    for name in "web", "db":
        host.guests[name] = host.network.create_guest(name, add_web, memory=384)
    start_agent(host)
    for guest in host.guests.values():
        start_agent(host.network.connect(guest))


def prepare_xenserver(host):
    host.network = Network(host)
    host.guests["web"] = host.network.create_guest("web", add_web, memory=384, vcpus=2, cpus="1")
    host.guests["db"] = host.network.create_guest("db", add_web, memory=384)
    start_agent(host)
    for guest in host.guests.values():
        start_agent(host.network.connect(guest), "static-xentrail-agent")
        register_with_xapi(host, guest)


def prepare_shop(host):
    host.shop = Shop(host)


# The CPUs of each scheduler's pool. dom0 is in credit2's.
POOL_CPUS = {"credit2": {0, 1}, "credit": {2, 3}, "rtds": {4, 5}, "null": {6, 7}}
CROWD_LOADS = ("spin 5 10", "spin 20 5", "spin 1 3")


def prepare_schedulers(host):
    host.run("xl cpupool-rename Pool-0 credit2; xl cpupool-cpu-remove credit2 2-7")
    for name, cpus in POOL_CPUS.items():
        if name != "credit2":
            host.run(f"""xl cpupool-create 'name="{name}"' 'sched="{name}"' """
                     f"""'cpus="{min(cpus)}-{max(cpus)}"'""")
    # With more vCPUs than its pool has CPUs, some must always wait.
    guest = host.guests["crowd"] = host.create_guest("crowd", vcpus=3, pool="credit2")
    guest.wait_for_boot().load(*CROWD_LOADS)


def prepare_patched(host):
    for name in "web", "batch":
        host.guests[name] = host.create_guest(name, cpus="0-1")
    for guest in host.guests.values():
        guest.wait_for_boot()


def with_own_toolstack(xen, architecture="amd64"):
    release = xen.partition("-")[0]
    return {"xen": xen, "overlay": lambda archive: add_toolstack(archive, release, architecture)}


THREE_CPUS = {"cpus": 3, "xen_options": "dom0_max_vcpus=2 dom0_vcpus_pin"}
# It stays as it is after a crash, an NMI makes Xen panic, and its memory makes a small dump.
DOOMED = {"memory_mb": 1024, "xen_options": "dom0_mem=768M,max:768M noreboot nmi=fatal"}
# An NMI of unknown cause would otherwise go to dom0, or be fatal in a debug build.
PATCHED = THREE_CPUS | {"xen_options": THREE_CPUS["xen_options"] + " nmi=ignore"}
# Xen intercepts PAUSE only on a CPU that claims a filter for it. The emulator has no filter, and
# claims one only if forced. Then every PAUSE is an exit.
WHY = {"cpu_options": ",+pause-filter,x-force-features=on"}

BOOTS = {
    # Two PV guests at work, and buffers of 256 pages.
    "busy": Boot(prepare_busy),
    # Buffers of 2 pages, which have been filling since Xen started.
    "tiny": Boot(prepare_tiny, {"xen_options": "tbuf_size=2 sched=credit"}),
    # dom0 on CPUs 0 and 1; CPU 2 free; CPU 3 offline and without a buffer.
    "four": Boot(prepare_four, {"cpus": 4, "xen_options": "dom0_max_vcpus=2 dom0_vcpus_pin"}),
    # One core of two threads, which switch together. Only Intel's CPUs tell Xen of their threads.
    "core": Boot(machine={"threads_per_core": 2, "cpu_options": ",vendor=GenuineIntel",
                          "xen_options": "sched-gran=core"}),
    # Two NUMA nodes of one CPU each.
    "numa": Boot(machine={"has_numa": True, "xen_options": "dom0_max_vcpus=1"}),
    # CPU 2 is free for a PVH guest, and no scenario takes it offline.
    "pvh": Boot(machine=THREE_CPUS),
    # Two guests of two vCPUs, which do nothing until a scenario says so, and a disk.
    "why-credit": Boot(prepare_why, WHY | {"xen_options": "dom0_max_vcpus=1 sched=credit"}),
    "why-credit2": Boot(prepare_why, WHY | {"xen_options": "dom0_max_vcpus=1 sched=credit2"}),
    # Two idle PV guests, web with two vCPUs. Each has an agent, and so has dom0.
    # Only web's accepts a home other than dom0.
    # No domain runs on two CPUs at once, for the trap about patched code in docs/lab.md.
    "agents": Boot(prepare_agents, {"xen_options": "dom0_max_vcpus=1"}),
    # dom0 alone. Its scenarios boot a guest with each Linux.
    "kernels": Boot(machine={"xen_options": "dom0_max_vcpus=1"}),
    # dom0, web and db on a bridge, each with one vCPU and an agent. The guests have nginx and curl.
    "network": Boot(prepare_network, {"xen_options": "dom0_max_vcpus=1"}),
    # dom0 is called alpha, and can be reached by ssh. web has an agent.
    "ssh": Boot(prepare_ssh, {"xen_options": "dom0_max_vcpus=1", "has_ssh": True}),
    # HAProxy and gdb in dom0; web1 and web2 have a server, and agents that allow breakpoints.
    "shop": Boot(prepare_shop, {"xen_options": "dom0_max_vcpus=1"}),
    # A pool for each scheduler, and a guest to move between them. Xen is in SILO mode.
    "schedulers": Boot(prepare_schedulers, {
        "xen": "4.17-schedulers-silo", "cpus": 8,
        "xen_options": "dom0_max_vcpus=2 dom0_vcpus_pin"}),
    # Xen with xen-patches, and two idle PV guests. CPU 2 is free for a PVH guest.
    "patched": Boot(prepare_patched, {"xen": "4.17-patched", **PATCHED}),
    "patched-debug": Boot(prepare_patched, {"xen": "4.17-patched-debug", **PATCHED}),
    # Assertions on, and buffers of 2 pages that have been filling since Xen started.
    "patched-tiny": Boot(prepare_tiny, {"xen": "4.17-patched-debug", "xen_options": "tbuf_size=2"}),
    "4.20-patched": Boot(prepare_patched, with_own_toolstack("4.20-patched-debug") | PATCHED),
    # Each is crashed by its one scenario.
    "xen-panic": Boot(machine={"xen": "4.17-patched", **DOOMED}),
    "dom0-crash": Boot(machine={"xen": "4.17-patched", **DOOMED}),
    "stock-panic": Boot(machine=DOOMED),
    "4.14": Boot(machine=with_own_toolstack("4.14")),
    "4.20": Boot(machine=with_own_toolstack("4.20")),
    # As the boot "network", in a dom0 like XenServer's, and web has two vCPUs on one CPU.
    **{f"xenserver-{release}": Boot(prepare_xenserver, {
        "xen": release, "xen_options": "dom0_max_vcpus=1", "overlay": add_dom0(release)})
       for release in ("4.14", "4.17", "4.20")},
    # dom0 has CPU 0 to itself, for the trap about PVH in docs/lab.md. web is PV, and has an agent.
    "pvh-dom0": Boot(prepare_web(cpus="1"), {
        "xen_options": "dom0=pvh dom0_max_vcpus=1 dom0_vcpus_pin iommu=no-intremap"}),
    # web has an agent, and a vCPU on each of the two CPUs.
    "arm": Boot(prepare_web(vcpus=2, cpus=["0", "1"]), {"xen_options": "dom0_max_vcpus=1"},
                ArmHost),
    "arm-patched": Boot(machine=with_own_toolstack("4.20-patched-debug-arm", "arm64"),
                        kind=ArmHost),
    "migration": Boot(machine={"xen": "4.17-shadow", "xen_options": "dom0_max_vcpus=1"}),
    "no-tracing": Boot(machine={"xen": "4.17-patched-no-tracing"}),
}

# These vary another boot, and `make test` has no time for them.
SOAKED_BOOTS = {"why-credit", "xenserver-4.17", "xenserver-4.20", "migration", "no-tracing",
                "numa"}
