"""This machine's systemd as process 1 of a namespace in the lab's dom0, without its units."""

import shlex
from pathlib import Path

from xenlab.image import Initramfs

TARGETS = ["default", "sysinit", "basic", "shutdown", "multi-user"]
LOG = "/run/units.log"
START = """
    mount -t cgroup2 cgroup2 /sys/fs/cgroup
    container=lab setsid unshare -pfm --mount-proc /usr/bin/systemd --unit default.target \\
        </dev/null >/run/systemd.log 2>&1 &
    until [ -S /run/systemd/private ] || ! kill -0 $!; do sleep 0.2; done
    cat /proc/$!/task/$!/children || cat /run/systemd.log >&2"""


class Systemd:
    def __init__(self, host):
        self._host = host
        archive = Initramfs()
        archive.add_programs({"systemd": Path("/lib/systemd/systemd"),
                              "systemctl": Path("/bin/systemctl")})
        for name in TARGETS:
            archive.add(f"/etc/systemd/system/{name}.target", b"[Unit]\nDefaultDependencies=no\n")
        # There is no journal.
        archive.add("/etc/systemd/system/service.d/log.conf",
                    f"[Service]\nStandardOutput=append:{LOG}\n".encode())
        archive.add("/etc/os-release", b"ID=lab\n")
        (host.share / "systemd.cpio").write_bytes(archive.pack())
        host.run("cd / && cpio -id </share/systemd.cpio")
        self._pid = int(host.run(START).out)

    def run(self, command, **options):
        """Among its processes, since sessions know each other by their ids."""
        return self._host.run(
            f"nsenter -t {self._pid} -p -m -w/tmp sh -ec {shlex.quote(command)}", **options)

    def show(self, unit, name):
        return self.run(f"systemctl show --value -p {name} {unit}").out.strip()

    @property
    def log(self):
        return self._host.run(f"cat {LOG}").out
