#include "dom0/cli/saving.h"

#include "dom0/vmcore/search.h"
#include "dom0/vmcore/vmcore.h"
#include "formats/base/signals.h"
#include "formats/base/units.h"

void xt_saving_add_options(struct xt_saving *saving, struct xt_option *table)
{
	const struct xt_option rows[] = {
		{ 'z', "compress", NULL, "write zstd, as for a name in .zst",
		  .flag = &saving->output.compress },
		{ 0, "no-describe", NULL, "write only Xen's records",
		  .cleared = &saving->describe },
		{ 0, "force", NULL, "replace FILE even if it is a trace",
		  .flag = &saving->output.force },
		{ 'r', "reserve-disk-space", "SIZE",
		  "leave this much disk, in MiB or with a unit (50)",
		  .bytes = &saving->output.reserve_bytes, .unit = XT_MIB },
		{ 0, XT_OPERANDS, .file = &saving->path },
		{ 0 },
	};

	*saving = (struct xt_saving){ .describe = true,
				      .output.reserve_bytes = XT_DEFAULT_RESERVE_BYTES };
	xt_options_add(table, rows);
}

void xt_dump_add_options(struct xt_dump_request *request, struct xt_option *table)
{
	const struct xt_option rows[] = {
		{ 0, "dump", "CORE", "save what is in Xen's rings in this dump of a host's memory",
		  .file = &request->dump },
		{ 0, "frame", "NUMBER", "which buffers in the dump, if there are several",
		  .count = &request->frame, .min = 1,
		  .refusal = "give a frame that was listed, not 0", .refusal_tag = "bad-number" },
		{ 0 },
	};

	xt_options_add(table, rows);
}

static void show_progress(void *console, uint64_t done, uint64_t total)
{
	xt_console_show_progress(console, "searching the dump", done, total);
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
	struct xt_output output = { .target.fd = -1 };
	struct xt_ring_table table = { 0 };
	struct xt_core core;
	const struct xt_search search = { &core, &notes, request->frame, show_progress, console };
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

	if (!request->dump)
		return xt_usage(syntax, console, "--frame needs --dump");
	if (!request->saving.path)
		return xt_usage(syntax, console,
				"--dump needs a file to write to as well, or - for stdout");
	xt_signals_survive_writes();
	return recover(request, console, &err) ? xt_console_fail(console, &err) : XT_EXIT_DONE;
}
