<?xml version="1.0" encoding="UTF-8"?>
<events version="1" align="packed"
        doc="HVM and PVH guests: entries, exits, and what Xen did about each exit.">

  <enum name="exception_error" show="hex" doc="An exception's error code.">
    <value name="none" value="0xffffffff"/>
  </enum>

  <enum name="interrupt_source" doc="Where a guest's interrupt comes from.">
    <value name="none" value="0"/>
    <value name="pic" value="1"/>
    <value name="lapic" value="2"/>
    <value name="nmi" value="3"/>
    <value name="mce" value="4"/>
    <value name="vector" value="5"/>
  </enum>

  <enum name="optional_vector" doc="An interrupt vector, or none.">
    <value name="none" value="0xffffffff"/>
  </enum>

  <enum name="viridian_call" type="s1" doc="A hypercall whose eax has bit 31 set.">
    <value name="viridian" value="-1"/>
  </enum>

  <event name="hvm.entry" doc="Xen is about to run the guest.">
    <layout id="0x81001"/>
    <layout id="0x81401">
      <field name="nested" type="u1" show="bool" id-bits="10"
             doc="Only present for the guest of a nested hypervisor."/>
    </layout>
  </event>

  <!-- Before 4.19 both vendors share 0x81002 and 0x81102. Only AMD's exits are marked nested. -->
  <event name="hvm.exit" doc="The guest has left the CPU to Xen.">
    <layout id="0x81102" vendor="intel">
      <field name="reason" type="vmx_exit"/>
      <pad bits="15"/>
      <field name="failed_entry" type="u1" show="bool"/>
      <field name="rip" type="address64"/>
    </layout>
    <layout id="0x81002" vendor="intel">
      <field name="reason" type="vmx_exit"/>
      <pad bits="15"/>
      <field name="failed_entry" type="u1" show="bool"/>
      <field name="rip" type="address32"/>
    </layout>
    <layout id="0x81102" vendor="amd">
      <field name="reason" type="svm_exit"/>
      <field name="rip" type="address64"/>
    </layout>
    <layout id="0x81002" vendor="amd">
      <field name="reason" type="svm_exit"/>
      <field name="rip" type="address32"/>
    </layout>
    <layout id="0x81103">
      <field name="reason" type="svm_exit"/>
      <field name="rip" type="address64"/>
    </layout>
    <layout id="0x81003">
      <field name="reason" type="svm_exit"/>
      <field name="rip" type="address32"/>
    </layout>
    <layout id="0x81502 0x81503">
      <field name="reason" type="svm_exit"/>
      <field name="rip" type="address64"/>
      <field name="nested" type="u1" show="bool" id-bits="10"
             doc="Only present for the guest of a nested hypervisor."/>
    </layout>
    <layout id="0x81402 0x81403">
      <field name="reason" type="svm_exit"/>
      <field name="rip" type="address32"/>
      <field name="nested" type="u1" show="bool" id-bits="10"
             doc="Only present for the guest of a nested hypervisor."/>
    </layout>
    <layout id="0x81110" doc="On Arm, with xen-patches.">
      <field name="reason" type="arm_exit"/>
      <field name="rip" type="address64"/>
      <field name="iss" type="hex32" doc="The syndrome of a trap on Arm."/>
    </layout>
    <layout id="0x81102">
      <field name="reason" type="u32"/>
      <field name="rip" type="address64"/>
    </layout>
    <layout id="0x81002">
      <field name="reason" type="u32"/>
      <field name="rip" type="address32"/>
    </layout>
  </event>

  <event name="hvm.pf_xen" doc="Xen dealt with a guest's page fault itself.">
    <layout id="0x82101">
      <field name="error_code" type="page_fault_error"/>
      <field name="address" type="address64"/>
    </layout>
    <layout id="0x82001">
      <field name="error_code" type="page_fault_error"/>
      <field name="address" type="address32"/>
    </layout>
  </event>

  <event name="hvm.pf_inject" id="0x82102" doc="Xen is passing a page fault to the guest.">
    <field name="error_code" type="page_fault_error"/>
    <field name="address" type="address64"/>
  </event>

  <event name="hvm.inject_exception" id="0x82003"
         doc="Xen is passing the guest an exception other than a page fault.">
    <field name="vector" type="trap"/>
    <field name="error_code" type="exception_error"/>
  </event>

  <event name="hvm.inject_interrupt" id="0x82004"
         doc="Xen is delivering an interrupt to the guest.">
    <field name="vector" type="u32"/>
    <pad bytes="4"/>
  </event>

  <event name="hvm.cr_read" id="0x82108" doc="The guest read a control register.">
    <field name="cr" type="u32"/>
    <field name="value" type="hex64"/>
  </event>

  <event name="hvm.cr_write" id="0x82109" doc="The guest wrote a control register.">
    <field name="cr" type="u32"/>
    <field name="value" type="hex64"/>
  </event>

  <event name="hvm.dr_access" id="0x8200b" doc="The guest read or wrote a debug register."/>

  <event name="hvm.msr_read" id="0x8200c" doc="The guest read a model-specific register.">
    <field name="msr" type="hex32"/>
    <field name="value" type="hex64"/>
  </event>

  <event name="hvm.msr_write" id="0x8200d" doc="The guest wrote a model-specific register.">
    <field name="msr" type="hex32"/>
    <field name="value" type="hex64"/>
  </event>

  <!--
    Before 4.1 most of these records have one more word: the vCPU first until 3.3, and garbage last
    from 3.4. They are shown raw, and need a layout only where a newer one has the same length.
  -->
  <event name="hvm.cpuid" id="0x8200e" doc="The guest ran CPUID, and was given these registers.">
    <layout before="4.1">
      <sequence name="words" type="hex32" length="*"/>
    </layout>
    <layout>
      <field name="leaf" type="hex32"/>
      <field name="subleaf" type="hex32"/>
      <field name="eax" type="hex32"/>
      <field name="ebx" type="hex32"/>
      <field name="ecx" type="hex32"/>
      <field name="edx" type="hex32"/>
    </layout>
    <layout doc="The oldest releases leave out the subleaf.">
      <field name="leaf" type="hex32"/>
      <field name="eax" type="hex32"/>
      <field name="ebx" type="hex32"/>
      <field name="ecx" type="hex32"/>
      <field name="edx" type="hex32"/>
    </layout>
  </event>

  <event name="hvm.interrupt" id="0x8200f" doc="An interrupt of the host stopped the guest.">
    <layout before="4.1">
      <sequence name="words" type="hex32" length="*"/>
    </layout>
    <layout doc="On Intel's CPUs, and on Arm.">
      <field name="vector" type="u32"/>
    </layout>
    <layout doc="On AMD's CPUs."/>
  </event>

  <event name="hvm.nmi" id="0x82010" doc="A non-maskable interrupt stopped the guest."/>

  <event name="hvm.smi" id="0x82011" doc="A system management interrupt stopped the guest."/>

  <event name="hvm.vmmcall" id="0x82012" doc="The guest made a hypercall, with VMCALL or VMMCALL.">
    <layout>
      <field name="op" type="hypercall" bits="31"/>
      <field name="is_viridian" type="u1" hidden="true"/>
      <union tag="is_viridian">
        <case value="0"/>
      </union>
    </layout>
    <layout doc="Viridian's hypercall page sets bit 31 of eax, and Xen does not log which call it is.
                 A guest that has no Viridian is refused such a call.">
      <pad bits="31"/>
      <field name="op" type="viridian_call"/>
    </layout>
  </event>

  <event name="hvm.hlt" id="0x82013" doc="The guest halted this vCPU.">
    <field name="pending" type="bool32" doc="An event was waiting, so the vCPU runs on."/>
  </event>

  <event name="hvm.invlpg" id="0x82114" doc="The guest flushed one address from its TLB.">
    <pad bytes="4"/>
    <field name="address" type="address64"/>
  </event>

  <event name="hvm.mce" id="0x82015" doc="A machine check stopped the guest."/>

  <event name="hvm.ioport_read" id="0x82016" doc="The guest read from an emulated I/O port.">
    <layout before="3.4">
      <sequence name="words" type="hex32" length="*"/>
    </layout>
    <layout>
      <field name="port" type="hex32"/>
      <field name="data" type="hex32"/>
    </layout>
    <layout doc="A string instruction, whose data is in memory.">
      <field name="port" type="hex32"/>
    </layout>
  </event>

  <event name="hvm.ioport_write" id="0x82216" doc="The guest wrote to an emulated I/O port.">
    <layout>
      <field name="port" type="hex32"/>
      <field name="data" type="hex32"/>
    </layout>
    <layout doc="A string instruction, whose data is in memory.">
      <field name="port" type="hex32"/>
    </layout>
  </event>

  <event name="hvm.iomem_read" doc="The guest read from an emulated device's memory.">
    <layout id="0x82017" before="3.4">
      <sequence name="words" type="hex32" length="*"/>
    </layout>
    <layout id="0x82017">
      <field name="gpa" type="address32"/>
      <field name="data" type="hex32" doc="Only the low 32 bits."/>
    </layout>
    <layout id="0x82017" doc="The data is in memory.">
      <field name="gpa" type="address32"/>
    </layout>
    <layout id="0x82117">
      <field name="gpa" type="address64"/>
      <field name="data" type="hex64"/>
    </layout>
    <layout id="0x82117" doc="Before Xen 4.12.">
      <field name="gpa" type="address64"/>
      <field name="data" type="hex32"/>
    </layout>
    <layout id="0x82117" doc="The data is in memory, or the host is Arm.">
      <field name="gpa" type="address64"/>
    </layout>
  </event>

  <event name="hvm.iomem_write" doc="The guest wrote to an emulated device's memory.">
    <layout id="0x82217">
      <field name="gpa" type="address32"/>
      <field name="data" type="hex32" doc="Only the low 32 bits."/>
    </layout>
    <layout id="0x82217" doc="The data is in memory.">
      <field name="gpa" type="address32"/>
    </layout>
    <layout id="0x82317">
      <field name="gpa" type="address64"/>
      <field name="data" type="hex64"/>
    </layout>
    <layout id="0x82317" doc="Before Xen 4.12.">
      <field name="gpa" type="address64"/>
      <field name="data" type="hex32"/>
    </layout>
    <layout id="0x82317" doc="The data is in memory, or the host is Arm.">
      <field name="gpa" type="address64"/>
    </layout>
  </event>

  <event name="hvm.clts" id="0x82018" doc="The guest cleared the task-switched flag of CR0."/>

  <event name="hvm.lmsw" id="0x82119" doc="The guest loaded the low bits of CR0 with LMSW.">
    <field name="value" type="hex64" doc="The new CR0."/>
  </event>

  <event name="hvm.rdtsc" id="0x8201a" doc="The guest read its emulated time-stamp counter.">
    <field name="value" type="hex64"/>
  </event>

  <event name="hvm.interrupt_window" id="0x82020"
         doc="An interrupt must wait, so Xen asked for an exit once the guest can take it.">
    <field name="vector" type="u32"/>
    <field name="source" type="interrupt_source"/>
    <field name="injecting" type="optional_vector" doc="What is being delivered ahead of it."/>
  </event>

  <event name="hvm.npf" id="0x82021"
         doc="The guest touched a physical address that its nested page tables do not allow.">
    <field name="gpa" type="address64" doc="The guest-physical address."/>
    <field name="mfn" type="address64" doc="The machine frame behind it, or all ones."/>
    <field name="qualification" type="hex32"
           doc="Intel's exit qualification. It is 0 on AMD's CPUs."/>
    <field name="p2m_type" type="p2m_type"/>
  </event>

  <event name="hvm.realmode_emulate" id="0x82022"
         doc="An exit from real mode makes Xen emulate the instruction."/>

  <event name="hvm.trap" id="0x82023" doc="Xen intercepted an exception of the guest.">
    <field name="vector" type="trap"/>
  </event>

  <event name="hvm.trap_debug" id="0x82024" doc="Xen intercepted a debug exception of the guest.">
    <field name="qualification" type="hex32" doc="Its causes, in the bits that DR6 has for them."/>
  </event>

  <event name="hvm.vlapic_eoi" id="0x82025"
         doc="The guest ended an interrupt at its local APIC, and Xen took the short path."/>

  <event name="hvm.xcr_read" id="0x82126"
         doc="Xen emulated a read of an extended control register.">
    <field name="xcr" type="u32"/>
    <field name="value" type="hex64"/>
  </event>

  <event name="hvm.xcr_write" id="0x82127"
         doc="Xen emulated a write to an extended control register.">
    <field name="xcr" type="u32"/>
    <field name="value" type="hex64"/>
  </event>

</events>
