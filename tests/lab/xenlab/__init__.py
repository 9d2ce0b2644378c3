"""Real Xen, with dom0 and guests, under QEMU. docs/lab.md shows how to write a scenario."""

from .disk import Disk
from .errors import LabError
from .guest import Guest
from .jobs import Job, Result
from .machine import Machine
from .network import Network
from .paths import BUILD
from .ssh import Sshd

__all__ = ["BUILD", "Disk", "Guest", "Job", "LabError", "Machine", "Network", "Result", "Sshd"]
