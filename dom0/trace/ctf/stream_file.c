#include "dom0/trace/ctf/stream_file.h"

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

static void note_flaw(struct xt_stream_file *file, const char *flaw, uint64_t offset)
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
	struct xt_node_stream *stream = &file->stream;
	const struct xt_node_counts counts = stream->counts;
	const struct xt_packet_range *range = file->read_elsewhere;

	file->next_serial = xt_max(file->next_serial, head->serial + 1);
	if (!stream->has_begun)
		file->first_packet = head->number;
	if (!xt_node_stream_begin_packet(stream, head))
		return false;
	while (range && (head->number < range->first || head->number >= range->end))
		range = range->earlier;
	if (range) {
		stream->counts = counts;
		stream->is_packet_open = false;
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
				  bytes.len < XT_PACKET_HEAD_BYTES ? "stops within a packet"
								   : "is damaged",
				  file->offset);
			return false;
		}
		file->packet_end = file->offset + head.bytes;
	} while (!open_packet(file, &head));
	file->offset += XT_PACKET_HEAD_BYTES;
	return true;
}

static bool take_from(struct xt_stream_file *file, struct xt_span bytes, bool is_space,
		      struct xt_event *event)
{
	size_t given = bytes.len;
	bool has_event = xt_node_stream_take(&file->stream, &bytes, event);

	file->offset += given - bytes.len;
	file->is_in_space = is_space && has_event && event->kind == XT_EVENT_IS_RECORD;
	file->payload_offset = file->offset - file->stream.record.payload.len;
	return has_event;
}

/* Returns false if there is no event yet. Something has changed in any case. */
static bool take(struct xt_stream_file *file, struct xt_event *event)
{
	const struct xt_node_stream *stream = &file->stream;

	if (take_from(file, borrow_piece(file), false, event))
		return true;

	uint64_t stuck_at = file->offset;
	if (stream->is_packet_open && take_from(file, load_piece(file), false, event))
		return true;
	if (!stream->is_packet_open || file->offset != stuck_at)
		return false;
	if (take_from(file, load(file, &file->space->bytes, stuck_at, LONGEST_EVENT_BYTES), true,
		      event))
		return true;
	if (stream->is_packet_open && file->offset == stuck_at) {
		note_flaw(file, "stops within a packet", stuck_at);
		xt_node_stream_cut(&file->stream);
	}
	return false;
}

int xt_stream_file_next(struct xt_stream_file *file, struct xt_event *event, struct xt_error *err)
{
	bool has_event = false;

	file->stream.scratch = &file->space->scratch;
	while (!has_event && (file->stream.is_packet_open || begin_packet(file)))
		has_event = take(file, event);
	return check_loads(file, err) ?: has_event;
}

int xt_stream_file_fetch(struct xt_stream_file *file, struct xt_error *err)
{
	struct xt_span *payload = &file->stream.record.payload;

	*payload = load(file, &file->space->bytes, file->payload_offset, payload->len);
	return check_loads(file, err);
}
