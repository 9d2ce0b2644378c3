#include "guest-agent/agent/daemon.h"

#include <assert.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/utsname.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "formats/base/destination.h"
#include "formats/base/io.h"
#include "formats/base/signals.h"
#include "formats/wire/keys.h"
#include "formats/xenstore/transport.h"
#include "formats/xenstore/watch.h"
#include "guest-agent/agent/liveness.h"
#include "guest-agent/agent/run_dir.h"
#include "guest-agent/agent/serve.h"
#include "guest-agent/agent/sources.h"
#include "guest-agent/agent/supervisor.h"
#include "guest-agent/agent/vchan.h"
#include "guest-agent/agent/xs_handshake.h"

enum {
	MAX_RUNS = 64,
	MAX_CALLS = 4 * MAX_RUNS,
	EXIT_NO_CHANNEL = 3,
};

/* A request for a channel. We keep it until its key and its process are gone, to answer it once. */
struct call {
	char token[XT_TOKEN_DIGITS + 1]; /* empty if this entry is free */
	bool is_listed;
	pid_t pid; /* or 0 */
	size_t slot;
};

struct daemon {
	const struct xt_config *config;
	const struct xt_notes *notes;
	struct xt_supervisor supervisor;
	struct xs_handle *store;
	int signals;
	int watch_fd;
	int home;
	bool can_grant_to_home;
	char instance[20];
	char info[512];
	struct xt_liveness liveness;
	uint64_t slots; /* a bit for each that a run has */
	struct call calls[MAX_CALLS];
};

static void clean_up(const struct xt_config *config, XT_UNUSED pid_t agent)
{
	struct xs_handle *store;
	struct xt_error unused;

	xt_sources_clean_up(XT_ALL_KINDS, config, 0);
	if (xt_xs_handshake_open(&store, &unused) == 0)
		xt_xs_handshake_leave(store);
	xs_close(store);
}

static int open_channel(const struct daemon *daemon, const struct call *call,
			struct xt_vchan *vchan, struct xt_serving *serving, struct xt_error *err)
{
	struct xt_label path = xt_xs_handshake_channel_path(call->token);

	if (!daemon->can_grant_to_home || xt_vchan_check_devices(err))
		return xt_xs_transport_serve(xs_open(0), path.text, daemon->home,
					     &serving->transport)
			       ? XT_FAIL_ERRNO(err, "no-channel",
					       "cannot make the keys of a channel in xenstore")
			       : 0;

	/* Making a vchan takes a transaction, of which xenstore lets a guest have ten at once. */
	xt_supervisor_serialize(&daemon->supervisor, true);

	int result = xt_vchan_serve(vchan, daemon->home, path.text, call->slot, &serving->transport,
				    err);
	xt_supervisor_serialize(&daemon->supervisor, false);
	serving->is_home_gone = xt_vchan_is_peer_gone;
	return result;
}

static int serve_call(const struct daemon *daemon, const struct call *call)
{
	struct xt_error err;
	struct xt_vchan vchan = { .stale_fd = -1 };
	struct xt_serving serving = {
		.config = daemon->config,
		.signals = xt_signals_take(0, &err),
		.handoff = daemon->supervisor.handoff[0],
	};
	int status =
		open_channel(daemon, call, &vchan, &serving, &err) ? EXIT_NO_CHANNEL : EXIT_SUCCESS;

	if (!status && xt_serve(&serving, &err))
		status = EXIT_FAILURE;
	if (vchan.stale_fd >= 0)
		xt_supervisor_keep_until_reboot(vchan.stale_fd);
	if (status)
		daemon->notes->deliver(daemon->notes->context, &err);
	return status;
}

static int start_run(struct daemon *daemon, struct call *call, struct xt_error *err)
{
	int accepted = daemon->config->home;

	if (*call->token == XT_PING_LETTER)
		return XT_FAIL(err, EINVAL, "alive", "a ping needs no channel");
	if (accepted != XT_ANY_HOME && accepted != daemon->home)
		return XT_FAIL(err, EPERM, "home-refused", "the agent " XT_HOME_REFUSAL, accepted,
			       daemon->home);
	if (daemon->slots == UINT64_MAX)
		return XT_FAIL(err, EBUSY, "limit", "the agent has its limit of %d runs already",
			       MAX_RUNS);
	call->slot = __builtin_ctzll(~daemon->slots);

	pid_t pid = xt_supervisor_fork_run(&daemon->supervisor);
	if (pid < 0)
		return XT_FAIL_ERRNO(err, "no-process", "the agent cannot start a process");
	if (pid == 0)
		_exit(serve_call(daemon, call));
	call->pid = pid;
	daemon->slots |= (uint64_t)1 << call->slot;
	return 0;
}

