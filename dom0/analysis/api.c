/* What a plugin can call. */
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "dom0/analysis/analysis_run.h"
#include "formats/xentrace/classes.h"
#include "formats/xentrace/crash.h"

static struct xt_plugin_instance *instance_of(struct xtp_run *run)
{
	return (struct xt_plugin_instance *)run;
}

static struct xt_analysis_run *analysis_of(struct xtp_run *run)
{
	return instance_of(run)->pass;
}

void *xt_run_borrow_context(struct xtp_run *run)
{
	return analysis_of(run)->request->context;
}

static const char *label(struct xtp_run *run, unsigned int field)
{
	return xt_router_borrow_label(analysis_of(run)->router, field);
}

static bool is_chosen(struct xtp_run *run, struct xtp_who who)
{
	struct xt_analysis_run *pass = analysis_of(run);
	struct xt_vcpu_id vcpu = { who.domain, who.vcpu };

	return who.host < pass->trace.host_count &&
	       xt_cursor_has_vcpu(pass->cursor, who.host, vcpu, UINT64_MAX);
}

static const char *describe_crash(struct xtp_run *run, const struct xt_traced_host *host,
				  uint16_t domain, const char *key)
{
	struct xt_crash gravest = { 0 };
	struct xt_buffer text = { 0 };

	XT_EACH (item, host->description.items, host->description.count) {
		if (!xt_kv_is(item, "crash") || xt_kv_number(item, "domain") != domain)
			continue;

		struct xt_crash crash = xt_crash_read(item);
		if (!gravest.item || crash.verdict > gravest.verdict)
			gravest = crash;
	}
	if (!gravest.item)
		return NULL;
	if (xt_crash_add_finding(&gravest, key, &text))
		return xt_results_keep_text(&analysis_of(run)->results, &text);
	return xt_kv_borrow_text(gravest.item, key);
}

static const char *describe(struct xtp_run *run, struct xtp_who who, const char *key)
{
	const struct xt_trace *trace = analysis_of(run)->cursor->trace;

	if (who.host >= trace->host_count)
		return NULL;

	const struct xt_traced_host *host = &trace->hosts[who.host];
	if (strncmp(key, "crash.", strlen("crash.")) == 0)
		return describe_crash(run, host, who.domain, key + strlen("crash."));
	if (strncmp(key, "host.", strlen("host.")) == 0)
		return xt_description_borrow_text(&host->description, "host",
						  key + strlen("host."));

	const struct xt_known_domain *domain =
		xt_domains_find(&host->domains, who.domain, UINT64_MAX);
	if (!domain)
		return NULL;
	return strcmp(key, "uuid") == 0 ? domain->uuid : xt_kv_borrow_text(domain->item, key);
}

static const char *read_item(struct xtp_run *run, uint16_t host, size_t place, const char *key)
{
	const struct xt_trace *trace = analysis_of(run)->cursor->trace;

	if (host >= trace->host_count || place >= trace->hosts[host].description.count)
		return NULL;
	return xt_kv_borrow_text(&trace->hosts[host].description.items[place], key)
		       ?: strcmp(key, "kind") == 0 ? ""
						   : NULL;
}

static const char *symbol(struct xtp_run *run, struct xtp_who who, uint64_t address)
{
	const struct xt_analysis_request *request = analysis_of(run)->request;
	struct xt_buffer text = { 0 };

	/* The first match gives the name. All are searched, to note any that never match. */
	XT_EACH (file, request->symbol_files, request->symbol_file_count) {
		uint64_t offset = 0;

		if (!file->is_for_all && xtp_domain_key(file->who) != xtp_domain_key(who))
			continue;

		const char *name = xt_symbols_find(file->symbols, address, &offset);
		if (!file->lookups++)
			file->first_address = address;
		file->matches += name != NULL;
		if (name && !text.len)
			xt_buffer_printf(&text, "%s+0x%" PRIx64, name, offset);
	}
	return text.len || text.failed ? xt_results_keep_text(&analysis_of(run)->results, &text)
				       : NULL;
}

