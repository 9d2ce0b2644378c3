<events version="1">
  <event name="plugin.call"><field name="n" type="u32"/></event>
</events>
