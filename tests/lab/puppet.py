"""A PVH guest that runs a few given instructions in ring 0, and does nothing else.

Unlike Linux it starts at once, and every hypercall and access of its is the scenario's own.
"""

import subprocess
from pathlib import Path
from typing import NamedTuple

from xenlab import Machine

CPU = 2
# As in puppet.S.
DEVICE_PORT, TELLING_PORT, LAST_PORT, DEVICE_MEMORY = 0x5000, 0x50F0, 0x50FF, 0xE0000000


class Access(NamedTuple):
    type: int
    is_read: int
    size: int
    address: int
    data: int
    host_tsc: int  # while the guest was waiting for it


class Puppet:
    """It is made paused. `script` is for the GNU assembler, with the macros of puppet.S."""

    def __init__(self, machine: Machine, script: str, name: str = "", **settings: object):
        self.accesses: list[Access] = []
        self._machine = machine
        folder = machine.share / f"puppet-{len(machine.jobs.started)}"
        name = name or folder.name
        folder.mkdir()
        (folder / "script.s").write_text(script + "\n")
        subprocess.run(["cc", "-m32", "-nostdlib", "-static", "-Wl,-Ttext-segment=0x100000",
                        "-o", "kernel", Path(__file__).with_suffix(".S")], cwd=folder, check=True)
        settings = {"name": name, "type": "pvh", "kernel": f"/share/{folder.name}/kernel",
                    "memory": 16, "vcpus": 1, "cpus": str(CPU), "tsc_mode": "native"} | settings
        (folder / "cfg").write_text("".join(f"{key} = {settings[key]!r}\n" for key in settings))
        # With -e nothing waits to destroy it when it shuts down.
        created = machine.run(f"xl create -q -p -e /share/{folder.name}/cfg && xl domid {name}")
        self.domid = int(created.out)

    def run(self) -> None:
        """Return when the script has ended, or has said `finish`."""
        lines = self._machine.run(f"lab-device {self.domid}", timeout=30).out.splitlines()
        self.accesses = [Access(*map(int, line.split())) for line in lines]

    @property
    def told(self) -> list[int]:
        return [access.data for access in self.accesses if access.address == TELLING_PORT]
