"""A lab machine, with the few things that nearly every scenario does."""

import json
import re
import subprocess

from stream import Capture
from xenlab import BUILD, Machine
from xenlab.arm import ArmMachine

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


class Host(Machine):
    def __init__(self, name, **settings):
        super().__init__(name, **settings)
        self.guests = {}
        self.disk = self.network = self.shop = self.sshd = None  # in the boots that have one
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


class ArmHost(Host, ArmMachine):
    pass
