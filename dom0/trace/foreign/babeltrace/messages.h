/* libbabeltrace2's messages, in time order, turned into events and losses. */
#pragma once

#include "dom0/trace/foreign/babeltrace/shape.h"

/* Fill in the conversion, and zero the rest. */
struct xt_ctf_reader {
	struct xt_conversion *conversion;
	struct xt_ctf_class_table class_table;
	bool has_begun;
	bool has_clock;
	bool has_failed; /* by our own error, which the conversion has */
	uint64_t event_count;
	struct xt_foreign_moment latest;
	struct xt_ctf_pending_loss *losses; /* at most two for each stream */
	size_t loss_count;
	struct xt_ctf_payload payload;
};

int xt_ctf_reader_take(struct xt_ctf_reader *reader, const bt_message *message);

/* The trace cannot be read any further: give the losses that wait, and a gap of unknown size. */
int xt_ctf_reader_break_off(struct xt_ctf_reader *reader);
void xt_ctf_reader_release(struct xt_ctf_reader *reader);
