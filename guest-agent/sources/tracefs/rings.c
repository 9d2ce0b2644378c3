#include "guest-agent/sources/tracefs/rings.h"

#include <assert.h>
#include <kbuffer.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <tracefs.h>
#include <unistd.h>

#include "formats/base/io.h"

struct ring {
	int fd;
	bool is_online;
	bool was_read; /* since its losses were taken; an empty ring has lost nothing */
	uint64_t losses;
	struct kbuffer *parser;
	void *page;
	void *record; /* the next one, or NULL */
	unsigned long long time;
};

struct xt_rings {
	struct tracefs_instance *instance;
	size_t page_bytes;
	struct ring *earliest; /* the one that has the next record, or NULL */
	uint32_t count;
	struct ring list[];
};

static int open_ring(struct xt_rings *rings, uint32_t cpu, struct xt_error *err)
{
	struct ring *ring = &rings->list[cpu];
	char path[64];

	snprintf(path, sizeof(path), "per_cpu/cpu%u/trace_pipe_raw", cpu);
	ring->fd = tracefs_instance_file_open(rings->instance, path, O_RDONLY | O_NONBLOCK);
	if (ring->fd < 0 && errno != ENOENT && errno != ENODEV)
		return XT_FAIL_ERRNO(err, "probe-failed", "cannot open tracefs's %s", path);
	ring->parser = kbuffer_alloc(KBUFFER_LSIZE_SAME_AS_HOST, KBUFFER_ENDIAN_SAME_AS_HOST);
	ring->page = malloc(rings->page_bytes);
	return ring->parser && ring->page ? 0 : XT_FAIL_MEMORY(err);
}

int xt_rings_open(struct tracefs_instance *instance, uint32_t cpu_count, struct xt_rings **out,
		  struct xt_error *err)
{
	struct xt_rings *rings = calloc(1, sizeof(*rings) + cpu_count * sizeof(struct ring));

	if (!rings)
		return XT_FAIL_MEMORY(err);
	rings->instance = instance;
	rings->page_bytes = getpagesize();
	while (rings->count < cpu_count) {
		if (open_ring(rings, rings->count++, err)) {
			xt_rings_close(rings);
			return -EIO;
		}
	}
	*out = rings;
	return 0;
}

void xt_rings_close(struct xt_rings *rings)
{
	for (uint32_t cpu = 0; rings && cpu < rings->count; cpu++) {
		xt_close(&rings->list[cpu].fd);
		if (rings->list[cpu].parser)
			kbuffer_free(rings->list[cpu].parser);
		free(rings->list[cpu].page);
	}
	free(rings);
}

static void read_page(const struct xt_rings *rings, struct ring *ring)
{
	while (!ring->record && ring->fd >= 0) {
		ssize_t got = read(ring->fd, ring->page, rings->page_bytes);

		/* A CPU that has never been online has no ring yet, and polling it would spin. */
		ring->is_online = got >= 0 || errno == EAGAIN;
		if (got <= 0)
			return;
		ring->was_read = true;
		if (kbuffer_load_subbuffer(ring->parser, ring->page) == 0)
			ring->record = kbuffer_read_event(ring->parser, &ring->time);
	}
}

static uint64_t choose_earliest(struct xt_rings *rings)
{
	uint64_t time = UINT64_MAX;

	rings->earliest = NULL;
	XT_EACH (ring, rings->list, rings->count) {
		if (ring->record && ring->time < time) {
			rings->earliest = ring;
			time = ring->time;
		}
	}
	return time;
}

uint64_t xt_rings_refresh(struct xt_rings *rings)
{
	for (uint32_t cpu = 0; cpu < rings->count; cpu++)
		read_page(rings, &rings->list[cpu]);
	return choose_earliest(rings);
}

struct xt_ring_record xt_rings_peek(const struct xt_rings *rings)
{
	const struct ring *ring = rings->earliest;

	assert(ring);
	return (struct xt_ring_record){ ring - rings->list,
					ring->time,
					{ ring->record, kbuffer_event_size(ring->parser) } };
}

uint64_t xt_rings_next(struct xt_rings *rings)
{
	struct ring *ring = rings->earliest;

	ring->record = kbuffer_next_event(ring->parser, &ring->time);
	read_page(rings, ring);
	return choose_earliest(rings);
}

uint64_t xt_rings_take_losses(struct xt_rings *rings, uint32_t cpu)
{
	static const char *const keys[] = { "\noverrun:", "\ncommit overrun:",
					    "\ndropped events:" };
	struct ring *ring = &rings->list[cpu];
	uint64_t known = ring->losses;
	uint64_t sum = 0;
	char path[64];

	if (!ring->was_read)
		return 0;
	snprintf(path, sizeof(path), "per_cpu/cpu%u/stats", cpu);

	char *text = tracefs_instance_file_read(rings->instance, path, NULL);
	for (size_t i = 0; text && i < XT_COUNT(keys); i++) {
		const char *line = strstr(text, keys[i]);

		sum += line ? strtoull(line + strlen(keys[i]), NULL, 10) : 0;
	}
	ring->was_read = !text;
	ring->losses = xt_max(known, sum);
	free(text);
	return ring->losses - known;
}

size_t xt_rings_fill_polls(const struct xt_rings *rings, struct pollfd *polls)
{
	size_t count = 0;

	for (uint32_t cpu = 0; cpu < rings->count; cpu++) {
		if (rings->list[cpu].is_online)
			polls[count++] = (struct pollfd){ rings->list[cpu].fd, POLLIN };
	}
	return count;
}
