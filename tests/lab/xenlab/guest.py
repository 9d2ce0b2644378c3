"""Guests of a lab machine."""

import shlex
import sys
from typing import TYPE_CHECKING

from .errors import LabError
from .jobs import DEFAULT_TIMEOUT, Job, Result

if TYPE_CHECKING:
    from .machine import Machine

PVH_BOOT_ATTEMPTS = 3


class Guest:
    """Made by Machine.create_guest(). `settings` are those of xl.cfg(5), or None for unset."""

    def __init__(self, machine: "Machine", name: str, settings: dict[str, object]):
        self.name = name
        self._machine = machine
        self._settings = {
            "name": name,
            "type": "pv",
            "kernel": "/guest/vmlinux",
            "ramdisk": "/guest/initramfs",
            "cmdline": "console=hvc0 quiet mitigations=off lab_role=guest",
            "memory": 256,
            "vcpus": 1,
            "tsc_mode": "native",
            "on_crash": "destroy",
        } | settings
        self._create()

    def _create(self) -> None:
        config = "".join(f"{key} = {value!r}\n" for key, value in self._settings.items()
                         if value is not None)
        file = f"guest-{len(self._machine.jobs.started)}.cfg"
        (self._machine.share / file).write_text(config)
        created = self._machine.run(
            f"xl create -q /share/{file} && xl domid {shlex.quote(self.name)}")
        self.domid = int(created.out)

    def wait_for_boot(self) -> "Guest":
        """The emulator's AMD-V now and then kills a PVH guest, so that kind is tried again."""
        for _ in range(PVH_BOOT_ATTEMPTS - 1 if self._settings["type"] == "pvh" else 0):
            probe = self.start("true")
            try:
                probe.wait().checked()
                return self
            except LabError:
                probe.kill_group()
                if self.exists:
                    raise
            print(f"lab: the emulator killed {self.name}; booting it again", file=sys.stderr)
            self._create()
        self.run("true")
        return self

    @property
    def exists(self) -> bool:
        return self._machine.run(f"xl domid {shlex.quote(self.name)}", check=False).status == 0

    def start(self, command: str) -> Job:
        return self._machine.start(f"lab-in {shlex.quote(self.name)} {shlex.quote(command)}")

    def run(self, command: str, check: bool = True, timeout: float = DEFAULT_TIMEOUT) -> Result:
        result = self.start(command).wait(timeout)
        return result.checked() if check else result

    def load(self, *loads: str) -> None:
        """Replace the guest's work by one lab-load for each argument, such as "spin 20 10"."""
        self.run("[ ! -s loads ] || kill $(cat loads); : >loads; " + "".join(
            f"lab-load {load} >/dev/null 2>&1 & echo $! >>loads; " for load in loads))

    def reboot(self) -> None:
        """Return once it is up again, as another domain."""
        name = shlex.quote(self.name)
        self.run("(sleep 0.2; reboot -f) >/dev/null 2>&1 &")
        self.domid = int(self._machine.run(
            f'until id=$(xl domid {name}) && [ "$id" != {self.domid} ] && '
            'xenstore-ls /local/domain/$id/data >/dev/null; do sleep 0.5; done; echo $id').out)
        self.wait_for_boot()

    def save_and_restore(self) -> None:
        """Return once it runs again, as another domain."""
        self.domid = int(self._machine.run(
            f"xl save {self.domid} /run/saved >&2 && xl restore /run/saved >&2 && "
            f"rm /run/saved && xl domid {shlex.quote(self.name)}").out)

    def migrate(self) -> None:
        """Migrate it live to its own host. Return once it runs there, as another domain."""
        self.domid = int(self._machine.run(
            f"xl migrate -s '' {self.domid} 'xl migrate-receive' >&2 && "
            f"xl domid {shlex.quote(self.name)}").out)

    def destroy(self) -> None:
        self._machine.run(f"xl destroy {self.domid}")
