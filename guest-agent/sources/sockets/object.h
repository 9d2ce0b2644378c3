/* The BPF object in the kernel: loaded for one run, attached, and switched on and off. */
#pragma once

#include "guest-agent/agent/source.h"
#include "guest-agent/sources/sockets/record.h"

struct xt_socket_object {
	struct bpf_object *bpf;
	struct bpf_link **links;
	size_t link_count;
	uint32_t cpu_count;	    /* that the node can ever have */
	uint32_t stream_data_bytes; /* the room that a record has for data */
	uint32_t datagram_data_bytes;
};

/* @object starts zeroed, and must be released even if this fails. It records nothing yet. */
int xt_socket_object_load(struct xt_socket_object *object, const struct xt_source_env *env,
			  const struct xt_probe *probe, struct xt_error *err);
void xt_socket_object_release(struct xt_socket_object *object);

/* The descriptor of one of its maps. */
int xt_socket_object_map(const struct xt_socket_object *object, const char *name);

/* Returns 0, or a negative errno. */
int xt_socket_object_switch(const struct xt_socket_object *object, bool is_on);

/* Give each online CPU a counter of the TSC. They are closed with @object. */
int xt_socket_counters_open(const struct xt_socket_object *object, struct xt_error *err);

/* Give @cpu a new counter. Returns 0, or a negative errno. */
int xt_socket_counter_renew(const struct xt_socket_object *object, uint32_t cpu);

/* Put the ids of the chosen processes in the map @chosen, and note each choice that has none. */
int xt_socket_processes_choose(int chosen, const struct xt_socket_choice *choice,
			       const struct xt_source_env *env, struct xt_error *err);
