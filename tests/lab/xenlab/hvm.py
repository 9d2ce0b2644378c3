"""HVM guests, with Debian's qemu in dom0 as their device model.

hvmloader and SeaBIOS start a boot sector from an emulated IDE disk. Linux would take minutes.
"""

import subprocess
from typing import TYPE_CHECKING

from . import parts
from .guest import Guest
from .image import Initramfs

if TYPE_CHECKING:
    from .machine import Machine

QEMU = "usr/libexec/xen-qemu-system-i386"
DATA = ["usr/share/seabios/bios-256k.bin", "usr/share/qemu/kvmvapic.bin",
        "usr/share/qemu/keymaps/en-us"]
HVMLOADER = "usr/lib/xen-4.17/boot/hvmloader"
SERIAL_PORT = 0x3F8
DISK_BYTES = 1 << 20
# It writes one dot to the serial port, which says that the guest is up, and then runs the script.
BOOT_SECTOR = """
    .code16
    mov ${port}, %dx
    mov $'.', %al
    out %al, %dx
    {script}
    .org 510
    .word 0xaa55
"""


def _device_model(archive: Initramfs) -> None:
    root = parts.devices()
    archive.add_libraries([root / QEMU], root)
    for name in (QEMU, *DATA):
        archive.add(f"/{name}", (root / name).read_bytes())
    archive.add(f"/{HVMLOADER}", (parts.tools() / HVMLOADER).read_bytes())


def boot_hvm_guest(machine: "Machine", name: str, script: str, cpu: int,
                   **settings: object) -> Guest:
    """Return once it runs `script`, which is 16-bit code for the GNU assembler.

    Nothing else may be busy on `cpu`, or the emulator's AMD-V may kill the guest.
    """
    machine.install(_device_model)
    disk = machine.share / f"{name}.disk"
    subprocess.run(["cc", "-m32", "-nostdlib", "-static", "-Wl,--oformat=binary,-Ttext=0x7c00",
                    "-Wl,--entry=0x7c00,--build-id=none", "-x", "assembler", "-o", disk, "-"],
                   input=BOOT_SECTOR.format(port=SERIAL_PORT, script=script), text=True, check=True)
    disk.write_bytes(disk.read_bytes().ljust(DISK_BYTES, b"\0"))
    machine.run(f"cp /share/{disk.name} /run/; rm -f /run/{name}.serial")
    guest = machine.create_guest(
        name, type="hvm", kernel=None, ramdisk=None, cmdline=None, memory=32, cpus=str(cpu),
        vga="none", vnc=0, serial=f"file:/run/{name}.serial", boot="c",
        device_model_args=["-boot", "menu=off"],
        disk=[f"vdev=hda,format=raw,backendtype=qdisk,target=/run/{disk.name}"], **settings)
    machine.run(f"until [ -s /run/{name}.serial ]; do xl domid {name} || exit; sleep 1; done")
    return guest
