/* The table of runstates: a row for each stretch. docs/exporting.md has the columns. */
#include "dom0/export/export.h"
#include "dom0/export/state_intervals.h"
#include "dom0/export/writer.h"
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
	struct xt_writer writer;
};

static void add_plain(struct table *table, const char *text)
{
	xt_buffer_add(&table->writer.pending, text, strlen(text));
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
		xt_text_quote(&table->writer.pending, text, strlen(text), XT_TEXT_FOR_JSON);
	else
		xt_text_add_cell(&table->writer.pending, text);
}

static void add_number(struct table *table, enum column column, uint64_t number)
{
	char digits[XT_DIGITS_SPACE];

	begin_cell(table, column);
	xt_buffer_add(&table->writer.pending, digits, xt_put_decimal(digits, number) - digits);
}

static void add_row(void *context, const struct xt_state_interval *interval)
{
	struct table *table = context;
	const struct xt_traced_host *host = &table->trace->hosts[interval->host];
	const struct xt_known_domain *domain =
		xt_find_domain_at(host, interval->who.domain, interval->from_time);
	uint32_t khz = table->trace->cpu_khz;

	add_text(table, HOST, host->name);
	add_number(table, DOMAIN, interval->who.domain);
	add_text(table, DOMAIN_NAME, domain ? domain->name : NULL);
	add_text(table, DOMAIN_UUID, domain ? domain->uuid : NULL);
	add_number(table, VCPU, interval->who.vcpu);
	add_text(table, STATE, xt_state_interval_borrow_state(interval));
	if (khz) {
		/* Converting the ends, and not the length, makes each row begin where one ended. */
		uint64_t start_ns = xt_cycles_to_ns(interval->from_time, khz);

		add_number(table, START_NS, start_ns);
		add_number(table, DURATION_NS, xt_cycles_to_ns(interval->to_time, khz) - start_ns);
	} else {
		add_text(table, START_NS, NULL);
		add_text(table, DURATION_NS, NULL);
	}
	add_number(table, START_CYCLES, interval->from_time);
	add_number(table, DURATION_CYCLES, interval->to_time - interval->from_time);
	add_plain(table, table->is_json ? "}\n" : "\n");
	xt_writer_drain(&table->writer);
}

int xt_export_runstates(struct xt_cursor *cursor, enum xt_line_style style, int fd,
			struct xt_error *err)
{
	struct table table = { cursor->trace, style == XT_LINES_JSON, { .fd = fd } };
	struct xt_state_intervals intervals = { cursor, add_row, &table };

	for (size_t column = 0; !table.is_json && column < COLUMN_COUNT; column++) {
		add_plain(&table, column_names[column]);
		add_plain(&table, column + 1 < COLUMN_COUNT ? "," : "\n");
	}

	int result = xt_state_intervals_replay(&intervals, &table.writer.has_failed, err);
	result = xt_writer_finish(&table.writer, result, err);
	if (result == 0)
		xt_cursor_explain(cursor, &(struct xt_decode_stats){ 0 });
	return result;
}
