#include "formats/base/units.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

struct unit {
	const char *name;
	uint64_t factor;
};

struct quantity {
	const struct unit *units; /* ends with an empty entry */
	const char *expected;
};

static const struct unit no_units[] = { { 0 } };

static const struct unit size_units[] = {
	{ "b", 1 },	   { "k", XT_KIB }, { "kb", XT_KIB },
	{ "kib", XT_KIB }, { "m", XT_MIB }, { "mb", XT_MIB },
	{ "mib", XT_MIB }, { "g", XT_GIB }, { "gb", XT_GIB },
	{ "gib", XT_GIB }, { 0 },
};

static const struct unit time_units[] = {
	{ "ns", 1 },
	{ "us", 1000 },
	{ "ms", XT_NS_PER_MS },
	{ "s", XT_NS_PER_S },
	{ "m", 60 * XT_NS_PER_S },
	{ "min", 60 * XT_NS_PER_S },
	{ "h", 3600 * XT_NS_PER_S },
	{ "d", 86400 * XT_NS_PER_S },
	{ 0 },
};

static const struct unit rate_units[] = {
	{ "hz", 1 },	    { "k", 1000 },	 { "khz", 1000 },	{ "m", 1000000 },
	{ "mhz", 1000000 }, { "g", 1000000000 }, { "ghz", 1000000000 }, { 0 },
};

/* Returns where the number ends, or NULL. strtold() alone would take "inf" and exponents. */
static const char *take_number(const char *text, long double *value)
{
	char *end = NULL;
	size_t digits = strspn(text, "0123456789");

	if (text[digits] == '.') {
		size_t decimals = strspn(text + digits + 1, "0123456789");

		*value = strtold(text, &end);
		return decimals && end == text + digits + 1 + decimals ? end : NULL;
	}
	*value = (long double)strtoull(text, &end, 0);
	return digits ? end : NULL;
}

static uint64_t find_factor(const struct unit *units, const char *name)
{
	for (; units->name; units++) {
		if (strcasecmp(units->name, name) == 0)
			return units->factor;
	}
	return 0;
}

static int parse(const char *text, const struct quantity *quantity, uint64_t bare, uint64_t *result,
		 struct xt_error *err)
{
	long double value = 0;
	const char *start = text + strspn(text, " \t");
	const char *unit = take_number(start + (*start == '+'), &value);
	uint64_t factor = 0;

	if (unit) {
		unit += strspn(unit, " \t");
		factor = *unit ? find_factor(quantity->units, unit) : bare;
	}
	if (!factor || (quantity->units == no_units && strchr(text, '.')))
		return XT_FAIL(err, EINVAL, "bad-number", "\"%s\" is not %s", text,
			       quantity->expected);

	value *= (long double)factor;
	if (value > (long double)(INT64_MAX / 2))
		return XT_FAIL(err, EINVAL, "bad-number", "\"%s\" is too large", text);
	*result = (uint64_t)(value + 0.5L);
	return 0;
}

int xt_parse_count(const char *text, uint64_t *count, struct xt_error *err)
{
	static const struct quantity whole = { no_units, "a whole number" };

	return parse(text, &whole, 1, count, err);
}

int xt_parse_size(const char *text, uint64_t bare, uint64_t *bytes, struct xt_error *err)
{
	static const struct quantity size = { size_units, "a size, such as 512K, 64M or 1G" };

	return parse(text, &size, bare, bytes, err);
}

int xt_parse_duration(const char *text, uint64_t bare, uint64_t *ns, struct xt_error *err)
{
	static const struct quantity time = { time_units, "a time, such as 250ms, 30s, 5m or 2h" };

	return parse(text, &time, bare, ns, err);
}

int xt_parse_rate(const char *text, uint64_t *hz, struct xt_error *err)
{
	static const struct quantity rate = { rate_units, "a rate, such as 2400000000 or 2.4G" };

	return parse(text, &rate, 1, hz, err);
}

bool xt_take_decimal(const char **text, uint64_t *number)
{
	size_t len = strspn(*text, XT_DIGITS);

	errno = 0;
	*number = len ? strtoull(*text, NULL, 10) : 0;
	*text += len;
	return len && !errno;
}

bool xt_parse_decimal(const char *text, uint64_t max, uint64_t *number)
{
	return xt_take_decimal(&text, number) && !*text && *number <= max;
}

struct xt_label xt_format_count(uint64_t count)
{
	struct xt_label label = { 0 };
	char digits[24];
	int len = snprintf(digits, sizeof(digits), "%" PRIu64, count);
	char *out = label.text;

	for (int i = 0; i < len; i++) {
		if (i && (len - i) % 3 == 0)
			*out++ = ',';
		*out++ = digits[i];
	}
	return label;
}

struct xt_label xt_format_size(uint64_t bytes)
{
	static const char *const names[] = { "bytes", "KiB", "MiB", "GiB", "TiB" };
	struct xt_label label;
	size_t step = 0;

	while (step + 1 < XT_COUNT(names) && bytes >> (10 * (step + 1)))
		step++;
	uint64_t unit = (uint64_t)1 << (10 * step);
	snprintf(label.text, sizeof(label.text), "%.*f %s", bytes % unit ? 1 : 0,
		 (double)bytes / (double)unit, names[step]);
	return label;
}

struct xt_label xt_format_duration(uint64_t ns)
{
	static const char *const names[] = { "ns", "us", "ms", "s" };
	struct xt_label label;
	double value = (double)ns;
	size_t step = 0;

	for (; step + 1 < XT_COUNT(names) && value >= 1000; step++)
		value /= 1000;
	snprintf(label.text, sizeof(label.text), "%.*f %s", step ? 2 : 0, value, names[step]);
	return label;
}

uint64_t xt_cycles_to_ns(uint64_t cycles, uint64_t khz)
{
	/* For the first hour or so, one division will do. */
	if (cycles < INT64_MAX / XT_NS_PER_MS)
		return cycles * XT_NS_PER_MS / khz;

	uint64_t whole_ms = cycles / khz;
	if (whole_ms >= INT64_MAX / XT_NS_PER_MS)
		return INT64_MAX;
	return whole_ms * XT_NS_PER_MS + cycles % khz * XT_NS_PER_MS / khz;
}

struct xt_label xt_format_cycles(uint64_t cycles, uint64_t khz)
{
	struct xt_label label;

	if (khz)
		return xt_format_duration(xt_cycles_to_ns(cycles, khz));
	snprintf(label.text, sizeof(label.text), "%.32s cycles", xt_format_count(cycles).text);
	return label;
}

uint64_t xt_ns_to_cycles(uint64_t ns, uint64_t khz)
{
	uint64_t whole_ms = ns / XT_NS_PER_MS;

	if (whole_ms >= INT64_MAX / khz)
		return INT64_MAX;
	return whole_ms * khz + (ns % XT_NS_PER_MS * khz + XT_NS_PER_MS - 1) / XT_NS_PER_MS;
}
