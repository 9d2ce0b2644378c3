<?xml version="1.0" encoding="UTF-8"?>
<events version="1" align="packed"
        doc="The host's power management and interrupts; with xen-patches, also event channels.">

  <event name="hw.pm.freq_change" id="0x801001" doc="A CPU's frequency was changed.">
    <field name="old" type="u32" unit="MHz"/>
    <field name="new" type="u32" unit="MHz"/>
  </event>

  <event name="hw.pm.idle_entry" id="0x801002" doc="The CPU is going to sleep.">
    <field name="c_state" type="u32"/>
    <field name="ticks" type="u32"
           doc="The low 32 bits of Xen's time in ns, or of the ACPI timer."/>
    <field name="expected" type="u32" unit="us" doc="Until the next timer."/>
    <field name="predicted" type="u32" unit="us" doc="How long the governor thinks it will sleep."/>
  </event>

  <event name="hw.pm.idle_exit" id="0x801003" doc="The CPU has woken.">
    <field name="c_state" type="u32"/>
    <field name="ticks" type="u32"
           doc="The low 32 bits of Xen's time in ns, or of the ACPI timer."/>
    <array name="vectors" type="u32" count="4"
           doc="The lowest pending interrupt vectors, then zeros."/>
  </event>

  <event name="hw.irq.move_cleanup_delay" id="0x802001"
         doc="An IRQ has moved, but its old vector is still pending and cannot be freed yet.">
    <field name="irq" type="s32"/>
    <field name="vector" type="u32"/>
    <field name="cpu" type="u32"/>
  </event>

  <event name="hw.irq.move_cleanup" id="0x802002"
         doc="An IRQ has moved, and its old vector on this CPU was freed.">
    <field name="irq" type="s32"/>
    <field name="vector" type="u32"/>
    <field name="cpu" type="u32"/>
  </event>

  <event name="hw.irq.bind_vector" id="0x802003" doc="An IRQ was bound to a given vector.">
    <field name="irq" type="u16"/>
    <field name="vector" type="u16"/>
    <array name="cpus" type="hex32" count="6" doc="A bitmap of the first 192 CPUs, lowest first."/>
  </event>

  <event name="hw.irq.clear_vector" id="0x802004" doc="An IRQ gave up its vector.">
    <field name="irq" type="u16"/>
    <field name="vector" type="u16"/>
    <array name="cpus" type="hex32" count="6" doc="A bitmap of the first 192 CPUs, lowest first."/>
  </event>

  <event name="hw.irq.move_finish" id="0x802005"
         doc="An IRQ was released in mid-move, and its old vector on one CPU was freed.">
    <field name="irq" type="s32"/>
    <field name="vector" type="u32"/>
    <field name="cpu" type="u32"/>
  </event>

  <event name="hw.irq.assign_vector" id="0x802006" doc="Xen chose a vector for an IRQ.">
    <field name="irq" type="u16"/>
    <field name="vector" type="u16"/>
    <array name="cpus" type="hex32" count="6" doc="A bitmap of the first 192 CPUs, lowest first."/>
  </event>

  <event name="hw.irq.unmapped_vector" id="0x802007"
         doc="An interrupt came on a vector that belongs to no IRQ.">
    <field name="vector" type="u32"/>
  </event>

  <event name="hw.irq.handled" id="0x802008" doc="An IRQ was handled, or passed to its guests.">
    <field name="irq" type="s32"/>
    <field name="start_cycles" type="u32" doc="The low 32 bits of the TSC before."/>
    <field name="end_cycles" type="u32" doc="The low 32 bits of the TSC after."/>
  </event>

  <event name="hw.irq.guest_pending" id="0x802040"
         doc="An interrupt has become pending for a vCPU. Needs Arm and xen-patches.">
    <field name="vcpu" type="u16"/>
    <field name="domain" type="domid"/>
    <field name="vector" type="u32" doc="The guest's number for it."/>
  </event>

  <enum name="softirq" doc="Work that Xen has put off, as x86 numbers it with xen-patches.">
    <value name="timer" value="0"/>
    <value name="rcu" value="1"/>
    <value name="sched_slave" value="2"/>
    <value name="schedule" value="3"/>
    <value name="new_tlbflush_clock" value="4"/>
    <value name="tasklet" value="5"/>
    <value name="trace" value="6"/>
    <value name="nmi" value="7"/>
    <value name="time_calibrate" value="8"/>
    <value name="vcpu_kick" value="9"/>
    <value name="machine_check" value="10"/>
    <value name="hvm_dpci" value="11"/>
  </enum>

  <event name="hw.softirq" id="0x804001" doc="A softirq is about to run. Needs xen-patches.">
    <field name="softirq" type="softirq"/>
  </event>

  <event name="hw.ipi" id="0x804002" doc="The CPU is interrupting others. Needs xen-patches.">
    <field name="vector" type="hex32" doc="0x400 is an NMI."/>
    <field name="cpu_count" type="u32"/>
    <field name="first_cpu" type="u32"/>
  </event>

  <event name="hw.nmi" id="0x804003"
         doc="The CPU has taken NMIs. The record is written later, from a softirq. Needs
              xen-patches.">
    <field name="count" type="u32"/>
    <field name="first_tsc" type="u64" show="tsc" doc="When the first came."/>
    <field name="rip" type="address64" doc="What the first interrupted."/>
  </event>

  <event name="hw.evtchn_send" id="0x808001"
         doc="A vCPU signals an event channel to another domain, or within its own. Needs
              xen-patches.">
    <field name="vcpu" type="u16"/>
    <field name="domain" type="domid"/>
    <field name="port" type="u32"/>
    <field name="target_vcpu" type="u16"/>
    <field name="target_domain" type="domid"/>
    <field name="target_port" type="u32"/>
  </event>

  <enum name="evtchn_kind" type="u16" doc="What an event channel is bound to.">
    <value name="interdomain" value="3"/>
    <value name="pirq" value="4"/>
    <value name="virq" value="5"/>
    <value name="ipi" value="6"/>
  </enum>

  <event name="hw.evtchn_deliver" id="0x808002"
         doc="A vCPU's port is set pending, whatever the cause. Binding a channel does so once.
              Needs xen-patches.">
    <field name="vcpu" type="u16"/>
    <field name="domain" type="domid"/>
    <field name="port" type="u32"/>
    <field name="source_domain" type="domid" doc="32754 is Xen itself."/>
    <field name="kind" type="evtchn_kind"/>
    <field name="source" type="u32" doc="The sender's port, or the VIRQ or PIRQ."/>
  </event>

</events>
