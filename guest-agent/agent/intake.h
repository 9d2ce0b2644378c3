/* The intake: a run's probes of every kind, and their events on the way to the packer, in order. */
#pragma once

#include <pthread.h>

#include "guest-agent/agent/source.h"

struct xt_intake {
	struct xt_node_clock clock;
	struct xt_classes classes;
	struct xt_packer packer;
	struct xt_source_setup setup;
	struct xt_source *source; /* from the first of the kernel's probes to the end */
	bool is_removing;
	pthread_t remover; /* of the kernel's probes, if so */
};

/* A bit for each kind of probe that both this node and @config allow. */
unsigned int xt_intake_find_kinds(const struct xt_config *config);

/* It must not move afterwards. */
void xt_intake_init(struct xt_intake *intake, const struct xt_config *config,
		    struct xt_notes notes);
void xt_intake_release(struct xt_intake *intake);

/* Give @take the probes that match a glob. */
int xt_intake_list(struct xt_intake *intake, const char *pattern, xt_name_taker *take,
		   void *context, struct xt_error *err);

/* It adds classes. On failure, nothing of the probe is left. */
int xt_intake_add_probe(struct xt_intake *intake, const char *text, struct xt_error *err);

/* The packer must be ready. From now on, each call may add the classes of a new program. */
int xt_intake_start(struct xt_intake *intake, struct xt_error *err);

/* Serve when this is readable. It may be -1. */
int xt_intake_fd(const struct xt_intake *intake);
void xt_intake_serve(struct xt_intake *intake);

/* Draining is due then, or when one of these is readable. */
uint64_t xt_intake_due_ns(const struct xt_intake *intake);
size_t xt_intake_fill_polls(const struct xt_intake *intake, struct pollfd *polls);

static inline size_t xt_intake_most_polls(const struct xt_intake *intake)
{
	return intake->setup.cpu_count + 1;
}

static inline bool xt_intake_has_polls(const struct xt_intake *intake)
{
	return intake->source || intake->setup.sockets;
}

/* Give the packer events up to @time. Returns true if it broke off, so as not to take long. */
bool xt_intake_drain(struct xt_intake *intake, uint64_t time);

/* No event happens after this, and the packer has all that did. */
void xt_intake_stop(struct xt_intake *intake);

/*
 * The kernel takes tenths of a second to remove each probe, and the events must not wait for that.
 * So the first leaves it to a thread, and the second returns when all are gone.
 */
void xt_intake_begin_removal(struct xt_intake *intake);
void xt_intake_remove_probes(struct xt_intake *intake);

/* Remove what the process @pid left behind; or with 0, what any did. */
void xt_intake_sweep(const struct xt_config *config, pid_t pid);
