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
	struct xt_session_conn *link = (struct xt_session_conn *)retiree;

	if (link->ring.memory)
		munmap(link->ring.memory, xt_ring_bytes(&link->ring));
	free(link);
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
	struct xt_session_conn *link = NULL;

	if (fd < 0)
		return NULL;
	if (connect(fd, (const struct sockaddr *)address, sizeof(*address)) == 0 && is_trusted(fd))
		link = malloc(sizeof(*link));
	if (link)
		*link = (struct xt_session_conn){ .retiree.dispose = dispose,
						  .address = *address,
						  .socket = fd };
	else
		close(fd);
	return link;
}

/* The provider of the next events to offer, or NULL. Providers come and go meanwhile. */
static struct xentrail_provider *find_next(struct xt_session_conn *link,
					   struct xentrail_provider *provider)
{
	while (provider && (provider->state[XT_PROVIDER_SERIAL] < link->serial ||
			    (provider->state[XT_PROVIDER_SERIAL] == link->serial &&
			     link->first_event == provider->event_count)))
		provider = provider->next;
	if (provider && provider->state[XT_PROVIDER_SERIAL] != link->serial) {
		link->serial = provider->state[XT_PROVIDER_SERIAL];
		link->first_event = 0;
	}
	return provider;
}

static size_t add_events(struct xt_session_conn *link, const struct xentrail_provider *provider,
			 char *text)
{
	char *end = text;

	for (uint32_t i = link->first_event;
	     i < provider->event_count && link->offered_count < XT_OFFER_MAX_EVENTS; i++) {
		const struct xentrail_event *event = &provider->events[i];

		if (sizeof(struct xt_offer_head) + (end - text) + strlen(event->name) +
			    strlen(event->fields) + 2 >
		    XT_OFFER_MAX_BYTES)
			break;
		end = stpcpy(stpcpy(end, event->name) + 1, event->fields) + 1;
		link->offered_count++;
	}
	return end - text;
}

static bool offer(struct xt_session_conn *link, struct xentrail_provider *providers)
{
	const struct xentrail_provider *provider = find_next(link, providers);

	if (!provider && !link->troubles)
		return true;

	struct xt_offer_head *head = malloc(XT_OFFER_MAX_BYTES);
	if (!head)
		return false;
	head->version = htole16(XT_PROGRAM_PROTOCOL);
	head->flags = htole16(link->troubles | (XT_CAN_READ_TSC ? XT_OFFER_HAS_TSC : 0));
	link->troubles = 0;
	link->offered_count = 0;
	link->is_offering = true;

	size_t len =
		sizeof(*head) + (provider ? add_events(link, provider, (char *)(head + 1)) : 0);
	bool is_sent = (!provider || link->offered_count) &&
		       send(link->socket, head, len, MSG_NOSIGNAL) == (ssize_t)len;
	free(head);
	return is_sent;
}

/* So that writers take no page faults. They begin with a CPU buffer's first blocks, and return to
 * them.
 */
static void prefault(const struct xt_app_ring *ring, uint32_t cpu_buffer, uint32_t block_count)
{
	size_t page_bytes = sysconf(_SC_PAGESIZE);
	uint8_t *first = (uint8_t *)xt_ring_slots(ring, cpu_buffer, 0);
	const uint8_t *end = first + (size_t)block_count * ring->block_bytes;

	first -= (uintptr_t)first % page_bytes;
	if (madvise(first, end - first, POPULATE_FOR_WRITING) == 0 || errno != EINVAL)
		return;
	/* Before Linux 5.14. Reading shared memory maps it for writing too. */
	for (const volatile uint8_t *page = first; page < end; page += page_bytes)
		(void)*page;
}

static void map_ring(struct xt_session_conn *link, const struct xt_offer_answer *answer, int fd)
{
	struct xt_app_ring ring = {
		.cpu_buffer_count = le32toh(answer->cpu_buffer_count),
		.block_bytes = le32toh(answer->block_bytes),
		.overwrites = le16toh(answer->flags) & XT_ANSWER_OVERWRITES,
		.has_tsc = le16toh(answer->flags) & XT_ANSWER_HAS_TSC,
	};
	uint32_t block_count =
		xt_min(le16toh(answer->flags) / XT_ANSWER_PREFAULT_BLOCK, XT_RING_BLOCKS);

	if (link->ring.memory || xt_ring_bytes(&ring) > SIZE_MAX / 2)
		return;
	ring.memory = mmap(NULL, xt_ring_bytes(&ring), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (ring.memory == MAP_FAILED)
		return;
	/* The session has the events, and a core would be larger by every untouched page. */
	madvise(ring.memory, xt_ring_bytes(&ring), MADV_DONTDUMP);
	for (uint32_t cpu_buffer = 0; block_count && cpu_buffer < ring.cpu_buffer_count;
	     cpu_buffer++)
		prefault(&ring, cpu_buffer, block_count);
	link->ring = ring;
}

static void enable(struct xt_session_conn *link, const struct xt_offer_answer *answer,
		   struct xentrail_provider *provider)
{
	while (provider && provider->state[XT_PROVIDER_SERIAL] != link->serial)
		provider = provider->next;
	for (uint32_t i = 0; provider && i < link->offered_count; i++) {
		struct xentrail_event *event = &provider->events[link->first_event + i];
		uint16_t class = le16toh(answer->classes[i]);

		if (class != XT_NOT_WANTED &&
		    (!link->ring.memory || !xt_routes_add(event, &link->ring, class)))
			link->troubles |= XT_OFFER_CANNOT_MAP;
	}
	link->first_event += link->offered_count;
	link->is_offering = false;
}

static bool callback(struct xt_session_conn *link, struct xentrail_provider *providers)
{
	_Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))];
	struct xt_offer_answer answer;
	struct msghdr message = { .msg_iov = &(struct iovec){ &answer, sizeof(answer) },
				  .msg_iovlen = 1,
				  .msg_control = control,
				  .msg_controllen = sizeof(control) };
	ssize_t len = recvmsg(link->socket, &message, MSG_CMSG_CLOEXEC);
	int fd = -1;

	if (len <= 0)
		return len < 0 && (errno == EAGAIN || errno == EINTR);

	const struct cmsghdr *rights = CMSG_FIRSTHDR(&message);
	if (rights && rights->cmsg_type == SCM_RIGHTS)
		memcpy(&fd, CMSG_DATA(rights), sizeof(fd));

	bool is_right = link->is_offering && le16toh(answer.version) == XT_PROGRAM_PROTOCOL &&
			(size_t)len == offsetof(struct xt_offer_answer, classes) +
					       link->offered_count * sizeof(*answer.classes);
	if (is_right && fd >= 0)
		map_ring(link, &answer, fd);
	if (fd >= 0)
		close(fd);
	if (is_right)
		enable(link, &answer, providers);
	return is_right;
}

bool xt_session_conn_step(struct xt_session_conn *link, struct xentrail_provider *providers)
{
	return callback(link, providers) && (link->is_offering || offer(link, providers));
}

void xt_session_conn_retire(struct xt_session_conn *link, struct xentrail_provider *providers)
{
	for (struct xentrail_provider *provider = providers; provider; provider = provider->next)
		xt_routes_remove(provider, &link->ring);
	/* A late writer needs the addresses, but not the memory; and a child must not keep it. */
	if (link->ring.memory)
		(void)!mmap(link->ring.memory, xt_ring_bytes(&link->ring), PROT_READ | PROT_WRITE,
			    MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED | MAP_NORESERVE, -1, 0);
	xt_rcu_retire(&link->retiree);
}
