#include "dom0/trace/index/checkpoints.h"

#include <errno.h>
#include <stdlib.h>

#include "dom0/state/statedump.h"

enum {
	MAX_BYTES = 8 * 1024 * 1024,
	/* Making preambles must cost little beside reading what lies between them. */
	MIN_SPACING_PER_BYTE = 16,
};

struct kept {
	uint32_t cpu;
	uint64_t tsc;
	uint64_t sequence; /* from 1; 0 if there is no record */
	uint32_t record[XT_LOST_RECORD_BYTES / 4];
};

/* A state dump does not replace the change, which says when the state began. */
struct latest {
	struct kept change;
	struct kept statedump;
};

struct xt_checkpoint_builder {
	uint64_t spacing_bytes;
	uint64_t due_offset;
	uint64_t sequence;
	struct latest *latest; /* these two go by the vCPU table */
	struct xt_vcpu_facts *vcpus;
	size_t vcpu_count;
	uint32_t cpu_count;
	struct {
		struct kept loss;
		struct kept state;
	} cpus[XT_MAX_CPUS];
	struct xt_vcpu_table vcpu_table;
};

struct xt_checkpoint_builder *xt_checkpoint_builder_create(uint64_t spacing_bytes)
{
	struct xt_checkpoint_builder *builder = calloc(1, sizeof(*builder));

	if (builder) {
		builder->spacing_bytes = spacing_bytes;
		builder->due_offset = spacing_bytes;
	}
	return builder;
}

void xt_checkpoint_builder_destroy(struct xt_checkpoint_builder *builder)
{
	if (!builder)
		return;
	xt_vcpu_table_release(&builder->vcpu_table);
	free(builder->latest);
	free(builder->vcpus);
	free(builder);
}

static void keep(struct xt_checkpoint_builder *builder, struct kept *kept, uint32_t cpu,
		 const uint32_t *record, uint64_t tsc)
{
	kept->cpu = cpu;
	kept->tsc = tsc;
	kept->sequence = ++builder->sequence;
	xt_record_copy_with_tsc(kept->record, record, tsc);
	builder->cpu_count = xt_max(builder->cpu_count, cpu + 1);
}

/* Sets @place to 0 for a vCPU beyond a limit. Returns 0 or -ENOMEM. */
static int meet(struct xt_checkpoint_builder *builder, const struct xt_statedump *found,
		uint64_t tsc, uint32_t *place)
{
	bool oom = false;

	*place = xt_vcpu_table_enter(&builder->vcpu_table, found->who, &oom);
	if (!*place)
		return oom ? -ENOMEM : 0;

	size_t count = builder->vcpu_count;
	bool is_new = *place > count;
	if (is_new && (!xt_array_grow(&builder->latest, count, sizeof(*builder->latest)) ||
		       !xt_array_grow(&builder->vcpus, count, sizeof(*builder->vcpus))))
		return -ENOMEM;
	builder->vcpu_count += is_new;

	struct xt_vcpu_facts *facts = &builder->vcpus[*place - 1];
	if (is_new)
		facts->first_change_tsc = UINT64_MAX;
	if (is_new || tsc < facts->first_tsc) {
		facts->who = found->who;
		facts->first_state = found->state;
		facts->first_cpu = found->cpu;
		facts->first_tsc = tsc;
	}
	return 0;
}

int xt_checkpoint_builder_keep(struct xt_checkpoint_builder *builder, uint32_t cpu,
			       const uint32_t *record, uint64_t tsc)
{
	struct xt_transition transition;
	struct xt_statedump found;
	bool is_change = xt_transition_decode(record, &transition);
	uint32_t place = 0;

	if (is_change) {
		found = (struct xt_statedump){ transition.who, transition.from, cpu };
	} else if (!xt_statedump_decode(record, &found)) {
		keep(builder, &builder->cpus[cpu].loss, cpu, record, tsc);
		return 0;
	}
	if (meet(builder, &found, tsc, &place))
		return -ENOMEM;
	if (!place)
		return 0;

	struct xt_vcpu_facts *facts = &builder->vcpus[place - 1];
	if (tsc >= facts->last_tsc) {
		facts->last_tsc = tsc;
		facts->last_state = is_change ? transition.to : found.state;
	}
	if (is_change) {
		facts->first_change_tsc = xt_min(facts->first_change_tsc, tsc);
		facts->balances[transition.from]--;
		facts->balances[transition.to]++;
	}

	/* In a file, a later window of another CPU may hold an earlier record. */
	struct latest *both = &builder->latest[place - 1];
	struct kept *latest = is_change ? &both->change : &both->statedump;
	if (tsc > latest->tsc || (tsc == latest->tsc && cpu >= latest->cpu))
		keep(builder, latest, cpu, record, tsc);
	return 0;
}

