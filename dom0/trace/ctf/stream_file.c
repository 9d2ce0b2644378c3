#include "dom0/trace/ctf/stream_file.h"

#include <assert.h>
#include <fcntl.h>

#include "dom0/trace/input/input_stream.h"
#include "formats/base/io.h"

enum {
	LONGEST_EVENT_BYTES = XT_PACKET_EVENT_HEAD_BYTES + UINT16_MAX,
};

void xt_stream_space_release(struct xt_stream_space *space)
{
	xt_values_release(&space->scratch);
	xt_buffer_release(&space->bytes);
}

void xt_stream_file_release(struct xt_stream_file *file)
{
	xt_buffer_release(&file->piece);
}

static void note_flaw(struct xt_stream_file *file, enum xt_stream_flaw flaw, uint64_t offset)
{
	if (!file->flaw) {
		file->flaw = flaw;
		file->flaw_offset = offset;
	}
}

/* Returns 0 or an errno. */
static int read_bytes(const struct xt_stream_file *file, uint8_t *data, size_t len, uint64_t offset)
{
	int fd = open(file->path, XT_STREAM_FILE_FLAGS);
	int cause = fd < 0 || xt_pread_all(fd, data, len, offset) ? errno : 0;

	if (cause == ENOENT || (fd >= 0 && !xt_file_version_holds(file->version, fd)))
		cause = ESTALE;
	xt_close(&fd);
	return cause;
}

/* As many of @len bytes as the file has; none once it has failed. */
static struct xt_span load(struct xt_stream_file *file, struct xt_buffer *into, uint64_t offset,
			   size_t len)
{
	uint64_t size = file->read_error ? 0 : file->version->size;

	len = xt_min(len, size - xt_min(offset, size));
	into->len = 0;

	uint8_t *space = len ? xt_buffer_reserve(into, len) : NULL;
	if (space)
		file->read_error = read_bytes(file, space, len, offset);
	if (space && !file->read_error)
		into->len = len;
	return xt_buffer_borrow(into);
}

static int check_loads(const struct xt_stream_file *file, struct xt_error *err)
{
	if (file->piece.failed || file->space->bytes.failed)
		return XT_FAIL_MEMORY(err);
	if (!file->read_error)
		return 0;
	if (file->read_error == ESTALE)
		return xt_fail_changed(file->path, err);
	errno = file->read_error;
	return XT_FAIL_ERRNO(err, "cannot-read", "cannot read %s", file->path);
}

static struct xt_span borrow_piece(const struct xt_stream_file *file)
{
	uint64_t used = file->offset - file->piece_offset;

	return used < file->piece.len
		       ? (struct xt_span){ file->piece.data + used, file->piece.len - used }
		       : (struct xt_span){ 0 };
}

static struct xt_span load_piece(struct xt_stream_file *file)
{
	file->piece_offset = file->offset;
	return load(file, &file->piece, file->offset, file->piece_bytes);
}

/* Returns false if the packet is to be passed over. */
static bool open_packet(struct xt_stream_file *file, const struct xt_packet *head)
{
	struct xt_packet_reader *reader = &file->reader;
	const struct xt_node_counts counts = reader->counts;
	const struct xt_packet_range *range = file->read_elsewhere;

	file->next_serial = xt_max(file->next_serial, head->serial + 1);
	if (!reader->has_begun) {
		file->first_packet = head->number;
		file->first_serial = head->serial;
	}
	if (!xt_packet_reader_begin_packet(reader, head))
		return false;
	file->packet_count++;
	while (range && (head->number < range->first || head->number >= range->end))
		range = range->earlier;
	if (range) {
		reader->counts = counts;
		reader->is_packet_open = false;
	}
	return !range;
}

static bool begin_packet(struct xt_stream_file *file)
{
	struct xt_error unused;
	struct xt_packet head;

	do {
		file->offset = file->packet_end;

		struct xt_span bytes = borrow_piece(file);
		if (bytes.len < XT_PACKET_HEAD_BYTES)
			bytes = load_piece(file);
		if (!bytes.len)
			return false;
		if (bytes.len < XT_PACKET_HEAD_BYTES ||
		    xt_packet_decode_head(bytes.data, &head, &unused)) {
			note_flaw(file,
				  bytes.len < XT_PACKET_HEAD_BYTES ? XT_STREAM_IS_TORN
								   : XT_STREAM_IS_DAMAGED,
				  file->offset);
			return false;
		}
		file->packet_end = file->offset + head.bytes;
	} while (!open_packet(file, &head));
	file->offset += XT_PACKET_HEAD_BYTES;
	return true;
}

/* Returns how many records @bytes, which lie at the file's offset, have given. */
static size_t take_from(struct xt_stream_file *file, struct xt_span bytes,
			struct xt_ctf_record *records, size_t capacity)
{
	uint64_t end = file->offset + bytes.len;
	size_t count = 0;

