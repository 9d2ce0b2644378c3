#include "guest-agent/sources/sockets/hooks.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>

enum {
	TCP = 1 << 0,
	UDP = 1 << 1,
	UNIX = 1 << 2,
	STREAMS = TCP | UNIX,
	ALL = TCP | UDP | UNIX,
	CHOICE = 1 << 3, /* of processes */
	CHILDREN = 1 << 4,
};

enum {
	/* Without this hook some detail is unknown, or the kernel has no such traffic either. */
	OPTIONAL = 1 << 0,
	/*
	 * The kernel skips a program that is already running on the CPU. For hooks that no
	 * interrupt reaches, that means that another thread's event is lost.
	 */
	MISSES_LOSE = 1 << 1,
};

/* In the order of attaching: each hook follows those it relies on, or is harmless without them. */
const struct xt_socket_hook xt_socket_hooks[] = {
	{ "forget_process", CHOICE },
	{ "choose_child", CHILDREN },
	{ "choose_launcher", CHILDREN },
	{ "note_switch", ALL },
	{ "note_waking", ALL },

	{ "tcp_arrived", TCP, OPTIONAL },
	{ "tcp_unlocking", TCP, MISSES_LOSE },
	{ "tcp_transmitting", TCP },
	{ "tcp_copied", TCP },
	{ "tcp_spliced", TCP, OPTIONAL },
	{ "tcp_waited", TCP, MISSES_LOSE },
	{ "tcp_locked", TCP, MISSES_LOSE },
	{ "mptcp_sent", TCP, OPTIONAL },
	{ "mptcp_received", TCP, OPTIONAL },
	{ "mptcp_spliced", TCP, OPTIONAL },

	{ "udp_arrived", UDP, OPTIONAL },
	{ "udp_sending", UDP },
	{ "udp_sending_v6", UDP, OPTIONAL },
	{ "udp_received", UDP, MISSES_LOSE },
	{ "udp_check_receive", UDP, OPTIONAL },

	{ "unix_addressed", UNIX },
	{ "unix_queueing", UNIX },
	{ "unix_appended", UNIX, MISSES_LOSE, "unix_stream_sendpage" },
	{ "unix_filled", UNIX, MISSES_LOSE, "skb_splice_from_iter" },
	{ "unix_filled_by_splice", UNIX, MISSES_LOSE, "skb_splice_from_iter" },
	{ "unix_received", UNIX, MISSES_LOSE },
	{ "unix_read_ended", UNIX, OPTIONAL },
	{ "unix_copied", UNIX, MISSES_LOSE },
	{ "unix_spliced", UNIX, MISSES_LOSE },
	{ "unix_check_send", UNIX },

	{ "begin_send", ALL },
	{ "begin_receive", ALL },
	{ "begin_splice_to", ALL, OPTIONAL },
	{ "begin_splice_from", STREAMS, OPTIONAL },
	{ 0 },
};

static unsigned int find_uses(const struct xt_probe *probe)
{
	const struct xt_socket_choice *choice = &probe->sockets;
	unsigned int uses = strcasecmp(probe->name, "tcp") == 0	   ? TCP
			    : strcasecmp(probe->name, "udp") == 0  ? UDP
			    : strcasecmp(probe->name, "unix") == 0 ? UNIX
								   : ALL;

	/* Unix sockets have no ports. */
	if (choice->port_count)
		uses &= ~UNIX;
	if (choice->name_count || choice->pid_count)
		uses |= CHOICE;
	return choice->wants_children ? uses | CHILDREN : uses;
}

static const char *find_target(const struct bpf_program *program)
{
	return strchr(bpf_program__section_name(program), '/') + 1;
}

/* libbpf then looks in the BTF of the kernel and of its modules, and keeps what it has read. */
static bool set_target(struct bpf_program *program, const char *target)
{
	return bpf_program__set_attach_target(program, 0, target) == 0;
}

int xt_socket_hooks_choose(struct bpf_object *bpf, const struct xt_probe *probe,
			   struct xt_error *err)
{
	unsigned int uses = find_uses(probe);

	for (const struct xt_socket_hook *hook = xt_socket_hooks; hook->program; hook++) {
		struct bpf_program *program = bpf_object__find_program_by_name(bpf, hook->program);
		bool is_wanted = hook->uses & uses &&
				 (!hook->only_with || set_target(program, hook->only_with));
		bool is_there = is_wanted && set_target(program, find_target(program));

		if (is_wanted && !is_there && !(hook->traits & OPTIONAL))
			return XT_FAIL(
				err, ENOTSUP, "probe-unsupported",
				"this kernel's BTF has no %s, without which %s cannot be recorded",
				find_target(program),
				hook->uses == TCP    ? "TCP"
				: hook->uses == UDP  ? "UDP"
				: hook->uses == UNIX ? "Unix sockets"
						     : "sockets");
		bpf_program__set_autoload(program, is_there);
	}
	return 0;
}

uint64_t xt_socket_hooks_count_misses(const struct bpf_object *bpf)
{
	uint64_t misses = 0;

	for (const struct xt_socket_hook *hook = xt_socket_hooks; hook->program; hook++) {
		struct bpf_program *program = bpf_object__find_program_by_name(bpf, hook->program);
		struct bpf_prog_info info = { 0 };
		uint32_t len = sizeof(info);

		if (hook->traits & MISSES_LOSE && bpf_program__autoload(program) &&
		    bpf_obj_get_info_by_fd(bpf_program__fd(program), &info, &len) == 0)
			misses += info.recursion_misses;
	}
	return misses;
}
