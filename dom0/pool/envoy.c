#include "dom0/pool/envoy.h"

#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "dom0/home/nodes/anchoring.h"
#include "dom0/home/process.h"
#include "dom0/pool/cable.h"
#include "dom0/pool/overhearing.h"
#include "dom0/pool/store.h"
#include "formats/base/clock.h"
#include "formats/base/io.h"
#include "formats/base/words.h"

#define BUSY_POLL_NS (100 * XT_NS_PER_MS)

/* The capture's descriptors, from 1. */
enum {
	PRINTED,
	SAID,
	READY,
	OUTPUTS,
};

struct envoy {
	struct xt_cable cable;
	struct xt_store store;
	int signals;

	struct xt_words words;
	pid_t capture;
	struct xt_overhearing outputs[OUTPUTS];
	bool has_asked_to_stop;
	uint64_t patience_ns;
	uint64_t heard_ns;

	bool owes_list;
	bool has_listed;
	int file;
	uint64_t offset;
	uint64_t left_bytes;
};

static void pass_printed(void *cable, const char *text)
{
	xt_cable_send_data(cable, "printed", text, strlen(text));
}

static void pass_said(void *cable, const char *text)
{
	xt_cable_send_data(cable, "said", text, strlen(text));
}

static void pass_ready(void *cable, const char *pid)
{
	(void)pid;
	xt_cable_send(cable, "started", NULL);
}

static const char *borrow_text(const struct xt_cable_letter *letter, const char *key)
{
	return xt_item_borrow_text(&letter->item, key) ?: "";
}

static int answer_ping(struct envoy *envoy, const struct xt_cable_letter *letter,
		       struct xt_error *err)
{
	struct xt_item pong = { 0 };

	(void)letter;
	(void)err;
	xt_item_add_number(&pong, "tsc", xt_read_tsc());
	xt_cable_send(&envoy->cable, "pong", &pong);
	return 0;
}

static int take_word(struct envoy *envoy, const struct xt_cable_letter *letter,
		     struct xt_error *err)
{
	xt_words_add(&envoy->words, "%.*s", (int)letter->data.len, letter->data.data);
	return envoy->words.lacked_memory ? XT_FAIL_MEMORY(err) : 0;
}

static void become_capture(const struct envoy *envoy, const int ends[OUTPUTS])
{
	sigset_t none;

	prctl(PR_SET_PDEATHSIG, SIGTERM);
	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
	if (fchdir(envoy->store.data) || dup2(open("/dev/null", O_RDONLY), STDIN_FILENO) < 0)
		_exit(1);
	/* Each end is above these, since the store's descriptors came before it. */
	for (int i = 0; i < OUTPUTS; i++)
		dup2(ends[i], STDOUT_FILENO + i);
	closefrom(STDOUT_FILENO + OUTPUTS);
	execv("/proc/self/exe", envoy->words.list);
	_exit(127);
}

static int begin_capture(struct envoy *envoy, const struct xt_cable_letter *letter,
			 struct xt_error *err)
{
	const char *output = borrow_text(letter, "output");
	int ends[OUTPUTS];
	bool has_pipes = true;

	if (!xt_store_is_path(output) ||
	    !xt_item_get_number(&letter->item, "patience_ns", &envoy->patience_ns))
		return XT_FAIL(err, EBADMSG, "protocol", "the order to record is damaged");
	xt_words_add(&envoy->words, "--ready-file=/proc/self/fd/%d", STDOUT_FILENO + READY);
	xt_words_add(&envoy->words, "--");
	xt_words_add(&envoy->words, "%s", output);
	if (envoy->words.lacked_memory)
		return XT_FAIL_MEMORY(err);
	if (xt_store_create(&envoy->store, borrow_text(letter, "store"), err))
		return -EIO;
	for (int i = 0; i < OUTPUTS; i++)
		has_pipes &= (ends[i] = xt_overhearing_open(&envoy->outputs[i])) >= 0;

	pid_t pid = has_pipes ? fork() : -1;
	if (pid == 0)
		become_capture(envoy, ends);
	for (int i = 0; i < OUTPUTS; i++)
		xt_close(&ends[i]);
	if (pid < 0)
		return XT_FAIL_ERRNO(err, "cannot-start", "cannot start the capture");
	envoy->capture = pid;
	return 0;
}

/* A second signal would have it abandon its nodes' data. */
static void stop_capture(struct envoy *envoy)
{
	if (envoy->capture && !envoy->has_asked_to_stop)
		kill(envoy->capture, SIGTERM);
	envoy->has_asked_to_stop = true;
}

