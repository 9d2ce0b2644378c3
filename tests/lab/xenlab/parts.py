"""The hypervisors, the kernel and the stock tools, each prepared once in the cache."""

import gzip
import lzma
import os
import shutil
from pathlib import Path

from .debian import Archive, cached, output_of

RELEASE = "bookworm"
DEBIAN_RELEASE_OF_XEN = {"4.14": "bullseye", "4.17": RELEASE, "4.20": "trixie"}
# The hypervisors that are compiled here, with the options that each turns on and off.
# Leaving out what PV domains do not need halves the time of a build.
BUILT_HYPERVISORS: dict[str, tuple[tuple[str, ...], tuple[str, ...]]] = {
    "4.17-no-tracing": ((), ("TRACEBUFFER", "HVM", "SHADOW_PAGING")),
    # Debian's 4.17 has only the two credit schedulers.
    "4.17-all-schedulers": (("UNSUPPORTED", "SCHED_RTDS", "SCHED_NULL"), ("HVM", "SHADOW_PAGING")),
}
XZ_MAGIC = b"\xfd7zXZ\x00"


def _fetch_hypervisor(version: str, folder: Path) -> None:
    release = DEBIAN_RELEASE_OF_XEN[version]
    archive = Archive(folder, release, security=release == RELEASE)
    archive.unpack([f"xen-hypervisor-{version}-amd64"], folder / "package")
    image = folder / "package" / "boot" / f"xen-{version}-amd64.gz"
    (folder / "xen").write_bytes(gzip.decompress(image.read_bytes()))
    shutil.rmtree(folder / "package")
    archive.remove()


def _build_hypervisor(version: str, folder: Path) -> None:
    archive = Archive(folder, RELEASE, kind="deb-src")
    archive.unpack_source("xen", folder / "source")
    tree = folder / "source" / "xen"
    present, absent = BUILT_HYPERVISORS[version]
    absent += ("DEBUG", "DEBUG_INFO", "LIVEPATCH")
    lines = [f"CONFIG_{name}=y" for name in ("EXPERT", *present)]
    lines += [f"# CONFIG_{name} is not set" for name in absent]
    (tree / ".config").write_text("\n".join(lines) + "\n")
    make = ("env", "-u", "MAKEFLAGS", "-u", "MAKELEVEL", "make", "-C", str(tree), "PYTHON=python3")
    output_of(*make, "olddefconfig")
    output_of(*make, f"-j{os.cpu_count()}", "build")
    shutil.copy(tree / "xen", folder / "xen")
    shutil.rmtree(folder / "source")
    archive.remove()


def hypervisor(version: str) -> Path:
    prepare = _build_hypervisor if version in BUILT_HYPERVISORS else _fetch_hypervisor
    return cached(f"xen-{version}", lambda folder: prepare(version, folder)) / "xen"


def _fetch_kernel(folder: Path) -> None:
    archive = Archive(folder, RELEASE, security=True)
    archive.unpack([archive.dependency_of("linux-image-amd64")], folder)
    archive.remove()
    packed = next(folder.glob("boot/vmlinuz-*"))
    # Unpacking it here spares the emulator that work at every boot.
    image = packed.read_bytes()
    elf = lzma.LZMADecompressor().decompress(image[image.index(XZ_MAGIC):])
    (folder / "vmlinux").write_bytes(elf)
    output_of("/sbin/depmod", "-b", folder, packed.name.removeprefix("vmlinuz-"))


def kernel() -> Path:
    """A folder with `vmlinux` and `lib/modules`."""
    return cached("linux", _fetch_kernel)


def _fetch_tools(folder: Path) -> None:
    archive = Archive(folder, RELEASE, security=True)
    archive.unpack(
        ["xen-utils-4.17", "xen-utils-common", "xenstore-utils", "busybox-static"], folder)
    archive.remove()


def tools() -> Path:
    """A root file system with Debian's Xen tools and busybox."""
    return cached("tools", _fetch_tools)


def xenalyze() -> Path:
    return tools() / "usr/bin/xenalyze"
