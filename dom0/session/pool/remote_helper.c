#include "dom0/session/pool/remote_helper.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "dom0/session/host_clock.h"
#include "dom0/session/loop.h"
#include "dom0/session/pool/ssh_channel.h"
#include "dom0/session/pool/store.h"
#include "formats/base/clock.h"
#include "formats/base/io.h"
#include "formats/base/line_reader.h"
#include "formats/base/spawn.h"
#include "formats/base/words.h"

#define BUSY_POLL_NS (100 * XT_NS_PER_MS)

/* The capture's descriptors, from 1. */
enum {
	PRINTED,
	SAID,
	READY,
	OUTPUTS,
};

_Static_assert((size_t)XT_LINE_MAX_BYTES <= XT_SSH_CHANNEL_MAX_DATA_BYTES, "a line fits a message");

struct helper {
	struct xt_ssh_channel channel;
	struct xt_store store;
	struct xt_loop loop;
	struct xt_log log;
	struct xt_host_clock clock;
	bool has_opened_clock;
	bool has_clock;
	struct xt_error clock_error;

	struct xt_words words;
	pid_t capture;
	struct xt_line_reader outputs[OUTPUTS];
	uint64_t timeout_ns;
	uint64_t received_ns;

	bool owes_list;
	bool has_listed;
	int file;
	uint64_t offset;
	uint64_t left_bytes;
};

static void pass_printed(void *channel, const char *text)
{
	xt_ssh_channel_send_data(channel, "printed", text, strlen(text));
}

static void pass_said(void *channel, const char *text)
{
	xt_ssh_channel_send_data(channel, "said", text, strlen(text));
}

static void pass_ready(void *channel, XT_UNUSED const char *pid)
{
	xt_ssh_channel_send(channel, "started", NULL);
}

static const char *borrow_text(const struct xt_ssh_message *message, const char *key)
{
	return xt_kv_borrow_text(&message->item, key) ?: "";
}

static void answer_ping(struct helper *helper, const struct xt_kv *ping)
{
	struct xt_kv pong = { 0 };

	if (!helper->has_opened_clock) {
		/* Where Xen cannot be opened, the capture says why. */
		helper->has_clock = xt_host_clock_open(&helper->clock, &helper->log,
						       xt_kv_number(ping, "pages"),
						       &helper->clock_error) != -ENOTSUP;
		helper->has_opened_clock = true;
	}
	xt_host_clock_renew(&helper->clock);

	uint64_t bound_cycles = xt_host_clock_bound(&helper->clock);
	xt_kv_add_number(&pong, "tsc", helper->has_clock ? xt_host_clock_read(&helper->clock) : 0);
	xt_kv_add_number(&pong, "bound_ns",
			 bound_cycles ? xt_cycles_to_ns(bound_cycles, helper->clock.khz) + 1 : 0);
	xt_ssh_channel_send(&helper->channel, "pong", &pong);
}

static int enter_store(const void *store)
{
	return fchdir(((const struct xt_store *)store)->data);
}

static int begin_capture(struct helper *helper, const struct xt_ssh_message *message,
			 struct xt_error *err)
{
	const char *output = borrow_text(message, "output");
	int ends[OUTPUTS];
	bool has_pipes = true;

	if (!xt_store_is_path(output) ||
	    !xt_kv_get_number(&message->item, "patience_ns", &helper->timeout_ns))
		return XT_FAIL(err, EBADMSG, "protocol", "the order to record is damaged");
	xt_words_add(&helper->words, "--ready-file=/proc/self/fd/%d", STDOUT_FILENO + READY);
	xt_words_add(&helper->words, "--");
	xt_words_add(&helper->words, "%s", output);
	if (helper->words.oom)
		return XT_FAIL_MEMORY(err);
	if (xt_store_create(&helper->store, borrow_text(message, "store"), err))
		return -EIO;
	for (int i = 0; i < OUTPUTS; i++)
		has_pipes &= (ends[i] = xt_line_reader_open(&helper->outputs[i])) >= 0;

	const struct xt_spawn how = {
		.death_signal = SIGTERM,
		.placed = XT_FDS(XT_DEV_NULL, ends[PRINTED], ends[SAID], ends[READY]),
		.prepare = enter_store,
		.context = &helper->store,
	};
	pid_t pid =
		has_pipes ? xt_spawn(&how, XT_THIS_PROGRAM, (const char **)helper->words.list) : -1;
	for (int i = 0; i < OUTPUTS; i++)
		xt_close(&ends[i]);
	if (pid < 0)
		return XT_FAIL_ERRNO(err, "cannot-start", "cannot start the capture");
	helper->capture = pid;
	if (helper->has_opened_clock && !helper->has_clock)
		pass_said(&helper->channel, helper->clock_error.text);
	return 0;
}

