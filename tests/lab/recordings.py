"""Making a recording of nodes in the lab, and reading it here."""

import itertools
import re
import shutil
import subprocess
from pathlib import Path
from typing import Any

from host import Host, read_events, read_json
from xenlab.guest import Guest
from xenlab.jobs import Job

SYNCS = "-p kprobe:ksys_sync"
READS = """-p 'tracepoint:syscalls:sys_enter_read /count == 1 && comm == "dd"/'"""
READ_OFTEN = "dd if=/dev/zero of=/dev/null bs=1 count=5000"
READ = "tracepoint.syscalls.sys_enter_read"
LEFTOVERS = "cat /sys/kernel/tracing/dynamic_events; ls /sys/kernel/tracing/instances"
TICKS = "-p 'syscall:clock_nanosleep' -p 'tracepoint:sched:sched_switch'"
LIBXML2 = "/usr/lib/x86_64-linux-gnu/libxml2.so.2"
_numbers = itertools.count()


def lend_libxml2(host: Host) -> str:
    """Nodes' events need it, and with its own libraries it would slow every boot."""
    folder = host.share / "libxml2"
    if not folder.exists():
        folder.mkdir()
        needed = subprocess.check_output(["ldd", LIBXML2], text=True)
        for library in [LIBXML2, *re.findall(r"=> (\S+/lib(?![cm]\.)\S+)", needed)]:
            shutil.copy(library, folder)
    return "env LD_LIBRARY_PATH=/share/libxml2"


def begin(host: Host, options: str, out: str = "out") -> Job:
    job = host.start(f"xentrail record -v -e sched.min {options} {out}")
    job.expect("step 6")
    return job


def await_no_probes(guest: Guest) -> None:
    guest.run(f'while [ "$({LEFTOVERS})" ]; do sleep 0.3; done', timeout=30)


class Recording:
    def __init__(self, host: Host, name: str = "out"):
        self.path: Path = host.share / f"recording-{next(_numbers)}"
        shutil.rmtree(self.path, ignore_errors=True)
        host.run(f"cp -r {name} /share/{self.path.name}")
        self.info: dict[str, Any] = read_json(self.path, "info")

    def runs(self, node: str) -> list[dict[str, Any]]:
        return [run for run in self.info["nodes"] if run["name"] == node]

    def endings(self, node: str) -> list[tuple[str, bool]]:
        return [(run["ending"], run["is_pulled"]) for run in self.runs(node)]

    def events(self, node: str, name: str = "kprobe.ksys_sync") -> list[dict[str, Any]]:
        return [event for event in read_events(self.path, "--filter", f'node == "{node}"')
                if event["event"] == name]

    def check_clock(self, node: str, shift: str = "0ms") -> dict[str, Any]:
        report = read_json(self.path, "report", "clocks", "--set", f"shift={shift}")
        return next(row for row in report["nodes"] if row["node"] == node)


def check_alignment(recording, node, method, share=0.999):
    run, = recording.runs(node)
    check = recording.check_clock(node)
    assert run["clock_method"] == method and check["judged"] >= 500 and check["share"] >= share
    return run["clock_bound_ns"]
