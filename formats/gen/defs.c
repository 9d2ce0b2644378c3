/*
 * Descriptions as a DEFS file
 *
 * A rule can print only whole words, and sees neither a record's length nor its values. So it
 * names the fields with which all the layouts of its id begin, and prints the other words raw.
 */
#include <inttypes.h>

#include "formats/gen/gen.h"
#include "formats/xentrace/record.h"

#define RULE_START "  CPU%(cpu)d  %(tsc)d (+%(reltsc)8d)  "

enum {
	/* An event with more ids than this is left to the rule for all others. */
	MAX_MASK_BITS = 6,
	PAYLOAD_BYTES = 4 * XT_RECORD_MAX_WORDS,
};

struct rule {
	const struct xt_platform *platform;
	struct xt_buffer *out;
	uint32_t id;
	bool has_layout;
	struct xt_values shared;
	struct xt_values other;
	uint32_t all_bits; /* where the longest layout ends */
};

static uint32_t find_end_bit(const struct rule *rule, const struct xt_value *value)
{
	const struct xt_member *member = value->member;

	if (member->is_in_id || xt_value_is_container(value))
		return 0;
	return value->first_bit + (member->kind == XT_STRING
					   ? 8 * member->count
					   : xt_member_bits(member, rule->platform->long_bytes));
}

static bool are_alike(const struct rule *rule, const struct xt_value *a, const struct xt_value *b)
{
	return a->first_bit == b->first_bit && find_end_bit(rule, a) == find_end_bit(rule, b) &&
	       strcmp(a->member->name ?: "", b->member->name ?: "") == 0;
}

static void add_layout(struct rule *rule, const struct xt_layout *layout)
{
	static const uint8_t zeros[PAYLOAD_BYTES];
	struct xt_payload blank = { rule->id,
				    { zeros, sizeof(zeros) },
				    rule->platform->long_bytes };
	struct xt_values *values = rule->has_layout ? &rule->other : &rule->shared;
	struct xt_member fixed = layout->payload;
	size_t alike = 0;

	fixed.member_count = 0;
	while (fixed.member_count < layout->payload.member_count &&
	       !fixed.members[fixed.member_count].is_variable)
		fixed.member_count++;
	/* The layout need not fit this payload, since we want only the positions of its values. */
	rule->out->failed |= xt_values_decode(values, &fixed, &blank) == -ENOMEM;
	for (size_t i = 0; i < values->count; i++)
		rule->all_bits = xt_max(rule->all_bits, find_end_bit(rule, &values->list[i]));
	if (layout->payload.is_variable)
		rule->all_bits = 8 * PAYLOAD_BYTES;

	while (alike < xt_min(values->count, rule->shared.count) &&
	       are_alike(rule, &values->list[alike], &rule->shared.list[alike]))
		alike++;
	rule->shared.count = alike;
	rule->has_layout = true;
}

static void write_id_fields(const struct rule *rule)
{
	XT_EACH (value, rule->shared.list, rule->shared.count) {
		const struct xt_member *member = value->member;

		if (!member->is_in_id)
			continue;

		const struct xt_name *name =
			member->names ? xt_names_find(member->names, value->integer) : NULL;
		if (name)
			xt_buffer_printf(rule->out, " %s=%s", member->name, name->text);
		else
			xt_buffer_printf(rule->out, " %s=%" PRIu64, member->name, value->integer);
	}
}

