"""Debian's sshd in the dom0 of a Machine that `has_ssh`, and a configuration that reaches it."""

import contextlib
import re
import socket
import subprocess
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import urlsplit

from . import parts
from .debian import output_of
from .errors import LabError
from .image import Initramfs
from .machine import Machine

SERVER_SETTINGS = b"""HostKey /etc/ssh/host_key
AuthorizedKeysFile /etc/ssh/authorized_keys
StrictModes no
"""
# xentrail loads these only for the commands that need them.
LIBRARIES = ["libmicrohttpd.so.12", "libxml2.so.2"]


class Sshd:
    def __init__(self, machine: Machine, name: str):
        self.name = name
        self.config = machine.logs / "ssh_config"
        key = machine.logs / "key"
        output_of("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key)
        (machine.share / "sshd.cpio").write_bytes(self._pack(key))
        machine.run(f"""set -e; cd /; cpio -id </share/sshd.cpio; hostname {name}
            for module in $(cat /modules/card.list); do insmod /modules/$module || true; done
            ip link set lo up; ip link set eth0 up; ip address add 10.0.2.15/24 dev eth0
            echo sshd:x:100:100::/run/sshd:/bin/false >>/etc/passwd
            mkdir -p /run/sshd /var/tmp
            chmod 600 /etc/ssh/host_key; /usr/bin/sshd -E /run/sshd.log""")

        forwarded = re.search(r"HOST_FORWARD.* 127\.0\.0\.1 +(\d+)", str(
            machine.qmp("human-monitor-command", **{"command-line": "info usernet"})))
        if not forwarded:
            raise LabError("the emulator forwards no port; give the Machine has_ssh")
        known = machine.logs / "known_hosts"
        known.write_text(f"{name} {key.with_suffix('.pub').read_text()}")
        self.config.write_text(
            f"Host {name}\nHostName 127.0.0.1\nPort {forwarded[1]}\nUser root\n"
            f"IdentityFile {key}\nIdentitiesOnly yes\nHostKeyAlias {name}\n"
            f"UserKnownHostsFile {known}\nKexAlgorithms curve25519-sha256\nBatchMode yes\n")

    @contextlib.contextmanager
    def tunnel_to(self, address: str) -> Iterator[str]:
        """The address here of a page in dom0. Its port is another than there."""
        with socket.create_server(("127.0.0.1", 0)) as spare:
            port = spare.getsockname()[1]
        url = urlsplit(address)
        with subprocess.Popen(["ssh", "-F", self.config, "-L", f"127.0.0.1:{port}:{url.netloc}",
                               "-o", "ExitOnForwardFailure=yes", self.name, "echo up; cat"],
                              stdin=subprocess.PIPE, stdout=subprocess.PIPE) as ssh:
            try:
                if not ssh.stdout or ssh.stdout.readline() != b"up\n":
                    raise LabError(f"ssh opened no tunnel to {address}")
                yield f"http://localhost:{port}{url.path}"
            finally:
                ssh.terminate()

    @staticmethod
    def _pack(key: Path) -> bytes:
        archive = Initramfs()
        archive.add_modules("card", ["virtio_net"])
        archive.add_programs({"sshd": parts.sshd() / "usr/sbin/sshd"}, parts.sshd())
        for library in (Path("/usr/lib/x86_64-linux-gnu") / name for name in LIBRARIES):
            archive.add_libraries([library])
            archive.add(str(library), library.read_bytes())
        archive.add("/etc/ssh/sshd_config", SERVER_SETTINGS)
        archive.add("/etc/ssh/host_key", key.read_bytes())
        archive.add("/etc/ssh/authorized_keys", key.with_suffix(".pub").read_bytes())
        return archive.pack()
