/*
 * A source of events: tracefs, sockets or programs
 *
 * To add one, fill in a struct xt_source_ops, and add it to the table in sources/table.c. The tests
 * link the agent with another table. A process has at most one source of each type.
 *
 * Sources are read in rounds, each for the events up to a time that has already passed:
 *
 *   begin_round, advance as often as the merge needs, end_round
 *
 * The merge advances the source that has the earliest watermark, as far as the next earliest. So
 * the packet writer gets all events in time order, with one indirect call for each batch.
 */
#pragma once

#include <poll.h>
#include <sys/types.h>

#include "guest-agent/agent/classes.h"
#include "guest-agent/agent/config.h"
#include "guest-agent/agent/packet_writer.h"
#include "guest-agent/arch/clock.h"

/* What all the sources of a run share. */
struct xt_source_env {
	const struct xt_config *config;
	const struct xt_node_clock *clock;
	uint32_t cpu_count;
	struct xt_classes *classes;
	struct xt_packet_writer *writer; /* ready from start() on */
	struct xt_notes notes;
};

/* The first member of a source's own structure. The source keeps the last three up to date. */
struct xt_event_source {
	const struct xt_source_ops *ops;
	const struct xt_source_env *env;
	uint64_t watermark; /* it has no earlier event in this round; UINT64_MAX if it has none */
	uint64_t due_ns;    /* when it wants the next round, or UINT64_MAX */
	int request_fd;	    /* serve() is called when this is readable; or -1 */
};

/* @fields is NULL if they are not known. */
typedef void xt_probe_lister(void *context, const char *probe, const char *fields);

/* @self is the source's own structure. Operations that are marked optional may be NULL. */
struct xt_source_ops {
	unsigned int kinds; /* a bit for each kind of probe that it arms */
	size_t size;	    /* of its structure, which starts zeroed */
	bool starts_without_probes;
	bool is_slow_to_release; /* so it is released on another thread */

	/* Optional. Returns 0 if this node supports @kind, as far as a quick test shows. */
	int (*check)(enum xt_probe_kind kind, struct xt_error *err);
	/* Give @take the probes of @kind that match @glob, which is the text after "KIND:". */
	int (*list)(const struct xt_source_env *env, enum xt_probe_kind kind, const char *glob,
		    xt_probe_lister *take, void *context, struct xt_error *err);
	/* Optional. Remove what the process @pid left behind or, with 0, what any process left. */
	void (*clean_up)(const struct xt_config *config, pid_t pid);

	/* Optional. release() follows even if it fails. */
	int (*init)(void *self, struct xt_error *err);
	void (*release)(void *self); /* optional */
	/* Add the probe's classes and filter. On failure it disarms, and the caller cuts those. */
	int (*arm)(void *self, const struct xt_probe *probe, struct xt_error *err);
	int (*start)(void *self, struct xt_error *err);

	/* Optional. Fill in what asks for a round, at most one for each CPU; return the count. */
	size_t (*fill_polls)(void *self, struct pollfd *polls);
	void (*serve)(void *self); /* only with a request_fd */

	void (*begin_round)(void *self, uint64_t time);
	/* Deliver the events up to @time. Returns true to end a round that is taking too long. */
	bool (*advance)(void *self, uint64_t time);
	/* Optional. Count losses with xt_packet_writer_discard(). */
	void (*end_round)(void *self);

	/* No event happens after stop(). The optional finish() follows the last round. */
	void (*stop)(void *self);
	void (*finish)(void *self);
};

/* In the order in which they start, and ended by NULL. They stop in the reverse order. */
extern const struct xt_source_ops *const xt_source_table[];

/* Write @event, if its class's filter keeps it. */
static inline void xt_source_deliver(const struct xt_source_env *env, uint32_t cpu,
				     const struct xt_packet_event *event)
{
	if (xt_classes_keep(env->classes, cpu, event))
		xt_packet_writer_add(env->writer, cpu, event);
}
