<events version="1">
  <event name="drill.number">
    <field name="writer" type="u32"/>
    <field name="n" type="u64"/>
  </event>
  <event name="drill.say"><field name="text" type="string"/></event>
  <event name="drill.bulk"><sequence name="bytes" type="u8" length="*"/></event>
</events>
