<events version="1">
  <enum name="state" type="u8" doc="Where an order is.">
    <value name="new" value="0"/>
    <value name="paid" value="1" doc="A comment */ cannot end here."/>
    <value name="sent" value="200"/>
  </enum>
  <enum name="method" type="s16">
    <value name="refund" value="-32768"/>
    <value name="card" value="1"/>
    <value name="cash" value="2"/>
    <value name="gift" value="3"/>
  </enum>
  <flags name="options" type="u64">
    <flag name="wrapped" bit="0"/>
    <flag name="urgent" bit="63"/>
  </flags>
  <typedef name="delay" type="u32" unit="us"/>
  <struct name="place">
    <field name="floor" type="s8"/>
    <field name="latitude" type="f64"/>
    <field name="city" type="string" size="8"/>
  </struct>
  <struct name="frame" align="packed">
    <field name="kind" type="u8"/>
    <field name="sum" type="u32" show="hex"/>
    <pad bytes="3"/>
    <field name="low" type="u3"/>
    <pad bits="2"/>
    <field name="high" type="s16" bits="5"/>
    <array name="ports" type="u16" count="2"/>
  </struct>

  <event name="shop.open" doc="It has no fields."/>
  <event name="shop.numbers">
    <field name="a" type="u8"/>
    <field name="b" type="s16"/>
    <field name="c" type="u32"/>
    <field name="d" type="s64"/>
    <field name="odd" type="s20"/>
    <field name="narrow" type="f32"/>
    <field name="wide" type="f64"/>
    <field name="is_open" type="bool"/>
    <field name="took" type="delay"/>
  </event>
  <event name="shop.host">
    <field name="offset" type="long"/>
    <field name="count" type="ulong"/>
    <field name="bytes" type="size_t" unit="bytes"/>
    <field name="result" type="ssize_t"/>
    <field name="where" type="pointer"/>
    <array name="sizes" type="size_t" count="2"/>
  </event>
  <event name="shop.texts">
    <field name="plain" type="string"/>
    <field name="fixed" type="string" size="4"/>
    <field name="len" type="u8" hidden="true"/>
    <field name="counted" type="string" length="len"/>
    <field name="absent" type="string"/>
    <field name="rest" type="string" length="*"/>
  </event>
  <event name="shop.order" doc="A customer has ordered.">
    <field name="state" type="state"/>
    <field name="options" type="options"/>
    <struct name="customer">
      <field name="name" type="string"/>
      <field name="home" type="place"/>
    </struct>
    <field name="count" type="s32"/>
    <sequence name="items" length="count">
      <struct>
        <field name="sku" type="string"/>
        <field name="price" type="f32"/>
        <field name="size_count" type="u4" hidden="true"/>
        <sequence name="sizes" type="u32" length="size_count"/>
        <sequence name="shares" type="u8" length="count"/>
      </struct>
    </sequence>
  </event>
  <event name="shop.pay">
    <field name="method" type="method"/>
    <union name="payment" tag="method">
      <case value="card gift">
        <field name="number" type="u64"/>
        <field name="holder" type="string"/>
      </case>
      <case value="cash"/>
      <case value="refund"><field name="number" type="s8"/></case>
    </union>
  </event>
  <event name="shop.note">
    <field name="kind" type="u8" hidden="true"/>
    <union tag="kind">
      <case value="0"><field name="pid" type="u32"/></case>
      <default><field name="text" type="string"/></default>
    </union>
    <field name="class" type="state"/>
  </event>
  <event name="shop.lists" align="packed">
    <field name="frame" type="frame"/>
    <array name="grid" count="2"><array type="s16" count="3"/></array>
    <array name="names" type="string" count="2"/>
    <field name="kind" type="u8"/>
    <array name="cells" count="2">
      <union tag="kind">
        <case value="0"><field name="number" type="u16"/></case>
        <case value="1"><field name="word" type="string"/></case>
      </union>
    </array>
    <sequence name="weights" type="f64" length="*"/>
  </event>
</events>
