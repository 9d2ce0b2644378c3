#include "dom0/cli/recover_dump.h"

#include <stdio.h>

#include "dom0/vmcore/search.h"
#include "dom0/vmcore/vmcore.h"
#include "formats/base/clock.h"
#include "formats/base/signals.h"

#define PROGRESS_INTERVAL_NS (200 * XT_NS_PER_MS)

struct progress {
	struct xt_console *console;
	uint64_t next_ns;
};

const struct xt_option xt_dump_options[] = {
	{ XT_KEY_DUMP, "dump", "CORE",
	  "save what is in Xen's rings in this dump of a host's memory", false },
	{ XT_KEY_FRAME, "frame", "NUMBER", "which buffers in the dump, if there are several",
	  false },
	{ 0 },
};

int xt_dump_request_apply(struct xt_dump_request *request, int key, const char *value,
			  struct xt_error *err)
{
	if (key == XT_KEY_DUMP)
		return xt_arguments_take_file(&request->dump, value, err);

	int result = xt_parse_count(value, &request->frame, err);
	if (result == 0 && !request->frame)
		return XT_FAIL(err, EINVAL, "bad-number", "give a frame that was listed, not 0");
	return result;
}

static void show_progress(void *context, uint64_t done, uint64_t total)
{
	struct progress *progress = context;
	uint64_t now_ns = xt_monotonic_ns();
	char line[160];

	if (now_ns < progress->next_ns)
		return;
	progress->next_ns = now_ns + PROGRESS_INTERVAL_NS;
	snprintf(line, sizeof(line), "searching the dump: %s of %s", xt_format_size(done).text,
		 xt_format_size(total).text);
	xt_console_show_live(progress->console, line);
}

static void summarise(const struct xt_output *output, uint32_t cpu_khz, struct xt_console *console)
{
	const struct xt_counts *written = &output->written;
	struct xt_buffer line = { 0 };

	xt_buffer_printf(&line, "wrote %s records (%s) to %s, covering %s; %s lost",
			 xt_format_count(written->records).text,
			 xt_format_size(output->written_bytes).text, output->target.name,
			 xt_format_cycles(written->last_tsc - written->first_tsc, cpu_khz).text,
			 xt_format_count(written->lost).text);
	if (written->gaps)
		xt_buffer_printf(&line, ", and %s %s of unknown size",
				 xt_format_count(written->gaps).text,
				 written->gaps == 1 ? "gap" : "gaps");
	xt_console_log(console, xt_buffer_borrow_text(&line));
	xt_buffer_release(&line);
}

static int recover(const struct xt_dump_request *request, struct xt_console *console,
		   struct xt_error *err)
{
	const struct xt_notes notes = xt_console_notes(console);
	struct progress progress = { console };
	struct xt_output output = { .target.fd = -1 };
	struct xt_ring_table table = { 0 };
	struct xt_core core;
	const struct xt_search search = { &core, &notes, request->frame, show_progress, &progress };
	const struct xt_vmcore vmcore = { &core, &table, &notes, request->saving.describe };

	/* The output comes before the search, which can take an hour. */
	int result = xt_core_open(&core, request->dump, &notes, err);
	if (result == 0)
		result = xt_saving_open(&request->saving, request->dump, &output, err);
	if (result == 0)
		result = xt_search_rings(&search, &table, err);
	xt_console_show_live(console, NULL);
	if (result == 0)
		result = xt_vmcore_save(&vmcore, &output, err);
	if (output.written.records)
		summarise(&output, table.signature.cpu_khz, console);
	xt_target_abandon(&output.target);
	xt_ring_table_release(&table);
	xt_core_close(&core);
	return result;
}

int xt_recover_dump(const struct xt_dump_request *request, const struct xt_syntax *syntax,
		    struct xt_console *console)
{
	struct xt_error err;

	if (!request->dump || !request->saving.path) {
		xt_error_set(&err, "usage", "%s",
			     request->dump
				     ? "--dump needs a file to write to as well, or - for stdout"
				     : "--frame needs --dump");
		return xt_arguments_refuse(syntax, &err, console);
	}
	xt_signals_survive_writes();
	return recover(request, console, &err) ? xt_console_fail(console, &err) : XT_EXIT_DONE;
}
