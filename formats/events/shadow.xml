<?xml version="1.0" encoding="UTF-8"?>
<events version="1" align="packed"
        doc="Shadow paging. Bits 8 and 9 of an id give the guest's kind of paging, and so the widths
             of its entries and addresses.">

  <enum name="guest_paging" doc="The guest's page tables: of two, three or four levels.">
    <value name="legacy" value="0"/>
    <value name="pae" value="1"/>
    <value name="long_mode" value="2"/>
  </enum>

  <flags name="shadow_path" doc="What Xen did on the way through a shadow fault.">
    <flag name="set_ad" bit="0"/>
    <flag name="set_a" bit="1"/>
    <flag name="l1_get_ref" bit="2"/>
    <flag name="l1_put_ref" bit="3"/>
    <flag name="l2_propagate" bit="4"/>
    <flag name="set_changed" bit="5"/>
    <flag name="set_flush" bit="6"/>
    <flag name="set_error" bit="7"/>
    <flag name="demote" bit="8"/>
    <flag name="promote" bit="9"/>
    <flag name="wrmap" bit="10"/>
    <flag name="wrmap_guess_found" bit="11"/>
    <flag name="wrmap_brute_force" bit="12"/>
    <flag name="early_unshadow" bit="13"/>
    <flag name="second_pt_written" bit="14"/>
    <flag name="last_emulation_failed" bit="15"/>
    <flag name="emulate_full_pt" bit="16"/>
    <flag name="prealloc_unhook" bit="17"/>
    <flag name="unsync" bit="18"/>
    <flag name="oos_fixup_add" bit="19"/>
    <flag name="oos_fixup_evict" bit="20"/>
  </flags>

  <event name="shadow.not_shadow" doc="A page fault is the guest's own, and is passed to it.">
    <layout id="0x40f001">
      <field name="paging" type="guest_paging" id-bits="8-9"/>
      <field name="pte" type="hex32" doc="The lowest entry that the guest has for the address."/>
      <field name="address" type="address32"/>
      <field name="path" type="shadow_path"/>
    </layout>
    <layout id="0x40f101">
      <field name="paging" type="guest_paging" id-bits="8-9"/>
      <field name="pte" type="hex64" doc="The lowest entry that the guest has for the address."/>
      <field name="address" type="address32"/>
      <field name="path" type="shadow_path"/>
    </layout>
    <layout id="0x40f201">
      <field name="paging" type="guest_paging" id-bits="8-9"/>
      <field name="pte" type="hex64" doc="The lowest entry that the guest has for the address."/>
      <field name="address" type="address64"/>
      <field name="path" type="shadow_path"/>
    </layout>
  </event>

  <event name="shadow.fast_propagate"
         doc="A shadow entry says that the guest has no such page, so the fault is passed on at
              once.">
    <layout id="0x40f002 0x40f102">
      <field name="paging" type="guest_paging" id-bits="8-9"/>
      <field name="address" type="address32"/>
    </layout>
    <layout id="0x40f202">
      <field name="paging" type="guest_paging" id-bits="8-9"/>
      <field name="address" type="address64"/>
    </layout>
  </event>

  <event name="shadow.fast_mmio"
         doc="A shadow entry says that the page is a device's, so the access is emulated at once.">
    <layout id="0x40f003 0x40f103">
      <field name="paging" type="guest_paging" id-bits="8-9"/>
      <field name="address" type="address32"/>
    </layout>
    <layout id="0x40f203">
      <field name="paging" type="guest_paging" id-bits="8-9"/>
      <field name="address" type="address64"/>
    </layout>
  </event>

  <event name="shadow.false_fast_path"
         doc="Another vCPU changed the shadow entry during the fault, so the guest tries again.">
    <layout id="0x40f004 0x40f104">
      <field name="paging" type="guest_paging" id-bits="8-9"/>
      <field name="address" type="address32"/>
    </layout>
    <layout id="0x40f204">
      <field name="paging" type="guest_paging" id-bits="8-9"/>
      <field name="address" type="address64"/>
    </layout>
  </event>

  <event name="shadow.mmio" doc="A page fault turned out to be an access to an emulated device.">
    <layout id="0x40f005 0x40f105">
      <field name="paging" type="guest_paging" id-bits="8-9"/>
      <field name="address" type="address32"/>
    </layout>
    <layout id="0x40f205">
      <field name="paging" type="guest_paging" id-bits="8-9"/>
      <field name="address" type="address64"/>
    </layout>
  </event>

  <event name="shadow.fixup"
         doc="A page fault was resolved by bringing the shadow tables up to date.">
    <layout id="0x40f006">
      <field name="paging" type="guest_paging" id-bits="8-9"/>
      <field name="pte" type="hex32" doc="The lowest entry that the guest has for the address."/>
      <field name="address" type="address32"/>
      <field name="path" type="shadow_path"/>
    </layout>
    <layout id="0x40f106">
      <field name="paging" type="guest_paging" id-bits="8-9"/>
      <field name="pte" type="hex64" doc="The lowest entry that the guest has for the address."/>
      <field name="address" type="address32"/>
      <field name="path" type="shadow_path"/>
    </layout>
    <layout id="0x40f206">
      <field name="paging" type="guest_paging" id-bits="8-9"/>
      <field name="pte" type="hex64" doc="The lowest entry that the guest has for the address."/>
      <field name="address" type="address64"/>
      <field name="path" type="shadow_path"/>
    </layout>
  </event>

  <event name="shadow.domain_dying"
         doc="A page fault was abandoned, as no shadow could be made. The domain has usually
              crashed.">
    <layout id="0x40f007 0x40f107">
      <field name="paging" type="guest_paging" id-bits="8-9"/>
      <field name="address" type="address32"/>
    </layout>
    <layout id="0x40f207">
      <field name="paging" type="guest_paging" id-bits="8-9"/>
      <field name="address" type="address64"/>
    </layout>
  </event>

  <event name="shadow.emulate" doc="Xen emulated a write to one of the guest's page tables.">
    <layout id="0x40f008">
      <field name="paging" type="guest_paging" id-bits="8-9"/>
      <field name="pte" type="hex32"
             doc="The entry that maps the page table. It is garbage if Xen skipped the walk."/>
      <field name="written" type="hex32"/>
      <field name="address" type="address32"/>
      <field name="path" type="shadow_path" bits="29"/>
      <pad bits="3"/>
    </layout>
    <layout id="0x40f108">
      <field name="paging" type="guest_paging" id-bits="8-9"/>
      <field name="pte" type="hex64"
             doc="The entry that maps the page table. It is garbage if Xen skipped the walk."/>
      <field name="written" type="hex64"/>
      <field name="address" type="address32"/>
      <field name="path" type="shadow_path" bits="29"/>
      <field name="extra_instructions" type="u3"
             doc="Emulated after it, in search of the entry's other half."/>
    </layout>
    <layout id="0x40f208">
      <field name="paging" type="guest_paging" id-bits="8-9"/>
      <field name="pte" type="hex64"
             doc="The entry that maps the page table. It is garbage if Xen skipped the walk."/>
      <field name="written" type="hex64"/>
      <field name="address" type="address64"/>
      <field name="path" type="shadow_path" bits="29"/>
      <pad bits="3"/>
    </layout>
  </event>

  <event name="shadow.unshadow_user"
         doc="A page table is no longer shadowed, as user code wrote to it.">
    <layout id="0x40f009">
      <field name="paging" type="guest_paging" id-bits="8-9"/>
      <field name="gfn" type="address32"/>
      <field name="address" type="address32"/>
    </layout>
    <layout id="0x40f009" doc="Since Xen 4.19.">
      <field name="paging" type="guest_paging" id-bits="8-9"/>
      <field name="gfn" type="address32"/>
      <field name="address" type="address32"/>
      <field name="path" type="shadow_path"/>
    </layout>
    <layout id="0x40f109">
      <field name="paging" type="guest_paging" id-bits="8-9"/>
      <field name="gfn" type="address64"/>
      <field name="address" type="address32"/>
    </layout>
    <layout id="0x40f109" doc="Since Xen 4.19.">
      <field name="paging" type="guest_paging" id-bits="8-9"/>
      <field name="gfn" type="address64"/>
      <field name="address" type="address32"/>
      <field name="path" type="shadow_path"/>
    </layout>
    <layout id="0x40f209">
      <field name="paging" type="guest_paging" id-bits="8-9"/>
      <field name="gfn" type="address64"/>
      <field name="address" type="address64"/>
    </layout>
    <layout id="0x40f209" doc="Since Xen 4.19.">
      <field name="paging" type="guest_paging" id-bits="8-9"/>
      <field name="gfn" type="address64"/>
      <field name="address" type="address64"/>
      <field name="path" type="shadow_path"/>
    </layout>
  </event>

  <event name="shadow.unshadow_event"
         doc="A page table is no longer shadowed, as it was written while an event was being
              delivered.">
    <layout id="0x40f00a">
      <field name="paging" type="guest_paging" id-bits="8-9"/>
      <field name="gfn" type="address32"/>
      <field name="address" type="address32"/>
    </layout>
    <layout id="0x40f00a" doc="Since Xen 4.19.">
      <field name="paging" type="guest_paging" id-bits="8-9"/>
      <field name="gfn" type="address32"/>
      <field name="address" type="address32"/>
      <field name="path" type="shadow_path"/>
    </layout>
    <layout id="0x40f10a">
      <field name="paging" type="guest_paging" id-bits="8-9"/>
      <field name="gfn" type="address64"/>
      <field name="address" type="address32"/>
    </layout>
    <layout id="0x40f10a" doc="Since Xen 4.19.">
      <field name="paging" type="guest_paging" id-bits="8-9"/>
      <field name="gfn" type="address64"/>
      <field name="address" type="address32"/>
      <field name="path" type="shadow_path"/>
    </layout>
    <layout id="0x40f20a">
      <field name="paging" type="guest_paging" id-bits="8-9"/>
      <field name="gfn" type="address64"/>
      <field name="address" type="address64"/>
    </layout>
    <layout id="0x40f20a" doc="Since Xen 4.19.">
      <field name="paging" type="guest_paging" id-bits="8-9"/>
      <field name="gfn" type="address64"/>
      <field name="address" type="address64"/>
      <field name="path" type="shadow_path"/>
    </layout>
  </event>

  <event name="shadow.unshadow_unhandled"
         doc="A page table is no longer shadowed, as a write to it could not be emulated.">
    <layout id="0x40f00b">
      <field name="paging" type="guest_paging" id-bits="8-9"/>
      <field name="gfn" type="address32"/>
      <field name="address" type="address32"/>
    </layout>
    <layout id="0x40f00b" doc="Since Xen 4.19.">
      <field name="paging" type="guest_paging" id-bits="8-9"/>
      <field name="gfn" type="address32"/>
      <field name="address" type="address32"/>
      <field name="path" type="shadow_path"/>
    </layout>
    <layout id="0x40f10b">
      <field name="paging" type="guest_paging" id-bits="8-9"/>
      <field name="gfn" type="address64"/>
      <field name="address" type="address32"/>
    </layout>
    <layout id="0x40f10b" doc="Since Xen 4.19.">
      <field name="paging" type="guest_paging" id-bits="8-9"/>
      <field name="gfn" type="address64"/>
      <field name="address" type="address32"/>
      <field name="path" type="shadow_path"/>
    </layout>
    <layout id="0x40f20b">
      <field name="paging" type="guest_paging" id-bits="8-9"/>
      <field name="gfn" type="address64"/>
      <field name="address" type="address64"/>
    </layout>
    <layout id="0x40f20b" doc="Since Xen 4.19.">
      <field name="paging" type="guest_paging" id-bits="8-9"/>
      <field name="gfn" type="address64"/>
      <field name="address" type="address64"/>
      <field name="path" type="shadow_path"/>
    </layout>
  </event>

  <event name="shadow.wrmap_brute_force" id="0x40f00c"
         doc="Xen searched all shadows for writable mappings of a frame.">
    <field name="gfn" type="address64"/>
  </event>

  <event name="shadow.prealloc_unpin" id="0x40f00d"
         doc="A shadow was unpinned to free memory for others.">
    <field name="gfn" type="address64"/>
  </event>

  <event name="shadow.resync_full" id="0x40f00e"
         doc="An out-of-sync page table was synchronised and write-protected again.">
    <field name="gfn" type="address64"/>
  </event>

  <event name="shadow.resync_only" id="0x40f00f"
         doc="An out-of-sync page table was synchronised, and stays writable.">
    <field name="gfn" type="address64"/>
  </event>

</events>