void xt_checkpoint_builder_set_cpu(struct xt_checkpoint_builder *builder, uint32_t cpu,
				   uint64_t tsc, const struct xt_cpu_state *state)
{
	uint32_t padding[1 + sizeof(*state) / 4] = { XT_CPU_STATE_HEADER & ~XT_HEADER_HAS_TSC };

	memcpy(padding + 1, state, sizeof(*state));
	keep(builder, &builder->cpus[cpu].state, cpu, padding, tsc);
}

struct xt_vcpu_facts *xt_checkpoint_builder_take_vcpus(struct xt_checkpoint_builder *builder,
						       size_t *count)
{
	struct xt_vcpu_facts *vcpus = builder->vcpus;

	*count = builder->vcpu_count;
	builder->vcpus = NULL;
	return vcpus;
}

bool xt_checkpoint_builder_is_due(const struct xt_checkpoint_builder *builder, uint64_t offset)
{
	return offset >= builder->due_offset;
}

static int compare_kept(const void *first, const void *second)
{
	const struct kept *a = *(const struct kept *const *)first;
	const struct kept *b = *(const struct kept *const *)second;

	return XT_COMPARE(a->cpu, b->cpu) ?: XT_COMPARE(a->sequence, b->sequence);
}

static size_t record_bytes(const struct kept *kept)
{
	return xt_header_total_words(kept->record[0]) * sizeof(*kept->record);
}

static void write_windows(const struct kept **all, size_t count, struct xt_buffer *out)
{
	for (size_t first = 0, end = 0; first < count; first = end) {
		uint32_t header[XT_WINDOW_HEADER_BYTES / 4];
		size_t len = 0;

		for (; end < count && all[end]->cpu == all[first]->cpu; end++)
			len += record_bytes(all[end]);
		/* The first part of a very long window is kept even if the rest is damaged. */
		if (all[end - 1]->record[0] != XT_CPU_STATE_HEADER)
			continue;
		xt_window_encode(header, all[first]->cpu, len);
		xt_buffer_add(out, header, sizeof(header));
		for (size_t i = first; i < end; i++)
			xt_buffer_add(out, all[i]->record, record_bytes(all[i]));
	}
}

static int write_preamble(const struct xt_checkpoint_builder *builder, struct xt_buffer *out)
{
	const struct kept **all = calloc(2 * (builder->vcpu_count + builder->cpu_count) + 1,
					 sizeof(const struct kept *));
	size_t count = 0;

	if (!all)
		return -ENOMEM;
	XT_EACH (latest, builder->latest, builder->vcpu_count) {
		if (latest->change.sequence)
			all[count++] = &latest->change;
		if (latest->statedump.sequence && latest->statedump.tsc >= latest->change.tsc)
			all[count++] = &latest->statedump;
	}
	for (size_t cpu = 0; cpu < builder->cpu_count; cpu++) {
		if (builder->cpus[cpu].loss.sequence)
			all[count++] = &builder->cpus[cpu].loss;
		if (builder->cpus[cpu].state.sequence)
			all[count++] = &builder->cpus[cpu].state;
	}
	XT_SORT(all, count, compare_kept);
	write_windows(all, count, out);
	free(all);
	return out->failed ? -ENOMEM : 0;
}

static void thin_out(struct xt_checkpoints *checkpoints)
{
	struct xt_buffer *preambles = &checkpoints->preambles;
	size_t count = 0;

	preambles->len = 0;
	for (size_t i = 1; i < checkpoints->count; i += 2) {
		struct xt_checkpoint kept = checkpoints->list[i];

		if (kept.preamble_len)
			memmove(preambles->data + preambles->len,
				preambles->data + kept.preamble_offset, kept.preamble_len);
		kept.preamble_offset = preambles->len;
		preambles->len += kept.preamble_len;
		checkpoints->list[count++] = kept;
	}
	checkpoints->count = count;
}

int xt_checkpoints_add(struct xt_checkpoints *checkpoints, struct xt_checkpoint_builder *builder,
		       uint64_t offset, uint64_t tsc)
{
	struct xt_buffer *preambles = &checkpoints->preambles;

	if (preambles->len + checkpoints->count * sizeof(*checkpoints->list) > MAX_BYTES) {
		thin_out(checkpoints);
		builder->spacing_bytes *= 2;
	}

	size_t before = preambles->len;
	struct xt_checkpoint *checkpoint =
		xt_array_grow(&checkpoints->list, checkpoints->count, sizeof(*checkpoint));
	if (!checkpoint || write_preamble(builder, preambles))
		return -ENOMEM;
	*checkpoint = (struct xt_checkpoint){ offset, tsc, before, preambles->len - before };
	checkpoints->count++;
	builder->due_offset = offset + xt_max(builder->spacing_bytes,
					      MIN_SPACING_PER_BYTE * checkpoint->preamble_len);
	return 0;
}

void xt_checkpoints_release(struct xt_checkpoints *checkpoints)
{
	free(checkpoints->list);
	xt_buffer_release(&checkpoints->preambles);
	*checkpoints = (struct xt_checkpoints){ 0 };
}
