/*
 * A line has three parts: when, where, and what. The second changes only at a context switch, and
 * has all the text that needs escaping, so it is made once and remembered.
 */
#include "dom0/export/lines.h"

#include <stdio.h>
#include <stdlib.h>

#include "formats/base/digits.h"
#include "formats/base/text.h"
#include "formats/base/units.h"
#include "formats/types/spelling.h"

#define PUT(at, literal) ((char *)mempcpy(at, literal, sizeof(literal) - 1))
#define XEN_AS_NODE "(xen)"

enum {
	PLACES = 1024,
	/* For the times, the event's name and id, and their keys. */
	LINE_ROOM = 512,
	NAME_ROOM = XT_MAX_NAME_BYTES + 1,
	/* One long name must not push every line to the right. */
	WIDEST_COLUMN = 24,
};

struct place {
	uint64_t key; /* 0 if it is unused */
	uint16_t node;
	const struct xt_known_domain *domain;
	struct xt_buffer text;
};

/* The text of a number that grows slowly, but for its last eight digits. */
struct odometer {
	uint64_t base; /* the number with those as zeros; 0 if there is no text */
	size_t len;
	char text[2 * XT_DIGITS_ROOM];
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

struct xt_liner {
	const struct xt_trace *trace;
	enum xt_line_style style;
	struct xt_interpreter interpreter;
	struct widths widths;
	const struct xt_event *event; /* that is being written */
	struct odometer ns;
	struct odometer cycles;
	struct odometer tsc;
	struct place places[PLACES];
};

static size_t count_digits(uint64_t number)
{
	char digits[XT_DIGITS_ROOM];

	return xt_put_decimal(digits, number) - digits;
}

static void widen(size_t *width, const char *text)
{
	if (text)
		*width = xt_max(*width, xt_min(strlen(text), WIDEST_COLUMN));
}

static void measure_host(struct widths *widths, const struct xt_traced_host *host)
{
	for (size_t i = 0; i < host->domains.count; i++)
		widen(&widths->domain_name, host->domains.list[i].shown);
	for (size_t i = 0; i < host->leg_count; i++) {
		const struct xt_survey *survey = &host->legs[i].capture->survey;
		struct xt_vcpu_id highest = survey->facts.highest_ids;

		widths->cpu = xt_max(widths->cpu, count_digits(xt_max(survey->cpu_count, 1) - 1));
		widths->vcpu = xt_max(widths->vcpu, strlen("dv") + count_digits(highest.domain) +
							    count_digits(highest.vcpu));
	}
}

static void measure_run(struct widths *widths, const struct xt_run *run)
{
	widen(&widths->node, XEN_AS_NODE);
	widen(&widths->node, run->name);
	widths->vcpu = xt_max(widths->vcpu, strlen("dv") + count_digits(run->source.domain) +
						    count_digits(xt_max(run->stream_count, 1) - 1));
}

static struct widths measure(const struct xt_trace *trace, const struct xt_lexicon *lexicon)
{
	struct widths widths = { .event = strlen("0x00000000") };
	const struct xt_event_type *type;

	widths.time = count_digits(
		trace->cpu_khz ? xt_cycles_to_ns(trace->end_time, trace->cpu_khz) / XT_NS_PER_S
			       : trace->end_time);
	for (size_t i = 0; i < trace->host_count; i++) {
		measure_host(&widths, &trace->hosts[i]);
		if (trace->host_count > 1)
			widen(&widths.host, trace->hosts[i].node ?: trace->hosts[i].name);
	}
	for (size_t i = 0; i < trace->run_count; i++)
		measure_run(&widths, trace->runs[i]);
	for (size_t position = 0; (type = xt_lexicon_next_event(lexicon, &position));)
		widths.event = xt_max(widths.event, strlen(type->name));
	return widths;
}

struct xt_liner *xt_liner_create(const struct xt_trace *trace, const struct xt_lexicon *lexicon,
				 enum xt_line_style style)
{
	struct xt_liner *liner = calloc(1, sizeof(*liner));
	if (!liner)
		return NULL;

