#include "dom0/trace/input/file_order.h"

#include <byteswap.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum {
	WORD_BYTES = 4,
	PIECE_BYTES = XT_FORMAT_VARIANT_SAMPLE_BYTES,
};

struct xt_file_order {
	struct xt_input_stream *input;
	const char *name;
	const struct xt_notes *notes;
	struct xt_format_variant form;
	bool knows_form;
	bool has_met_end;
	bool has_noted_damage;
	uint32_t cpu;
	int64_t window_left;   /* of the bytes that its header claimed */
	uint64_t piece_offset; /* in the trace, once that is unpacked */
	size_t at;
	size_t len;
	/* With a spare word, since a header is loaded before we know that it is whole. */
	uint8_t piece[PIECE_BYTES + WORD_BYTES];
};

struct xt_file_order *xt_file_order_create(struct xt_input_stream *input, const char *name,
					   const struct xt_notes *notes)
{
	struct xt_file_order *order = calloc(1, sizeof(*order));

	if (order) {
		order->input = input;
		order->name = name;
		order->notes = notes;
	}
	return order;
}

void xt_file_order_destroy(struct xt_file_order *order)
{
	free(order);
}

static uint32_t load_word(const uint8_t *bytes, size_t index, bool is_swapped)
{
	uint32_t word;

	memcpy(&word, bytes + index * WORD_BYTES, sizeof(word));
	return is_swapped ? bswap_32(word) : word;
}

static const char *describe_offsets(const struct xt_file_order *order)
{
	return xt_input_stream_borrow_state(order->input)->is_compressed ? " once unpacked" : "";
}

/* Whether the bytes at hand are a window's header word, or the start of one that was cut. */
static bool begins_like_window(const struct xt_file_order *order)
{
	const uint32_t header = XT_WINDOW_HEADER_WORD;

	if (order->len < WORD_BYTES)
		return order->has_met_end && memcmp(order->piece, &header, order->len) == 0;
	/* The stock tool takes a CPU from this event, whatever the record's length. */
	return xt_header_event(load_word(order->piece, 0, false)) == XT_EVENT_WINDOW;
}

/* Records before the first window belong to no CPU. Returns whether there is a window. */
static bool skip_to_window(struct xt_file_order *order)
{
	bool is_swapped = order->form.is_swapped;

	for (size_t at = 0; at + XT_WINDOW_HEADER_BYTES <= order->len; at++) {
		const uint8_t *header = order->piece + at;

		if (load_word(header, 0, is_swapped) != XT_WINDOW_HEADER_WORD ||
		    load_word(header, 1, is_swapped) >= XT_MAX_CPUS ||
		    load_word(header, 2, is_swapped) % WORD_BYTES)
			continue;
		xt_note(order->notes, "damaged",
			"%s does not begin with a window of records; skipped to the first, at byte %zu%s",
			order->name, at, describe_offsets(order));
		order->at = at;
		return true;
	}
	return false;
}

/* It leaves the form unknown while more bytes could change the answer. */
static int detect_form(struct xt_file_order *order, struct xt_error *err)
{
	struct xt_span start = { order->piece, order->len };

	if (begins_like_window(order)) {
		order->knows_form = true;
		return 0;
	}

	bool has_header = xt_format_variant_begins_with_window(start);
	if (!has_header && order->len < XT_FORMAT_VARIANT_SAMPLE_BYTES && !order->has_met_end)
		return 0;
	order->form = xt_format_variant_detect(start);
	order->knows_form = has_header || order->form.old_record_bytes || skip_to_window(order);
	if (order->knows_form)
		return 0;
	return XT_FAIL(
		err, EBADMSG, "not-a-trace",
		"%s is not a Xen trace, since no window of records is near its start; " XT_ABOUT_PACKINGS,
		order->name);
}

static void note_end(const struct xt_file_order *order)
{
	if (xt_input_stream_borrow_state(order->input)->lacks_end)
		return;
	if (order->len)
		xt_note(order->notes, "cut-short",
			"%s stops in the middle of the record at byte %" PRIu64
			"%s; every whole record has been read",
			order->name, order->piece_offset, describe_offsets(order));
	else if (!order->piece_offset)
		xt_note(order->notes, "empty",
			"%s is empty: nothing was recorded, or it belongs to a flight recorder that has not been saved (see `xentrail snapshot` and `xentrail recover`)",
			order->name);
}

int xt_file_order_read(struct xt_file_order *order, struct xt_error *err)
{
	order->piece_offset += order->at;
	order->len -= order->at;
	memmove(order->piece, order->piece + order->at, order->len);
	order->at = 0;

	if (order->has_met_end) {
		note_end(order);
		return 0;
	}

	ssize_t got = xt_input_stream_read(order->input, order->piece + order->len,
					   PIECE_BYTES - order->len, err);
	if (got < 0)
		return (int)got;
	order->len += got;
	order->has_met_end = !got;

	int result = order->knows_form ? 0 : detect_form(order, err);
	return result ? result : 1;
}

static bool take_old(struct xt_file_order *order, uint32_t *cpu, struct xt_plain_record *record)
{
	if (order->len - order->at < order->form.old_record_bytes)
		return false;
	if (!xt_legacy_v3_record_decode(order->form, order->piece + order->at, cpu, record) &&
	    !order->has_noted_damage) {
		xt_note(order->notes, "damaged",
			"%s has %s, but Xen cannot have written the one at byte %" PRIu64
			"%s; it and those after it are read as they are",
			order->name, xt_format_variant_describe(order->form),
			order->piece_offset + order->at, describe_offsets(order));
		order->has_noted_damage = true;
	}
	order->at += order->form.old_record_bytes;
	return true;
}

static void note_damage(struct xt_file_order *order, size_t at)
{
	if (!order->has_noted_damage)
		xt_note(order->notes, "damaged",
			"%s is damaged at or before byte %" PRIu64
			"%s, and what is printed from there may be wrong; `xentrail format --sorted` skips damage",
			order->name, order->piece_offset + at, describe_offsets(order));
	order->has_noted_damage = true;
}

bool xt_file_order_take(struct xt_file_order *order, uint32_t *cpu, struct xt_plain_record *record)
{
	if (!order->knows_form)
		return false;
	if (order->form.old_record_bytes)
		return take_old(order, cpu, record);

	const uint8_t *bytes = order->piece + order->at;
	bool is_swapped = order->form.is_swapped;
	uint32_t header = load_word(bytes, 0, is_swapped);
	size_t len = xt_header_total_words(header) * WORD_BYTES;

	if (len > order->len - order->at)
		return false;
	order->at += len;

	*record = (struct xt_plain_record){
		.event = xt_header_event(header),
		.has_tsc = header & XT_HEADER_HAS_TSC,
	};
	if (record->has_tsc)
		record->tsc = load_word(bytes, 1, is_swapped) |
			      (uint64_t)load_word(bytes, 2, is_swapped) << 32;
	for (size_t i = 0; i < xt_header_payload_words(header); i++)
		record->values[i] = load_word(bytes, i + (record->has_tsc ? 3 : 1), is_swapped);

	bool is_header = record->event == XT_EVENT_WINDOW;
	if (is_header != !order->window_left || order->window_left < 0 || !header)
		note_damage(order, order->at - len);
	order->window_left =
		is_header ? (int64_t)record->values[1] : order->window_left - (int64_t)len;
	if (is_header)
		order->cpu = record->values[0];
	*cpu = order->cpu;
	return true;
}
