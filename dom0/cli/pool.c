#include "dom0/cli/pool.h"

#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/random.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <unistd.h>

#include "dom0/cli/arguments.h"
#include "dom0/cli/commands.h"
#include "dom0/cli/node_select.h"
#include "dom0/render/table.h"
#include "dom0/session/pool/host_conn.h"
#include "dom0/session/pool/remote_helper.h"
#include "dom0/session/process.h"
#include "formats/base/clock.h"
#include "formats/base/io.h"

#define OWN_PREFIX "xentrail: "
#define PROGRESS_EVERY_NS (XT_NS_PER_S / 4)

struct pool {
	struct xt_pool_plan plan;
	struct xt_console *console;
	const struct xt_host_options *options; /* NULL when it only pulls */
	struct xt_host_conn *conns;
	size_t count;
	size_t *absences; /* for each of the options' nodes, the hosts that lack it */
	int signals;
	unsigned int stop_signals;
	uint64_t progress_due_ns;
	bool has_failed;
};

/* The host may run another release, so only the tag and the quoted name are relied on. */
static bool count_absence(struct pool *pool, const char *text)
{
	const char *tag = strrchr(text, '[');

	if (!pool->options || !tag || strcmp(tag, "[" XT_ABSENT_TAG "]") != 0)
		return false;
	for (size_t i = 0; i < pool->options->node_count; i++) {
		char quoted[sizeof(struct xt_error)];

		snprintf(quoted, sizeof(quoted), "\"%s\"", pool->options->nodes[i]);
		if (strstr(text, quoted)) {
			pool->absences[i]++;
			return true;
		}
	}
	return false;
}

static void callback(void *context, const struct xt_host_conn *conn, const char *line,
		     bool is_stdout)
{
	struct pool *pool = context;
	struct xt_buffer text = { 0 };

	if (is_stdout) {
		if (pool->options->as_json)
			xt_print_line("%s", line);
		else
			xt_print_line("%s  %s", conn->host->name, line);
		return;
	}
	line += strncmp(line, OWN_PREFIX, strlen(OWN_PREFIX)) == 0 ? strlen(OWN_PREFIX) : 0;
	if (count_absence(pool, line) && !pool->options->record.verbose)
		return;
	xt_buffer_printf(&text, "%s: %s", conn->host->name, line);
	xt_console_log(pool->console, xt_buffer_borrow_text(&text));
	xt_buffer_release(&text);
}

static size_t count_conns(const struct pool *pool, enum xt_host_conn_stage first,
			  enum xt_host_conn_stage last)
{
	size_t count = 0;

	for (size_t i = 0; i < pool->count; i++)
		count += pool->conns[i].stage >= first && pool->conns[i].stage <= last;
	return count;
}

static void show_progress(struct pool *pool)
{
	static const struct {
		enum xt_host_conn_stage first;
		enum xt_host_conn_stage last;
		const char *word;
	} phases[] = {
		{ XT_HOST_CONN_DIALLING, XT_HOST_CONN_STARTING, "starting" },
		{ XT_HOST_CONN_RECORDING, XT_HOST_CONN_RECORDING, "recording" },
		{ XT_HOST_CONN_SOUNDING_AGAIN, XT_HOST_CONN_REMOVING, "copying" },
		{ XT_HOST_CONN_OVER, XT_HOST_CONN_OVER, "done" },
	};
	struct xt_buffer line = { 0 };
	uint64_t done_bytes = 0;
	uint64_t all_bytes = 0;

	for (size_t i = 0; i < XT_COUNT(phases); i++) {
		size_t count = count_conns(pool, phases[i].first, phases[i].last);

		if (count)
			xt_buffer_printf(&line, "%s%zu %s", line.len ? ", " : "hosts: ", count,
					 phases[i].word);
	}
	for (size_t i = 0; i < pool->count; i++) {
		done_bytes += pool->conns[i].copy.done_bytes;
		all_bytes += pool->conns[i].copy.all_bytes;
	}
	if (all_bytes)
		xt_buffer_printf(&line, "; %s of %s copied", xt_format_size(done_bytes).text,
				 xt_format_size(all_bytes).text);
	if (!pool->options || !pool->options->is_live)
		xt_console_show_live(pool->console, xt_buffer_borrow_text(&line));
	xt_buffer_release(&line);
	pool->progress_due_ns = xt_monotonic_ns() + PROGRESS_EVERY_NS;
}

static void notify_all(struct pool *pool, void (*order)(struct xt_host_conn *conn))
{
	for (size_t i = 0; i < pool->count; i++)
		order(&pool->conns[i]);
}

static void read_signals(struct pool *pool)
{
	struct signalfd_siginfo signal;

	while (read(pool->signals, &signal, sizeof(signal)) == sizeof(signal)) {
		if (signal.ssi_signo == SIGUSR1)
			notify_all(pool, xt_host_conn_snapshot);
		else
			notify_all(pool,
				   pool->stop_signals++ ? xt_host_conn_abandon : xt_host_conn_stop);
	}
}