static const char *option(struct xtp_run *run, const char *key)
{
	const struct xt_analysis_request *request = analysis_of(run)->request;
	size_t len = strlen(key);

	for (size_t i = request->setting_count; i--;) {
		if (strncmp(request->settings[i], key, len) == 0 &&
		    request->settings[i][len] == '=')
			return request->settings[i] + len + 1;
	}
	return NULL;
}

static bool has_class(struct xtp_run *run, const char *name)
{
	const struct xt_trace *trace = analysis_of(run)->cursor->trace;
	struct xt_event_choice choice = { 0 };
	struct xt_error unknown;

	if (xt_event_choice_add(&choice, name, &unknown))
		return false;
	for (size_t host = 0; host < trace->host_count; host++) {
		for (size_t i = 0; i < trace->hosts[host].segment_count; i++) {
			if (trace->hosts[host].segments[i].capture->scan.facts.classes &
			    xt_event_choice_selection(&choice))
				return true;
		}
	}
	return false;
}

static uint64_t last_change(struct xtp_run *run, struct xtp_who who)
{
	struct xt_analysis_run *pass = analysis_of(run);

	if (who.host >= pass->trace.host_count || who.domain >= XTP_IDLE)
		return 0;

	const struct xt_traced_host *host = &pass->cursor->trace->hosts[who.host];
	uint64_t **tscs = &pass->host_states[who.host].last_change_tscs;
	bool is_new = !*tscs;

	*tscs = *tscs ?: xt_arena_allocate(&pass->arena, XTP_IDLE, sizeof(**tscs));
	pass->results.oom |= !*tscs;
	for (size_t segment = 0; *tscs && is_new && segment < host->segment_count; segment++) {
		const struct xt_scan *scan = &host->segments[segment].capture->scan;

		XT_EACH (vcpu, scan->vcpus, scan->vcpu_count) {
			if (vcpu->who.domain < XTP_IDLE && vcpu->first_change_tsc != UINT64_MAX)
				(*tscs)[vcpu->who.domain] =
					xt_max((*tscs)[vcpu->who.domain], vcpu->last_tsc);
		}
	}
	return *tscs && (*tscs)[who.domain] ? xt_time_scale_apply(&host->clock, (*tscs)[who.domain])
					    : 0;
}

static void *allocate(struct xtp_run *run, size_t bytes)
{
	return xt_results_allocate(&analysis_of(run)->results, 1, bytes);
}

static struct xtp_map *new_map(struct xtp_run *run, size_t value_bytes, size_t max_count)
{
	struct xt_results *results = &analysis_of(run)->results;
	struct xtp_map *map = allocate(run, sizeof(*map));

	if (map) {
		*map = (struct xtp_map){ &results->arena, &results->oom, value_bytes, max_count,
					 .next = instance_of(run)->maps };
		instance_of(run)->maps = map;
	}
	return map;
}

static struct xtp_histogram *new_histogram(struct xtp_run *run)
{
	struct xt_results *results = &analysis_of(run)->results;
	struct xtp_histogram *histogram = allocate(run, sizeof(*histogram));

	if (histogram)
		*histogram = (struct xtp_histogram){ &results->arena, &results->oom };
	return histogram;
}

XT_PRINTF(3, 4) static void fail(struct xtp_run *run, const char *tag, const char *format, ...)
{
	struct xt_analysis_run *pass = analysis_of(run);
	char text[sizeof(pass->err->text)];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	if (!pass->has_failed)
		xt_error_set(pass->err, tag, "%s", text);
	pass->has_failed = true;
}

static struct xtp_table *add_table(struct xtp_run *run, const struct xtp_layout *layout)
{
	size_t count = 0;

