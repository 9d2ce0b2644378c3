"""`xentrail why` on guests whose time goes on VM exits."""

import contextlib

from causes import on_both_schedulers, pin, record, says, why
from puppet import Puppet

pytestmark = on_both_schedulers

# Xen emulates all 64 reads in one exit. A cheap exit, such as CPUID's, takes less time than the
# emulator's own switch to the guest and back, which counts as the guest's.
READ_APIC_FOREVER = """
1:  mov $0xfee00000, %esi
    mov $copy, %edi
    mov $64, %ecx
    rep movsl
    jmp 1b

    .data
copy: .fill 64, 4
"""
# Each vCPU works a while, and then spins until the other has done as many rounds.
LOCKSTEP = """
    mov $second, %edx
    hypercall 24, 0, 1      /* VCPUOP_initialise */
    hypercall 24, 1, 1      /* VCPUOP_up */
    mov $rounds, %esi
    mov $rounds + 4, %edi
round:
    mov $200000, %ecx
1:  loop 1b
    incl (%esi)
    mov (%esi), %eax
2:  cmp %eax, (%edi)
    jae round
    {while_waiting}
    jmp 2b

    .data
rounds: .long 0, 0
second: /* struct vcpu_hvm_context, for 32 bits */
    .long 0, 0
    .long 0, 0, 0, 0, 0, 0, rounds + 4, rounds, round, 2    /* eax to edi, eip, eflags */
    .long 1, 0, 0, 0, 0, 0                                  /* cr0, cr3, cr4, efer */
    .long 0, 0, 0, 0, 0, -1, -1, -1, -1, 0x67               /* bases and limits of segments */
    .word 0xc9b, 0xc93, 0xc93, 0xc93, 0x8b, 0, 0, 0         /* their attributes */
"""


@contextlib.contextmanager
def running(host, script, **settings):
    guest = Puppet(host, script, **settings)
    try:
        host.run(f"xl unpause {guest.domid}")
        yield guest
    finally:
        host.run(f"xl destroy {guest.domid}")


def test_a_storm_of_exits(host, victim, other):
    pin(host, dom0=0, victim=0, other=0)
    with running(host, READ_APIC_FOREVER, cpus="1") as guest:
        full = record(host, "in-xen", seconds=1)
    answer = why(full, guest.domid)
    assert answer["verdict"] == "in-xen" and says(answer, "(?i)npf|mmio|0xfee00")


def test_a_vcpu_that_is_preempted_while_the_other_spins(host, victim, other):
    """Without PAUSE nothing shows that a vCPU spins, and the guest has only waited for a CPU."""
    pin(host, dom0=0, victim=0, other=0)
    traces = {}
    for instruction in "pause", "nop":
        script = LOCKSTEP.format(while_waiting=instruction)
        with running(host, script, vcpus=2, cpus=["0", "1"]) as guest:
            other.load("spin")
            traces[instruction] = record(host, f"lock-holder-{instruction}", seconds=1), guest.domid
            other.load()
    assert why(*traces["pause"])["verdict"] == "lock-holder"
    assert why(*traces["nop"])["verdict"] == "host-full"
