#include "dom0/analysis/flows/link_file.h"

#include <assert.h>
#include <stdlib.h>
#include <unistd.h>

#include "dom0/analysis/flows/routes.h"
#include "formats/base/io.h"

enum {
	ROW_WORDS = 7,
	MAX_ROW_BYTES = 1 + 10 * ROW_WORDS,
	/* A block ends after so many rows, but never between a link and its candidates. */
	BLOCK_ROWS = 4096,
	/* A search replays whole slices, so each is short both in events and in time. */
	SLICE_EVENTS = 4096,
	MIN_SLICES = 1024,
	ACTIVITY_SLOTS = 256,
};

/* The first event of a link is its send. An activity has its actor from WORD_ACTOR on. */
enum word {
	WORD_TIME,
	WORD_LENGTH, /* from that time to the receive, or to the last of the activity */
	WORD_WHO,
	WORD_BYTES,
	WORD_ACTOR = WORD_BYTES,
	WORD_DETAIL, /* an enum xt_unlinked; or ROW_ flags and a count of candidates */
	WORD_RECEIVER,
	WORD_CALL, /* how long the send took */
};

enum {
	ROW_PEEKS = 1,
	ROW_HAS_LAST_BYTE = 2,
	ROW_IS_INFERRED = 4,
	ROW_IS_CANDIDATE = 8, /* not a link, but a send. Its count is its place among them */
	ROW_COUNT_SHIFT = 4,
};

_Static_assert(sizeof(struct xt_actor) == (ROW_WORDS - WORD_ACTOR) * sizeof(uint64_t),
	       "an actor fills the rest of a row");

struct header {
	uint64_t fingerprint;
	uint64_t given_up;
	uint64_t directory_offset;
	uint64_t checksum; /* of the rest, and of the directory */
	struct xt_slowest_requests requests;
};

struct open_block {
	struct xt_link_block block;
	size_t rows;
	uint64_t last_row[ROW_WORDS];
	struct xt_buffer bytes;
};

struct activity {
	struct xt_actor actor;
	struct xt_range span;
	bool is_open;
};

struct xt_link_writer {
	struct xt_link_file *file;
	uint64_t offset;
	int failure; /* an errno */
	struct open_block open[XT_BLOCK_KINDS];

	/* The candidates that the open block of links has. */
	struct xt_sock_event first_candidate;
	size_t candidate_count;

	uint64_t max_slice_cycles;
	struct xt_range slice;
	size_t slice_events;
	/* Actors that collide evict each other, and so have several rows in a slice. */
	struct activity activities[ACTIVITY_SLOTS];
	uint64_t unlinked_sides[XT_SIDE_HASHES / 64];
};

struct candidates {
	size_t count;
	struct xt_sock_event stubs[XT_MAX_CANDIDATES];
	const struct xt_sock_event *list[XT_MAX_CANDIDATES];
};

static uint64_t checksum_directory(const struct xt_link_file *file)
{
	uint64_t words[sizeof(file->requests) / sizeof(uint64_t)];

	memcpy(words, &file->requests, sizeof(words));

	uint64_t seed =
		xt_hash_words(XT_DIGEST(file->fingerprint, file->given_up), words, XT_COUNT(words));
	return xt_hash_words(seed, (const uint64_t *)file->blocks,
			     file->block_count * sizeof(*file->blocks) / sizeof(uint64_t));
}

bool xt_link_file_load(struct xt_link_file *file)
{
	off_t size = lseek(file->fd, 0, SEEK_END);
	struct header header;

	if (size < 0 || xt_pread_all(file->fd, &header, sizeof(header), 0) ||
	    header.fingerprint != file->fingerprint || header.directory_offset > (uint64_t)size)
		return false;

	/* Each block has a word at least. */
	size_t count = (size - header.directory_offset) / sizeof(*file->blocks);
	if (count > header.directory_offset / sizeof(uint64_t))
		return false;
	file->given_up = header.given_up;
	file->requests = header.requests;
	file->block_count = count;
	file->blocks = calloc(count + 1, sizeof(*file->blocks));
	return file->blocks &&
	       xt_pread_all(file->fd, file->blocks, count * sizeof(*file->blocks),
			    header.directory_offset) == 0 &&
	       checksum_directory(file) == header.checksum;
}

void xt_link_file_close(struct xt_link_file *file)
{
	xt_close(&file->fd);
	free(file->blocks);
	*file = (struct xt_link_file){ -1, file->fingerprint };
}

static uint64_t checksum_block(const struct xt_buffer *bytes)
{
	return xt_hash_words(bytes->len, (const uint64_t *)bytes->data,
			     bytes->len / sizeof(uint64_t));
}

