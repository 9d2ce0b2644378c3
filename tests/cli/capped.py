"""Running a program with its time and memory capped."""

import resource
from pathlib import Path

from programs import BUILD, Run

MIB = 1 << 20
# ASan reserves terabytes, and is several times slower.
IS_SANITIZED = b"__asan_init" in Path(BUILD / "xentrail").read_bytes()


def caps(cpu_s: int, memory_mib: int):
    """For `preexec_fn`. The time is the CPU's, which a busy machine does not stretch."""
    def apply() -> None:
        seconds = cpu_s * (10 if IS_SANITIZED else 1)
        resource.setrlimit(resource.RLIMIT_CPU, (seconds, seconds))
        if not IS_SANITIZED:
            resource.setrlimit(resource.RLIMIT_DATA, (memory_mib * MIB, memory_mib * MIB))
    return apply


def capped(program: str, *arguments, cpu_s: int = 2, memory_mib: int = 128, **settings) -> Run:
    return Run(program, *arguments, preexec_fn=caps(cpu_s, memory_mib), **settings)
