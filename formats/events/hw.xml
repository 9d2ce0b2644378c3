<?xml version="1.0" encoding="UTF-8"?>
<events version="1" align="packed" doc="The host's power management and interrupts.">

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

</events>
