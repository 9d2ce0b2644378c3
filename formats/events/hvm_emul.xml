<?xml version="1.0" encoding="UTF-8"?>
<events version="1" align="packed"
        doc="The timers and interrupt controllers that Xen emulates. A timer's records may be
             written while another domain runs.">

  <enum name="optional_irq" doc="An input of an interrupt controller, or none.">
    <value name="none" value="0xffffffff"/>
  </enum>

  <event name="hvm.emul.hpet_start" id="0x84001" doc="A timer of the HPET was set.">
    <field name="timer" type="u32"/>
    <field name="irq" type="u32"/>
    <field name="delay" type="u64" unit="ns" doc="Until it first fires."/>
    <field name="period" type="u64" unit="ns" doc="It is 0 if it fires once."/>
  </event>

  <event name="hvm.emul.pit_start" id="0x84002" doc="Channel 0 of the PIT was set.">
    <field name="delay" type="u32" unit="ns" doc="Until it first fires."/>
    <field name="period" type="u32" unit="ns" doc="It is 0 if it fires once."/>
  </event>

  <event name="hvm.emul.rtc_start" id="0x84003"
         doc="The periodic interrupt of the real-time clock was set.">
    <field name="delay" type="u32" unit="ns" doc="Until it first fires."/>
    <field name="period" type="u32" unit="ns"/>
  </event>

  <event name="hvm.emul.lapic_start" id="0x84004" doc="The local APIC's timer was set.">
    <field name="delay" type="u64" unit="ns" doc="Until it first fires."/>
    <field name="period" type="u64" unit="ns" doc="It is 0 if it fires once."/>
    <field name="vector" type="u32"/>
  </event>

  <event name="hvm.emul.hpet_stop" id="0x84005" doc="A timer of the HPET was stopped.">
    <field name="timer" type="u32"/>
  </event>

  <event name="hvm.emul.pit_stop" id="0x84006" doc="Channel 0 of the PIT was stopped."/>

  <event name="hvm.emul.rtc_stop" id="0x84007"
         doc="The periodic interrupt of the real-time clock was stopped."/>

  <event name="hvm.emul.lapic_stop" id="0x84008" doc="The local APIC's timer was stopped."/>

  <event name="hvm.emul.pit_fire" id="0x84009" doc="The PIT's timer interrupt was delivered."/>

  <event name="hvm.emul.lapic_fire" id="0x8400a"
         doc="The local APIC's timer interrupt was delivered."/>

  <event name="hvm.emul.pic_output" id="0x8400b"
         doc="A PIC is working out whether to raise its output.">
    <field name="output" type="bool32" doc="Whether it was raised until now."/>
    <field name="master" type="bool32"/>
    <field name="irq" type="optional_irq" doc="The most urgent input that is waiting."/>
  </event>

  <event name="hvm.emul.pic_kick" id="0x8400c"
         doc="The master PIC raised its output, and Xen is alerting the vCPU that takes it.">
    <field name="irq" type="u32"/>
  </event>

  <event name="hvm.emul.pic_ack" id="0x8400d" doc="An interrupt was acknowledged at a PIC.">
    <field name="master" type="bool32"/>
    <field name="irq" type="u32"/>
  </event>

  <event name="hvm.emul.pic_raise" id="0x8400e" doc="An input of the PICs went high.">
    <field name="irq" type="u32"/>
  </event>

  <event name="hvm.emul.pic_lower" id="0x8400f" doc="An input of the PICs went low.">
    <field name="irq" type="u32"/>
  </event>

  <event name="hvm.emul.pic_pending" id="0x84010"
         doc="Xen is asking the PICs for an interrupt to deliver.">
    <field name="accepts" type="bool32" doc="The vCPU takes interrupts from the PICs."/>
    <field name="output" type="bool32" doc="The master has one."/>
  </event>

  <event name="hvm.emul.lapic_pic_check" id="0x84011"
         doc="Xen checked whether a local APIC lets the PICs' interrupts through.">
    <field name="is_target" type="bool32" doc="This vCPU is the one that they go to."/>
    <field name="accepts" type="bool32"/>
  </event>

</events>