static void reap_capture(void *context)
{
	struct helper *helper = context;
	struct xt_kv ended = { 0 };
	int how = 0;

	if (!helper->capture || waitpid(helper->capture, &how, WNOHANG) != helper->capture)
		return;

	int status = xt_shell_status(how);
	helper->capture = 0;
	for (int i = 0; i < OUTPUTS; i++)
		xt_line_reader_close(&helper->outputs[i]);
	xt_store_set_status(&helper->store, status);
	xt_kv_add_number(&ended, "status", status);
	xt_ssh_channel_send(&helper->channel, "ended", &ended);
}

static int request_list(struct helper *helper, const struct xt_ssh_message *message,
			struct xt_error *err)
{
	if (helper->store.data < 0 &&
	    xt_store_open(&helper->store, borrow_text(message, "store"), err))
		return -EIO;
	helper->owes_list = true;
	return 0;
}

static void list_file(void *channel, const char *path, uint64_t bytes)
{
	struct xt_kv file = { 0 };

	xt_kv_add_text(&file, "path", path);
	xt_kv_add_number(&file, "bytes", bytes);
	xt_ssh_channel_send(channel, "file", &file);
}

static int send_list(struct helper *helper, struct xt_error *err)
{
	struct xt_kv listed = { 0 };
	uint64_t status = 0;

	if (!helper->owes_list || helper->capture || xt_store_is_busy(&helper->store))
		return 0;
	helper->owes_list = false;
	if (xt_store_list(&helper->store, list_file, &helper->channel, err))
		return -EIO;
	helper->has_listed = true;
	xt_kv_add_text(&listed, "folder", helper->store.path);
	if (xt_store_get_status(&helper->store, &status))
		xt_kv_add_number(&listed, "status", status);
	xt_ssh_channel_send(&helper->channel, "listed", &listed);
	return 0;
}

static int open_file(struct helper *helper, const struct xt_ssh_message *message,
		     struct xt_error *err)
{
	const char *path = borrow_text(message, "path");

