#include "dom0/session/pool/host_conn.h"

#include <assert.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "formats/base/clock.h"
#include "formats/base/io.h"
#include "formats/base/spawn.h"

#define PING_EVERY_NS XT_NS_PER_S
#define REDIAL_AFTER_NS (XT_NS_PER_S / 2)

enum {
	/* The quickest of them is kept. */
	PINGS_OF_SOUNDING = 32,
	/* This many in a row, with no bytes gained, end the connection. */
	MAX_REDIALS = 3,
	/* Fewer and longer reads, when copying. */
	PIPE_BYTES = 1024 * 1024,
};

/* NTP neither steps nor slews this clock. */
static uint64_t read_raw_clock(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC_RAW, &now);
	return xt_timespec_to_ns(now);
}

uint64_t xt_host_conn_find_epoch(void)
{
	struct timespec now;

	clock_gettime(CLOCK_REALTIME, &now);
	return xt_timespec_to_ns(now) - read_raw_clock();
}

static void notify(struct xt_host_conn *conn, const struct xt_error *fault, const char *consequence)
{
	xt_note(&conn->plan->notes, fault->tag, "%s: %s%s", conn->host->name, fault->text,
		consequence);
}

static void save_manifest(struct xt_host_conn *conn)
{
	struct xt_error err;

	if (xt_pool_manifest_save(conn->plan->manifest, conn->plan->dir) == 0)
		return;
	xt_error_set_errno(&err, "write-failed", "cannot write %s/" XT_POOL_MANIFEST_FILE,
			   conn->plan->path);
	notify(conn, &err, "");
	conn->has_failed = true;
}

static void hang_up(struct xt_host_conn *conn)
{
	xt_line_reader_close(&conn->ssh_stderr);
	xt_ssh_channel_close(&conn->channel);
	if (conn->ssh > 0) {
		/* Not SIGKILL, since it may have the terminal's echo to restore. */
		kill(conn->ssh, SIGTERM);
		kill(conn->ssh, SIGCONT);
		waitpid(conn->ssh, NULL, 0);
	}
	conn->ssh = 0;
	xt_copy_release(&conn->copy);
}

static void end(struct xt_host_conn *conn)
{
	hang_up(conn);
	conn->stage = XT_HOST_CONN_OVER;
	conn->due_ns = UINT64_MAX;
	save_manifest(conn);
}

/* For a fault that leaves its part incomplete for good. */
static void record_fault(struct xt_host_conn *conn, const struct xt_error *fault)
{
	notify(conn, fault, "");
	conn->host->fault = *fault;
	conn->has_failed = true;
}

static void give_up(struct xt_host_conn *conn, const struct xt_error *why)
{
	char advice[sizeof(why->text)];

	xt_line_reader_close(&conn->ssh_stderr);
	if (strcmp(why->tag, "no-store") == 0)
		conn->host->state = XT_POOL_MANIFEST_FAILED;
	snprintf(advice, sizeof(advice), "; its part stays there for `xentrail pull %s`",
		 conn->plan->path);
	if (conn->host->state == XT_POOL_MANIFEST_PENDING)
		notify(conn, why, advice);
	else if (conn->stage == XT_HOST_CONN_REMOVING)
		notify(conn, why, "; its part may be left there");
	else
		record_fault(conn, why);
	conn->has_failed |= conn->stage != XT_HOST_CONN_REMOVING;
	end(conn);
}

static void lose_channel(struct xt_host_conn *conn, const struct xt_error *why)
{
	if (conn->copy.done_bytes > conn->max_done_bytes) {
		conn->max_done_bytes = conn->copy.done_bytes;
		conn->redials = 0;
	}
	if (conn->host->state != XT_POOL_MANIFEST_PENDING || conn->redials++ == MAX_REDIALS) {
		give_up(conn, why);
		return;
	}
	hang_up(conn);
	if (conn->stage <= XT_HOST_CONN_RECORDING) {
		struct xt_error cut;

		xt_error_set(&cut, why->tag, "%s, which ends its capture", why->text);
		record_fault(conn, &cut);
	} else {
		notify(conn, why, "; trying again");
	}
	conn->stage = XT_HOST_CONN_PAUSING;
	conn->due_ns = xt_monotonic_ns() + conn->redials * REDIAL_AFTER_NS;
}

/* The system's ssh, with the user's keys and configuration. The manifest has checked @host. */
static pid_t spawn_ssh(const char *host, int in, int out, int errors)
{
	const struct xt_spawn how = {
		.death_signal = SIGTERM,
		.placed = XT_FDS(in, out, errors),
		/*
		 * It stays on our terminal, to ask for a password, but Ctrl-C is only for us.
		 * Ignoring it is not enough, since the client of a ControlMaster sets handlers. Nor
		 * is blocking it, since a shell on the way to a ProxyCommand may clear the mask.
		 */
		.ignored = XT_SIGNAL(SIGINT) | XT_SIGNAL(SIGQUIT) | XT_SIGNAL(SIGHUP),
	};

	return xt_spawn(&how, "ssh",
			(const char *[]){ "ssh", "-T", "--", host, "xentrail", "envoy", NULL });
}

