#include "dom0/export/clickhouse.h"

#include <endian.h>
#include <math.h>
#include <stdlib.h>

#include "dom0/export/outlet.h"
#include "dom0/export/stretches.h"
#include "formats/base/text.h"
#include "formats/base/units.h"
#include "formats/types/spelling.h"

#define NS_PER_DAY (XT_NS_PER_S * 3600 * 24)

/* RowBinary names no columns, so other columns need a table of another name. */
#define TABLE(name, columns)                                                                         \
	"CREATE TABLE IF NOT EXISTS xentrail." name "_v1 (\n"                                        \
	"    day Date, host String, recording UInt64, serial UInt64,\n" columns                      \
	") ENGINE = ReplacingMergeTree() PARTITION BY toYYYYMM(day) ORDER BY (recording, serial);\n" \
	"CREATE VIEW IF NOT EXISTS xentrail." name " AS SELECT * FROM xentrail." name                \
	"_v1 FINAL;\n"

#define EVENT_COLUMNS                                                                     \
	"    time_ns UInt64, node String, cpu Int32, domain Int32, domain_name String,\n" \
	"    domain_uuid String, vcpu Int32, event String, fields String\n"

#define RUNSTATE_COLUMNS                                                                        \
	"    domain Int32, domain_name String, domain_uuid String, vcpu Int32, state String,\n" \
	"    start_ns UInt64, duration_ns UInt64, duration_cycles UInt64\n"

const char xt_clickhouse_schema[] =
	"CREATE DATABASE IF NOT EXISTS xentrail;\n" TABLE("events", EVENT_COLUMNS)
		TABLE("runstates", RUNSTATE_COLUMNS);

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
	struct xt_buffer opening; /* the columns that all its rows share */
	uint64_t rows;
};

struct exporter {
	const struct xt_trace *trace;
	struct xt_outlet outlet;
	uint64_t origin_ns;
	struct xt_interpreter interpreter;
	struct xt_buffer scratch;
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

static uint64_t mix(uint64_t hash, uint64_t number)
{
	hash = (hash ^ number) * 0x9e3779b97f4a7c15;
	return hash ^ hash >> 32;
}

static uint64_t mix_text(uint64_t hash, const char *text)
{
	for (; *text; text++)
		hash = mix(hash, (uint8_t)*text);
	return mix(hash, 0);
}

/*
 * By nothing that depends on the files' names, on other hosts, or on how much has been pulled.
 * Databases hold the result, so it must never change.
 */
static uint64_t identify(const struct xt_traced_host *host, const char *choice)
{
	uint64_t hash = mix_text(1, choice);

	for (size_t i = 0; i < host->leg_count; i++) {
		const struct xt_survey *survey = &host->legs[i].capture->survey;
		const struct xt_tally *tally = &survey->facts.tally;
		const char *time =
			xt_description_borrow_text(&survey->description, "host", "time") ?: "";

		hash = mix(mix(mix(mix_text(hash, time), tally->first_tsc), tally->last_tsc),
			   tally->records);
	}
	return hash;
}

static void open_host(struct exporter *exporter, size_t number, const char *choice)
{
	const struct xt_traced_host *host = &exporter->trace->hosts[number];
	struct xt_buffer *opening = &exporter->hosts[number].opening;
	long double wall_ns = 0;

	/* Rows replace each other only within a partition, so all of a host's have one day. */
	xt_traced_host_find_wall_time(host, &wall_ns);
	add_integer(opening, (uint64_t)fminl(fmaxl(wall_ns / NS_PER_DAY, 0), UINT16_MAX),
		    sizeof(uint16_t));
	add_name(exporter, opening, host->name ?: xt_traced_host_borrow_file(host));
	add_integer(opening, identify(host, choice), sizeof(uint64_t));
	exporter->outlet.pending.failed |= opening->failed;
}

static struct exporter *create(const struct xt_trace *trace, const char *choice, int fd)
{
	struct exporter *exporter =
		calloc(1, sizeof(*exporter) + trace->host_count * sizeof(*exporter->hosts));
	if (!exporter)
		return NULL;

	exporter->trace = trace;
	exporter->outlet.fd = fd;
	exporter->origin_ns = xt_trace_find_origin_ns(trace);
	if (!exporter->origin_ns)
		xt_note(&trace->options.capture.notes, "no-wall-time",
			"%s does not say when it was recorded, so its times begin in 1970",
			xt_trace_borrow_name(trace));
	for (size_t i = 0; i < trace->host_count; i++)
		open_host(exporter, i, choice);
	return exporter;
}

static int finish(struct exporter *exporter, struct xt_sieve *sieve, int result,
		  struct xt_error *err)
{
	struct xt_shortfalls shortfalls = { 0 };

