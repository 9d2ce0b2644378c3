#include "dom0/export/state_table.h"

#include "dom0/export/outlet.h"
#include "dom0/export/stretches.h"
#include "formats/base/digits.h"
#include "formats/base/text.h"
#include "formats/base/units.h"

enum column {
	HOST,
	DOMAIN,
	DOMAIN_NAME,
	DOMAIN_UUID,
	VCPU,
	STATE,
	START_NS,
	DURATION_NS,
	START_CYCLES,
	DURATION_CYCLES,
	COLUMN_COUNT,
};

static const char *const column_names[COLUMN_COUNT] = {
	"host",	 "domain",   "domain_name", "domain_uuid",  "vcpu",
	"state", "start_ns", "duration_ns", "start_cycles", "duration_cycles",
};

struct table {
	const struct xt_trace *trace;
	bool is_json;
	struct xt_outlet outlet;
};

static void add_plain(struct table *table, const char *text)
{
	xt_buffer_add(&table->outlet.pending, text, strlen(text));
}

static void begin_cell(struct table *table, enum column column)
{
	if (column != HOST)
		add_plain(table, ",");
	if (!table->is_json)
		return;
	add_plain(table, column == HOST ? "{\"" : "\"");
	add_plain(table, column_names[column]);
	add_plain(table, "\":");
}

/* @text is NULL if it is not known. */
static void add_text(struct table *table, enum column column, const char *text)
{
	begin_cell(table, column);
	if (!text)
		add_plain(table, table->is_json ? "null" : "");
	else if (table->is_json)
		xt_text_quote(&table->outlet.pending, text, strlen(text), XT_TEXT_FOR_JSON);
	else
		xt_text_add_cell(&table->outlet.pending, text);
}

static void add_number(struct table *table, enum column column, uint64_t number)
{
	char digits[XT_DIGITS_ROOM];

	begin_cell(table, column);
	xt_buffer_add(&table->outlet.pending, digits, xt_put_decimal(digits, number) - digits);
}

static void add_row(void *context, const struct xt_stretch *stretch)
{
	struct table *table = context;
	const struct xt_traced_host *host = &table->trace->hosts[stretch->host];
	const struct xt_known_domain *domain =
		xt_find_domain_at(host, stretch->who.domain, stretch->from_time);
	uint32_t khz = table->trace->cpu_khz;

	add_text(table, HOST, host->name);
	add_number(table, DOMAIN, stretch->who.domain);
	add_text(table, DOMAIN_NAME, domain ? domain->name : NULL);
	add_text(table, DOMAIN_UUID, domain ? domain->uuid : NULL);
	add_number(table, VCPU, stretch->who.vcpu);
	add_text(table, STATE, xt_stretch_borrow_state(stretch));
	if (khz) {
		/* Converting the ends, and not the length, makes each row begin where one ended. */
		uint64_t start_ns = xt_cycles_to_ns(stretch->from_time, khz);

		add_number(table, START_NS, start_ns);
		add_number(table, DURATION_NS, xt_cycles_to_ns(stretch->to_time, khz) - start_ns);
	} else {
		add_text(table, START_NS, NULL);
		add_text(table, DURATION_NS, NULL);
	}
	add_number(table, START_CYCLES, stretch->from_time);
	add_number(table, DURATION_CYCLES, stretch->to_time - stretch->from_time);
	add_plain(table, table->is_json ? "}\n" : "\n");
	xt_outlet_drain(&table->outlet);
}

int xt_export_runstates(struct xt_sieve *sieve, enum xt_line_style style, int fd,
			struct xt_error *err)
{
	struct table table = { sieve->trace, style == XT_LINES_JSON, { .fd = fd } };
	struct xt_stretches stretches = { sieve, add_row, &table };

	for (size_t column = 0; !table.is_json && column < COLUMN_COUNT; column++) {
		add_plain(&table, column_names[column]);
		add_plain(&table, column + 1 < COLUMN_COUNT ? "," : "\n");
	}

	int result = xt_stretches_replay(&stretches, &table.outlet.has_failed, err);
	result = xt_outlet_finish(&table.outlet, result, err);
	if (result == 0)
		xt_sieve_explain(sieve, &(struct xt_shortfalls){ 0 });
	return result;
}