static void dial(struct xt_host_conn *conn)
{
	int to[2] = { -1, -1 };
	int from[2] = { -1, -1 };
	int errors = xt_line_reader_open(&conn->ssh_stderr);
	struct xt_error err;

	conn->stage = conn->host->state == XT_POOL_MANIFEST_PENDING ? XT_HOST_CONN_REDIALLING
								    : XT_HOST_CONN_DIALLING;
	conn->pinged_ns = 0;
	conn->due_ns = xt_monotonic_ns() + conn->plan->timeout_ns;
	conn->ssh = errors < 0 || pipe2(to, O_CLOEXEC) || pipe2(from, O_CLOEXEC)
			    ? -1
			    : spawn_ssh(conn->host->name, to[0], from[1], errors);
	if (conn->ssh < 0)
		xt_error_set_errno(&err,
				   errno == ENOENT || errno == EACCES ? "no-host" : "cannot-start",
				   "cannot start ssh");
	xt_close(&to[0]);
	xt_close(&from[1]);
	xt_close(&errors);
	fcntl(from[0], F_SETPIPE_SZ, PIPE_BYTES);
	xt_ssh_channel_open(&conn->channel, from[0], to[1]);
	if (conn->ssh < 0)
		give_up(conn, &err);
}

static bool is_dialling(const struct xt_host_conn *conn)
{
	return conn->stage == XT_HOST_CONN_DIALLING || conn->stage == XT_HOST_CONN_REDIALLING;
}

static void ping(struct xt_host_conn *conn)
{
	struct xt_kv item = { 0 };

	if (conn->pinged_ns)
		return;
	/* A host may have to trace to tell its time, and the first trace sizes its rings. */
	xt_kv_add_number(&item, "pages", conn->plan->pages);
	conn->due_ns = xt_monotonic_ns() + conn->plan->timeout_ns;
	conn->pinged_ns = read_raw_clock();
	xt_ssh_channel_send(&conn->channel, "ping", &item);
}

static void begin_sounding(struct xt_host_conn *conn, enum xt_host_conn_stage stage)
{
	conn->stage = stage;
	conn->pongs_wanted = PINGS_OF_SOUNDING;
	conn->best.bound_ns = UINT64_MAX;
	ping(conn);
}

static void ask_for_list(struct xt_host_conn *conn)
{
	struct xt_kv request = { 0 };

	conn->stage = XT_HOST_CONN_LISTING;
	xt_kv_add_text(&request, "store", conn->host->store);
	xt_ssh_channel_send(&conn->channel, "list", &request);
	ping(conn);
}

static int take_pong(struct xt_host_conn *conn, const struct xt_ssh_message *message,
		     struct xt_error *err)
{
	uint64_t half_ns = (read_raw_clock() - conn->pinged_ns) / 2 + 1;
	uint64_t offset_bound_ns = xt_min(xt_kv_number(&message->item, "bound_ns"), UINT32_MAX);
	struct xt_sounding sounding = { 0, conn->plan->epoch_ns + conn->pinged_ns + half_ns,
					half_ns + offset_bound_ns };

	if (!conn->pinged_ns || !xt_kv_get_number(&message->item, "tsc", &sounding.tsc))
		return XT_FAIL(err, EBADMSG, "protocol", "it tells a time that was not asked for");
	conn->host->has_offset |= offset_bound_ns != 0;
	conn->pinged_ns = 0;
	conn->due_ns = xt_monotonic_ns() + xt_min(PING_EVERY_NS, conn->plan->timeout_ns);
	if (conn->stage == XT_HOST_CONN_RECORDING && sounding.tsc)
		xt_pool_manifest_add_sounding(conn->host, sounding);
	if (conn->stage != XT_HOST_CONN_SOUNDING && conn->stage != XT_HOST_CONN_SOUNDING_AGAIN)
		return 0;
	if (sounding.bound_ns < conn->best.bound_ns)
		conn->best = sounding;
	if (--conn->pongs_wanted) {
		ping(conn);
		return 0;
	}
	if (conn->best.tsc)
		xt_pool_manifest_add_sounding(conn->host, conn->best);
	if (conn->stage == XT_HOST_CONN_SOUNDING) {
		conn->stage = XT_HOST_CONN_READY;
		return 0;
	}
	save_manifest(conn);
	ask_for_list(conn);
	return 0;
}

