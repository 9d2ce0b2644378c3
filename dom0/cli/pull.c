/* `xentrail pull`: fetch what a recording's nodes, or a pool's hosts, still have. */
#include <stdlib.h>

#include "dom0/cli/commands.h"
#include "dom0/cli/host_options.h"
#include "dom0/cli/session_console.h"
#include "dom0/session/agents/agent_query.h"
#include "dom0/session/pool/pool.h"

int xt_command_pull(int argc, char **argv, struct xt_console *console)
{
	static const struct xt_syntax syntax = {
		.command = "xentrail pull",
		.operands = "FOLDER",
		.about =
			"Resume a broken pull: fetch what a recording's nodes, or a pool's hosts, still have.",
		.examples = "xentrail pull out",
		.manual = "xentrail-nodes(1)",
	};
	struct xt_log log = xt_console_make_log(console, false);
	uint64_t reserve_bytes = XT_DEFAULT_RESERVE_BYTES;
	uint64_t timeout_ns = XT_DEFAULT_TIMEOUT_NS;
	struct xt_texts words = { 0 };
	const struct xt_option options[] = {
		{ 0, "node-timeout", "TIME", "how long an agent or host may take (20s)",
		  .ns = &timeout_ns, .min = 1 },
		{ 'r', "reserve-disk-space", "SIZE",
		  "leave this much disk, in MiB or with a unit (50)", .bytes = &reserve_bytes,
		  .unit = XT_MIB },
		{ 'v', "verbose", NULL, "say more", .flag = &log.verbose },
		{ 0, XT_OPERANDS, .texts = &words },
		{ 0 },
	};

	int status = xt_arguments_read(&syntax, options, argc, argv, console);
	const char *path = words.count == 1 ? words.list[0] : NULL;
	free(words.list);
	if (status != XT_PROCEED)
		return status;
	if (!path)
		return xt_usage(&syntax, console, "give FOLDER");
	return xt_status_of((xt_pool_manifest_is_in(path) ? xt_pool_pull : xt_agent_query_pull)(
		path, xt_min(timeout_ns, XT_LONGEST_NS), reserve_bytes, &log));
}
