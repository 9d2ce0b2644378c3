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

#include "guest-agent/agent/source.h"

#define FIELDS XT_COMMON_FIELDS " count:u64 text:string"

enum {
	MAX_PROBES = 16,
	EVENTS_IN_ROUND = 4096,
	BURST_TEXT_BYTES = 200,
};

struct __attribute__((packed)) payload {
	uint32_t tid;
	uint32_t pid;
	char comm[5];
	uint64_t count;
	char text[BURST_TEXT_BYTES + 1];
};

struct fake {
	struct xt_event_source source;
	int events_left; /* in this round */
	uint64_t start_time;
	uint64_t stop_time;
	size_t probe_count;
	struct fake_probe {
		bool is_burst;
		uint16_t class;
		uint64_t count;
	} probes[MAX_PROBES];
	struct fake_probe *earliest;
};

static int list(const struct xt_source_env *env, enum xt_probe_kind kind, const char *glob,
		xt_probe_lister *take, void *context, struct xt_error *err)
{
	static const char *const names[] = { "kprobe:burst", "kprobe:steady" };

	(void)env, (void)err;
	for (size_t i = 0; i < XT_COUNT(names) && kind == XT_PROBE_KPROBE; i++) {
		if (fnmatch(glob, names[i] + strlen("kprobe:"), 0) == 0)
			take(context, names[i], "count:u64 text:string");
	}
	return 0;
}

static int arm(void *self, const struct xt_probe *probe, struct xt_error *err)
{
	struct fake *fake = self;
	bool is_burst = strcmp(probe->name, "burst") == 0;

	if (probe->kind != XT_PROBE_KPROBE || (!is_burst && strcmp(probe->name, "steady") != 0) ||
	    fake->probe_count == MAX_PROBES)
		return XT_FAIL(err, ENOENT, "probe-no-symbol", "the kernel has no function \"%s\"",
			       probe->name);

	int class = xt_classes_add(fake->source.env->classes,
				   is_burst ? "kprobe.burst" : "kprobe.steady", FIELDS, err);
	if (class < 0 ||
	    xt_classes_set_filter(fake->source.env->classes, class, probe->filter, err))
		return -EINVAL;
	fake->probes[fake->probe_count++] = (struct fake_probe){ is_burst, class };
	return 0;
}

static int start(void *self, struct xt_error *err)
{
	struct fake *fake = self;

	(void)err;
	fake->start_time = xt_node_time();
	fake->stop_time = UINT64_MAX;
	return 0;
}

static void stop(void *self)
{
	((struct fake *)self)->stop_time = xt_node_time();
}

/* When the probe's next event happens; UINT64_MAX if it has no more. */
static uint64_t find_next_time(const struct fake *fake, const struct fake_probe *probe)
{
	uint64_t max_bytes = fake->source.env->writer->limit.max_bytes;
	uint64_t event_bytes = XT_PACKET_EVENT_HEAD_BYTES + sizeof(struct payload);
	uint64_t time = fake->start_time + probe->count * fake->source.env->clock->khz;

	if (!probe->is_burst)
		return time <= fake->stop_time ? time : UINT64_MAX;
	return probe->count * event_bytes > max_bytes + max_bytes / 4
		       ? UINT64_MAX
		       : xt_min(fake->start_time + probe->count, fake->stop_time);
}

static void emit(struct fake *fake, struct fake_probe *probe, uint64_t time)
{
	const struct xt_source_env *env = fake->source.env;
	struct payload payload = { 101, 100, "fake", probe->count };
	size_t text_bytes = probe->is_burst ? BURST_TEXT_BYTES : 2;
	uint32_t cpu = probe->count++ % xt_min(env->cpu_count, 2);
	const struct xt_packet_event event = {
		probe->class,
		time,
		{ (const uint8_t *)&payload, offsetof(struct payload, text) + text_bytes + 1 },
	};

	memset(payload.text, 'x', text_bytes);
	xt_source_deliver(env, cpu, &event);
}

static void choose_earliest(struct fake *fake)
{
	fake->source.watermark = UINT64_MAX;
	for (size_t i = 0; i < fake->probe_count; i++) {
		uint64_t next = find_next_time(fake, &fake->probes[i]);

		if (next < fake->source.watermark) {
			fake->earliest = &fake->probes[i];
			fake->source.watermark = next;
		}
	}
}

static void begin_round(void *self, uint64_t time)
{
	(void)time;
	((struct fake *)self)->events_left = EVENTS_IN_ROUND;
	choose_earliest(self);
}

static bool advance(void *self, uint64_t time)
{
	struct fake *fake = self;

	do {
		emit(fake, fake->earliest, fake->source.watermark);
		choose_earliest(fake);
	} while (--fake->events_left && fake->source.watermark <= time);
	return !fake->events_left;
}

static const struct xt_source_ops fake_source = {
	.kinds = 1U << XT_PROBE_KPROBE | 1U << XT_PROBE_TRACEPOINT,
	.size = sizeof(struct fake),
	.list = list,
	.arm = arm,
	.start = start,
	.begin_round = begin_round,
	.advance = advance,
	.stop = stop,
};

extern const struct xt_source_ops xt_programs_source;

const struct xt_source_ops *const xt_source_table[] = { &xt_programs_source, &fake_source, NULL };
