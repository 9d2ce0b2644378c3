"""A dom0 that is as like XenServer's as the lab can make it. xl still creates the guests."""

import re
import shlex
from pathlib import Path

from . import parts
from .debian import output_of
from .guest import Guest
from .image import LIBRARY_FOLDERS, Filler, Initramfs
from .machine import Machine
from .paths import BUILD

# The name in dom0, and the release's program that takes it.
TOOLSTACK = {"xl": "xl", "xenstored": "oxenstored", "xenconsoled": "xenconsoled",
             "xen-init-dom0": "xen-init-dom0"}
LOADER = "ld-linux-x86-64.so.2"


def _add_script(archive: Initramfs, name: str, command: str) -> None:
    archive.add(f"/usr/bin/{name}", f'#!/bin/sh\nexec {command} "$@"\n'.encode())


def add_toolstack(archive: Initramfs, release: str) -> None:
    """Each release's tools speak only to its own Xen, and need its own C library."""
    root = parts.toolstack(release)
    folders = [root / folder for folder in LIBRARY_FOLDERS]
    loader = next(folder / LOADER for folder in folders if (folder / LOADER).exists())
    # The C library loads the unwinder by name.
    files = {loader, *(file for folder in folders for file in folder.glob("libgcc_s.so.1"))}
    for name, program in TOOLSTACK.items():
        path = root / f"usr/lib/xen-{release}/bin/{program}"
        needed = output_of(loader, "--library-path", ":".join(map(str, folders)), "--list", path)
        files |= {path, *map(Path, re.findall(r"(?m)^\s*lib\S+ => (/\S+)", needed))}
        _add_script(archive, name, f"/opt/xen/{LOADER} --library-path /opt/xen /opt/xen/{program}")
    # The oxenstored of 4.20 does not start without its plugin.
    for plugin in root.glob(f"usr/lib/xen-{release}/ocaml/xsd_glue/xenctrl_plugin/*.cmxs"):
        archive.add(f"/{plugin.relative_to(root)}", plugin.read_bytes())
    for file in files:
        archive.add(f"/opt/xen/{file.name}", file.read_bytes())
    settings = "etc/xen/oxenstored.conf"
    archive.add(f"/{settings}", (parts.tools() / settings).read_bytes())


def add_dom0(release: str) -> Filler:
    """oxenstored, and only our static programs, with the system calls of Linux 4.19."""
    def fill(archive: Initramfs) -> None:
        add_toolstack(archive, release)
        for name in "xentrail", "xentrace", "xentrail-agent":
            archive.add(f"/opt/static/{name}", (BUILD / "static" / name).read_bytes())
            _add_script(archive, name, f"lab-old-kernel --4.19 /opt/static/{name}")

    return fill


def register_with_xapi(machine: Machine, guest: Guest) -> None:
    """Turn xl's keys for a PV guest into those that xenopsd writes."""
    home = f"/local/domain/{guest.domid}"
    machine.run(f"""set -e; vm=$(xenstore-read {home}/vm)
        xenstore-write /libxl/{guest.domid}/type PV {home}/domain-type pv \\
            $vm/domains/{guest.domid} {home} $vm/name {shlex.quote(guest.name)}""")
