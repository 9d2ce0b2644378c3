<?xml version="1.0" encoding="UTF-8"?>
<events version="1" doc="Types that several classes of events share.">

  <typedef name="domid" type="u16" show="domain"/>
  <typedef name="domid32" type="u32" show="domain"/>
  <typedef name="address32" type="u32" show="address"/>
  <typedef name="address64" type="u64" show="address"/>
  <typedef name="hex32" type="u32" show="hex"/>
  <typedef name="hex64" type="u64" show="hex"/>
  <typedef name="bool32" type="u32" show="bool"/>

  <!-- Records of Xen 3.0 and 3.1 always have five longs. These stand for the unused ones. -->
  <struct name="two_longs">
    <array name="longs" type="ulong" count="2"/>
  </struct>
  <struct name="three_longs">
    <array name="longs" type="ulong" count="3"/>
  </struct>
  <struct name="four_longs">
    <array name="longs" type="ulong" count="4"/>
  </struct>

  <enum name="hypercall" doc="The number of a hypercall.">
    <value name="set_trap_table" value="0"/>
    <value name="mmu_update" value="1"/>
    <value name="set_gdt" value="2"/>
    <value name="stack_switch" value="3"/>
    <value name="set_callbacks" value="4"/>
    <value name="fpu_taskswitch" value="5"/>
    <value name="sched_op_compat" value="6"/>
    <value name="platform_op" value="7"/>
    <value name="set_debugreg" value="8"/>
    <value name="get_debugreg" value="9"/>
    <value name="update_descriptor" value="10"/>
    <value name="memory_op" value="12"/>
    <value name="multicall" value="13"/>
    <value name="update_va_mapping" value="14"/>
    <value name="set_timer_op" value="15"/>
    <value name="event_channel_op_compat" value="16"/>
    <value name="xen_version" value="17"/>
    <value name="console_io" value="18"/>
    <value name="physdev_op_compat" value="19"/>
    <value name="grant_table_op" value="20"/>
    <value name="vm_assist" value="21"/>
    <value name="update_va_mapping_otherdomain" value="22"/>
    <value name="iret" value="23"/>
    <value name="vcpu_op" value="24"/>
    <value name="set_segment_base" value="25"/>
    <value name="mmuext_op" value="26"/>
    <value name="xsm_op" value="27"/>
    <value name="nmi_op" value="28"/>
    <value name="sched_op" value="29"/>
    <value name="callback_op" value="30"/>
    <value name="xenoprof_op" value="31"/>
    <value name="event_channel_op" value="32"/>
    <value name="physdev_op" value="33"/>
    <value name="hvm_op" value="34"/>
    <value name="sysctl" value="35"/>
    <value name="domctl" value="36"/>
    <value name="kexec_op" value="37"/>
    <value name="tmem_op" value="38"/>
    <value name="argo_op" value="39"/>
    <value name="xenpmu_op" value="40"/>
    <value name="dm_op" value="41"/>
    <value name="hypfs_op" value="42"/>
    <value name="mca" value="48"/>
    <value name="paging_domctl_cont" value="49"/>
  </enum>

  <enum name="trap"
        doc="An x86 exception vector. Those from 32 up are interrupts, and have no name.">
    <value name="divide_error" value="0"/>
    <value name="debug" value="1"/>
    <value name="nmi" value="2"/>
    <value name="breakpoint" value="3"/>
    <value name="overflow" value="4"/>
    <value name="bound_range" value="5"/>
    <value name="invalid_opcode" value="6"/>
    <value name="device_not_available" value="7"/>
    <value name="double_fault" value="8"/>
    <value name="coprocessor_overrun" value="9"/>
    <value name="invalid_tss" value="10"/>
    <value name="segment_not_present" value="11"/>
    <value name="stack_fault" value="12"/>
    <value name="general_protection" value="13"/>
    <value name="page_fault" value="14"/>
    <value name="spurious" value="15"/>
    <value name="x87_error" value="16"/>
    <value name="alignment_check" value="17"/>
    <value name="machine_check" value="18"/>
    <value name="simd_error" value="19"/>
    <value name="virtualization" value="20"/>
    <value name="control_protection" value="21"/>
    <value name="reserved_22" value="22"/>
    <value name="reserved_23" value="23"/>
    <value name="reserved_24" value="24"/>
    <value name="reserved_25" value="25"/>
    <value name="reserved_26" value="26"/>
    <value name="reserved_27" value="27"/>
    <value name="hypervisor_injection" value="28"/>
    <value name="vmm_communication" value="29"/>
    <value name="security" value="30"/>
    <value name="reserved_31" value="31"/>
  </enum>

  <flags name="page_fault_error" doc="The error code of an x86 page fault.">
    <flag name="present" bit="0"/>
    <flag name="write" bit="1"/>
    <flag name="user" bit="2"/>
    <flag name="reserved_bit" bit="3"/>
    <flag name="fetch" bit="4"/>
    <flag name="protection_key" bit="5"/>
    <flag name="shadow_stack" bit="6"/>
    <flag name="sgx" bit="15"/>
  </flags>

  <enum name="p2m_type" doc="What a guest frame is backed by.">
    <value name="ram_rw" value="0"/>
    <value name="invalid" value="1"/>
    <value name="ram_logdirty" value="2"/>
    <value name="ram_ro" value="3"/>
    <value name="mmio_dm" value="4"/>
    <value name="mmio_direct" value="5"/>
    <value name="populate_on_demand" value="6"/>
    <value name="grant_map_rw" value="7"/>
    <value name="grant_map_ro" value="8"/>
    <value name="ram_paging_out" value="9"/>
    <value name="ram_paged" value="10"/>
    <value name="ram_paging_in" value="11"/>
    <value name="ram_shared" value="12"/>
    <value name="ram_broken" value="13"/>
    <value name="map_foreign" value="14"/>
    <value name="ioreq_server" value="15"/>
  </enum>

  <enum name="shutdown_reason" doc="Why a domain stops.">
    <value name="poweroff" value="0"/>
    <value name="reboot" value="1"/>
    <value name="suspend" value="2"/>
    <value name="crash" value="3"/>
    <value name="watchdog" value="4"/>
    <value name="soft_reset" value="5"/>
  </enum>

</events>
