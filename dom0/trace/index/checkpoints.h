/*
 * Checkpoints: places from which a replay can begin
 *
 * What an event means depends on the past: who runs on its CPU, the time of the record before it,
 * and what state each vCPU is in. A checkpoint keeps the few records that still matter, as a small
 * capture of its own, the preamble: each vCPU's last change of state, any state dump since, and
 * each CPU's last loss. A replay pushes those first, so that the merger and the tracker need no
 * state of their own saved. Each CPU's window there ends with padding that has its last TSC and a
 * struct xt_cpu_state.
 *
 * When the preambles pass a limit every second one is dropped, so memory does not grow.
 */
#pragma once

#include "dom0/state/vcpu_table.h"
#include "formats/base/buffer.h"

struct xt_checkpoint {
	uint64_t offset; /* of a window */
	uint64_t tsc;	 /* no record before the offset is later */
	uint64_t preamble_offset;
	uint64_t preamble_len;
};

/* Start it zeroed. */
struct xt_checkpoints {
	struct xt_checkpoint *list;
	size_t count;
	struct xt_buffer preambles;
};

struct xt_cpu_state {
	struct xt_vcpu_id running;
	uint32_t has_settled;	/* a record or a gap has said who runs, or that nobody knows */
	uint32_t damage_marked; /* how many damaged places lie before its last window */
};

enum {
	XT_CPU_STATE_HEADER = XT_HEADER_HAS_TSC | 3 << 28 | XT_EVENT_PADDING,
	XT_CPU_STATE_RECORD_BYTES = 12 + sizeof(struct xt_cpu_state),
};

/* What all of a capture says of one vCPU, which a reader of a part cannot see. */
struct xt_vcpu_facts {
	struct xt_vcpu_id who;
	uint16_t first_state; /* that its first record ends, or states */
	uint16_t first_cpu;
	uint64_t first_tsc;
	uint64_t first_change_tsc; /* UINT64_MAX if it has only state dumps */
	uint64_t last_tsc;
	uint64_t last_state; /* that its last record begins, or states */
	/* How much more often it entered each state than left it. */
	int64_t balances[XT_RUNSTATE_UNKNOWN];
};

/* The records that still matter, as a scan goes along. */
struct xt_checkpoint_builder;

struct xt_checkpoint_builder *xt_checkpoint_builder_create(uint64_t spacing_bytes);
void xt_checkpoint_builder_destroy(struct xt_checkpoint_builder *builder); /* accepts NULL */

/* Keep a runstate record, a state dump or a LOST record, of the time @tsc. Returns 0 or -ENOMEM. */
int xt_checkpoint_builder_keep(struct xt_checkpoint_builder *builder, uint32_t cpu,
			       const uint32_t *record, uint64_t tsc);
void xt_checkpoint_builder_set_cpu(struct xt_checkpoint_builder *builder, uint32_t cpu,
				   uint64_t tsc, const struct xt_cpu_state *state);

/* The caller frees them. */
struct xt_vcpu_facts *xt_checkpoint_builder_take_vcpus(struct xt_checkpoint_builder *builder,
						       size_t *count);

bool xt_checkpoint_builder_is_due(const struct xt_checkpoint_builder *builder, uint64_t offset);

/* Returns 0 or -ENOMEM. */
int xt_checkpoints_add(struct xt_checkpoints *checkpoints, struct xt_checkpoint_builder *builder,
		       uint64_t offset, uint64_t tsc);
void xt_checkpoints_release(struct xt_checkpoints *checkpoints);
