/*
 * The source of a run's events from the kernel
 *
 * guest-agent/sources/tracefs is the one that ships, on tracefs. The tests link the agent with a
 * synthetic one instead. A process has at most one, and what it leaves in the kernel bears the
 * process's id.
 */
#pragma once

#include <poll.h>
#include <sys/types.h>

#include "guest-agent/agent/classes.h"
#include "guest-agent/agent/config.h"
#include "guest-agent/agent/node_clock.h"
#include "guest-agent/agent/packet_writer.h"

struct xt_kernel_source_setup {
	const struct xt_config *config;
	const struct xt_node_clock *clock;
	uint32_t cpu_count;
	struct xt_classes *classes;
	struct xt_packet_writer *writer; /* ready from the start on */
	struct xt_notes notes;
	struct xt_programs *programs; /* or NULL */
	struct xt_sockets *sockets;   /* likewise */
};

/* For a source to call with each event: filter it, and pack it in its turn. */
void xt_kernel_source_deliver(const struct xt_kernel_source_setup *setup, uint32_t cpu,
			      const struct xt_packet_event *event);

/* The same where the earlier socket events have been delivered, as for their own source. */
void xt_kernel_source_deliver_after_sockets(const struct xt_kernel_source_setup *setup,
					    uint32_t cpu, const struct xt_packet_event *event);

/* @fields is NULL if they are not known. */
typedef void xt_name_taker(void *context, const char *probe, const char *fields);

struct xt_kernel_source;

/* A bit for each kind of probe that this kernel has. */
unsigned int xt_kernel_source_find_kinds(void);

/* Give @take the probes of @kinds that match a glob. */
int xt_kernel_source_list(const char *pattern, unsigned int kinds, xt_name_taker *take,
			  void *context, struct xt_error *err);

/* It borrows @setup. */
int xt_kernel_source_create(const struct xt_kernel_source_setup *setup,
			    struct xt_kernel_source **out, struct xt_error *err);
void xt_kernel_source_destroy(struct xt_kernel_source *source); /* with its probes; accepts NULL */

/* Arm @probe, and add its classes. If that fails, the caller cuts off what was added. */
int xt_kernel_source_add(struct xt_kernel_source *source, const struct xt_probe *probe,
			 struct xt_error *err);

/* Remove the probes of the classes from @first on. */
void xt_kernel_source_cut(struct xt_kernel_source *source, size_t first);

int xt_kernel_source_start(struct xt_kernel_source *source, struct xt_error *err);

/* No event happens after this. Those that have can still be drained. */
void xt_kernel_source_stop(struct xt_kernel_source *source);

/* Give the packet writer events up to @time. Returns true if it broke off, so as not to take long.
 */
bool xt_kernel_source_drain(struct xt_kernel_source *source, uint64_t time);

/* Fill in what tells that draining is urgent, at most one for each CPU. Returns how many. */
size_t xt_kernel_source_fill_polls(const struct xt_kernel_source *source, struct pollfd *polls);

/* Remove what the process @pid left in the kernel; or with 0, what any did. */
void xt_kernel_source_sweep(pid_t pid);
