#include "dom0/live/top_verdicts.h"

#include <assert.h>
#include <stdio.h>
#include <stdlib.h>

static const struct xt_cell *borrow_cell(const struct xtp_table *table, size_t row, const char *key)
{
	size_t column = 0;

	while (column < table->column_count && strcmp(table->layout.columns[column].key, key) != 0)
		column++;
	assert(column < table->column_count);
	return &table->rows[row][column];
}

/* The report has the worst guest first. */
static int take_results(void *context, struct xt_results *results, XT_UNUSED struct xt_error *err)
{
	struct xt_top_verdicts *verdicts = context;
	const struct xtp_table *guests = xt_results_find_table(results, "why", "guests");

	memset(verdicts->by_domain, 0, verdicts->domain_count * sizeof(*verdicts->by_domain));
	verdicts->domain_count = 0;
	for (size_t row = 0; guests && row < guests->row_count; row++) {
		uint16_t domain = borrow_cell(guests, row, "domain")->given.who.domain;
		const char *word = borrow_cell(guests, row, "verdict")->given.text;

		if (domain >= XT_DOMAIN_IDLE)
			continue;

		struct xt_top_verdict *verdict = &verdicts->by_domain[domain];
		verdicts->domain_count = xt_max(verdicts->domain_count, domain + 1U);
		verdict->stall_ns = borrow_cell(guests, row, "longest_stall")->ns;
		if (strcmp(word, "unknown") == 0)
			continue;
		snprintf(verdict->word, sizeof(verdict->word), "%s", word);
		verdict->severity = guests->row_count - row;
	}
	return 0;
}

int xt_top_verdicts_start(struct xt_top_verdicts *verdicts, struct xt_cursor cursor,
			  struct xt_error *err)
{
	xt_live_analysis_close(verdicts->analysis);
	verdicts->analysis = NULL;
	if (!verdicts->plugins.count && xt_plugin_set_add(&verdicts->plugins, "why", err))
		return -ENOMEM;
	verdicts->cursor = cursor;
	verdicts->request =
		(struct xt_analysis_request){ &verdicts->plugins, .subject = { 0, XTP_NOBODY },
					      .is_quiet = true, .deliver = take_results,
					      .context = verdicts };
	verdicts->analysis =
		xt_live_analysis_open(&verdicts->cursor, &verdicts->request, &verdicts->err);
	return verdicts->analysis ? 0 : XT_FAIL_MEMORY(err);
}

void xt_top_verdicts_release(struct xt_top_verdicts *verdicts)
{
	xt_live_analysis_close(verdicts->analysis);
	xt_plugin_set_release(&verdicts->plugins);
}

void xt_top_verdicts_dump_state(struct xt_top_verdicts *verdicts, uint64_t time,
				const struct xt_statedump *state)
{
	const uint32_t record[] = { 2 << 28 | XT_EVENT_VCPU_STATE,
				    (uint32_t)state->who.domain << 16 | state->who.vcpu,
				    (uint32_t)state->cpu << 16 | state->state };

	xt_cursor_follow(&verdicts->cursor,
			 &(struct xt_event){ time, time, record, .running = XT_NOBODY,
					     .cpu = state->cpu, .kind = XT_EVENT_IS_RECORD,
					     .is_made_up = true });
}