/* Write the word that begins at @first_bit, or two if they are one field. Returns their bits. */
static uint32_t write_word(const struct rule *rule, uint32_t first_bit)
{
	const struct xt_value *lowest = NULL;
	unsigned int key = first_bit / 32 + 1;
	size_t names = 0;

	/* From the highest bits down, as the digits are. */
	for (size_t i = rule->shared.count; i--;) {
		const struct xt_value *value = &rule->shared.list[i];

		if (value->first_bit >= first_bit + 32 || find_end_bit(rule, value) <= first_bit ||
		    !value->member->name)
			continue;
		xt_buffer_printf(rule->out, "%c%s", names++ ? ':' : ' ', value->member->name);
		lowest = value;
	}

	bool is_alone = names == 1 && lowest->first_bit == first_bit;
	uint32_t bits = is_alone ? find_end_bit(rule, lowest) - first_bit : 0;
	if (bits == 64) {
		xt_buffer_printf(rule->out, "=0x%%(%u)08x%%(%u)08x", key + 1, key);
		return 64;
	}
	if (bits == 32 && lowest->member->kind == XT_INTEGER && !lowest->member->is_signed &&
	    lowest->member->show != XT_SHOW_HEX && lowest->member->show != XT_SHOW_ADDRESS)
		xt_buffer_printf(rule->out, "=%%(%u)d%s", key, xt_unit_words[lowest->member->unit]);
	else
		xt_buffer_printf(rule->out, "%c0x%%(%u)08x", names ? '=' : ' ', key);
	return 32;
}

static void write_rule(struct rule *rule, const struct xt_event_type *event)
{
	rule->has_layout = false;
	rule->shared.count = 0;
	rule->all_bits = 0;
	XT_EACH (layout, event->layouts, event->layout_count) {
		if (xt_layout_has_id(layout, rule->id) && xt_layout_suits(layout, rule->platform))
			add_layout(rule, layout);
	}
	if (!rule->has_layout)
		rule->all_bits = 8 * PAYLOAD_BYTES;

	xt_buffer_printf(rule->out, "0x%08x%s%s", rule->id, RULE_START, event->name);
	write_id_fields(rule);
	for (uint32_t bit = 0; bit < rule->all_bits;)
		bit += write_word(rule, bit);
	xt_buffer_printf(rule->out, "\n");
}

static bool comes_earlier(const struct xt_event_type *event, const struct xt_layout *layout,
			  uint32_t id)
{
	for (const struct xt_layout *earlier = event->layouts; earlier < layout; earlier++) {
		if (xt_layout_has_id(earlier, id))
			return true;
	}
	return false;
}

static void write_rules(struct rule *rule, const struct xt_event_type *event,
			const struct xt_layout *layout)
{
	uint32_t mask = layout->id_mask;

	if (__builtin_popcount(mask) > MAX_MASK_BITS)
		return;
	for (size_t i = 0; i < layout->id_count; i++) {
		uint32_t varied = 0;

		/* It steps through every subset of the mask's bits. */
		do {
			rule->id = (layout->ids[i] & ~mask) | varied;
			if (!comes_earlier(event, layout, rule->id))
				write_rule(rule, event);
			varied = (varied - mask) & mask;
		} while (varied);
	}
}

void xt_gen_defs(const struct xt_schema_registry *schemas, const struct xt_platform *platform,
		 struct xt_buffer *out)
{
	struct rule rule = { .platform = platform, .out = out };
	const struct xt_event_type *event;

	xt_buffer_printf(out,
			 "# Made by `xentrail-gen defs`, for xentrace_format.\n"
			 "# Fields that share a word are named from its high bits to its low.\n");
	xt_buffer_printf(out, "0x00000000%s0x%%(event)08x", RULE_START);
	for (uint32_t bit = 0; bit < 8 * PAYLOAD_BYTES;)
		bit += write_word(&rule, bit);
	xt_buffer_printf(out, "\n0x%08x%spadding\n", XT_EVENT_PADDING, RULE_START);
	xt_buffer_printf(out, "0x%08x%swindow bytes=%%(2)d\n", XT_EVENT_WINDOW, RULE_START);

	/* In a DEFS file too, the later of two rules counts. */
	for (size_t position = 0; (event = xt_schema_registry_next_event(schemas, &position));) {
		for (size_t i = 0; i < event->layout_count; i++)
			write_rules(&rule, event, &event->layouts[i]);
	}
	xt_values_release(&rule.shared);
	xt_values_release(&rule.other);
}