/* Until no connection is at @stage or before it. */
static void work(struct pool *pool, enum xt_host_conn_stage stage, uint64_t end_ns)
{
	struct pollfd fds[1 + XT_POOL_MANIFEST_MAX_HOSTS * XT_HOST_CONN_FDS] = { { pool->signals,
										   POLLIN, 0 } };

	while (count_conns(pool, XT_HOST_CONN_DIALLING, stage) && xt_monotonic_ns() < end_ns) {
		uint64_t due_ns = xt_min(end_ns, pool->progress_due_ns);

		for (size_t i = 0; i < pool->count; i++) {
			xt_host_conn_watch(&pool->conns[i], &fds[1 + i * XT_HOST_CONN_FDS]);
			due_ns = xt_min(due_ns, pool->conns[i].due_ns);
		}
		poll(fds, 1 + pool->count * XT_HOST_CONN_FDS, xt_poll_timeout_ms(due_ns));
		notify_all(pool, xt_host_conn_work);
		if (fds[0].revents)
			read_signals(pool);
		/* The reader of --live has gone. */
		if (fflush(stdout) && !pool->stop_signals++)
			notify_all(pool, xt_host_conn_stop);
		if (xt_monotonic_ns() >= pool->progress_due_ns)
			show_progress(pool);
	}
}

static int dial(struct pool *pool, struct xt_error *err)
{
	struct xt_pool_manifest *manifest = pool->plan.manifest;

	pool->conns = calloc(manifest->host_count, sizeof(*pool->conns));
	pool->absences =
		calloc(pool->options ? pool->options->node_count + 1 : 1, sizeof(*pool->absences));
	if (!pool->conns || !pool->absences)
		return XT_FAIL_MEMORY(err);
	pool->signals = xt_take_signals(SIGALRM, err);
	if (pool->signals < 0)
		return -EIO;
	xt_allow_many_files();
	pool->plan.notes = xt_console_notes(pool->console);
	pool->plan.callback = callback;
	pool->plan.context = pool;
	for (size_t i = 0; i < manifest->host_count; i++) {
		if (pool->options || manifest->hosts[i].state == XT_POOL_MANIFEST_PENDING)
			xt_host_conn_begin(&pool->conns[pool->count++], &pool->plan,
					   &manifest->hosts[i]);
	}
	return 0;
}

static int enter_dir(struct pool *pool, struct xt_error *err)
{
	const char *path = pool->plan.path;

	pool->plan.dir = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (pool->plan.dir < 0)
		return XT_FAIL_ERRNO(err, "cannot-open", "cannot open %s", path);
	if (flock(pool->plan.dir, LOCK_EX | LOCK_NB) && errno == EWOULDBLOCK)
		return XT_FAIL(err, EBUSY, "busy",
			       "another xentrail is writing %s; wait for it to end", path);
	return 0;
}

static int draw_id(char id[XT_POOL_MANIFEST_ID_BYTES], struct xt_error *err)
{
	uint64_t number = 0;

	if (getrandom(&number, sizeof(number), 0) != sizeof(number))
		return XT_FAIL_ERRNO(err, "no-random", "cannot draw a random number");
	snprintf(id, XT_POOL_MANIFEST_ID_BYTES, "%016" PRIx64, number);
	return 0;
}

static int create_dir(struct pool *pool, struct xt_error *err)
{
	const struct xt_host_options *options = pool->options;
	struct xt_pool_manifest *manifest = pool->plan.manifest;

	snprintf(manifest->output, sizeof(manifest->output), "%s",
		 options->node_count			   ? "recording"
		 : options->record.session.output.compress ? "xen.trace.zst"
							   : "xen.trace");
	for (size_t i = 0; i <= manifest->host_count; i++) {
		if (draw_id(i ? manifest->hosts[i - 1].store : manifest->id, err))
			return -EIO;
	}
	/* Only an empty one can be removed. */
	rmdir(pool->plan.path);
	if (mkdir(pool->plan.path, 0700))
		return XT_FAIL_ERRNO(err, errno == EEXIST ? "exists" : "cannot-open",
				     "--host needs a new folder, and cannot make %s",
				     pool->plan.path);
	return enter_dir(pool, err);
}

static void confirm_start(struct pool *pool, int *ready_fd)
{
	const struct xt_host_options *options = pool->options;
	size_t started = 0;
	struct xt_error err;

	for (size_t i = 0; i < pool->count; i++)
		started += pool->conns[i].has_started;
	if (!started || pool->stop_signals)
		return;
	for (size_t i = 0; i < options->node_count; i++) {
		if (pool->absences[i] < pool->count)
			continue;
		xt_note(&pool->plan.notes, "no-such-domain",
			"no host has a node \"%s\"; going on without it", options->nodes[i]);
		pool->has_failed |= !options->is_best_effort;
	}
	xt_note(&pool->plan.notes, "hosts-started", "%zu of %zu hosts have started", started,
		pool->count);
	if (xt_ready_file_write(options->record.session.ready_path, ready_fd, &err))
		pool->has_failed = xt_console_fail(pool->console, &err);
	xt_ready_file_confirm(*ready_fd);
}

