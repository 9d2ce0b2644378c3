#include "dom0/analysis/report_request.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "dom0/trace/domain_names.h"
#include "formats/base/units.h"

enum {
	/* More than anybody reads; it stops a slip of the unit from running for hours. */
	MAX_INTERVALS = 1000000,
};

/* A file's own name may have an equals sign, after a slash. */
const char *xt_symbol_file_path(const char *text)
{
	const char *equals = strchr(text, '=');

	return !equals || memchr(text, '/', equals - text) ? text : equals + 1;
}

void xt_report_request_release(struct xt_report_request *request)
{
	xt_plugin_set_release(&request->plugins);
	free(request->symbol_files.list);
	free(request->settings.list);
}

static int measure_interval(const struct xt_instant *interval, const struct xt_cursor *cursor,
			    uint64_t *cycles, struct xt_error *err)
{
	const struct xt_trace *trace = cursor->trace;

	if (!interval->is_given)
		return 0;
	if (!interval->is_in_cycles && !trace->cpu_khz)
		return XT_FAIL(
			err, EINVAL, "no-clock",
			"--interval needs the clock rate, which is not known; give --cpu-hz, or a time such as 3000000cycles");
	*cycles = interval->is_in_cycles ? interval->amount
					 : xt_ns_to_cycles(interval->amount, trace->cpu_khz);
	if (xt_range_cycles(cursor->range) / *cycles >= MAX_INTERVALS)
		return XT_FAIL(
			err, E2BIG, "limit",
			"--interval would make more than the limit of %s reports; lengthen it, or give --from and --to",
			xt_format_count(MAX_INTERVALS).text);
	return 0;
}

static int load_symbols(const struct xt_trace *trace, const char *text, struct xt_symbol_file *file,
			struct xt_error *err)
{
	const char *path = xt_symbol_file_path(text);
	char domain[256];

	file->is_for_all = path == text;
	if (file->is_for_all)
		return xt_symbols_load(text, &file->symbols, err);
	snprintf(domain, sizeof(domain), "%.*s", (int)(path - 1 - text), text);
	return xt_trace_find_domain(trace, domain, false, &file->who.host, &file->who.domain, err)
		       ?: xt_symbols_load(path, &file->symbols, err);
}

static void explain_symbols(const struct xt_trace *trace, const char *text,
			    const struct xt_symbol_file *file)
{
	const struct xt_notes *notes = &trace->options.capture.notes;

	if (!file->lookups)
		xt_note(notes, "no-symbol-matches",
			"--symbols %s named nothing, since no report shows an address%s; `report exits` shows those of HVM guests",
			text, file->is_for_all ? "" : " of that domain");
	else if (!file->matches)
		xt_note(notes, "no-symbol-matches",
			"--symbols %s matches no address in the report, such as 0x%" PRIx64
			"; it is of another build, or the code was moved as it was loaded. For a kernel with KASLR, give the running guest's /proc/kallsyms",
			text, file->first_address);
}

/* A guest that has migrated gets an answer for each of its hosts. */
static int analyse_subject(struct xt_report_request *request, struct xt_cursor *cursor,
			   struct xt_analysis_request *analysis, struct xt_error *err)
{
	const struct xt_trace *trace = cursor->trace;
	struct xt_residence residences[XT_MAX_HOSTS];
	size_t count = xt_trace_follow_guest(trace, request->subject, residences);

	int result = xt_trace_find_domain(trace, request->subject, true, &analysis->subject.host,
					  &analysis->subject.domain, err);
	if (result == 0 && count > 1)
		xt_note(&trace->options.capture.notes, "migrated",
			"\"%s\" was also on another host, under another name; its UUID follows it there",
			request->subject);
	if (result == 0 || count < 2)
		return result ?: xt_analyse(cursor, analysis, err);
	result = 0;
	for (size_t i = 0; result == 0 && i < count; i++) {
		analysis->subject = (struct xtp_who){ residences[i].host, residences[i].domain };
		request->residence = trace->hosts[residences[i].host].name;
		result = xt_analyse(cursor, analysis, err);
	}
	return result;
}

int xt_report_request_run(struct xt_report_request *request, struct xt_cursor *cursor,
			  struct xt_analysis_request analysis, struct xt_error *err)
{
	const struct xt_texts *names = &request->symbol_files;
	struct xt_symbol_file *files = calloc(names->count + 1, sizeof(*files));

	if (!files)
		return XT_FAIL_MEMORY(err);
	analysis.plugins = &request->plugins;
	analysis.subject.domain = XTP_NOBODY;
	analysis.settings = request->settings.list;
	analysis.setting_count = request->settings.count;
	analysis.symbol_files = files;

	int result = measure_interval(&request->interval, cursor, &analysis.interval_cycles, err);
	for (size_t i = 0; result == 0 && i < names->count; i++)
		result = load_symbols(cursor->trace, names->list[i],
				      &files[analysis.symbol_file_count++], err);
	if (result == 0)
		result = request->subject ? analyse_subject(request, cursor, &analysis, err)
					  : xt_analyse(cursor, &analysis, err);
	for (size_t i = 0; i < analysis.symbol_file_count; i++) {
		if (result == 0)
			explain_symbols(cursor->trace, names->list[i], &files[i]);
		xt_symbols_destroy(files[i].symbols);
	}
	free(files);
	return result;
}
