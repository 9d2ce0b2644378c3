#include "dom0/session/pool/pool.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "dom0/session/pool/host_conn.h"
#include "dom0/session/ready_file.h"
#include "formats/base/clock.h"
#include "formats/base/io.h"
#include "formats/base/random.h"

#define PROGRESS_INTERVAL_NS (XT_NS_PER_S / 4)

struct pool {
	struct xt_pool_plan plan;
	struct xt_log *log;
	const struct xt_pool_options *options; /* NULL when it only pulls */
	struct xt_loop loop;
	struct xt_host_conn *conns;
	size_t count;
	size_t *absences; /* for each of the options' nodes, the hosts that lack it */
	bool has_failed;
};

static bool is_live(const struct pool *pool)
{
	return pool->options && pool->options->print;
}

/* The host may run another release, so only the tag and the quoted name are relied on. */
static bool count_absence(struct pool *pool, const char *text)
{
	if (!pool->options || !xt_message_has_tag(text, XT_ABSENT_TAG))
		return false;
	for (size_t i = 0; i < pool->options->nodes->names.count; i++) {
		char quoted[sizeof(struct xt_error)];

		snprintf(quoted, sizeof(quoted), "\"%s\"", pool->options->nodes->names.list[i]);
		if (strstr(text, quoted)) {
			pool->absences[i]++;
			return true;
		}
	}
	return false;
}

static void on_line(void *context, const struct xt_host_conn *conn, const char *line,
		    bool is_stdout)
{
	struct pool *pool = context;
	struct xt_buffer text = { 0 };

	if (is_stdout) {
		if (is_live(pool))
			pool->options->print(conn->host->name, line);
		return;
	}
	line = xt_message_text(line);
	if (count_absence(pool, line) && !pool->log->verbose)
		return;
	xt_buffer_printf(&text, "%s: %s", conn->host->name, line);
	pool->log->show(pool->log->context, xt_buffer_borrow_text(&text));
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

static void show_progress(void *context)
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
	const struct pool *pool = context;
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
	if (!is_live(pool))
		pool->log->show_progress(pool->log->context, xt_buffer_borrow_text(&line));
	xt_buffer_release(&line);
}

static void notify_all(struct pool *pool, void (*action)(struct xt_host_conn *conn))
{
	for (size_t i = 0; i < pool->count; i++)
		action(&pool->conns[i]);
}

static void on_snapshot(void *pool)
{
	notify_all(pool, xt_host_conn_snapshot);
}

/* A pull has nothing to finish, so its first signal abandons. */
static void on_stop(void *context)
{
	struct pool *pool = context;
	bool abandons = !pool->options || pool->loop.stop == XT_STOP_ABANDON;

	notify_all(pool, abandons ? xt_host_conn_abandon : xt_host_conn_stop);
}

/* Until no connection is at @stage or before it. */
static void work(struct pool *pool, enum xt_host_conn_stage stage, uint64_t end_ns)
{
	struct pollfd fds[XT_POOL_MANIFEST_MAX_HOSTS * XT_HOST_CONN_FDS];

	while (count_conns(pool, XT_HOST_CONN_DIALLING, stage) && xt_monotonic_ns() < end_ns) {
		uint64_t due_ns = end_ns;

		for (size_t i = 0; i < pool->count; i++) {
			xt_host_conn_watch(&pool->conns[i], &fds[i * XT_HOST_CONN_FDS]);
			due_ns = xt_min(due_ns, pool->conns[i].due_ns);
		}
		xt_loop_wait(&pool->loop, fds, pool->count * XT_HOST_CONN_FDS, due_ns);
		notify_all(pool, xt_host_conn_work);
		if (is_live(pool) && !pool->options->flush() && !pool->loop.stop)
			xt_loop_stop(&pool->loop);
	}
}