bool xt_link_file_read(int fd, const struct xt_link_block *block, struct xt_buffer *bytes)
{
	bytes->len = 0;
	if (block->bytes > (uint64_t)lseek(fd, 0, SEEK_END) ||
	    !xt_buffer_reserve(bytes, block->bytes) ||
	    xt_pread_all(fd, bytes->data, block->bytes, block->offset))
		return false;
	bytes->len = block->bytes;
	return checksum_block(bytes) == block->checksum;
}

/* The top bit of a row's first byte tells it from the zeros that pad its block. */
static bool take_row(struct xt_span *bytes, uint64_t row[ROW_WORDS])
{
	const uint8_t *end = bytes->data + bytes->len;
	const uint8_t *at = bytes->data + 1;

	for (unsigned int changed = *bytes->data & 0x7f; changed; changed &= changed - 1) {
		uint64_t zigzag = 0;
		unsigned int shift = 0;

		do {
			if (at == end || shift >= 64)
				return false;
			zigzag |= (uint64_t)(*at & 0x7f) << shift;
			shift += 7;
		} while (*at++ & 0x80);
		row[__builtin_ctz(changed)] += zigzag >> 1 ^ -(zigzag & 1);
	}
	*bytes = (struct xt_span){ at, end - at };
	return true;
}

static uint64_t pack_who(const struct xt_sock_event *event)
{
	return (uint64_t)event->twin << 33 | (uint64_t)event->run << 17 | event->who.vcpu << 1 |
	       event->is_receive;
}

static bool unpack_stub(const struct xt_trace *trace, uint64_t time, uint64_t who,
			struct xt_sock_event *stub)
{
	stub->exists = true;
	stub->time = time;
	stub->twin = who >> 33;
	stub->run = who >> 17;
	stub->is_receive = who & 1;
	if (stub->run >= trace->run_count)
		return false;
	stub->host = trace->runs[stub->run]->host;
	stub->who = (struct xt_vcpu_id){ trace->runs[stub->run]->source.domain, who >> 1 };
	return true;
}

struct decoder {
	const struct xt_trace *trace;
	const struct xt_row_listener *listener;
	struct xt_sock_event first;
	struct xt_sock_event receive;
	struct candidates *candidates; /* NULL until the block has one */
};

static int decode_link(struct decoder *decoder, const uint64_t *row)
{
	struct candidates *candidates = decoder->candidates;
	uint64_t detail = row[WORD_DETAIL];
	uint64_t count = detail >> ROW_COUNT_SHIFT;

	if (count > (candidates ? candidates->count : 0))
		return -EBADMSG;
	if (detail & ROW_IS_CANDIDATE) {
		if (count == XT_MAX_CANDIDATES)
			return -EBADMSG;
		candidates = decoder->candidates = candidates ?: calloc(1, sizeof(*candidates));
		if (!candidates)
			return -ENOMEM;
		candidates->stubs[count] = decoder->first;
		candidates->list[count] = &candidates->stubs[count];
		candidates->count = count + 1;
		return 0;
	}
	if (!unpack_stub(decoder->trace, row[WORD_TIME] + row[WORD_LENGTH], row[WORD_RECEIVER],
			 &decoder->receive))
		return -EBADMSG;
	decoder->first.began = row[WORD_TIME] - row[WORD_CALL];
	decoder->receive.flags = detail & ROW_PEEKS ? XT_SOCKET_PEEKS : 0;
	decoder->listener->link(decoder->listener->context,
				&(struct xt_link){ &decoder->first, &decoder->receive,
						   row[WORD_BYTES], detail & ROW_HAS_LAST_BYTE,
						   detail & ROW_IS_INFERRED,
						   count ? candidates->list : NULL, count });
	return 0;
}

static int decode_row(struct decoder *decoder, uint64_t kind, const uint64_t *row)
{
	const struct xt_row_listener *listener = decoder->listener;
	struct xt_actor actor;

	if (kind == XT_BLOCK_UNLINKED_SIDES) {
		listener->side(listener->context, row[WORD_TIME]);
	} else if (kind == XT_BLOCK_ACTIVITY) {
		memcpy(&actor, &row[WORD_ACTOR], sizeof(actor));
		if (actor.run >= decoder->trace->run_count || actor.comm[sizeof(actor.comm) - 1])
			return -EBADMSG;
		listener->activity(
			listener->context, &actor,
			(struct xt_range){ row[WORD_TIME], row[WORD_TIME] + row[WORD_LENGTH] });
	} else if (!unpack_stub(decoder->trace, row[WORD_TIME], row[WORD_WHO], &decoder->first)) {
		return -EBADMSG;
	} else if (kind == XT_BLOCK_LINKS) {
		return decode_link(decoder, row);
	} else {
		if (row[WORD_DETAIL] >= XT_UNLINKED_REASONS)
			return -EBADMSG;
		listener->unlinked(listener->context, &decoder->first, row[WORD_BYTES],
				   row[WORD_DETAIL]);
	}
	return 0;
}

