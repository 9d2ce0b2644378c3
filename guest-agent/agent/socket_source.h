/*
 * The source of a run's socket events
 *
 * guest-agent/sources/sockets is the one that ships, on BPF. The tests' synthetic agent has none.
 * All that it puts in the kernel hangs on descriptors, and so goes with the process. Its events
 * are merged with the others' in rounds:
 *
 *   begin_round, advance as often as the kernel's other events need
 */
#pragma once

#include "guest-agent/agent/kernel_source.h"

/* Returns 0 if this node can record sockets, as far as that is quickly seen. */
int xt_sockets_check_node(struct xt_error *err);

/* Arm @probe, and add its classes. If that fails, the caller cuts them off. It borrows @setup. */
int xt_sockets_create(const struct xt_kernel_source_setup *setup, const struct xt_probe *probe,
		      struct xt_sockets **out, struct xt_error *err);
void xt_sockets_destroy(struct xt_sockets *sockets); /* accepts NULL */

int xt_sockets_start(struct xt_sockets *sockets, struct xt_error *err);

/* No event happens after this. Those that have can still be drained. */
void xt_sockets_stop(struct xt_sockets *sockets);

/* A round is due when this is readable, or at that time, which may be UINT64_MAX. */
int xt_sockets_fd(const struct xt_sockets *sockets);
uint64_t xt_sockets_due_ns(const struct xt_sockets *sockets);

void xt_sockets_begin_round(struct xt_sockets *sockets);

/* Give the packet writer the events up to @time, which had passed when the round began. */
void xt_sockets_advance(struct xt_sockets *sockets, uint64_t time);
