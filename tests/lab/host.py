"""A lab machine, with the few things that nearly every scenario does."""

import json
import re
import struct
import subprocess

from stream import Capture
from xenlab import BUILD, Machine, parts

ALL_EVENTS = 0x0FFFF000


def tags(text):
    return set(re.findall(r"\[([a-z0-9-]+)\]\r?$", text, re.MULTILINE))


def summary(text):
    """The numbers of records that the last summary says were written and lost."""
    found = re.findall(r"wrote ([\d,]+) records .*; ([\d,]+) lost", text)[-1]
    return tuple(int(number.replace(",", "")) for number in found)


def read_json(path, *command):
    done = subprocess.run([BUILD / "xentrail", *command, "--json", path],
                          stdout=subprocess.PIPE, check=True)
    return json.loads(done.stdout)


def read_events(path, *options):
    done = subprocess.run([BUILD / "xentrail", "dump", "--json", *options, path],
                          stdout=subprocess.PIPE, check=True)
    return [json.loads(line) for line in done.stdout.splitlines()]


def without_first_window(path, cpu):
    data, at = path.read_bytes(), 0
    while (window := struct.unpack_from("<III", data, at))[1] != cpu:
        at += 12 + window[2]
    shorter = path.with_name(f"{path.name}.shorter")
    shorter.write_bytes(data[:at] + data[at + 12 + window[2]:])
    return shorter


def xenalyze(path):
    done = subprocess.run([parts.xenalyze(), "--svm-mode", "--summary", path], text=True,
                          capture_output=True, check=False, timeout=60)
    printed, tries = done.stdout + done.stderr, path.suffixes.count(".shorter")
    # It aborts on any capture in which a CPU begins halfway through a switch of vCPUs.
    halfway = re.search(r"p->current not NULL! \(d32768v(\d+)", printed)
    if halfway and tries < 3:
        return xenalyze(without_first_window(path, int(halfway[1])))
    # Likewise if a vCPU began to run on a CPU whose records start later, as in a flight recorder.
    if "FATAL: sevt.old_runstate" in printed and tries < 6:
        return xenalyze(without_first_window(path, struct.unpack_from("<II", path.read_bytes())[1]))
    assert done.returncode == 0, done.stdout[-1500:] + done.stderr[-1500:]
    assert "Total time:" in done.stdout
    return done.stdout


class Host(Machine):
    def __init__(self, name, **settings):
        super().__init__(name, **settings)
        self.guests = {}
        self.network = self.shop = self.sshd = None  # in the boots that have one
        self.first = None  # the result of the boot's first capture, which is in /share/first

    def begin(self, command):
        """Start a collector, and return once it is recording."""
        job = self.start(f"{command} -v")
        job.owner = int(job.expect(r"owner is pid (\d+)")[1])
        return job

    def capture(self, name):
        return Capture(self.fetch(name))

    def info(self, name):
        return read_json(self.fetch(name), "info")

    @property
    def mask(self):
        return int(self.run("lab-tbuf mask").out, 16)

    @property
    def writing(self):
        """The CPUs that Xen is tracing. Finding out empties the rings."""
        return set(map(int, self.run("lab-tbuf writing").out.split()))

    def assert_at_rest(self):
        """Once nobody holds the rings, the mask is as at boot, and no CPU is being traced."""
        assert self.run("lab-tbuf rest").out.split() == [hex(ALL_EVENTS)]
