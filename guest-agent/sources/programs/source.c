/*
 * The source of the events that programs write through libxentrail
 *
 * A writer makes no system call, so nothing tells us that a ring has filled. We read them at
 * intervals, which are shorter while they have more.
 */
#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "formats/base/clock.h"
#include "guest-agent/sources/programs/app_list.h"
#include "guest-agent/sources/programs/app_merge.h"

/* The other threads of a process that is ending can outlive its listener. */
#define LINGER_MS 100
#define QUIET_ROUND_NS (10 * XT_NS_PER_MS)
#define BUSY_ROUND_NS XT_NS_PER_MS
#define ERA_NS XT_NS_PER_S
#define MAX_SCAN_BYTES (16 * XT_MIB)

enum {
	URGENT_BLOCKS = XT_RING_BLOCKS / 8,
	STRAGGLER_WAITS = 100,
};

struct xt_programs {
	struct xt_event_source source;
	struct xt_app_classes app_classes;
	struct xt_app_list app_list;

	/* What the programs that were running had, before the start. */
	bool has_scanned;
	struct xt_offered_event *known;
	size_t known_count;
	void *known_tree;
	uint64_t known_bytes;

	uint64_t stop_time;
	uint64_t round_time;
	uint64_t era_ns;
	struct xt_app_merge merge;
};

static int init(void *self, struct xt_error *err)
{
	struct xt_programs *programs = self;

	(void)err;
	programs->app_classes.env = programs->source.env;
	programs->app_list = (struct xt_app_list){ programs->source.env, .context = programs,
						   .listener = XT_NO_LISTENER, .epoll = -1 };
	programs->merge.app_classes = &programs->app_classes;
	programs->stop_time = UINT64_MAX;
	return 0;
}

static void release(void *self)
{
	struct xt_programs *programs = self;

	xt_app_list_close(&programs->app_list);
	xt_app_merge_release(&programs->merge);
	xt_app_classes_release(&programs->app_classes);
	tdestroy(programs->known_tree, free);
	free(programs->known);
}

static uint16_t remember(void *context, const struct xt_offered_event *event)
{
	struct xt_programs *programs = context;
	size_t bytes = sizeof(*event) + strlen(event->name) + strlen(event->fields);

	if (programs->known_bytes + bytes > MAX_SCAN_BYTES ||
	    tfind(event, &programs->known_tree, xt_offered_event_compare) ||
	    !xt_array_grow(&programs->known, programs->known_count, sizeof(*event)))
		return XT_NOT_WANTED;

	struct xt_offered_event *copy = xt_offered_event_copy(event, sizeof(*event));
	if (copy && tsearch(copy, &programs->known_tree, xt_offered_event_compare))
		programs->known[programs->known_count++] = *copy;
	else
		free(copy);
	programs->known_bytes += bytes;
	return XT_NOT_WANTED;
}

/* Then we hang up, so that they offer it all again at the start. */
static int scan(struct xt_programs *programs, struct xt_error *err)
{
	if (programs->has_scanned || programs->source.env->config->is_for_one_program)
		return 0;
	programs->app_list.judge = remember;
	if (xt_app_list_open(&programs->app_list, err))
		return -EIO;
	xt_app_list_call(&programs->app_list, NULL);
	xt_app_list_close(&programs->app_list);
	programs->has_scanned = true;
	if (programs->known_count)
		qsort(programs->known, programs->known_count, sizeof(*programs->known),
		      xt_offered_event_compare);
	return 0;
}

/* It scans with a source of its own, since the run's may be recording. */
static int list(const struct xt_source_env *env, enum xt_probe_kind kind, const char *glob,
		xt_probe_lister *take, void *context, struct xt_error *err)
{
	struct xt_programs programs = { .source.env = env };
	int result = init(&programs, err) ?: scan(&programs, err);

	for (size_t i = 0; i < programs.known_count; i++) {
		const struct xt_offered_event *event = &programs.known[i];
		char probe[sizeof("event:") + XT_MAX_NAME_BYTES];

		snprintf(probe, sizeof(probe), "%s:%s", xt_probe_kinds[kind], event->name);
		if (!*glob || xt_event_name_matches(glob, event->name))
			take(context, probe, event->fields);
	}
	release(&programs);
	return result;
}

static int arm(void *self, const struct xt_probe *probe, struct xt_error *err)
{
	struct xt_programs *programs = self;

	return scan(programs, err)
		       ?: xt_app_classes_add_probe(&programs->app_classes, probe, programs->known,
						   programs->known_count, err);
}

static uint16_t admit(void *context, const struct xt_offered_event *event)
{
	return xt_app_classes_admit(&((struct xt_programs *)context)->app_classes, event);
}

static void serve(void *self)
{
	struct xt_programs *programs = self;

	xt_app_list_serve(&programs->app_list);
	/* A program that has just come may write at any rate. */
	programs->source.due_ns =
		xt_min(programs->source.due_ns, xt_monotonic_ns() + BUSY_ROUND_NS);
}

static void abandon(struct xt_program *program)
{
	for (uint32_t i = 0; i < program->cpu_buffer_count; i++)
		program->cpu_buffers[i].is_abandoned = true;
}

static void set_watermark(struct xt_programs *programs)
{
	uint64_t next_time = xt_app_merge_next_time(&programs->merge);

	programs->source.watermark = next_time <= programs->round_time ? next_time : UINT64_MAX;
}