/* An empty token finds a free entry. */
static struct call *find_call(struct daemon *daemon, const char *token)
{
	for (size_t i = 0; i < MAX_CALLS; i++) {
		if (strcmp(daemon->calls[i].token, token) == 0)
			return &daemon->calls[i];
	}
	return NULL;
}

static void take_call(struct daemon *daemon, const char *token)
{
	struct call *call = find_call(daemon, token) ?: find_call(daemon, "");
	struct xt_error why;

	if (!call)
		return;
	call->is_listed = true;
	if (*call->token)
		return;
	memcpy(call->token, token, sizeof(call->token));
	if (start_run(daemon, call, &why))
		xt_xs_handshake_refuse(daemon->store, token, &why);
}

static void take_calls(struct daemon *daemon)
{
	unsigned int count = 0;
	char **tokens = xt_xs_handshake_list_calls(daemon->store, &count);

	for (size_t i = 0; i < MAX_CALLS; i++)
		daemon->calls[i].is_listed = false;
	for (size_t i = 0; i < count && daemon->home != XT_NO_HOME; i++) {
		if (xt_xs_handshake_is_token(tokens[i]))
			take_call(daemon, tokens[i]);
	}
	free(tokens);
	XT_EACH (call, daemon->calls, MAX_CALLS) {
		if (!*call->token || call->is_listed || call->pid)
			continue;
		xt_xs_handshake_remove_channel(daemon->store, call->token);
		*call = (struct call){ 0 };
	}
}

static void end_runs(const struct daemon *daemon)
{
	for (size_t i = 0; i < MAX_CALLS; i++) {
		if (daemon->calls[i].pid)
			kill(daemon->calls[i].pid, SIGTERM);
	}
}

/* Withdraw the old page last, so that xenstore never names a page that is gone. */
static int publish_info(struct daemon *daemon, int home, struct xt_error *err)
{
	struct xt_liveness old = daemon->liveness;
	char info[sizeof(daemon->info) + 64];
	int len = snprintf(info, sizeof(info), "%s", daemon->info);

	daemon->liveness = (struct xt_liveness){ 0 };
	daemon->can_grant_to_home =
		home != xt_xs_handshake_find_self(daemon->store) || xt_can_map_own_grants();
	if (daemon->can_grant_to_home &&
	    xt_liveness_share(&daemon->liveness, home, daemon->instance))
		snprintf(info + len, sizeof(info) - len, "page=%" PRIu32 "\npage_reader=%d\n",
			 daemon->liveness.grant, home);
	else
		snprintf(info + len, sizeof(info) - len, "pings=1\n");

	int result = xt_xs_handshake_publish(daemon->store, info, home, err);
	xt_liveness_withdraw(&old);
	return result;
}

static void read_xenstore(struct daemon *daemon)
{
	int home = xt_xs_handshake_find_home(daemon->store);
	struct xt_error err;

	if (home != daemon->home)
		end_runs(daemon);
	/* A guest that was restored or has migrated finds a new xenstore. */
	if ((home != daemon->home || !xt_xs_handshake_has_info(daemon->store)) &&
	    publish_info(daemon, home, &err))
		daemon->notes->deliver(daemon->notes->context, &err);
	daemon->home = home;
	take_calls(daemon);
}

static void reap_run(struct daemon *daemon, struct call *call, int status)
{
	struct xt_error why;

	assert(daemon->slots >> call->slot & 1);
	if (WIFSIGNALED(status))
		xt_note(daemon->notes, "run-died", "a run's process died of signal %d",
			WTERMSIG(status));
	xt_sources_clean_up(XT_ALL_KINDS, daemon->config, call->pid);
	xt_xs_handshake_remove_channel(daemon->store, call->token);
	daemon->slots &= ~((uint64_t)1 << call->slot);
	call->pid = 0;
	if (!call->is_listed || (WIFEXITED(status) && WEXITSTATUS(status) != EXIT_NO_CHANNEL))
		return;
	xt_error_set(
		&why, "no-channel",
		"the agent could not make a channel; the guest may have no pages left to grant, or no keys in xenstore");
	xt_xs_handshake_refuse(daemon->store, call->token, &why);
}

