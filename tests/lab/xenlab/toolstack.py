"""Each release's tools speak only to its own Xen, and need its own C library."""

from pathlib import Path

from . import parts
from .image import Initramfs, needed_libraries

# The name in dom0, and the release's program that takes it.
PROGRAMS = {"xl": "xl", "xenstored": "oxenstored", "xenconsoled": "xenconsoled",
            "xen-init-dom0": "xen-init-dom0"}
LOADERS = {"amd64": "ld-linux-x86-64.so.2", "arm64": "ld-linux-aarch64.so.1"}


def add_script(archive: Initramfs, name: str, command: str) -> None:
    archive.add(f"/usr/bin/{name}", f'#!/bin/sh\nexec {command} "$@"\n'.encode())


def add_toolstack(archive: Initramfs, release: str, architecture: str = "amd64") -> None:
    root, loader = parts.toolstack(release, architecture), LOADERS[architecture]
    programs: list[Path] = []
    for name, program in PROGRAMS.items():
        programs.append(root / f"usr/lib/xen-{release}/bin/{program}")
        add_script(archive, name, f"/opt/xen/{loader} --library-path /opt/xen /opt/xen/{program}")
    # The oxenstored of 4.20 does not start without its plugin.
    for plugin in root.glob(f"usr/lib/xen-{release}/ocaml/xsd_glue/xenctrl_plugin/*.cmxs"):
        archive.add(f"/{plugin.relative_to(root)}", plugin.read_bytes())
    for file in *programs, *needed_libraries(root, programs, loader):
        archive.add(f"/opt/xen/{file.name}", file.read_bytes())
    settings = "etc/xen/oxenstored.conf"
    archive.add(f"/{settings}", (parts.tools() / settings).read_bytes())
