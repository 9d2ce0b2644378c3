/* The index's contents. One description serves for both writing and reading them. */
#include <stdlib.h>

#include "dom0/store/index.h"
#include "dom0/store/skew.h"
#include "dom0/timeline/runner.h"

struct transfer {
	struct xt_buffer *out; /* NULL when reading */
	struct xt_span in;
	bool has_failed;
};

static void transfer_bytes(struct transfer *transfer, void *data, size_t len)
{
	if (transfer->out) {
		xt_buffer_add(transfer->out, data, len);
		return;
	}
	transfer->has_failed |= len > transfer->in.len;
	if (transfer->has_failed || !len)
		return;
	memcpy(data, transfer->in.data, len);
	transfer->in.data += len;
	transfer->in.len -= len;
}

/* When reading, it is 0 unless what is left could hold so many things of @least_bytes. */
static size_t transfer_count(struct transfer *transfer, size_t known, size_t least_bytes)
{
	uint64_t count = known;

	transfer_bytes(transfer, &count, sizeof(count));
	transfer->has_failed |= !transfer->out && count > transfer->in.len / least_bytes;
	return transfer->has_failed ? 0 : count;
}

/* @array is the address of its pointer. Returns how many elements there now is room for. */
static size_t make_room(struct transfer *transfer, void *array, size_t count, size_t element_size)
{
	if (transfer->out || !count)
		return count;

	void *elements = calloc(count, element_size);
	memcpy(array, &elements, sizeof(elements));
	transfer->has_failed |= !elements;
	return elements ? count : 0;
}

static void transfer_array(struct transfer *transfer, void *array, size_t *count,
			   size_t element_size)
{
	void *elements = NULL;

	*count = make_room(transfer, array, transfer_count(transfer, *count, element_size),
			   element_size);
	memcpy(&elements, array, sizeof(elements));
	transfer_bytes(transfer, elements, *count * element_size);
}

#define TRANSFER(value) transfer_bytes(transfer, &(value), sizeof(value))
#define TRANSFER_ARRAY(array, count) transfer_array(transfer, &(array), &(count), sizeof(*(array)))

static void transfer_buffer(struct transfer *transfer, struct xt_buffer *buffer)
{
	TRANSFER_ARRAY(buffer->data, buffer->len);
	buffer->capacity = xt_max(buffer->capacity, buffer->len);
}

/* An item travels as its records, whose decoder checks it. */
static void transfer_description(struct transfer *transfer, struct xt_description *description)
{
	size_t count = transfer_count(transfer, description->count, sizeof(uint64_t));

	for (size_t i = 0; i < count && !transfer->has_failed; i++) {
		uint64_t tsc = transfer->out ? description->mention_tscs[i] : 0;
		struct xt_buffer records = { 0 };
		struct xt_item item = { 0 };

		if (transfer->out)
			xt_item_encode(&description->items[i], &records);
		TRANSFER(tsc);
		transfer_buffer(transfer, &records);
		transfer->has_failed |= records.failed || records.len < sizeof(uint32_t);
		if (!transfer->out && !transfer->has_failed)
			transfer->has_failed = xt_item_decode((const uint32_t *)records.data,
							      records.len, &item) ||
					       xt_description_add(description, &item, tsc);
		xt_item_release(&item);
		xt_buffer_release(&records);
	}
	TRANSFER(description->left_out);
}

static void transfer_all(struct transfer *transfer, struct xt_source *source,
			 struct xt_survey *survey)
{
	uint64_t is_swapped = source->form.is_swapped;

	TRANSFER(source->size);
	TRANSFER(is_swapped);
	source->form.is_swapped = is_swapped;
	TRANSFER_ARRAY(source->blocks, source->block_count);