	for (; count < capacity && xt_packet_reader_take(&file->reader, &bytes, &records[count]);
	     count++)
		records[count].position =
			file->first_position + end - bytes.len - records[count].payload.len;
	file->offset = end - bytes.len;
	return count;
}

/* Even if it gives no record, it gets further in the packet or closes it. */
static size_t take(struct xt_stream_file *file, struct xt_ctf_record *records, size_t capacity)
{
	const struct xt_packet_reader *reader = &file->reader;
	size_t count = take_from(file, borrow_piece(file), records, capacity);
	uint64_t stuck_at = file->offset;

	if (!count && reader->is_packet_open)
		count = take_from(file, load_piece(file), records, capacity);
	if (count || !reader->is_packet_open || file->offset != stuck_at)
		return count;
	count = take_from(file, load(file, &file->space->bytes, stuck_at, LONGEST_EVENT_BYTES),
			  records, 1);
	file->is_in_space = count && records->kind == XT_EVENT_IS_RECORD;
	if (!count && reader->is_packet_open && file->offset == stuck_at) {
		note_flaw(file, XT_STREAM_IS_TORN, stuck_at);
		xt_packet_reader_cut(&file->reader);
	}
	return count;
}

int xt_stream_file_read(struct xt_stream_file *file, struct xt_ctf_record *records, size_t capacity,
			struct xt_error *err)
{
	file->reader.scratch = &file->space->scratch;
	file->is_in_space = false;
	file->has_ended = !file->reader.is_packet_open && !begin_packet(file);

	size_t count = file->has_ended ? 0 : take(file, records, capacity);
	return check_loads(file, err) ?: (int)count;
}

int xt_stream_file_fetch(struct xt_stream_file *file, struct xt_ctf_record *record,
			 struct xt_error *err)
{
	record->payload = load(file, &file->space->bytes, record->position - file->first_position,
			       record->payload.len);
	return check_loads(file, err);
}

bool xt_stream_file_follow(const struct xt_stream_file *file, const struct xt_ctf_record *records,
			   size_t count, struct xt_stream_checkpoint *checkpoint)
{
	const struct xt_packet_reader *reader = &file->reader;

	XT_EACH (record, records, count) {
		if (record->kind != XT_EVENT_IS_RECORD) {
			checkpoint->switch_offset = 0;
		} else if (record->id == reader->source->classes.switch_id) {
			checkpoint->switch_offset = record->position - file->first_position;
			checkpoint->switch_tsc = record->tsc;
			checkpoint->switch_bytes = record->payload.len;
			checkpoint->switch_vcpu = record->vcpu;
		}
	}
	checkpoint->offset = reader->is_packet_open ? file->offset : file->packet_end;
	checkpoint->packet_end = file->packet_end;
	checkpoint->end_time = reader->packet.end_time;
	checkpoint->left_events = reader->is_packet_open ? reader->left_events : 0;
	checkpoint->last_tsc = reader->last_tsc;
	checkpoint->number = reader->packet.number;
	checkpoint->discarded = reader->packet.discarded;
	checkpoint->events_through =
		reader->packet.events_before +
		xt_min(reader->packet.event_count, ~reader->packet.events_before);
	checkpoint->vcpu = reader->packet.vcpu;
	return reader->has_begun && !file->flaw &&
	       (!reader->is_packet_open || (reader->left_bytes && !reader->is_gap_open &&
					    !reader->has_gap_within && !reader->lost_before));
}

void xt_stream_file_seek(struct xt_stream_file *file, const struct xt_stream_checkpoint *checkpoint)
{
	assert(!file->offset && !file->reader.has_begun);
	file->offset = checkpoint->offset;
	file->packet_end = checkpoint->packet_end;
	file->reader.is_packet_open = checkpoint->offset < checkpoint->packet_end;
	file->reader.left_bytes = checkpoint->packet_end - checkpoint->offset;
	file->reader.left_events = checkpoint->left_events;
	file->reader.has_begun = true;
	file->reader.last_tsc = checkpoint->last_tsc;
	file->reader.packet = (struct xt_packet){ .end_time = checkpoint->end_time,
						  .number = checkpoint->number,
						  .discarded = checkpoint->discarded,
						  .events_before = checkpoint->events_through,
						  .vcpu = checkpoint->vcpu };
}

void xt_stream_file_recall_switch(const struct xt_stream_file *file,
				  const struct xt_stream_checkpoint *checkpoint,
				  struct xt_ctf_record *record)
{
	const struct xt_node_classes *classes = &file->reader.source->classes;

	*record = (struct xt_ctf_record){
		.tsc = checkpoint->switch_tsc,
		.id = classes->switch_id,
		.vcpu = checkpoint->switch_vcpu,
		.class = classes->switch_class,
		.payload.len = checkpoint->switch_bytes,
		.position = file->first_position + checkpoint->switch_offset,
	};
}