static void take_output(struct xt_host_conn *conn, const struct xt_ssh_message *message)
{
	struct xt_buffer line = { 0 };

	xt_buffer_add(&line, message->data.data, message->data.len);
	conn->plan->callback(conn->plan->context, conn, xt_buffer_borrow_text(&line),
			     xt_kv_is(&message->item, "printed"));
	xt_buffer_release(&line);
}

static void leave(struct xt_host_conn *conn, enum xt_pool_manifest_state state)
{
	conn->host->state = state;
	if (!conn->may_remove) {
		end(conn);
		return;
	}
	save_manifest(conn);
	conn->stage = XT_HOST_CONN_REMOVING;
	xt_ssh_channel_send(&conn->channel, "remove", NULL);
}

static int go_on_copying(struct xt_host_conn *conn, struct xt_error *err)
{
	if (xt_copy_go_on(&conn->copy, &conn->channel, conn->plan->reserve_bytes, err))
		return -EIO;
	if (conn->copy.awaited_bytes)
		return 0;
	if (xt_copy_finish(&conn->copy, conn->plan->dir, conn->host->name, err))
		return -EIO;
	leave(conn, XT_POOL_MANIFEST_COPIED);
	return 0;
}

static int take_list(struct xt_host_conn *conn, const struct xt_ssh_message *message,
		     struct xt_error *err)
{
	uint64_t status = 0;
	bool is_sound = xt_kv_get_number(&message->item, "status", &status) && !status;

	if (!conn->copy.all_bytes) {
		xt_error_set(err, "host-failed", "it recorded nothing");
		record_fault(conn, err);
		conn->may_remove = true;
		leave(conn, XT_POOL_MANIFEST_FAILED);
		return 0;
	}
	/* Its nodes may have more, which only a `pull` on the host can add. */
	if (!is_sound) {
		xt_error_set(err, "host-failed",
			     "its capture ended badly, so it stays in %.300s too",
			     xt_kv_borrow_text(&message->item, "folder") ?: "its store");
		record_fault(conn, err);
	}
	conn->may_remove = is_sound;
	conn->stage = XT_HOST_CONN_COPYING;
	return xt_copy_begin(&conn->copy, conn->plan->dir, conn->host->name, err)
		       ?: go_on_copying(conn, err);
}

static int take_failure(struct xt_host_conn *conn, const struct xt_ssh_message *message,
			struct xt_error *err)
{
	if (conn->stage == XT_HOST_CONN_STARTING)
		conn->host->state = XT_POOL_MANIFEST_FAILED;
	return XT_FAIL(err, EIO, xt_kv_borrow_text(&message->item, "tag") ?: "protocol", "%s",
		       xt_kv_borrow_text(&message->item, "text") ?: "it failed");
}

static int take_message(struct xt_host_conn *conn, const struct xt_ssh_message *message,
			struct xt_error *err)
{
	const struct xt_kv *item = &message->item;
	enum xt_host_conn_stage stage = conn->stage;
	bool is_capturing = stage == XT_HOST_CONN_STARTING || stage == XT_HOST_CONN_RECORDING;

	assert(!is_dialling(conn) && stage != XT_HOST_CONN_OVER);
	if (stage == XT_HOST_CONN_COPYING && xt_kv_is(item, "data"))
		return xt_copy_take(&conn->copy, message->data, err) ?: go_on_copying(conn, err);
	if (stage == XT_HOST_CONN_LISTING && xt_kv_is(item, "file"))
		return xt_copy_expect(&conn->copy, item, err);
	if (stage == XT_HOST_CONN_LISTING && xt_kv_is(item, "listed"))
		return take_list(conn, message, err);
	if (xt_kv_is(item, "pong"))
		return take_pong(conn, message, err);
	if (xt_kv_is(item, "failed"))
		return take_failure(conn, message, err);

	if (is_capturing && (xt_kv_is(item, "said") || xt_kv_is(item, "printed"))) {
		take_output(conn, message);
	} else if (stage == XT_HOST_CONN_STARTING && xt_kv_is(item, "started")) {
		conn->stage = XT_HOST_CONN_RECORDING;
		conn->has_started = true;
	} else if (is_capturing && xt_kv_is(item, "ended")) {
		begin_sounding(conn, XT_HOST_CONN_SOUNDING_AGAIN);
	} else if (stage == XT_HOST_CONN_REMOVING && xt_kv_is(item, "removed")) {
		end(conn);
	} else {
		return XT_FAIL(err, EBADMSG, "protocol", "it says \"%.40s\" out of turn",
			       xt_kv_borrow_text(item, "kind") ?: "");
	}
	return 0;
}

