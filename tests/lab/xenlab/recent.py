"""Guests with another Linux than the lab's own."""

from collections.abc import Callable
from pathlib import Path

from . import parts
from .guest import Guest
from .image import GUEST_MODULES, Initramfs
from .machine import Machine


def _add_modules(archive: Initramfs, kernel: Path) -> None:
    for name in GUEST_MODULES:
        archive.add(f"/modules/{name}.ko", (kernel / f"{name}.ko").read_bytes())


def _recent_modules(archive: Initramfs) -> None:
    _add_modules(archive, parts.recent_kernel())


def _faulty_modules(archive: Initramfs) -> None:
    _add_modules(archive, parts.faulty_kernel())


def _boot(machine: Machine, name: str, kernel: Path, modules: Callable[[Initramfs], None]) -> Guest:
    (machine.share / f"vmlinuz-{name}").write_bytes((kernel / "vmlinuz").read_bytes())
    # A later archive's files replace an earlier one's.
    machine.run(f"cat /guest/initramfs {machine.share_archive(modules)} >initramfs-{name}")
    return machine.create_guest(name, kernel=f"/share/vmlinuz-{name}", memory=384,
                                ramdisk=f"/tmp/initramfs-{name}").wait_for_boot()


def boot_recent_guest(machine: Machine, name: str) -> Guest:
    return _boot(machine, name, parts.recent_kernel(), _recent_modules)


def boot_faulty_guest(machine: Machine, name: str) -> Guest:
    return _boot(machine, name, parts.faulty_kernel(), _faulty_modules)
