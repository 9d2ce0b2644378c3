/*
 * A line has three parts: when, where, and what. The second changes only at a context switch, and
 * has all the text that needs escaping, so it is made once and cached.
 */
#include "dom0/export/event_format.h"

#include <stdio.h>
#include <stdlib.h>

#include "formats/base/digits.h"
#include "formats/base/text.h"
#include "formats/base/units.h"
#include "formats/types/value_format.h"

#define PUT(at, literal) ((char *)mempcpy(at, literal, sizeof(literal) - 1))
#define XEN_AS_NODE "(xen)"

enum {
	PLACES = 1024,
	/* For the times, the event's name and id, and their keys. */
	LINE_SPACE = 512,
	NAME_SPACE = XT_MAX_NAME_BYTES + 1,
	/* One long name must not push every line to the right. */
	MAX_COLUMN_WIDTH = 24,
	/* A live trace has no end to measure, so its columns shift after 999 s. */
	LIVE_SECONDS_DIGITS = 3,
};

/* The cached second part. */
struct place {
	uint64_t key; /* 0 if it is unused */
	uint16_t node;
	const struct xt_known_domain *domain;
	struct xt_buffer text;
};

/* The cached text of a time's leading digits, which rarely change: all but the last eight. */
struct digit_cache {
	uint64_t base; /* the number with those as zeros; 0 if there is no text */
	size_t len;
	char text[2 * XT_DIGITS_SPACE];
};

struct widths {
	size_t time;
	size_t host;
	size_t node;
	size_t cpu;
	size_t vcpu;
	size_t domain_name;
	size_t event;
};

struct xt_event_format {
	const struct xt_trace *trace;
	enum xt_line_style style;
	struct xt_event_decoder decoder;
	struct widths widths;
	const struct xt_event *event; /* that is being written */
	struct digit_cache ns;
	struct digit_cache cycles;
	struct digit_cache tsc;
	struct place places[PLACES];
};

static size_t count_digits(uint64_t number)
{
	char digits[XT_DIGITS_SPACE];

	return xt_put_decimal(digits, number) - digits;
}

static void widen(size_t *width, const char *text)
{
	if (text)
		*width = xt_max(*width, xt_min(strlen(text), MAX_COLUMN_WIDTH));
}

static void widen_vcpu(struct widths *widths, uint16_t domain, size_t vcpu)
{
	widths->vcpu =
		xt_max(widths->vcpu, strlen("dv") + count_digits(domain) + count_digits(vcpu));
}

static void measure_host(struct widths *widths, const struct xt_traced_host *host)
{
	for (size_t i = 0; i < host->domains.count; i++)
		widen(&widths->domain_name, host->domains.list[i].shown);
	widths->cpu = xt_max(widths->cpu, count_digits(xt_max(host->cpu_count, 1) - 1));
	widen_vcpu(widths, host->highest_ids.domain, host->highest_ids.vcpu);
}

static void measure_run(struct widths *widths, const struct xt_run *run)
{
	widen(&widths->node, XEN_AS_NODE);
	widen(&widths->node, run->name);
	widen_vcpu(widths, run->source.domain, xt_max(run->stream_count, 1) - 1);
}

static struct widths measure(const struct xt_trace *trace, const struct xt_schema_registry *schemas)
{
	struct widths widths = { .event = strlen("0x00000000") };

	if (xt_trace_is_live(trace))
		widths.time = LIVE_SECONDS_DIGITS;
	else if (trace->cpu_khz)
		widths.time = count_digits(xt_cycles_to_ns(trace->end_time, trace->cpu_khz) /
					   XT_NS_PER_S);
	else
		widths.time = count_digits(trace->end_time);
	for (size_t i = 0; i < trace->host_count; i++) {
		measure_host(&widths, &trace->hosts[i]);
		if (trace->host_count > 1)
			widen(&widths.host, trace->hosts[i].node ?: trace->hosts[i].name);
	}
	for (size_t i = 0; i < trace->run_count; i++)
		measure_run(&widths, trace->runs[i]);
	XT_EACH_EVENT_TYPE (type, schemas)
		widths.event = xt_max(widths.event, strlen(type->name));
	return widths;
}