	while (layout->columns && layout->columns[count].key &&
	       layout->columns[count].type <= XTP_DOMAIN)
		count++;
	if (layout->columns && !layout->columns[count].key && count <= XT_MAX_COLUMNS &&
	    (count || layout->shape == XTP_BUCKETS))
		return xt_results_add_table(&analysis_of(run)->results, instance_of(run)->section,
					    layout);
	fail(run, "bad-plugin",
	     "a table of the plugin \"%s\" needs from 1 to %d columns of known types",
	     instance_of(run)->plugin->name, XT_MAX_COLUMNS);
	return NULL;
}

static const struct xtp_table *find_table(struct xtp_run *run, const char *plugin, const char *name)
{
	for (const char *const *need = instance_of(run)->plugin->needs; need && *need; need++) {
		if (strcmp(*need, plugin) == 0)
			return xt_results_find_table(&analysis_of(run)->results, plugin, name);
	}
	return NULL;
}

static size_t count_rows(const struct xtp_table *table)
{
	return table ? table->row_count : 0;
}

static struct xtp_cell cell(const struct xtp_table *table, size_t row, const char *key)
{
	for (size_t i = 0; row < count_rows(table) && i < table->column_count; i++) {
		if (strcmp(table->layout.columns[i].key, key) == 0)
			return table->rows[row][i].given;
	}
	return (struct xtp_cell){ 0 };
}

XT_PRINTF(2, 3) static void add_line(struct xtp_run *run, const char *format, ...)
{
	struct xt_results *results = &analysis_of(run)->results;
	char *line = NULL;
	va_list arguments;

	va_start(arguments, format);
	int len = vasprintf(&line, format, arguments);
	va_end(arguments);
	results->oom |= len < 0;
	if (len < 0)
		return;
	xt_results_add_line(results, instance_of(run)->section, line);
	free(line);
}

static const char *format_cell(struct xtp_run *run, enum xtp_type type, struct xtp_cell given)
{
	struct xt_cell resolved = xt_results_resolve(&analysis_of(run)->results, type, given);
	struct xt_buffer text = { 0 };

	xt_cell_format(&resolved, type, &text);
	return xt_results_keep_text(&analysis_of(run)->results, &text);
}

XT_PRINTF(3, 4) static void note(struct xtp_run *run, const char *tag, const char *format, ...)
{
	struct xt_analysis_run *pass = analysis_of(run);
	struct xt_buffer *given = &pass->notes_given;
	char text[sizeof(pass->err->text)];
	char key[256];
	va_list arguments;

	/* With --interval, give each tag of a plugin only once. */
	snprintf(key, sizeof(key), "[%s %s]", instance_of(run)->plugin->name, tag);
	if (pass->request->interval_cycles && strstr(xt_buffer_borrow_text(given), key))
		return;
	xt_buffer_printf(given, "%s", key);
	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	xt_note(&pass->cursor->trace->options.capture.notes, tag, "%s%s%s",
		pass->request->origin ?: "", pass->request->origin ? ": " : "", text);
}

const struct xtp_api xt_plugin_api = {
	.size = sizeof(struct xtp_api),
	.label = label,
	.is_chosen = is_chosen,
	.describe = describe,
	.symbol = symbol,
	.option = option,
	.has_class = has_class,
	.allocate = allocate,
	.new_map = new_map,
	.find = xt_map_find,
	.entry = xt_map_entry,
	.new_histogram = new_histogram,
	.add_sample = xt_histogram_add,
	.totals = xt_histogram_totals,
	.percentile = xt_histogram_percentile,
	.add_table = add_table,
	.add_row = xt_results_add_row,
	.add_buckets = xt_results_add_buckets,
	.find_table = find_table,
	.count_rows = count_rows,
	.cell = cell,
	.say = add_line,
	.spell = format_cell,
	.note = note,
	.fail = fail,
	.last_change = last_change,
	.item = read_item,
};
