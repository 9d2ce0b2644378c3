/*
 * A source with no kernel behind it, which makes build/fake-agent of the real agent
 *
 *   kprobe:steady   1,000 events a second, on up to two vCPUs in turn
 *   kprobe:burst    at once, a quarter more than the agreed limit holds
 *
 * Each numbers its events from 0, in the field "count".
 */
#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>

#include "guest-agent/agent/kernel_source.h"
#include "guest-agent/agent/node_clock.h"

#define FIELDS XT_COMMON_FIELDS " count:u64 text:string"

enum {
	MAX_PROBES = 16,
	EVENTS_IN_TURN = 4096,
	BURST_TEXT_BYTES = 200,
};

struct __attribute__((packed)) payload {
	uint32_t tid;
	uint32_t pid;
	char comm[5];
	uint64_t count;
	char text[BURST_TEXT_BYTES + 1];
};

struct xt_kernel_source {
	const struct xt_kernel_source_setup *setup;
	uint64_t cycles_in_ms;
	uint64_t start_time;
	uint64_t stop_time;
	size_t probe_count;
	struct fake_probe {
		bool is_burst;
		uint16_t class;
		uint64_t count;
	} probes[MAX_PROBES];
};

unsigned int xt_kernel_source_find_kinds(void)
{
	return 1U << XT_PROBE_KPROBE | 1U << XT_PROBE_TRACEPOINT;
}

int xt_kernel_source_list(const char *pattern, unsigned int kinds, xt_name_taker *take,
			  void *context, struct xt_error *err)
{
	static const char *const names[] = { "kprobe:burst", "kprobe:steady" };

	(void)err;
	for (size_t i = 0; i < XT_COUNT(names) && kinds & 1U << XT_PROBE_KPROBE; i++) {
		if (fnmatch(pattern, names[i], 0) == 0)
			take(context, names[i], "count:u64 text:string");
	}
	return 0;
}

int xt_kernel_source_create(const struct xt_kernel_source_setup *setup,
			    struct xt_kernel_source **out, struct xt_error *err)
{
	*out = calloc(1, sizeof(**out));
	if (!*out)
		return XT_FAIL_MEMORY(err);
	(*out)->setup = setup;
	(*out)->cycles_in_ms = setup->clock->khz;
	return 0;
}

void xt_kernel_source_destroy(struct xt_kernel_source *source)
{
	free(source);
}

int xt_kernel_source_add(struct xt_kernel_source *source, const struct xt_probe *probe,
			 struct xt_error *err)
{
	bool is_burst = strcmp(probe->name, "burst") == 0;

	if (probe->kind != XT_PROBE_KPROBE || (!is_burst && strcmp(probe->name, "steady") != 0) ||
	    source->probe_count == MAX_PROBES)
		return XT_FAIL(err, ENOENT, "probe-no-symbol", "the kernel has no function \"%s\"",
			       probe->name);

	int class = xt_classes_add(source->setup->classes,
				   is_burst ? "kprobe.burst" : "kprobe.steady", FIELDS, err);
	if (class < 0)
		return -EINVAL;
	source->probes[source->probe_count++] = (struct fake_probe){ is_burst, class };
	return 0;
}

void xt_kernel_source_cut(struct xt_kernel_source *source, size_t first)
{
	while (source->probe_count && source->probes[source->probe_count - 1].class >= first)
		source->probe_count--;
}

int xt_kernel_source_start(struct xt_kernel_source *source, struct xt_error *err)
{
	(void)err;
	source->start_time = xt_node_time();
	source->stop_time = UINT64_MAX;
	return 0;
}

void xt_kernel_source_stop(struct xt_kernel_source *source)
{
	source->stop_time = xt_node_time();
}

/* When the probe's next event happens; UINT64_MAX if it has no more. */
static uint64_t find_next_time(const struct xt_kernel_source *source,
			       const struct fake_probe *probe)
{
	uint64_t max_bytes = source->setup->writer->limit.max_bytes;
	uint64_t event_bytes = XT_PACKET_EVENT_HEAD_BYTES + sizeof(struct payload);
	uint64_t time = source->start_time + probe->count * source->cycles_in_ms;

	if (!probe->is_burst)
		return time <= source->stop_time ? time : UINT64_MAX;
	return probe->count * event_bytes > max_bytes + max_bytes / 4
		       ? UINT64_MAX
		       : xt_min(source->start_time + probe->count, source->stop_time);
}

static void emit(struct xt_kernel_source *source, struct fake_probe *probe, uint64_t time)
{
	const struct xt_kernel_source_setup *setup = source->setup;
	struct payload payload = { 101, 100, "fake", probe->count };
	size_t text_bytes = probe->is_burst ? BURST_TEXT_BYTES : 2;
	uint32_t cpu = probe->count++ % xt_min(setup->cpu_count, 2);
	const struct xt_packet_event event = {
		probe->class,
		time,
		{ (const uint8_t *)&payload, offsetof(struct payload, text) + text_bytes + 1 },
	};

	memset(payload.text, 'x', text_bytes);
	xt_kernel_source_deliver(setup, cpu, &event);
}

bool xt_kernel_source_drain(struct xt_kernel_source *source, uint64_t time)
{
	for (int i = 0; i < EVENTS_IN_TURN; i++) {
		struct fake_probe *earliest = NULL;
		uint64_t least = UINT64_MAX;

		for (size_t place = 0; place < source->probe_count; place++) {
			uint64_t next = find_next_time(source, &source->probes[place]);

			earliest = next < least ? &source->probes[place] : earliest;
			least = xt_min(least, next);
		}
		if (!earliest || least > time)
			return false;
		emit(source, earliest, least);
	}
	return true;
}

size_t xt_kernel_source_fill_polls(const struct xt_kernel_source *source, struct pollfd *polls)
{
	(void)source;
	(void)polls;
	return 0;
}

void xt_kernel_source_sweep(pid_t pid)
{
	(void)pid;
}
