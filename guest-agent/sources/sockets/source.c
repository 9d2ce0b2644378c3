/*
 * The source of socket events, on BPF
 *
 * All that it puts in the kernel is held by descriptors, so a dead process leaves nothing behind.
 */
#include <assert.h>
#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/stat.h>
#include <unistd.h>

#include "formats/base/clock.h"
#include "formats/base/io.h"
#include "guest-agent/agent/source.h"
#include "guest-agent/arch/arch.h"
#include "guest-agent/sources/sockets/events.h"
#include "guest-agent/sources/sockets/hooks.h"
#include "guest-agent/sources/sockets/object.h"
#include "guest-agent/sources/sockets/stacks.h"

#define BTF_PATH "/sys/kernel/btf/vmlinux"
#define COUNTING_NS (100 * XT_NS_PER_MS)

struct xt_sockets {
	struct xt_event_source source;
	struct xt_socket_object object;
	struct ring_buffer *ring;
	/* An epoll that fires when BPF asks for a wake-up. The ring is readable at any record. */
	int event_fd;
	struct xt_socket_translator translator;
	struct xt_stacks *stacks; /* or NULL */
	uint16_t classes[2];	  /* of sends, and of receives */

	uint64_t until;	       /* the time up to which events are being taken */
	uint64_t latest;       /* of the last event that was taken, or of the start */
	uint32_t renewed_cpu;  /* the last to have been given a counter in this round */
	struct xt_buffer held; /* the record that was found to be later, or nothing */
	struct xt_buffer frames;
	struct xt_buffer payload;

	uint64_t *losses; /* for each CPU, as counted so far; then space to read them */
	uint64_t misses;
	uint32_t has_seen_mptcp;
	uint64_t counted_ns;
	uint64_t round_ns; /* when this round began */
};

static int check(XT_UNUSED enum xt_probe_kind kind, struct xt_error *err)
{
	struct stat status;

	if (stat(BTF_PATH, &status) || !status.st_size)
		return XT_FAIL(
			err, ENOTSUP, "no-btf",
			"this kernel has no BTF (" BTF_PATH
			"), which recording sockets needs; boot one that has CONFIG_DEBUG_INFO_BTF. Other probes work without it");
	if (geteuid() != 0)
		return XT_FAIL(err, EPERM, "probe-unsupported", "only root can record sockets");
	/* Of all that the programs need of the verifier, this and bpf_get_func_ret() came last. */
	if (libbpf_probe_bpf_prog_type(BPF_PROG_TYPE_SYSCALL, NULL) != 1 ||
	    libbpf_probe_bpf_helper(BPF_PROG_TYPE_SYSCALL, BPF_FUNC_kallsyms_lookup_name, NULL) !=
		    1)
		return XT_FAIL(
			err, ENOTSUP, "probe-unsupported",
			"this kernel's BPF is too old to record sockets; boot Linux 6.1 or later. Other probes work on this one");
	return 0;
}

static int list(const struct xt_source_env *env, enum xt_probe_kind kind, const char *glob,
		xt_probe_lister *take, void *context, struct xt_error *err)
{
	static const char *const probes[] = { "socket:tcp", "socket:udp", "socket:unix" };

	(void)env, (void)kind, (void)err;
	for (size_t i = 0; i < XT_COUNT(probes); i++) {
		if (!*glob || fnmatch(glob, strchr(probes[i], ':') + 1, FNM_CASEFOLD) == 0)
			take(context, probes[i], NULL);
	}
	return 0;
}

/*
 * A CPU that has just come online has no counter, so its event has no time. It happened between the
 * previous event in the ring and now. Returns the length of that interval.
 */
static uint64_t bound_untimed(struct xt_sockets *sockets, uint32_t cpu)
{
	if (cpu != sockets->renewed_cpu)
		xt_socket_counter_renew(&sockets->object, cpu);
	sockets->renewed_cpu = cpu;
	return xt_max(xt_node_time(), sockets->latest) - sockets->latest;
}

