/* `xentrail probes` and `xentrail pull`: calls to agents that record nothing new. */
#include <dirent.h>
#include <stdlib.h>

#include "dom0/cli/commands.h"
#include "dom0/cli/host_options.h"
#include "dom0/cli/pool.h"
#include "dom0/collect/output.h"
#include "dom0/render/table.h"
#include "dom0/session/agents/agent_set.h"
#include "dom0/session/agents/guest_match.h"
#include "formats/base/io.h"

enum {
	KEY_NODE_TIMEOUT = XT_KEY_OF_COMMAND,
};

struct request {
	struct xt_texts words;
	bool as_json;
	bool verbose;
	uint64_t reserve_bytes;
	uint64_t names;

	struct xt_log log;
	struct xt_agent_set agents;
	struct xt_recording_writer recording;
	struct xt_guest *guests;
	size_t guest_count;
};

struct kind {
	struct xt_syntax syntax;
	size_t least_words;
	size_t most_words;
	int (*work)(struct request *request, struct xt_error *err);
};

static int apply(void *context, int key, const char *value, struct xt_error *err)
{
	struct request *request = context;

	request->as_json |= key == XT_KEY_JSON;
	request->verbose |= key == 'v';
	if (key == KEY_NODE_TIMEOUT)
		return xt_parse_timeout(value, &request->agents.plan.timeout_ns, err);
	if (key == 'r')
		return xt_parse_size(value, XT_MIB, &request->reserve_bytes, err);
	return key == XT_KEY_OPERAND ? xt_texts_add(&request->words, value, err) : 0;
}

static int find_guests(struct request *request, struct xt_error *err)
{
	struct xt_guests **guests = &request->agents.plan.guests;

	return xt_guests_open(&request->log, guests, err)
		       ?: xt_guests_list(*guests, &request->guests, &request->guest_count, err);
}

static void see_runs_through(struct xt_agent_set *agents)
{
	while (!xt_agent_set_is_at_goal(agents))
		xt_agent_set_work(agents, NULL, 0, UINT64_MAX);
}

static void print_name(void *context, const char *probe, const char *fields)
{
	struct request *request = context;

	request->names++;
	if (request->as_json)
		xt_json_print(&(struct xt_json){ .is_one_line = true },
			      json_pack("{s:o,s:o}", "probe", xt_json_text(probe), "fields",
					xt_json_text(*fields ? fields : NULL)));
	else
		xt_print_line("%s%s%s", probe, *fields ? "  " : "", fields);
}

static int list_probes(struct request *request, struct xt_error *err)
{
	struct xt_agent_set *agents = &request->agents;

	if (find_guests(request, err))
		return -EIO;

	const struct xt_guest *guest =
		xt_guests_find(request->guests, request->guest_count, request->words.list[0], err);
	if (!guest || xt_guest_check(guest, xt_guests_borrow_home(agents->plan.guests), err))
		return -ENOENT;

	struct xt_agent_conn *run = xt_agent_set_add_run(agents);
	if (!run)
		return 0;
	agents->plan.listener = (struct xt_agent_conn_listener){ request, print_name };
	run->pattern = request->words.count > 1 ? request->words.list[1] : "*";
	xt_agent_conn_call(run, guest);
	see_runs_through(agents);
	if (!request->names && !agents->has_failed)
		return XT_FAIL(
			err, ENOENT, "no-match",
			"%s has no probe that matches \"%s\"; try a glob, as in '*tcp_send*'",
			guest->name, run->pattern);
	return 0;
}

static int resume(struct request *request, const char *dir, struct xt_error *err)
{
	struct xt_agent_set *agents = &request->agents;
	struct xt_node_dir_facts facts;
	struct xt_node_dir node_dir;

	int result = xt_node_dir_reopen(&node_dir, &request->recording, dir, &facts, err);
	if (result || facts.is_pulled || strcmp(facts.ending, "misbehaved") == 0) {
		xt_node_dir_release(&node_dir);
		return result;
	}

	const struct xt_guest *guest =
		xt_guests_find_again(request->guests, request->guest_count, facts.uuid, facts.name);
	result = guest ? xt_guest_check(guest, xt_guests_borrow_home(agents->plan.guests), err)
		       : XT_FAIL(err, ENOENT, "no-such-domain",
				 "%s is not running, so the rest of nodes/%s cannot be fetched",
				 facts.name, dir);

	struct xt_agent_conn *run = result ? NULL : xt_agent_set_add_run(agents);
	if (!run) {
		xt_node_dir_release(&node_dir);
		return result;
	}
	run->facts = facts;
	run->node_dir = node_dir;
	xt_agent_conn_call(run, guest);
	return 0;
}

