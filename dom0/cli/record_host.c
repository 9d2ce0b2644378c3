/* `xentrail record`: a plain capture, a session that needs a host session, or one on other hosts.
 */
#include <stdio.h>

#include "dom0/cli/commands.h"
#include "dom0/cli/host_session.h"
#include "dom0/cli/pool.h"

enum {
	KEY_HOST = 3 * XT_KEY_LONG_ONLY,
	KEY_HOST_TIMEOUT,
	MAX_OPTIONS = 64,
};

struct request {
	struct xt_host_options options;
	struct xt_pool_options pool;
	struct xt_option table[MAX_OPTIONS];
};

static const struct xt_option pool_options[] = {
	{ KEY_HOST, "host", "HOST,...", "record on these hosts through ssh, into a folder", false },
	{ KEY_HOST_TIMEOUT, "host-timeout", "TIME", "how long a host may be silent (30s)", false },
	{ 0 },
};

static int add_hosts(struct xt_pool_manifest *manifest, const char *list, struct xt_error *err)
{
	while (list) {
		size_t len = 0;
		const char *at = xt_list_take(&list, &len);

		if (xt_pool_manifest_add(manifest, at, len, err))
			return -EINVAL;
	}
	return 0;
}

/* Files are read and written here, and the time is kept here. The probes are passed on later. */
static bool is_for_hosts(const struct xt_option *option)
{
	static const char *const kept[] = { "ready-file", "probe-file", "probe", "time-interval",
					    "force" };

	for (size_t i = 0; i < XT_COUNT(kept); i++) {
		if (strcmp(option->name, kept[i]) == 0)
			return false;
	}
	return true;
}

static int apply(void *context, int key, const char *value, struct xt_error *err)
{
	struct request *request = context;

	if (key == KEY_HOST)
		return add_hosts(&request->pool.manifest, value, err);
	if (key == KEY_HOST_TIMEOUT)
		return xt_parse_timeout(value, &request->pool.timeout_ns, err);
	for (const struct xt_option *option = request->table; option->name; option++) {
		if (option->key == key && is_for_hosts(option))
			xt_words_add(&request->pool.words, "--%s%s%s", option->name,
				     option->value ? "=" : "", option->value ? value : "");
	}
	return xt_host_syntax().apply(&request->options, key, value, err);
}

static struct xt_syntax make_syntax(struct request *request)
{
	struct xt_syntax syntax = xt_host_syntax();
	const struct xt_option *lists[] = { syntax.options, syntax.shared_options };
	size_t count = 0;

	for (size_t i = 0; i < XT_COUNT(lists); i++) {
		for (const struct xt_option *option = lists[i];
		     option->name && count + 1 < MAX_OPTIONS; option++)
			request->table[count++] = *option;
	}
	syntax.options = request->table;
	syntax.shared_options = pool_options;
	syntax.apply = apply;
	return syntax;
}

/* Before the options are settled, which adds the probes of --sockets and --threads. */
static int settle_pool(struct request *request, struct xt_error *err)
{
	const struct xt_host_options *options = &request->options;
	const char *path = options->record.session.path;
	struct xt_pool_options *pool = &request->pool;

	if (!pool->manifest.host_count)
		return pool->timeout_ns
			       ? XT_FAIL(err, EINVAL, "usage", "--host-timeout needs --host")
			       : 0;
	if (!path || strcmp(path, "-") == 0)
		return XT_FAIL(err, EINVAL, "usage",
			       "with --host the output is a folder; name a new one");
	pool->timeout_ns = pool->timeout_ns ?: XT_DEFAULT_HOST_TIMEOUT_NS;
	for (size_t i = 0; i < options->probe_count; i++)
		xt_words_add(&pool->words, "--probe=%s", options->probes[i].text);
	if (options->node_count || options->probe_count)
		xt_words_add(&pool->words, "--skip-absent");
	return pool->words.oom ? XT_FAIL_MEMORY(err) : 0;
}

static int run(struct request *request, const struct xt_syntax *syntax, struct xt_console *console)
{
	struct xt_host_options *options = &request->options;
	struct xt_notes notes = xt_console_notes(console);
	struct xt_error err;

	if (options->record.wants_version) {
		puts("xentrail " XT_VERSION);
		return XT_EXIT_DONE;
	}
	if (settle_pool(request, &err) || xt_host_options_settle(options, &notes, &err))
		return xt_arguments_refuse(syntax, &err, console);
	if (request->pool.manifest.host_count)
		return xt_pool_record(&request->pool, options, console);
	if (options->node_count || options->is_live || xt_host_options_have_triggers(options))
		return xt_conduct(options, console);
	return xt_record_capture(&options->record, console);
}

int xt_command_record(int argc, char **argv, struct xt_console *console)
{
	struct request request = { xt_host_defaults() };
	struct xt_syntax syntax = make_syntax(&request);

	enum xt_parse_outcome outcome = xt_arguments_parse(&syntax, argc, argv, &request, console);
	int status = outcome == XT_PARSED ? run(&request, &syntax, console)
					  : xt_arguments_status(outcome);
	xt_host_options_release(&request.options);
	xt_pool_manifest_release(&request.pool.manifest);
	xt_words_release(&request.pool.words);
	return status;
}
