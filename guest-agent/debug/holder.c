/* The holder's loop: its channels, its threads' stops, and its time-outs. */
#include <stdlib.h>
#include <sys/ptrace.h>
#include <sys/wait.h>

#include "formats/base/clock.h"
#include "formats/base/io.h"
#include "formats/base/signals.h"
#include "guest-agent/agent/serve.h"
#include "guest-agent/agent/supervisor.h"
#include "guest-agent/debug/holding.h"

#define TALLY_NS (500 * XT_NS_PER_MS)
#define ENDING_CHECK_NS (10 * XT_NS_PER_MS)

enum {
	MAX_CLIENTS = 128,
	/* A home that does not listen is dropped. */
	MAX_BACKLOG_BYTES = 1024 * 1024,
	/* So much is done of one thing before the others have their turn. */
	REQUESTS_IN_TURN = 16,
	STOPS_IN_TURN = 256,
};

enum {
	POLL_SIGNALS,
	POLL_NOTIFY_SOCKET,
	POLL_CLIENTS,
};

struct loop {
	struct xt_holder holder;
	int signals;
	int notify_socket; /* -1 once we are ending */
	size_t client_count;
	bool is_busy;
	uint64_t tally_due_ns;
};

static void admit(struct loop *loop)
{
	int socket = xt_relay_receive_socket(loop->notify_socket);
	struct xt_holder_client *client =
		socket >= 0 && loop->client_count < MAX_CLIENTS ? calloc(1, sizeof(*client)) : NULL;

	if (socket == -EPIPE)
		xt_close(&loop->notify_socket);
	if (!client) {
		xt_close(&socket);
		return;
	}
	if (!loop->tally_due_ns)
		xt_notify_prepare(loop->holder.config);
	loop->tally_due_ns = xt_monotonic_ns();
	client->channel.transport = xt_transport_of_socket(socket);
	client->next = loop->holder.clients;
	loop->holder.clients = client;
	loop->client_count++;
}

static void answer(struct xt_holder *holder, struct xt_holder_client *client,
		   const struct xt_wire_message *request)
{
	struct xt_error err;

	if (request->type == XT_WIRE_BYE)
		client->is_leaving = true;
	else if (request->type == XT_WIRE_BREAK
			 ? xt_breakpoint_arm(holder, client, &request->item, &err)
			 : xt_debugger_answer(holder, client, request, &err))
		xt_channel_send_error(&client->channel, XT_WIRE_REFUSED, &err);
}

static void take_requests(struct loop *loop, struct xt_holder_client *client)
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
			answer(&loop->holder, client, &request);
	}
	loop->is_busy = true;
}