static int is_visible(const struct dirent *entry)
{
	return entry->d_name[0] != '.';
}

static int pull(struct request *request, struct xt_error *err)
{
	struct xt_agent_set *agents = &request->agents;
	struct dirent **entries = NULL;

	if (xt_recording_writer_reopen(&request->recording, request->words.list[0], err) ||
	    find_guests(request, err))
		return -EIO;
	request->recording.reserve_bytes = request->reserve_bytes;
	xt_allow_many_files();

	int count = scandirat(request->recording.nodes, ".", &entries, is_visible, versionsort);
	if (count < 0)
		return XT_FAIL_ERRNO(err, "cannot-open", "cannot list %s/nodes",
				     request->recording.path);
	for (int i = 0; i < count; i++) {
		if (resume(request, entries[i]->d_name, err)) {
			xt_log_error(&request->log, err);
			agents->has_failed = true;
		}
		free(entries[i]);
	}
	free(entries);
	see_runs_through(agents);
	xt_agent_set_conclude(agents);
	if (!agents->run_count && !agents->has_failed)
		xt_log_log(&request->log, XTL_INFO, "%s has all its nodes' data already",
			   request->recording.path);
	return agents->run_count ? xt_recording_writer_list_pulled(&request->recording, err) : 0;
}

static int run_request(struct request *request, const struct kind *kind, struct xt_console *console)
{
	struct xt_error err;

	if (request->words.count < kind->least_words || request->words.count > kind->most_words) {
		xt_error_set(&err, "usage", "give %s", kind->syntax.operands);
		return xt_arguments_refuse(&kind->syntax, &err, console);
	}
	if (kind->work == pull && xt_pool_manifest_is_in(request->words.list[0]))
		return xt_pool_pull(request->words.list[0], request->agents.plan.timeout_ns,
				    request->reserve_bytes, console);
	xt_log_init(&request->log, request->verbose, xt_console_log, console);
	request->agents.plan.log = &request->log;
	request->agents.plan.notes = xt_log_notes(&request->log);
	request->agents.plan.recording = &request->recording;
	if (kind->work(request, &err))
		return xt_console_fail(console, &err);
	return request->agents.has_failed ? XT_EXIT_FAILED : XT_EXIT_DONE;
}

static int run(const struct kind *kind, int argc, char **argv, struct xt_console *console)
{
	struct request request = { .reserve_bytes = XT_DEFAULT_RESERVE_BYTES,
				   .agents.plan.timeout_ns = XT_DEFAULT_TIMEOUT_NS };

	enum xt_parse_outcome outcome =
		xt_arguments_parse(&kind->syntax, argc, argv, &request, console);
	int status = outcome == XT_PARSED ? run_request(&request, kind, console)
					  : xt_arguments_status(outcome);
	xt_agent_set_release(&request.agents);
	xt_guests_close(request.agents.plan.guests);
	xt_recording_writer_release(&request.recording);
	free(request.guests);
	free(request.words.list);
	return status;
}

int xt_command_probes(int argc, char **argv, struct xt_console *console)
{
	static const struct xt_option options[] = {
		{ XT_KEY_JSON, "json", NULL, "print JSON, an object a line", false },
		{ KEY_NODE_TIMEOUT, "node-timeout", "TIME", "how long the agent may take (20s)",
		  false },
		{ 0 },
	};
	static const struct kind kind = {
		{ .command = "xentrail probes",
		  .operands = "NODE [PATTERN]",
		  .about =
			  "List what can be probed in a node. PATTERN is a glob, such as 'kprobe:tcp_*'.",
		  .examples = "xentrail probes web 'kprobe:tcp_send*'",
		  .manual = "xentrail-nodes(1)",
		  .options = options,
		  .apply = apply },
		1,
		2,
		list_probes,
	};

	return run(&kind, argc, argv, console);
}

int xt_command_pull(int argc, char **argv, struct xt_console *console)
{
	static const struct xt_option options[] = {
		{ KEY_NODE_TIMEOUT, "node-timeout", "TIME",
		  "how long an agent or host may take (20s)", false },
		{ 'r', "reserve-disk-space", "SIZE",
		  "leave this much disk, in MiB or with a unit (50)", false },
		{ 'v', "verbose", NULL, "say more", false },
		{ 0 },
	};
	static const struct kind kind = {
		{ .command = "xentrail pull",
		  .operands = "FOLDER",
		  .about =
			  "Resume a broken pull: fetch what a recording's nodes, or a pool's hosts, still have.",
		  .examples = "xentrail pull out",
		  .manual = "xentrail-nodes(1)",
		  .options = options,
		  .apply = apply },
		1,
		1,
		pull,
	};

	return run(&kind, argc, argv, console);
}
