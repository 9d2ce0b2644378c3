<?xml version="1.0" encoding="UTF-8"?>
<!-- Every element and attribute of version 1. -->
<events version="1" align="natural" doc="A sample.">
  <typedef name="port" type="u16" show="hex" doc="Où ça?"/>
  <enum name="kind" type="s8">
    <value name="none" value="-1"/>
    <value name="some" value="0x1" doc="Any."/>
  </enum>
  <flags name="mode" type="u8">
    <flag name="read" bit="0"/>
    <flag name="write" bit="1"/>
  </flags>
  <struct name="pair" align="packed">
    <field name="low" type="u3"/>
    <pad bits="5"/>
    <field name="high" type="s16" bits="12" unit="us"/>
  </struct>
  <event name="sample.all" id="0x0100f010" id-mask="0xf" doc="All at once.">
    <layout since="4.11" before="4.21" vendor="amd" bytes="28">
      <field name="number" type="u8" id-bits="0-3"/>
      <field name="kind" type="kind"/>
      <field name="count" type="u8" hidden="true"/>
      <union name="detail" tag="kind">
        <case value="none"/>
        <case value="some 2"><field name="pair" type="pair"/></case>
        <default><pad bytes="1"/></default>
      </union>
      <field name="mode" type="mode"/>
      <sequence name="ports" type="port" length="count"/>
      <array name="tags" count="2"><field type="string" size="2"/></array>
      <struct name="load"><field name="share" type="f32"/></struct>
      <field name="text" type="string" length="*"/>
    </layout>
    <layout><field name="where" type="pointer"/></layout>
  </event>
</events>
