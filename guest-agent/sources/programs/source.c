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
#define NAME_EXPIRY_NS XT_NS_PER_S
#define MAX_SCAN_BYTES (16 * XT_MIB)

enum {
	URGENT_BLOCKS = XT_RING_BLOCKS / 8,
	STRAGGLER_WAITS = 100,
};

struct xt_programs {
	struct xt_event_source source;
	struct xt_app_classes classes;
	struct xt_app_list apps;

	/* What the programs that were running had, before the start. */
	bool has_scanned;
	struct xt_offered_event *known;
	size_t known_count;
	void *known_tree;
	uint64_t known_bytes;

	uint64_t stop_time;
	uint64_t round_time;
	uint64_t expiry_ns;
	struct xt_app_merge merge;
};

static int init(void *self, XT_UNUSED struct xt_error *err)
{
	struct xt_programs *programs = self;

	programs->classes.env = programs->source.env;
	programs->apps = (struct xt_app_list){ programs->source.env, .context = programs,
					       .listener = XT_NO_LISTENER, .epoll = -1 };
	programs->merge.classes = &programs->classes;
	programs->stop_time = UINT64_MAX;
	return 0;
}

static void release(void *self)
{
	struct xt_programs *programs = self;

	xt_app_list_close(&programs->apps);
	xt_app_merge_release(&programs->merge);
	xt_app_classes_release(&programs->classes);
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

/*
 * Learn the events of running programs. We then disconnect, so they offer them again at the start.
 */
static int scan(struct xt_programs *programs, struct xt_error *err)
{
	if (programs->has_scanned || programs->source.env->config->is_for_one_program)
		return 0;
	programs->apps.classify = remember;
	if (xt_app_list_open(&programs->apps, err))
		return -EIO;
	xt_app_list_wake(&programs->apps, NULL);
	xt_app_list_close(&programs->apps);
	programs->has_scanned = true;
	XT_SORT(programs->known, programs->known_count, xt_offered_event_compare);
	return 0;
}

/* It scans with a source of its own, since the run's may be recording. */
static int list(const struct xt_source_env *env, enum xt_probe_kind kind, const char *glob,
		xt_probe_lister *take, void *context, struct xt_error *err)
{
	struct xt_programs programs = { .source.env = env };
	int result = init(&programs, err) ?: scan(&programs, err);

	XT_EACH (event, programs.known, programs.known_count) {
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
		       ?: xt_app_classes_add_probe(&programs->classes, probe, programs->known,
						   programs->known_count, err);
}

static uint16_t admit(void *context, const struct xt_offered_event *event)
{
	return xt_app_classes_admit(&((struct xt_programs *)context)->classes, event);
}

static void serve(void *self)
{
	struct xt_programs *programs = self;

	xt_app_list_serve(&programs->apps);
	/* A new program may write at any rate. */
	programs->source.due_ns =
		xt_min(programs->source.due_ns, xt_monotonic_ns() + BUSY_ROUND_NS);
}

static void abandon(struct xt_program *program)
{
	for (uint32_t i = 0; i < program->cpu_count; i++)
		program->readers[i].is_abandoned = true;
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
	if (programs->apps.count)
		xt_app_list_serve(&programs->apps);
	programs->round_time = xt_min(time, programs->stop_time);
	xt_app_merge_begin_round(merge);

	uint64_t linger = (uint64_t)programs->source.env->clock->khz * LINGER_MS;
	bool have_expired = merge->round_ns >= programs->expiry_ns + NAME_EXPIRY_NS;
	if (have_expired)
		programs->expiry_ns = merge->round_ns;
	for (size_t i = 0; i < programs->apps.count; i++) {
		struct xt_program *program = programs->apps.programs[i];

		if (have_expired)
			xt_program_expire_names(program);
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

/* Returns false if it claims more losses than cycles have passed. Our counts could overflow. */
static bool count_losses(const struct xt_programs *programs, struct xt_program *program)
{
	uint64_t max = (xt_node_time() - program->connect_time) * program->cpu_count;

	for (uint32_t i = 0; i < program->cpu_count; i++) {
		uint64_t lost = program->readers[i].lost;

		if (lost > max - xt_min(max, program->lost))
			return false;
		program->lost += lost;
		program->readers[i].lost = 0;
		xt_packet_writer_discard(programs->source.env->writer, i, lost);
	}
	return true;
}

/* A program that has hung up gets one complete round after LINGER_MS, even if it still writes. */
static bool is_done(const struct xt_program *program, bool was_complete)
{
	return program->readers ? was_complete && program->readers->is_abandoned
				: program->socket < 0;
}

static void end_round(void *self)
{
	struct xt_programs *programs = self;
	struct xt_app_list *apps = &programs->apps;
	bool was_complete = programs->source.watermark == UINT64_MAX;
	uint32_t max_blocks = 0;
	bool has_rings = false;
	struct xt_error err;

	programs->merge.count = 0;
	for (size_t i = apps->count; i--;) {
		struct xt_program *program = apps->programs[i];
		bool is_sane = count_losses(programs, program);

		for (uint32_t cpu = 0; cpu < program->cpu_count; cpu++)
			max_blocks = xt_max(max_blocks, program->readers[cpu].blocks_in_round);
		has_rings |= program->cpu_count != 0;
		if (!is_sane) {
			xt_error_set(
				&err, "bad-program",
				"its buffers have been written over; look for a stray pointer");
			xt_app_list_drop(apps, program, &err);
		}
		if (!is_sane || is_done(program, was_complete))
			xt_app_list_remove(apps, i);
	}
	programs->source.due_ns =
		!has_rings ? UINT64_MAX
		: max_blocks >= URGENT_BLOCKS
			? 0
			: xt_monotonic_ns() + (max_blocks ? BUSY_ROUND_NS : QUIET_ROUND_NS);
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
	bool has_probes = programs->classes.probe_count;

	programs->apps.classify = admit;
	programs->apps.overwrites = programs->source.env->writer->limit.overwrites;
	if (xt_app_list_open(&programs->apps, err)) {
		if (!has_probes && geteuid() == 0)
			xt_note(&programs->source.env->notes, err->tag,
				"%.800s; so marks are not recorded", err->text);
		return has_probes ? -EIO : 0;
	}
	programs->source.request_fd = programs->apps.epoll;
	if (has_probes && programs->has_scanned)
		xt_app_list_wake(&programs->apps, do_round);
	return 0;
}

static void stop(void *self)
{
	((struct xt_programs *)self)->stop_time = xt_node_time();
}

static bool has_stragglers(const struct xt_app_list *apps)
{
	for (size_t i = 0; i < apps->count; i++) {
		const struct xt_program *program = apps->programs[i];

		for (uint32_t cpu = 0; program->socket >= 0 && cpu < program->cpu_count; cpu++) {
			const struct xt_cpu_buffer_reader *reader = &program->readers[cpu];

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
	struct xt_app_list *apps = &programs->apps;

	for (int i = 0; i < STRAGGLER_WAITS && has_stragglers(apps); i++) {
		xt_sleep_ns(XT_NS_PER_MS);
		do_round(programs);
	}
	for (size_t i = 0; i < apps->count; i++)
		abandon(apps->programs[i]);
	do_round(programs);
	xt_app_list_close(apps);
	xt_app_classes_explain(&programs->classes);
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
