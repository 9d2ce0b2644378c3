"""One boot of Xen under QEMU."""

import fcntl
import json
import shlex
import shutil
import socket
import subprocess
from pathlib import Path
from typing import TextIO

from . import image, parts
from .errors import LabError
from .guest import Guest
from .jobs import DEFAULT_TIMEOUT, Job, Jobs, Result
from .paths import LOGS

# dom0 crashes with SMAP, SMEP, LA57 or protection keys, and a PVH guest with RDTSCP.
EMULATED_CPU = "max,-smap,-smep,-la57,-pku,-pks,-rdtscp"
# With XSAVE the emulator sometimes corrupts vector registers.
XEN_OPTIONS = "console=com1 com1=115200 dom0_mem=1536M,max:1536M spec-ctrl=no xsave=0"
BOOT_TIMEOUT = 180.0
# A PVH dom0 needs one. Its addresses are not the machine's, so its devices must go through it.
# With the default of 39 address bits, Xen fails to give it any device.
IOMMU = ["-machine", "q35,kernel-irqchip=split", "-device", "intel-iommu,intremap=off,aw-bits=48"]
BEHIND_IOMMU = "pci,disable-legacy=on,iommu_platform=on"
# Nothing can leave by it. Only a port of this machine's loopback leads in, to dom0's port 22.
SSH_CARD = ["-netdev", "user,id=ssh,restrict=on,ipv6=off,hostfwd=tcp:127.0.0.1:0-:22",
            "-device", "virtio-net-pci,netdev=ssh,romfile="]
# A second card leads to one other machine, and nowhere else.
WIRE_CARD = "virtio-net-pci,netdev=wire,romfile=,mac=52:54:00:00:01:{:02x}"


