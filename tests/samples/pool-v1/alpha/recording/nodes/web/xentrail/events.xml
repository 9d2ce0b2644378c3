<events version="1" align="packed">
  <event name="kprobe.ksys_sync" id="0">
    <field name="tid" type="u32"/>
    <field name="pid" type="u32"/>
    <field name="comm" type="string"/>
  </event>
</events>