int xt_link_block_decode(const struct xt_trace *trace, uint64_t kind, struct xt_span bytes,
			 const struct xt_row_listener *listener)
{
	struct decoder decoder = { trace, listener };
	uint64_t row[ROW_WORDS] = { 0 };
	int result = 0;

	while (result == 0 && bytes.len && *bytes.data)
		result = take_row(&bytes, row) ? decode_row(&decoder, kind, row) : -EBADMSG;
	free(decoder.candidates);
	return result;
}

static void begin_block(struct open_block *open, uint64_t kind)
{
	open->bytes.len = 0;
	*open = (struct open_block){ { kind, { UINT64_MAX }, 0, INT64_MIN }, .bytes = open->bytes };
}

struct xt_link_writer *xt_link_writer_create(struct xt_link_file *file,
					     const struct xt_trace *trace)
{
	struct xt_link_writer *writer = calloc(1, sizeof(*writer));

	if (!writer)
		return NULL;
	writer->file = file;
	writer->offset = sizeof(struct header);
	writer->max_slice_cycles = trace->end_time / MIN_SLICES;
	for (size_t kind = 0; kind < XT_BLOCK_KINDS; kind++)
		begin_block(&writer->open[kind], kind);
	return writer;
}

static void end_block(struct xt_link_writer *writer, struct open_block *open)
{
	struct xt_link_file *file = writer->file;
	struct xt_buffer *bytes = &open->bytes;

	if (!open->rows)
		return;
	xt_buffer_add(bytes, &(uint64_t){ 0 }, -bytes->len % sizeof(uint64_t));
	open->block.offset = writer->offset;
	open->block.bytes = bytes->len;
	open->block.checksum = checksum_block(bytes);
	writer->offset += bytes->len;
	if (!writer->failure) {
		if (bytes->failed ||
		    !xt_array_grow(&file->blocks, file->block_count, sizeof(*file->blocks)))
			writer->failure = ENOMEM;
		else if (xt_pwrite_all(file->fd, bytes->data, bytes->len, open->block.offset))
			writer->failure = errno;
		else
			file->blocks[file->block_count++] = open->block;
	}
	begin_block(open, open->block.kind);
}

/* It is inline, so that the words need not pass through memory. */
static inline __attribute__((always_inline)) void add_row(struct open_block *open,
							  const uint64_t row[ROW_WORDS])
{
	uint8_t *start = xt_buffer_reserve(&open->bytes, MAX_ROW_BYTES);
	uint64_t times[] = { row[WORD_TIME], row[WORD_TIME] + row[WORD_LENGTH] };
	struct xt_range *span = &open->block.span;
	unsigned int changed = 0x80;

	open->rows++;
	if (!start)
		return;

	uint8_t *at = start + 1;
#pragma GCC unroll 7
	for (size_t i = 0; i < ROW_WORDS; i++) {
		uint64_t step = row[i] - open->last_row[i];
		if (!step)
			continue;

		uint64_t zigzag = step << 1 ^ -(step >> 63);
		for (; zigzag > 0x7f; zigzag >>= 7)
			*at++ = zigzag | 0x80;
		*at++ = zigzag;
		changed |= 1U << i;
		open->last_row[i] = row[i];
	}
	*start = changed;
	open->bytes.len += at - start;
	span->from_time = xt_min(span->from_time, xt_min(times[0], times[1]));
	span->to_time = xt_max(span->to_time, xt_max(times[0], times[1]));
}

static void end_activity(struct xt_link_writer *writer, struct activity *activity)
{
	uint64_t row[ROW_WORDS] = { activity->span.from_time, xt_range_cycles(activity->span) };

	memcpy(&row[WORD_ACTOR], &activity->actor, sizeof(activity->actor));
	add_row(&writer->open[XT_BLOCK_ACTIVITY], row);
	activity->is_open = false;
}

static void end_slice(struct xt_link_writer *writer)
{
	for (size_t i = 0; i < ACTIVITY_SLOTS; i++) {
		if (writer->activities[i].is_open)
			end_activity(writer, &writer->activities[i]);
	}
	end_block(writer, &writer->open[XT_BLOCK_ACTIVITY]);
	writer->slice_events = 0;
}

