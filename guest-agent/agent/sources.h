/* A run's sources of events, and the merge that takes their events to the packet writer. */
#pragma once

#include <pthread.h>

#include "guest-agent/agent/source.h"

struct xt_sources {
	struct xt_node_clock clock;
	struct xt_classes classes;
	struct xt_packet_writer writer;
	struct xt_source_env env;

	/* Those that exist, in the order of the table. Each has at least one kind of its own. */
	struct xt_event_source *list[XT_PROBE_KINDS];
	size_t count;
	bool is_running;
	bool is_urgent; /* a buffer is filling, or the last round ended early */
	uint64_t drained_ns;

	struct xt_event_source
		*slow[XT_PROBE_KINDS + 1]; /* that @remover is releasing; ends with NULL */
	pthread_t remover;
};

/* A bit for each kind of probe that both this node and @config allow. */
unsigned int xt_sources_find_kinds(const struct xt_config *config);

/* @sources must not move afterwards. */
void xt_sources_init(struct xt_sources *sources, const struct xt_config *config,
		     struct xt_notes notes);
void xt_sources_release(struct xt_sources *sources);

/* Give @take the probes that match "KIND:GLOB", or a bare glob. */
int xt_sources_list(struct xt_sources *sources, const char *pattern, xt_probe_lister *take,
		    void *context, struct xt_error *err);

/* It adds classes. On failure, nothing of the probe is left. */
int xt_sources_add_probe(struct xt_sources *sources, const char *text, struct xt_error *err);

/* The packet writer must be ready. From now on, any call may add the classes of a new program. */
int xt_sources_start(struct xt_sources *sources, struct xt_error *err);

/* Poll the caller's descriptors with the sources' own, until @deadline_ns or a round is due. */
void xt_sources_wait(struct xt_sources *sources, struct pollfd *polls, size_t count,
		     uint64_t deadline_ns);

/* When the next round is due; UINT64_MAX for never. */
uint64_t xt_sources_due_ns(const struct xt_sources *sources);

/* Do a round for the events up to @time. Returns true if it ended early, and left some. */
bool xt_sources_drain(struct xt_sources *sources, uint64_t time);

/* No event happens after this, and the packet writer has all that did. */
void xt_sources_stop(struct xt_sources *sources);

/*
 * The kernel takes tenths of a second to remove each probe, and the events must not wait for that.
 * So the first function leaves it to a thread, and the second returns when all are gone.
 */
void xt_sources_begin_removal(struct xt_sources *sources);
void xt_sources_remove_probes(struct xt_sources *sources);

/* Remove what the sources of @kinds left behind in the process @pid or, with 0, in any. */
void xt_sources_clean_up(unsigned int kinds, const struct xt_config *config, pid_t pid);