	result = xt_outlet_finish(&exporter->outlet, result, err);
	if (result == 0 && exporter->interpreter.trace)
		xt_interpreter_add_shortfalls(&exporter->interpreter, &shortfalls);
	if (result == 0)
		xt_sieve_explain(sieve, &shortfalls);
	for (size_t i = 0; i < exporter->trace->host_count; i++)
		xt_buffer_release(&exporter->hosts[i].opening);
	for (size_t i = 0; i < REMEMBERED_NAMES; i++)
		xt_buffer_release(&exporter->names[i].encoded);
	xt_buffer_release(&exporter->scratch);
	xt_interpreter_release(&exporter->interpreter);
	free(exporter);
	return result;
}

static struct xt_buffer *begin_row(struct exporter *exporter, uint16_t number)
{
	struct xt_buffer *out = &exporter->outlet.pending;
	struct host *host = &exporter->hosts[number];

	xt_buffer_add(out, host->opening.data, host->opening.len);
	add_integer(out, host->rows++, sizeof(uint64_t));
	return out;
}

static uint64_t find_ns(const struct exporter *exporter, uint64_t time)
{
	return exporter->origin_ns + xt_cycles_to_ns(time, exporter->trace->cpu_khz);
}

static void add_who(struct exporter *exporter, struct xt_vcpu_id who,
		    const struct xt_known_domain *domain)
{
	struct xt_buffer *out = &exporter->outlet.pending;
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
	const struct xt_meaning *meaning = xt_interpreter_find(&exporter->interpreter, event);
	const struct xt_values *values =
		xt_interpreter_decode(&exporter->interpreter, event, meaning);
	struct xt_buffer *out = begin_row(exporter, event->host);

	add_integer(out, find_ns(exporter, event->time), sizeof(uint64_t));
	add_name(exporter, out, xt_trace_borrow_node(exporter->trace, event));
	add_integer(out, event->cpu == XT_NO_CPU ? UINT32_MAX : event->cpu, sizeof(int32_t));
	add_who(exporter, event->running,
		xt_is_somebody(event->running)
			? xt_domains_find(domains, event->running.domain, event->tsc)
			: NULL);
	add_string(out, meaning->name, meaning->name_len);
	exporter->scratch.len = 0;
	if (values)
		xt_values_spell_json(values, false, &exporter->scratch);
	add_string(out, exporter->scratch.data, exporter->scratch.len);
	out->failed |= !values || exporter->scratch.failed;
	xt_outlet_drain(&exporter->outlet);
}

int xt_clickhouse_export_events(struct xt_sieve *sieve, const char *choice, int fd,
				struct xt_error *err)
{
	struct exporter *exporter = create(sieve->trace, choice, fd);
	if (!exporter)
		return XT_FAIL_MEMORY(err);

	const struct xt_listener listener = { add_event, exporter, &exporter->outlet.has_failed };
	int result = xt_interpreter_init(&exporter->interpreter, sieve->trace, sieve->lexicon)
			     ? XT_FAIL_MEMORY(err)
			     : xt_sieve_replay(sieve, &listener, err);
	return finish(exporter, sieve, result, err);
}

/* Whether there is such a stretch depends on which other hosts are read beside it. */
static bool is_unknown_edge(const struct xt_traced_host *host, const struct xt_stretch *stretch)
{
	return stretch->state == XT_RUNSTATE_UNKNOWN &&
	       (stretch->from_time <= xt_clock_map_apply(&host->clock, host->first_tsc) ||
		stretch->to_time >= xt_clock_map_apply(&host->clock, host->last_tsc));
}

static void add_stretch(void *context, const struct xt_stretch *stretch)
{
	struct exporter *exporter = context;
	const struct xt_traced_host *host = &exporter->trace->hosts[stretch->host];
	const char *state = xt_stretch_borrow_state(stretch);
	uint64_t start_ns = find_ns(exporter, stretch->from_time);

	if (is_unknown_edge(host, stretch))
		return;

	struct xt_buffer *out = begin_row(exporter, stretch->host);
	add_who(exporter, stretch->who,
		xt_find_domain_at(host, stretch->who.domain, stretch->from_time));
	add_string(out, state, strlen(state));
	add_integer(out, start_ns, sizeof(uint64_t));
	add_integer(out, find_ns(exporter, stretch->to_time) - start_ns, sizeof(uint64_t));
	add_integer(out, stretch->to_time - stretch->from_time, sizeof(uint64_t));
	xt_outlet_drain(&exporter->outlet);
}

int xt_clickhouse_export_runstates(struct xt_sieve *sieve, const char *choice, int fd,
				   struct xt_error *err)
{
	struct exporter *exporter = create(sieve->trace, choice, fd);
	if (!exporter)
		return XT_FAIL_MEMORY(err);

	struct xt_stretches stretches = { sieve, add_stretch, exporter };
	int result = xt_stretches_replay(&stretches, &exporter->outlet.has_failed, err);
	return finish(exporter, sieve, result, err);
}
