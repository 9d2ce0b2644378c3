/* The debug server's main loop: its channels, its threads' stops, and its time-outs. */
#include <stdlib.h>
#include <sys/ptrace.h>
#include <sys/wait.h>

#include "formats/base/clock.h"
#include "formats/base/io.h"
#include "formats/base/signals.h"
#include "guest-agent/agent/serve.h"
#include "guest-agent/agent/supervisor.h"
#include "guest-agent/debug/server.h"

#define COUNTS_NS (500 * XT_NS_PER_MS)
#define ENDING_CHECK_NS (10 * XT_NS_PER_MS)

enum {
	MAX_CLIENTS = 128,
	/* A home that does not read our answers is disconnected. */
	MAX_BACKLOG_BYTES = 1024 * 1024,
	/* Limits for each turn of the loop, so that no job starves the others. */
	REQUESTS_IN_TURN = 16,
	STOPS_IN_TURN = 256,
};

enum {
	POLL_SIGNALS,
	POLL_NOTIFY_SOCKET,
	POLL_CLIENTS,
};

struct loop {
	struct xt_debug_server server;
	int signals;
	int handoff; /* -1 once we are ending */
	size_t client_count;
	bool is_busy;
	uint64_t counts_due_ns;
};

static void admit(struct loop *loop)
{
	int socket = xt_relay_receive_socket(loop->handoff);
	struct xt_debug_client *client =
		socket >= 0 && loop->client_count < MAX_CLIENTS ? calloc(1, sizeof(*client)) : NULL;

	if (socket == -EPIPE)
		xt_close(&loop->handoff);
	if (!client) {
		xt_close(&socket);
		return;
	}
	if (!loop->counts_due_ns)
		xt_notify_prepare(loop->server.config);
	loop->counts_due_ns = xt_monotonic_ns();
	client->channel.transport = xt_transport_of_socket(socket);
	client->server = &loop->server;
	client->notes = xt_channel_notes(&client->channel);
	client->next = loop->server.clients;
	loop->server.clients = client;
	loop->client_count++;
}

static void answer(struct xt_debug_client *client, const struct xt_wire_message *request)
{
	struct xt_error err;

	if (request->type == XT_WIRE_BYE)
		client->is_leaving = true;
	else if (request->type == XT_WIRE_BREAK ? xt_breakpoint_arm(client, &request->item, &err)
						: xt_debugger_answer(client, request, &err))
		xt_channel_send_error(&client->channel, XT_WIRE_REFUSED, &err);
}

static void take_requests(struct loop *loop, struct xt_debug_client *client)
{
	struct xt_wire_message request;
	struct xt_error err;

	for (int i = 0; i < REQUESTS_IN_TURN && !client->is_leaving; i++) {
		int result = xt_channel_receive(&client->channel, &request, &err);

		if (result == -EAGAIN)
			return;
		if (result)
			client->is_leaving = true;
		else
			answer(client, &request);
	}
	loop->is_busy = true;
}

static void take_stops(struct loop *loop)
{
	struct xt_debug_server *server = &loop->server;
	int status;

	for (int i = 0; i < STOPS_IN_TURN; i++) {
		pid_t tid = waitpid(-1, &status, WNOHANG | __WALL);

		if (tid <= 0)
			return;
		if (!WIFSTOPPED(status)) {
			xt_halt_lose_thread(server, tid);
			xt_breakpoints_lose_process(server, tid, "has ended");
			continue;
		}

		struct xt_stop stop = xt_tracee_parse_stop(tid, status);
		if (stop.event == PTRACE_EVENT_EXEC) {
			xt_breakpoints_lose_process(server, tid, "has become another program");
			xt_tracee_pass(&stop, PTRACE_DETACH);
		} else {
			xt_halt_take_stop(server, &stop);
		}
	}
	loop->is_busy = true;
}

static void take_signals(struct loop *loop)
{
	struct signalfd_siginfo signal;
	struct xt_error why;

	while (xt_signals_read(loop->signals, &signal)) {
		if (signal.ssi_signo == SIGCHLD)
			continue;
		xt_close(&loop->handoff);
		xt_error_set(&why, "agent-died", "its agent has ended or died");
		for (struct xt_debug_client *client = loop->server.clients; client;
		     client = client->next)
			xt_notify_end(client, &why);
	}
}