static void emit(struct xt_sockets *sockets, const struct xt_bpf_record *record)
{
	uint64_t time = record->tsc ?: sockets->latest;
	uint64_t blur = record->tsc ? 0 : bound_untimed(sockets, record->cpu);
	const struct xt_source_env *env = sockets->source.env;
	uint32_t cpu = xt_min(record->cpu, env->cpu_count - 1);
	struct xt_socket_event event;
	const struct xt_bpf_stack *stack =
		xt_socket_translate(&sockets->translator, record, &event);

	/* The packet writer moves an event that comes late to the end of its stream. */
	blur = xt_max(blur, xt_max(env->writer->streams[cpu].counts.last_time, time) - time);
	event.blur_ns = xt_min(xt_cycles_to_ns(blur, env->clock->khz), UINT32_MAX);
	sockets->latest = time;

	sockets->frames.len = 0;
	if (sockets->stacks && stack->ip)
		event.frame_count = xt_stacks_describe(sockets->stacks, event.pid, event.comm,
						       record->is_32_bit, stack, &sockets->frames);
	event.frames = xt_buffer_borrow(&sockets->frames);
	sockets->payload.len = 0;
	xt_socket_encode(&sockets->payload, &event);
	if (sockets->frames.failed || sockets->payload.failed) {
		sockets->frames.failed = sockets->payload.failed = false;
		xt_packet_writer_discard(env->writer, cpu, 1);
		return;
	}

	const struct xt_packet_event packed = { sockets->classes[event.is_receive], time,
						xt_buffer_borrow(&sockets->payload) };
	xt_source_deliver(env, cpu, &packed);
}

/* libbpf cannot leave a record in the ring, so one that is not yet due is copied. */
static int take_record(void *context, void *data, size_t size)
{
	struct xt_sockets *sockets = context;
	const struct xt_bpf_record *record = data;

	if (record->tsc > sockets->until && xt_buffer_reserve(&sockets->held, size)) {
		xt_buffer_add(&sockets->held, data, size);
		sockets->source.watermark = record->tsc;
		return -EAGAIN;
	}
	sockets->held.failed = false;
	emit(sockets, record);
	return 0;
}

static bool advance(void *self, uint64_t time)
{
	struct xt_sockets *sockets = self;

	assert(sockets->source.watermark <= time);
	if (sockets->held.len)
		emit(sockets, (const void *)sockets->held.data);
	sockets->held.len = 0;
	sockets->source.watermark = UINT64_MAX;
	sockets->until = time;
	ring_buffer__consume(sockets->ring);
	return false;
}

static void count_losses(struct xt_sockets *sockets)
{
	const struct xt_source_env *env = sockets->source.env;
	uint64_t *now = sockets->losses + sockets->object.cpu_count;
	uint32_t key = 0;

	if (bpf_map_lookup_elem(xt_socket_object_map(&sockets->object, "losses"), &key, now))
		return;
	for (size_t cpu = 0; cpu < sockets->object.cpu_count; cpu++) {
		xt_packet_writer_discard(env->writer, xt_min(cpu, env->cpu_count - 1),
					 now[cpu] - sockets->losses[cpu]);
		sockets->losses[cpu] = now[cpu];
	}
}

static void note_mptcp(struct xt_sockets *sockets)
{
	uint32_t key = 0;

	if (sockets->has_seen_mptcp)
		return;
	bpf_map_lookup_elem(xt_socket_object_map(&sockets->object, ".data.mptcp"), &key,
			    &sockets->has_seen_mptcp);
	if (sockets->has_seen_mptcp)
		xt_note(&sockets->source.env->notes, "mptcp",
			"a program uses Multipath TCP, which is not recorded; each of its sends and receives is counted as lost");
}

/* The kernel does not say on which CPU they were. */
static void count_misses(struct xt_sockets *sockets)
{
	uint64_t misses =
		xt_max(xt_socket_hooks_count_misses(sockets->object.bpf), sockets->misses);

	xt_packet_writer_discard(sockets->source.env->writer, 0, misses - sockets->misses);
	sockets->misses = misses;
	sockets->counted_ns = xt_monotonic_ns();
	note_mptcp(sockets);
}

static void begin_round(void *self, XT_UNUSED uint64_t time)
{
	struct xt_sockets *sockets = self;
	struct epoll_event unused;

	/* Only reading the ring tells what it holds. */
	if (!sockets->held.len)
		sockets->source.watermark = 0;
	epoll_wait(sockets->event_fd, &unused, 1, 0);
	sockets->round_ns = xt_monotonic_ns();
	sockets->renewed_cpu = UINT32_MAX;
	count_losses(sockets);
	if (sockets->round_ns >= sockets->counted_ns + COUNTING_NS)
		count_misses(sockets);
}

static size_t fill_polls(void *self, struct pollfd *polls)
{
	*polls = (struct pollfd){ ((struct xt_sockets *)self)->event_fd, POLLIN };
	return 1;
}

/* A stack must be read while its process lives, and nothing wakes us for a held record. */
static void end_round(void *self)
{
	struct xt_sockets *sockets = self;

	sockets->source.due_ns = sockets->stacks && sockets->held.len
					 ? sockets->round_ns + 5 * XT_NS_PER_MS
					 : UINT64_MAX;
}

