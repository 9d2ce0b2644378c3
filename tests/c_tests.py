"""A pytest plugin that runs the tests written in C, so that one ONLY= and one report serve all.

Naming tests/unit/NAME.c gives a test for each of its cases. Naming tests/fuzz/NAME.c gives one
that feeds that target its seeds.
"""

import os
import subprocess
from pathlib import Path

import pytest

BUILD = Path(os.environ["XENTRAIL_BUILD"])


class Program(pytest.Item):
    """It passes if the command succeeds and prints `proof`, which shows that it did its work."""

    def __init__(self, *, command, proof, environment=None, **node):
        super().__init__(**node)
        self._command, self._proof = command, proof
        self._environment = environment or {}

    def runtest(self):
        done = subprocess.run(self._command, env=os.environ | self._environment, text=True,
                              errors="replace", stdout=subprocess.PIPE, stderr=subprocess.STDOUT,
                              check=False)
        if done.returncode != 0 or self._proof not in done.stdout:
            pytest.fail(f"{self._command[0]} gave status {done.returncode}, and should print "
                        f"{self._proof!r}:\n{done.stdout}", pytrace=False)

    def reportinfo(self):
        return self.path, None, self.name


class UnitTests(pytest.File):
    def collect(self):
        program = BUILD / "unit" / self.path.stem
        cases = subprocess.check_output([program], env=os.environ | {"XENTRAIL_UNIT_LIST": "1"},
                                        text=True).split()
        for case in cases:
            yield Program.from_parent(
                self, name=case, command=[program], proof=f"[       OK ] {case}\n",
                environment={"XENTRAIL_UNIT_CASE": case})


class FuzzSeeds(pytest.File):
    def collect(self):
        seeds = sorted((self.path.parent / "seeds" / self.path.stem).iterdir())
        yield Program.from_parent(
            self, name="seeds", command=[BUILD / "seeded" / self.path.stem, *seeds],
            proof=str(seeds[-1]))


def pytest_collect_file(file_path, parent):
    kind = {"unit": UnitTests, "fuzz": FuzzSeeds}.get(file_path.parent.name)
    return kind.from_parent(parent, path=file_path) if kind and file_path.suffix == ".c" else None
