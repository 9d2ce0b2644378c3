"""Home and its nodes: pulling beside a bare vchan, the clocks' bounds, and many nodes at once."""

import json
import os
import re
import socket
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from agents import start_agent
from fake_guests import Guests
from targets import verdict
from xenlab import BUILD, Machine

PULL_MIB, XENSTORE_MIB, PULL_RUNS = 96, 16, 5
RING_BYTES = 1 << 20
CROWDS = (25, 50, 125, 250)
UNITS_S = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "ms": 1e-3, "s": 1.0}


def parse_rate(printed: str) -> float:
    size, seconds = printed.split()
    return int(size) / float(seconds) / 1e6


def parse_pull(said: str) -> float:
    mib, amount, unit = re.findall(r"pulled ([\d.]+) MiB in ([\d.]+) (\S+)", said)[0]
    return float(mib) * 2**20 / (float(amount) * UNITS_S[unit]) / 1e6


def pull(machine: Machine) -> Iterator[str]:
    guest = machine.create_guest("source", memory=512, cpus="2").wait_for_boot()
    start_agent(guest, "fake-agent")
    rates: dict[str, list[float]] = {
        "bare vchan": [], "the file alone": [], "bare, into a file": [], "pulling": []}
    for _ in range(PULL_RUNS):
        rates["the file alone"].append(parse_rate(
            machine.run(f"rm -rf out; lab-vchan store bare {PULL_MIB} && rm bare").out))
        for name, file in (("bare vchan", ""), ("bare, into a file", "bare")):
            guest.start(f"lab-vchan serve {RING_BYTES} {PULL_MIB}").expect("ready")
            rates[name].append(parse_rate(machine.run(f"lab-vchan read {guest.domid} {file}").out))
        said = machine.run(f"rm bare; xentrail record -v -e sched.min --on source "
                           f"-p kprobe:burst --max-data {PULL_MIB}M -T 8 out").err
        rates["pulling"].append(parse_pull(said))
    guest.destroy()

    yield f"{PULL_MIB} MiB from a guest, in MB/s; median of {PULL_RUNS}"
    medians = {name: statistics.median(each) for name, each in rates.items()}
    for name, each in rates.items():
        ratio = medians[name] / medians["bare vchan"]
        yield (f"  {name:18} {medians[name]:5.0f} ({min(each):.0f} to {max(each):.0f})  "
               f"{ratio:.2f} x  " + f"target 0.5 x: {verdict(ratio >= 0.5)}" * (name == "pulling"))
    for name in "the file alone", "bare, into a file":
        yield f"  pulling is {medians['pulling'] / medians[name]:.2f} x {name}"


def pull_through_xenstore(machine: Machine) -> Iterator[str]:
    guest = machine.create_guest("rhel", memory=512, cpus="2").wait_for_boot()
    guest.run("rmmod xen_gntalloc")
    start_agent(guest)
    rates = []
    for _ in range(PULL_RUNS):
        job = machine.start("rm -rf out; exec xentrail record -v -e sched.min --on rhel -p "
                            f"'tracepoint:raw_syscalls:sys_enter' --max-data {XENSTORE_MIB}M out")
        job.expect("step 6")
        guest.run("timeout 8 ls -lR /sys /sys /sys /sys >/dev/null 2>&1", check=False)
        rates.append(parse_pull(job.stop().checked().err))
    guest.destroy()
    yield (f"A guest's system calls through xenstore: {statistics.median(rates):.1f} MB/s "
           f"({min(rates):.1f} to {max(rates):.1f}); median of {PULL_RUNS}")


def bounds(machine: Machine) -> Iterator[str]:
    yield "The widest bound of a node's clock, in a run of 5 s (target: 50 us with a native TSC)"
    kinds: dict[str, dict[str, object]] = {
        "pv": {}, "pvh": {"type": "pvh"}, "emulated": {"tsc_mode": "always_emulate"}}
    for name, settings in kinds.items():
        guest = machine.create_guest(name, cpus="2", **settings).wait_for_boot()
        start_agent(guest)
        guest.load("spin 0 10")
        machine.run(f"xentrail record -e sched.min --on {name} --threads -T 5 /share/{name}")
        guest.destroy()
        run = json.loads(subprocess.check_output(
            [BUILD / "xentrail", "info", "--json", machine.share / name]))["nodes"][0]
        method, bound_ns = run["clock_method"], run["clock_bound_ns"]
        yield (f"  {name:9} {bound_ns / 1000:7.1f} us by {method:13} "
               + verdict(bound_ns < 50_000) * (name != "emulated"))


def time_crowd(count: int, folder: Path) -> tuple[float, float]:
    """Seconds until all have started, and from the stop to the end."""
    guests = Guests()
    for number in range(count):
        config = folder / f"{count}-{number}.conf"
        config.write_text(f"spool = {config}.spool\n")

        def serve(connection: socket.socket, config: Path = config) -> None:
            with connection:
                agent = subprocess.Popen(
                    [BUILD / "fake-agent", "--config", config, "--serve", str(connection.fileno())],
                    pass_fds=[connection.fileno()])
            agent.wait()

        guests.add(f"node{number}", serve)
    began = time.monotonic()
    home = subprocess.Popen(
        [BUILD / "fake-xentrail", "record", "-v", "--home", "home", "--on", "all", "-p",
         "kprobe:steady", "-T", "1", folder / f"out-{count}-{began}"],
        env=guests.env, stderr=subprocess.PIPE, text=True)
    assert home.stderr
    said = [(time.monotonic(), line) for line in home.stderr]
    status = home.wait()
    guests.close()
    assert status == 0 and sum("safely stored" in line for _, line in said) == count, said[-5:]
    started, stopped = (next(when for when, line in said if f"step {step}" in line)
                        for step in (6, 7))
    return started - began, said[-1][0] - stopped


def crowd() -> Iterator[str]:
    yield "Real agents over sockets; median of 3 (target: start-up linear in their number)"
    each_s = []
    with tempfile.TemporaryDirectory(dir=os.environ.get("TMPDIR") or "/var/tmp") as folder:
        for count in CROWDS:
            runs = [time_crowd(count, Path(folder)) for _ in range(3)]
            start_s = statistics.median(run[0] for run in runs)
            end_s = statistics.median(run[1] for run in runs)
            each_s.append(start_s / count)
            yield (f"  {count:3} nodes: started in {start_s:.2f} s, "
                   f"{1000 * each_s[-1]:.1f} ms each; pulled in {end_s:.2f} s")
    ratio = each_s[-1] / each_s[0]
    yield f"  each of {CROWDS[-1]} takes {ratio:.2f} x each of {CROWDS[0]}: {verdict(ratio <= 1.5)}"