static void take_stops(struct loop *loop)
{
	struct xt_holder *holder = &loop->holder;
	int status;

	for (int i = 0; i < STOPS_IN_TURN; i++) {
		pid_t tid = waitpid(-1, &status, WNOHANG | __WALL);

		if (tid <= 0)
			return;
		if (!WIFSTOPPED(status)) {
			xt_halt_lose_thread(holder, tid);
			xt_breakpoints_lose_process(holder, tid, "has ended");
			continue;
		}

		struct xt_stop stop = xt_tracee_parse_stop(tid, status);
		if (stop.event == PTRACE_EVENT_EXEC) {
			xt_breakpoints_lose_process(holder, tid, "has become another program");
			xt_tracee_pass(&stop, PTRACE_DETACH);
		} else {
			xt_halt_take_stop(holder, &stop);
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
		xt_close(&loop->notify_socket);
		xt_error_set(&why, "agent-died", "its agent has ended or died");
		for (struct xt_holder_client *client = loop->holder.clients; client;
		     client = client->next)
			xt_notify_end(client, &why);
	}
}

static void time_out(struct xt_spot *spot)
{
	struct xt_label limit = xt_format_duration(spot->owner->breakpoint.timeout_ns);

	xt_halt_end(spot, true);
	if (!spot->watcher)
		return;
	spot->watcher->debugger.is_behind = true;
	xt_notify_note(
		spot->watcher, "break-timed-out",
		"thread %d has gone on, after its time-out of %s; `continue` waits for the next hit",
		spot->halt.tid, limit.text);
}

/* Returns when it is next due. */
static uint64_t keep_time(struct loop *loop)
{
	struct xt_holder *holder = &loop->holder;
	uint64_t now_ns = xt_monotonic_ns();

	if (!holder->clients)
		return loop->notify_socket < 0 ? now_ns + ENDING_CHECK_NS : UINT64_MAX;
	if (now_ns >= loop->tally_due_ns) {
		loop->tally_due_ns = now_ns + TALLY_NS;
		for (struct xt_holder_client *client = holder->clients; client;
		     client = client->next)
			xt_breakpoint_notify_tally(holder, client);
	}

	uint64_t due_ns = loop->tally_due_ns;
	for (struct xt_spot *spot = holder->spots; spot; spot = spot->next) {
		if (spot->halt.phase == XT_HALT_NONE || spot->halt.is_ending)
			continue;
		if (now_ns >= spot->halt.deadline_ns)
			time_out(spot);
		else
			due_ns = xt_min(xt_min(due_ns, spot->halt.deadline_ns),
					xt_halt_check_backlog(spot, now_ns));
	}
	return due_ns;
}

static void dismiss(struct loop *loop, struct xt_holder_client *client)
{
	xt_debugger_leave(&loop->holder, client);
	xt_breakpoint_delete(&loop->holder, client);
	xt_breakpoint_notify_tally(&loop->holder, client);
	xt_channel_flush(&client->channel);
	xt_channel_close(&client->channel);
	free(client);
	loop->is_busy = true;
	/* The next holder begins afresh, and small. */
	if (!--loop->client_count)
		xt_close(&loop->notify_socket);
}

static void send_answers(struct loop *loop)
{
	for (struct xt_holder_client *client, **link = &loop->holder.clients; (client = *link);) {
		if (xt_channel_flush(&client->channel) ||
		    xt_channel_backlog(&client->channel) > MAX_BACKLOG_BYTES ||
		    client->is_leaving) {
			*link = client->next;
			dismiss(loop, client);
		} else {
			link = &client->next;
		}
	}
	xt_breakpoints_free_deleted(&loop->holder);
}

static void take_turn(struct loop *loop)
{
	struct pollfd polls[POLL_CLIENTS + MAX_CLIENTS];
	uint64_t due_ns = keep_time(loop);
	size_t count = POLL_CLIENTS;

	send_answers(loop);
	polls[POLL_SIGNALS] = (struct pollfd){ loop->signals, POLLIN };
	polls[POLL_NOTIFY_SOCKET] = (struct pollfd){ loop->notify_socket, POLLIN };
	for (struct xt_holder_client *client = loop->holder.clients; client; client = client->next)
		polls[count++] = xt_channel_pollfd(&client->channel);
	poll(polls, count, loop->is_busy ? 0 : xt_poll_timeout_ms(due_ns));
	loop->is_busy = false;
	if (polls[POLL_NOTIFY_SOCKET].revents)
		admit(loop);
	take_signals(loop);
	take_stops(loop);
	for (struct xt_holder_client *client = loop->holder.clients; client; client = client->next)
		take_requests(loop, client);
}

void xt_holder_run(const struct xt_config *config, int notify_socket)
{
	struct xt_error unused;
	struct loop loop = { .holder.config = config,
			     .signals = xt_signals_take(XT_SIGNAL(SIGCHLD), &unused),
			     .notify_socket = notify_socket };

	xt_allow_many_files();
	while (loop.notify_socket >= 0 || loop.holder.clients || loop.holder.spots ||
	       xt_traps_are_going(&loop.holder.traps))
		take_turn(&loop);
}
