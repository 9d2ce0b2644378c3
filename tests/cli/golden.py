"""What every reading command gives for each sample, kept as digests in tests/golden.

Usage: golden.py [FOLDER]

It rewrites the digests. With FOLDER it writes the whole outputs there instead, so that those of
two builds can be compared: XENTRAIL_BUILD names the build.
"""

import hashlib
import json
import shlex
import shutil
import sys
import tempfile
from pathlib import Path

from programs import PROJECT, SAMPLES, Run, xentrail
from talk import unpack
from view_client import serving

DIGESTS = PROJECT / "tests" / "golden"
TRACES = sorted(
    path.relative_to(SAMPLES).as_posix()
    for pattern in ("*.trace.zst", "causes/*", "messages/*", "recording-v1", "run-v1", "pool-v1",
                    "lttng-ust")
    for path in SAMPLES.glob(pattern))
COMMANDS = """
    info
    info --json
    info --json RANGE
    info --filter 'domain == 0'
    dump
    dump --json
    dump --csv RANGE
    dump --from -1ms
    dump --filter 'domain == 1 && event ~ "s*"' RANGE
    format --sorted rules
    export --perfetto
    export --perfetto RANGE
    export --ctf -o out
    export --clickhouse
    export --csv --table runstates
    export --jsonl --table runstates --filter 'domain == 0' RANGE
    report
    report --html
    report --top 0 REPORTS
    report --json REPORTS
    report --json RANGE REPORTS
    report --layout --filter 'domain == 1' runstate,latency,exits,threads
    report --csv --interval 100ms runstate
    report --json --filter 'event == "sched.wake"' period
    report compare t
    why
    why --json
    why 1
    why --json RANGE 0
    flows
    flows --top 0 --json
    flows --messages
    flows --messages --json RANGE
    flows --json --filter 'domain == 1'
    explain
    explain --json
    explain --message
    explain --message --json RANGE
"""
AT_A_MESSAGE = """
    sender --follow --event RECEIVE
    sender --follow --json --event RECEIVE
    receiver --follow --event SEND
    receiver --json --context 8 --event SEND
    explain --event RECEIVE
    explain --json --event SEND
    sender --process PROCESS --at TIME
    receiver --json --process PROCESS --at TIME
    explain --process PROCESS
"""
REPORTS = ("runstate,latency,pcpu,exits,hypercalls,irqs,memory,threads,clocks,"
           "hypercall-latency,evtchn-latency,grants,power,placement")


def name_digests(trace):
    return DIGESTS / f"{trace.replace('/', '-').partition('.t')[0]}.txt"


def fill(lines, **values):
    for line in lines.strip().splitlines():
        for name, value in values.items():
            line = line.replace(name, value)
        yield line.strip()


def format_time(ns):
    return f"{ns // 10**9}.{ns % 10**9:09}s"


def list_commands(folder, options):
    """Xen's stream alone may give no clock, and then a range is in cycles."""
    info = xentrail("info", "--json", *options, "t", cwd=folder).json
    length, unit = ((info["duration_ns"], "ns") if info["duration_ns"]
                    else (info["duration_cycles"], "cycles"))
    yield from fill(COMMANDS, REPORTS=REPORTS,
                    RANGE=f"--from {length // 3}{unit} --to {length * 3 // 4}{unit}")
    messages = xentrail("flows", "--messages", "--json", *options, "t", cwd=folder)
    links = [link for link in map(json.loads, messages.out.splitlines())
             if link["send"] and link["receive"]]
    for link in links[::len(links) // 5 + 1]:
        end = link["receive"]
        yield from fill(AT_A_MESSAGE, RECEIVE=end["event"], SEND=link["send"]["event"],
                        PROCESS=f"{end['node']}:{end['pid']}", TIME=format_time(end["time_ns"]))


def run(command, folder, options):
    done = xentrail(*shlex.split(command), *options, "t", cwd=folder)
    written = b"".join(path.read_bytes() for path in sorted(folder.glob("out/*")))
    shutil.rmtree(folder / "out", ignore_errors=True)
    return f"status {done.status}\n{done.err}".encode() + done.raw_out + written


def ask_viewer(folder, options):
    with serving(*options, "t", cwd=folder) as server:
        outline = server.ask("outline")
        end = int(outline["end"])
        lanes = ",".join(map(str, range(len(outline["lanes"]))))
        yield "view outline", json.dumps(outline).replace(str(folder), "").encode()
        for route, count in ("picture", 300), ("events", 200):
            for part, span in ("all", (0, end)), ("part", (end // 2, end // 2 + end // 20)):
                reply = server.reply(route, count=count, lanes=lanes, exact=1,
                                     **dict(zip(("from", "to"), span)))
                # How much had to be read is no part of the answer.
                (reply["answer"] or {}).pop("bytes", None)
                yield f"view {route} {part}", json.dumps(reply).encode()


def copy_sample(trace, folder):
    source, copy = SAMPLES / trace, folder / "t"
    if ".tar" in source.suffixes:
        copy.mkdir()
        unpack(source, copy)
    else:
        (shutil.copytree if source.is_dir() else shutil.copy)(source, copy)


def make_outputs(folder, *options):
    """Each command, with all that it gives for the trace `t` in that folder."""
    (folder / "rules").write_bytes(Run("xentrail-gen", "defs").raw_out)
    return {**{command: run(command, folder, options) for command
               in list_commands(folder, options)},
            **dict(ask_viewer(folder, options))}


def format_digests(outputs):
    return [f"{hashlib.sha256(output).hexdigest()[:12]} {len(output):8} {command}"
            for command, output in outputs.items()]


def main(target=None):
    for trace in TRACES:
        with tempfile.TemporaryDirectory() as scratch:
            copy_sample(trace, Path(scratch))
            outputs = make_outputs(Path(scratch), "--no-index")
        if target:
            Path(target).mkdir(exist_ok=True)
            (Path(target) / name_digests(trace).name).write_bytes(b"".join(
                f"\n$ {command}\n".encode() + output for command, output in outputs.items()))
        else:
            name_digests(trace).write_text("\n".join(format_digests(outputs)) + "\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
