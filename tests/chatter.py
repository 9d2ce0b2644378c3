"""Large recordings that tests/bench/chatter.c makes up, and how much of one a command reads."""

import json
import subprocess
from pathlib import Path


def write_chatter(build: Path, out: Path, kind: str, messages: int) -> Path:
    start, khz = 10**12, 2_500_000
    names = ("web", "db")
    for name in names:
        (out / "nodes" / name / "xentrail").mkdir(parents=True)
    description = subprocess.check_output([build / "bench-chatter", kind, str(messages), str(start),
                                           *(out / "nodes" / name / "stream-0" for name in names)])
    (out / "manifest.json").write_text(json.dumps({
        "format": "xentrail-recording", "version": 1, "host": "bench", "cpu_khz": khz,
        "time": "2025-01-01T00:00:00Z", "tsc": str(start), "is_complete": True}))
    for domain, name in enumerate(names, 1):
        own = out / "nodes" / name / "xentrail"
        (own / "events.xml").write_bytes(description)
        (own / "anchors").write_text(f"{start} {start} 0 same-counter\n")
        (own / "node.json").write_text(json.dumps({
            "name": name, "domain": domain, "vcpus": 1, "clock_khz": khz, "ending": "stopped",
            "started_tsc": str(start), "ended_tsc": str(2 * start), "is_pulled": True}))
    return out


def count_bytes(folder: Path) -> int:
    return sum(file.stat().st_size for file in folder.rglob("*") if file.is_file())


def measure_bytes_read(command: list[str | Path]) -> int:
    """From any file, the caches too. A shell's count takes in that of a child that has ended."""
    said = subprocess.check_output(
        ["sh", "-c", '"$@" >/dev/null && cat /proc/$$/io', "sh", *command], text=True)
    return int(said.partition("rchar:")[2].split()[0])