static int dial(struct pool *pool, struct xt_error *err)
{
	struct xt_pool_manifest *manifest = pool->plan.manifest;

	pool->conns = calloc(manifest->host_count, sizeof(*pool->conns));
	pool->absences = calloc(pool->options ? pool->options->nodes->names.count + 1 : 1,
				sizeof(*pool->absences));
	if (!pool->conns || !pool->absences)
		return XT_FAIL_MEMORY(err);
	pool->loop = (struct xt_loop){ pool, on_stop, on_snapshot, .on_tick = show_progress,
				       .tick_ns = PROGRESS_INTERVAL_NS };
	if (xt_loop_open(&pool->loop, err))
		return -EIO;
	xt_allow_many_files();
	pool->plan.notes = xt_log_notes(pool->log);
	pool->plan.callback = on_line;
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

static int create_dir(struct pool *pool, struct xt_error *err)
{
	const struct xt_pool_options *options = pool->options;
	struct xt_pool_manifest *manifest = pool->plan.manifest;

	snprintf(manifest->output, sizeof(manifest->output), "%s",
		 options->nodes->names.count	     ? "recording"
		 : options->session->output.compress ? "xen.trace.zst"
						     : "xen.trace");
	for (size_t i = 0; i <= manifest->host_count; i++) {
		snprintf(i ? manifest->hosts[i - 1].store : manifest->id, XT_POOL_MANIFEST_ID_BYTES,
			 "%016" PRIx64, xt_random_word());
	}
	/* Only an empty one can be removed. */
	rmdir(pool->plan.path);
	if (mkdir(pool->plan.path, 0700))
		return XT_FAIL_ERRNO(err, errno == EEXIST ? "exists" : "cannot-open",
				     "--host needs a new folder, and cannot make %s",
				     pool->plan.path);
	return enter_dir(pool, err);
}

static void confirm_start(struct pool *pool, struct xt_ready_file *ready_file)
{
	const struct xt_pool_options *options = pool->options;
	size_t started = 0;
	struct xt_error err;

	for (size_t i = 0; i < pool->count; i++)
		started += pool->conns[i].has_started;
	if (!started || pool->loop.stop)
		return;
	for (size_t i = 0; i < options->nodes->names.count; i++) {
		if (pool->absences[i] < pool->count)
			continue;
		xt_note(&pool->plan.notes, "no-such-domain",
			"no host has a node \"%s\"; going on without it",
			options->nodes->names.list[i]);
		pool->has_failed |= !options->nodes->is_best_effort;
	}
	xt_note(&pool->plan.notes, "hosts-started", "%zu of %zu hosts have started", started,
		pool->count);
	if (xt_ready_file_publish(ready_file, &err)) {
		xt_log_error(pool->log, &err);
		pool->has_failed = true;
	}
}

static void record(struct pool *pool)
{
	const struct xt_session_options *session = pool->options->session;
	struct xt_ready_file ready_file = { session->ready_path };

	work(pool, XT_HOST_CONN_SOUNDING, UINT64_MAX);
	notify_all(pool, xt_host_conn_start);
	work(pool, XT_HOST_CONN_STARTING, UINT64_MAX);
	confirm_start(pool, &ready_file);

	/* -T is kept here, so that all of it is common to the hosts. */
	work(pool, XT_HOST_CONN_RECORDING, xt_loop_end_ns(session->duration_ns));
	xt_ready_file_withdraw(&ready_file);
	notify_all(pool, xt_host_conn_stop);
}

static void sum_up(struct pool *pool)
{
	const struct xt_pool_manifest *manifest = pool->plan.manifest;
	size_t counts[XT_POOL_MANIFEST_COPIED + 1] = { 0 };

	for (size_t i = 0; i < manifest->host_count; i++)
		counts[manifest->hosts[i].state]++;
	for (size_t i = 0; i < pool->count; i++)
		pool->has_failed |= pool->conns[i].has_failed;
	if (pool->options && counts[XT_POOL_MANIFEST_FAILED] == manifest->host_count) {
		unlinkat(pool->plan.dir, XT_POOL_MANIFEST_FILE, 0);
		rmdir(pool->plan.path);
		return;
	}
	xt_log_log(pool->log, XTL_NOTICE, "%s has the parts of %zu of %zu hosts", pool->plan.path,
		   counts[XT_POOL_MANIFEST_COPIED], manifest->host_count);
}

static bool conclude(struct pool *pool, int result, const struct xt_error *err)
{
	work(pool, XT_HOST_CONN_REMOVING, UINT64_MAX);
	pool->log->show_progress(pool->log->context, NULL);
	if (result == 0)
		sum_up(pool);
	free(pool->conns);
	free(pool->absences);
	xt_loop_close(&pool->loop);
	xt_close(&pool->plan.dir);
	if (result)
		xt_log_error(pool->log, err);
	return !result && !pool->has_failed;
}

bool xt_pool_record(struct xt_pool_options *options, struct xt_log *log)
{
	const struct xt_session_options *session = options->session;
	struct pool pool = { { &options->manifest, session->path, -1, options->words,
			       options->timeout_ns, session->output.reserve_bytes,
			       xt_host_conn_find_epoch(), session->pages },
			     log,
			     options };
	struct xt_error err;

	int result = create_dir(&pool, &err) ?: dial(&pool, &err);
	if (result == 0)
		record(&pool);
	return conclude(&pool, result, &err);
}

bool xt_pool_pull(const char *path, uint64_t timeout_ns, uint64_t reserve_bytes, struct xt_log *log)
{
	struct xt_pool_manifest manifest = { 0 };
	struct pool pool = { { &manifest, path, -1, .timeout_ns = timeout_ns,
			       .reserve_bytes = reserve_bytes },
			     log };
	struct xt_error err;

	int result = enter_dir(&pool, &err) ?: xt_pool_manifest_load(&manifest, path, &err);
	bool has_succeeded = conclude(&pool, result ?: dial(&pool, &err), &err);
	xt_pool_manifest_release(&manifest);
	return has_succeeded;
}
