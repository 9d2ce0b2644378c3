<?xml version="1.0" encoding="UTF-8"?>
<events version="1" align="packed" doc="The real-time scheduler, RTDS.">

  <event name="sched.rtds.tickle" id="0x22801" doc="A CPU is being told to run its scheduler.">
    <field name="cpu" type="u16"/>
    <pad bytes="2"/>
  </event>

  <!--
    Before 4.7 the domain comes before the vCPU, at the same length. Where a capture may be from
    either side of that change and is known to be old, both are left out.
  -->
  <event name="sched.rtds.runq_pick" id="0x22802"
         doc="This waiting vCPU is the most urgent that may run here.">
    <layout before="4.7">
      <field name="domain" type="domid"/>
      <field name="vcpu" type="u16"/>
      <field name="deadline" type="s64" unit="ns"/>
      <field name="budget" type="s64" unit="ns"/>
    </layout>
    <layout since="4.7">
      <field name="vcpu" type="u16"/>
      <field name="domain" type="domid"/>
      <field name="deadline" type="s64" unit="ns"/>
      <field name="budget" type="s64" unit="ns"/>
    </layout>
    <layout before="4.8">
      <pad bytes="4"/>
      <field name="deadline" type="s64" unit="ns"/>
      <field name="budget" type="s64" unit="ns"/>
    </layout>
    <layout>
      <field name="vcpu" type="u16"/>
      <field name="domain" type="domid"/>
      <field name="deadline" type="s64" unit="ns" doc="Counted from Xen's start."/>
      <field name="budget" type="s64" unit="ns"/>
    </layout>
    <layout doc="Before Xen 4.7, when none was found."/>
  </event>

  <event name="sched.rtds.budget_burn" id="0x22803"
         doc="A vCPU was charged for the time that it ran.">
    <layout>
      <field name="vcpu" type="u16"/>
      <field name="domain" type="domid"/>
      <field name="budget" type="s64" unit="ns" doc="What is left."/>
      <field name="delta" type="s32" unit="ns" doc="The time charged."/>
      <field name="priority_level" type="u32"
             doc="Extra budgets had in this period. Lower levels run first."/>
      <field name="extratime" type="bool" doc="It may use spare time beyond its budget."/>
      <pad bytes="3"/>
    </layout>
    <layout before="4.7">
      <field name="domain" type="domid"/>
      <field name="vcpu" type="u16"/>
      <field name="budget" type="s64" unit="ns"/>
      <field name="delta" type="s32" unit="ns"/>
    </layout>
    <layout since="4.7">
      <field name="vcpu" type="u16"/>
      <field name="domain" type="domid"/>
      <field name="budget" type="s64" unit="ns"/>
      <field name="delta" type="s32" unit="ns"/>
    </layout>
    <layout>
      <pad bytes="4"/>
      <field name="budget" type="s64" unit="ns"/>
      <field name="delta" type="s32" unit="ns"/>
    </layout>
  </event>

  <event name="sched.rtds.budget_replenish" id="0x22804"
         doc="A vCPU began a new period, with a full budget.">
    <layout>
      <field name="vcpu" type="u16"/>
      <field name="domain" type="domid"/>
      <field name="priority_level" type="u32"
             doc="Extra budgets had in this period. Lower levels run first."/>
      <field name="deadline" type="s64" unit="ns" doc="Counted from Xen's start."/>
      <field name="budget" type="s64" unit="ns"/>
    </layout>
    <layout before="4.7">
      <field name="domain" type="domid"/>
      <field name="vcpu" type="u16"/>
      <field name="deadline" type="s64" unit="ns"/>
      <field name="budget" type="s64" unit="ns"/>
    </layout>
    <layout since="4.7">
      <field name="vcpu" type="u16"/>
      <field name="domain" type="domid"/>
      <field name="deadline" type="s64" unit="ns"/>
      <field name="budget" type="s64" unit="ns"/>
    </layout>
    <layout>
      <pad bytes="4"/>
      <field name="deadline" type="s64" unit="ns"/>
      <field name="budget" type="s64" unit="ns"/>
    </layout>
  </event>

  <event name="sched.rtds.tasklet" id="0x22805"
         doc="The idle vCPU is chosen, so that a tasklet can run.">
    <layout/>
    <layout doc="Before Xen 4.7 it is logged for every vCPU that is chosen.">
      <field name="domain" type="domid"/>
      <field name="vcpu" type="u16"/>
      <field name="deadline" type="s64" unit="ns"/>
      <field name="budget" type="s64" unit="ns"/>
    </layout>
  </event>

  <event name="sched.rtds.schedule" id="0x22806"
         doc="The scheduler is about to choose what runs on a CPU.">
    <field name="cpu" type="u16"/>
    <field name="tasklet" type="bool" doc="A tasklet is waiting."/>
    <field name="tickled" type="u4" show="bool"/>
    <field name="idle" type="u4" show="bool" doc="The CPU was idle."/>
  </event>

</events>