static int reap_children(struct daemon *daemon, struct xt_error *err)
{
	int status = 0;

	for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG)) > 0;) {
		if (pid == daemon->supervisor.cleanup_pid &&
		    xt_supervisor_start_cleanup(&daemon->supervisor, clean_up, daemon->config, err))
			return -ECHILD;
		if (pid == daemon->supervisor.debug_pid &&
		    xt_supervisor_start_debug(&daemon->supervisor, daemon->config, err))
			return -ECHILD;
		for (size_t i = 0; i < MAX_CALLS; i++) {
			if (daemon->calls[i].pid == pid)
				reap_run(daemon, &daemon->calls[i], status);
		}
	}
	return 0;
}

static int wait_for_calls(struct daemon *daemon, struct xt_error *err)
{
	struct signalfd_siginfo signal;

	for (;;) {
		struct pollfd polls[] = { { daemon->signals, POLLIN },
					  { daemon->watch_fd, POLLIN } };

		poll(polls, XT_COUNT(polls), -1);
		xt_xs_watch_silence(&daemon->watch_fd);
		while (xt_signals_read(daemon->signals, &signal)) {
			if (signal.ssi_signo != SIGCHLD)
				return 0;
		}
		if (reap_children(daemon, err))
			return -ECHILD;
		read_xenstore(daemon);
	}
}

static void write_info(struct daemon *daemon, const char *abilities)
{
	int accepted = daemon->config->home;
	struct utsname system = { 0 };
	struct timespec now;

	uname(&system);
	clock_gettime(CLOCK_REALTIME, &now);
	snprintf(daemon->instance, sizeof(daemon->instance), "%016" PRIx64,
		 (uint64_t)now.tv_sec * XT_NS_PER_S + now.tv_nsec);

	int len =
		snprintf(daemon->info, sizeof(daemon->info),
			 "protocol=%d\nversion=%s\nkernel=%s\nabilities=%s\ninstance=%s\n",
			 XT_WIRE_VERSION, XT_VERSION, system.release, abilities, daemon->instance);
	if (accepted != XT_ANY_HOME)
		snprintf(daemon->info + len, sizeof(daemon->info) - len, "accepts=%d\n", accepted);
}

static int write_ready_file(const char *path, struct xt_error *err)
{
	int result = xt_destination_check(path, NULL, err);
	if (result)
		return result;

	FILE *file = fopen(path, "we");
	if (file)
		fprintf(file, "%d\n", getpid());
	if (!file || fclose(file))
		return XT_FAIL_ERRNO(err, "cannot-write", "cannot write %s", path);
	return 0;
}

static int begin(struct daemon *daemon, const char *ready_path, struct xt_error *err)
{
	daemon->signals = xt_signals_take(XT_SIGNAL(SIGCHLD), err);
	if (daemon->signals < 0)
		return XT_FAIL_ERRNO(err, "no-process", "cannot wait for signals");

	int result = xt_run_dir_tidy(daemon->config, err);
	if ((result && result != -ENOSPC) ||
	    xt_supervisor_start_cleanup(&daemon->supervisor, clean_up, daemon->config, err) ||
	    xt_supervisor_start_debug(&daemon->supervisor, daemon->config, err))
		return -EIO;

	struct xt_kind_list abilities =
		xt_list_abilities(daemon->config, xt_sources_find_kinds(daemon->config));
	xt_sources_clean_up(XT_ALL_KINDS, daemon->config, 0);
	xt_xs_handshake_leave(daemon->store);
	write_info(daemon, abilities.text);
	daemon->home = xt_xs_handshake_find_home(daemon->store);
	if (xt_xs_handshake_watch(&daemon->watch_fd, err) ||
	    publish_info(daemon, daemon->home, err) ||
	    (ready_path && write_ready_file(ready_path, err)))
		return -EIO;
	if (xt_vchan_check_devices(err))
		daemon->notes->deliver(daemon->notes->context, err);
	xt_note(daemon->notes, "ready", "ready as process %d, offering %s", getpid(),
		*abilities.text ? abilities.text : "no kind of probe");
	return 0;
}

int xt_daemon_run(const struct xt_config *config, const char *ready_path,
		  const struct xt_notes *notes, struct xt_error *err)
{
	struct daemon daemon = { config, notes, .watch_fd = -1 };

	if (xt_xs_handshake_open(&daemon.store, err) ||
	    xt_supervisor_create(&daemon.supervisor, true, err)) {
		xs_close(daemon.store);
		return -EIO;
	}

	int result = begin(&daemon, ready_path, err) ?: wait_for_calls(&daemon, err);
	xt_liveness_withdraw(&daemon.liveness);
	end_runs(&daemon);
	xt_supervisor_finish(&daemon.supervisor);
	xt_close(&daemon.watch_fd);
	xs_close(daemon.store);
	return result;
}
