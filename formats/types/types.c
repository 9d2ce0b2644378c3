#include "formats/types/types.h"

#include <ctype.h>
#include <stdlib.h>
#include <strings.h>

const char *const xt_show_words[XT_SHOW_COUNT] = {
	[XT_SHOW_DECIMAL] = "decimal", [XT_SHOW_HEX] = "hex",	    [XT_SHOW_ADDRESS] = "address",
	[XT_SHOW_TSC] = "tsc",	       [XT_SHOW_DOMAIN] = "domain", [XT_SHOW_BOOL] = "bool",
};

const char *const xt_unit_words[XT_UNIT_COUNT] = {
	[XT_UNIT_NONE] = "", [XT_UNIT_NS] = "ns",	  [XT_UNIT_US] = "us",
	[XT_UNIT_MS] = "ms", [XT_UNIT_CYCLES] = "cycles", [XT_UNIT_BYTES] = "bytes",
	[XT_UNIT_HZ] = "Hz", [XT_UNIT_KHZ] = "kHz",	  [XT_UNIT_MHZ] = "MHz",
};

const char *const xt_vendor_words[XT_VENDOR_COUNT] = {
	[XT_VENDOR_UNKNOWN] = "",
	[XT_VENDOR_INTEL] = "intel",
	[XT_VENDOR_AMD] = "amd",
};

const struct xt_name *xt_names_find(const struct xt_names *names, uint64_t value)
{
	size_t low = 0;
	size_t high = names->count;

	/* Most enums count from 0. */
	if (value < high && names->list[value].value == value)
		return &names->list[value];
	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (names->list[middle].value == value)
			return &names->list[middle];
		if (names->list[middle].value < value)
			low = middle + 1;
		else
			high = middle;
	}
	return NULL;
}

const struct xt_name *xt_names_find_text(const struct xt_names *names, const char *text)
{
	for (size_t i = 0; i < names->count; i++) {
		if (strcasecmp(names->list[i].text, text) == 0)
			return &names->list[i];
	}
	return NULL;
}

int xt_name_compare_texts(const void *first, const void *second)
{
	return strcasecmp(((const struct xt_name *)first)->text,
			  ((const struct xt_name *)second)->text);
}

bool xt_layout_has_id(const struct xt_layout *layout, uint32_t id)
{
	for (size_t i = 0; i < layout->id_count; i++) {
		if (!((layout->ids[i] ^ id) & ~layout->id_mask))
			return true;
	}
	return false;
}

int xt_parse_release(const char *text, uint32_t *release, struct xt_error *err)
{
	char *end = NULL;
	unsigned long major = strtoul(text, &end, 10);

	if (isdigit((unsigned char)*text) && *end == '.' && isdigit((unsigned char)end[1])) {
		unsigned long minor = strtoul(end + 1, &end, 10);

		*release = XT_RELEASE(major, minor);
		if (major && major < 1000 && minor < 1000 && (!*end || *end == '.' || *end == '-'))
			return 0;
	}
	return XT_FAIL(err, EINVAL, "bad-release", "\"%s\" is not a release of Xen, such as 4.17",
		       text);
}

int xt_parse_vendor(const char *text, enum xt_vendor *vendor, struct xt_error *err)
{
	/* What counts is whether the CPU has VMX or SVM. */
	static const struct {
		const char *name;
		enum xt_vendor vendor;
	} names[] = {
		{ "intel", XT_VENDOR_INTEL },
		{ "GenuineIntel", XT_VENDOR_INTEL },
		{ "CentaurHauls", XT_VENDOR_INTEL },
		{ "  Shanghai  ", XT_VENDOR_INTEL },
		{ "amd", XT_VENDOR_AMD },
		{ "AuthenticAMD", XT_VENDOR_AMD },
		{ "HygonGenuine", XT_VENDOR_AMD },
	};

	for (size_t i = 0; i < XT_COUNT(names); i++) {
		*vendor = names[i].vendor;
		if (strcasecmp(names[i].name, text) == 0)
			return 0;
	}
	*vendor = XT_VENDOR_UNKNOWN;
	return XT_FAIL(err, EINVAL, "bad-vendor", "\"%s\" is not a vendor; write intel or amd",
		       text);
}
