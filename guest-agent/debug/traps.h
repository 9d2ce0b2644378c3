/*
 * Traps: uprobes, and the BPF program that judges their hits
 *
 * Each lives by a descriptor, so the kernel takes it out of the program however we die.
 */
#pragma once

#include <stdatomic.h>
#include <sys/types.h>

#include "formats/base/error.h"
#include "guest-agent/debug/rule.h"

struct bpf_link;
struct bpf_object;

/* Start it zeroed. It is loaded with the first rule, and lasts as long as the process. */
struct xt_traps {
	struct bpf_object *bpf;
	struct bpf_link *peer_link;
	struct xt_rule *rules;
	int hits;
	bool has_cookies;
	uint64_t rule_count;  /* that there have been */
	atomic_uint removals; /* that are under way */
};

struct xt_trap {
	uint64_t address;
	struct bpf_link *link;
	bool is_wanted;
};

/* Zeroed, it is empty. */
struct xt_trap_set {
	struct xt_trap *list;
	size_t count;
};

/* Put a copy of @wanted in force, until its serial is zeroed. */
int xt_traps_add_rule(struct xt_traps *traps, const struct xt_rule *wanted, struct xt_rule **rule,
		      struct xt_error *err);

/* Set a trap at @address in the process of @rule, unless @set has one. */
int xt_traps_set(struct xt_traps *traps, struct xt_trap_set *set, const struct xt_rule *rule,
		 bool is_debuggers, uint64_t address, struct xt_error *err);

struct xt_trap *xt_trap_set_find(const struct xt_trap_set *set, uint64_t address);

/*
 * Removal is slow, so a thread does it. That holds a copy of the socket @held_socket until it is
 * done, so the peer sees the hang-up only when the traps are gone.
 */
void xt_traps_remove(struct xt_traps *traps, struct xt_trap_set *set, int held_socket);

/* Returns whether the thread's signal was sent by a trap. */
bool xt_traps_take_hit(struct xt_traps *traps, pid_t tid, struct xt_hit *hit);

/* Have the traps ignore a thread. Unmuting also forgets its hit. */
void xt_traps_mute(struct xt_traps *traps, pid_t tid, bool is_muted);
