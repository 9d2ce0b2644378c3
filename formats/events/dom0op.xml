<?xml version="1.0" encoding="UTF-8"?>
<events version="1" align="packed" doc="Domains that come and go.">

  <event name="dom0op.domain_create" id="0x41001" doc="Xen has begun to create a domain.">
    <field name="domain" type="domid32"/>
  </event>

  <event name="dom0op.domain_destroy" id="0x41002"
         doc="The last reference to a domain is gone, and Xen is freeing it.">
    <field name="domain" type="domid32"/>
  </event>

</events>
