#include "guest-agent/agent/spool.h"

#include <assert.h>
#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "formats/base/io.h"
#include "formats/base/units.h"

#define PREFIX "packets-"

static struct xt_label name_segment(uint64_t first_serial)
{
	struct xt_label name;

	snprintf(name.text, sizeof(name.text), PREFIX "%016" PRIx64, first_serial);
	return name;
}

static int open_segment(const struct xt_spool *spool, uint64_t first_serial, int flags)
{
	return openat(spool->dir, name_segment(first_serial).text, flags | O_CLOEXEC | O_NOFOLLOW,
		      0600);
}

static void delete_segment(const struct xt_spool *spool, struct xt_spool_segment *segment)
{
	xt_close(&segment->fd);
	if (!segment->is_in_memory)
		unlinkat(spool->dir, name_segment(segment->first_serial).text, 0);
}

static void count_in(struct xt_spool *spool, struct xt_spool_segment *segment,
		     const struct xt_packet *packet)
{
	if (!segment->bytes)
		segment->begin_time = packet->begin_time;
	segment->end_time = xt_max(segment->end_time, packet->end_time);
	segment->next_serial = packet->serial + 1;
	segment->bytes += packet->bytes;
	spool->bytes += packet->bytes;
	spool->next_serial = xt_max(spool->next_serial, segment->next_serial);
}

static bool has_space(const struct xt_spool *spool, const struct xt_spool_segment *segment,
		      const struct xt_packet *packet)
{
	return segment->fd >= 0 && segment->bytes + packet->bytes <= spool->segment_bytes &&
	       packet->end_time - xt_min(packet->end_time, segment->begin_time) <=
		       spool->segment_cycles;
}

static int add_segment(struct xt_spool *spool, const struct xt_packet *packet, const uint8_t *data,
		       bool is_in_memory)
{
	struct xt_spool_segment *segment =
		xt_array_grow(&spool->segments, spool->segment_count, sizeof(*segment));

	if (!segment)
		return -ENOMEM;
	if (!is_in_memory && spool->dir < 0)
		return -ENOSPC;
	segment->first_serial = packet->serial;
	segment->is_in_memory = is_in_memory;
	segment->fd = is_in_memory
			      ? memfd_create("xentrail-counts", MFD_CLOEXEC)
			      : open_segment(spool, packet->serial, O_RDWR | O_CREAT | O_TRUNC);
	if (segment->fd < 0 || xt_pwrite_all(segment->fd, data, packet->bytes, 0)) {
		int result = xt_negative(-errno);

		delete_segment(spool, segment);
		return result;
	}
	if (spool->segment_count++ && !segment[-1].is_in_memory)
		xt_close(&segment[-1].fd);
	count_in(spool, segment, packet);
	return 0;
}

int xt_spool_add(struct xt_spool *spool, const struct xt_packet *packet, const uint8_t *data,
		 bool is_in_memory)
{
	struct xt_spool_segment *last =
		spool->segment_count ? &spool->segments[spool->segment_count - 1] : NULL;

	assert(packet->serial == spool->next_serial);
	if (spool->sink) {
		int result = spool->sink(spool->context, packet, data, is_in_memory);

		spool->next_serial += !result;
		return result;
	}
	if (!last || last->is_in_memory != is_in_memory || !has_space(spool, last, packet))
		return add_segment(spool, packet, data, is_in_memory);
	if (xt_pwrite_all(last->fd, data, packet->bytes, last->bytes)) {
		int result = xt_negative(-errno);

		/* A torn packet that cannot be cut off must stay last, so close the segment. */
		if (ftruncate(last->fd, (off_t)last->bytes) && !is_in_memory)
			xt_close(&last->fd);
		return result;
	}
	count_in(spool, last, packet);
	return 0;
}

void xt_spool_drop_oldest(struct xt_spool *spool)
{
	assert(spool->segment_count);
	spool->bytes -= spool->segments->bytes;
	delete_segment(spool, spool->segments);
	memmove(spool->segments, spool->segments + 1,
		--spool->segment_count * sizeof(*spool->segments));
}