static int steer_capture(struct envoy *envoy, const struct xt_cable_letter *letter,
			 struct xt_error *err)
{
	(void)err;
	if (xt_item_is(&letter->item, "stop"))
		stop_capture(envoy);
	else if (envoy->capture)
		kill(envoy->capture, SIGUSR1);
	return 0;
}

static void reap_capture(struct envoy *envoy)
{
	struct xt_item ended = { 0 };
	int how = 0;

	if (!envoy->capture || waitpid(envoy->capture, &how, WNOHANG) != envoy->capture)
		return;

	int status = WIFEXITED(how) ? WEXITSTATUS(how) : 128 + WTERMSIG(how);
	envoy->capture = 0;
	for (int i = 0; i < OUTPUTS; i++)
		xt_overhearing_close(&envoy->outputs[i]);
	xt_store_set_status(&envoy->store, status);
	xt_item_add_number(&ended, "status", status);
	xt_cable_send(&envoy->cable, "ended", &ended);
}

static int promise_list(struct envoy *envoy, const struct xt_cable_letter *letter,
			struct xt_error *err)
{
	if (envoy->store.data < 0 &&
	    xt_store_open(&envoy->store, borrow_text(letter, "store"), err))
		return -EIO;
	envoy->owes_list = true;
	return 0;
}

static void list_file(void *cable, const char *path, uint64_t bytes)
{
	struct xt_item file = { 0 };

	xt_item_add_text(&file, "path", path);
	xt_item_add_number(&file, "bytes", bytes);
	xt_cable_send(cable, "file", &file);
}

static int send_list(struct envoy *envoy, struct xt_error *err)
{
	struct xt_item listed = { 0 };
	uint64_t status = 0;

	if (!envoy->owes_list || envoy->capture || xt_store_is_busy(&envoy->store))
		return 0;
	envoy->owes_list = false;
	if (xt_store_list(&envoy->store, list_file, &envoy->cable, err))
		return -EIO;
	envoy->has_listed = true;
	xt_item_add_text(&listed, "folder", envoy->store.path);
	if (xt_store_get_status(&envoy->store, &status))
		xt_item_add_number(&listed, "status", status);
	xt_cable_send(&envoy->cable, "listed", &listed);
	return 0;
}

static int open_file(struct envoy *envoy, const struct xt_cable_letter *letter,
		     struct xt_error *err)
{
	const char *path = borrow_text(letter, "path");

