#include "guest-agent/lib/session_conn.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include "guest-agent/lib/ring_writer.h"

enum {
	POPULATE_FOR_WRITING = 23, /* MADV_POPULATE_WRITE, which older headers lack */
};

static void dispose(struct xt_retiree *retiree)
{
	struct xt_session_conn *conn = (struct xt_session_conn *)retiree;

	if (conn->ring.memory)
		munmap(conn->ring.memory, xt_ring_bytes(&conn->ring));
	free(conn);
}

/* Events can hold secrets, so they go only to one who could read our memory anyway. */
static bool is_trusted(int socket)
{
	struct ucred peer;
	socklen_t len = sizeof(peer);

	return getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &len) == 0 &&
	       (peer.uid == 0 || (peer.uid == getuid() && peer.uid == geteuid()));
}

struct xt_session_conn *xt_session_conn_open(const struct sockaddr_un *address)
{
	int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	struct xt_session_conn *conn = NULL;

	if (fd < 0)
		return NULL;
	if (connect(fd, (const struct sockaddr *)address, sizeof(*address)) == 0 && is_trusted(fd))
		conn = malloc(sizeof(*conn));
	if (conn)
		*conn = (struct xt_session_conn){ .retiree.dispose = dispose,
						  .address = *address,
						  .socket = fd };
	else
		close(fd);
	return conn;
}

/* The provider of the next events to offer, or NULL. Providers come and go meanwhile. */
static struct xentrail_provider *find_next(struct xt_session_conn *conn,
					   struct xentrail_provider *provider)
{
	while (provider && (provider->state[XT_PROVIDER_SERIAL] < conn->serial ||
			    (provider->state[XT_PROVIDER_SERIAL] == conn->serial &&
			     conn->first_event == provider->event_count)))
		provider = provider->next;
	if (provider && provider->state[XT_PROVIDER_SERIAL] != conn->serial) {
		conn->serial = provider->state[XT_PROVIDER_SERIAL];
		conn->first_event = 0;
	}
	return provider;
}

static size_t add_events(struct xt_session_conn *conn, const struct xentrail_provider *provider,
			 char *text)
{
	char *end = text;

	for (uint32_t i = conn->first_event;
	     i < provider->event_count && conn->offered_count < XT_OFFER_MAX_EVENTS; i++) {
		const struct xentrail_event *event = &provider->events[i];

		if (sizeof(struct xt_offer_head) + (end - text) + strlen(event->name) +
			    strlen(event->fields) + 2 >
		    XT_OFFER_MAX_BYTES)
			break;
		end = stpcpy(stpcpy(end, event->name) + 1, event->fields) + 1;
		conn->offered_count++;
	}
	return end - text;
}

static bool offer(struct xt_session_conn *conn, struct xentrail_provider *providers)
{
	const struct xentrail_provider *provider = find_next(conn, providers);

	if (!provider && !conn->offer_flags)
		return true;

	struct xt_offer_head *head = malloc(XT_OFFER_MAX_BYTES);
	if (!head)
		return false;
	head->version = htole16(XT_PROGRAM_PROTOCOL);
	head->flags = htole16(conn->offer_flags | (XT_CAN_READ_TSC ? XT_OFFER_HAS_TSC : 0));
	conn->offer_flags = 0;
	conn->offered_count = 0;
	conn->is_offering = true;

	size_t len =
		sizeof(*head) + (provider ? add_events(conn, provider, (char *)(head + 1)) : 0);
	bool is_sent = (!provider || conn->offered_count) &&
		       send(conn->socket, head, len, MSG_NOSIGNAL) == (ssize_t)len;
	free(head);
	return is_sent;
}

/* Spare writers the page faults. They use a CPU buffer's first blocks most. */
static void prefault(const struct xt_app_ring *ring, uint32_t cpu, uint32_t block_count)
{
	size_t page_bytes = sysconf(_SC_PAGESIZE);
	uint8_t *first = (uint8_t *)xt_ring_slots(ring, cpu, 0);
	const uint8_t *end = first + (size_t)block_count * ring->block_bytes;

	first -= (uintptr_t)first % page_bytes;
	if (madvise(first, end - first, POPULATE_FOR_WRITING) == 0 || errno != EINVAL)
		return;
	/* Before Linux 5.14. Reading shared memory maps it for writing too. */
	for (const volatile uint8_t *page = first; page < end; page += page_bytes)
		(void)*page;
}

