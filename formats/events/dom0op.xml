<?xml version="1.0" encoding="UTF-8"?>
<events version="1" align="packed"
        doc="Domains that come and go; with xen-patches, also their pauses, waits and hypercalls.">

  <event name="dom0op.domain_create" id="0x41001" doc="Xen has begun to create a domain.">
    <field name="domain" type="domid32"/>
  </event>

  <event name="dom0op.domain_destroy" id="0x41002"
         doc="The last reference to a domain is gone, and Xen is freeing it.">
    <field name="domain" type="domid32"/>
  </event>

  <event name="dom0op.pause" id="0x42001"
         doc="A domain is being paused, by a toolstack or by Xen itself. Needs xen-patches.">
    <field name="domain" type="domid"/>
    <field name="by_domain" type="domid" doc="Whichever was running."/>
    <field name="count" type="u32" doc="How many pauses now hold it."/>
  </event>

  <event name="dom0op.unpause" id="0x42002"
         doc="One pause of a domain has ended. Needs xen-patches.">
    <field name="domain" type="domid"/>
    <field name="by_domain" type="domid" doc="Whichever was running."/>
    <field name="count" type="u32" doc="How many pauses still hold it."/>
  </event>

  <event name="dom0op.shutdown" id="0x42003"
         doc="A domain is being shut down, whoever caused it. Needs xen-patches.">
    <field name="domain" type="domid"/>
    <field name="by_domain" type="domid" doc="Whichever was running."/>
    <field name="reason" type="shutdown_reason"/>
  </event>

  <event name="dom0op.crash" id="0x42004"
         doc="Xen is crashing a domain. A dom0op.shutdown follows. Needs xen-patches.">
    <field name="domain" type="domid"/>
    <field name="by_domain" type="domid" doc="Whichever was running."/>
  </event>

  <enum name="ioreq_type" type="u8" doc="What a device model is asked to do.">
    <value name="pio" value="0"/>
    <value name="mmio" value="1"/>
    <value name="pci_config" value="2"/>
    <value name="time_offset" value="7"/>
    <value name="invalidate" value="8"/>
  </enum>

  <event name="dom0op.ioreq_begin" id="0x44001"
         doc="A vCPU begins to wait for a device model. Needs xen-patches.">
    <field name="vcpu" type="u16"/>
    <field name="domain" type="domid"/>
    <field name="emulator_domain" type="domid"/>
    <field name="type" type="ioreq_type"/>
    <field name="is_read" type="bool"/>
    <field name="size" type="u32" unit="bytes"/>
    <field name="address" type="address64"/>
  </event>

  <event name="dom0op.ioreq_end" id="0x44002"
         doc="A vCPU's wait for a device model is over. Needs xen-patches.">
    <field name="vcpu" type="u16"/>
    <field name="domain" type="domid"/>
  </event>

  <event name="dom0op.hypercall_entry" id="0x48001"
         doc="A PV or HVM guest enters a hypercall, or goes on with one that was preempted. Needs
              xen-patches.">
    <field name="vcpu" type="u16"/>
    <field name="domain" type="domid"/>
    <field name="op" type="hypercall"/>
    <field name="arg" type="hex32" doc="The low half of the first argument, often a command."/>
  </event>

  <event name="dom0op.hypercall_return" id="0x48002"
         doc="A hypercall returns. One that blocks returns at once, and the vCPU sleeps
              afterwards. Needs xen-patches.">
    <field name="vcpu" type="u16"/>
    <field name="domain" type="domid"/>
    <field name="op" type="hypercall"/>
    <field name="is_preempted" type="bool32" doc="It will be entered again."/>
    <field name="result" type="s64"/>
  </event>

</events>
