/* Results as one page that needs nothing else, and has no script. */
#include "dom0/view/report_page.h"

#include <inttypes.h>

#include "dom0/render/crashes.h"
#include "dom0/view/page_files.h"
#include "dom0/view/svg.h"
#include "formats/base/io.h"
#include "formats/base/text.h"
#include "formats/base/units.h"

static const char *get_text(const json_t *object, const char *key)
{
	return json_string_value(json_object_get(object, key));
}

static void add_element(struct xt_buffer *out, const char *tag, const char *class, const char *text)
{
	xt_buffer_printf(out, *class ? "<%s class=\"%s\">" : "<%s>%s", tag, class);
	xt_text_add_markup(out, text ?: "");
	xt_buffer_printf(out, "</%s>", tag);
}

static const char *choose_class(const json_t *column)
{
	return json_is_true(json_object_get(column, "is_number")) ? "number" : "";
}

static void add_rows(struct xt_buffer *out, const json_t *table)
{
	const json_t *columns = json_object_get(table, "columns");
	const json_t *value;
	const json_t *row;
	size_t i;
	size_t k;

	xt_buffer_printf(out, "<table><tr>");
	json_array_foreach (columns, i, value)
		add_element(out, "th", choose_class(value), get_text(value, "label"));
	json_array_foreach (json_object_get(table, "rows"), i, row) {
		xt_buffer_printf(out, "</tr>\n<tr>");
		json_array_foreach (json_object_get(row, "cells"), k, value)
			add_element(out, "td", choose_class(json_array_get(columns, k)),
				    json_string_value(value));
	}
	xt_buffer_printf(out, "</tr></table>\n");
}

static void add_histogram(struct xt_buffer *out, const json_t *histogram)
{
	const json_t *buckets = json_object_get(histogram, "buckets");
	const json_t *value;
	uint64_t peak = 1;
	size_t i;

	xt_buffer_printf(out, "<figure class=\"histogram\"><figcaption>");
	json_array_foreach (json_object_get(histogram, "cells"), i, value)
		add_element(out, "span", "", json_string_value(value));
	xt_buffer_printf(out, "</figcaption><table>");
	json_array_foreach (buckets, i, value)
		peak = xt_max(peak, json_integer_value(json_object_get(value, "count")));
	json_array_foreach (buckets, i, value) {
		uint64_t count = json_integer_value(json_object_get(value, "count"));

		xt_buffer_printf(out, "<tr>");
		add_element(out, "td", "number", get_text(value, "from"));
		add_element(out, "td", "number", xt_format_count(count).text);
		xt_buffer_printf(
			out, "<td class=\"bar\"><div style=\"width:%.1f%%\"%s></div></td></tr>\n",
			100 * (double)count / (double)peak, count ? "" : " hidden");
	}
	xt_buffer_printf(out, "</table></figure>\n");
}

static void add_item(struct xt_buffer *out, const json_t *item)
{
	const json_t *histograms = json_object_get(item, "histograms");
	uint64_t more = json_integer_value(json_object_get(item, "more"));
	const char *title = get_text(item, "title");

	if (get_text(item, "line"))
		add_element(out, "p", "", get_text(item, "line"));
	if (!title)
		return;
	if (*title)
		add_element(out, "h3", "", title);
	for (size_t i = 0; i < json_array_size(histograms); i++)
		add_histogram(out, json_array_get(histograms, i));
	if (!histograms)
		add_rows(out, item);
	if (more)
		xt_buffer_printf(out, "<p class=\"faint\">and %s more</p>\n",
				 xt_format_count(more).text);
}

static void add_head(struct xt_buffer *out, const struct xt_cursor *cursor)
{
	const struct xt_trace *trace = cursor->trace;
	struct xt_counts counts = xt_trace_sum_tallies(trace);

	xt_buffer_printf(out, "<!doctype html>\n<html lang=\"en\"><meta charset=\"utf-8\">\n"
			      "<meta http-equiv=\"Content-Security-Policy\" "
			      "content=\"default-src 'none'; style-src 'unsafe-inline'\">\n"
			      "<meta name=\"viewport\" content=\"width=device-width\">\n");
	add_element(out, "title", "", xt_trace_borrow_name(trace));
	xt_buffer_printf(out, "\n<style>\n%s%s</style>\n<body class=\"sheet report\">\n",
			 xt_page_borrow_file("theme.css"), xt_page_borrow_file("report.css"));
	add_element(out, "h1", "",
		    trace->host_count > 1 ? "Several hosts"
					  : xt_traced_host_borrow_label(trace->hosts));
	xt_buffer_printf(out, "\n<p class=\"faint\">From %s to %s of ",
			 xt_format_cycles(cursor->range.from_time, trace->cpu_khz).text,
			 xt_format_cycles(cursor->range.to_time, trace->cpu_khz).text);
	xt_text_add_markup(out, xt_trace_borrow_name(trace));
	xt_buffer_printf(
		out, ", which has %s records; %s%s were lost.%s By xentrail " XT_VERSION ".</p>\n",
		xt_format_count(counts.records).text,
		counts.gaps || trace->breaks ? "at least " : "", xt_format_count(counts.lost).text,
		trace->ending == XT_ENDING_INCOMPLETE
			? " <strong>It is incomplete: some records are missing.</strong>"
		: trace->ending == XT_ENDING_CONTINUED ? " It is continued in a later part."
						       : "");
}

static int make_page(const struct xt_results *results, size_t top, const struct xt_cursor *cursor,
		     struct xt_buffer *out, struct xt_error *err)
{
	struct xt_json json = { 0 };
	json_t *layout = xt_render_layout(results, top, &json);

	add_head(out, cursor);
	xt_crashes_add_html(cursor->trace, out);

	int result = xt_svg(cursor, out, err);
	for (size_t i = 0; i < json_array_size(layout); i++)
		add_item(out, json_array_get(layout, i));
	xt_buffer_printf(out, "</body></html>\n");
	json_decref(layout);
	return result ?: json.oom || out->failed ? XT_FAIL_MEMORY(err) : 0;
}

int xt_write_report_page(const struct xt_results *results, size_t top,
			 const struct xt_cursor *cursor, const char *path,
			 const struct xt_overwrite *rule, struct xt_error *err)
{
	struct xt_destination destination;
	struct xt_buffer page = { 0 };

	int result = xt_destination_open_file(&destination, path, rule, err)
			     ?: make_page(results, top, cursor, &page, err);
	if (result == 0 && xt_write_all(destination.fd, page.data, page.len))
		result = XT_FAIL_ERRNO(err, "write-failed", "cannot write %s", path ?: "the page");
	xt_buffer_release(&page);
	return xt_destination_finish(&destination, result, err);
}
