"""An emulated Arm host. Its domains have the static programs, and few of the lab's tools."""

import functools
from pathlib import Path

from . import hypervisors, parts
from .debian import RELEASE, Archive, cached, output_of
from .guest import Guest
from .image import GUEST_MODULES, XEN_TOOLS, Initramfs, add_skeleton, needed_libraries
from .machine import Machine
from .paths import BUILD
from .toolstack import LOADERS

PROGRAMS = BUILD / "arm64"
DOM0_MODULES = GUEST_MODULES + ["xenfs", "virtio_mmio", "virtio_console", "9pnet_virtio", "9p"]
GUEST_SETTINGS: dict[str, object] = {"type": "pvh", "memory": 384, "tsc_mode": None}
# Xen does not pass the emulator's GPIO controller to dom0, whose driver then faults.
DOM0_OPTIONS = "console=hvc0 quiet mitigations=off initcall_blacklist=pl061_gpio_driver_init"


def _fetch_tools(folder: Path) -> None:
    archive = Archive(folder, RELEASE, security=True, architecture="arm64")
    archive.unpack([*archive.with_libraries(["xen-utils-4.17", "xenstore-utils"]), "libc6",
                    "xen-utils-common", "busybox-static", "xen-hypervisor-4.17-arm64"], folder)
    archive.remove()


def tools() -> Path:
    return cached("tools-arm64", _fetch_tools)


def _fetch_kernel(folder: Path) -> None:
    parts.unpack_kernel(folder, "trixie", "linux-image-arm64", "arm64")
    output_of("/sbin/depmod", "-b", folder, next(folder.glob("lib/modules/*")).name)


def kernel() -> Path:
    """Linux 6.12, since BPF cannot hook the functions of an Arm kernel before 6.4."""
    return cached("linux-arm64", _fetch_kernel)


def _domain_image(role: str, modules: list[str], programs: list[Path]) -> Initramfs:
    image = Initramfs()
    add_skeleton(image, tools())
    image.add_modules(role, modules, kernel())
    programs = [*programs, *PROGRAMS.glob("lab/lab-*"), PROGRAMS / "static/xentrail-agent",
                tools() / "usr/bin/xenstore"]
    for program in programs:
        image.add(f"/usr/bin/{program.name}", program.read_bytes())
    for library in needed_libraries(tools(), programs, LOADERS["arm64"]):
        image.add(f"/lib/{library.name}", library.read_bytes())
    return image


@functools.cache
def dom0_image() -> Path:
    dom0 = _domain_image("dom0", DOM0_MODULES, [
        PROGRAMS / "static/xentrail", PROGRAMS / "static/xentrace",
        *(tools() / "usr/lib/xen-4.17/bin" / name for name in XEN_TOOLS)])
    dom0.add("/etc/xen/xl.conf", b"")
    dom0.add("/guest/vmlinux", (kernel() / "vmlinuz").read_bytes())
    dom0.add("/guest/initramfs", _domain_image("guest", GUEST_MODULES, []).pack())
    path = PROGRAMS / "lab/dom0.cpio"
    path.write_bytes(dom0.pack())
    return path


class ArmMachine(Machine):
    def _board(self) -> tuple[list[str], str]:
        xen = (hypervisors.compiled(self._xen) / "xen" if self._xen in hypervisors.RECIPES
               else tools() / "boot/xen-4.17-arm64")
        self._link({"xen": xen, "vmlinux": kernel() / "vmlinuz", "initramfs": dom0_image()})
        return [
            "qemu-system-aarch64", "-machine", "virt,virtualization=on,gic-version=3",
            "-cpu", "cortex-a57", "-kernel", "xen",
            "-append", f"console=dtuart dom0_mem=1536M {self._xen_options}",
            "-device", f"guest-loader,addr=0x49000000,kernel=vmlinux,bootargs={DOM0_OPTIONS}",
            "-device", "guest-loader,addr=0x50000000,initrd=initramfs",
        ], "device"

    def create_guest(self, name: str, **settings: object) -> Guest:
        return super().create_guest(name, **GUEST_SETTINGS | settings)