	xt_close(&envoy->file);
	if (!envoy->has_listed || !xt_store_is_path(path) ||
	    !xt_item_get_number(&letter->item, "offset", &envoy->offset) ||
	    !xt_item_get_number(&letter->item, "bytes", &envoy->left_bytes))
		return XT_FAIL(err, EBADMSG, "protocol", "the order to fetch is damaged");
	envoy->file = openat(envoy->store.data, path, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
	if (envoy->file < 0)
		return XT_FAIL_ERRNO(err, "cannot-open", "cannot open %s", path);
	return 0;
}

static bool has_room(const struct envoy *envoy)
{
	return envoy->cable.unsent.len < XT_CABLE_MOST_DATA_BYTES;
}

static int send_data(struct envoy *envoy, struct xt_error *err)
{
	uint8_t data[XT_CABLE_MOST_DATA_BYTES];
	size_t len = xt_min(envoy->left_bytes, sizeof(data));

	if (envoy->file < 0 || !has_room(envoy))
		return 0;

	int result = xt_pread_all(envoy->file, data, len, envoy->offset)
			     ? XT_FAIL_ERRNO(err, "read-failed", "cannot read a file in %s",
					     envoy->store.path)
			     : 0;
	if (result == 0)
		xt_cable_send_data(&envoy->cable, "data", data, len);
	envoy->offset += len;
	envoy->left_bytes -= len;
	if (result || !envoy->left_bytes)
		xt_close(&envoy->file);
	return result;
}

static int remove_store(struct envoy *envoy, const struct xt_cable_letter *letter,
			struct xt_error *err)
{
	(void)letter;
	if (!envoy->has_listed)
		return XT_FAIL(err, EBADMSG, "protocol", "a store is removed only after its list");
	envoy->has_listed = false;
	if (xt_store_remove(&envoy->store, err))
		return -EIO;
	xt_cable_send(&envoy->cable, "removed", NULL);
	return 0;
}

static int obey(struct envoy *envoy, const struct xt_cable_letter *letter, struct xt_error *err)
{
	static const struct {
		const char *kind;
		int (*obey)(struct envoy *, const struct xt_cable_letter *, struct xt_error *);
	} orders[] = {
		{ "ping", answer_ping },       { "word", take_word },
		{ "record", begin_capture },   { "stop", steer_capture },
		{ "snapshot", steer_capture }, { "list", promise_list },
		{ "fetch", open_file },	       { "remove", remove_store },
	};

	for (size_t i = 0; i < XT_COUNT(orders); i++) {
		if (xt_item_is(&letter->item, orders[i].kind))
			return orders[i].obey(envoy, letter, err);
	}
	return XT_FAIL(err, EBADMSG, "protocol",
		       "this xentrail knows no order \"%.40s\"; upgrade it",
		       borrow_text(letter, "kind"));
}

static void confess(struct envoy *envoy, const struct xt_error *err)
{
	struct xt_item failed = { 0 };

	xt_item_add_text(&failed, "tag", err->tag);
	xt_item_add_text(&failed, "text", err->text);
	xt_cable_send(&envoy->cable, "failed", &failed);
}

static void hang_up(struct envoy *envoy)
{
	xt_cable_close(&envoy->cable);
	xt_close(&envoy->file);
	envoy->owes_list = false;
	stop_capture(envoy);
}

static void attend_cable(struct envoy *envoy)
{
	ssize_t got = xt_cable_work(&envoy->cable);
	struct xt_cable_letter letter;
	struct xt_error err;
	int result;

	if (got > 0)
		envoy->heard_ns = xt_monotonic_ns();
	while ((result = xt_cable_take(&envoy->cable, &letter, &err)) == 0) {
		if (obey(envoy, &letter, &err))
			confess(envoy, &err);
	}
	if (result != -EAGAIN || send_list(envoy, &err) || send_data(envoy, &err))
		confess(envoy, &err);
	/* A network that fails closes nothing. */
	if (got < 0 || result != -EAGAIN ||
	    (envoy->capture && xt_monotonic_ns() - envoy->heard_ns > envoy->patience_ns))
		hang_up(envoy);
}

static void take_turn(struct envoy *envoy)
{
	struct pollfd fds[1 + OUTPUTS + XT_CABLE_FDS] = { { envoy->signals, POLLIN, 0 } };
	uint64_t wait_ns = envoy->owes_list ? BUSY_POLL_NS : XT_NS_PER_S;
	struct signalfd_siginfo signal;

	for (int i = 0; i < OUTPUTS; i++)
		fds[1 + i] =
			(struct pollfd){ has_room(envoy) ? envoy->outputs[i].fd : -1, POLLIN, 0 };
	xt_cable_watch(&envoy->cable, &fds[1 + OUTPUTS]);
	poll(fds, XT_COUNT(fds),
	     envoy->file >= 0 && has_room(envoy) ? 0 : (int)(wait_ns / XT_NS_PER_MS));
	if (envoy->cable.in >= 0)
		attend_cable(envoy);
	for (int i = 0; i < OUTPUTS; i++) {
		if (fds[1 + i].revents)
			xt_overhearing_work(&envoy->outputs[i]);
	}
	while (fds[0].revents && read(envoy->signals, &signal, sizeof(signal)) == sizeof(signal)) {
		if (signal.ssi_signo == SIGCHLD)
			reap_capture(envoy);
		else if (signal.ssi_signo != SIGUSR1)
			hang_up(envoy);
	}
}

int xt_envoy_serve(struct xt_error *err)
{
	struct envoy envoy = {
		.store = { .data = -1, .status = -1 },
		.signals = xt_take_signals(SIGCHLD, err),
		.outputs = { [PRINTED] = { -1, pass_printed, &envoy.cable },
			     [SAID] = { -1, pass_said, &envoy.cable },
			     [READY] = { -1, pass_ready, &envoy.cable } },
		.file = -1,
	};

	if (envoy.signals < 0)
		return -EIO;
	xt_cable_open(&envoy.cable, dup(STDIN_FILENO), dup(STDOUT_FILENO));
	xt_buffer_printf(&envoy.cable.unsent, XT_ENVOY_GREETING XT_ENVOY_VERSION "\n");
	xt_words_add(&envoy.words, "xentrail");
	xt_words_add(&envoy.words, "record");
	while (envoy.cable.in >= 0 || envoy.capture)
		take_turn(&envoy);
	xt_words_release(&envoy.words);
	xt_store_close(&envoy.store);
	xt_close(&envoy.signals);
	return 0;
}
