<?xml version="1.0" encoding="UTF-8"?>
<events version="1" doc="Grants, and changes to the memory of domains.">

  <event name="mem.grant_map" id="0x10f001"
         doc="A domain is mapping a page that another granted it.">
    <layout>
      <field name="peer_domain" type="domid32" doc="The granter."/>
    </layout>
    <layout id="0xaf001 0x10f001" doc="Xen 3.0 and 3.1.">
      <field name="peer_domain" type="ulong" show="domain" doc="The granter."/>
      <field name="unused" type="four_longs" hidden="true"/>
    </layout>
  </event>

  <event name="mem.grant_unmap" id="0x10f002"
         doc="A domain is unmapping a page that another granted it.">
    <layout>
      <field name="peer_domain" type="domid32" doc="The granter."/>
    </layout>
    <layout id="0xaf002 0x10f002" doc="Xen 3.0 and 3.1.">
      <field name="peer_domain" type="ulong" show="domain" doc="The granter."/>
      <field name="unused" type="four_longs" hidden="true"/>
    </layout>
  </event>

  <event name="mem.grant_transfer" id="0x10f003" doc="A domain gave a page to another.">
    <layout>
      <field name="peer_domain" type="domid32" doc="The receiver."/>
    </layout>
    <layout id="0xaf003 0x10f003" doc="Xen 3.0 and 3.1.">
      <field name="peer_domain" type="ulong" show="domain" doc="The receiver."/>
      <field name="unused" type="four_longs" hidden="true"/>
    </layout>
  </event>

  <event name="mem.set_p2m_entry" id="0x10f004"
         doc="A guest frame's mapping was set. Intel's EPT does not log this.">
    <field name="gfn" type="address64"/>
    <field name="mfn" type="address64"/>
    <field name="p2m_type" type="p2m_type"/>
    <field name="domain" type="domid"/>
    <field name="order" type="u16" doc="It covers 2 to this power of pages."/>
  </event>

  <!-- In 4.18 the order moved to a word that was garbage before, so the length tells nothing. -->
  <event name="mem.decrease_reservation" id="0x10f005" doc="A domain is giving memory back to Xen.">
    <layout since="4.18">
      <field name="gfn" type="address64"/>
      <field name="domain" type="domid32"/>
      <field name="order" type="u32" doc="It covers 2 to this power of pages."/>
    </layout>
    <layout before="4.18">
      <field name="gfn" type="address64"/>
      <field name="domain" type="domid"/>
      <field name="order" type="u16" doc="It covers 2 to this power of pages."/>
      <pad bytes="4"/>
    </layout>
    <layout>
      <field name="gfn" type="address64"/>
      <field name="domain" type="domid"/>
      <pad bytes="6"/>
    </layout>
  </event>

  <event name="mem.pod_populate" id="0x10f010"
         doc="A populate-on-demand frame was touched, and given memory.">
    <layout since="4.18">
      <field name="gfn" type="address64"/>
      <field name="mfn" type="address64"/>
      <field name="domain" type="domid32"/>
      <field name="order" type="u32" doc="It covers 2 to this power of pages."/>
    </layout>
    <layout before="4.18">
      <field name="gfn" type="address64"/>
      <field name="mfn" type="address64"/>
      <field name="domain" type="domid"/>
      <field name="order" type="u16" doc="It covers 2 to this power of pages."/>
      <pad bytes="4"/>
    </layout>
    <layout>
      <field name="gfn" type="address64"/>
      <field name="mfn" type="address64"/>
      <field name="domain" type="domid"/>
      <pad bytes="6"/>
    </layout>
  </event>

  <event name="mem.pod_zero_reclaim" id="0x10f011"
         doc="Memory that held only zeros was taken back for populate-on-demand.">
    <layout since="4.18">
      <field name="gfn" type="address64"/>
      <field name="mfn" type="address64"/>
      <field name="domain" type="domid32"/>
      <field name="order" type="u32" doc="It covers 2 to this power of pages."/>
    </layout>
    <layout before="4.18">
      <field name="gfn" type="address64"/>
      <field name="mfn" type="address64"/>
      <field name="domain" type="domid"/>
      <field name="order" type="u16" doc="It covers 2 to this power of pages."/>
      <pad bytes="4"/>
    </layout>
    <layout>
      <field name="gfn" type="address64"/>
      <field name="mfn" type="address64"/>
      <field name="domain" type="domid"/>
      <pad bytes="6"/>
    </layout>
  </event>

  <event name="mem.pod_splinter" id="0x10f012"
         doc="A populate-on-demand superpage was split, as no memory of its size was at hand.">
    <layout since="4.18">
      <field name="gfn" type="address64"/>
      <field name="domain" type="domid32"/>
      <field name="order" type="u32" doc="It covers 2 to this power of pages."/>
    </layout>
    <layout>
      <field name="gfn" type="address64"/>
      <field name="domain" type="domid"/>
      <pad bytes="6"/>
    </layout>
  </event>

  <event name="mem.grant_mapped" id="0x10f041" doc="A grant has been mapped. Needs xen-patches.">
    <field name="domain" type="domid" doc="The mapper."/>
    <field name="peer_domain" type="domid" doc="The granter."/>
    <field name="ref" type="u32"/>
    <field name="bytes" type="u32" unit="bytes"/>
    <field name="is_readonly" type="bool32"/>
  </event>

  <event name="mem.grant_unmapped" id="0x10f042"
         doc="A grant has been unmapped. Needs xen-patches.">
    <field name="domain" type="domid" doc="The mapper."/>
    <field name="peer_domain" type="domid" doc="The granter."/>
    <field name="ref" type="u32"/>
    <field name="bytes" type="u32" unit="bytes"/>
    <field name="is_readonly" type="bool32"/>
  </event>

  <flags name="grant_copy_flags" type="u16" doc="Which ends of a copy are grants, and not frames.">
    <flag name="source_is_ref" bit="0"/>
    <flag name="destination_is_ref" bit="1"/>
  </flags>

  <event name="mem.grant_copied" id="0x10f043"
         doc="Xen has copied from or to a granted page. Needs xen-patches.">
    <field name="domain" type="domid" doc="The caller."/>
    <field name="source_domain" type="domid"/>
    <field name="destination_domain" type="domid"/>
    <field name="flags" type="grant_copy_flags"/>
    <field name="source_ref" type="u32" doc="0 unless the source is a grant."/>
    <field name="destination_ref" type="u32" doc="0 unless the destination is a grant."/>
    <field name="bytes" type="u32" unit="bytes"/>
  </event>

</events>
