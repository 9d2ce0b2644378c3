/*
 * Another tracer's events, written as Xen's stream
 *
 *   | header | clock, ns | words in all | 6 words |   | padding | 7 words |   as often as needed
 *
 * Windows are short enough that no reader parts an event's records.
 */
#pragma once

#include "dom0/trace/foreign/source_plugin.h"
#include "dom0/trace/xen/legacy_v3.h"
#include "formats/base/cpuset.h"
#include "formats/xentrace/kv.h"

enum {
	XT_FOREIGN_WINDOW_WORDS = XT_LEGACY_V3_WINDOW_BYTES / 4,
};

/* Fill in the first two, and zero the rest. It adds to the copy that @source has. */
struct xt_foreign_writer {
	struct xt_source *source;
	struct xt_error *err;
	struct xt_foreign_window *windows[XT_MAX_CPUS];
};

int xt_foreign_write_event(struct xt_foreign_writer *writer, struct xt_foreign_moment when,
			   uint32_t id, struct xt_span payload);
int xt_foreign_write_loss(struct xt_foreign_writer *writer, uint32_t cpu,
			  const struct xt_loss *loss);

/* Write what is left, and the key/value record that describes the host. */
int xt_foreign_writer_finish(struct xt_foreign_writer *writer, const struct xt_kv *host);
void xt_foreign_writer_release(struct xt_foreign_writer *writer);

static inline size_t xt_foreign_payload_words(const uint32_t *record)
{
	return xt_record_payload(record)[0];
}

/* Of all the records that carry a payload of so many words. */
static inline size_t xt_foreign_total_words(size_t payload_words)
{
	return 3 + 1 + payload_words + payload_words / XT_RECORD_MAX_WORDS;
}

/* Gather the payload of @record and of the padding after it. */
void xt_foreign_join(const uint32_t *record, uint32_t payload[XT_FOREIGN_PAYLOAD_BYTES / 4]);
