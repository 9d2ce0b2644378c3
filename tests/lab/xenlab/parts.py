"""The hypervisors, the kernel and the stock tools, each prepared once in the cache."""

import gzip
import lzma
import shutil
from functools import partial
from pathlib import Path

from . import hypervisors
from .debian import RELEASE, Archive, cached, output_of

DEBIAN_RELEASE_OF_XEN = {"4.14": "bullseye", "4.17": RELEASE, "4.20": "trixie"}
FAULTY_KERNEL = "6.1.0-47-amd64"
RECENT_RELEASE = "forky"
XZ_MAGIC = b"\xfd7zXZ\x00"


def _fetch_hypervisor(version: str, folder: Path) -> None:
    release = DEBIAN_RELEASE_OF_XEN[version]
    archive = Archive(folder, release, security=release == RELEASE)
    archive.unpack([f"xen-hypervisor-{version}-amd64"], folder / "package")
    image = folder / "package" / "boot" / f"xen-{version}-amd64.gz"
    (folder / "xen").write_bytes(gzip.decompress(image.read_bytes()))
    shutil.rmtree(folder / "package")
    archive.remove()


def hypervisor(version: str) -> Path:
    if version in hypervisors.RECIPES:
        return hypervisors.compiled(version) / "xen"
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


def _fetch_recent_kernel(folder: Path) -> None:
    archive = Archive(folder, RECENT_RELEASE)
    archive.unpack([name for name in archive.with_dependencies(["linux-image-amd64"])
                    if name.startswith(("linux-binary-", "linux-modules-"))], folder / "package")
    archive.remove()
    root, = (folder / "package/usr/lib/modules").iterdir()
    (root / "vmlinuz").rename(folder / "vmlinuz")
    for module in root.glob("kernel/drivers/xen/*.ko.xz"):
        (folder / module.stem).write_bytes(lzma.decompress(module.read_bytes()))
    shutil.rmtree(folder / "package")


def _fetch_faulty_kernel(folder: Path) -> None:
    archive = Archive(folder, RELEASE)
    archive.unpack([f"linux-image-{FAULTY_KERNEL}"], folder / "package")
    archive.remove()
    (folder / f"package/boot/vmlinuz-{FAULTY_KERNEL}").rename(folder / "vmlinuz")
    for module in folder.glob("package/lib/modules/*/kernel/drivers/xen/*.ko"):
        module.rename(folder / module.name)
    shutil.rmtree(folder / "package")


def faulty_kernel() -> Path:
    """As recent_kernel(), with a Linux whose event probes read one byte of a `char *`."""
    return cached(f"linux-{FAULTY_KERNEL}", _fetch_faulty_kernel)


def recent_kernel() -> Path:
    """A folder with `vmlinuz` of Linux 6.19 or later, and its modules for Xen."""
    return cached("linux-recent", _fetch_recent_kernel)


def _fetch_tools(folder: Path) -> None:
    archive = Archive(folder, RELEASE, security=True)
    archive.unpack(
        ["xen-utils-4.17", "xen-utils-common", "xenstore-utils", "busybox-static"], folder)
    archive.remove()


def tools() -> Path:
    """A root file system with Debian's Xen tools and busybox."""
    return cached("tools", _fetch_tools)


def _fetch_from_release(release: str, package: str, folder: Path) -> None:
    archive = Archive(folder, release, security=release == RELEASE)
    archive.unpack([*archive.with_libraries([package]), "libc6"], folder)
    archive.remove()


def toolstack(version: str) -> Path:
    """A root file system with that release's own tools, and all the libraries that they need."""
    return cached(f"toolstack-{version}", partial(
        _fetch_from_release, DEBIAN_RELEASE_OF_XEN[version], f"xen-utils-{version}"))


def babeltrace_2_1() -> Path:
    """A root file system with Debian 13's babeltrace2, and all the libraries that it needs."""
    return cached("babeltrace-2.1", partial(_fetch_from_release, "trixie", "babeltrace2"))


def _fetch_with_libraries(packages: list[str], folder: Path) -> None:
    archive = Archive(folder, RELEASE, security=True)
    archive.unpack(archive.with_libraries(packages), folder)
    archive.remove()


def servers() -> Path:
    """A root file system with Debian's nginx, curl and nft."""
    return cached("servers", partial(_fetch_with_libraries, ["nginx", "curl", "nftables"]))


def debugging() -> Path:
    """A root file system with Debian's gdb, built without Python, strace and HAProxy."""
    return cached("debugging", partial(_fetch_with_libraries, ["gdb-minimal", "strace", "haproxy"]))


def sshd() -> Path:
    """A root file system with Debian's sshd."""
    return cached("sshd", partial(_fetch_with_libraries, ["openssh-server"]))


def devices() -> Path:
    """A root file system with Debian's qemu for Xen, its firmware, and dmsetup."""
    return cached("devices", partial(
        _fetch_with_libraries, ["qemu-system-xen", "qemu-system-data", "seabios", "dmsetup"]))


def clickhouse() -> Path:
    """A root file system with Debian's ClickHouse. Installing it would start a service."""
    return cached("clickhouse", partial(
        _fetch_with_libraries, ["clickhouse-server", "clickhouse-client", "clickhouse-common"]))


def xenalyze() -> Path:
    return tools() / "usr/bin/xenalyze"
