"""A dom0 that is as like XenServer's as the lab can make it. xl still creates the guests."""

import shlex

from .guest import Guest
from .image import Filler, Initramfs
from .machine import Machine
from .paths import BUILD
from .toolstack import add_script, add_toolstack


def add_dom0(release: str) -> Filler:
    """oxenstored, and only our static programs, with the system calls of Linux 4.19."""
    def fill(archive: Initramfs) -> None:
        add_toolstack(archive, release)
        for name in "xentrail", "xentrace", "xentrail-agent":
            archive.add(f"/opt/static/{name}", (BUILD / "static" / name).read_bytes())
            add_script(archive, name, f"lab-old-kernel --4.19 /opt/static/{name}")

    return fill


def register_with_xapi(machine: Machine, guest: Guest) -> None:
    """Turn xl's keys for a PV guest into those that xenopsd writes."""
    home = f"/local/domain/{guest.domid}"
    machine.run(f"""set -e; vm=$(xenstore-read {home}/vm)
        xenstore-write /libxl/{guest.domid}/type PV {home}/domain-type pv \\
            $vm/domains/{guest.domid} {home} $vm/name {shlex.quote(guest.name)}""")
