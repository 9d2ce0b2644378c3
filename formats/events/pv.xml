<?xml version="1.0" encoding="UTF-8"?>
<events version="1" align="packed" doc="The ways in which PV guests, dom0 among them, enter Xen.">

  <enum name="grant_table_cmd" doc="A command of grant_table_op.">
    <value name="map_grant_ref" value="0"/>
    <value name="unmap_grant_ref" value="1"/>
    <value name="setup_table" value="2"/>
    <value name="dump_table" value="3"/>
    <value name="transfer" value="4"/>
    <value name="copy" value="5"/>
    <value name="query_size" value="6"/>
    <value name="unmap_and_replace" value="7"/>
    <value name="set_version" value="8"/>
    <value name="get_status_frames" value="9"/>
    <value name="get_version" value="10"/>
    <value name="swap_grant_ref" value="11"/>
    <value name="cache_flush" value="12"/>
  </enum>

  <enum name="sched_cmd" doc="A command of sched_op.">
    <value name="yield" value="0"/>
    <value name="block" value="1"/>
    <value name="shutdown" value="2"/>
    <value name="poll" value="3"/>
    <value name="remote_shutdown" value="4"/>
    <value name="shutdown_code" value="5"/>
    <value name="watchdog" value="6"/>
    <value name="pin_override" value="7"/>
  </enum>

  <enum name="vcpu_cmd" doc="A command of vcpu_op.">
    <value name="initialise" value="0"/>
    <value name="up" value="1"/>
    <value name="down" value="2"/>
    <value name="is_up" value="3"/>
    <value name="get_runstate_info" value="4"/>
    <value name="register_runstate_memory_area" value="5"/>
    <value name="set_periodic_timer" value="6"/>
    <value name="stop_periodic_timer" value="7"/>
    <value name="set_singleshot_timer" value="8"/>
    <value name="stop_singleshot_timer" value="9"/>
    <value name="register_vcpu_info" value="10"/>
    <value name="send_nmi" value="11"/>
    <value name="get_physid" value="12"/>
    <value name="register_vcpu_time_memory_area" value="13"/>
    <value name="register_runstate_phys_area" value="14"/>
    <value name="register_vcpu_time_phys_area" value="15"/>
  </enum>

  <!-- The 12 bits after op say which arguments follow, but op alone decides that. -->
  <event name="pv.hypercall" id="0x20100d"
         doc="A PV guest is making a hypercall, or going on with one that was preempted.">
    <layout bytes="4">
      <field name="op" type="hypercall" bits="20"/>
      <pad bits="12"/>
    </layout>
    <layout>
      <field name="op" type="hypercall" bits="20"/>
      <pad bits="12"/>
      <union tag="op">
        <case value="mmu_update mmuext_op">
          <field name="count" type="u31"/>
          <field name="continued" type="u1" show="bool"
                 doc="The call was preempted, and this is the rest of it."/>
        </case>
        <case value="multicall">
          <field name="count" type="u32"/>
        </case>
        <case value="grant_table_op">
          <field name="cmd" type="grant_table_cmd" bits="12"/>
          <pad bits="20"/>
          <field name="count" type="u32"/>
        </case>
        <case value="vcpu_op">
          <field name="cmd" type="vcpu_cmd"/>
          <field name="vcpu" type="u32"/>
        </case>
        <case value="sched_op">
          <field name="cmd" type="sched_cmd"/>
        </case>
      </union>
    </layout>
    <layout>
      <field name="op" type="hypercall" bits="20"/>
      <pad bits="12"/>
      <sequence name="args" type="hex32" length="*"/>
    </layout>
    <layout id="0x201101" doc="Before Xen 4.3.">
      <field name="rip" type="address64"/>
      <field name="op" type="hypercall"/>
    </layout>
    <layout id="0x201001" doc="Before Xen 4.3.">
      <field name="rip" type="address32"/>
      <field name="op" type="hypercall"/>
    </layout>
  </event>

  <event name="pv.subcall" id="0x20200e" doc="Xen is running one hypercall of a multicall.">
    <layout bytes="4">
      <field name="op" type="hypercall" bits="20"/>
      <pad bits="12"/>
    </layout>
    <layout>
      <field name="op" type="hypercall" bits="20"/>
      <pad bits="12"/>
      <union tag="op">
        <case value="mmu_update mmuext_op">
          <field name="count" type="u31"/>
          <field name="continued" type="u1" show="bool"
                 doc="The call was preempted, and this is the rest of it."/>
        </case>
        <case value="multicall">
          <field name="count" type="u32"/>
        </case>
        <case value="grant_table_op">
          <field name="cmd" type="grant_table_cmd" bits="12"/>
          <pad bits="20"/>
          <field name="count" type="u32"/>
        </case>
        <case value="vcpu_op">
          <field name="cmd" type="vcpu_cmd"/>
          <field name="vcpu" type="u32"/>
        </case>
        <case value="sched_op">
          <field name="cmd" type="sched_cmd"/>
        </case>
      </union>
    </layout>
    <layout>
      <field name="op" type="hypercall" bits="20"/>
      <pad bits="12"/>
      <sequence name="args" type="hex32" length="*"/>
    </layout>
  </event>

  <event name="pv.trap" doc="Xen is passing an exception to a PV guest.">
    <layout id="0x201103">
      <field name="rip" type="address64"/>
      <field name="vector" type="trap" bits="15"/>
      <field name="has_error_code" type="u1" show="bool"/>
      <field name="error_code" type="u16" show="hex"/>
    </layout>
    <layout id="0x201003">
      <field name="rip" type="address32"/>
      <field name="vector" type="trap" bits="15"/>
      <field name="has_error_code" type="u1" show="bool"/>
      <field name="error_code" type="u16" show="hex"/>
    </layout>
  </event>

  <event name="pv.page_fault" doc="Xen is passing a page fault to a PV guest.">
    <layout id="0x201104">
      <field name="rip" type="address64"/>
      <field name="address" type="address64"/>
      <field name="error_code" type="page_fault_error"/>
    </layout>
    <layout id="0x201004">
      <field name="rip" type="address32"/>
      <field name="address" type="address32"/>
      <field name="error_code" type="page_fault_error"/>
    </layout>
  </event>

  <event name="pv.forced_invalid_op" doc="Xen emulated a CPUID that the guest had marked for it.">
    <layout id="0x201105">
      <field name="rip" type="address64" doc="The instruction after it."/>
    </layout>
    <layout id="0x201005">
      <field name="rip" type="address32" doc="The instruction after it."/>
    </layout>
  </event>

  <event name="pv.emulate_privop" doc="Xen emulated a privileged instruction.">
    <layout id="0x201106">
      <field name="rip" type="address64" doc="Where the guest goes on."/>
    </layout>
    <layout id="0x201006">
      <field name="rip" type="address32" doc="Where the guest goes on."/>
    </layout>
  </event>

  <event name="pv.math_state_restore" id="0x201008"
         doc="The guest used the FPU, and Xen loaded its state."/>

  <event name="pv.paging_fixup" doc="Xen's shadow or log-dirty paging resolved a page fault.">
    <layout id="0x201109">
      <field name="rip" type="address64"/>
      <field name="address" type="address64"/>
    </layout>
    <layout id="0x201009">
      <field name="rip" type="address32"/>
      <field name="address" type="address32"/>
    </layout>
  </event>

  <event name="pv.gdt_ldt_mapping_fault"
         doc="Xen mapped a page of the guest's LDT at its first use.">
    <layout id="0x20110a">
      <field name="rip" type="address64"/>
      <field name="offset" type="hex64" doc="Into the table."/>
    </layout>
    <layout id="0x20100a">
      <field name="rip" type="address32"/>
      <field name="offset" type="hex32" doc="Into the table."/>
    </layout>
  </event>

  <event name="pv.ptwr_emulation" doc="Xen emulated a write to a page table.">
    <layout id="0x20110b">
      <field name="pte" type="hex64" doc="The new entry."/>
      <field name="address" type="address64" doc="Of the entry."/>
      <field name="rip" type="address64"/>
    </layout>
    <layout id="0x20100c">
      <field name="pte" type="hex64" doc="The new entry."/>
      <field name="address" type="address32" doc="Of the entry."/>
      <field name="rip" type="address32"/>
    </layout>
  </event>

</events>
