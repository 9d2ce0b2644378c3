#include "formats/xentrace/classes.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

#include "formats/base/units.h"

/* A class comes before its subclasses, so that formatting prefers the shorter name. */
static const struct {
	const char *name;
	uint32_t mask;
} names[] = {
	{ "all", XT_MASK_ALL },
	{ "gen", 0x0001f000 },
	{ "sched", 0x0002f000 },
	{ "sched.min", XT_MASK_RUNSTATES },
	{ "sched.class", 0x00022000 },
	{ "sched.verbose", 0x00028000 },
	{ "dom0op", 0x0004f000 },
	{ "dom0op.domops", 0x00041000 },
	{ "hvm", 0x0008f000 },
	{ "hvm.entryexit", 0x00081000 },
	{ "hvm.handler", 0x00082000 },
	{ "hvm.emul", 0x00084000 },
	{ "mem", 0x0010f000 },
	{ "pv", 0x0020f000 },
	{ "pv.entry", 0x00201000 },
	{ "pv.subcall", 0x00202000 },
	{ "shadow", 0x0040f000 },
	{ "hw", 0x0080f000 },
	{ "hw.pm", 0x00801000 },
	{ "hw.irq", 0x00802000 },
	{ "guest", 0x0800f000 },
	/* These need xen-patches. */
	{ "dom0op.lifecycle", 0x00042000 },
	{ "dom0op.ioreq", 0x00044000 },
	{ "dom0op.hypercall", 0x00048000 },
	{ "hw.kick", 0x00804000 },
	{ "hw.evtchn", 0x00808000 },
};

static uint32_t mask_of_subclass(uint64_t selection, unsigned int subclass)
{
	uint32_t classes = selection >> 16 * subclass & 0xfff;

	return classes ? classes << 16 | 0x1000U << subclass : 0;
}

uint32_t xt_selection_to_mask(uint64_t selection)
{
	uint32_t mask = 0;

	for (unsigned int subclass = 0; subclass < 4; subclass++)
		mask |= mask_of_subclass(selection, subclass);
	return mask;
}

void xt_selection_format(uint64_t selection, struct xt_buffer *out)
{
	const char *separator = "";

	for (size_t i = 0; i < XT_COUNT(names); i++) {
		uint64_t named = xt_selection_of_mask(names[i].mask);

		if ((selection & named) == named) {
			xt_buffer_printf(out, "%s%s", separator, names[i].name);
			selection &= ~named;
			separator = ",";
		}
	}
	for (unsigned int subclass = 0; subclass < 4; subclass++) {
		uint32_t unnamed = mask_of_subclass(selection, subclass);

		if (unnamed) {
			xt_buffer_printf(out, "%s0x%x", separator, unnamed);
			separator = ",";
		}
	}
}

static int fail_name(const char *name, size_t len, struct xt_error *err)
{
	struct xt_buffer known = { 0 };

	for (size_t i = 0; i < XT_COUNT(names); i++)
		xt_buffer_printf(&known, " %s", names[i].name);
	xt_error_set(err, "bad-events",
		     "no event class is called \"%.*s\"; give a number, or some of:%s",
		     (int)xt_min(len, 100), name, xt_buffer_borrow_text(&known));
	xt_buffer_release(&known);
	return -EINVAL;
}

static uint32_t find_mask(const char *name, size_t len)
{
	for (size_t i = 0; i < XT_COUNT(names); i++) {
		if (strlen(names[i].name) == len && strncasecmp(names[i].name, name, len) == 0)
			return names[i].mask;
	}
	return 0;
}

static int add_names(struct xt_event_choice *choice, const char *list, struct xt_error *err)
{
	static const char separators[] = ", \t";
	const char *name = list + strspn(list, separators);

	do {
		size_t len = strcspn(name, separators);
		uint32_t mask = find_mask(name, len);

		if (!mask)
			return fail_name(name, len, err);
		choice->selection |= xt_selection_of_mask(mask);
		if (memchr(name, '.', len))
			choice->named_subclasses |= xt_selection_of_mask(mask);
		name += len + strspn(name + len, separators);
	} while (*name);
	return 0;
}

int xt_event_choice_add(struct xt_event_choice *choice, const char *text, struct xt_error *err)
{
	uint64_t mask = 0;

	if (strcmp(text, "-1") == 0)
		mask = UINT32_MAX;
	else if (!isdigit((unsigned char)*text))
		return add_names(choice, text, err);
	else if (xt_parse_count(text, &mask, err))
		return -EINVAL;

	if (mask > UINT32_MAX)
		return XT_FAIL(err, EINVAL, "bad-events", "%s does not fit in a 32-bit mask", text);
	*choice = (struct xt_event_choice){ .mask = mask };
	return 0;
}

uint32_t xt_event_choice_stock_mask(const struct xt_event_choice *choice)
{
	return choice->mask | xt_selection_to_mask(choice->selection);
}

uint64_t xt_event_choice_selection(const struct xt_event_choice *choice)
{
	if (choice->mask)
		return xt_selection_of_mask(xt_event_choice_stock_mask(choice));
	return choice->selection ? choice->selection : xt_selection_of_mask(XT_MASK_ALL);
}