struct xt_event_format *xt_event_format_create(const struct xt_trace *trace,
					       const struct xt_schema_registry *schemas,
					       enum xt_line_style style)
{
	struct xt_event_format *formatter = calloc(1, sizeof(*formatter));
	if (!formatter)
		return NULL;

	formatter->trace = trace;
	formatter->style = style;
	formatter->widths = measure(trace, schemas);
	if (xt_event_decoder_init(&formatter->decoder, trace, schemas) == 0)
		return formatter;
	xt_event_format_destroy(formatter);
	return NULL;
}

void xt_event_format_destroy(struct xt_event_format *formatter)
{
	if (!formatter)
		return;
	for (size_t i = 0; i < PLACES; i++)
		xt_buffer_release(&formatter->places[i].text);
	xt_event_decoder_release(&formatter->decoder);
	free(formatter);
}

void xt_event_format_add_decode_stats(const struct xt_event_format *formatter,
				      struct xt_decode_stats *sum)
{
	xt_event_decoder_add_decode_stats(&formatter->decoder, sum);
}

const char *xt_lines_borrow_heading(enum xt_line_style style)
{
	if (style != XT_LINES_CSV)
		return "";
	return "time_ns,time_cycles,tsc,host,node,cpu,domain,domain_name,domain_uuid,vcpu,event,id,fields\n";
}

static void add_column(struct xt_buffer *out, const char *text, size_t width)
{
	size_t start = out->len;

	if (!width)
		return;
	xt_text_escape(out, text, strlen(text), XT_TEXT_FOR_TERMINAL);
	xt_buffer_printf(out, "%*s", (int)(width + 2 - xt_min(out->len - start, width)), "");
}

static void write_text_place(const struct xt_event_format *formatter, struct place *place)
{
	const struct xt_event *event = formatter->event;
	const struct widths *widths = &formatter->widths;
	const struct xt_traced_host *host = &formatter->trace->hosts[event->host];
	char vcpu[16] = "-";

	if (event->running.domain == XT_DOMAIN_IDLE)
		snprintf(vcpu, sizeof(vcpu), "idle");
	else if (event->node && event->running.vcpu == XT_NO_VCPU)
		snprintf(vcpu, sizeof(vcpu), "d%u", event->running.domain);
	else if (xt_is_somebody(event->running))
		snprintf(vcpu, sizeof(vcpu), "d%uv%u", event->running.domain, event->running.vcpu);
	xt_buffer_printf(&place->text, "  ");
	add_column(&place->text, host->node ?: host->name ?: "", widths->host);
	add_column(&place->text,
		   event->node ? xt_trace_borrow_node(formatter->trace, event) : XEN_AS_NODE,
		   widths->node);
	if (event->cpu == XT_NO_CPU)
		add_column(&place->text, "-", strlen("cpu") + widths->cpu);
	else
		xt_buffer_printf(&place->text, "cpu%-*u  ", (int)widths->cpu, event->cpu);
	add_column(&place->text, vcpu, widths->vcpu);
	add_column(&place->text, place->domain && place->domain->shown ? place->domain->shown : "-",
		   widths->domain_name);
}

static void add_key(const struct xt_event_format *formatter, struct xt_buffer *out, const char *key)
{
	if (formatter->style == XT_LINES_JSON)
		xt_buffer_printf(out, ",\"%s\":", key);
	else
		xt_buffer_printf(out, ",");
}

