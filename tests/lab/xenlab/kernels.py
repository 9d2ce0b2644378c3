"""Guests with another Linux than the lab's own."""

from . import parts
from .guest import Guest
from .image import GUEST_MODULES, Filler, Initramfs
from .machine import Machine


def boot_guest_with(machine: Machine, kernel: str, name: str = "",
                    fill: Filler = lambda archive: None) -> Guest:
    """`kernel` is one of parts.GUEST_KERNELS, and names the guest by default."""
    folder, name = parts.guest_kernel(kernel), name or kernel
    archive = Initramfs()
    for module in GUEST_MODULES:
        archive.add(f"/modules/{module}.ko", (folder / f"{module}.ko").read_bytes())
    fill(archive)
    (machine.share / f"{name}.cpio").write_bytes(archive.pack())
    (machine.share / f"vmlinuz-{name}").write_bytes((folder / "vmlinuz").read_bytes())
    # A later archive's files replace an earlier one's.
    machine.run(f"cat /guest/initramfs /share/{name}.cpio >initramfs-{name}")
    return machine.create_guest(name, kernel=f"/share/vmlinuz-{name}", memory=384,
                                ramdisk=f"/tmp/initramfs-{name}").wait_for_boot()
