#include "dom0/collect/stream.h"

static void encode_part(const struct xt_output_stream *stream, struct xt_buffer *records)
{
	struct xt_kv item = { 0 };

	xt_kv_add_text(&item, "kind", "part");
	xt_kv_add_number(&item, "number", stream->finished_parts + 1);
	xt_kv_add_tsc(&item, "whole_from_tsc", stream->output->written.last_tsc);
	xt_kv_encode(&item, records);
	xt_kv_release(&item);
}

static int describe(struct xt_output_stream *stream, uint64_t since, bool begins_part,
		    struct xt_error *err)
{
	struct xt_buffer records = { 0 };

	if (!stream->metadata)
		return 0;
	stream->edition = xt_metadata_encode(stream->metadata, since, begins_part, &records);
	if (begins_part)
		encode_part(stream, &records);
	int result = xt_output_describe(stream->output, stream->describing_cpu, &records, err);
	xt_buffer_release(&records);
	return result;
}

int xt_stream_mark_end(struct xt_output_stream *stream, const char *cause, struct xt_error *err)
{
	return stream->metadata
		       ? xt_output_mark_end(stream->output, stream->describing_cpu, cause, err)
		       : 0;
}

static int begin_part(struct xt_output_stream *stream, bool follows_whole_pass,
		      struct xt_error *err)
{
	char finished[PATH_MAX];

	int result = xt_stream_mark_end(stream, follows_whole_pass ? "rotation" : "split", err);
	result = result ?: xt_output_rotate(stream->output, finished, err);
	if (result)
		return result;
	stream->finished_parts++;
	stream->part_began_ns = 0;
	if (stream->rotation.keep_parts)
		xt_rotation_list_add(&stream->parts, "", finished, stream->rotation.keep_parts - 1,
				     &stream->notes);

	/* Metadata runs ahead of the queue, so what retired in the last part is included. */
	uint64_t since = stream->edition_at_part;
	stream->edition_at_part = stream->edition;
	return describe(stream, since, true, err);
}

/*
 * The bytes of @entry and of what should share its part, which is at @rest: the pass that it
 * begins, so that all CPUs are cut at one time, or else the round that it begins.
 */
static uint64_t measure_inseparable(const struct xt_output_stream *stream,
				    const struct xt_entry *entry, struct xt_shm_ring_cursor rest)
{
	bool begins_pass = entry->drained_ns != stream->last_drained_ns;
	uint64_t bytes = xt_entry_window_bytes(entry);
	const struct xt_entry *next = NULL;

	if (!(entry->flags & XT_ENTRY_BEGINS_ROUND))
		return bytes;
	while (xt_shm_ring_next(stream->queue, &rest, &next) > 0 &&
	       (begins_pass ? next->drained_ns == entry->drained_ns
			    : !(next->flags & XT_ENTRY_BEGINS_ROUND)))
		bytes += xt_entry_window_bytes(next);
	return bytes;
}

static bool part_is_done(const struct xt_output_stream *stream, const struct xt_entry *entry,
			 struct xt_shm_ring_cursor rest)
{
	const struct xt_rotation *rotation = &stream->rotation;
	uint64_t part_bytes = stream->output->offset + stream->output->batch_bytes +
			      (stream->metadata ? XT_END_MARK_BYTES : 0);

	if (!stream->part_began_ns)
		return false;
	if (rotation->duration_ns &&
	    entry->drained_ns - stream->part_began_ns >= rotation->duration_ns)
		return true;
	return rotation->bytes &&
	       part_bytes + measure_inseparable(stream, entry, rest) > rotation->bytes;
}

/* Gather windows up to the end of a batch or of a part. */
static int gather_batch(struct xt_output_stream *stream, struct xt_shm_ring_cursor *cursor,
			struct xt_error *err)
{
	struct xt_output *output = stream->output;

	while (!xt_output_is_full(output)) {
		struct xt_shm_ring_cursor rest = *cursor;
		const struct xt_entry *entry = NULL;

		int result = xt_shm_ring_next(stream->queue, &rest, &entry);
		if (result < 0)
			return XT_FAIL(err, EBADMSG, "bad-queue", "the queue's memory is damaged");
		if (result == 0)
			break;
		if (part_is_done(stream, entry, rest)) {
			/* Write the batch and ask again: compressed, it may leave room. */
			if (output->count)
				break;
			result = begin_part(stream, entry->drained_ns != stream->last_drained_ns,
					    err);
			if (result)
				return result;
		}
		if (!stream->part_began_ns)
			stream->part_began_ns = entry->drained_ns;
		stream->last_drained_ns = entry->drained_ns;
		xt_output_add(output, entry);
		*cursor = rest;
	}
	return 0;
}

int xt_stream_begin(struct xt_output_stream *stream, struct xt_error *err)
{
	struct xt_output *output = stream->output;
	char part[PATH_MAX];

	if (xt_rotation_is_on(&stream->rotation) && output->target.old_bytes) {
		int result = xt_output_rotate(output, part, err);
		if (result)
			return result;
		xt_note(&stream->notes, "earlier-part", "the earlier %s is kept as %s",
			output->target.name, part);
	}
	return xt_output_begin(output, err);
}

int xt_stream_write(struct xt_output_stream *stream, struct xt_error *err)
{
	struct xt_shm_ring_cursor cursor = xt_shm_ring_read_queue(stream->queue);
	int result = describe(stream, stream->edition, false, err);

	while (result == 0 && cursor.at < cursor.end) {
		result = gather_batch(stream, &cursor, err);
		if (result == 0)
			result = xt_output_flush(stream->output, err);
		if (result == 0)
			result = xt_target_commit(&stream->output->target, err);
		if (result == 0)
			xt_shm_ring_release(stream->queue, cursor.at);
	}
	return result;
}

void xt_stream_release(struct xt_output_stream *stream)
{
	xt_rotation_list_release(&stream->parts);
}
