/*
 * Tables for ClickHouse, and their rows as RowBinary
 *
 * A row's key is made of what any capture that has the row agrees on: the boot of its host, the
 * clock as it was recorded, and the content. So it replaces the same row of another export.
 * Databases hold the keys, so how they are made must never change.
 */
#include <endian.h>
#include <stdlib.h>

#include "dom0/export/export.h"
#include "dom0/export/row_keys.h"
#include "dom0/export/state_intervals.h"
#include "dom0/export/writer.h"
#include "formats/base/text.h"
#include "formats/base/units.h"
#include "formats/types/value_format.h"

#define NS_PER_DAY (XT_NS_PER_S * 3600 * 24)

/*
 * Tables of the first schema have a string's length where these have the recording's key. These
 * bits make that length impossible, so loading rows into the wrong table fails at once.
 */
#define RECORDING_BITS 0x8080808080808080

enum {
	REMEMBERED_NAMES = 1024,
	LENGTH_BYTES = 10,
};

/* The trace's names stay where they are, so each is escaped once. */
struct name {
	const char *source;
	struct xt_buffer encoded;
};

struct host {
	uint64_t rows;
	const struct xt_segment *segment; /* that of its last row, or NULL */
	uint64_t recording;		  /* the segment's */
	struct xt_repeats repeats;
};

struct exporter {
	const struct xt_trace *trace;
	struct xt_writer writer;
	uint64_t origin_ns;
	struct xt_event_decoder decoder;
	struct xt_buffer scratch;
	struct xt_buffer fields;
	struct name names[REMEMBERED_NAMES];
	struct host hosts[];
};

static inline void add_integer(struct xt_buffer *out, uint64_t number, size_t bytes)
{
	uint64_t little = htole64(number);

	xt_buffer_add(out, &little, bytes);
}

static inline void add_string(struct xt_buffer *out, const void *text, size_t len)
{
	uint8_t *at = xt_buffer_reserve(out, LENGTH_BYTES + len);
	size_t left = len;

	if (!at)
		return;
	for (; left > 0x7f; left >>= 7)
		*at++ = left | 0x80;
	*at++ = left;
	if (len)
		memcpy(at, text, len);
	out->len = at + len - out->data;
}

/* Its client prints some formats to a terminal as they are. @text may be NULL. */
static void add_name(struct exporter *exporter, struct xt_buffer *out, const char *text)
{
	struct name *name =
		&exporter->names[((uintptr_t)text * 0x9e3779b97f4a7c15 >> 40) % REMEMBERED_NAMES];
	struct xt_buffer *scratch = &exporter->scratch;

	if (name->source != text || !name->encoded.len) {
		name->source = text;
		scratch->len = name->encoded.len = 0;
		xt_text_escape(scratch, text ?: "", text ? strlen(text) : 0, XT_TEXT_FOR_TERMINAL);
		add_string(&name->encoded, scratch->data, scratch->len);
		out->failed |= scratch->failed || name->encoded.failed;
	}
	xt_buffer_add(out, name->encoded.data, name->encoded.len);
}

static struct exporter *create(const struct xt_trace *trace, int fd)
{
	struct exporter *exporter =
		calloc(1, sizeof(*exporter) + trace->host_count * sizeof(*exporter->hosts));
	if (!exporter)
		return NULL;

	exporter->trace = trace;
	exporter->writer.fd = fd;
	exporter->origin_ns = xt_trace_find_origin_ns(trace);
	if (!exporter->origin_ns)
		xt_note(&trace->options.capture.notes, "no-wall-time",
			"%s does not say when it was recorded, so its times begin in 1970",
			xt_trace_borrow_name(trace));
	return exporter;
}

static int finish(struct exporter *exporter, struct xt_cursor *cursor, int result,
		  struct xt_error *err)
{
	struct xt_decode_stats stats = { 0 };

	result = xt_writer_finish(&exporter->writer, result, err);
	if (result == 0 && exporter->decoder.trace)
		xt_event_decoder_add_decode_stats(&exporter->decoder, &stats);
	if (result == 0)
		xt_cursor_explain(cursor, &stats);
	for (size_t i = 0; i < REMEMBERED_NAMES; i++)
		xt_buffer_release(&exporter->names[i].encoded);
	xt_buffer_release(&exporter->scratch);
	xt_buffer_release(&exporter->fields);
	xt_event_decoder_release(&exporter->decoder);
	free(exporter);
	return result;
}