static void add_text(const struct xt_event_format *formatter, struct xt_buffer *out,
		     const char *key, const char *text)
{
	add_key(formatter, out, key);
	if (formatter->style == XT_LINES_CSV)
		xt_text_add_cell(out, text ?: "");
	else if (text)
		xt_text_quote(out, text, strlen(text), XT_TEXT_FOR_JSON);
	else
		xt_buffer_printf(out, "null");
}

static void add_number(const struct xt_event_format *formatter, struct xt_buffer *out,
		       const char *key, unsigned int number, bool is_known)
{
	if (!is_known) {
		add_text(formatter, out, key, NULL);
		return;
	}
	add_key(formatter, out, key);
	xt_buffer_printf(out, "%u", number);
}

static void write_keyed_place(const struct xt_event_format *formatter, struct place *place)
{
	const struct xt_event *event = formatter->event;
	bool is_known = xt_is_somebody(event->running);
	struct xt_buffer *out = &place->text;

	add_text(formatter, out, "host", formatter->trace->hosts[event->host].name);
	add_text(formatter, out, "node", xt_trace_borrow_node(formatter->trace, event));
	add_number(formatter, out, "cpu", event->cpu, event->cpu != XT_NO_CPU);
	add_number(formatter, out, "domain", event->running.domain, is_known);
	add_text(formatter, out, "domain_name", place->domain ? place->domain->name : NULL);
	add_text(formatter, out, "domain_uuid", place->domain ? place->domain->uuid : NULL);
	add_number(formatter, out, "vcpu", event->running.vcpu,
		   is_known && !(event->node && event->running.vcpu == XT_NO_VCPU));
	add_key(formatter, out, "event");
}

static const struct xt_known_domain *find_domain(const struct xt_event_format *formatter,
						 uint64_t id)
{
	return xt_domains_find(&formatter->trace->hosts[formatter->event->host].domains, id,
			       formatter->event->tsc);
}

static const struct xt_buffer *borrow_place(struct xt_event_format *formatter)
{
	const struct xt_event *event = formatter->event;
	const struct xt_known_domain *domain =
		xt_is_somebody(event->running) ? find_domain(formatter, event->running.domain)
					       : NULL;
	uint64_t key = (uint64_t)(event->host + 1) << 48 | (uint64_t)event->cpu << 32 |
		       (uint64_t)event->running.domain << 16 | event->running.vcpu;
	struct place *place = &formatter->places[(key * 0x9e3779b97f4a7c15 >> 40) % PLACES];

	if (place->key != key || place->domain != domain || place->node != event->node) {
		place->node = event->node;
		place->key = key;
		place->domain = domain;
		place->text.len = 0;
		if (formatter->style == XT_LINES_TEXT)
			write_text_place(formatter, place);
		else
			write_keyed_place(formatter, place);
	}
	return &place->text;
}

static const char *borrow_shown_name(const void *formatter, uint64_t id)
{
	const struct xt_known_domain *domain = find_domain(formatter, id);

	return id == XT_DOMAIN_IDLE ? "idle" : domain ? domain->shown : NULL;
}

static char *put_aligned(char *at, uint64_t number, size_t width)
{
	size_t blanks = width - xt_min(count_digits(number), width);

	memset(at, ' ', blanks);
	return xt_put_decimal(at + blanks, number);
}

static char *put_seconds(char *at, uint64_t ns, size_t width)
{
	at = put_aligned(at, ns / XT_NS_PER_S, width);
	*at++ = '.';
	*at++ = (char)('0' + ns % XT_NS_PER_S / XT_TEN_TO_THE_8);
	return xt_put_decimal8(at, ns % XT_TEN_TO_THE_8);
}

static inline char *put_cached(char *at, struct digit_cache *cache, uint64_t number, size_t width,
			       char *(*put)(char *at, uint64_t number, size_t width))
{
	if (number < XT_TEN_TO_THE_8)
		return put(at, number, width);
	if (number - cache->base >= XT_TEN_TO_THE_8) {
		cache->base = number - number % XT_TEN_TO_THE_8;
		cache->len = put(cache->text, number, width) - cache->text - 8;
	}
	memcpy(at, cache->text, XT_DIGITS_SPACE);
	return xt_put_decimal8(at + cache->len, number - cache->base);
}

