<?xml version="1.0" encoding="UTF-8"?>
<events version="1" align="packed"
        doc="Records about the trace itself, and those that guests write.">

  <event name="lost" id="0x1f001" doc="Records were dropped on this CPU, from first_tsc until now.">
    <layout>
      <field name="count" type="u32" doc="How many. It is 0 where only the gap is known."/>
      <field name="domain" type="domid" doc="Who runs now, and not whose records were lost."/>
      <field name="vcpu" type="u16"/>
      <field name="first_tsc" type="u64" show="tsc" doc="When the first was dropped."/>
    </layout>
    <layout doc="Xen 3.2 and 3.3. The gap lies between the times on either side.">
      <field name="count" type="u32"/>
    </layout>
  </event>

  <event name="guest" id="0x0800f000" id-mask="0xfff"
         doc="A guest wrote a record of its own with HVMOP_xentrace.">
    <field name="number" type="u32" id-bits="0-11" doc="The guest's choice."/>
    <sequence name="words" type="hex32" length="*"/>
  </event>

</events>
