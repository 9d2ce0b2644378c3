/* The drop-in xentrace: the collector alone, with the stock one's defaults and exit statuses. */
#include <stdio.h>

#include "dom0/cli/record_options.h"
#include "dom0/ringd/owner.h"

static int run(int argc, char **argv, struct xt_console *console)
{
	static const struct xt_syntax syntax = {
		.command = "xentrace",
		.operands = "[FILE]",
		.about =
			"Record Xen's trace buffers to FILE, or to stdout, until -T or a signal. Run it as\n"
			"root in dom0. Sizes take K, M and G; times take ms, s, m and h.",
		.examples = "xentrace -D -T 1 all.trace\n"
			    "xentrace -D -T 2 --keep 1s last.trace",
		.manual = "xentrace(1)",
		.is_stock = true,
	};
	struct xt_option table[XT_MAX_OPTIONS] = { 0 };
	struct xt_notes notes = xt_console_notes(console);
	struct xt_record_options options;
	struct xt_error err;

	xt_record_options_init(&options, true, table);
	int status = xt_arguments_read(&syntax, table, argc, argv, console);
	if (status != XT_PROCEED)
		return status;
	if (options.wants_version) {
		puts("xentrace v1.2");
		return XT_EXIT_DONE;
	}
	return xt_record_options_settle(&options, &notes, &err)
		       ? xt_arguments_refuse(&syntax, &err, console)
		       : xt_record_capture(&options, console);
}

int main(int argc, char **argv)
{
	struct xt_console console;

	if (xt_owner_is_called(argv))
		return xt_owner_main();
	xt_console_init(&console, "xentrace");
	return xt_console_finish(&console, run(argc, argv, &console));
}
