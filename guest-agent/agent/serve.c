#include "guest-agent/agent/serve.h"

#include "formats/base/clock.h"
#include "guest-agent/agent/run.h"

enum {
	FLUSH_MS = 500,
	FOLLOW_MS = XT_WIRE_PROMISE_MS / 2,
	HOME_CHECK_MS = 1000,
	GREETING_MS = 30000,
	LINGER_MS = 2000,
	/* Limits for each turn of the loop, so that no job starves the others. */
	REQUESTS_IN_TURN = 64,
	PACKETS_IN_TURN = 4,
	/* We stop reading requests from a home that does not read our answers. */
	MAX_BACKLOG_BYTES = 2 * XT_WIRE_MAX_BODY_BYTES,
	MAX_DEFERRED_BYTES = XT_WIRE_MAX_BODY_BYTES,
};

struct server {
	const struct xt_serving *serving;
	struct xt_agent_run run;
	struct xt_buffer deferred; /* requests that wait for the end of a pull */
	bool is_busy;		   /* there is more to do at once */
	bool is_agent_ending;
	uint64_t began_ns;
	uint64_t flushed_ns;
	uint64_t checked_ns;
};

static uint64_t after_ms(uint64_t ns, uint64_t ms)
{
	return ns + ms * XT_NS_PER_MS;
}

static bool is_listening(const struct server *server)
{
	return server->run.phase != XT_AGENT_RUN_ENDED &&
	       xt_channel_backlog(&server->run.channel) < MAX_BACKLOG_BYTES;
}

static int hand_over(struct server *server, const struct xt_wire_message *request,
		     struct xt_error *err)
{
	struct xt_agent_run *run = &server->run;

	if (!*run->config->breakable)
		return XT_FAIL(err, EPERM, "break-not-allowed",
			       "the agent's configuration allows no breakpoints");
	run->phase = XT_AGENT_RUN_ENDED;
	return xt_relay(server->serving, &run->channel, request, err);
}

static int take_request(struct server *server, const struct xt_wire_message *request,
			struct xt_error *err)
{
	bool is_immediate = request->type == XT_WIRE_PING || request->type == XT_WIRE_MARK ||
			    request->type == XT_WIRE_STORED;

	if ((request->type == XT_WIRE_BREAK || request->type == XT_WIRE_ATTACH) &&
	    server->run.phase == XT_AGENT_RUN_PREPARING)
		return hand_over(server, request, err);
	if (is_immediate || (!server->run.sender.is_pulling && !server->deferred.len))
		return xt_agent_run_answer(&server->run, request, err);
	xt_wire_add(&server->deferred, request->type, request->body);
	if (server->deferred.failed || server->deferred.len > MAX_DEFERRED_BYTES)
		return XT_FAIL(err, E2BIG, "bad-message", "home sent too much during a pull");
	return 0;
}

static int answer_deferred(struct server *server, struct xt_error *err)
{
	struct xt_span rest = xt_buffer_borrow(&server->deferred);
	struct xt_wire_message request;
	int result = 0;

	while (!result && rest.len && !server->run.sender.is_pulling && is_listening(server))
		result = xt_wire_take(&rest, &request, err)
				 ?: xt_agent_run_answer(&server->run, &request, err);
	xt_buffer_consume(&server->deferred, server->deferred.len - rest.len);
	return result;
}

static int take_requests(struct server *server, struct xt_error *err)
{
	struct xt_channel *channel = &server->run.channel;
	struct xt_wire_message request;

	for (int i = 0; i < REQUESTS_IN_TURN && is_listening(server); i++) {
		int result = xt_channel_receive(channel, &request, err);

		if (result == -EAGAIN)
			return 0;
		if (result)
			xt_error_prefix(err, "the agent got a bad message from its home");
		/* Each answer leaves at once, since home times some of them. */
		result = result ?: take_request(server, &request, err) ?: xt_channel_flush(channel);
		if (result)
			return result;
	}
	server->is_busy |= is_listening(server);
	return 0;
}

static uint64_t find_flush_deadline(const struct server *server)
{
	return after_ms(server->flushed_ns, server->run.sender.is_following ? FOLLOW_MS : FLUSH_MS);
}

static void collect(struct server *server)
{
	struct xt_agent_run *run = &server->run;
	uint64_t now_ns = xt_monotonic_ns();
	bool must_flush = now_ns >= find_flush_deadline(server);

	if (run->phase != XT_AGENT_RUN_RUNNING ||
	    (!must_flush && now_ns < xt_sources_due_ns(&run->sources)))
		return;

	uint64_t time = xt_agent_run_check_time(run);
	bool has_more = xt_sources_drain(&run->sources, time);
	xt_agent_run_announce(run);
	if (!must_flush)
		return;
	/* A round that ended early is complete only up to the last event that it wrote. */
	if (has_more)
		time = xt_max(run->state.time,
			      xt_packet_writer_sum(&run->sources.writer).last_time);
	xt_agent_run_flush(run, time);
	server->flushed_ns = now_ns;
}

