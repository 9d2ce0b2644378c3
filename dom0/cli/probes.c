/* `xentrail probes`: what can be probed in a node. */
#include <stdlib.h>

#include "dom0/cli/commands.h"
#include "dom0/cli/host_options.h"
#include "dom0/cli/session_console.h"
#include "dom0/render/json.h"
#include "dom0/session/agents/agent_query.h"

static void print_json(const char *probe, const char *fields)
{
	xt_json_print(&(struct xt_json){ .is_one_line = true },
		      json_pack("{s:o,s:o}", "probe", xt_json_text(probe), "fields",
				xt_json_text(*fields ? fields : NULL)));
}

static void print_text(const char *probe, const char *fields)
{
	xt_print_line("%s%s%s", probe, *fields ? "  " : "", fields);
}

int xt_command_probes(int argc, char **argv, struct xt_console *console)
{
	static const struct xt_syntax syntax = {
		.command = "xentrail probes",
		.operands = "NODE [PATTERN]",
		.about =
			"List what can be probed in a node. PATTERN is a glob, such as 'kprobe:tcp_*'.",
		.examples = "xentrail probes web 'kprobe:tcp_send*'",
		.manual = "xentrail-nodes(1)",
	};
	struct xt_log log = xt_console_make_log(console, false);
	uint64_t timeout_ns = XT_DEFAULT_TIMEOUT_NS;
	struct xt_texts words = { 0 };
	bool as_json = false;
	const struct xt_option options[] = {
		{ 0, "json", NULL, "print JSON, an object a line", .flag = &as_json },
		{ 0, "node-timeout", "TIME", "how long the agent may take (20s)", .ns = &timeout_ns,
		  .min = 1 },
		{ 0, XT_OPERANDS, .texts = &words },
		{ 0 },
	};

	int status = xt_arguments_read(&syntax, options, argc, argv, console);
	if (status == XT_PROCEED && (words.count < 1 || words.count > 2))
		status = xt_usage(&syntax, console, "give NODE [PATTERN]");
	else if (status == XT_PROCEED)
		status = xt_status_of(
			xt_agent_query_probes(words.list[0], words.count > 1 ? words.list[1] : "*",
					      xt_min(timeout_ns, XT_LONGEST_NS),
					      as_json ? print_json : print_text, &log));
	free(words.list);
	return status;
}
