"""`make bench`. docs/benchmarks.md has the method.

ONLY=names runs some of: dump, reports, packed, huge, view, clickhouse (reading); blocked, cpu,
memory, small (recording); pull, bounds, crowd, agent (nodes); tracepoints, stress (programs);
overhead, hooks, neighbour (xen-patches); matching, links, socket-cost (sockets); breakpoints;
node-index (reading recordings); sampling (devices).
TRACE=file is the capture to read, and leaves out recording unless ONLY names it.
DEFS=file is for xentrace_format.
"""

import os
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path

import breakpoints
import collector
import fleet
import idle_agent
import matching
import node_index
import nodes
import patched
import reader
import sampling
import socket_cost
import tracepoints
import viewer
from xenlab import LabError, Machine

READING = [reader.dump, reader.reports, reader.packed, reader.huge, viewer.view, fleet.clickhouse]
# The size of Xen's buffers is fixed for a boot.
BOOTS = {"bench": [collector.blocked, collector.cpu, collector.memory],
         "bench-small": [collector.small]}
NODES = [nodes.pull, nodes.pull_through_xenstore, nodes.bounds, idle_agent.agent]
# These need no Xen, or boot their own.
OTHERS = [nodes.crowd, tracepoints.tracepoints, tracepoints.stress, patched.overhead, patched.hooks,
          patched.neighbour, matching.matching, matching.links,
          socket_cost.socket_cost, breakpoints.breakpoints,
          node_index.node_index, sampling.sampling]


def show(lines: Iterable[str]) -> None:
    for line in lines:
        print(line.rstrip(), flush=True)


def run_reading(names: set[str], trace: str) -> None:
    chosen = [bench for bench in READING if bench.__name__ in names]
    if not chosen:
        return
    # /tmp is often in memory.
    with tempfile.TemporaryDirectory(dir=os.environ.get("TMPDIR") or "/var/tmp") as folder:
        desk = reader.Desk(Path(folder), trace, os.environ.get("DEFS", ""))
        for bench in chosen:
            show(bench(desk))


def run_recording(names: set[str]) -> None:
    for boot, benches in BOOTS.items():
        chosen = [bench for bench in benches if bench.__name__ in names]
        if not chosen:
            continue
        with Machine(boot) as machine:
            for guest in [machine.create_guest(name) for name in ("one", "two")]:
                guest.wait_for_boot().load("faults")
            for bench in chosen:
                show(bench(machine))


def run_nodes(names: set[str]) -> None:
    chosen = [bench for bench in NODES if bench.__name__ in names]
    if chosen:
        # A PVH guest needs a CPU to itself. With ERMS, the emulator copies byte by byte.
        with Machine("bench-nodes", cpus=3, cpu_options=",-erms",
                     xen_options="dom0_max_vcpus=2 dom0_vcpus_pin") as machine:
            for bench in chosen:
                show(bench(machine))
    for plain in OTHERS:
        if plain.__name__ in names:
            show(plain())


def main(asked: set[str]) -> int:
    trace = os.environ.get("TRACE", "")
    reading = {bench.__name__ for bench in READING}
    known = reading | {bench.__name__ for benches in BOOTS.values() for bench in benches}
    known |= {bench.__name__ for bench in NODES} | {bench.__name__ for bench in OTHERS}
    if asked - known:
        print(f"bench: no benchmark is called {', '.join(asked - known)}\n{__doc__}",
              file=sys.stderr)
        return 2
    names = asked or (reading if trace else known)
    run_reading(names, trace)
    run_recording(names)
    run_nodes(names)
    return 0


if __name__ == "__main__":
    try:
        sys.exit(main({name.replace("-", "_") for name in sys.argv[1:]}))
    except (LabError, OSError) as error:
        sys.exit(f"bench: {error}")
