<events version="1" align="packed">
  <event name="kprobe.do_nanosleep" id="0">
    <field name="tid" type="u32"/>
    <field name="pid" type="u32"/>
    <field name="comm" type="string"/>
    <field name="mode" type="u32"/>
    <field name="where" type="u64" show="hex"/>
  </event>
  <event name="tracepoint.sched.sched_switch" id="1">
    <field name="tid" type="u32"/>
    <field name="pid" type="u32"/>
    <field name="comm" type="string"/>
    <field name="prev_comm" type="string"/>
    <field name="prev_pid" type="s32"/>
    <field name="prev_prio" type="s32"/>
    <field name="prev_state" type="s64"/>
    <field name="next_comm" type="string"/>
    <field name="next_pid" type="s32"/>
    <field name="next_prio" type="s32"/>
  </event>
</events>
