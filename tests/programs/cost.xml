<events version="1">
  <event name="cost.numbers">
    <field name="thread" type="u32"/>
    <field name="n" type="u64"/>
  </event>
  <event name="cost.request">
    <field name="n" type="u64"/>
    <field name="path" type="string"/>
    <field name="load" type="f64"/>
    <field name="len" type="u16"/>
    <sequence name="body" type="u8" length="len"/>
  </event>
</events>
