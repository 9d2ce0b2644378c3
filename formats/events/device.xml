<?xml version="1.0" encoding="UTF-8"?>
<events version="1" align="packed"
        doc="What dom0 samples of guests' disks and network interfaces. The collector writes these, with the time of Xen's latest record.">

  <enum name="device_kind">
    <value name="disk" value="0"/>
    <value name="network" value="1"/>
  </enum>

  <enum name="device_fault">
    <value name="unreadable" value="0"/>
    <value name="nonsense" value="1"/>
  </enum>

  <event name="device.period" id="0x1f0f2"
         doc="A period of sampling ends. The samples of that period follow, and a ring that has none was idle.">
    <field name="duration_us" type="u32"/>
    <field name="rings" type="u32" doc="How many were being sampled."/>
  </event>

  <event name="device.disk" id="0x1f0f3" doc="A disk's rings in one period.">
    <field name="domain" type="domid"/>
    <field name="max_in_flight" type="u16" doc="The most requests that a sample found."/>
    <field name="device" type="u32" doc="Its number in xenstore, such as 51712 for xvda."/>
    <field name="duration_us" type="u32" doc="The time that the samples cover."/>
    <field name="requests" type="u32" doc="How many were answered."/>
    <field name="in_flight_us" type="u32" doc="The time of all requests in the rings, as sampled."/>
    <field name="stuck_us" type="u32" doc="The longest time so far, in this period or into it, for which a ring had requests and answered none."/>
    <field name="busy_percent" type="u8" doc="Of the time, how much had some request in flight."/>
    <field name="full_percent" type="u8" doc="How much had a full ring."/>
    <field name="samples" type="u8"/>
    <field name="busy_samples" type="u8" doc="Those that found a request."/>
  </event>

  <event name="device.tx" id="0x1f0f4"
         doc="The rings on which an interface sends, in one period. A packet takes one slot or several.">
    <field name="domain" type="domid"/>
    <field name="max_in_flight" type="u16"/>
    <field name="device" type="u32"/>
    <field name="duration_us" type="u32"/>
    <field name="requests" type="u32" doc="Slots that the backend gave back."/>
    <field name="in_flight_us" type="u32"/>
    <field name="stuck_us" type="u32"/>
    <field name="busy_percent" type="u8" doc="Of the time, how much had slots that the backend had not taken, or eight or more that it had not given back."/>
    <field name="full_percent" type="u8" doc="How much had a ring without room for the largest packet."/>
    <field name="samples" type="u8"/>
    <field name="busy_samples" type="u8"/>
  </event>

  <event name="device.rx" id="0x1f0f5" doc="The rings on which an interface receives, in one period.">
    <field name="domain" type="domid"/>
    <field name="full_percent" type="u16" doc="Of the time, how much had a ring with too few free buffers for the largest packet."/>
    <field name="device" type="u32"/>
    <field name="duration_us" type="u32"/>
    <field name="requests" type="u32" doc="Buffers that the backend filled."/>
  </event>

  <event name="device.bytes" id="0x1f0f6" doc="What a device's backend has moved, by its own counters.">
    <field name="domain" type="domid"/>
    <field name="kind" type="device_kind" bits="16"/>
    <field name="device" type="u32"/>
    <field name="duration_us" type="u32"/>
    <field name="in_bytes" type="u64" doc="Read or received by the guest."/>
    <field name="out_bytes" type="u64" doc="Written or sent."/>
  </event>

  <event name="device.backing" id="0x1f0f7"
         doc="What Linux has counted of the block device in dom0 that holds a disk. Others may use that too.">
    <field name="domain" type="domid"/>
    <field name="in_flight" type="u16" doc="At the end."/>
    <field name="device" type="u32" doc="The guest's."/>
    <field name="duration_us" type="u32"/>
    <field name="requests" type="u32" doc="How many it has finished."/>
    <field name="in_flight_ms" type="u32" doc="The sum of their times."/>
  </event>

  <event name="device.fault" id="0x1f0f8" doc="A device's rings could not be sampled, although xenstore had confirmed them after an earlier failure.">
    <field name="domain" type="domid"/>
    <field name="kind" type="device_kind" bits="16"/>
    <field name="device" type="u32"/>
    <field name="fault" type="device_fault"/>
  </event>

  <event name="device.connection" id="0x1f0f9" doc="Sampling of a device has begun or ended in this period.">
    <field name="domain" type="domid"/>
    <field name="kind" type="device_kind" bits="16"/>
    <field name="device" type="u32"/>
    <field name="is_connected" type="bool32"/>
  </event>

</events>
