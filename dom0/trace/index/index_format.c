/* The index's contents. One description serves for both writing and reading them. */
#include <stdlib.h>

#include "dom0/state/context_switch.h"
#include "dom0/trace/index/index.h"
#include "dom0/trace/xen/skew.h"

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

/* When reading, it is 0 unless what is left could hold so many things of @min_bytes. */
static size_t transfer_count(struct transfer *transfer, size_t known, size_t min_bytes)
{
	uint64_t count = known;

	transfer_bytes(transfer, &count, sizeof(count));
	transfer->has_failed |= !transfer->out && count > transfer->in.len / min_bytes;
	return transfer->has_failed ? 0 : count;
}

/* @array is the address of its pointer. Returns how many elements there now is room for. */
static size_t make_space(struct transfer *transfer, void *array, size_t count, size_t element_size)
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

	*count = make_space(transfer, array, transfer_count(transfer, *count, element_size),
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

/* A key/value record travels as its records, whose decoder checks it. */
static void transfer_description(struct transfer *transfer, struct xt_description *description)
{
	size_t count = transfer_count(transfer, description->count, sizeof(uint64_t));

	for (size_t i = 0; i < count && !transfer->has_failed; i++) {
		uint64_t tsc = transfer->out ? description->mention_tscs[i] : 0;
		struct xt_buffer records = { 0 };
		struct xt_kv item = { 0 };

		if (transfer->out)
			xt_kv_encode(&description->items[i], &records);
		TRANSFER(tsc);
		transfer_buffer(transfer, &records);
		transfer->has_failed |= records.failed || records.len < sizeof(uint32_t);
		if (!transfer->out && !transfer->has_failed)
			transfer->has_failed =
				xt_kv_decode((const uint32_t *)records.data, records.len, &item) ||
				xt_description_add(description, &item, tsc);
		xt_kv_release(&item);
		xt_buffer_release(&records);
	}
	TRANSFER(description->left_out);
}

static void transfer_all(struct transfer *transfer, struct xt_source *source, struct xt_scan *scan)
{
	uint64_t is_swapped = source->form.is_swapped;

	TRANSFER(source->size);
	TRANSFER(is_swapped);
	source->form.is_swapped = is_swapped;
	TRANSFER_ARRAY(source->blocks, source->block_count);

	TRANSFER(scan->facts);
	size_t count = transfer_count(transfer, scan->cpu_count, sizeof(struct xt_cpu_facts));
	scan->cpu_count = make_space(transfer, &scan->cpus, count, sizeof(*scan->cpus));
	XT_EACH (cpu, scan->cpus, scan->cpu_count) {
		TRANSFER(cpu->facts);
		TRANSFER_ARRAY(cpu->idle_spans, cpu->idle_span_count);
		TRANSFER_ARRAY(cpu->overlaps, cpu->overlap_count);
	}
	TRANSFER_ARRAY(scan->damage, scan->damage_count);
	TRANSFER_ARRAY(scan->vcpus, scan->vcpu_count);
	TRANSFER_ARRAY(scan->tsc_settings, scan->tsc_setting_count);
	TRANSFER_ARRAY(scan->life_events, scan->life_event_count);
	TRANSFER_ARRAY(scan->checkpoints.list, scan->checkpoints.count);
	transfer_buffer(transfer, &scan->checkpoints.preambles);
	transfer_description(transfer, &scan->description);
}

void xt_index_encode(struct xt_source *source, struct xt_scan *scan, struct xt_buffer *out)
{
	struct transfer transfer = { .out = out };

	transfer_all(&transfer, source, scan);
	out->failed |= transfer.has_failed;
}

static bool is_sound_preamble(const struct xt_scan *scan, const struct xt_checkpoint *checkpoint)
{
	const struct xt_buffer *all = &scan->checkpoints.preambles;
	uint64_t at = checkpoint->preamble_offset;
	uint64_t end = at + checkpoint->preamble_len;

	if (at % 4 || at > all->len || checkpoint->preamble_len > all->len - at)
		return false;
	while (end - at >= XT_WINDOW_HEADER_BYTES) {
		const uint32_t *header = (const uint32_t *)(all->data + at);

		at += XT_WINDOW_HEADER_BYTES;
		if (header[1] >= scan->cpu_count || header[2] % 4 || header[2] > end - at ||
		    header[2] < XT_CPU_STATE_RECORD_BYTES)
			return false;
		at += header[2];
	}
	return at == end;
}

/* What a replay relies on to stay within its memory, and to come to an end. */
static bool is_sound(const struct xt_source *source, const struct xt_scan *scan)
{
	const struct xt_scan_facts *facts = &scan->facts;
	bool holds = scan->cpu_count <= XT_MAX_CPUS && facts->end <= source->size &&
		     source->size <= INT64_MAX && facts->tally.first_tsc <= facts->tally.last_tsc &&
		     !facts->start && !facts->has_successor &&
		     facts->ending <= XT_ENDING_INCOMPLETE;

	for (size_t i = 0; i < scan->cpu_count; i++)
		holds = holds && scan->cpus[i].facts.skew_cycles < XT_MAX_SKEW_CYCLES &&
			scan->cpus[i].facts.skew_cycles > -XT_MAX_SKEW_CYCLES;
	for (size_t i = 0; i < scan->life_event_count; i++)
		holds = holds && scan->life_events[i].domain < XT_DOMAIN_IDLE;
	for (size_t i = 0; i < scan->damage_count; i++)
		holds = holds && scan->damage[i].offset < scan->damage[i].end;
	for (size_t i = 0; i < scan->vcpu_count; i++)
		holds = holds && scan->vcpus[i].first_state < XT_RUNSTATE_UNKNOWN &&
			scan->vcpus[i].first_cpu < XT_MAX_CPUS &&
			xt_is_somebody(scan->vcpus[i].who);
	for (size_t i = 0; i < source->block_count; i++)
		holds = holds && source->blocks[i].plain_offset <= source->size;
	for (size_t i = 0; i < scan->checkpoints.count; i++)
		holds = holds && is_sound_preamble(scan, &scan->checkpoints.list[i]);
	return holds;
}

bool xt_index_decode(struct xt_span bytes, struct xt_source *source, struct xt_scan *scan)
{
	struct transfer transfer = { .in = bytes };
	struct xt_source found = *source;

	transfer_all(&transfer, &found, scan);
	if (!transfer.has_failed && !transfer.in.len && is_sound(&found, scan)) {
		*source = found;
		return true;
	}
	free(found.blocks);
	xt_scan_release(scan);
	return false;
}

static void transfer_run(struct transfer *transfer, struct xt_run *run)
{
	XT_EACH (file, run->streams, run->stream_count) {
		TRANSFER(file->facts);
		TRANSFER_ARRAY(file->checkpoints, file->checkpoint_count);
	}
}

void xt_run_index_encode(struct xt_run *run, struct xt_buffer *out)
{
	transfer_run(&(struct transfer){ .out = out }, run);
}

/* A replay checks all that it reads, so only what leads it there needs to be right. */
static bool is_sound_file(const struct xt_run_file *file)
{
	bool holds = file->facts.flaw <= XT_STREAM_IS_UNREADABLE;
	uint64_t offset = 0;

	XT_EACH (checkpoint, file->checkpoints, file->checkpoint_count) {
		holds = holds && checkpoint->offset > offset &&
			checkpoint->offset <= file->version.size &&
			checkpoint->packet_end - checkpoint->offset <= XT_PACKET_MAX_BYTES &&
			checkpoint->switch_offset <= checkpoint->offset &&
			checkpoint->switch_bytes <= UINT16_MAX;
		offset = checkpoint->offset;
	}
	return holds;
}

bool xt_run_index_decode(struct xt_span bytes, struct xt_run *run)
{
	struct transfer transfer = { .in = bytes };

	transfer_run(&transfer, run);

	bool holds = !transfer.has_failed && !transfer.in.len;
	for (size_t i = 0; i < run->stream_count; i++)
		holds = holds && is_sound_file(&run->streams[i]);
	for (size_t i = 0; !holds && i < run->stream_count; i++) {
		free(run->streams[i].checkpoints);
		run->streams[i].checkpoints = NULL;
		run->streams[i].checkpoint_count = 0;
	}
	return holds;
}
