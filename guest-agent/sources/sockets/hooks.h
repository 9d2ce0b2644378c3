/* Which of the BPF programs a run needs, and which of their hooks this kernel has. */
#pragma once

#include "formats/wire/probe.h"

struct bpf_object;

struct xt_socket_hook {
	const char *program;
	unsigned int uses; /* it is loaded if the run has any of these */
	unsigned int traits;
	const char *only_with; /* load it only if the kernel has this function; or NULL */
};

/* In the order in which to attach them, and ended by an empty one. */
extern const struct xt_socket_hook xt_socket_hooks[];

/* Before @bpf is loaded, switch the others off. It fails if the kernel lacks an essential hook. */
int xt_socket_hooks_choose(struct bpf_object *bpf, const struct xt_probe *probe,
			   struct xt_error *err);

/* How often the kernel has skipped a program that would have made or placed an event. */
uint64_t xt_socket_hooks_count_misses(const struct bpf_object *bpf);