/* Returns -EAGAIN once all that has come is taken. */
static int take_next(struct xt_host_conn *conn, struct xt_error *err)
{
	struct xt_ssh_message message;

	if (!is_dialling(conn))
		return xt_ssh_channel_take(&conn->channel, &message, err)
			       ?: take_message(conn, &message, err);

	int result = xt_ssh_channel_take_greeting(&conn->channel, err);
	if (result == 0 && conn->stage == XT_HOST_CONN_DIALLING)
		begin_sounding(conn, XT_HOST_CONN_SOUNDING);
	else if (result == 0)
		ask_for_list(conn);
	return result;
}

static void explain_loss(const struct xt_host_conn *conn, bool is_silent, struct xt_error *why)
{
	if (is_silent)
		xt_error_set(why, "host-silent", "there was no answer for %s",
			     xt_format_duration(conn->plan->timeout_ns).text);
	else if (is_dialling(conn))
		xt_error_set(
			why, "no-host",
			"ssh reached no xentrail that knows --host; try `ssh %s xentrail --version`",
			conn->host->name);
	else
		xt_error_set(why, "host-lost", "the connection broke");
}

void xt_host_conn_work(struct xt_host_conn *conn)
{
	struct xt_error err;
	int result;

	if (conn->stage == XT_HOST_CONN_PAUSING && xt_monotonic_ns() >= conn->due_ns)
		dial(conn);
	if (conn->stage == XT_HOST_CONN_PAUSING || conn->stage == XT_HOST_CONN_OVER)
		return;

	ssize_t got = xt_ssh_channel_work(&conn->channel);
	if (got > 0 && conn->pinged_ns)
		conn->due_ns = xt_monotonic_ns() + conn->plan->timeout_ns;
	while ((result = take_next(conn, &err)) == 0 && conn->stage != XT_HOST_CONN_OVER)
		continue;
	xt_line_reader_work(&conn->ssh_stderr);

	bool is_due = xt_monotonic_ns() >= conn->due_ns;
	if (result == 0)
		return;
	if (result != -EAGAIN) {
		give_up(conn, &err);
	} else if (got < 0 || (is_due && (conn->pinged_ns || is_dialling(conn)))) {
		explain_loss(conn, got >= 0, &err);
		lose_channel(conn, &err);
	} else if (is_due) {
		ping(conn);
	}
}

static void on_ssh_stderr(void *context, const char *line)
{
	const struct xt_host_conn *conn = context;

	conn->plan->callback(conn->plan->context, conn, line, false);
}

void xt_host_conn_begin(struct xt_host_conn *conn, const struct xt_pool_plan *plan,
			struct xt_pool_manifest_host *host)
{
	*conn = (struct xt_host_conn){ plan, host, .channel = { -1, -1 },
				       .ssh_stderr = { -1, on_ssh_stderr, conn },
				       .copy = XT_COPY_NONE };
	dial(conn);
}

void xt_host_conn_watch(const struct xt_host_conn *conn, struct pollfd fds[XT_HOST_CONN_FDS])
{
	xt_ssh_channel_watch(&conn->channel, fds);
	fds[XT_SSH_CHANNEL_FDS] = (struct pollfd){ conn->ssh_stderr.fd, POLLIN, 0 };
}

void xt_host_conn_start(struct xt_host_conn *conn)
{
	const struct xt_pool_plan *plan = conn->plan;
	struct xt_kv request = { 0 };

	if (conn->stage != XT_HOST_CONN_READY)
		return;
	conn->stage = XT_HOST_CONN_STARTING;
	conn->host->state = XT_POOL_MANIFEST_PENDING;
	save_manifest(conn);
	for (size_t i = 0; i < plan->words.count; i++)
		xt_ssh_channel_send_data(&conn->channel, "word", plan->words.list[i],
					 strlen(plan->words.list[i]));
	xt_kv_add_text(&request, "store", conn->host->store);
	xt_kv_add_text(&request, "output", plan->manifest->output);
	xt_kv_add_number(&request, "patience_ns", 2 * plan->timeout_ns);
	xt_ssh_channel_send(&conn->channel, "record", &request);
}

void xt_host_conn_snapshot(struct xt_host_conn *conn)
{
	if (conn->stage == XT_HOST_CONN_RECORDING)
		xt_ssh_channel_send(&conn->channel, "snapshot", NULL);
}

void xt_host_conn_stop(struct xt_host_conn *conn)
{
	if (conn->stage <= XT_HOST_CONN_READY)
		xt_host_conn_abandon(conn);
	else if (conn->stage <= XT_HOST_CONN_RECORDING)
		xt_ssh_channel_send(&conn->channel, "stop", NULL);
}

void xt_host_conn_abandon(struct xt_host_conn *conn)
{
	struct xt_error why;

	xt_error_set(&why, "interrupted", "interrupted");
	if (conn->stage != XT_HOST_CONN_OVER)
		give_up(conn, &why);
}
