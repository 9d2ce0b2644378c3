#include "guest-agent/sources/programs/program.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include "formats/base/io.h"
#include "guest-agent/lib/include/xentrail/tracepoint.h"

enum {
	LOOKUPS_PER_EXPIRY = 1024,
	COMMON_BYTES = 2 * sizeof(uint32_t) + XT_COMM_BYTES,
};

_Static_assert(COMMON_BYTES + XENTRAIL_MAX_PAYLOAD_BYTES == UINT16_MAX, "a packet holds any event");

static bool read_comm(pid_t pid, uint32_t tid, char comm[XT_COMM_BYTES])
{
	return xt_proc_read(xt_proc_path("%d/task/%u/comm", pid, tid), comm, XT_COMM_BYTES);
}

struct xt_program *xt_program_create(const struct xt_source_env *env, int socket)
{
	struct xt_program *program = NULL;
	struct ucred peer;

	if (getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){ sizeof(peer) }) ||
	    !(program = malloc(sizeof(*program))))
		return NULL;
	*program = (struct xt_program){ env, socket, .pid = peer.pid, .user = peer.uid,
					.connect_time = xt_node_time() };
	read_comm(peer.pid, peer.pid, program->comm);
	xt_program_expire_names(program);
	return program;
}

void xt_program_destroy(struct xt_program *program)
{
	for (uint32_t i = 0; i < program->cpu_count; i++)
		xt_cpu_buffer_reader_release(&program->readers[i]);
	if (program->readers)
		munmap(program->ring.memory, xt_ring_bytes(&program->ring));
	xt_close(&program->socket);
	free(program->readers);
	free(program);
}

/* Returns its descriptor, or -1. It is sealed, since shrinking it would make our reads fault. */
static int make_ring(struct xt_program *program, bool overwrites)
{
	const struct xt_source_env *env = program->env;
	struct xt_app_ring *ring = &program->ring;
	int fd = memfd_create("xentrail-ring", MFD_CLOEXEC | MFD_ALLOW_SEALING);

	*ring = (struct xt_app_ring){
		.memory = MAP_FAILED,
		.cpu_count = env->cpu_count,
		.block_bytes = xt_round_up(env->config->program_buffer_bytes / XT_RING_BLOCKS,
					   XT_RING_MIN_BLOCK_BYTES),
		.overwrites = overwrites,
		.has_tsc = env->clock->is_tsc && program->offer_flags & XT_OFFER_HAS_TSC,
	};
	if (fd >= 0 && ftruncate(fd, (off_t)xt_ring_bytes(ring)) == 0 &&
	    fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) == 0)
		ring->memory =
			mmap(NULL, xt_ring_bytes(ring), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (ring->memory != MAP_FAILED) {
		program->readers = calloc(ring->cpu_count, sizeof(*program->readers));
		if (!program->readers)
			munmap(ring->memory, xt_ring_bytes(ring));
	}
	if (program->readers)
		program->cpu_count = ring->cpu_count;
	else
		xt_close(&fd);
	for (uint32_t i = 0; i < program->cpu_count; i++)
		xt_cpu_buffer_reader_init(&program->readers[i], ring, i);
	return fd;
}

static void plan_prefault(struct xt_program *program, uint64_t max_bytes)
{
	const struct xt_app_ring *ring = &program->ring;

	/* A forked child often exits or executes another program soon. */
	if (!(program->offer_flags & XT_OFFER_IS_FORKING))
		program->prefault_blocks =
			xt_min(max_bytes / ring->cpu_count / ring->block_bytes, XT_RING_BLOCKS);
}

static int send_answer(const struct xt_program *program, struct xt_offer_answer *answer,
		       size_t count, int ring_fd)
{
	size_t len = offsetof(struct xt_offer_answer, classes) + count * sizeof(*answer->classes);

	answer->version = htole16(XT_PROGRAM_PROTOCOL);
	answer->flags = htole16((program->ring.has_tsc ? XT_ANSWER_HAS_TSC : 0) |
				(program->ring.overwrites ? XT_ANSWER_OVERWRITES : 0) |
				program->prefault_blocks * XT_ANSWER_PREFAULT_BLOCK);
	answer->cpu_count = htole32(program->ring.cpu_count);
	answer->block_bytes = htole32(program->ring.block_bytes);
	return xt_send_with_fds(program->socket, answer, len, &ring_fd, ring_fd >= 0);
}

/* Returns how many events the text has, or -1. */
static int count_events(const char *text, size_t len)
{
	size_t ends = 0;

	for (size_t i = 0; i < len; i++)
		ends += !text[i];
	return ends % 2 || ends / 2 > XT_OFFER_MAX_EVENTS || (len && text[len - 1])
		       ? -1
		       : (int)(ends / 2);
}

/* Returns whether any is wanted. */
static bool classify_events(struct xt_program *program, const char *text, size_t count,
			    xt_event_classifier *classify, void *context,
			    struct xt_offer_answer *answer)
{
	bool is_any_wanted = false;

