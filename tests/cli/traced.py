"""Running the programs of tests/programs under a tracer."""

import re
import subprocess
from pathlib import Path
from typing import Any

from programs import BUILD, xentrail

PROGRAMS = BUILD / "programs"
DRILL = PROGRAMS / "drill"
AGENT = BUILD / "xentrail-agent"
COMMON_FIELDS = ("tid", "pid", "comm")


class Recording:
    def __init__(self, path: Path):
        self.path = path

    @property
    def node(self) -> dict[str, Any]:
        node, = xentrail("info", "--json", self.path).json["nodes"]
        return dict(node)

    def events(self, *options: str) -> list[dict[str, Any]]:
        return [event for event in xentrail("dump", "--json", *options, self.path).json_lines
                if event["event"] != "lost"]

    def contents(self, *options: str) -> list[tuple[str, dict[str, Any]]]:
        return [(event["event"], {name: value for name, value in event["fields"].items()
                                  if name not in COMMON_FIELDS}) for event in self.events(*options)]

    def tally(self) -> int:
        """How many numbered events there are, after checking that each is once and in order."""
        return int(subprocess.run(['"$0" dump "$1" | "$2"', BUILD / "xentrail", self.path,
                                   PROGRAMS / "tally"], shell=True, check=True,
                                  capture_output=True).stdout.split()[0])

    def babeltrace(self) -> list[str]:
        folder, = (self.path / "nodes").iterdir()
        return subprocess.run(["babeltrace2", folder], capture_output=True, check=True,
                              text=True).stdout.splitlines()


class Traced(Recording):
    """`xentrail-agent run`, whose status is the program's."""

    def __init__(self, path: Path, *arguments: object, status: int = 0, **settings: Any):
        super().__init__(path)
        done = subprocess.run([str(word) for word in (AGENT, "run", "-o", path, *arguments)],
                              capture_output=True, text=True, check=False, timeout=120, **settings)
        self.out, self.err = done.stdout, done.stderr
        assert "Sanitizer" not in self.err and "runtime error" not in self.err, self.err
        assert done.returncode == status, self.err
        self.tags = re.findall(r"\[([a-z0-9-]+)\]$", self.err, re.MULTILINE)
