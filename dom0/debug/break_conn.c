#include "dom0/debug/break_conn.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "dom0/session/agents/guest_match.h"
#include "formats/base/clock.h"
#include "formats/base/random.h"
#include "formats/wire/halt.h"

#define LIFE_CHECK_NS XT_NS_PER_S
#define RETRY_NS (20 * XT_NS_PER_MS)

enum {
	UNASKED_AT_FIRST = 10000,
	UNASKED_PER_SECOND = 1000,
};

static bool allows_breakpoints(const struct xt_agent_info *info)
{
	char listed[sizeof(info->abilities) + 2];

	snprintf(listed, sizeof(listed), ",%s,", info->abilities);
	return strstr(listed, "," XT_BREAK_ABILITY ",");
}

int xt_break_conn_find(struct xt_break_conn *conn, struct xt_log *log, const char *word,
		       struct xt_error *err)
{
	struct xt_guest *list = NULL;
	size_t count = 0;

	if (xt_guests_open(log, &conn->guests, err) ||
	    xt_guests_list(conn->guests, &list, &count, err))
		return -EIO;

	const struct xt_guest *guest = xt_guests_find(list, count, word, err);
	if (guest)
		conn->guest = *guest;
	free(list);
	if (!guest || xt_guest_check(&conn->guest, xt_guests_borrow_home(conn->guests), err))
		return -ENOENT;
	if (!allows_breakpoints(&conn->guest.info))
		return XT_FAIL(
			err, EPERM, "break-not-allowed",
			"the agent of %s allows no breakpoints; on x86-64, its owner can name programs after \"break =\" in its configuration",
			conn->guest.name);
	return 0;
}

static int fail_for_silence(const struct xt_break_conn *conn, struct xt_error *err)
{
	return XT_FAIL(err, ETIME, "silent", "its agent did not answer in %s; is the guest paused?",
		       xt_format_duration(conn->timeout_ns).text);
}

static int fail_for_cancel(struct xt_error *err)
{
	return XT_FAIL(err, EINTR, "interrupted", "interrupted while waiting for its agent");
}

static int connect_to_agent(struct xt_break_conn *conn, uint32_t number, struct xt_error *err)
{
	uint32_t domain = conn->guest.domain;
	struct xt_run_token token;

	snprintf(token.text, sizeof(token.text), "%08x", number);

	int result = xt_guests_call(conn->guests, domain, &token, err) ?: -EAGAIN;
	while (result == -EAGAIN && xt_monotonic_ns() < conn->opened_ns + conn->timeout_ns) {
		xt_loop_wait(conn->loop, NULL, 0, xt_monotonic_ns() + RETRY_NS);
		if (conn->loop->stop)
			result = fail_for_cancel(err);
		else
			result = xt_guests_connect(conn->guests, domain, &token,
						   &conn->channel.transport, err);
	}
	xt_guests_withdraw_call(conn->guests, domain, &token);
	return result == -EAGAIN ? fail_for_silence(conn, err) : result;
}

int xt_break_conn_call(struct xt_break_conn *conn, struct xt_error *err)
{
	struct xt_wire_message welcome;
	struct xt_kv hello = { 0 };
	char run[XT_WIRE_RUN_DIGITS + 1];
	uint64_t number = xt_random_word();

	conn->opened_ns = xt_monotonic_ns();
	if (connect_to_agent(conn, number, err))
		return -EIO;
	snprintf(run, sizeof(run), "%016" PRIx64, number);
	xt_kv_add_text(&hello, "run", run);
	if (xt_break_conn_ask(conn, XT_WIRE_HELLO, &hello, &welcome, err))
		return -EIO;
	return welcome.type == XT_WIRE_WELCOME ? 0 : xt_break_conn_refuse_message(&welcome, err);
}

void xt_break_conn_close(struct xt_break_conn *conn)
{
	xt_channel_close(&conn->channel);
	xt_guests_close(conn->guests);
	conn->guests = NULL;
}

int xt_break_conn_refuse_message(const struct xt_wire_message *message, struct xt_error *err)
{
	return XT_FAIL(err, EBADMSG, "bad-message", "it sent a message of type %u out of turn",
		       message->type);
}

int xt_break_conn_charge(struct xt_break_conn *conn, struct xt_error *err)
{
	uint64_t seconds = (xt_monotonic_ns() - conn->opened_ns) / XT_NS_PER_S;

	if (++conn->unasked_count > UNASKED_AT_FIRST + UNASKED_PER_SECOND * seconds)
		return XT_FAIL(err, EBADMSG, "flood", "it floods home with messages");
	return 0;
}

/* Returns -EAGAIN if there is none for the caller yet. */
static int receive(struct xt_break_conn *conn, struct xt_wire_message *message,
		   struct xt_error *err)
{
	int result;

	xt_channel_flush(&conn->channel);
	while ((result = xt_channel_receive(&conn->channel, message, err)) == 0 &&
	       message->type == XT_WIRE_NOTE) {
		struct xt_error note;

		if (xt_break_conn_charge(conn, err))
			return -EBADMSG;
		xt_wire_read_error(&message->item, &note);
		xt_note(&conn->notes, note.tag, "%s: %s", conn->guest.name, note.text);
	}
	if (result || message->type != XT_WIRE_FAILED)
		return result == -EPIPE
			       ? xt_guests_explain_loss(conn->guests, conn->guest.domain, err)
			       : result;
	xt_wire_read_error(&message->item, err);
	return -ECONNABORTED;
}

int xt_break_conn_await(struct xt_break_conn *conn, int own_fd, uint64_t deadline_ns,
			struct xt_wire_message *message, struct xt_error *err)
{
	uint64_t check_ns = xt_monotonic_ns() + LIFE_CHECK_NS;

	/* A loop that takes signals has a turn before each message, or a flood would hold them. */
	for (uint64_t wake_ns = 0;; wake_ns = xt_min(deadline_ns, check_ns)) {
		struct pollfd fds[] = { xt_channel_pollfd(&conn->channel), { own_fd, POLLIN } };

		if (wake_ns || conn->loop->is_open)
			xt_loop_wait(conn->loop, fds, XT_COUNT(fds), wake_ns);
		if (fds[0].revents)
			xt_channel_wake(&conn->channel);
		if (conn->loop->stop >= (conn->is_ending ? XT_STOP_ABANDON : XT_STOP_FINISH))
			return fail_for_cancel(err);

		int result = receive(conn, message, err);
		if (result != -EAGAIN)
			return result;
		if (fds[1].revents)
			return fail_for_cancel(err);

		uint64_t now_ns = xt_monotonic_ns();
		if (now_ns >= deadline_ns)
			return fail_for_silence(conn, err);
		if (now_ns < check_ns)
			continue;
		/* A domain that is destroyed closes no channel. */
		if (!xt_guests_is_alive(conn->guests, conn->guest.domain))
			return xt_guests_explain_loss(conn->guests, conn->guest.domain, err);
		check_ns = now_ns + LIFE_CHECK_NS;
	}
}

int xt_break_conn_ask(struct xt_break_conn *conn, enum xt_wire_type type, struct xt_kv *request,
		      struct xt_wire_message *answer, struct xt_error *err)
{
	xt_channel_send_item(&conn->channel, type, request);

	int result =
		xt_break_conn_await(conn, -1, xt_monotonic_ns() + conn->timeout_ns, answer, err);
	if (result || answer->type != XT_WIRE_REFUSED)
		return result == -EPERM ? -EIO : result;
	xt_wire_read_error(&answer->item, err);
	return -EPERM;
}
