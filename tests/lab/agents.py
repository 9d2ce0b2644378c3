"""Starting and ending the agent of a lab domain, which is a Guest, or the Machine for dom0."""

from collections.abc import Iterator
from contextlib import contextmanager

from xenlab.guest import Guest
from xenlab.machine import Machine

LOG = "/run/agent.log"
PID_FILE = "/run/agent.pid"
READY = "/run/agent.ready"


def start_agent(domain: Guest | Machine, command: str = "xentrail-agent") -> int:
    """Returns its process id once home can call. It outlives the scenario, and writes to LOG."""
    # If the agent fails, the shell around it opens the pipe, so that nobody waits for ever.
    started = domain.run(
        f"rm -f {READY}; mkfifo {READY}; "
        f"setsid sh -c '{command} --ready-file {READY} || echo 1<>{READY}' "
        f"</dev/null >>{LOG} 2>&1 & "
        f'read pid <{READY}; [ "$pid" ] || {{ cat {LOG} >&2; exit 1; }}; '
        f"echo $pid >{PID_FILE}; echo $pid")
    return int(started.out)


def stop_agent(domain: Guest | Machine, signal: str = "TERM") -> None:
    """Signal the agent's main process alone, and wait until all its processes have gone."""
    domain.run(f"kill -{signal} $(cat {PID_FILE}); lab-unlocked /run/xentrail-agent.lock")


@contextmanager
def without_vchan(guest: Guest, command: str = "xentrail-agent") -> Iterator[Guest]:
    """Meanwhile the guest cannot grant pages. Its agent holds the module, so is started again."""
    stop_agent(guest)
    guest.run("until rmmod xen_gntalloc; do sleep 0.3; done")
    try:
        start_agent(guest, command)
        yield guest
    finally:
        stop_agent(guest)
        guest.run("insmod /modules/xen-gntalloc.ko")
        start_agent(guest, command)
