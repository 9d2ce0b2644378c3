#include "dom0/trace/foreign/babeltrace/metadata.h"

#include <babeltrace2/babeltrace.h>
#include <byteswap.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#define PACKET_MAGIC 0x75d11d57U
/* In CTF 2 the metadata is JSON texts, each after this. */
#define RECORD_SEPARATOR 0x1e

struct packet_header {
	uint32_t magic;
	uint8_t uuid[16];
	uint32_t checksum;
	uint32_t content_bits;
	uint32_t packet_bits;
};

static bool is_cut(int fd, uint64_t size)
{
	struct packet_header header;

	for (uint64_t at = 0; pread(fd, &header, sizeof(header), (off_t)at) == sizeof(header);
	     at += header.packet_bits / 8) {
		if (header.magic == bswap_32(PACKET_MAGIC)) {
			header.content_bits = bswap_32(header.content_bits);
			header.packet_bits = bswap_32(header.packet_bits);
		} else if (header.magic != PACKET_MAGIC) {
			return false;
		}
		if (at + header.content_bits / 8 > size || header.packet_bits / 8 < sizeof(header))
			return true;
	}
	return false;
}

int xt_ctf_check_metadata(const char *dir, bool *is_ctf_2, struct xt_error *err)
{
	char path[PATH_MAX];
	struct stat file;
	char first = 0;
	int result = 0;

	snprintf(path, sizeof(path), "%s/metadata", dir);
	int fd = open(path, O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		return XT_FAIL_ERRNO(err, "cannot-open", "cannot open %s", path);
	*is_ctf_2 = pread(fd, &first, 1, 0) == 1 && first == RECORD_SEPARATOR;
	if (*is_ctf_2 && bt_get_maximal_mip_version() == 0)
		result = XT_FAIL(
			err, ENOTSUP, "old-babeltrace",
			"%s is CTF 2, which libbabeltrace2 %u.%u cannot read; install 2.1 or later, "
			"as Debian 13 has, or record with `lttng create --trace-format=ctf-1.8`",
			dir, bt_version_get_major(), bt_version_get_minor());
	else if (fstat(fd, &file) == 0 && is_cut(fd, file.st_size))
		result = XT_FAIL(
			err, EBADMSG, "bad-ctf",
			"%s stops in the middle of a packet; stop the tracer, and copy the trace again",
			path);
	close(fd);
	return result;
}