void xt_link_writer_add_event(struct xt_link_writer *writer, const struct xt_flow_event *event)
{
	const struct xt_actor *actor = &event->actor;
	struct activity *activity =
		&writer->activities[(3 * actor->tid + 101 * actor->run + actor->kind) %
				    ACTIVITY_SLOTS];
	uint64_t time = event->event->time;

	/* Events of one time stay in one slice, so that no search replays any twice. */
	if (time > writer->slice.to_time &&
	    (writer->slice_events >= SLICE_EVENTS ||
	     time - writer->slice.from_time > writer->max_slice_cycles)) {
		end_slice(writer);
		writer->slice.from_time = time;
	}
	writer->slice.to_time = time;
	writer->slice_events++;
	if (activity->is_open && memcmp(&activity->actor, actor, sizeof(*actor)) == 0) {
		activity->span.to_time = time;
		return;
	}
	if (activity->is_open)
		end_activity(writer, activity);
	*activity = (struct activity){ *actor, { time, time }, true };
}

/* Links of one group of datagrams have the same candidates, or more, so each is written once. */
static void add_candidates(struct xt_link_writer *writer, const struct xt_link *link)
{
	assert(link->candidate_count <= XT_MAX_CANDIDATES);
	if (xt_sock_event_compare(&writer->first_candidate, link->candidates[0]) != 0)
		writer->candidate_count = 0;
	writer->first_candidate = *link->candidates[0];
	for (; writer->candidate_count < link->candidate_count; writer->candidate_count++) {
		const struct xt_sock_event *send = link->candidates[writer->candidate_count];

		add_row(&writer->open[XT_BLOCK_LINKS],
			(uint64_t[ROW_WORDS]){ send->time, 0, pack_who(send), 0,
					       writer->candidate_count << ROW_COUNT_SHIFT |
						       ROW_IS_CANDIDATE });
	}
}

void xt_link_writer_add_link(struct xt_link_writer *writer, const struct xt_link *link)
{
	struct open_block *open = &writer->open[XT_BLOCK_LINKS];
	const struct xt_sock_event *send = link->send;
	bool peeks = xt_sock_event_peeks(link->receive);
	uint64_t detail = peeks * ROW_PEEKS | link->has_last_byte * ROW_HAS_LAST_BYTE |
			  link->is_inferred * ROW_IS_INFERRED;

	/* A sole candidate is the link's own send. */
	if (link->candidate_count > 1) {
		add_candidates(writer, link);
		detail |= link->candidate_count << ROW_COUNT_SHIFT;
	}
	add_row(open, (uint64_t[ROW_WORDS]){ send->time, link->receive->time - send->time,
					     pack_who(send), link->bytes, detail,
					     pack_who(link->receive), send->time - send->began });
	open->block.messages += !peeks;
	if (!peeks && xt_link_latency(link) > open->block.worst_latency)
		open->block.worst_latency = xt_link_latency(link);
	if (open->rows >= BLOCK_ROWS) {
		end_block(writer, open);
		writer->candidate_count = 0;
	}
}

static void add_lone_row(struct xt_link_writer *writer, uint64_t kind, const uint64_t *row)
{
	add_row(&writer->open[kind], row);
	if (writer->open[kind].rows == BLOCK_ROWS)
		end_block(writer, &writer->open[kind]);
}

void xt_link_writer_add_unlinked(struct xt_link_writer *writer, const struct xt_sock_event *event,
				 uint32_t bytes, enum xt_unlinked reason)
{
	uint64_t side = xt_sock_event_hash_side(event, XT_OWN_SIDE);

	writer->unlinked_sides[side / 64] |= (uint64_t)1 << side % 64;
	add_lone_row(writer, XT_BLOCK_UNLINKED,
		     (uint64_t[ROW_WORDS]){ event->time, 0, pack_who(event), bytes, reason });
}

static int write_directory(const struct xt_link_file *file, uint64_t offset)
{
	const struct header header = { file->fingerprint, file->given_up, offset,
				       checksum_directory(file), file->requests };

	if (xt_pwrite_all(file->fd, file->blocks, file->block_count * sizeof(*file->blocks),
			  offset) ||
	    xt_pwrite_all(file->fd, &header, sizeof(header), 0))
		return errno;
	return 0;
}

int xt_link_writer_finish(struct xt_link_writer *writer, bool is_complete)
{
	end_slice(writer);
	for (size_t i = 0; i < XT_COUNT(writer->unlinked_sides); i++) {
		for (uint64_t bits = writer->unlinked_sides[i]; bits; bits &= bits - 1)
			add_lone_row(writer, XT_BLOCK_UNLINKED_SIDES,
				     (uint64_t[ROW_WORDS]){ 64 * i + __builtin_ctzll(bits) });
	}
	for (size_t kind = 0; kind < XT_BLOCK_KINDS; kind++) {
		end_block(writer, &writer->open[kind]);
		xt_buffer_release(&writer->open[kind].bytes);
	}

	int failure = writer->failure;
	if (!failure && is_complete)
		failure = write_directory(writer->file, writer->offset);
	free(writer);
	return failure;
}