class Machine:
    """Use it in a `with`. Its logs stay in build/lab/logs/NAME until that name boots again."""

    def __init__(self, name: str, xen: str = "4.17", cpus: int = 2, xen_options: str = "",
                 cpu_options: str = "", memory_mb: int = 3584, has_ssh: bool = False,
                 wired_to: "Machine | None" = None, threads_per_core: int = 1,
                 has_numa: bool = False, overlay: image.Filler | None = None):
        """What `overlay` adds replaces dom0's own files, before its daemons start."""
        self.logs = LOGS / name
        self.share = self.logs / "share"
        self.cpus = cpus
        self.created: list[Guest] = []
        self._threads_per_core = threads_per_core
        self._has_numa = has_numa
        self._xen = xen
        self._xen_options = xen_options
        self._cpu_options = cpu_options
        self._memory_mb = memory_mb
        self._has_ssh = has_ssh
        self._overlay = overlay
        self._station = 2 if wired_to else 1
        self._wire: list[socket.socket] = []
        if wired_to:
            self._wire = [wired_to._wire[1].dup()]
        elif has_ssh:
            self._wire = list(socket.socketpair())

    def _link(self, files: dict[str, Path]) -> None:
        # Multiboot splits its module list at spaces and commas, so the names are links in cwd.
        for name, target in files.items():
            (self.logs / name).symlink_to(target)

    def _board(self) -> tuple[list[str], str]:
        """The emulator with what it boots, and the end of a virtio device's name there."""
        self._link({"xen": parts.hypervisor(self._xen), "vmlinux": parts.kernel() / "vmlinux",
                    "initramfs": image.dom0_image()})
        has_iommu = "dom0=pvh" in self._xen_options
        return [
            "qemu-system-x86_64", *(IOMMU if has_iommu else []),
            "-cpu", EMULATED_CPU + self._cpu_options,
            "-kernel", "xen", "-append", f"{XEN_OPTIONS} {self._xen_options}",
            "-initrd", "vmlinux console=hvc0 quiet mitigations=off,initramfs",
        ], BEHIND_IOMMU if has_iommu else "pci"

    def _numa_options(self) -> list[str]:
        """Each CPU is a node, with an equal part of the memory."""
        return [word for node in range(self.cpus if self._has_numa else 0) for word in (
            "-object", f"memory-backend-ram,id=ram{node},size={self._memory_mb // self.cpus}M",
            "-numa", f"node,nodeid={node},cpus={node},memdev=ram{node}")]

    def _qemu_command(self, port_fd: int, monitor_fd: int) -> list[str]:
        board, bus = self._board()
        return [
            *board, "-nodefaults", "-display", "none", "-no-reboot", "-accel", "tcg,thread=multi",
            "-smp", f"{self.cpus},threads={self._threads_per_core}", "-m", str(self._memory_mb),
            *self._numa_options(),
            "-chardev", "socket,id=console,path=console,server=on,wait=off,logfile=console.log",
            "-serial", "chardev:console",
            "-fsdev", "local,id=share,path=share,security_model=none",
            "-device", f"virtio-9p-{bus},fsdev=share,mount_tag=share",
            "-chardev", f"socket,id=jobs,fd={port_fd}",
            "-device", f"virtio-serial-{bus}", "-device", "virtserialport,chardev=jobs",
            "-chardev", f"socket,id=monitor,fd={monitor_fd}", "-mon", "monitor,mode=control",
            *(SSH_CARD if self._has_ssh else []),
            *(["-netdev", f"socket,id=wire,fd={self._wire[0].fileno()}",
               "-device", WIRE_CARD.format(self._station)] if self._wire else []),
        ]

    def _claim_logs(self) -> None:
        LOGS.mkdir(parents=True, exist_ok=True)
        self._claim = open(self.logs.with_name(f".{self.logs.name}.lock"), "wb")
        try:
            fcntl.flock(self._claim, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            self._claim.close()
            raise LabError(f"another run is using {self.logs}; wait for it to end") from None

    def __enter__(self) -> "Machine":
        self._claim_logs()
        shutil.rmtree(self.logs, ignore_errors=True)
        (self.share / "jobs").mkdir(parents=True)
        if self._overlay:
            (self.share / "overlay.cpio").write_bytes(image.packed(self._overlay))
        self._port, theirs = socket.socketpair()
        self._monitor, their_monitor = socket.socketpair()
        self._replies: TextIO | None = None
        with theirs, their_monitor, open(self.logs / "qemu.log", "wb") as log:
            # The emulator must not outlive us, however we end.
            fds = theirs.fileno(), their_monitor.fileno()
            command = ["setpriv", "--pdeathsig", "KILL", *self._qemu_command(*fds)]
            self._qemu = subprocess.Popen(
                command, cwd=self.logs, stdin=subprocess.DEVNULL, stdout=log, stderr=log,
                pass_fds=[*fds, *(end.fileno() for end in self._wire[:1])], start_new_session=True)
        self.jobs = Jobs(self._port, self.share / "jobs")
        try:
            self.jobs.wait_until(lambda: self.jobs.ready, "dom0 to boot", BOOT_TIMEOUT)
        except LabError as error:
            self._power_off()
            raise LabError(f"{error}; the logs are in {self.logs}") from None
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind is not None and issubclass(kind, Exception):
            self.save_logs("failure")
        self._power_off()

    def _power_off(self) -> None:
        self._qemu.kill()
        self._qemu.wait()
        self._port.close()
        if self._replies:
            self._replies.close()
        self._monitor.close()
        for end in self._wire:
            end.close()
        self._claim.close()

    def start(self, command: str) -> Job:
        """Start a shell command in dom0, in /tmp."""
        return self.jobs.start(command)

    def run(self, command: str, check: bool = True, timeout: float = DEFAULT_TIMEOUT) -> Result:
        result = self.start(command).wait(timeout)
        return result.checked() if check else result

    def qmp(self, command: str, **arguments: object) -> object:
        """Have the emulator itself do something, which works when Xen is dead too."""
        if not self._replies:
            self._monitor.settimeout(BOOT_TIMEOUT)
            self._replies = self._monitor.makefile()
            self.qmp("qmp_capabilities")
        self._monitor.sendall(json.dumps({"execute": command, "arguments": arguments}).encode())
        for reply in map(json.loads, self._replies):
            if "error" in reply:
                raise LabError(f"the emulator refused {command}: {reply['error']['desc']}")
            if "return" in reply:
                return reply["return"]
        raise LabError("the emulator has stopped; see qemu.log")

    def fetch(self, name: str, new_name: str = "") -> Path:
        """Copy a file out of dom0."""
        copy = self.share / (new_name or Path(name).name)
        # cp would write a page at a time, and beside busy guests each write waits for a CPU.
        self.run(f"dd bs=1M if={shlex.quote(name)} of=/share/{shlex.quote(copy.name)}")
        return copy

    def share_archive(self, fill: image.Filler) -> str:
        """Where dom0 finds an archive of what `fill` adds."""
        name = f"{fill.__name__.lstrip('_')}.cpio"
        (self.share / name).write_bytes(image.packed(fill))
        return f"/share/{name}"

    def install(self, fill: image.Filler) -> None:
        """Give dom0 what `fill` adds to an archive."""
        # Without -u it keeps the libraries that dom0 has, and is using.
        self.run(f"cd / && cpio -id <{self.share_archive(fill)}")

    def create_guest(self, name: str, **settings: object) -> Guest:
        """Start a guest without waiting for it, so that several can boot at once."""
        self.created.append(Guest(self, name, settings))
        return self.created[-1]

    def save_logs(self, label: str) -> Path:
        """Copy out what only dom0 has: the guests' consoles, the toolstack's logs and /tmp."""
        folder = shlex.quote(f"/share/{label}")
        try:
            self.run(f"mkdir -p {folder}; cd {folder}; xl list >domains; xl dmesg >xen.log; "
                     "dmesg >dom0.log; ps >processes; cp -r /var/log/xen toolstack; "
                     "find /tmp -maxdepth 1 -type f -exec cp {} . ';'", check=False, timeout=30)
        except (LabError, OSError):
            pass  # A dead machine still leaves console.log and its jobs' output.
        return self.logs
