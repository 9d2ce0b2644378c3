"""Prints the path of a folder with Debian's libraries for arm64, which is made once."""

import os
import zlib
from pathlib import Path

from xenlab.debian import RELEASE, Archive, cached

PACKAGES = ["libc6-dev", "libxen-dev", "libzstd-dev", "libjansson-dev", "libxml2-dev", "libelf-dev",
            "libmicrohttpd-dev", "libarchive-dev", "zlib1g-dev", "nettle-dev", "libbz2-dev",
            "liblzma-dev", "libsodium-dev", "libtracefs-dev", "libtraceevent-dev", "libbpf-dev",
            "libdw-dev"]


def _fetch(folder: Path) -> None:
    archive = Archive(folder, RELEASE, security=True, architecture="arm64")
    archive.unpack(archive.with_dependencies(PACKAGES), folder)
    archive.remove()
    # An absolute link would lead to this machine's own files.
    for link in list(folder.rglob("*")):
        if link.is_symlink() and (target := link.readlink()).is_absolute():
            link.unlink()
            link.symlink_to(os.path.relpath(folder / target.relative_to("/"), link.parent))


def sysroot() -> Path:
    # A folder that was made for other packages will not do.
    return cached(f"sysroot-arm64-{zlib.crc32(repr(PACKAGES).encode()):08x}", _fetch)


if __name__ == "__main__":
    print(sysroot())
