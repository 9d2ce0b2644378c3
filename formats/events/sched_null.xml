<?xml version="1.0" encoding="UTF-8"?>
<events version="1" align="packed"
        doc="The null scheduler, which gives each vCPU a CPU of its own.">

  <enum name="optional_vcpu" type="u16" doc="A vCPU, or none.">
    <value name="none" value="0xffff"/>
  </enum>

  <event name="sched.null.picked_cpu" id="0x22a01" doc="A CPU was chosen for a vCPU.">
    <field name="vcpu" type="u16"/>
    <field name="domain" type="domid"/>
    <field name="cpu" type="u32"/>
  </event>

  <event name="sched.null.assign" id="0x22a02" doc="A vCPU was given a CPU.">
    <field name="vcpu" type="u16"/>
    <field name="domain" type="domid"/>
    <field name="cpu" type="u32"/>
  </event>

  <event name="sched.null.deassign" id="0x22a03" doc="A vCPU gave up its CPU.">
    <field name="vcpu" type="u16"/>
    <field name="domain" type="domid"/>
    <field name="cpu" type="u32"/>
  </event>

  <event name="sched.null.migrate" id="0x22a04" doc="A vCPU is moving to another CPU.">
    <field name="vcpu" type="u16"/>
    <field name="domain" type="domid"/>
    <field name="old_cpu" type="u16"/>
    <field name="new_cpu" type="u16"/>
  </event>

  <event name="sched.null.schedule" id="0x22a05"
         doc="The scheduler is about to choose what runs on a CPU.">
    <field name="tasklet" type="u16" show="bool" doc="A tasklet is waiting."/>
    <field name="cpu" type="u16"/>
    <field name="vcpu" type="optional_vcpu" doc="The one that has this CPU."/>
    <union tag="vcpu">
      <case value="none">
        <pad bytes="2"/>
      </case>
      <default>
        <field name="domain" type="domid"/>
      </default>
    </union>
  </event>

  <event name="sched.null.tasklet" id="0x22a06"
         doc="The idle vCPU is chosen, so that a tasklet can run."/>

</events>