static int load_segment(struct xt_spool *spool, uint64_t first_serial,
			void (*visit)(void *context, const struct xt_packet *), void *context,
			struct xt_error *err)
{
	struct xt_spool_segment *segment =
		xt_array_grow(&spool->segments, spool->segment_count, sizeof(*segment));
	struct xt_packet packet = { 0 };
	struct stat status;

	if (!segment)
		return XT_FAIL_MEMORY(err);
	*segment = (struct xt_spool_segment){ first_serial, first_serial, .fd = -1 };

	int fd = open_segment(spool, first_serial, O_RDONLY);
	if (fd < 0 || fstat(fd, &status)) {
		xt_close(&fd);
		return XT_FAIL_ERRNO(err, "bad-spool", "cannot read the spool");
	}
	while (xt_packet_read_head(fd, segment->bytes, &packet, err) == 0 &&
	       packet.serial == segment->next_serial &&
	       segment->bytes + packet.bytes <= (uint64_t)status.st_size) {
		count_in(spool, segment, &packet);
		visit(context, &packet);
	}
	xt_close(&fd);
	spool->segment_count += segment->bytes != 0;
	return 0;
}

static int is_segment(const struct dirent *entry)
{
	return strncmp(entry->d_name, PREFIX, strlen(PREFIX)) == 0;
}

int xt_spool_load(struct xt_spool *spool, void (*visit)(void *context, const struct xt_packet *),
		  void *context, struct xt_error *err)
{
	struct dirent **entries;
	int count = scandirat(spool->dir, ".", &entries, is_segment, alphasort);
	int result = 0;

	if (count < 0)
		return XT_FAIL_ERRNO(err, "bad-spool", "cannot list the spool");
	for (int i = 0; i < count; i++) {
		uint64_t first_serial = strtoull(entries[i]->d_name + strlen(PREFIX), NULL, 16);

		result = result ?: load_segment(spool, first_serial, visit, context, err);
		free(entries[i]);
	}
	free(entries);
	return result;
}

void xt_spool_release(struct xt_spool *spool)
{
	for (size_t i = 0; i < spool->segment_count; i++)
		xt_close(&spool->segments[i].fd);
	free(spool->segments);
	*spool = (struct xt_spool){ .dir = -1 };
}

int xt_spool_peek(const struct xt_spool *spool, struct xt_spool_cursor *cursor,
		  struct xt_packet *packet, struct xt_error *err)
{
	size_t place = 0;

	while (place < spool->segment_count && spool->segments[place].next_serial <= cursor->serial)
		place++;
	if (place == spool->segment_count) {
		/* An open file would keep the disk space of a deleted segment. */
		if (!place)
			xt_close(&cursor->fd);
		return -ENOENT;
	}

	const struct xt_spool_segment *segment = &spool->segments[place];
	if (cursor->fd < 0 || cursor->segment != segment->first_serial) {
		xt_close(&cursor->fd);
		cursor->fd = segment->fd >= 0
				     ? fcntl(segment->fd, F_DUPFD_CLOEXEC, 0)
				     : open_segment(spool, segment->first_serial, O_RDONLY);
		cursor->segment = segment->first_serial;
		cursor->offset = 0;
	}
	if (cursor->fd < 0)
		return XT_FAIL(err, EIO, "bad-spool", "cannot open a file of the spool: %m");
	for (;; cursor->offset += packet->bytes) {
		if (xt_packet_read_head(cursor->fd, cursor->offset, packet, err))
			return -EIO;
		if (packet->serial >= cursor->serial)
			return 0;
	}
}

int xt_spool_take(struct xt_spool_cursor *cursor, const struct xt_packet *packet, uint8_t *data,
		  struct xt_error *err)
{
	if (xt_pread_all(cursor->fd, data, packet->bytes, cursor->offset))
		return XT_FAIL_ERRNO(err, "bad-spool", "cannot read the spool");
	cursor->offset += packet->bytes;
	cursor->serial = packet->serial + 1;
	return 0;
}
