/* `xentrail recover` as XEN=0 builds it: for dumps, and not for flight recorders. */
#include "dom0/cli/commands.h"
#include "dom0/cli/recover_dump.h"
#include "formats/base/units.h"

enum {
	KEY_NO_DESCRIBE = XT_KEY_LONG_ONLY,
};

static const struct xt_option table[] = {
	{ 'z', "compress", NULL, "write zstd, as for a name in .zst", false },
	{ KEY_NO_DESCRIBE, "no-describe", NULL, "write only Xen's records", false },
	{ 'r', "reserve-disk-space", "SIZE", "leave this much disk, in MiB or with a unit (50)",
	  false },
	{ 0 },
};

static int apply(void *context, int key, const char *value, struct xt_error *err)
{
	struct xt_dump_request *request = context;

	switch (key) {
	case XT_KEY_OPERAND:
		return xt_arguments_take_file(&request->path, value, err);
	case 'r':
		return xt_parse_size(value, XT_MIB, &request->output.reserve_bytes, err);
	case 'z':
		request->output.compress = true;
		return 0;
	case KEY_NO_DESCRIBE:
		request->describe = false;
		return 0;
	default:
		return xt_dump_request_apply(request, key, value, err);
	}
}

int xt_command_recover(int argc, char **argv, struct xt_console *console)
{
	static const struct xt_syntax syntax = {
		.command = "xentrail recover",
		.operands = "--dump CORE FILE",
		.about =
			"Save the records that are in Xen's rings in a dump of a crashed host's memory.",
		.options = xt_dump_options,
		.shared_options = table,
		.apply = apply,
	};
	struct xt_dump_request request = { .describe = true,
					   .output.reserve_bytes = XT_DEFAULT_RESERVE_BYTES };
	struct xt_error err;

	enum xt_parse_outcome outcome = xt_arguments_parse(&syntax, argc, argv, &request, console);
	if (outcome != XT_PARSED)
		return xt_arguments_status(outcome);
	if (request.dump || request.frame)
		return xt_recover_dump(&request, &syntax, console);
	xt_error_set(
		&err, "built-without-xen",
		"this xentrail was built with XEN=0, and recovers only with --dump; a flight recorder needs a full build");
	return xt_console_fail(console, &err);
}
