<?xml version="1.0" encoding="UTF-8"?>
<events version="1" align="packed" doc="The credit scheduler.">

  <!-- In 4.1 and 4.2 these ids are credit2's, and three of its records have the same lengths. -->
  <event name="sched.credit.tasklet" id="0x22001"
         doc="The idle vCPU is chosen, so that a tasklet can run."/>

  <event name="sched.credit.account_start" id="0x22002" doc="A vCPU began to earn credit.">
    <field name="domain" type="domid32"/>
    <field name="vcpu" type="u32"/>
    <field name="active_vcpus" type="u32" doc="How many of the domain's do now."/>
  </event>

  <event name="sched.credit.account_stop" id="0x22003" doc="A vCPU ceased to earn credit.">
    <layout before="4.3">
      <sequence name="credit2_words" type="hex32" length="*"/>
    </layout>
    <layout>
      <field name="domain" type="domid32"/>
      <field name="vcpu" type="u32"/>
      <field name="active_vcpus" type="u32" doc="How many of the domain's do now."/>
    </layout>
  </event>

  <event name="sched.credit.stolen_vcpu" id="0x22004"
         doc="This CPU took a waiting vCPU from another.">
    <field name="peer_cpu" type="u32"/>
    <field name="domain" type="domid32"/>
    <field name="vcpu" type="u32"/>
  </event>

  <event name="sched.credit.picked_cpu" id="0x22005" doc="A CPU was chosen for a vCPU.">
    <field name="domain" type="domid32"/>
    <field name="vcpu" type="u32"/>
    <field name="cpu" type="u32"/>
  </event>

  <event name="sched.credit.tickle" id="0x22006" doc="A CPU is being told to run its scheduler.">
    <field name="cpu" type="u32"/>
  </event>

  <event name="sched.credit.boost_start" id="0x22007"
         doc="A waking vCPU was given the highest priority.">
    <field name="domain" type="domid32"/>
    <field name="vcpu" type="u32"/>
  </event>

  <event name="sched.credit.boost_end" id="0x22008" doc="A vCPU lost its boosted priority.">
    <field name="domain" type="domid32"/>
    <field name="vcpu" type="u32"/>
  </event>

  <event name="sched.credit.schedule" id="0x22009"
         doc="The scheduler is about to choose what runs on a CPU.">
    <field name="cpu" type="u16"/>
    <field name="tasklet" type="bool" doc="A tasklet is waiting."/>
    <field name="idle" type="bool" doc="The CPU was idle."/>
  </event>

  <event name="sched.credit.ratelimit" id="0x2200a"
         doc="The running vCPU keeps its CPU, as it has had less than the rate limit.">
    <layout before="4.3">
      <sequence name="credit2_words" type="hex32" length="*"/>
    </layout>
    <layout>
      <field name="vcpu" type="u16"/>
      <field name="domain" type="domid"/>
      <field name="ran" type="u32" unit="ns"/>
    </layout>
  </event>

  <event name="sched.credit.steal_check" id="0x2200b"
         doc="This CPU considered taking work from another.">
    <layout before="4.3">
      <sequence name="credit2_words" type="hex32" length="*"/>
    </layout>
    <layout>
      <field name="peer_cpu" type="u32"/>
      <field name="checked" type="bool32" doc="Its run queue was searched, and not passed over."/>
    </layout>
  </event>

</events>