	liner->trace = trace;
	liner->style = style;
	liner->widths = measure(trace, lexicon);
	if (xt_interpreter_init(&liner->interpreter, trace, lexicon) == 0)
		return liner;
	xt_liner_destroy(liner);
	return NULL;
}

void xt_liner_destroy(struct xt_liner *liner)
{
	if (!liner)
		return;
	for (size_t i = 0; i < PLACES; i++)
		xt_buffer_release(&liner->places[i].text);
	xt_interpreter_release(&liner->interpreter);
	free(liner);
}

void xt_liner_add_shortfalls(const struct xt_liner *liner, struct xt_shortfalls *sum)
{
	xt_interpreter_add_shortfalls(&liner->interpreter, sum);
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

static void write_text_place(const struct xt_liner *liner, struct place *place)
{
	const struct xt_event *event = liner->event;
	const struct widths *widths = &liner->widths;
	const struct xt_traced_host *host = &liner->trace->hosts[event->host];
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
		   event->node ? xt_trace_borrow_node(liner->trace, event) : XEN_AS_NODE,
		   widths->node);
	if (event->cpu == XT_NO_CPU)
		add_column(&place->text, "-", strlen("cpu") + widths->cpu);
	else
		xt_buffer_printf(&place->text, "cpu%-*u  ", (int)widths->cpu, event->cpu);
	add_column(&place->text, vcpu, widths->vcpu);
	add_column(&place->text, place->domain && place->domain->shown ? place->domain->shown : "-",
		   widths->domain_name);
}

static void add_key(const struct xt_liner *liner, struct xt_buffer *out, const char *key)
{
	if (liner->style == XT_LINES_JSON)
		xt_buffer_printf(out, ",\"%s\":", key);
	else
		xt_buffer_printf(out, ",");
}

static void add_text(const struct xt_liner *liner, struct xt_buffer *out, const char *key,
		     const char *text)
{
	add_key(liner, out, key);
	if (liner->style == XT_LINES_CSV)
		xt_text_add_cell(out, text ?: "");
	else if (text)
		xt_text_quote(out, text, strlen(text), XT_TEXT_FOR_JSON);
	else
		xt_buffer_printf(out, "null");
}

static void add_number(const struct xt_liner *liner, struct xt_buffer *out, const char *key,
		       unsigned int number, bool is_known)
{
	if (!is_known) {
		add_text(liner, out, key, NULL);
		return;
	}
	add_key(liner, out, key);
	xt_buffer_printf(out, "%u", number);
}

static void write_keyed_place(const struct xt_liner *liner, struct place *place)
{
	const struct xt_event *event = liner->event;
	bool is_known = xt_is_somebody(event->running);
	struct xt_buffer *out = &place->text;

	add_text(liner, out, "host", liner->trace->hosts[event->host].name);
	add_text(liner, out, "node", xt_trace_borrow_node(liner->trace, event));
	add_number(liner, out, "cpu", event->cpu, event->cpu != XT_NO_CPU);
	add_number(liner, out, "domain", event->running.domain, is_known);
	add_text(liner, out, "domain_name", place->domain ? place->domain->name : NULL);
	add_text(liner, out, "domain_uuid", place->domain ? place->domain->uuid : NULL);
	add_number(liner, out, "vcpu", event->running.vcpu,
		   is_known && !(event->node && event->running.vcpu == XT_NO_VCPU));
	add_key(liner, out, "event");
}

static const struct xt_known_domain *find_domain(const struct xt_liner *liner, uint64_t id)
{
	return xt_domains_find(&liner->trace->hosts[liner->event->host].domains, id,
			       liner->event->tsc);
}

static const struct xt_buffer *borrow_place(struct xt_liner *liner)
{
	const struct xt_event *event = liner->event;
	const struct xt_known_domain *domain =
		xt_is_somebody(event->running) ? find_domain(liner, event->running.domain) : NULL;
	uint64_t key = (uint64_t)(event->host + 1) << 48 | (uint64_t)event->cpu << 32 |
		       (uint64_t)event->running.domain << 16 | event->running.vcpu;
	struct place *place = &liner->places[(key * 0x9e3779b97f4a7c15 >> 40) % PLACES];

	if (place->key != key || place->domain != domain || place->node != event->node) {
		place->node = event->node;
		place->key = key;
		place->domain = domain;
		place->text.len = 0;
		if (liner->style == XT_LINES_TEXT)
			write_text_place(liner, place);
		else
			write_keyed_place(liner, place);
	}
	return &place->text;
}

static const char *borrow_shown_name(const void *liner, uint64_t id)
{
	const struct xt_known_domain *domain = find_domain(liner, id);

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

static inline char *put_slowly(char *at, struct odometer *odometer, uint64_t number, size_t width,
			       char *(*put)(char *at, uint64_t number, size_t width))
{
	if (number < XT_TEN_TO_THE_8)
		return put(at, number, width);
	if (number - odometer->base >= XT_TEN_TO_THE_8) {
		odometer->base = number - number % XT_TEN_TO_THE_8;
		odometer->len = put(odometer->text, number, width) - odometer->text - 8;
	}
	memcpy(at, odometer->text, XT_DIGITS_ROOM);
	return xt_put_decimal8(at + odometer->len, number - odometer->base);
}

static char *put_text_time(char *at, struct xt_liner *liner)
{
	uint64_t time = liner->event->time;
	uint32_t khz = liner->trace->cpu_khz;
	size_t width = liner->widths.time;

	if (!khz)
		return PUT(put_slowly(at, &liner->cycles, time, width, put_aligned), " cycles");
	return PUT(put_slowly(at, &liner->ns, xt_cycles_to_ns(time, khz), width, put_seconds), "s");
}

static char *put_keyed_time(char *at, struct xt_liner *liner)
{
	const struct xt_event *event = liner->event;
	uint32_t khz = liner->trace->cpu_khz;
	bool is_json = liner->style == XT_LINES_JSON;

	if (is_json)
		at = PUT(at, "{\"time_ns\":");
	if (khz)
		at = put_slowly(at, &liner->ns, xt_cycles_to_ns(event->time, khz), 0, put_aligned);
	else if (is_json)
		at = PUT(at, "null");
	at = is_json ? PUT(at, ",\"time_cycles\":") : PUT(at, ",");
	at = put_slowly(at, &liner->cycles, event->time, 0, put_aligned);
	at = is_json ? PUT(at, ",\"tsc\":\"") : PUT(at, ",");
	at = put_slowly(at, &liner->tsc, event->tsc, 0, put_aligned);
	return is_json ? PUT(at, "\"") : at;
}

/* Copying all of the array is quicker than copying just the name. */
static char *put_name(char *at, const struct xt_meaning *meaning)
{
	memcpy(at, meaning->name, NAME_ROOM);
	return at + meaning->name_len;
}

static char *put_event(char *at, const struct xt_liner *liner, const struct xt_meaning *meaning,
		       bool has_values)
{
	if (liner->style == XT_LINES_JSON) {
		at = PUT(put_name(PUT(at, "\""), meaning), "\",\"id\":\"0x");
		return PUT(xt_put_hex8(at, meaning->id), "\",\"fields\":");
	}
	if (liner->style == XT_LINES_CSV)
		return PUT(xt_put_hex8(PUT(put_name(at, meaning), ",0x"), meaning->id), ",\"");

	char *end = put_name(at, meaning);
	memset(end, ' ', NAME_ROOM);
	return has_values ? at + liner->widths.event + 1 : end;
}

void xt_liner_add(struct xt_liner *liner, const struct xt_event *event, struct xt_buffer *out)
{
	liner->event = event;

	const struct xt_meaning *meaning = xt_interpreter_find(&liner->interpreter, event);
	const struct xt_values *values = xt_interpreter_decode(&liner->interpreter, event, meaning);
	const struct xt_buffer *place = borrow_place(liner);
	char *at = (char *)xt_buffer_reserve(out, LINE_ROOM + place->len);
	if (!values || place->failed || !at) {
		out->failed = true;
		return;
	}

	at = liner->style == XT_LINES_TEXT ? put_text_time(at, liner) : put_keyed_time(at, liner);
	at = put_event(mempcpy(at, place->data, place->len), liner, meaning, values->count);
	out->len = at - (char *)out->data;
	if (liner->style == XT_LINES_TEXT) {
		xt_values_spell_text(values, &(struct xt_domain_namer){ borrow_shown_name, liner },
				     out);
	} else {
		xt_values_spell_json(values, liner->style == XT_LINES_CSV, out);
		xt_buffer_add(out, liner->style == XT_LINES_CSV ? "\"" : "}", 1);
	}
	xt_buffer_add(out, "\n", 1);
}