static void time_out(struct xt_site *site)
{
	struct xt_label limit = xt_format_duration(site->owner->breakpoint.timeout_ns);

	xt_halt_end(site, true);
	if (!site->attached)
		return;
	site->attached->debugger.is_behind = true;
	xt_note(&site->attached->notes, "break-timed-out",
		"thread %d has gone on, after its time-out of %s; `continue` waits for the next hit",
		site->halt.tid, limit.text);
}

/* Returns when it is next due. */
static uint64_t run_timers(struct loop *loop)
{
	struct xt_debug_server *server = &loop->server;
	uint64_t now_ns = xt_monotonic_ns();

	if (!server->clients)
		return loop->handoff < 0 ? now_ns + ENDING_CHECK_NS : UINT64_MAX;
	if (now_ns >= loop->counts_due_ns) {
		loop->counts_due_ns = now_ns + COUNTS_NS;
		for (struct xt_debug_client *client = server->clients; client;
		     client = client->next)
			xt_breakpoint_send_counts(client);
	}

	uint64_t due_ns = loop->counts_due_ns;
	for (struct xt_site *site = server->sites; site; site = site->next) {
		if (site->halt.phase == XT_HALT_NONE || site->halt.is_ending)
			continue;
		if (now_ns >= site->halt.deadline_ns)
			time_out(site);
		else
			due_ns = xt_min(xt_min(due_ns, site->halt.deadline_ns),
					xt_halt_check_backlog(site, now_ns));
	}
	return due_ns;
}

static void dismiss(struct loop *loop, struct xt_debug_client *client)
{
	xt_debugger_leave(client);
	xt_breakpoint_delete(client);
	xt_breakpoint_send_counts(client);
	xt_channel_flush(&client->channel);
	xt_channel_close(&client->channel);
	free(client);
	loop->is_busy = true;
	/* Exit with the last client. The daemon starts a new server, with none of our memory. */
	if (!--loop->client_count)
		xt_close(&loop->handoff);
}

static void send_answers(struct loop *loop)
{
	for (struct xt_debug_client *client, **link = &loop->server.clients; (client = *link);) {
		if (xt_channel_flush(&client->channel) ||
		    xt_channel_backlog(&client->channel) > MAX_BACKLOG_BYTES ||
		    client->is_leaving) {
			*link = client->next;
			dismiss(loop, client);
		} else {
			link = &client->next;
		}
	}
	xt_breakpoints_free_deleted(&loop->server);
}

static void take_turn(struct loop *loop)
{
	struct pollfd polls[POLL_CLIENTS + MAX_CLIENTS];
	uint64_t due_ns = run_timers(loop);
	size_t count = POLL_CLIENTS;

	send_answers(loop);
	polls[POLL_SIGNALS] = (struct pollfd){ loop->signals, POLLIN };
	polls[POLL_NOTIFY_SOCKET] = (struct pollfd){ loop->handoff, POLLIN };
	for (struct xt_debug_client *client = loop->server.clients; client; client = client->next)
		polls[count++] = xt_channel_pollfd(&client->channel);
	poll(polls, count, loop->is_busy ? 0 : xt_poll_timeout_ms(due_ns));
	loop->is_busy = false;
	if (polls[POLL_NOTIFY_SOCKET].revents)
		admit(loop);
	take_signals(loop);
	take_stops(loop);
	for (struct xt_debug_client *client = loop->server.clients; client; client = client->next)
		take_requests(loop, client);
}

void xt_debug_server_run(const struct xt_config *config, int handoff)
{
	struct xt_error unused;
	struct loop loop = { .server.config = config,
			     .signals = xt_signals_take(XT_SIGNAL(SIGCHLD), &unused),
			     .handoff = handoff };

	xt_allow_many_files();
	while (loop.handoff >= 0 || loop.server.clients || loop.server.sites ||
	       loop.server.traps.removals)
		take_turn(&loop);
}
