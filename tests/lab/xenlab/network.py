"""A bridge in dom0, with guests on it. It has no way out, since the emulator has no network card.

What it needs is in archives on the share, so that boots without a network do not pay for it.
"""

from typing import TYPE_CHECKING

from . import parts
from .guest import Guest
from .image import Filler, Initramfs, load_modules
from .paths import LAB

if TYPE_CHECKING:
    from .machine import Machine

BRIDGE_MODULES = ["xen-netback", "bridge"]
NAT_MODULES = ["crc32c_generic", "nf_tables", "nft_chain_nat", "nft_nat", "nft_masq"]


def _bridge(archive: Initramfs) -> None:
    archive.add_modules("bridge", BRIDGE_MODULES)
    archive.add("/etc/xen/scripts/vif", (LAB / "root/vif").read_bytes())


def _interface(archive: Initramfs) -> None:
    archive.add_modules("interface", ["xen-netfront"])


def _nat(archive: Initramfs) -> None:
    archive.add_modules("nat", NAT_MODULES)
    archive.add_programs({"nft": parts.servers() / "usr/sbin/nft"}, root=parts.servers())


def add_web(archive: Initramfs) -> None:
    """nginx and curl."""
    root = parts.servers()
    archive.add_programs({"nginx": root / "usr/sbin/nginx", "curl": root / "usr/bin/curl"}, root)


class Network:
    """dom0 is station 1, and guests follow as they are created."""

    def __init__(self, machine: "Machine"):
        self._machine = machine
        self._stations = {"dom0": 1}
        self._has_nat = False
        machine.install(_bridge)
        machine.run(f"set -e; {load_modules('bridge')}; ip link add lab type bridge; "
                    f"ip link set lab address {self._mac('dom0')}; {self._raise('dom0', 'lab')}")

    def ipv4(self, name: str) -> str:
        return f"192.0.2.{self._stations[name]}"

    def ipv6(self, name: str) -> str:
        return f"2001:db8::{self._stations[name]}"

    def _mac(self, name: str) -> str:
        return f"00:16:3e:00:00:{self._stations[name]:02x}"

    def _raise(self, name: str, device: str) -> str:
        # An IPv6 address could not be used until the search for its duplicates had timed out.
        return (f"echo 0 >/proc/sys/net/ipv6/conf/{device}/accept_dad; ip link set lo up; "
                f"ip link set {device} up; ip address add {self.ipv4(name)}/24 dev {device}; "
                f"ip address add {self.ipv6(name)}/64 dev {device}")

    def create_guest(self, name: str, *fills: Filler, rate: str = "",
                     **settings: object) -> Guest:
        """As Machine.create_guest(), with an interface, and with what `fills` add."""
        self._stations.setdefault(name, len(self._stations) + 1)
        archives = [self._machine.share_archive(fill) for fill in (_interface, *fills)]
        ramdisk = "-".join(["/guest/initramfs-network", *(fill.__name__ for fill in fills)])
        self._machine.run(
            f"[ -e {ramdisk} ] || cat /guest/initramfs {' '.join(archives)} >{ramdisk}")
        vif = f"mac={self._mac(name)},script=/etc/xen/scripts/vif" + (rate and f",rate={rate}")
        return self._machine.create_guest(name, ramdisk=ramdisk, vif=[vif], **settings)

    def connect(self, guest: Guest) -> Guest:
        """Wait for it to boot, and give it its addresses."""
        guest.wait_for_boot()
        guest.run(f"set -e; {load_modules('interface')}; {self._raise(guest.name, 'eth0')}")
        return guest

    def forward(self, port: int, name: str, to_port: int) -> None:
        """Pass TCP to dom0's `port` on to a guest, with both addresses and both ports changed."""
        if not self._has_nat:
            self._machine.install(_nat)
            self._machine.run(f"{load_modules('nat')}; echo 1 >/proc/sys/net/ipv4/ip_forward")
            self._has_nat = True
        self._machine.run(f"""nft 'table ip lab {{
            chain arriving {{
                type nat hook prerouting priority dstnat
                ip daddr {self.ipv4('dom0')} tcp dport {port} dnat to {self.ipv4(name)}:{to_port}
            }}
            chain leaving {{
                type nat hook postrouting priority srcnat
                ip daddr {self.ipv4(name)} tcp dport {to_port} masquerade random
            }}
        }}'""")
