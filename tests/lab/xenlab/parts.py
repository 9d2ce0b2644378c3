"""The hypervisors, the kernel and the stock tools, each prepared once in the cache."""

import gzip
import lzma
import os
import shutil
from pathlib import Path

from .debian import Archive, cached, output_of

RELEASE = "bookworm"
DEBIAN_RELEASE_OF_XEN = {"4.14": "bullseye", "4.17": RELEASE, "4.20": "trixie"}
XEN_WITHOUT_TRACING = "4.17-no-tracing"
XZ_MAGIC = b"\xfd7zXZ\x00"


def _fetch_hypervisor(version: str, folder: Path) -> None:
    release = DEBIAN_RELEASE_OF_XEN[version]
    archive = Archive(folder, release, security=release == RELEASE)
    archive.unpack([f"xen-hypervisor-{version}-amd64"], folder / "package")
    image = folder / "package" / "boot" / f"xen-{version}-amd64.gz"
    (folder / "xen").write_bytes(gzip.decompress(image.read_bytes()))
    shutil.rmtree(folder / "package")
    archive.remove()


def _build_hypervisor_without_tracing(folder: Path) -> None:
    archive = Archive(folder, RELEASE, kind="deb-src")
    archive.unpack_source("xen", folder / "source")
    tree = folder / "source" / "xen"
    # Leaving out what a PV dom0 does not need halves the time of the build.
    absent = ("TRACEBUFFER", "HVM", "SHADOW_PAGING", "DEBUG", "DEBUG_INFO", "LIVEPATCH")
    (tree / ".config").write_text(
        "CONFIG_EXPERT=y\n" + "".join(f"# CONFIG_{name} is not set\n" for name in absent))
    make = ("env", "-u", "MAKEFLAGS", "-u", "MAKELEVEL", "make", "-C", str(tree), "PYTHON=python3")
    output_of(*make, "olddefconfig")
    output_of(*make, f"-j{os.cpu_count()}", "build")
    shutil.copy(tree / "xen", folder / "xen")
    shutil.rmtree(folder / "source")
    archive.remove()


def hypervisor(version: str) -> Path:
    if version == XEN_WITHOUT_TRACING:
        return cached(f"xen-{version}", _build_hypervisor_without_tracing) / "xen"
    return cached(f"xen-{version}", lambda folder: _fetch_hypervisor(version, folder)) / "xen"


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
