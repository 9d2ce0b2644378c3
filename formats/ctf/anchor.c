#include "formats/ctf/anchor.h"

#include <inttypes.h>

#include "formats/base/units.h"

const char *const xt_anchor_methods[XT_ANCHOR_METHODS] = {
	[XT_ANCHOR_ROUND_TRIP] = "round-trip",
	[XT_ANCHOR_CPUID_MARKS] = "cpuid-marks",
	[XT_ANCHOR_SAME_COUNTER] = "same-counter",
};

void xt_anchor_format(struct xt_buffer *out, const struct xt_anchor *anchor)
{
	xt_buffer_printf(out, "%" PRIu64 " %" PRIu64 " %" PRIu64 " %s\n", anchor->node_time,
			 anchor->host_tsc, anchor->bound_cycles, xt_anchor_methods[anchor->method]);
}

static bool take_number(const char **at, uint64_t *number)
{
	return xt_take_decimal(at, number) && *(*at)++ == ' ';
}

bool xt_anchor_parse(const char *line, struct xt_anchor *anchor)
{
	if (!take_number(&line, &anchor->node_time) || !take_number(&line, &anchor->host_tsc) ||
	    !take_number(&line, &anchor->bound_cycles))
		return false;

	size_t len = strcspn(line, "\r\n");
	for (size_t i = 0; line[len] && i < XT_ANCHOR_METHODS; i++) {
		anchor->method = i;
		if (strlen(xt_anchor_methods[i]) == len &&
		    memcmp(line, xt_anchor_methods[i], len) == 0)
			return true;
	}
	return false;
}
