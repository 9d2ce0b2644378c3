/* `xentrail probes` and `xentrail pull`: calls to agents that record nothing new. */
#include <dirent.h>
#include <stdlib.h>

#include "dom0/cli/commands.h"
#include "dom0/cli/host_options.h"
#include "dom0/cli/pool.h"
#include "dom0/cli/table.h"
#include "dom0/collect/output.h"
#include "dom0/home/nodes/choice.h"
#include "dom0/home/nodes/crew.h"
#include "formats/base/io.h"

enum {
	KEY_NODE_TIMEOUT = XT_KEY_OF_COMMAND,
};

struct errand {
	struct xt_texts words;
	bool as_json;
	bool verbose;
	uint64_t reserve_bytes;
	uint64_t names;

	struct xt_log log;
	struct xt_crew crew;
	struct xt_archive recording;
	struct xt_guest *guests;
	size_t guest_count;
};

struct kind {
	struct xt_syntax syntax;
	size_t least_words;
	size_t most_words;
	int (*work)(struct errand *errand, struct xt_error *err);
};

static int apply(void *context, int key, const char *value, struct xt_error *err)
{
	struct errand *errand = context;

	errand->as_json |= key == XT_KEY_JSON;
	errand->verbose |= key == 'v';
	if (key == KEY_NODE_TIMEOUT)
		return xt_parse_patience(value, &errand->crew.plan.patience_ns, err);
	if (key == 'r')
		return xt_parse_size(value, XT_MIB, &errand->reserve_bytes, err);
	return key == XT_KEY_OPERAND ? xt_texts_add(&errand->words, value, err) : 0;
}

static int find_guests(struct errand *errand, struct xt_error *err)
{
	struct xt_guests **guests = &errand->crew.plan.guests;

	return xt_guests_open(&errand->log, guests, err)
		       ?: xt_guests_list(*guests, &errand->guests, &errand->guest_count, err);
}

static void see_runs_through(struct xt_crew *crew)
{
	while (!xt_crew_is_at_goal(crew))
		xt_crew_work(crew, NULL, 0, UINT64_MAX);
}

static void print_name(void *context, const char *probe, const char *fields)
{
	struct errand *errand = context;

	errand->names++;
	if (errand->as_json)
		xt_json_print(&(struct xt_json){ .is_one_line = true },
			      json_pack("{s:o,s:o}", "probe", xt_json_text(probe), "fields",
					xt_json_text(*fields ? fields : NULL)));
	else
		xt_print_line("%s%s%s", probe, *fields ? "  " : "", fields);
}

static int list_probes(struct errand *errand, struct xt_error *err)
{
	struct xt_crew *crew = &errand->crew;

	if (find_guests(errand, err))
		return -EIO;

	const struct xt_guest *guest =
		xt_guests_find(errand->guests, errand->guest_count, errand->words.list[0], err);
	if (!guest || xt_guest_check(guest, xt_guests_borrow_home(crew->plan.guests), err))
		return -ENOENT;

	struct xt_remote *run = xt_crew_add_run(crew);
	if (!run)
		return 0;
	crew->plan.listener = (struct xt_remote_listener){ errand, print_name };
	run->pattern = errand->words.count > 1 ? errand->words.list[1] : "*";
	xt_remote_call(run, guest);
	see_runs_through(crew);
	if (!errand->names && !crew->has_failed)
		return XT_FAIL(
			err, ENOENT, "no-match",
			"%s has no probe that matches \"%s\"; try a glob, as in '*tcp_send*'",
			guest->name, run->pattern);
	return 0;
}

static int resume(struct errand *errand, const char *folder, struct xt_error *err)
{
	struct xt_crew *crew = &errand->crew;
	struct xt_depot_facts facts;
	struct xt_depot depot;

	int result = xt_depot_reopen(&depot, &errand->recording, folder, &facts, err);
	if (result || facts.is_pulled || strcmp(facts.ending, "misbehaved") == 0) {
		xt_depot_release(&depot);
		return result;
	}

	const struct xt_guest *guest =
		xt_guests_find_again(errand->guests, errand->guest_count, facts.uuid, facts.name);
	result = guest ? xt_guest_check(guest, xt_guests_borrow_home(crew->plan.guests), err)
		       : XT_FAIL(err, ENOENT, "no-such-domain",
				 "%s is not running, so the rest of nodes/%s cannot be fetched",
				 facts.name, folder);

	struct xt_remote *run = result ? NULL : xt_crew_add_run(crew);
	if (!run) {
		xt_depot_release(&depot);
		return result;
	}
	run->facts = facts;
	run->depot = depot;
	xt_remote_call(run, guest);
	return 0;
}

static int is_visible(const struct dirent *entry)
{
	return entry->d_name[0] != '.';
}

static int pull(struct errand *errand, struct xt_error *err)
{
	struct xt_crew *crew = &errand->crew;
	struct dirent **entries = NULL;

	if (xt_archive_reopen(&errand->recording, errand->words.list[0], err) ||
	    find_guests(errand, err))
		return -EIO;
	errand->recording.reserve_bytes = errand->reserve_bytes;
	xt_allow_many_files();

	int count = scandirat(errand->recording.nodes, ".", &entries, is_visible, versionsort);
	if (count < 0)
		return XT_FAIL_ERRNO(err, "cannot-open", "cannot list %s/nodes",
				     errand->recording.path);
	for (int i = 0; i < count; i++) {
		if (resume(errand, entries[i]->d_name, err)) {
			xt_log_error(&errand->log, err);
			crew->has_failed = true;
		}
		free(entries[i]);
	}
	free(entries);
	see_runs_through(crew);
	xt_crew_conclude(crew);
	if (!crew->run_count && !crew->has_failed)
		xt_log_say(&errand->log, XTL_INFO, "%s has all its nodes' data already",
			   errand->recording.path);
	return crew->run_count ? xt_archive_list_pulled(&errand->recording, err) : 0;
}

static int run_errand(struct errand *errand, const struct kind *kind, struct xt_console *console)
{
	struct xt_error err;

	if (errand->words.count < kind->least_words || errand->words.count > kind->most_words) {
		xt_error_set(&err, "usage", "give %s", kind->syntax.operands);
		return xt_arguments_refuse(&kind->syntax, &err, console);
	}
	if (kind->work == pull && xt_logbook_is_in(errand->words.list[0]))
		return xt_pool_pull(errand->words.list[0], errand->crew.plan.patience_ns,
				    errand->reserve_bytes, console);
	xt_log_init(&errand->log, errand->verbose, xt_console_say, console);
	errand->crew.plan.log = &errand->log;
	errand->crew.plan.notes = xt_log_notes(&errand->log);
	errand->crew.plan.recording = &errand->recording;
	if (kind->work(errand, &err))
		return xt_console_fail(console, &err);
	return errand->crew.has_failed ? XT_EXIT_FAILED : XT_EXIT_DONE;
}

static int run(const struct kind *kind, int argc, char **argv, struct xt_console *console)
{
	struct errand errand = { .reserve_bytes = XT_DEFAULT_RESERVE_BYTES,
				 .crew.plan.patience_ns = XT_DEFAULT_PATIENCE_NS };

	enum xt_parse_outcome outcome =
		xt_arguments_parse(&kind->syntax, argc, argv, &errand, console);
	int status = outcome == XT_PARSED ? run_errand(&errand, kind, console)
					  : xt_arguments_status(outcome);
	xt_crew_release(&errand.crew);
	xt_guests_close(errand.crew.plan.guests);
	xt_archive_release(&errand.recording);
	free(errand.guests);
	free(errand.words.list);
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
