#include "formats/base/cpuset.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

struct xt_cpuset xt_cpuset_first(uint32_t count)
{
	struct xt_cpuset set = { 0 };

	for (uint32_t cpu = 0; cpu < count; cpu++)
		xt_cpuset_add(&set, cpu);
	return set;
}

void xt_cpuset_join(struct xt_cpuset *set, const struct xt_cpuset *other)
{
	for (size_t i = 0; i < sizeof(set->bits); i++)
		set->bits[i] |= other->bits[i];
}

void xt_cpuset_intersect(struct xt_cpuset *set, const struct xt_cpuset *other)
{
	for (size_t i = 0; i < sizeof(set->bits); i++)
		set->bits[i] &= other->bits[i];
}

size_t xt_cpuset_count(const struct xt_cpuset *set)
{
	size_t count = 0;

	for (size_t i = 0; i < sizeof(set->bits); i++)
		count += __builtin_popcount(set->bits[i]);
	return count;
}

uint32_t xt_cpuset_next(const struct xt_cpuset *set, uint32_t from)
{
	while (from < XT_MAX_CPUS && !xt_cpuset_has(set, from))
		from = set->bits[from / 8] ? from + 1 : from / 8 * 8 + 8;
	return from;
}

static int fail_syntax(const char *text, struct xt_error *err)
{
	return XT_FAIL(
		err, EINVAL, "bad-cpus",
		"\"%s\" is not a set of CPUs; write all, a list such as 0,2-5, or a mask such as 0xf",
		text);
}

static int parse_mask(const char *text, uint32_t cpu_count, struct xt_cpuset *set,
		      struct xt_error *err)
{
	const char *digits = text + strlen("0x");
	size_t len = strlen(digits);

	if (!len || strspn(digits, "0123456789abcdefABCDEF") != len)
		return fail_syntax(text, err);
	for (uint32_t cpu = 0; cpu < cpu_count && cpu / 4 < len; cpu++) {
		char digit[] = { digits[len - 1 - cpu / 4], '\0' };

		if (strtoul(digit, NULL, 16) >> cpu % 4 & 1)
			xt_cpuset_add(set, cpu);
	}
	if (xt_cpuset_next(set, 0) == XT_MAX_CPUS)
		return XT_FAIL(err, EINVAL, "bad-cpus",
			       "the mask %s selects none of this host's CPUs, which are 0 to %u",
			       text, cpu_count - 1);
	return 0;
}

static unsigned long take_cpu(const char **at, unsigned long when_absent)
{
	char *end = NULL;

	if (!isdigit((unsigned char)**at))
		return when_absent;
	unsigned long cpu = strtoul(*at, &end, 10);
	*at = end;
	return cpu;
}

static int parse_list(const char *text, uint32_t cpu_count, struct xt_cpuset *set,
		      struct xt_error *err)
{
	const char *at = text;

	do {
		/* As in the stock xentrace, an empty element is CPU 0. */
		unsigned long first = take_cpu(&at, 0);
		unsigned long last = first;

		if (*at == '-') {
			at++;
			last = take_cpu(&at, cpu_count - 1);
		}
		if (*at && *at != ',')
			return fail_syntax(text, err);
		if (xt_max(first, last) >= cpu_count)
			return XT_FAIL(err, EINVAL, "bad-cpus",
				       "there is no CPU %lu; the highest is %u",
				       first > last ? first : last, cpu_count - 1);
		if (first > last)
			return XT_FAIL(err, EINVAL, "bad-cpus",
				       "the range %lu-%lu runs backwards; write %lu-%lu", first,
				       last, last, first);
		for (uint32_t cpu = first; cpu <= last; cpu++)
			xt_cpuset_add(set, cpu);
	} while (*at++);
	return 0;
}

int xt_cpuset_parse(const char *text, uint32_t cpu_count, struct xt_cpuset *set,
		    struct xt_error *err)
{
	*set = (struct xt_cpuset){ 0 };
	if (!*text)
		return fail_syntax(text, err);
	if (strcasecmp(text, "all") == 0) {
		*set = xt_cpuset_first(cpu_count);
		return 0;
	}
	if (strncasecmp(text, "0x", 2) == 0)
		return parse_mask(text, cpu_count, set, err);
	return parse_list(text, cpu_count, set, err);
}

void xt_cpuset_format_list(const struct xt_cpuset *set, struct xt_buffer *out)
{
	const char *separator = "";

	for (uint32_t first = xt_cpuset_next(set, 0); first < XT_MAX_CPUS;) {
		uint32_t last = first;

		while (last + 1 < XT_MAX_CPUS && xt_cpuset_has(set, last + 1))
			last++;
		xt_buffer_printf(out, "%s%u", separator, first);
		if (last > first)
			xt_buffer_printf(out, "-%u", last);
		separator = ",";
		first = xt_cpuset_next(set, last + 1);
	}
}

void xt_cpuset_format_mask(const struct xt_cpuset *set, struct xt_buffer *out)
{
	size_t len = sizeof(set->bits);

	while (len > 1 && !set->bits[len - 1])
		len--;
	xt_buffer_printf(out, "0x%x", set->bits[--len]);
	while (len--)
		xt_buffer_printf(out, "%02x", set->bits[len]);
}
