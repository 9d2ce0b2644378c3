#include "dom0/render/report.h"

#include "dom0/render/basics.h"
#include "dom0/render/render.h"
#include "formats/base/units.h"

static bool is_table(const char *wanted, const struct xt_section *section,
		     const struct xtp_table *table)
{
	size_t len = strlen(section->name);

	if (!wanted)
		return table->layout.shape != XTP_FACTS;
	if (strncmp(wanted, section->name, len) == 0 && wanted[len] == '.')
		wanted += len + 1;
	return strcmp(wanted, table->layout.name) == 0;
}

static const struct xtp_table *find_table(const struct xt_results *results, const char *wanted,
					  struct xt_error *err)
{
	struct xt_buffer names = { 0 };

	for (const struct xt_section *section = results->sections; section;
	     section = section->next) {
		for (const struct xtp_table *table = section->first; section->is_shown && table;
		     table = table->next) {
			if (!table->layout.name)
				continue;
			if (is_table(wanted, section, table)) {
				xt_buffer_release(&names);
				return table;
			}
			xt_buffer_printf(&names, " %s.%s", section->name, table->layout.name);
		}
	}
	xt_error_set(err, "usage", "--table: name one of:%s",
		     names.len ? xt_buffer_borrow_text(&names) : " none");
	xt_buffer_release(&names);
	return NULL;
}

static int render_csv(struct xt_answer *answer, const struct xt_report_style *style,
		      struct xt_results *results, struct xt_error *err)
{
	const struct xtp_table *table = find_table(results, style->table, err);
	bool has_intervals = style->request->interval.is_given;
	struct xt_cell range[2] = { 0 };

	if (!table)
		return -EINVAL;
	if (has_intervals) {
		range[0] = xt_results_resolve(results, XTP_TIME, xtp_number(results->from_time));
		range[1] = xt_results_resolve(results, XTP_DURATION,
					      xtp_number(results->to_time - results->from_time));
	}
	xt_render_csv(answer, table, has_intervals ? range : NULL, !style->is_sequel);
	return 0;
}

int xt_render_report(struct xt_answer *answer, const struct xt_report_style *style,
		     struct xt_results *results, struct xt_error *err)
{
	const struct xt_trace *trace = results->trace; /* a comparison has none */
	size_t top = style->top ?: SIZE_MAX;
	struct xt_json json = { 0 };

	if (style->is_csv)
		return render_csv(answer, style, results, err);
	if (style->is_sequel)
		xt_answer_blank_line(answer);
	if (style->request->residence)
		xt_answer_line(answer, "== On %s", style->request->residence);
	if (trace)
		xt_render_basics(answer, trace, results->to_time - results->from_time);
	if (trace && style->request->interval.is_given) {
		xt_render_time(answer, "start", trace, results->from_time);
		xt_answer_line(answer, "== From %s to %s",
			       xt_format_cycles(results->from_time, trace->cpu_khz).text,
			       xt_format_cycles(results->to_time, trace->cpu_khz).text);
	}
	xt_render_results(answer, results, top);
	if (style->has_layout)
		xt_answer_set_json(answer, "layout", xt_render_layout(results, top, &json));
	return json.oom ? XT_FAIL_MEMORY(err) : 0;
}
