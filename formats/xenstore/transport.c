#include "formats/xenstore/transport.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>
#include <xenstore.h>

#include "formats/base/clock.h"
#include "formats/base/io.h"
#include "formats/base/span.h"
#include "formats/xenstore/chunks.h"
#include "formats/xenstore/watch.h"

#define HEARTBEAT_NS (3 * XT_NS_PER_S)
/* A peer that changes its keys to no purpose gets 1,000 turns a second. */
#define IDLE_TURN_NS XT_NS_PER_MS

enum {
	/* They are counted, and not timed, since a paused guest's clock jumps. */
	MAX_MISSED_HEARTBEATS = 5,
	BUFFER_BYTES = 64 * 1024,
	/* How long closing waits for the thread, beyond its linger. */
	CLOSING_MS = 1000,
};

struct side {
	const char *name;
	unsigned int key_count;
	/* How long it waits for the peer to take its last chunks. */
	int linger_ms;
};

static const struct side agent_side = { "agent", 16, 2000 };
static const struct side home_side = { "home", 4, 200 };

struct relay {
	const struct side *own;
	const struct side *peer;
	struct xs_handle *store;
	char dir[96];
	int socket;
	int watch;
	struct xt_chunk_codec *codec;

	struct xt_chunk_status status;
	uint64_t reported_taken;
	uint64_t sent;
	struct xt_span unsent;
	bool has_sent_all; /* the user has closed, and all that it wrote is in chunks */

	bool has_peer;
	struct xt_chunk_status peer_status;
	bool may_have_chunks;
	struct xt_span undelivered;

	uint64_t heartbeat_due_ns;
	unsigned int missed_heartbeats;
	uint64_t closing_deadline_ns; /* 0 while the user has it open */

	uint8_t outgoing[BUFFER_BYTES];
	uint8_t incoming[BUFFER_BYTES];
};

struct path {
	char text[128];
};

static struct path locate(const struct relay *relay, const struct side *side, const char *suffix)
{
	struct path path;

	snprintf(path.text, sizeof(path.text), "%s/%s%s", relay->dir, side->name, suffix);
	return path;
}

static struct path locate_chunk(const struct relay *relay, const struct side *side, uint64_t number)
{
	char suffix[16];

	snprintf(suffix, sizeof(suffix), "/%u", (unsigned int)(number % side->key_count));
	return locate(relay, side, suffix);
}

static char *read_key(const struct relay *relay, struct path path)
{
	return xs_read(relay->store, XBT_NULL, path.text, NULL);
}

static bool write_key(const struct relay *relay, struct path path, const char *text)
{
	return xs_write(relay->store, XBT_NULL, path.text, text, strlen(text));
}

static bool write_status(struct relay *relay)
{
	char text[XT_CHUNK_TEXT_BYTES];

	xt_chunk_codec_format_status(relay->codec, &relay->status, text);
	relay->reported_taken = relay->status.taken;
	return write_key(relay, locate(relay, relay->own, "/status"), text);
}

/* Here and below, false means that the channel is over. */
static bool read_status(struct relay *relay)
{
	char *text = read_key(relay, locate(relay, relay->peer, "/status"));
	uint64_t last_heartbeat = relay->peer_status.heartbeat;
	bool is_awaited = text && !*text && !relay->has_peer;

	relay->has_peer = text &&
			  xt_chunk_codec_parse_status(relay->codec, text, &relay->peer_status) &&
			  relay->peer_status.taken <= relay->sent;
	free(text);
	if (relay->peer_status.heartbeat != last_heartbeat)
		relay->missed_heartbeats = 0;
	/* The status is read first, so one that says closed comes after all the chunks. */
	relay->may_have_chunks = relay->has_peer;
	return relay->has_peer || is_awaited;
}

static bool take_chunk(struct relay *relay)
{
	char *text = read_key(relay, locate_chunk(relay, relay->peer, relay->status.taken));
	int result = text ? xt_chunk_codec_take(relay->codec, relay->status.taken, text) : -EPIPE;

	free(text);
	relay->may_have_chunks = result == 0;
	if (result)
		return result == -EAGAIN;
	return ++relay->status.taken - relay->reported_taken < relay->peer->key_count / 2 ||
	       write_status(relay);
}