static void map_ring(struct xt_session_conn *conn, const struct xt_offer_answer *answer, int fd)
{
	struct xt_app_ring ring = {
		.cpu_count = le32toh(answer->cpu_count),
		.block_bytes = le32toh(answer->block_bytes),
		.overwrites = le16toh(answer->flags) & XT_ANSWER_OVERWRITES,
		.has_tsc = le16toh(answer->flags) & XT_ANSWER_HAS_TSC,
	};
	uint32_t block_count =
		xt_min(le16toh(answer->flags) / XT_ANSWER_PREFAULT_BLOCK, XT_RING_BLOCKS);

	if (conn->ring.memory || xt_ring_bytes(&ring) > SIZE_MAX / 2)
		return;
	ring.memory = mmap(NULL, xt_ring_bytes(&ring), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (ring.memory == MAP_FAILED)
		return;
	/* The session has the events, and a core would be larger by every untouched page. */
	madvise(ring.memory, xt_ring_bytes(&ring), MADV_DONTDUMP);
	for (uint32_t cpu = 0; block_count && cpu < ring.cpu_count; cpu++)
		prefault(&ring, cpu, block_count);
	conn->ring = ring;
}

static void enable(struct xt_session_conn *conn, const struct xt_offer_answer *answer,
		   struct xentrail_provider *provider)
{
	while (provider && provider->state[XT_PROVIDER_SERIAL] != conn->serial)
		provider = provider->next;
	for (uint32_t i = 0; provider && i < conn->offered_count; i++) {
		struct xentrail_event *event = &provider->events[conn->first_event + i];
		uint16_t class = le16toh(answer->classes[i]);

		if (class != XT_NOT_WANTED &&
		    (!conn->ring.memory || !xt_routes_add(event, &conn->ring, class)))
			conn->offer_flags |= XT_OFFER_CANNOT_MAP;
	}
	conn->first_event += conn->offered_count;
	conn->is_offering = false;
}

static bool take_answer(struct xt_session_conn *conn, struct xentrail_provider *providers)
{
	_Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))];
	struct xt_offer_answer answer;
	struct msghdr message = { .msg_iov = &(struct iovec){ &answer, sizeof(answer) },
				  .msg_iovlen = 1,
				  .msg_control = control,
				  .msg_controllen = sizeof(control) };
	ssize_t len = recvmsg(conn->socket, &message, MSG_CMSG_CLOEXEC);
	int fd = -1;

	if (len <= 0)
		return len < 0 && (errno == EAGAIN || errno == EINTR);

	const struct cmsghdr *rights = CMSG_FIRSTHDR(&message);
	if (rights && rights->cmsg_type == SCM_RIGHTS)
		memcpy(&fd, CMSG_DATA(rights), sizeof(fd));

	bool is_right = conn->is_offering && le16toh(answer.version) == XT_PROGRAM_PROTOCOL &&
			(size_t)len == offsetof(struct xt_offer_answer, classes) +
					       conn->offered_count * sizeof(*answer.classes);
	if (is_right && fd >= 0)
		map_ring(conn, &answer, fd);
	if (fd >= 0)
		close(fd);
	if (is_right)
		enable(conn, &answer, providers);
	return is_right;
}

bool xt_session_conn_step(struct xt_session_conn *conn, struct xentrail_provider *providers)
{
	return take_answer(conn, providers) && (conn->is_offering || offer(conn, providers));
}

void xt_session_conn_retire(struct xt_session_conn *conn, struct xentrail_provider *providers)
{
	for (struct xentrail_provider *provider = providers; provider; provider = provider->next)
		xt_routes_remove(provider, &conn->ring);
	/* A late writer needs the addresses, but not the memory; and a child must not keep it. */
	if (conn->ring.memory)
		(void)!mmap(conn->ring.memory, xt_ring_bytes(&conn->ring), PROT_READ | PROT_WRITE,
			    MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED | MAP_NORESERVE, -1, 0);
	xt_rcu_retire(&conn->retiree);
}