static uint64_t find_ns(const struct exporter *exporter, uint64_t time)
{
	return exporter->origin_ns + xt_cycles_to_ns(time, exporter->trace->cpu_khz);
}

static const struct xt_counts *borrow_tally(const struct xt_segment *segment)
{
	return &segment->capture->scan.facts.tally;
}

/* The key of the first capture that reaches @tsc, so that other captures do not affect it. */
static uint64_t find_recording(struct host *host, const struct xt_traced_host *traced, uint64_t tsc)
{
	const struct xt_segment *segment = host->segment ?: traced->segments;

	if (segment > traced->segments && tsc <= borrow_tally(segment - 1)->last_tsc)
		segment = traced->segments;
	while (segment + 1 < traced->segments + traced->segment_count &&
	       tsc > borrow_tally(segment)->last_tsc)
		segment++;
	if (segment != host->segment)
		host->recording = xt_key_of_boot(segment->capture) | RECORDING_BITS;
	host->segment = segment;
	return host->recording;
}

static struct xt_buffer *begin_row(struct exporter *exporter, uint16_t number, uint64_t tsc,
				   uint64_t ns)
{
	const struct xt_traced_host *traced = &exporter->trace->hosts[number];
	struct xt_buffer *out = &exporter->writer.pending;

	add_integer(out, xt_min(ns / NS_PER_DAY, UINT16_MAX), sizeof(uint16_t));
	add_integer(out, find_recording(&exporter->hosts[number], traced, tsc), sizeof(uint64_t));
	add_name(exporter, out, traced->name ?: xt_traced_host_borrow_file(traced));
	return out;
}

static void add_who(struct exporter *exporter, struct xt_vcpu_id who,
		    const struct xt_known_domain *domain)
{
	struct xt_buffer *out = &exporter->writer.pending;
	bool is_known = xt_is_somebody(who);

	add_integer(out, is_known ? who.domain : UINT32_MAX, sizeof(int32_t));
	add_name(exporter, out, domain ? domain->name : NULL);
	add_name(exporter, out, domain ? domain->uuid : NULL);
	add_integer(out, is_known && who.vcpu != XT_NO_VCPU ? who.vcpu : UINT32_MAX,
		    sizeof(int32_t));
}

static void add_event(void *context, const struct xt_event *event)
{
	struct exporter *exporter = context;
	const struct xt_domains *domains = &exporter->trace->hosts[event->host].domains;
	const struct xt_event_type_ref *type_ref = xt_event_decoder_find(&exporter->decoder, event);
	const struct xt_values *values =
		xt_event_decoder_decode(&exporter->decoder, event, type_ref);
	struct host *host = &exporter->hosts[event->host];
	struct xt_buffer *fields = &exporter->fields;
	uint64_t ns = find_ns(exporter, event->time);

	fields->len = 0;
	if (values)
		xt_values_format_json(values, false, fields);

	struct xt_event_key key = xt_key_of_event(&host->repeats, exporter->trace, event, type_ref,
						  xt_buffer_borrow(fields));
	struct xt_buffer *out = begin_row(exporter, event->host, event->tsc, ns);
	add_integer(out, key.stamp, sizeof(uint64_t));
	add_integer(out, key.digest, sizeof(uint64_t));
	add_integer(out, host->rows++, sizeof(uint64_t));
	add_integer(out, ns, sizeof(uint64_t));
	add_name(exporter, out, xt_trace_borrow_node(exporter->trace, event));
	add_integer(out, event->cpu == XT_NO_CPU ? UINT32_MAX : event->cpu, sizeof(int32_t));
	add_who(exporter, event->running,
		xt_is_somebody(event->running)
			? xt_domains_find(domains, event->running.domain, event->tsc)
			: NULL);
	add_string(out, type_ref->name, type_ref->name_len);
	add_string(out, fields->data, fields->len);
	out->failed |= !values || fields->failed;
	xt_writer_drain(&exporter->writer);
}