/* Returns whether all of it went. A user that has closed wants none. */
static bool deliver(struct relay *relay)
{
	struct xt_span *rest = &relay->undelivered;

	while (rest->len && !relay->closing_deadline_ns) {
		ssize_t sent = send(relay->socket, rest->data, rest->len, MSG_NOSIGNAL);

		if (sent < 0)
			return false;
		xt_span_skip(rest, sent);
	}
	rest->len = 0;
	return true;
}

/* A turn takes only so many chunks, so that the other direction has its turn too. */
static bool receive_chunks(struct relay *relay)
{
	uint64_t end = relay->status.taken + relay->peer->key_count;

	while (deliver(relay)) {
		ssize_t got = xt_chunk_codec_read(relay->codec, relay->incoming, BUFFER_BYTES);

		if (got < 0)
			return false;
		relay->undelivered = (struct xt_span){ relay->incoming, got };
		if (got)
			continue;
		if (!relay->may_have_chunks || relay->status.taken == end)
			return relay->may_have_chunks || !relay->peer_status.is_closed;
		if (!take_chunk(relay))
			return false;
	}
	return true;
}

static bool has_room(const struct relay *relay)
{
	return relay->has_peer && !relay->has_sent_all &&
	       relay->sent - relay->peer_status.taken < relay->own->key_count;
}

static bool send_chunks(struct relay *relay)
{
	char text[XT_CHUNK_TEXT_BYTES];

	while (has_room(relay)) {
		int result = xt_chunk_codec_encode(relay->codec, relay->sent, &relay->unsent, text);

		if (result < 0 ||
		    (result &&
		     !write_key(relay, locate_chunk(relay, relay->own, relay->sent), text)))
			return false;
		relay->sent += result;
		if (result)
			continue;

		ssize_t got = recv(relay->socket, relay->outgoing, BUFFER_BYTES, 0);
		if (got < 0 && errno == EAGAIN)
			return true;
		relay->has_sent_all = got <= 0;
		relay->unsent = (struct xt_span){ relay->outgoing, got > 0 ? got : 0 };
	}
	return true;
}

static bool keep_time(struct relay *relay)
{
	uint64_t now_ns = xt_monotonic_ns();

	if (relay->closing_deadline_ns && now_ns >= relay->closing_deadline_ns)
		return false;
	if (now_ns < relay->heartbeat_due_ns)
		return true;
	relay->heartbeat_due_ns = now_ns + HEARTBEAT_NS;
	if (relay->own == &agent_side)
		return !relay->has_peer || ++relay->missed_heartbeats <= MAX_MISSED_HEARTBEATS;
	relay->status.heartbeat++;
	return write_status(relay);
}

/* Home's last chunks stay until the agent has read them. The agent's go when its process ends. */
static bool finish_sending(struct relay *relay)
{
	if (!relay->has_sent_all || relay->status.is_closed)
		return true;
	relay->status.is_closed = true;
	return write_status(relay) && relay->own == &agent_side;
}

/* Returns whether the peer's keys have changed. */
static bool wait_for_work(struct relay *relay)
{
	int wanted = (has_room(relay) ? POLLIN : 0) | (relay->undelivered.len ? POLLOUT : 0);
	bool is_closing = relay->closing_deadline_ns;
	struct pollfd polls[] = { { relay->watch, POLLIN },
				  { is_closing && !wanted ? -1 : relay->socket,
				    (short)(wanted | POLLRDHUP) } };
	uint64_t deadline_ns = is_closing ? relay->closing_deadline_ns : relay->heartbeat_due_ns;
	bool is_busy = relay->may_have_chunks && !relay->undelivered.len;

	poll(polls, XT_COUNT(polls), is_busy ? 0 : xt_poll_timeout_ms(deadline_ns));
	if (!is_closing && polls[1].revents & (POLLRDHUP | POLLHUP))
		relay->closing_deadline_ns =
			xt_monotonic_ns() + relay->own->linger_ms * XT_NS_PER_MS;
	if (polls[0].revents)
		xt_xs_watch_silence(&relay->watch);
	return polls[0].revents;
}

static void destroy_relay(struct relay *relay)
{
	int saved = errno;

	xs_close(relay->store);
	xt_chunk_codec_destroy(relay->codec);
	xt_close(&relay->watch);
	xt_close(&relay->socket);
	free(relay);
	errno = saved;
}

