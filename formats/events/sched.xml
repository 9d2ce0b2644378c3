<?xml version="1.0" encoding="UTF-8"?>
<events version="1"
        doc="Scheduling, whatever the scheduler. In all sched events a vcpu is a scheduling unit,
             which is one vCPU unless Xen schedules whole cores or sockets. Only runstate,
             continue_running, sleep, wake, yield, block and the shutdowns always name true vCPUs.">

  <enum name="runstate" doc="What a vCPU is doing. A paused one is offline.">
    <value name="running" value="0"/>
    <value name="runnable" value="1"/>
    <value name="blocked" value="2"/>
    <value name="offline" value="3"/>
  </enum>

  <enum name="time_slice" unit="ns" doc="How long a vCPU may run.">
    <value name="unlimited" value="0xffffffff"/>
  </enum>

  <event name="sched.runstate" id="0x21001" id-mask="0x330"
         doc="A vCPU changed state. The record is on the CPU that made the change.">
    <field name="vcpu" type="u16"/>
    <field name="domain" type="domid"/>
    <field name="old" type="runstate" id-bits="8-9"/>
    <field name="new" type="runstate" id-bits="4-5"/>
  </event>

  <event name="sched.continue_running" id="0x21002"
         doc="The scheduler ran, and kept the same vCPU.">
    <field name="vcpu" type="u16"/>
    <field name="domain" type="domid"/>
  </event>

  <event name="sched.vcpu_state" id="0x23001" align="packed"
         doc="A vCPU's state, as tracing starts or on request. The record is on the CPU that
              asked. Needs xen-patches.">
    <field name="vcpu" type="u16"/>
    <field name="domain" type="domid"/>
    <field name="state" type="runstate" bits="16"/>
    <field name="processor" type="u16" doc="The physical CPU on which it runs, or is placed."/>
  </event>

  <event name="sched.vcpu_tsc" id="0x23002" align="packed"
         doc="Unless it is emulated, a vCPU's TSC is the host's times ratio, shifted right by
              fraction_bits, plus offset. Logged with its state, and on every change. Needs
              xen-patches.">
    <field name="vcpu" type="u16"/>
    <field name="domain" type="domid"/>
    <field name="is_emulated" type="bool"/>
    <field name="fraction_bits" type="u8"/>
    <pad bytes="2"/>
    <field name="rate" type="u32" unit="kHz" doc="Of the guest's TSC."/>
    <field name="offset" type="hex64"/>
    <field name="ratio" type="hex64"/>
  </event>

  <event name="sched.domain_add" doc="A domain was given to a scheduler.">
    <layout id="0x28001">
      <field name="domain" type="domid32"/>
    </layout>
    <layout id="0x2f001" doc="Xen 3.0 and 3.1.">
      <field name="domain" type="ulong" show="domain"/>
      <field name="vcpu" type="ulong"/>
      <field name="unused" type="three_longs" hidden="true"/>
    </layout>
    <layout id="0x28001 0x2f001" doc="Xen 3.2 to 4.6 add each vCPU.">
      <field name="domain" type="domid32"/>
      <field name="vcpu" type="u32"/>
    </layout>
  </event>

  <event name="sched.domain_remove" doc="A domain was taken from its scheduler.">
    <layout id="0x28002">
      <field name="domain" type="domid32"/>
    </layout>
    <layout id="0x2f002" doc="Xen 3.0 and 3.1.">
      <field name="domain" type="ulong" show="domain"/>
      <field name="vcpu" type="ulong"/>
      <field name="unused" type="three_longs" hidden="true"/>
    </layout>
  </event>

  <event name="sched.sleep"
         doc="A vCPU is being taken off the run queues, as for a pause or a move.">
    <layout id="0x28003 0x2f003">
      <field name="domain" type="domid32"/>
      <field name="vcpu" type="u32"/>
    </layout>
    <layout id="0x2f003" doc="Xen 3.0 and 3.1.">
      <field name="domain" type="ulong" show="domain"/>
      <field name="vcpu" type="ulong"/>
      <field name="unused" type="three_longs" hidden="true"/>
    </layout>
  </event>

  <event name="sched.wake" doc="A vCPU is being woken. It may be awake already.">
    <layout id="0x28004 0x2f004">
      <field name="domain" type="domid32"/>
      <field name="vcpu" type="u32"/>
    </layout>
    <layout id="0x2f004" doc="Xen 3.0 and 3.1.">
      <field name="domain" type="ulong" show="domain"/>
      <field name="vcpu" type="ulong"/>
      <field name="unused" type="three_longs" hidden="true"/>
    </layout>
  </event>

  <event name="sched.yield" doc="A vCPU offered its CPU to others.">
    <layout id="0x28005 0x2f005">
      <field name="domain" type="domid32"/>
      <field name="vcpu" type="u32"/>
    </layout>
    <layout id="0x2f005" doc="Xen 3.0 and 3.1.">
      <field name="domain" type="ulong" show="domain"/>
      <field name="vcpu" type="ulong"/>
      <field name="unused" type="three_longs" hidden="true"/>
    </layout>
  </event>

  <event name="sched.block" doc="A vCPU began to wait for an event.">
    <layout id="0x28006 0x2f006">
      <field name="domain" type="domid32"/>
      <field name="vcpu" type="u32"/>
    </layout>
    <layout id="0x2f006" doc="Xen 3.0 and 3.1.">
      <field name="domain" type="ulong" show="domain"/>
      <field name="vcpu" type="ulong"/>
      <field name="unused" type="three_longs" hidden="true"/>
    </layout>
  </event>

  <event name="sched.shutdown" doc="A domain asked to be shut down.">
    <layout id="0x28007 0x2f007">
      <field name="domain" type="domid32"/>
      <field name="vcpu" type="u32"/>
      <field name="reason" type="shutdown_reason"/>
    </layout>
    <layout id="0x2f007" doc="Xen 3.0 and 3.1.">
      <field name="domain" type="ulong" show="domain"/>
      <field name="vcpu" type="ulong"/>
      <field name="reason" type="shutdown_reason"/>
      <field name="unused" type="two_longs" hidden="true"/>
    </layout>
  </event>

  <event name="sched.control" id="0x2f008"
         doc="In Xen 3.0, a scheduler's own parameters were read or set.">
    <field name="unused" type="four_longs" hidden="true"/>
    <field name="unused_last" type="ulong" hidden="true"/>
  </event>

  <event name="sched.adjust" doc="A domain's scheduling parameters were read or set.">
    <layout id="0x28009 0x2f009">
      <field name="domain" type="domid32"/>
    </layout>
    <layout id="0x2f009" doc="Xen 3.0 and 3.1.">
      <field name="domain" type="ulong" show="domain"/>
      <field name="unused" type="four_longs" hidden="true"/>
    </layout>
  </event>

  <event name="sched.switch" doc="The CPU passes from one vCPU to another.">
    <layout id="0x2800a 0x2f00a">
      <field name="prev_domain" type="domid32"/>
      <field name="prev_vcpu" type="u32"/>
      <field name="next_domain" type="domid32"/>
      <field name="next_vcpu" type="u32"/>
    </layout>
    <layout id="0x2f00a" doc="Xen 3.0 and 3.1.">
      <field name="prev_domain" type="ulong" show="domain"/>
      <field name="prev_vcpu" type="ulong"/>
      <field name="next_domain" type="ulong" show="domain"/>
      <field name="next_vcpu" type="ulong"/>
      <field name="unused" type="ulong" hidden="true"/>
    </layout>
  </event>

  <event name="sched.switch_infprev" doc="How long the vCPU that leaves the CPU has run.">
    <layout id="0x2800e">
      <field name="domain" type="domid32"/>
      <field name="vcpu" type="u32"/>
      <field name="ran" type="u32" unit="ns" doc="It wraps at 4.29 s."/>
    </layout>
    <layout id="0x2f00e" doc="Xen 3.0 and 3.1.">
      <field name="domain" type="ulong" show="domain"/>
      <field name="ran" type="ulong" unit="ns"/>
      <field name="unused" type="three_longs" hidden="true"/>
    </layout>
    <layout id="0x2800e 0x2f00e" doc="Xen 3.2 to 4.7.">
      <field name="domain" type="domid32"/>
      <field name="ran" type="u32" unit="ns"/>
    </layout>
  </event>

  <event name="sched.switch_infnext"
         doc="How long the vCPU that gets the CPU has waited, and may run.">
    <layout id="0x2800f">
      <field name="domain" type="domid32"/>
      <field name="vcpu" type="u32"/>
      <field name="waited" type="u32" unit="ns" doc="Time spent runnable. It wraps at 4.29 s."/>
      <field name="slice" type="time_slice"/>
    </layout>
    <layout id="0x2f00f" doc="Xen 3.0 and 3.1.">
      <field name="domain" type="ulong" show="domain"/>
      <field name="waited" type="ulong" unit="ns"/>
      <field name="slice" type="time_slice"/>
      <field name="unused" type="two_longs" hidden="true"/>
    </layout>
    <layout id="0x2800f 0x2f00f" doc="Xen 3.2 to 4.7.">
      <field name="domain" type="domid32"/>
      <field name="waited" type="u32" unit="ns"/>
      <field name="slice" type="time_slice"/>
    </layout>
  </event>

  <event name="sched.shutdown_code" id="0x28010"
         doc="A domain set the reason that its next shutdown will give.">
    <field name="domain" type="domid32"/>
    <field name="vcpu" type="u32"/>
    <field name="reason" type="shutdown_reason"/>
  </event>

  <event name="sched.switch_infcont" id="0x28011"
         doc="How long the vCPU that keeps the CPU has run, and may run.">
    <field name="domain" type="domid32"/>
    <field name="vcpu" type="u32"/>
    <field name="ran" type="u32" unit="ns" doc="It wraps at 4.29 s."/>
    <field name="slice" type="time_slice"/>
  </event>

</events>
