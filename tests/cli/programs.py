"""Running the built programs, and making small captures for them."""

import json
import os
import re
import subprocess
from pathlib import Path

import pytest
from stream import item, window

PROJECT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("XENTRAIL_BUILD") or PROJECT / "build")
SAMPLES = PROJECT / "tests" / "samples"
HAS_XEN = os.environ.get("XENTRAIL_XEN") != "0"
RECORDERS = ("xentrace", "fake-xentrail")


def need_xen():
    if not HAS_XEN:
        pytest.skip("XEN=0 leaves out the recording half")


class Run:
    def __init__(self, program, *arguments, **settings):
        if program in RECORDERS:
            need_xen()
        settings.setdefault("stdout", subprocess.PIPE)
        if "input" not in settings:
            settings.setdefault("stdin", subprocess.DEVNULL)
        done = subprocess.run([BUILD / program, *map(str, arguments)], stderr=subprocess.PIPE,
                              check=False, timeout=60, **settings)
        self.status, self.raw_out = done.returncode, done.stdout or b""
        self.err = done.stderr.decode()
        assert "Sanitizer" not in self.err and "runtime error" not in self.err, self.err
        assert self.status in (0, 1, 2), self.err
        self.tags = re.findall(r"\[([a-z0-9-]+)\]$", self.err, re.MULTILINE)
        if "built-without-xen" in self.tags:
            need_xen()

    @property
    def out(self):
        return self.raw_out.decode()

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)

    @property
    def json_lines(self):
        assert self.status == 0, self.err
        return [json.loads(line) for line in self.raw_out.splitlines()]


def xentrail(*arguments, **settings):
    return Run("xentrail", *arguments, **settings)


def xentrace(*arguments, **settings):
    return Run("xentrace", *arguments, **settings)


def described(**host):
    """The start of a capture whose cycles are nanoseconds."""
    return window(0, item(kind="host", cpu_khz=1_000_000, **host))


# A collector's word that no window is missing before it.
ENDED = window(0, item(kind="end"))


def dump(data, *options):
    """The run, with its `events`."""
    run = xentrail("dump", "--json", *options, "-", input=data)
    run.events = run.json_lines
    return run


def compressed(data):
    return subprocess.run(["zstd", "-c"], input=data, capture_output=True, check=True).stdout