static void *run_relay(void *context)
{
	struct relay *relay = context;

	for (bool has_news = true; relay->watch >= 0; has_news = wait_for_work(relay)) {
		uint64_t chunks_before = relay->sent + relay->status.taken;

		if ((has_news && !read_status(relay)) || !receive_chunks(relay) ||
		    !send_chunks(relay) || !finish_sending(relay) || !keep_time(relay))
			break;
		if (has_news && relay->sent + relay->status.taken == chunks_before)
			xt_sleep_ns(IDLE_TURN_NS);
	}
	/* A write would make the folders again, if they have gone. */
	if (!relay->status.is_closed && read_status(relay)) {
		relay->status.is_closed = true;
		write_status(relay);
	}
	destroy_relay(relay);
	return NULL;
}

/* The process may end next, so give the thread time to say that we have closed. */
static void close_transport(const struct xt_transport *transport)
{
	const struct side *own = transport->context;
	struct pollfd hang_up = { transport->fd };

	shutdown(transport->fd, SHUT_WR);
	poll(&hang_up, 1, own->linger_ms + CLOSING_MS);
	close(transport->fd);
}

/* It takes over @store. */
static struct relay *create_relay(struct xs_handle *store, const char *dir, bool is_agent)
{
	struct relay *relay = store ? calloc(1, sizeof(*relay)) : NULL;
	if (!relay) {
		xs_close(store);
		return NULL;
	}

	relay->own = is_agent ? &agent_side : &home_side;
	relay->peer = is_agent ? &home_side : &agent_side;
	relay->store = store;
	snprintf(relay->dir, sizeof(relay->dir), "%s", dir);
	relay->socket = -1;
	relay->watch =
		xt_xs_watch_open((const char *[]){ locate(relay, relay->peer, "").text, NULL });
	relay->codec = xt_chunk_codec_create(is_agent);
	if (relay->watch >= 0 && relay->codec)
		return relay;
	destroy_relay(relay);
	return NULL;
}

/* It takes over @relay. */
static int start_relay(struct relay *relay, struct xt_transport *transport)
{
	const struct side *own = relay->own;
	int ends[2] = { -1, -1 };
	pthread_t thread;

	bool has_failed = socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends);
	relay->socket = ends[1];
	if (has_failed || (errno = pthread_create(&thread, NULL, run_relay, relay))) {
		xt_close(&ends[0]);
		destroy_relay(relay);
		return -1;
	}
	pthread_detach(thread);
	*transport = xt_transport_of_socket(ends[0]);
	transport->close = close_transport;
	transport->context = (void *)own;
	transport->max_stop_ns = MAX_MISSED_HEARTBEATS * HEARTBEAT_NS;
	return 0;
}

static bool make_chunk_keys(const struct relay *relay, const struct side *side)
{
	for (unsigned int i = 0; i < side->key_count; i++) {
		if (!write_key(relay, locate_chunk(relay, side, i), ""))
			return false;
	}
	return true;
}

/* A new key has its folder's permissions. */
static bool let_home_write(const struct relay *relay, uint32_t home)
{
	struct path folder = locate(relay, &home_side, "");
	unsigned int count = 0;

	if (!xs_mkdir(relay->store, XBT_NULL, folder.text))
		return false;

	struct xs_permissions *old =
		xs_get_permissions(relay->store, XBT_NULL, folder.text, &count);
	if (!old)
		return false;

	struct xs_permissions list[] = { old[0], { home, XS_PERM_READ | XS_PERM_WRITE } };
	free(old);
	return xs_set_permissions(relay->store, XBT_NULL, folder.text, list, XT_COUNT(list));
}

int xt_xs_transport_serve(struct xs_handle *store, const char *dir, uint32_t home,
			  struct xt_transport *transport)
{
	struct relay *relay = create_relay(store, dir, true);
	if (!relay)
		return -1;

	if (let_home_write(relay, home) &&
	    write_key(relay, locate(relay, &home_side, "/status"), "") &&
	    make_chunk_keys(relay, &home_side) && make_chunk_keys(relay, &agent_side) &&
	    write_status(relay))
		return start_relay(relay, transport);
	destroy_relay(relay);
	return -1;
}

int xt_xs_transport_connect(struct xs_handle *store, const char *dir,
			    struct xt_transport *transport)
{
	struct relay *relay = create_relay(store, dir, false);

	return relay ? start_relay(relay, transport) : -1;
}

bool xt_can_map_own_grants(void)
{
#if defined(__x86_64__) || defined(__i386__)
	char type[64];

	return xt_read_word("/sys/hypervisor/guest_type", type) && strcmp(type, "PV") == 0;
#else
	return true;
#endif
}