	for (size_t i = 0; i < count; i++) {
		struct xt_offered_event event = { text, text + strlen(text) + 1, program->user };
		uint16_t class = classify(context, &event);

		text = event.fields + strlen(event.fields) + 1;
		answer->classes[i] = htole16(class);
		if (class == XT_NOT_WANTED)
			continue;
		program->classes[class / 8] |= 1U << class % 8;
		is_any_wanted = true;
	}
	return is_any_wanted;
}

static int receive_offer(struct xt_program *program, char *text, struct xt_error *err)
{
	struct xt_offer_head head = { 0 };
	struct iovec parts[] = { { &head, sizeof(head) },
				 { text, XT_OFFER_MAX_BYTES - sizeof(head) } };
	struct msghdr message = { .msg_iov = parts, .msg_iovlen = XT_COUNT(parts) };
	ssize_t len = recvmsg(program->socket, &message, MSG_DONTWAIT);

	if (len <= 0)
		return len < 0 && errno == EAGAIN ? -EAGAIN : -EPIPE;
	if (le16toh(head.version) != XT_PROGRAM_PROTOCOL)
		return XT_FAIL(err, EPROTONOSUPPORT, "protocol",
			       "its libxentrail speaks protocol %u, and this agent %d",
			       le16toh(head.version), XT_PROGRAM_PROTOCOL);
	program->offer_flags |= le16toh(head.flags);

	int count = (size_t)len < sizeof(head) || message.msg_flags & MSG_TRUNC
			    ? -1
			    : count_events(text, len - sizeof(head));
	return count < 0 ? XT_FAIL(err, EBADMSG, "bad-program", "it broke the protocol") : count;
}

int xt_program_answer(struct xt_program *program, struct xt_ring_terms terms,
		      xt_event_classifier *classify, void *context, struct xt_error *err)
{
	char text[XT_OFFER_MAX_BYTES];
	struct xt_offer_answer answer;
	int count = receive_offer(program, text, err);
	int ring_fd = -1;

	if (count < 0)
		return count == -EAGAIN ? 0 : count;
	if (classify_events(program, text, count, classify, context, &answer) &&
	    !program->readers) {
		ring_fd = make_ring(program, terms.overwrites);
		if (ring_fd < 0)
			return XT_FAIL_ERRNO(err, "no-memory", "the agent cannot make its buffers");
		/* `xentrail-agent mark` writes one event, and ends. */
		if (strcmp(text, XT_MARK_NAME) != 0 || count > 1)
			plan_prefault(program, terms.prefault_bytes);
	}

	int result = 0;
	if (send_answer(program, &answer, count, ring_fd))
		result = errno == EPIPE || errno == ECONNRESET
				 ? -EPIPE
				 : XT_FAIL_ERRNO(err, "bad-program", "cannot send it an answer");
	xt_close(&ring_fd);
	return result;
}

void xt_program_expire_names(struct xt_program *program)
{
	program->generation++;
	program->lookups_left = LOOKUPS_PER_EXPIRY;
}

/* After an exec, /proc has the names of the next program. */
static const char *find_comm(struct xt_program *program, uint32_t tid)
{
	struct xt_thread *known = &program->names[tid % XT_PROGRAM_NAMES];
	bool is_same = known->generation && known->tid == tid;

	if (is_same && known->generation == program->generation)
		return known->comm;
	if (program->socket < 0 || !program->lookups_left)
		return is_same ? known->comm : program->comm;
	program->lookups_left--;
	if (!read_comm(program->pid, tid, known->comm) && !is_same)
		memcpy(known->comm, program->comm, sizeof(known->comm));
	known->tid = tid;
	known->generation = program->generation;
	return known->comm;
}

size_t xt_program_copy_record(struct xt_program *program, const struct xt_cpu_buffer_record *record,
			      uint8_t space[XT_MAX_EVENT_BYTES])
{
	const struct xt_ring_entry *head = &record->head;
	const uint32_t ids[] = { htole32(head->thread), htole32(program->pid) };

	if (head->class >= XT_MAX_CLASSES || head->payload_bytes > XENTRAIL_MAX_PAYLOAD_BYTES ||
	    !(program->classes[head->class / 8] >> head->class % 8 & 1))
		return 0;

	const char *comm = find_comm(program, head->thread);
	memcpy(space, ids, sizeof(ids));
	memcpy(space + sizeof(ids), comm, XT_COMM_BYTES);

	uint8_t *own = space + sizeof(ids) + strlen(comm) + 1;
	memcpy(own, record->payload, head->payload_bytes);
	if (!xt_class_fits(&program->env->classes->list[head->class].class, XT_COMMON_FIELD_COUNT,
			   (struct xt_span){ own, head->payload_bytes }))
		return 0;
	return own - space + head->payload_bytes;
}
