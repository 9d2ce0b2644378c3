#include "formats/xentrace/device.h"

#include <assert.h>
#include <stdio.h>

#include "formats/xentrace/record.h"

enum {
	MAJOR_IDE0 = 3,
	MAJOR_SCSI = 8,
	MAJOR_IDE1 = 22,
	MAJOR_XVD = 202,
	EXTENDED_XVD = 1 << 28,
	LETTERS = 26,
};

void xt_sample_encode(struct xt_buffer *records, uint32_t event, const void *payload, size_t len)
{
	const uint32_t head[3] = { XT_HEADER_HAS_TSC | len / 4 << 28 | event };

	assert(len % 4 == 0 && len / 4 <= XT_RECORD_MAX_WORDS);
	xt_buffer_add(records, head, sizeof(head));
	xt_buffer_add(records, payload, len);
}

static struct xt_label name_disk(const char *prefix, uint32_t disk, uint32_t partition)
{
	char letters[8] = "";
	char *first = letters + sizeof(letters) - 1;
	struct xt_label name;

	for (uint32_t rest = disk + 1; rest; rest = (rest - 1) / LETTERS)
		*--first = (char)('a' + (rest - 1) % LETTERS);
	/* With a precision of 0, the number 0 has no digits. */
	snprintf(name.text, sizeof(name.text), "%s%s%.0u", prefix, first, partition);
	return name;
}

/* The numbers of disks are those of xen-vbd-interface(7). */
struct xt_label xt_device_name(enum xt_device_kind kind, uint16_t domain, uint32_t number)
{
	uint32_t major = number >> 8;
	uint32_t minor = number & 0xff;
	struct xt_label name;

	if (kind == XT_DEVICE_NETWORK)
		snprintf(name.text, sizeof(name.text), "vif%u.%u", domain, number);
	else if (number / EXTENDED_XVD == 1)
		name = name_disk("xvd", (number - EXTENDED_XVD) >> 8, minor);
	else if (major == MAJOR_XVD || major == MAJOR_SCSI)
		name = name_disk(major == MAJOR_XVD ? "xvd" : "sd", minor / 16, minor % 16);
	else if ((major == MAJOR_IDE0 || major == MAJOR_IDE1) && minor < 128)
		name = name_disk("hd", 2 * (major == MAJOR_IDE1) + minor / 64, minor % 64);
	else
		snprintf(name.text, sizeof(name.text), "vbd%u", number);
	return name;
}
