#include "guest-agent/sources/programs/programs.h"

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
	const struct xt_kernel_source_setup *setup;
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
	uint64_t due_ns;
	uint64_t era_ns;
	struct xt_app_merge merge;
};

struct xt_programs *xt_programs_create(const struct xt_kernel_source_setup *setup)
{
	struct xt_programs *programs = calloc(1, sizeof(*programs));

	if (!programs)
		return NULL;
	programs->setup = setup;
	programs->app_classes.setup = setup;
	programs->app_list = (struct xt_app_list){ setup, .context = programs,
						   .listener = XT_NO_LISTENER, .epoll = -1 };
	programs->merge.app_classes = &programs->app_classes;
	programs->stop_time = UINT64_MAX;
	return programs;
}

void xt_programs_destroy(struct xt_programs *programs)
{
	if (!programs)
		return;
	xt_app_list_close(&programs->app_list);
	xt_app_merge_release(&programs->merge);
	xt_app_classes_release(&programs->app_classes);
	tdestroy(programs->known_tree, free);
	free(programs->known);
	free(programs);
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
	if (programs->has_scanned || programs->setup->config->is_for_one_program)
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

int xt_programs_list(struct xt_programs *programs, const char *pattern, xt_name_taker *take,
		     void *context, struct xt_error *err)
{
	if (scan(programs, err))
		return -EIO;
	for (size_t i = 0; i < programs->known_count; i++) {
		const struct xt_offered_event *event = &programs->known[i];
		char probe[sizeof("event:") + XT_MAX_NAME_BYTES];

		snprintf(probe, sizeof(probe), "event:%s", event->name);
		if (xt_event_name_matches(pattern, event->name))
			take(context, probe, event->fields);
	}
	return 0;
}

int xt_programs_add_probe(struct xt_programs *programs, const struct xt_probe *probe,
			  struct xt_error *err)
{
	return scan(programs, err)
		       ?: xt_app_classes_add_probe(&programs->app_classes, probe, programs->known,
						   programs->known_count, err);
}

static uint16_t admit(void *context, const struct xt_offered_event *event)
{
	return xt_app_classes_admit(&((struct xt_programs *)context)->app_classes, event);
}

static void do_round(void *context)
{
	struct xt_programs *programs = context;

	xt_programs_begin_round(programs, xt_node_time());
	xt_programs_advance(programs, UINT64_MAX);
	xt_programs_end_round(programs);
}

int xt_programs_start(struct xt_programs *programs, struct xt_error *err)
{
	bool has_probes = programs->app_classes.probe_count;

	programs->app_list.judge = admit;
	programs->app_list.overwrites = programs->setup->writer->limit.overwrites;
	if (xt_app_list_open(&programs->app_list, err)) {
		if (!has_probes && geteuid() == 0)
			xt_note(&programs->setup->notes, err->tag,
				"%.800s; so marks are not recorded", err->text);
		return has_probes ? -EIO : 0;
	}
	if (has_probes && programs->has_scanned)
		xt_app_list_call(&programs->app_list, do_round);
	return 0;
}

int xt_programs_fd(const struct xt_programs *programs)
{
	return programs->app_list.epoll;
}

void xt_programs_serve(struct xt_programs *programs)
{
	xt_app_list_serve(&programs->app_list);
	/* A program that has just come may write at any rate. */
	programs->due_ns = xt_min(programs->due_ns, xt_monotonic_ns() + BUSY_ROUND_NS);
}

uint64_t xt_programs_due_ns(const struct xt_programs *programs)
{
	return programs->app_list.count ? programs->due_ns : UINT64_MAX;
}

static void abandon(struct xt_program *program)
{
	for (uint32_t i = 0; program->cpu_buffers && i < program->ring.cpu_buffer_count; i++)
		program->cpu_buffers[i].is_abandoned = true;
}

void xt_programs_begin_round(struct xt_programs *programs, uint64_t time)
{
	struct xt_app_merge *merge = &programs->merge;

	/* Its system call also gives what was committed before @time a moment to become visible. */
	if (programs->app_list.count)
		xt_app_list_serve(&programs->app_list);
	programs->round_time = xt_min(time, programs->stop_time);
	xt_app_merge_begin_round(merge);

	uint64_t linger = (uint64_t)programs->setup->clock->khz * LINGER_MS;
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
}

void xt_programs_advance(struct xt_programs *programs, uint64_t time)
{
	xt_app_merge_advance(&programs->merge, xt_min(time, programs->round_time));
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
		xt_packet_writer_discard(programs->setup->writer, i, lost);
	}
	return true;
}

/* One that has hung up gets one whole round after its linger, however it goes on writing. */
static bool is_done(const struct xt_program *program, bool was_whole)
{
	return program->cpu_buffers ? was_whole && program->cpu_buffers->is_abandoned
				    : program->socket < 0;
}

void xt_programs_end_round(struct xt_programs *programs)
{
	struct xt_app_list *app_list = &programs->app_list;
	bool was_whole = xt_app_merge_has_passed(&programs->merge, programs->round_time);
	uint32_t most_blocks = 0;
	bool has_rings = false;
	struct xt_error err;

	programs->merge.count = 0;
	for (size_t i = app_list->count; i--;) {
		struct xt_program *program = app_list->programs[i];
		bool is_sane = !program->cpu_buffers || count_losses(programs, program);

		for (uint32_t cpu_buffer = 0;
		     program->cpu_buffers && cpu_buffer < program->ring.cpu_buffer_count;
		     cpu_buffer++)
			most_blocks = xt_max(most_blocks,
					     program->cpu_buffers[cpu_buffer].blocks_in_round);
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
	programs->due_ns =
		!has_rings ? UINT64_MAX
		: most_blocks >= URGENT_BLOCKS
			? 0
			: xt_monotonic_ns() + (most_blocks ? BUSY_ROUND_NS : QUIET_ROUND_NS);
}

void xt_programs_stop(struct xt_programs *programs)
{
	programs->stop_time = xt_node_time();
}

static bool has_stragglers(const struct xt_app_list *app_list)
{
	for (size_t i = 0; i < app_list->count; i++) {
		const struct xt_program *program = app_list->programs[i];

		for (uint32_t cpu_buffer = 0;
		     program->cpu_buffers && cpu_buffer < program->ring.cpu_buffer_count;
		     cpu_buffer++) {
			if (program->socket >= 0 &&
			    program->cpu_buffers[cpu_buffer].straggler_count ==
				    program->cpu_buffers[cpu_buffer].stragglers_seen &&
			    program->cpu_buffers[cpu_buffer].straggler_count)
				return true;
		}
	}
	return false;
}

void xt_programs_finish(struct xt_programs *programs)
{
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
