/*
 * The counters through which BPF reads the TSC, one for each CPU
 *
 * BPF's own clocks will not do. In a guest they follow Xen's, and stand still whenever a vCPU has
 * moved to a CPU whose clock is behind. But perf has a counter of the TSC, and reading it leaves
 * the TSC's very value in the counter's structure. So sockets and tracefs have the same clock.
 *
 * A counter ends when its CPU goes offline, and a CPU that is offline cannot be given one.
 */
#pragma once

#include "guest-agent/sources/sockets/object.h"

/* Give a counter to each CPU that is online. They end with @object. */
int xt_socket_counters_open(const struct xt_socket_object *object, struct xt_error *err);

/* Give @cpu a new one. Returns 0, or a negative errno. */
int xt_socket_counter_renew(const struct xt_socket_object *object, uint32_t cpu);
