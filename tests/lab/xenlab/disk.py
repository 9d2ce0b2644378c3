"""A disk for a guest, in dom0's memory, with a delay that can be changed while it is in use."""

from typing import TYPE_CHECKING

from . import parts
from .guest import Guest
from .image import Initramfs, load_modules
from .paths import LAB

if TYPE_CHECKING:
    from .machine import Machine

SIZE_KIB = 8192


def _disk_backend(archive: Initramfs) -> None:
    archive.add_modules("backend", ["xen-blkback", "dm-delay"])
    archive.add_modules("memory-disk", ["brd"])
    archive.add_programs({"dmsetup": parts.devices() / "sbin/dmsetup"}, root=parts.devices())
    archive.add("/etc/xen/scripts/block", (LAB / "root/block").read_bytes())


class Disk:
    """One to a boot. blkback serves it, and the guest sees /dev/xvda."""

    def __init__(self, machine: "Machine"):
        self._machine = machine
        machine.install(_disk_backend)
        machine.run(f"set -e; {load_modules('backend')}; "
                    f"insmod /modules/brd.ko rd_nr=1 rd_size={SIZE_KIB}; "
                    f"dmsetup create --noudevsync disk --table '{self._table(0)}'")

    @staticmethod
    def _table(delay_ms: int) -> str:
        return f"0 {2 * SIZE_KIB} delay /dev/ram0 0 {delay_ms}"

    def set_delay(self, delay_ms: int) -> None:
        self._machine.run(f"dmsetup reload --noudevsync disk --table '{self._table(delay_ms)}' && "
                          "dmsetup resume --noudevsync disk")

    def attach(self, guest: Guest, queues: int = 1, page_order: int = 0) -> None:
        """Other guests may have it too. A guest uses no more queues than it has vCPUs."""
        self._machine.run(f"echo {queues} >/sys/module/xen_blkback/parameters/max_queues && "
                          f"xl block-attach {guest.domid} /dev/dm-0,raw,xvda,rw")
        guest.run(f"insmod /modules/xen-blkfront.ko max_ring_page_order={page_order}; "
                  "until [ -b /dev/xvda ]; do sleep 0.1; done")

    def detach(self, guest: Guest) -> None:
        self._machine.run(f"xl block-detach {guest.domid} xvda")
        guest.run("until rmmod xen_blkfront; do sleep 0.1; done")
