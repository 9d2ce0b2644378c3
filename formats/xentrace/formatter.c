#include "formats/xentrace/formatter.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "formats/base/hash_map.h"
#include "formats/xentrace/template.h"

enum {
	EVENT_IRQ = 0x1f004,
	EVENT_HYPERCALL = 0x20100d,
	/* The stock tool means the sub-call of a multicall, whose id is 0x20200e. */
	EVENT_MISTAKEN_SUBCALL = 0x20100e,
	HYPERCALL_NUMBER_BITS = 0xfffff,
	RECENT_EVENT_BITS = 10,
};

struct recent_event {
	uint32_t event;
	bool is_known;
	const struct xt_template *template; /* NULL if no rule applies */
};

struct xt_formatter {
	const struct xt_defs *defs;
	struct xt_field_style style;
	double hz;
	/* The stock tool shares these among all vectors. */
	struct {
		uint64_t count;
		uint64_t total_cycles;
		uint64_t max_cycles;
	} irqs;
	uint64_t last_tsc[XT_MAX_CPUS];
	struct xt_hash_map stray_tscs; /* the same for CPUs from XT_MAX_CPUS up */
	struct recent_event recent[1 << RECENT_EVENT_BITS];
	struct xt_template *templates[]; /* for each rule, once it has been used */
};

struct xt_formatter *xt_formatter_create(const struct xt_defs *defs, double mhz,
					 bool is_for_terminal)
{
	struct xt_formatter *formatter =
		calloc(1, sizeof(*formatter) + defs->count * sizeof(struct xt_template *));

	if (formatter) {
		formatter->defs = defs;
		formatter->style.tsc_is_seconds = mhz != 0;
		formatter->style.is_for_terminal = is_for_terminal;
		formatter->hz = mhz * 1e6;
	}
	return formatter;
}

void xt_formatter_destroy(struct xt_formatter *formatter)
{
	if (!formatter)
		return;
	for (size_t i = 0; i < formatter->defs->count; i++)
		xt_template_destroy(formatter->templates[i]);
	xt_hash_map_release(&formatter->stray_tscs);
	free(formatter);
}

/* An IRQ record has a vector and the times of entry and exit, which become running totals. */
static int count_irq(struct xt_formatter *formatter, uint32_t cpu, uint64_t *words,
		     struct xt_error *err)
{
	if (words[2] < words[1]) {
		xt_error_set(
			err, "ended-early",
			"a record %#x on CPU %" PRIu32 " has its third word (%" PRIu64
			") below its second (%" PRIu64
			"); the stock xentrace_format ends there, so the rest of the trace is not printed",
			EVENT_IRQ, cpu, words[2], words[1]);
		return XT_FORMATTER_ENDED;
	}

	uint64_t cycles = words[2] - words[1];
	formatter->irqs.count++;
	formatter->irqs.total_cycles += cycles;
	formatter->irqs.max_cycles = xt_max(formatter->irqs.max_cycles, cycles);
	words[1] = formatter->irqs.count;
	words[2] = formatter->irqs.total_cycles;
	words[3] = formatter->irqs.max_cycles;
	return 0;
}

static int find_stray_tsc(struct xt_formatter *formatter, uint32_t cpu, uint64_t **last_tsc,
			  struct xt_error *err)
{
	struct xt_hash_map *tscs = &formatter->stray_tscs;
	bool is_new = !xt_hash_map_find(tscs, XT_HASH_KEY(cpu));

	if (is_new && tscs->count == XT_FORMATTER_MAX_STRAY_CPUS)
		return XT_FAIL(
			err, E2BIG, "limit",
			"CPU %" PRIu32
			" passes the limit of %d CPUs with numbers from %d up; the trace is probably damaged, which `xentrail info` would show",
			cpu, XT_FORMATTER_MAX_STRAY_CPUS, XT_MAX_CPUS);
	if (is_new && !xt_hash_map_add(tscs, XT_HASH_KEY(cpu), (union xt_hash_value){ 0 }))
		return XT_FAIL_MEMORY(err);
	*last_tsc = &xt_hash_map_find(tscs, XT_HASH_KEY(cpu))->number;
	return 0;
}

