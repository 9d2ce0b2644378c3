"""A guest with a far newer Linux than the lab's own."""

from . import parts
from .guest import Guest
from .image import GUEST_MODULES, Initramfs
from .machine import Machine


def _recent_modules(archive: Initramfs) -> None:
    for name in GUEST_MODULES:
        archive.add(f"/modules/{name}.ko", (parts.recent_kernel() / f"{name}.ko").read_bytes())


def boot_recent_guest(machine: Machine, name: str) -> Guest:
    (machine.share / "vmlinuz-recent").write_bytes((parts.recent_kernel() / "vmlinuz").read_bytes())
    # A later archive's files replace an earlier one's.
    machine.run(f"cat /guest/initramfs {machine.share_archive(_recent_modules)} >initramfs-recent")
    return machine.create_guest(name, kernel="/share/vmlinuz-recent", memory=384,
                                ramdisk="/tmp/initramfs-recent").wait_for_boot()
