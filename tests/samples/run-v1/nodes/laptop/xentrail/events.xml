<events version="1" align="packed">
  <event name="shop.open" id="0">
    <field name="tid" type="u32"/>
    <field name="pid" type="u32"/>
    <field name="comm" type="string"/>
  </event>
  <event name="shop.numbers" id="1">
    <field name="tid" type="u32"/>
    <field name="pid" type="u32"/>
    <field name="comm" type="string"/>
    <field name="a" type="u8"/>
    <field name="b" type="s16"/>
    <field name="c" type="u32"/>
    <field name="d" type="s64"/>
    <field name="odd" type="s32"/>
    <field name="narrow" type="f32"/>
    <field name="wide" type="f64"/>
    <field name="is_open" type="u8" show="bool"/>
    <field name="took" type="u32" unit="us"/>
  </event>
  <event name="shop.host" id="2">
    <field name="tid" type="u32"/>
    <field name="pid" type="u32"/>
    <field name="comm" type="string"/>
    <field name="offset" type="s64"/>
    <field name="count" type="u64"/>
    <field name="bytes" type="u64" unit="bytes"/>
    <field name="result" type="s64"/>
    <field name="where" type="u64" show="address"/>
    <array name="sizes" count="2">
      <field type="u64"/>
    </array>
  </event>
  <event name="shop.texts" id="3">
    <field name="tid" type="u32"/>
    <field name="pid" type="u32"/>
    <field name="comm" type="string"/>
    <field name="plain" type="string"/>
    <field name="fixed" type="string"/>
    <field name="counted" type="string"/>
    <field name="absent" type="string"/>
    <field name="rest" type="string"/>
  </event>
  <enum name="names_4_0" type="u8">
    <value name="new" value="0"/>
    <value name="paid" value="1"/>
    <value name="sent" value="200"/>
  </enum>
  <flags name="names_4_1" type="u64">
    <flag name="wrapped" bit="0"/>
    <flag name="urgent" bit="63"/>
  </flags>
  <event name="shop.order" id="4">
    <field name="tid" type="u32"/>
    <field name="pid" type="u32"/>
    <field name="comm" type="string"/>
    <field name="state" type="names_4_0"/>
    <field name="options" type="names_4_1"/>
    <struct name="customer">
      <field name="name" type="string"/>
      <struct name="home">
        <field name="floor" type="s8"/>
        <field name="latitude" type="f64"/>
        <field name="city" type="string"/>
      </struct>
    </struct>
    <field name="count" type="s32"/>
    <field name="_n1" hidden="true" type="u16"/>
    <sequence name="items" length="_n1">
      <struct>
        <field name="sku" type="string"/>
        <field name="price" type="f32"/>
        <field name="_n1" hidden="true" type="u16"/>
        <sequence name="sizes" length="_n1">
          <field type="u32"/>
        </sequence>
        <field name="_n2" hidden="true" type="u16"/>
        <sequence name="shares" length="_n2">
          <field type="u8"/>
        </sequence>
      </struct>
    </sequence>
  </event>
  <enum name="names_5_0" type="s16">
    <value name="card" value="1"/>
    <value name="cash" value="2"/>
    <value name="gift" value="3"/>
    <value name="refund" value="-32768"/>
  </enum>
  <event name="shop.pay" id="5">
    <field name="tid" type="u32"/>
    <field name="pid" type="u32"/>
    <field name="comm" type="string"/>
    <field name="method" type="names_5_0"/>
    <field name="_n1" hidden="true" type="u16"/>
    <union name="payment" tag="_n1">
      <case value="0">
        <field name="number" type="u64"/>
        <field name="holder" type="string"/>
      </case>
      <case value="1">
      </case>
      <case value="2">
        <field name="number" type="s8"/>
      </case>
      <case value="3">
      </case>
    </union>
  </event>
  <enum name="names_6_0" type="u8">
    <value name="new" value="0"/>
    <value name="paid" value="1"/>
    <value name="sent" value="200"/>
  </enum>
  <event name="shop.note" id="6">
    <field name="tid" type="u32"/>
    <field name="pid" type="u32"/>
    <field name="comm" type="string"/>
    <field name="_n1" hidden="true" type="u16"/>
    <union tag="_n1">
      <case value="0">
        <field name="arg_pid" type="u32"/>
      </case>
      <case value="1">
        <field name="text" type="string"/>
      </case>
    </union>
    <field name="class" type="names_6_0"/>
  </event>
  <event name="shop.lists" id="7">
    <field name="tid" type="u32"/>
    <field name="pid" type="u32"/>
    <field name="comm" type="string"/>
    <struct name="frame">
      <field name="kind" type="u8"/>
      <field name="sum" type="u32" show="hex"/>
      <field name="low" type="u8"/>
      <field name="high" type="s8"/>
      <array name="ports" count="2">
        <field type="u16"/>
      </array>
    </struct>
    <array name="grid" count="2">
      <array count="3">
        <field type="s16"/>
      </array>
    </array>
    <array name="names" count="2">
      <field type="string"/>
    </array>
    <field name="kind" type="u8"/>
    <field name="_n1" hidden="true" type="u16"/>
    <array name="cells" count="2">
      <union tag="_n1">
        <case value="0">
          <field name="number" type="u16"/>
        </case>
        <case value="1">
          <field name="word" type="string"/>
        </case>
      </union>
    </array>
    <field name="_n2" hidden="true" type="u16"/>
    <sequence name="weights" length="_n2">
      <field type="f64"/>
    </sequence>
  </event>
</events>