static int set_reltsc(struct xt_formatter *formatter, uint32_t cpu, uint64_t tsc,
		      struct xt_field_values *values, struct xt_buffer *out, struct xt_error *err)
{
	uint64_t *last_tsc = NULL;
	int result = 0;

	if (cpu < XT_MAX_CPUS)
		last_tsc = &formatter->last_tsc[cpu];
	else
		result = find_stray_tsc(formatter, cpu, &last_tsc, err);
	if (result)
		return result;

	uint64_t before = *last_tsc;
	*last_tsc = tsc;
	if (tsc >= before) {
		values->magnitudes[XT_FIELD_RELTSC] = before ? tsc - before : 0;
		return 0;
	}
	values->magnitudes[XT_FIELD_RELTSC] = before - tsc;
	values->negative_keys |= 1 << XT_FIELD_RELTSC;
	xt_buffer_printf(out, "TSC stepped backward cpu %" PRIu32 " !  %" PRIu64 " %" PRIu64 "\n",
			 cpu, tsc, before);
	return out->failed ? XT_FAIL_MEMORY(err) : 0;
}

static void set_seconds(struct xt_field_values *values, double seconds)
{
	values->seconds = seconds;
	values->magnitudes[XT_FIELD_TSC] = (uint64_t)fabs(seconds);
	if (seconds <= -1)
		values->negative_keys |= 1 << XT_FIELD_TSC;
}

static int blame_rule(const struct xt_formatter *formatter, uint32_t event, int result,
		      struct xt_error *err)
{
	xt_error_prefix(err, "%s:%" PRIu32 ": for event %#" PRIx32, formatter->defs->name,
			xt_defs_borrow_rule(formatter->defs, event)->line, event);
	return result;
}

static int learn_event(struct xt_formatter *formatter, uint32_t event, struct recent_event *recent,
		       struct xt_error *err)
{
	const struct xt_defs_rule *rule = xt_defs_borrow_rule(formatter->defs, event);
	struct xt_template **template =
		rule ? &formatter->templates[rule - formatter->defs->rules] : NULL;

	if (rule && !*template) {
		int result = xt_template_compile(rule->template, formatter->style, template, err);

		if (result)
			return result;
	}
	*recent = (struct recent_event){ event, true, rule ? *template : NULL };
	return 0;
}

static int apply_rule(struct xt_formatter *formatter, uint32_t event,
		      const struct xt_field_values *values, struct xt_buffer *out,
		      struct xt_error *err)
{
	/* Multiplying by 2^32 over the golden ratio spreads ids that lie close. */
	struct recent_event *recent =
		&formatter->recent[event * 0x9e3779b9U >> (32 - RECENT_EVENT_BITS)];
	int result = 0;

	if (!recent->is_known || recent->event != event)
		result = learn_event(formatter, event, recent, err);
	if (!result && recent->template)
		result = xt_template_run(recent->template, values, out, err);
	return result ? blame_rule(formatter, event, result, err) : 0;
}

int xt_formatter_add(struct xt_formatter *formatter, uint32_t cpu,
		     const struct xt_plain_record *record, struct xt_buffer *out,
		     struct xt_error *err)
{
	/* An initializer would clear it all first, which is slow enough to show. */
	struct xt_field_values values;
	uint64_t *words = &values.magnitudes[XT_FIELD_FIRST_WORD];
	int result = 0;

	values.magnitudes[XT_FIELD_CPU] = cpu;
	values.magnitudes[XT_FIELD_TSC] = record->tsc;
	values.magnitudes[XT_FIELD_EVENT] = record->event;
	values.magnitudes[XT_FIELD_RELTSC] = 0;
	values.negative_keys = 0;
	memcpy(words, record->values, sizeof(record->values));

	if (record->event == EVENT_HYPERCALL || record->event == EVENT_MISTAKEN_SUBCALL)
		words[0] &= HYPERCALL_NUMBER_BITS;
	if (record->event == EVENT_IRQ)
		result = count_irq(formatter, cpu, words, err);
	if (!result && record->has_tsc)
		result = set_reltsc(formatter, cpu, record->tsc, &values, out, err);
	if (result)
		return result;
	if (formatter->style.tsc_is_seconds)
		set_seconds(&values, (double)record->tsc / formatter->hz);
	return apply_rule(formatter, record->event, &values, out, err);
}