	xt_close(&helper->file);
	if (!helper->has_listed || !xt_store_is_path(path) ||
	    !xt_kv_get_number(&message->item, "offset", &helper->offset) ||
	    !xt_kv_get_number(&message->item, "bytes", &helper->left_bytes))
		return XT_FAIL(err, EBADMSG, "protocol", "the order to fetch is damaged");
	helper->file = openat(helper->store.data, path, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
	if (helper->file < 0)
		return XT_FAIL_ERRNO(err, "cannot-open", "cannot open %s", path);
	return 0;
}

static bool has_space(const struct helper *helper)
{
	return helper->channel.unsent.len < XT_SSH_CHANNEL_MAX_DATA_BYTES;
}

static int send_data(struct helper *helper, struct xt_error *err)
{
	uint8_t data[XT_SSH_CHANNEL_MAX_DATA_BYTES];
	size_t len = xt_min(helper->left_bytes, sizeof(data));

	if (helper->file < 0 || !has_space(helper))
		return 0;

	int result = xt_pread_all(helper->file, data, len, helper->offset)
			     ? XT_FAIL_ERRNO(err, "read-failed", "cannot read a file in %s",
					     helper->store.path)
			     : 0;
	if (result == 0)
		xt_ssh_channel_send_data(&helper->channel, "data", data, len);
	helper->offset += len;
	helper->left_bytes -= len;
	if (result || !helper->left_bytes)
		xt_close(&helper->file);
	return result;
}

static int remove_store(struct helper *helper, struct xt_error *err)
{
	if (!helper->has_listed)
		return XT_FAIL(err, EBADMSG, "protocol", "a store is removed only after its list");
	helper->has_listed = false;
	if (xt_store_remove(&helper->store, err))
		return -EIO;
	xt_ssh_channel_send(&helper->channel, "removed", NULL);
	return 0;
}

static int handle(struct helper *helper, const struct xt_ssh_message *message, struct xt_error *err)
{
	const struct xt_kv *item = &message->item;

	if (xt_kv_is(item, "record"))
		return begin_capture(helper, message, err);
	if (xt_kv_is(item, "list"))
		return request_list(helper, message, err);
	if (xt_kv_is(item, "fetch"))
		return open_file(helper, message, err);
	if (xt_kv_is(item, "remove"))
		return remove_store(helper, err);

	/* A word that does not fit is noticed when the capture begins. */
	if (xt_kv_is(item, "word"))
		xt_words_add(&helper->words, "%.*s", (int)message->data.len, message->data.data);
	else if (xt_kv_is(item, "ping"))
		answer_ping(helper, item);
	else if (xt_kv_is(item, "stop") && helper->capture)
		xt_ask_to_stop(helper->capture, false);
	else if (xt_kv_is(item, "snapshot") && helper->capture)
		kill(helper->capture, SIGUSR1);
	else if (!xt_kv_is(item, "stop") && !xt_kv_is(item, "snapshot"))
		return XT_FAIL(err, EBADMSG, "protocol",
			       "this xentrail knows no order \"%.40s\"; upgrade it",
			       borrow_text(message, "kind"));
	return 0;
}

static void report_failure(struct helper *helper, const struct xt_error *err)
{
	struct xt_kv failed = { 0 };

	xt_kv_add_text(&failed, "tag", err->tag);
	xt_kv_add_text(&failed, "text", err->text);
	xt_ssh_channel_send(&helper->channel, "failed", &failed);
}

static void hang_up(void *context)
{
	struct helper *helper = context;

	xt_ssh_channel_close(&helper->channel);
	xt_close(&helper->file);
	helper->owes_list = false;
	if (helper->capture)
		xt_ask_to_stop(helper->capture, false);
}

static void attend_channel(struct helper *helper)
{
	ssize_t got = xt_ssh_channel_work(&helper->channel);
	struct xt_ssh_message message;
	struct xt_error err;
	int result;

	if (got > 0)
		helper->received_ns = xt_monotonic_ns();
	while ((result = xt_ssh_channel_take(&helper->channel, &message, &err)) == 0) {
		if (handle(helper, &message, &err))
			report_failure(helper, &err);
	}
	if (result != -EAGAIN || send_list(helper, &err) || send_data(helper, &err))
		report_failure(helper, &err);
	/* A network that fails closes nothing. */
	if (got < 0 || result != -EAGAIN ||
	    (helper->capture && xt_monotonic_ns() - helper->received_ns > helper->timeout_ns))
		hang_up(helper);
}

static void take_turn(struct helper *helper)
{
	struct pollfd fds[OUTPUTS + XT_SSH_CHANNEL_FDS];
	uint64_t due_ns = xt_monotonic_ns() + (helper->owes_list ? BUSY_POLL_NS : XT_NS_PER_S);

	for (int i = 0; i < OUTPUTS; i++)
		fds[i] = (struct pollfd){ has_space(helper) ? helper->outputs[i].fd : -1, POLLIN };
	xt_ssh_channel_watch(&helper->channel, &fds[OUTPUTS]);
	xt_loop_wait(&helper->loop, fds, XT_COUNT(fds),
		     helper->file >= 0 && has_space(helper) ? 0 : due_ns);
	if (helper->channel.in >= 0)
		attend_channel(helper);
	for (int i = 0; i < OUTPUTS; i++) {
		if (fds[i].revents)
			xt_line_reader_work(&helper->outputs[i]);
	}
}

int xt_remote_helper_serve(struct xt_error *err)
{
	struct helper helper = {
		.store = { .data = -1, .status = -1 },
		.loop = { &helper, .on_stop = hang_up, .on_child = reap_capture },
		.outputs = { [PRINTED] = { -1, pass_printed, &helper.channel },
			     [SAID] = { -1, pass_said, &helper.channel },
			     [READY] = { -1, pass_ready, &helper.channel } },
		.file = -1,
	};

	if (xt_loop_open(&helper.loop, err))
		return -EIO;
	xt_log_init(&helper.log, false, NULL, NULL);
	xt_ssh_channel_open(&helper.channel, dup(STDIN_FILENO), dup(STDOUT_FILENO));
	xt_buffer_printf(&helper.channel.unsent,
			 XT_REMOTE_HELPER_GREETING XT_REMOTE_HELPER_VERSION "\n");
	xt_words_add(&helper.words, "xentrail");
	xt_words_add(&helper.words, "record");
	while (helper.channel.in >= 0 || helper.capture)
		take_turn(&helper);
	xt_words_release(&helper.words);
	xt_host_clock_close(&helper.clock);
	xt_store_close(&helper.store);
	xt_loop_close(&helper.loop);
	return 0;
}
