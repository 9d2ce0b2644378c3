"""The hypervisors, the kernel and the stock tools, each prepared once in the cache."""

import gzip
import lzma
import shutil
from functools import partial
from pathlib import Path

from . import hypervisors
from .debian import RELEASE, Archive, cached, output_of

DEBIAN_RELEASE_OF_XEN = {"4.14": "bullseye", "4.17": RELEASE, "4.20": "trixie"}
# Debian's release, and its package. The faulty one's event probes read one byte of a `char *`.
GUEST_KERNELS = {"5.10": ("bullseye", "linux-image-amd64"),
                 "faulty": (RELEASE, "linux-image-6.1.0-47-amd64"),
                 "6.12": ("trixie", "linux-image-amd64"),
                 "recent": ("forky", "linux-image-amd64")}
KERNEL_PACKAGES = "linux-image-", "linux-binary-", "linux-modules-"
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


def unpack_kernel(folder: Path, release: str, package: str, architecture: str = "amd64") -> None:
    """Leaves `vmlinuz`, and the modules under `lib/modules`, wherever the release has them."""
    archive = Archive(folder, release, architecture=architecture)
    archive.unpack([name for name in archive.with_dependencies([package])
                    if name.startswith(KERNEL_PACKAGES)], folder / "package")
    archive.remove()
    next(folder.glob("package/**/vmlinuz*")).rename(folder / "vmlinuz")
    modules = next(folder.glob("package/**/lib/modules/*/kernel")).parent
    (folder / "lib/modules").mkdir(parents=True)
    modules.rename(folder / "lib/modules" / modules.name)
    shutil.rmtree(folder / "package")


def _fetch_guest_kernel(name: str, folder: Path) -> None:
    unpack_kernel(folder, *GUEST_KERNELS[name])
    for module in folder.glob("lib/modules/*/kernel/drivers/xen/*.ko*"):
        (folder / module.name.removesuffix(".xz")).write_bytes(read_module(module))
    shutil.rmtree(folder / "lib")


def guest_kernel(name: str) -> Path:
    """A folder with `vmlinuz` of one of GUEST_KERNELS, and its modules for Xen."""
    return cached(f"linux-{name}", partial(_fetch_guest_kernel, name))


def read_module(path: Path) -> bytes:
    return lzma.decompress(path.read_bytes()) if path.suffix == ".xz" else path.read_bytes()


def _fetch_tools(folder: Path) -> None:
    archive = Archive(folder, RELEASE, security=True)
    archive.unpack(
        ["xen-utils-4.17", "xen-utils-common", "xenstore-utils", "busybox-static"], folder)
    archive.remove()


def tools() -> Path:
    """A root file system with Debian's Xen tools and busybox."""
    return cached("tools", _fetch_tools)


def _fetch_from_release(release: str, package: str, architecture: str, folder: Path) -> None:
    archive = Archive(folder, release, security=release == RELEASE, architecture=architecture)
    archive.unpack([*archive.with_libraries([package]), "libc6"], folder)
    archive.remove()


def toolstack(version: str, architecture: str) -> Path:
    """A root file system with that release's own tools, and all the libraries that they need."""
    return cached(f"toolstack-{version}-{architecture}", partial(
        _fetch_from_release, DEBIAN_RELEASE_OF_XEN[version], f"xen-utils-{version}", architecture))


def babeltrace_2_1() -> Path:
    """A root file system with Debian 13's babeltrace2, and all the libraries that it needs."""
    return cached("babeltrace-2.1", partial(_fetch_from_release, "trixie", "babeltrace2", "amd64"))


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
