"""The stock xenalyze as the judge of a capture.

It aborts at two beginnings that a snapshot or a rotated part can have, since those are cut out of a
longer stream. Only they may be trimmed: in a plain capture that could hide the collector's fault.
"""

import re
import struct
import subprocess

from stream import Capture, window
from xenlab import parts

# A CPU begins halfway through a switch of vCPUs; a vCPU moved to a CPU whose records start later.
AWKWARD_BEGINNING = re.compile(r"p->current not NULL! \(d32768v|FATAL: sevt\.old_runstate")
RETRIES = 8
# Between one retry's beginning and the next: far longer than a switch, and little of a capture.
STEP_CYCLES = 1_000_000


def summarise(path):
    return subprocess.run([parts.xenalyze(), "--svm-mode", "--summary", path], text=True,
                          capture_output=True, check=False, timeout=60)


def find_common_beginning(capture):
    return max(next((record.tsc for record in capture.on(cpu) if record.tsc), 0)
               for cpu in capture.cpus)


def split_windows(data):
    at = 0
    while at < len(data):
        _, cpu, size = struct.unpack_from("<III", data, at)
        at += 12 + size
        yield cpu, data[at - size:at]


def records_from(body, tsc):
    at = 0
    while at < len(body):
        header, = struct.unpack_from("<I", body, at)
        has_tsc = header >> 31
        if has_tsc and struct.unpack_from("<Q", body, at + 4)[0] >= tsc:
            break
        at += 4 * (1 + 2 * has_tsc + (header >> 28 & 7))
    return body[at:]


def beginning_at(capture, tsc):
    """Each CPU's first window leads, since xenalyze finds one that comes later too late."""
    first, later = {}, []
    for cpu, body in split_windows(capture.data):
        if cpu in first:
            later.append(window(cpu, body))
        elif rest := records_from(body, tsc):
            first[cpu] = window(cpu, rest)
    return b"".join([first[cpu] for cpu in sorted(first)] + later)


def check(done):
    assert done.returncode == 0, done.stdout[-1500:] + done.stderr[-1500:]
    assert "Total time:" in done.stdout
    return done.stdout


def xenalyze(path):
    return check(summarise(path))


def xenalyze_snapshot_or_part(path):
    done = summarise(path)
    for retry in range(RETRIES):
        if not AWKWARD_BEGINNING.search(done.stdout + done.stderr):
            break
        capture = Capture(path)
        shorter = path.with_name(f"{path.name}.shorter")
        shorter.write_bytes(
            beginning_at(capture, find_common_beginning(capture) + retry * STEP_CYCLES))
        done = summarise(shorter)
    return check(done)
