/* The source set: a run's probes of every kind, and their events on the way to the packet writer,
 * in order. */
#pragma once

#include <pthread.h>

#include "guest-agent/agent/kernel_source.h"

struct xt_sources {
	struct xt_node_clock clock;
	struct xt_classes classes;
	struct xt_packet_writer writer;
	struct xt_kernel_source_setup setup;
	struct xt_kernel_source *source; /* from the first of the kernel's probes to the end */
	bool is_removing;
	pthread_t remover; /* of the kernel's probes, if so */
};

/* A bit for each kind of probe that both this node and @config allow. */
unsigned int xt_sources_find_kinds(const struct xt_config *config);

/* It must not move afterwards. */
void xt_sources_init(struct xt_sources *sources, const struct xt_config *config,
		     struct xt_notes notes);
void xt_sources_release(struct xt_sources *sources);

/* Give @take the probes that match a glob. */
int xt_sources_list(struct xt_sources *sources, const char *pattern, xt_name_taker *take,
		    void *context, struct xt_error *err);

/* It adds classes. On failure, nothing of the probe is left. */
int xt_sources_add_probe(struct xt_sources *sources, const char *text, struct xt_error *err);

/* The packet writer must be ready. From now on, each call may add the classes of a new program. */
int xt_sources_start(struct xt_sources *sources, struct xt_error *err);

/* Serve when this is readable. It may be -1. */
int xt_sources_fd(const struct xt_sources *sources);
void xt_sources_serve(struct xt_sources *sources);

/* Draining is due then, or when one of these is readable. */
uint64_t xt_sources_due_ns(const struct xt_sources *sources);
size_t xt_sources_fill_polls(const struct xt_sources *sources, struct pollfd *polls);

static inline size_t xt_sources_most_polls(const struct xt_sources *sources)
{
	return sources->setup.cpu_count + 1;
}

static inline bool xt_sources_has_polls(const struct xt_sources *sources)
{
	return sources->source || sources->setup.sockets;
}

/* Give the packet writer events up to @time. Returns true if it broke off, so as not to take long.
 */
bool xt_sources_drain(struct xt_sources *sources, uint64_t time);

/* No event happens after this, and the packet writer has all that did. */
void xt_sources_stop(struct xt_sources *sources);

/*
 * The kernel takes tenths of a second to remove each probe, and the events must not wait for that.
 * So the first leaves it to a thread, and the second returns when all are gone.
 */
void xt_sources_begin_removal(struct xt_sources *sources);
void xt_sources_remove_probes(struct xt_sources *sources);

/* Remove what the process @pid left behind; or with 0, what any did. */
void xt_sources_sweep(const struct xt_config *config, pid_t pid);