int xt_clickhouse_export_events(struct xt_cursor *cursor, int fd, struct xt_error *err)
{
	struct exporter *exporter = create(cursor->trace, fd);
	if (!exporter)
		return XT_FAIL_MEMORY(err);

	const struct xt_listener listener = { add_event, exporter, &exporter->writer.has_failed };
	int result = xt_event_decoder_init(&exporter->decoder, cursor->trace, cursor->schemas)
			     ? XT_FAIL_MEMORY(err)
			     : xt_cursor_replay(cursor, &listener, err);
	return finish(exporter, cursor, result, err);
}

/* Another capture may know what happened before or after one of these. */
static bool touches_an_end(const struct xt_traced_host *host, uint64_t from_tsc, uint64_t to_tsc)
{
	for (size_t i = 0; i < host->segment_count; i++) {
		const struct xt_counts *tally = borrow_tally(&host->segments[i]);

		if ((from_tsc <= tally->first_tsc && tally->first_tsc <= to_tsc) ||
		    (from_tsc <= tally->last_tsc && tally->last_tsc <= to_tsc))
			return true;
	}
	return from_tsc <= host->first_tsc || to_tsc >= host->last_tsc;
}

static void add_interval(void *context, const struct xt_state_interval *interval)
{
	struct exporter *exporter = context;
	const struct xt_traced_host *host = &exporter->trace->hosts[interval->host];
	const char *state = xt_state_interval_borrow_state(interval);
	uint64_t start_ns = find_ns(exporter, interval->from_time);
	uint64_t from_tsc = xt_find_tsc_at(&host->clock, interval->from_time);
	uint64_t to_tsc = xt_find_tsc_at(&host->clock, interval->to_time);

	/* For a host whose counter is not the timeline's, the end may be rounded down. */
	if (interval->state == XT_RUNSTATE_UNKNOWN && touches_an_end(host, from_tsc, to_tsc + 2))
		return;

	struct xt_buffer *out = begin_row(exporter, interval->host, from_tsc, start_ns);
	add_who(exporter, interval->who,
		xt_find_domain_at(host, interval->who.domain, interval->from_time));
	add_string(out, state, strlen(state));
	add_integer(out, from_tsc, sizeof(uint64_t));
	add_integer(out, start_ns, sizeof(uint64_t));
	add_integer(out, find_ns(exporter, interval->to_time) - start_ns, sizeof(uint64_t));
	add_integer(out, to_tsc - from_tsc, sizeof(uint64_t));
	xt_writer_drain(&exporter->writer);
}

int xt_clickhouse_export_runstates(struct xt_cursor *cursor, int fd, struct xt_error *err)
{
	struct exporter *exporter = create(cursor->trace, fd);
	if (!exporter)
		return XT_FAIL_MEMORY(err);

	struct xt_state_intervals intervals = { cursor, add_interval, exporter };
	int result = xt_state_intervals_replay(&intervals, &exporter->writer.has_failed, err);
	return finish(exporter, cursor, result, err);
}

/* In the first tables a host's rows all open with its day, name and recording, and are numbered. */
static bool has_first_layout(struct xt_span start)
{
	const size_t host_at = sizeof(uint16_t) + 1;
	const size_t serial_bytes = sizeof(uint64_t);
	uint8_t opening[sizeof(uint16_t) + 1 + UINT8_MAX + 2 * sizeof(uint64_t)] = { 0 };

	if (start.len < host_at)
		return false;

	size_t len = host_at + start.data[host_at - 1] + sizeof(uint64_t);
	if (start.len < len + serial_bytes)
		return false;
	memcpy(opening, start.data, len);
	if (opening[1] > INT8_MAX || opening[host_at] < ' ' ||
	    memcmp(opening, start.data, len + serial_bytes) != 0)
		return false;
	opening[len] = 1;
	return memmem(start.data, start.len, opening, len + serial_bytes);
}

bool xt_clickhouse_is_ours(struct xt_span start)
{
	struct __attribute__((packed)) {
		uint16_t day;
		uint64_t recording;
		uint8_t host_len;
	} row;

	if (has_first_layout(start))
		return true;
	if (start.len < sizeof(row))
		return false;
	memcpy(&row, start.data, sizeof(row));
	if (le16toh(row.day) > INT16_MAX || (row.recording & RECORDING_BITS) != RECORDING_BITS ||
	    !row.host_len || row.host_len > xt_min(start.len - sizeof(row), 0x7f))
		return false;
	for (size_t i = 0; i < row.host_len; i++) {
		if (start.data[sizeof(row) + i] < ' ')
			return false;
	}
	return true;
}
