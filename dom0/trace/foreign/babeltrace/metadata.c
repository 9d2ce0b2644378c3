#include "dom0/trace/foreign/babeltrace/metadata.h"

#include <byteswap.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#define PACKET_MAGIC 0x75d11d57U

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

int xt_ctf_check_metadata(const char *dir, struct xt_error *err)
{
	char path[PATH_MAX];
	struct stat file;
	int result = 0;

	snprintf(path, sizeof(path), "%s/metadata", dir);
	int fd = open(path, O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		return XT_FAIL_ERRNO(err, "cannot-open", "cannot open %s", path);
	if (fstat(fd, &file) == 0 && is_cut(fd, file.st_size))
		result = XT_FAIL(
			err, EBADMSG, "bad-ctf",
			"%s stops in the middle of a packet; stop the tracer, and copy the trace again",
			path);
	close(fd);
	return result;
}