static int send_packets(struct server *server, struct xt_error *err)
{
	struct xt_agent_run *run = &server->run;

	for (int i = 0; i < PACKETS_IN_TURN; i++) {
		int result = xt_channel_flush(&run->channel);

		if (result || xt_channel_backlog(&run->channel) || run->phase == XT_AGENT_RUN_ENDED)
			return result;
		result = xt_sender_queue(&run->sender, &run->sources.writer.spool, &run->channel,
					 err);
		if (result <= 0)
			return result;
	}
	server->is_busy = true;
	return 0;
}

static int check_home(struct server *server, struct xt_error *err)
{
	uint64_t now_ns = xt_monotonic_ns();

	if (server->run.phase == XT_AGENT_RUN_UNGREETED &&
	    now_ns >= after_ms(server->began_ns, GREETING_MS))
		return XT_FAIL(err, ETIMEDOUT, "no-greeting",
			       "home opened a channel, but sent no HELLO");
	if (server->run.sources.writer.is_closed)
		return -EPIPE;
	if (!server->serving->is_home_gone || now_ns < after_ms(server->checked_ns, HOME_CHECK_MS))
		return 0;
	server->checked_ns = now_ns;
	return server->serving->is_home_gone(&server->run.channel.transport) ? -EPIPE : 0;
}

static uint64_t find_deadline(const struct server *server)
{
	uint64_t deadline_ns = UINT64_MAX;

	if (server->is_busy ||
	    (server->deferred.len && !server->run.sender.is_pulling && is_listening(server)))
		return 0;
	if (server->run.phase == XT_AGENT_RUN_UNGREETED)
		deadline_ns = after_ms(server->began_ns, GREETING_MS);
	if (server->run.phase == XT_AGENT_RUN_RUNNING)
		deadline_ns = find_flush_deadline(server);
	if (server->serving->is_home_gone)
		deadline_ns = xt_min(deadline_ns, after_ms(server->checked_ns, HOME_CHECK_MS));
	return deadline_ns;
}

/* While we do not read, polling for input would return at once. */
static struct pollfd poll_channel(const struct xt_channel *channel, bool is_reading)
{
	struct pollfd wanted = xt_channel_pollfd(channel);

	if (!is_reading && wanted.events & POLLOUT)
		wanted.events = POLLOUT;
	return wanted;
}

static void wait_for_work(struct server *server)
{
	struct xt_agent_run *run = &server->run;
	struct pollfd polls[] = { poll_channel(&run->channel, is_listening(server)),
				  { server->serving->signals, POLLIN } };

	xt_sources_wait(&run->sources, polls, XT_COUNT(polls), find_deadline(server));
	if (polls[0].revents)
		xt_channel_wake(&run->channel);
	server->is_agent_ending = polls[1].revents;
	xt_agent_run_announce(run);
}

static int take_turn(struct server *server, struct xt_error *err)
{
	server->is_busy = false;

	int result = answer_deferred(server, err) ?: take_requests(server, err);
	bool was_listening = is_listening(server);
	if (result)
		return result;
	collect(server);
	result = send_packets(server, err) ?: check_home(server, err);
	/* What arrived while we were not listening will not wake us again. */
	server->is_busy |= !was_listening && is_listening(server);
	return result;
}

static void flush_before_close(struct xt_channel *channel)
{
	uint64_t deadline_ns = after_ms(xt_monotonic_ns(), LINGER_MS);

	while (xt_channel_flush(channel) == 0 && xt_channel_backlog(channel)) {
		struct pollfd wanted = poll_channel(channel, false);

		if (poll(&wanted, 1, xt_poll_timeout_ms(deadline_ns)) <= 0 ||
		    xt_monotonic_ns() >= deadline_ns)
			return;
		xt_channel_wake(channel);
	}
}

int xt_serve(const struct xt_serving *serving, struct xt_error *err)
{
	struct server server = { serving, .began_ns = xt_monotonic_ns() };
	struct xt_agent_run *run = &server.run;
	int result = 0;

	xt_agent_run_init(run, serving->config, serving->transport);
	while (!result && !server.is_agent_ending) {
		result = take_turn(&server, err);
		if (result || run->phase == XT_AGENT_RUN_ENDED)
			break;
		wait_for_work(&server);
	}
	xt_agent_run_stop(run, !server.is_agent_ending);
	if (result == -ENOMEM)
		result = XT_FAIL_MEMORY(err);
	if (result && result != -EPIPE)
		xt_channel_send_error(&run->channel, XT_WIRE_FAILED, err);
	if (result != -EPIPE)
		flush_before_close(&run->channel);
	xt_agent_run_release(run);
	xt_buffer_release(&server.deferred);
	return result == -EPIPE ? 0 : result;
}