static void begin_round(void *self, uint64_t time)
{
	struct xt_programs *programs = self;
	struct xt_app_merge *merge = &programs->merge;

	/* Its system call also gives what was committed before @time a moment to become visible. */
	if (programs->app_list.count)
		xt_app_list_serve(&programs->app_list);
	programs->round_time = xt_min(time, programs->stop_time);
	xt_app_merge_begin_round(merge);

	uint64_t linger = (uint64_t)programs->source.env->clock->khz * LINGER_MS;
	bool is_new_era = merge->round_ns >= programs->era_ns + ERA_NS;
	if (is_new_era)
		programs->era_ns = merge->round_ns;
	for (size_t i = 0; i < programs->app_list.count; i++) {
		struct xt_program *program = programs->app_list.programs[i];

		if (is_new_era)
			xt_program_begin_era(program);
		if (program->socket < 0 && programs->round_time >= program->hung_up_time + linger)
			abandon(program);
		xt_app_merge_add_program(merge, program);
	}
	set_watermark(programs);
}

static bool advance(void *self, uint64_t time)
{
	struct xt_programs *programs = self;

	xt_app_merge_advance(&programs->merge, xt_min(time, programs->round_time));
	set_watermark(programs);
	return false;
}

/* Nobody makes an event in every cycle. Larger claims could overflow the run's counts. */
static bool count_losses(const struct xt_programs *programs, struct xt_program *program)
{
	uint64_t most = (xt_node_time() - program->called_time) * program->ring.cpu_buffer_count;

	for (uint32_t i = 0; i < program->ring.cpu_buffer_count; i++) {
		uint64_t lost = program->cpu_buffers[i].lost;

		if (lost > most - xt_min(most, program->lost))
			return false;
		program->lost += lost;
		program->cpu_buffers[i].lost = 0;
		xt_packet_writer_discard(programs->source.env->writer, i, lost);
	}
	return true;
}

/* One that has hung up gets one whole round after its linger, however it goes on writing. */
static bool is_done(const struct xt_program *program, bool was_whole)
{
	return program->cpu_buffers ? was_whole && program->cpu_buffers->is_abandoned
				    : program->socket < 0;
}

static void end_round(void *self)
{
	struct xt_programs *programs = self;
	struct xt_app_list *app_list = &programs->app_list;
	bool was_whole = programs->source.watermark == UINT64_MAX;
	uint32_t most_blocks = 0;
	bool has_rings = false;
	struct xt_error err;

	programs->merge.count = 0;
	for (size_t i = app_list->count; i--;) {
		struct xt_program *program = app_list->programs[i];
		bool is_sane = !program->cpu_buffers || count_losses(programs, program);

		for (uint32_t cpu = 0; cpu < program->cpu_buffer_count; cpu++)
			most_blocks =
				xt_max(most_blocks, program->cpu_buffers[cpu].blocks_in_round);
		has_rings |= program->cpu_buffers != NULL;
		if (!is_sane) {
			xt_error_set(
				&err, "bad-program",
				"its buffers have been written over; look for a stray pointer");
			xt_app_list_dismiss(app_list, program, &err);
		}
		if (!is_sane || is_done(program, was_whole))
			xt_app_list_remove(app_list, i);
	}
	programs->source.due_ns =
		!has_rings ? UINT64_MAX
		: most_blocks >= URGENT_BLOCKS
			? 0
			: xt_monotonic_ns() + (most_blocks ? BUSY_ROUND_NS : QUIET_ROUND_NS);
}

static void do_round(void *self)
{
	begin_round(self, xt_node_time());
	advance(self, UINT64_MAX);
	end_round(self);
}

/* It returns once the programs that are running have begun to write. */
static int start(void *self, struct xt_error *err)
{
	struct xt_programs *programs = self;
	bool has_probes = programs->app_classes.probe_count;

	programs->app_list.judge = admit;
	programs->app_list.overwrites = programs->source.env->writer->limit.overwrites;
	if (xt_app_list_open(&programs->app_list, err)) {
		if (!has_probes && geteuid() == 0)
			xt_note(&programs->source.env->notes, err->tag,
				"%.800s; so marks are not recorded", err->text);
		return has_probes ? -EIO : 0;
	}
	programs->source.request_fd = programs->app_list.epoll;
	if (has_probes && programs->has_scanned)
		xt_app_list_call(&programs->app_list, do_round);
	return 0;
}

static void stop(void *self)
{
	((struct xt_programs *)self)->stop_time = xt_node_time();
}

static bool has_stragglers(const struct xt_app_list *app_list)
{
	for (size_t i = 0; i < app_list->count; i++) {
		const struct xt_program *program = app_list->programs[i];

		for (uint32_t cpu = 0; program->socket >= 0 && cpu < program->cpu_buffer_count;
		     cpu++) {
			const struct xt_cpu_buffer_reader *reader = &program->cpu_buffers[cpu];

			if (reader->straggler_count &&
			    reader->straggler_count == reader->stragglers_seen)
				return true;
		}
	}
	return false;
}

static void finish(void *self)
{
	struct xt_programs *programs = self;
	struct xt_app_list *app_list = &programs->app_list;

	for (int i = 0; i < STRAGGLER_WAITS && has_stragglers(app_list); i++) {
		xt_sleep_ns(XT_NS_PER_MS);
		do_round(programs);
	}
	for (size_t i = 0; i < app_list->count; i++)
		abandon(app_list->programs[i]);
	do_round(programs);
	xt_app_list_close(app_list);
	xt_app_classes_explain(&programs->app_classes);
}

const struct xt_source_ops xt_programs_source = {
	.kinds = 1U << XT_PROBE_EVENT,
	.size = sizeof(struct xt_programs),
	.starts_without_probes = true, /* for marks and breakpoints */
	.list = list,
	.clean_up = xt_app_listener_clean_up,
	.init = init,
	.release = release,
	.arm = arm,
	.start = start,
	.serve = serve,
	.begin_round = begin_round,
	.advance = advance,
	.end_round = end_round,
	.stop = stop,
	.finish = finish,
};
