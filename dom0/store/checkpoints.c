#include "dom0/store/checkpoints.h"

#include <errno.h>
#include <stdlib.h>

enum {
	MOST_BYTES = 8 * 1024 * 1024,
	/* Making preambles must cost little beside reading what lies between them. */
	LEAST_SPACING_PER_BYTE = 16,
};

struct kept {
	uint32_t cpu;
	uint64_t tsc;
	uint64_t sequence; /* from 1; 0 if there is no record */
	uint32_t record[XT_LOST_RECORD_BYTES / 4];
};

struct xt_memory {
	uint64_t spacing_bytes;
	uint64_t due_offset;
	uint64_t sequence;
	struct kept *changes; /* these two go by the roster */
	struct xt_vcpu_facts *vcpus;
	size_t change_count;
	uint32_t cpu_count;
	struct {
		struct kept loss;
		struct kept state;
	} cpus[XT_MAX_CPUS];
	struct xt_roster roster;
};

struct xt_memory *xt_memory_create(uint64_t spacing_bytes)
{
	struct xt_memory *memory = calloc(1, sizeof(*memory));

	if (memory) {
		memory->spacing_bytes = spacing_bytes;
		memory->due_offset = spacing_bytes;
	}
	return memory;
}

void xt_memory_destroy(struct xt_memory *memory)
{
	if (!memory)
		return;
	free(memory->changes);
	free(memory->vcpus);
	free(memory);
}

static void keep(struct xt_memory *memory, struct kept *kept, uint32_t cpu, const uint32_t *record,
		 uint64_t tsc)
{
	kept->cpu = cpu;
	kept->tsc = tsc;
	kept->sequence = ++memory->sequence;
	xt_record_copy_with_tsc(kept->record, record, tsc);
	memory->cpu_count = xt_max(memory->cpu_count, cpu + 1);
}

int xt_memory_keep(struct xt_memory *memory, uint32_t cpu, const uint32_t *record, uint64_t tsc)
{
	struct xt_transition transition;

	if (!xt_transition_decode(record, &transition)) {
		keep(memory, &memory->cpus[cpu].loss, cpu, record, tsc);
		return 0;
	}

	uint32_t place = xt_roster_enter(&memory->roster, transition.who);
	if (!place)
		return 0;
	if (place > memory->change_count) {
		if (!xt_array_grow(&memory->changes, memory->change_count,
				   sizeof(*memory->changes)) ||
		    !xt_array_grow(&memory->vcpus, memory->change_count, sizeof(*memory->vcpus)))
			return -ENOMEM;
		memory->change_count++;
	}

	/* In a file, a later window of another CPU may hold an earlier change. */
	struct kept *latest = &memory->changes[place - 1];
	struct xt_vcpu_facts *facts = &memory->vcpus[place - 1];
	if (!latest->sequence || tsc < facts->first_tsc) {
		facts->who = transition.who;
		facts->first_state = transition.from;
		facts->first_cpu = cpu;
		facts->first_tsc = tsc;
	}
	facts->balances[transition.from]--;
	facts->balances[transition.to]++;
	if (tsc > latest->tsc || (tsc == latest->tsc && cpu >= latest->cpu))
		keep(memory, latest, cpu, record, tsc);
	return 0;
}

void xt_memory_set_cpu(struct xt_memory *memory, uint32_t cpu, uint64_t tsc,
		       const struct xt_cpu_state *state)
{
	uint32_t padding[1 + sizeof(*state) / 4] = { XT_CPU_STATE_HEADER & ~XT_HEADER_HAS_TSC };

	memcpy(padding + 1, state, sizeof(*state));
	keep(memory, &memory->cpus[cpu].state, cpu, padding, tsc);
}

struct xt_vcpu_facts *xt_memory_take_vcpus(struct xt_memory *memory, size_t *count)
{
	struct xt_vcpu_facts *vcpus = memory->vcpus;

	*count = memory->change_count;
	memory->vcpus = NULL;
	return vcpus;
}

bool xt_memory_is_due(const struct xt_memory *memory, uint64_t offset)
{
	return offset >= memory->due_offset;
}

static int compare_kept(const void *first, const void *second)
{
	const struct kept *a = *(const struct kept *const *)first;
	const struct kept *b = *(const struct kept *const *)second;

	if (a->cpu != b->cpu)
		return a->cpu < b->cpu ? -1 : 1;
	return (a->sequence > b->sequence) - (a->sequence < b->sequence);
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

static int write_preamble(const struct xt_memory *memory, struct xt_buffer *out)
{
	const struct kept **all = calloc(memory->change_count + 2 * (size_t)memory->cpu_count + 1,
					 sizeof(const struct kept *));
	size_t count = 0;

	if (!all)
		return -ENOMEM;
	for (size_t i = 0; i < memory->change_count; i++)
		all[count++] = &memory->changes[i];
	for (size_t cpu = 0; cpu < memory->cpu_count; cpu++) {
		if (memory->cpus[cpu].loss.sequence)
			all[count++] = &memory->cpus[cpu].loss;
		if (memory->cpus[cpu].state.sequence)
			all[count++] = &memory->cpus[cpu].state;
	}
	qsort(all, count, sizeof(const struct kept *), compare_kept);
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

int xt_checkpoints_add(struct xt_checkpoints *checkpoints, struct xt_memory *memory,
		       uint64_t offset, uint64_t tsc)
{
	struct xt_buffer *preambles = &checkpoints->preambles;

	if (preambles->len + checkpoints->count * sizeof(*checkpoints->list) > MOST_BYTES) {
		thin_out(checkpoints);
		memory->spacing_bytes *= 2;
	}

	size_t before = preambles->len;
	struct xt_checkpoint *checkpoint =
		xt_array_grow(&checkpoints->list, checkpoints->count, sizeof(*checkpoint));
	if (!checkpoint || write_preamble(memory, preambles))
		return -ENOMEM;
	*checkpoint = (struct xt_checkpoint){ offset, tsc, before, preambles->len - before };
	checkpoints->count++;
	memory->due_offset = offset + xt_max(memory->spacing_bytes,
					     LEAST_SPACING_PER_BYTE * checkpoint->preamble_len);
	return 0;
}

void xt_checkpoints_release(struct xt_checkpoints *checkpoints)
{
	free(checkpoints->list);
	xt_buffer_release(&checkpoints->preambles);
	*checkpoints = (struct xt_checkpoints){ 0 };
}
