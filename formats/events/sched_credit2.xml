<?xml version="1.0" encoding="UTF-8"?>
<events version="1" align="packed"
        doc="The credit2 scheduler. Its loads are fixed-point numbers, in which one busy vCPU is 2
             to the power of precision.">

  <enum name="credit2_budget" type="s32" unit="ns"
        doc="The time that a domain's cap still allows a vCPU.">
    <value name="uncapped" value="-2147483648"/>
  </enum>

  <enum name="optional_cpu" doc="A CPU, or none.">
    <value name="none" value="0xffffffff"/>
  </enum>

  <enum name="optional_runq" type="u16" doc="A run queue, or none.">
    <value name="none" value="0xffff"/>
  </enum>

  <enum name="optional_load" type="s64" doc="A load, or none where no run queues were compared.">
    <value name="none" value="0x7fffffffffffffff"/>
  </enum>

  <!--
    Before 4.7 the domain comes before the vCPU, at the same length. Where a capture may be from
    either side of that change and is known to be old, both are left out.
  -->
  <event name="sched.credit2.runq_pos" id="0x22202" doc="A vCPU joined a run queue.">
    <layout before="4.7">
      <field name="domain" type="domid"/>
      <field name="vcpu" type="u16"/>
      <field name="position" type="u32"/>
    </layout>
    <layout since="4.7">
      <field name="vcpu" type="u16"/>
      <field name="domain" type="domid"/>
      <field name="position" type="u32"/>
    </layout>
    <layout before="4.8">
      <pad bytes="4"/>
      <field name="position" type="u32"/>
    </layout>
    <layout>
      <field name="vcpu" type="u16"/>
      <field name="domain" type="domid"/>
      <field name="position" type="u32" doc="How many are ahead of it."/>
    </layout>
  </event>

  <event name="sched.credit2.credit_burn" id="0x22203"
         doc="A vCPU was charged for the time that it ran.">
    <layout>
      <field name="vcpu" type="u16"/>
      <field name="domain" type="domid"/>
      <field name="credit" type="s32" doc="What is left."/>
      <field name="budget" type="credit2_budget"/>
      <field name="delta" type="s32" unit="ns" doc="The time charged."/>
    </layout>
    <layout before="4.7">
      <field name="domain" type="domid"/>
      <field name="vcpu" type="u16"/>
      <field name="credit" type="s32"/>
      <field name="delta" type="s32" unit="ns"/>
    </layout>
    <layout since="4.7">
      <field name="vcpu" type="u16"/>
      <field name="domain" type="domid"/>
      <field name="credit" type="s32"/>
      <field name="delta" type="s32" unit="ns"/>
    </layout>
    <layout>
      <pad bytes="4"/>
      <field name="credit" type="s32"/>
      <field name="delta" type="s32" unit="ns"/>
    </layout>
  </event>

  <event name="sched.credit2.tickle_check" id="0x22205"
         doc="A running vCPU was weighed as one to preempt.">
    <layout>
      <field name="vcpu" type="u16"/>
      <field name="domain" type="domid"/>
      <field name="credit" type="s32"/>
      <field name="score" type="s32" doc="The highest above 0 is preempted."/>
    </layout>
    <layout before="4.7">
      <field name="domain" type="domid"/>
      <field name="vcpu" type="u16"/>
      <field name="credit" type="s32"/>
    </layout>
    <layout since="4.7">
      <field name="vcpu" type="u16"/>
      <field name="domain" type="domid"/>
      <field name="credit" type="s32"/>
    </layout>
    <layout>
      <pad bytes="4"/>
      <field name="credit" type="s32"/>
    </layout>
  </event>

  <event name="sched.credit2.tickle" id="0x22206" doc="A CPU is being told to run its scheduler.">
    <layout before="4.7">
      <field name="cpu" type="u8"/>
      <pad bytes="3"/>
    </layout>
    <layout>
      <field name="cpu" type="u16"/>
      <pad bytes="2"/>
    </layout>
  </event>

  <event name="sched.credit2.credit_reset" id="0x22207"
         doc="A vCPU's credit was topped up, with that of all on its run queue.">
    <layout before="4.7">
      <field name="domain" type="domid"/>
      <field name="vcpu" type="u16"/>
      <field name="old_credit" type="s32"/>
      <field name="new_credit" type="s32"/>
      <field name="multiplier" type="u32"/>
    </layout>
    <layout since="4.7">
      <field name="vcpu" type="u16"/>
      <field name="domain" type="domid"/>
      <field name="old_credit" type="s32"/>
      <field name="new_credit" type="s32"/>
      <field name="multiplier" type="u32"/>
    </layout>
    <layout before="4.8">
      <pad bytes="4"/>
      <field name="old_credit" type="s32"/>
      <field name="new_credit" type="s32"/>
      <field name="multiplier" type="u32"/>
    </layout>
    <layout>
      <field name="vcpu" type="u16"/>
      <field name="domain" type="domid"/>
      <field name="old_credit" type="s32"/>
      <field name="new_credit" type="s32"/>
    </layout>
    <layout doc="Releases that may give several allowances at once.">
      <field name="vcpu" type="u16"/>
      <field name="domain" type="domid"/>
      <field name="old_credit" type="s32"/>
      <field name="new_credit" type="s32"/>
      <field name="multiplier" type="u32" doc="How many allowances it got."/>
    </layout>
  </event>

  <event name="sched.credit2.tasklet" id="0x22208"
         doc="The idle vCPU is chosen, so that a tasklet can run."/>

  <event name="sched.credit2.update_load" id="0x22209"
         doc="The loads of a run queue and a vCPU are about to be updated."/>

  <event name="sched.credit2.runq_assign" id="0x2220a" doc="A vCPU now belongs to a run queue.">
    <layout before="4.7">
      <field name="domain" type="domid"/>
      <field name="vcpu" type="u16"/>
      <field name="runq" type="u16"/>
      <pad bytes="2"/>
    </layout>
    <layout since="4.7">
      <field name="vcpu" type="u16"/>
      <field name="domain" type="domid"/>
      <field name="runq" type="u16"/>
      <pad bytes="2"/>
    </layout>
    <layout before="4.8">
      <pad bytes="4"/>
      <field name="runq" type="u16"/>
      <pad bytes="2"/>
    </layout>
    <layout>
      <field name="vcpu" type="u16"/>
      <field name="domain" type="domid"/>
      <field name="runq" type="u16"/>
      <pad bytes="2"/>
    </layout>
  </event>

  <event name="sched.credit2.vcpu_load" id="0x2220b" doc="A vCPU's average load was updated.">
    <layout>
      <field name="avg_load" type="s64"/>
      <field name="vcpu" type="u16"/>
      <field name="domain" type="domid"/>
      <field name="precision" type="u32"/>
    </layout>
    <layout before="4.7">
      <field name="domain" type="domid"/>
      <field name="vcpu" type="u16"/>
      <field name="avg_load" type="u32"/>
    </layout>
    <layout since="4.7">
      <field name="vcpu" type="u16"/>
      <field name="domain" type="domid"/>
      <field name="avg_load" type="u32"/>
    </layout>
    <layout>
      <pad bytes="4"/>
      <field name="avg_load" type="u32"/>
    </layout>
  </event>

  <event name="sched.credit2.runq_load" id="0x2220c" doc="A run queue's average load was updated.">
    <layout>
      <field name="avg_load" type="s64"/>
      <field name="balance_load" type="s64" doc="The average, corrected for vCPUs that have moved."/>
      <field name="load" type="u16" doc="How many vCPUs are running or runnable."/>
      <field name="runq" type="u8"/>
      <field name="precision" type="u8"/>
      <pad bytes="4"/>
    </layout>
    <layout doc="Before Xen 4.8.">
      <field name="load" type="u4"/>
      <field name="avg_load" type="u28"/>
      <field name="runq" type="u4"/>
      <field name="balance_load" type="u28"/>
    </layout>
  </event>

  <event name="sched.credit2.tickle_new" id="0x2220d"
         doc="A CPU is being sought for a vCPU that has become runnable.">
    <field name="vcpu" type="u16"/>
    <field name="domain" type="domid"/>
    <field name="cpu" type="u32" doc="Where it is now."/>
    <field name="credit" type="s32"/>
  </event>

  <event name="sched.credit2.runq_max_weight" id="0x2220e"
         doc="The greatest weight on a run queue was updated.">
    <field name="runq" type="u16"/>
    <field name="max_weight" type="u16"/>
  </event>

  <event name="sched.credit2.migrate" id="0x2220f" doc="A vCPU is moving to another run queue.">
    <field name="vcpu" type="u16"/>
    <field name="domain" type="domid"/>
    <field name="old_runq" type="u16"/>
    <field name="new_runq" type="u16"/>
  </event>

  <event name="sched.credit2.load_check" id="0x22210"
         doc="The balancer found the run queue whose load differs most from this one's.">
    <field name="runq" type="u16"/>
    <field name="other_runq" type="u16"/>
    <field name="load_delta" type="u32"/>
  </event>

  <event name="sched.credit2.load_balance" id="0x22211"
         doc="The balancer is looking for vCPUs to move between two run queues.">
    <field name="balance_load" type="s64"/>
    <field name="other_balance_load" type="s64"/>
    <field name="runq" type="u16"/>
    <field name="other_runq" type="u16"/>
    <pad bytes="4"/>
  </event>

  <event name="sched.credit2.picked_cpu" id="0x22213" doc="A CPU was chosen for a vCPU.">
    <field name="balance_load" type="optional_load" doc="That of the chosen run queue."/>
    <field name="vcpu" type="u16"/>
    <field name="domain" type="domid"/>
    <field name="runq" type="optional_runq"/>
    <field name="cpu" type="u16"/>
  </event>

  <event name="sched.credit2.runq_candidate" id="0x22214" doc="This vCPU is the best to run next.">
    <layout since="4.8" before="4.9">
      <field name="vcpu" type="u16"/>
      <field name="domain" type="domid"/>
      <field name="tickled_cpu" type="optional_cpu"/>
      <field name="skipped" type="u32" doc="How many were passed over."/>
    </layout>
    <layout>
      <field name="vcpu" type="u16"/>
      <field name="domain" type="domid"/>
      <field name="tickled_cpu" type="optional_cpu" doc="The CPU that was told to take it."/>
      <field name="credit" type="s32"/>
    </layout>
    <layout doc="Xen 4.9 to 4.13.">
      <field name="vcpu" type="u16"/>
      <field name="domain" type="domid"/>
      <field name="tickled_cpu" type="optional_cpu"/>
      <field name="skipped" type="u32" doc="How many were passed over."/>
      <field name="credit" type="s32"/>
    </layout>
  </event>

  <event name="sched.credit2.schedule" id="0x22215"
         doc="The scheduler is about to choose what runs on a CPU.">
    <field name="cpu" type="u16"/>
    <field name="runq" type="u16"/>
    <field name="tasklet" type="bool" doc="A tasklet is waiting."/>
    <field name="idle" type="bool" doc="The CPU was idle."/>
    <field name="smt_idle" type="bool" doc="Its whole core was idle."/>
    <field name="tickled" type="bool"/>
  </event>

  <event name="sched.credit2.ratelimit" id="0x22216"
         doc="The running vCPU keeps its CPU, as it has had less than the rate limit.">
    <field name="vcpu" type="u16"/>
    <field name="domain" type="domid"/>
    <field name="ran" type="u32" unit="ns"/>
  </event>

  <event name="sched.credit2.runq_check" id="0x22217"
         doc="A waiting vCPU is being considered to run next.">
    <field name="vcpu" type="u16"/>
    <field name="domain" type="domid"/>
  </event>

</events>