static int add_classes(struct xt_sockets *sockets, struct xt_error *err)
{
	static const char *const names[] = { XT_SOCKET_SEND_CLASS, XT_SOCKET_RECEIVE_CLASS };
	struct xt_classes *classes = sockets->source.env->classes;

	for (size_t is_receive = 0; is_receive < XT_COUNT(names); is_receive++) {
		int id = xt_classes_add(classes, names[is_receive], xt_socket_fields(is_receive),
					err);

		if (id < 0)
			return id;
		if (strcmp(classes->list[id].class.name, names[is_receive]) != 0)
			return XT_FAIL(
				err, EEXIST, "probe-failed",
				"a program has an event called %s; leave that out, or put the socket probe first",
				names[is_receive]);
		sockets->classes[is_receive] = id;
	}
	return 0;
}

static int open_ring(struct xt_sockets *sockets, struct xt_error *err)
{
	int ring = xt_socket_object_map(&sockets->object, "ring");
	struct epoll_event wanted = { EPOLLIN | EPOLLET };

	sockets->ring = ring_buffer__new(ring, take_record, sockets, NULL);
	sockets->event_fd = sockets->ring ? epoll_create1(EPOLL_CLOEXEC) : -1;
	if (sockets->event_fd < 0 || epoll_ctl(sockets->event_fd, EPOLL_CTL_ADD, ring, &wanted))
		return XT_FAIL_ERRNO(err, "probe-failed", "cannot open the ring of socket events");
	sockets->losses = calloc(2 * sockets->object.cpu_count, sizeof(*sockets->losses));
	return sockets->losses ? 0 : XT_FAIL_MEMORY(err);
}

static int arm(void *self, const struct xt_probe *probe, struct xt_error *err)
{
	struct xt_sockets *sockets = self;
	struct xt_socket_object *object = &sockets->object;
	const struct xt_source_env *env = sockets->source.env;
	size_t first = env->classes->count;

	if (object->bpf)
		return XT_FAIL(err, EINVAL, "bad-probe",
			       "a node takes one socket probe in a session; join the two");
	sockets->event_fd = -1;
	if (probe->sockets.wants_stacks && !xt_arch.dwarf.sp)
		return XT_FAIL(err, ENOTSUP, "probe-unsupported",
			       "stacks cannot be unwound on %s; record the sockets without them",
			       xt_arch.name);
	if (probe->sockets.wants_stacks && !(sockets->stacks = xt_stacks_new()))
		return XT_FAIL_MEMORY(err);
	if (add_classes(sockets, err) ||
	    xt_classes_set_filter(env->classes, first, probe->filter, err) ||
	    xt_socket_object_load(object, env, probe, err) || open_ring(sockets, err))
		return -EIO;
	sockets->translator = (struct xt_socket_translator){
		object->stream_data_bytes,
		object->datagram_data_bytes,
		probe->sockets.payload_bytes,
		env->clock->khz,
	};
	/* Do this after attaching, or a child that was forked in between would be missed. */
	return xt_socket_processes_choose(xt_socket_object_map(object, "chosen"), &probe->sockets,
					  env, err);
}

static void release(void *self)
{
	struct xt_sockets *sockets = self;

	xt_close(&sockets->event_fd);
	ring_buffer__free(sockets->ring);
	xt_socket_object_release(&sockets->object);
	xt_stacks_free(sockets->stacks);
	xt_buffer_release(&sockets->held);
	xt_buffer_release(&sockets->frames);
	xt_buffer_release(&sockets->payload);
	free(sockets->losses);
}

static int start(void *self, struct xt_error *err)
{
	struct xt_sockets *sockets = self;

	sockets->latest = xt_node_time();
	sockets->misses = xt_socket_hooks_count_misses(sockets->object.bpf);
	if (xt_socket_object_switch(&sockets->object, true))
		return XT_FAIL_ERRNO(err, "probe-failed", "cannot start to record sockets");
	return 0;
}

static void stop(void *self)
{
	struct xt_sockets *sockets = self;

	xt_socket_object_switch(&sockets->object, false);
	count_misses(sockets);
}

const struct xt_source_ops xt_sockets_source = {
	.kinds = 1U << XT_PROBE_SOCKET,
	.size = sizeof(struct xt_sockets),
	.check = check,
	.list = list,
	.release = release,
	.arm = arm,
	.start = start,
	.fill_polls = fill_polls,
	.begin_round = begin_round,
	.advance = advance,
	.end_round = end_round,
	.stop = stop,
};