static char *put_text_time(char *at, struct xt_event_format *formatter)
{
	uint64_t time = formatter->event->time;
	uint32_t khz = formatter->trace->cpu_khz;
	size_t width = formatter->widths.time;

	if (!khz)
		return PUT(put_cached(at, &formatter->cycles, time, width, put_aligned), " cycles");
	return PUT(put_cached(at, &formatter->ns, xt_cycles_to_ns(time, khz), width, put_seconds),
		   "s");
}

static char *put_keyed_time(char *at, struct xt_event_format *formatter)
{
	const struct xt_event *event = formatter->event;
	uint32_t khz = formatter->trace->cpu_khz;
	bool is_json = formatter->style == XT_LINES_JSON;

	if (is_json)
		at = PUT(at, "{\"time_ns\":");
	if (khz)
		at = put_cached(at, &formatter->ns, xt_cycles_to_ns(event->time, khz), 0,
				put_aligned);
	else if (is_json)
		at = PUT(at, "null");
	at = is_json ? PUT(at, ",\"time_cycles\":") : PUT(at, ",");
	at = put_cached(at, &formatter->cycles, event->time, 0, put_aligned);
	at = is_json ? PUT(at, ",\"tsc\":\"") : PUT(at, ",");
	at = put_cached(at, &formatter->tsc, event->tsc, 0, put_aligned);
	return is_json ? PUT(at, "\"") : at;
}

/* Copying all of the array is quicker than copying just the name. */
static char *put_name(char *at, const struct xt_event_type_ref *type_ref)
{
	memcpy(at, type_ref->name, NAME_SPACE);
	return at + type_ref->name_len;
}

static char *put_event(char *at, const struct xt_event_format *formatter,
		       const struct xt_event_type_ref *type_ref, bool has_values)
{
	if (formatter->style == XT_LINES_JSON) {
		at = PUT(put_name(PUT(at, "\""), type_ref), "\",\"id\":\"0x");
		return PUT(xt_put_hex8(at, type_ref->id), "\",\"fields\":");
	}
	if (formatter->style == XT_LINES_CSV)
		return PUT(xt_put_hex8(PUT(put_name(at, type_ref), ",0x"), type_ref->id), ",\"");

	char *end = put_name(at, type_ref);
	memset(end, ' ', NAME_SPACE);
	return has_values ? at + formatter->widths.event + 1 : end;
}

void xt_event_format_add(struct xt_event_format *formatter, const struct xt_event *event,
			 struct xt_buffer *out)
{
	formatter->event = event;

	const struct xt_event_type_ref *type_ref =
		xt_event_decoder_find(&formatter->decoder, event);
	const struct xt_values *values =
		xt_event_decoder_decode(&formatter->decoder, event, type_ref);
	const struct xt_buffer *place = borrow_place(formatter);
	char *at = (char *)xt_buffer_reserve(out, LINE_SPACE + place->len);
	if (!values || place->failed || !at) {
		out->failed = true;
		return;
	}

	at = formatter->style == XT_LINES_TEXT ? put_text_time(at, formatter)
					       : put_keyed_time(at, formatter);
	at = put_event(mempcpy(at, place->data, place->len), formatter, type_ref, values->count);
	out->len = at - (char *)out->data;
	if (formatter->style == XT_LINES_TEXT) {
		xt_values_format_text(
			values, &(struct xt_domain_namer){ borrow_shown_name, formatter }, out);
	} else {
		xt_values_format_json(values, formatter->style == XT_LINES_CSV, out);
		xt_buffer_add(out, formatter->style == XT_LINES_CSV ? "\"" : "}", 1);
	}
	xt_buffer_add(out, "\n", 1);
}