	TRANSFER(survey->facts);
	size_t count = transfer_count(transfer, survey->cpu_count, sizeof(struct xt_cpu_facts));
	survey->cpu_count = make_room(transfer, &survey->cpus, count, sizeof(*survey->cpus));
	for (size_t i = 0; i < survey->cpu_count; i++) {
		struct xt_cpu_survey *cpu = &survey->cpus[i];

		TRANSFER(cpu->facts);
		TRANSFER_ARRAY(cpu->absences, cpu->absence_count);
		TRANSFER_ARRAY(cpu->overlaps, cpu->overlap_count);
	}
	TRANSFER_ARRAY(survey->damage, survey->damage_count);
	TRANSFER_ARRAY(survey->vcpus, survey->vcpu_count);
	TRANSFER_ARRAY(survey->tsc_settings, survey->tsc_setting_count);
	TRANSFER_ARRAY(survey->life_events, survey->life_event_count);
	TRANSFER_ARRAY(survey->checkpoints.list, survey->checkpoints.count);
	transfer_buffer(transfer, &survey->checkpoints.preambles);
	transfer_description(transfer, &survey->description);
}

void xt_index_encode(struct xt_source *source, struct xt_survey *survey, struct xt_buffer *out)
{
	struct transfer transfer = { .out = out };

	transfer_all(&transfer, source, survey);
	out->failed |= transfer.has_failed;
}

static bool is_sound_preamble(const struct xt_survey *survey,
			      const struct xt_checkpoint *checkpoint)
{
	const struct xt_buffer *all = &survey->checkpoints.preambles;
	uint64_t at = checkpoint->preamble_offset;
	uint64_t end = at + checkpoint->preamble_len;

	if (at % 4 || at > all->len || checkpoint->preamble_len > all->len - at)
		return false;
	while (end - at >= XT_WINDOW_HEADER_BYTES) {
		const uint32_t *header = (const uint32_t *)(all->data + at);

		at += XT_WINDOW_HEADER_BYTES;
		if (header[1] >= survey->cpu_count || header[2] % 4 || header[2] > end - at ||
		    header[2] < XT_CPU_STATE_RECORD_BYTES)
			return false;
		at += header[2];
	}
	return at == end;
}

/* What a replay relies on to stay within its memory, and to come to an end. */
static bool is_sound(const struct xt_source *source, const struct xt_survey *survey)
{
	const struct xt_survey_facts *facts = &survey->facts;
	bool holds = survey->cpu_count <= XT_MAX_CPUS && facts->end <= source->size &&
		     source->size <= INT64_MAX && facts->tally.first_tsc <= facts->tally.last_tsc &&
		     !facts->start && !facts->has_successor &&
		     facts->ending <= XT_ENDING_INCOMPLETE;

	for (size_t i = 0; i < survey->cpu_count; i++)
		holds = holds && survey->cpus[i].facts.skew_cycles < XT_MAX_SKEW_CYCLES &&
			survey->cpus[i].facts.skew_cycles > -XT_MAX_SKEW_CYCLES;
	for (size_t i = 0; i < survey->life_event_count; i++)
		holds = holds && survey->life_events[i].domain < XT_DOMAIN_IDLE;
	for (size_t i = 0; i < survey->damage_count; i++)
		holds = holds && survey->damage[i].offset < survey->damage[i].end;
	for (size_t i = 0; i < survey->vcpu_count; i++)
		holds = holds && survey->vcpus[i].first_state < XT_RUNSTATE_UNKNOWN &&
			survey->vcpus[i].first_cpu < XT_MAX_CPUS &&
			xt_is_somebody(survey->vcpus[i].who);
	for (size_t i = 0; i < source->block_count; i++)
		holds = holds && source->blocks[i].plain_offset <= source->size;
	for (size_t i = 0; i < survey->checkpoints.count; i++)
		holds = holds && is_sound_preamble(survey, &survey->checkpoints.list[i]);
	return holds;
}

bool xt_index_decode(struct xt_span bytes, struct xt_source *source, struct xt_survey *survey)
{
	struct transfer transfer = { .in = bytes };
	struct xt_source found = *source;

	transfer_all(&transfer, &found, survey);
	if (!transfer.has_failed && !transfer.in.len && is_sound(&found, survey)) {
		*source = found;
		return true;
	}
	free(found.blocks);
	xt_survey_release(survey);
	return false;
}