static void record(struct pool *pool)
{
	const struct xt_session_options *session = &pool->options->record.session;
	int ready_fd = -1;

	work(pool, XT_HOST_CONN_SOUNDING, UINT64_MAX);
	notify_all(pool, xt_host_conn_start);
	work(pool, XT_HOST_CONN_STARTING, UINT64_MAX);
	confirm_start(pool, &ready_fd);

	/* -T is kept here, so that all of it is common to the hosts. */
	uint64_t now_ns = xt_monotonic_ns();
	work(pool, XT_HOST_CONN_RECORDING,
	     now_ns + xt_min(session->duration_ns ?: UINT64_MAX, UINT64_MAX - now_ns));
	xt_ready_file_withdraw(session->ready_path, &ready_fd);
	notify_all(pool, xt_host_conn_stop);
}

static void sum_up(struct pool *pool)
{
	const struct xt_pool_manifest *manifest = pool->plan.manifest;
	size_t counts[XT_POOL_MANIFEST_COPIED + 1] = { 0 };
	struct xt_buffer line = { 0 };

	for (size_t i = 0; i < manifest->host_count; i++)
		counts[manifest->hosts[i].state]++;
	for (size_t i = 0; i < pool->count; i++)
		pool->has_failed |= pool->conns[i].has_failed;
	if (pool->options && counts[XT_POOL_MANIFEST_FAILED] == manifest->host_count) {
		unlinkat(pool->plan.dir, XT_POOL_MANIFEST_FILE, 0);
		rmdir(pool->plan.path);
		return;
	}
	xt_buffer_printf(&line, "%s has the parts of %zu of %zu hosts", pool->plan.path,
			 counts[XT_POOL_MANIFEST_COPIED], manifest->host_count);
	xt_console_log(pool->console, xt_buffer_borrow_text(&line));
	xt_buffer_release(&line);
}

static int conclude(struct pool *pool, int result, const struct xt_error *err)
{
	work(pool, XT_HOST_CONN_REMOVING, UINT64_MAX);
	xt_console_show_live(pool->console, NULL);
	if (result == 0)
		sum_up(pool);
	free(pool->conns);
	free(pool->absences);
	xt_close(&pool->signals);
	xt_close(&pool->plan.dir);
	if (result)
		return xt_console_fail(pool->console, err);
	return pool->has_failed ? XT_EXIT_FAILED : XT_EXIT_DONE;
}

int xt_pool_record(struct xt_pool_options *own, const struct xt_host_options *options,
		   struct xt_console *console)
{
	const struct xt_session_options *session = &options->record.session;
	struct pool pool = { { &own->manifest, session->path, -1, own->words, own->timeout_ns,
			       session->output.reserve_bytes, xt_host_conn_find_epoch() },
			     console,
			     options,
			     .signals = -1 };
	struct xt_error err;

	int result = create_dir(&pool, &err) ?: dial(&pool, &err);
	if (result == 0)
		record(&pool);
	return conclude(&pool, result, &err);
}

int xt_pool_pull(const char *path, uint64_t timeout_ns, uint64_t reserve_bytes,
		 struct xt_console *console)
{
	struct xt_pool_manifest manifest = { 0 };
	struct pool pool = { { &manifest, path, -1, .timeout_ns = timeout_ns,
			       .reserve_bytes = reserve_bytes },
			     console,
			     .signals = -1,
			     .stop_signals = 1 };
	struct xt_error err;

	int result = enter_dir(&pool, &err) ?: xt_pool_manifest_load(&manifest, path, &err) ?: dial(&pool, &err);
	int status = conclude(&pool, result, &err);
	xt_pool_manifest_release(&manifest);
	return status;
}

static int refuse_helper(void *context, int key, const char *value, struct xt_error *err)
{
	(void)context;
	(void)key;
	(void)value;
	return XT_FAIL(err, EINVAL, "usage",
		       "`envoy` is only for `record --host` to run through ssh");
}

int xt_command_helper(int argc, char **argv, struct xt_console *console)
{
	static const struct xt_option no_options[] = { { 0 } };
	static const struct xt_syntax syntax = {
		.command = "xentrail envoy",
		.operands = "",
		.about =
			"Serve `xentrail record --host`, which runs this on each host through ssh. Given no\n"
			"input, it prints the version of its protocol and ends.",
		.examples = "xentrail envoy </dev/null",
		.manual = "xentrail-nodes(1)",
		.options = no_options,
		.apply = refuse_helper,
	};
	struct xt_error err;

	enum xt_parse_outcome outcome = xt_arguments_parse(&syntax, argc, argv, NULL, console);
	if (outcome != XT_PARSED)
		return xt_arguments_status(outcome);
	if (isatty(STDIN_FILENO)) {
		refuse_helper(NULL, 0, NULL, &err);
		return xt_arguments_refuse(&syntax, &err, console);
	}
	return xt_remote_helper_serve(&err) ? xt_console_fail(console, &err) : XT_EXIT_DONE;
}
