"""Pools of made-up hosts, as `record --host` leaves them."""

import json
from pathlib import Path
from typing import Any

from recordings import KHZ, START, WEB_UUID
from stream import item, window

MS = 1_000_000
EPOCH = 1_800_000_000 * 10**9


def sounding(cycles: int, ns: int, bound: int = 1000) -> dict[str, Any]:
    return {"tsc": str(START + cycles), "time_ns": EPOCH + ns, "bound_ns": bound}


def member(name: str, begins: int = 0, bound: int = 1000, **more: Any) -> dict[str, Any]:
    """A host whose TSC was at START so many ns after the EPOCH."""
    return {"name": name, "store": "0" * 16, "state": "copied", "tag": None, "fault": None,
            "soundings": [sounding(at, begins + at, bound) for at in (-MS // 2, 1000 * MS)], **more}


def write_logbook(folder: Path, *members: dict[str, Any], **more: Any) -> Path:
    folder.mkdir(exist_ok=True)
    (folder / "pool.json").write_text(json.dumps({
        "format": "xentrail-pool", "version": 1, "id": "1" * 16, "output": "xen.trace",
        "hosts": members, **more}))
    return folder


def write_part(folder: Path, *windows: bytes, host: str = "", has_tsc: bool = True,
               arch: str = "x86_64", boot: str = "", **web: Any) -> None:
    """All such hosts' wall clocks claim the same start."""
    folder.mkdir(parents=True)
    (folder / "xen.trace").write_bytes(window(
        0, item(kind="host", name=host or folder.name, cpu_khz=KHZ, time="2025-01-01T00:00:00Z",
                arch=arch, boot=boot or folder.name, **({"tsc": str(START)} if has_tsc else {})),
        item(kind="domain", **{"domain": 1, "name": "web", "uuid": WEB_UUID, **web}),
        item(kind="domain", domain=2, name="db", uuid=f"db-on-{folder.name}")) + b"".join(windows))
