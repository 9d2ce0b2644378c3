#include "guest-agent/sources/sockets/object.h"

#include <bpf/bpf.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "formats/base/io.h"
#include "formats/base/random.h"
#include "formats/ctf/socket.h"
#include "guest-agent/arch/arch.h"
#include "guest-agent/os/bpf_image.h"
#include "guest-agent/sources/sockets/hooks.h"

#define MAX_RING_BYTES (256 * XT_MIB)
#define MIN_RING_BYTES (32 * XT_KIB)

enum {
	/* A record with a stack is some fifty times as large as one without. */
	RING_GROWTH_FOR_STACKS = 8,
	/* The agent is woken when a quarter of the ring is full. */
	WAKING_FRACTION = 4,
};

_Static_assert((int)XT_BPF_MAX_CHOICES == XT_MAX_SOCKET_CHOICES &&
		       (int)XT_BPF_COMM_BYTES == XT_PROCESS_NAME_BYTES &&
		       (int)XT_BPF_MAX_DATA_BYTES == XT_MAX_SOCKET_PAYLOAD_BYTES,
	       "the programs have room for all that a probe can choose");

XT_EMBED_BPF(sockets)

static bool guess_memory(const struct xt_socket_object *object)
{
	struct bpf_program *program = bpf_object__find_program_by_name(object->bpf, "try_memory");
	uint64_t token = xt_random_word() | 1;
	int ends[2] = { -1, -1 };
	bool is_found = false;

	bool has_pipe =
		pipe2(ends, O_CLOEXEC) == 0 && xt_write_all(ends[1], &token, sizeof(token)) == 0;
	for (const struct xt_memory_map *map = xt_arch.memory_maps;
	     has_pipe && !is_found && map->pages_base; map++) {
		struct xt_bpf_memory_guess guess = { map->pages_base, map->memory_base, token,
						     ends[0] };
		LIBBPF_OPTS(bpf_test_run_opts, run, .ctx_in = &guess, .ctx_size_in = sizeof(guess));

		is_found =
			bpf_prog_test_run_opts(bpf_program__fd(program), &run) == 0 && run.retval;
	}
	xt_close(&ends[0]);
	xt_close(&ends[1]);
	return is_found;
}

static void find_memory(const struct xt_socket_object *object, const struct xt_notes *notes)
{
	struct bpf_program *program = bpf_object__find_program_by_name(object->bpf, "find_memory");
	LIBBPF_OPTS(bpf_test_run_opts, run);

	if ((bpf_prog_test_run_opts(bpf_program__fd(program), &run) || !run.retval) &&
	    !guess_memory(object))
		xt_note(notes, "pages-unknown",
			"the kernel does not tell where it keeps its pages, so payloads may be missing and long datagrams unplaced; on x86 it needs CONFIG_KALLSYMS_ALL, CONFIG_RANDOMIZE_MEMORY, and kptr_restrict below 2, and on Arm pages of 4 KiB");
}

static uint32_t find_ring_bytes(const struct xt_source_env *env,
				const struct xt_socket_choice *choice)
{
	uint64_t wanted = env->config->buffer_bytes * env->cpu_count *
			  (choice->wants_stacks ? RING_GROWTH_FOR_STACKS : 1);
	uint64_t bytes = MIN_RING_BYTES;

	while (2 * bytes <= xt_min(wanted, MAX_RING_BYTES))
		bytes *= 2;
	return bytes;
}

static int size_map(const struct xt_socket_object *object, const char *name, uint32_t entries)
{
	return bpf_map__set_max_entries(bpf_object__find_map_by_name(object->bpf, name), entries);
}

static int configure(struct xt_socket_object *object, const struct xt_source_env *env,
		     const struct xt_socket_choice *choice)
{
	uint32_t ring_bytes = find_ring_bytes(env, choice);
	uint32_t data_bytes = xt_round_up(choice->payload_bytes, sizeof(uint64_t));
	struct xt_bpf_settings settings = {
		.agent_pid = getpid(),
		.stream_data_bytes = data_bytes,
		.datagram_data_bytes = xt_max(data_bytes, XT_SOCKET_HASHED_BYTES),
		.waking_bytes = ring_bytes / WAKING_FRACTION,
		.wants_stacks = choice->wants_stacks,
		.chooses_processes = choice->name_count || choice->pid_count,
		.name_count = choice->name_count,
		.port_count = choice->port_count,
	};

	memcpy(settings.ports, choice->ports, sizeof(settings.ports));
	memcpy(settings.names, choice->names, sizeof(settings.names));
	object->stream_data_bytes = settings.stream_data_bytes;
	object->datagram_data_bytes = settings.datagram_data_bytes;
	return size_map(object, "ring", ring_bytes) ?: size_map(object, "counters", object->cpu_count) ?: size_map(object, "readings", object->cpu_count)
		       ?: bpf_map__set_initial_value(
				  bpf_object__find_map_by_name(object->bpf, ".rodata.settings"),
				  &settings, sizeof(settings));
}

static int attach(struct xt_socket_object *object, struct xt_error *err)
{
	for (const struct xt_socket_hook *hook = xt_socket_hooks; hook->program; hook++) {
		struct bpf_program *program =
			bpf_object__find_program_by_name(object->bpf, hook->program);

		if (!bpf_program__autoload(program))
			continue;

		struct bpf_link **link =
			xt_array_grow(&object->links, object->link_count, sizeof(void *));
		if (!link)
			return XT_FAIL_MEMORY(err);
		*link = bpf_program__attach(program);
		if (!*link)
			return xt_bpf_explain_refusal("attach the BPF programs that record sockets",
						      err);
		object->link_count++;
	}
	return 0;
}

int xt_socket_object_load(struct xt_socket_object *object, const struct xt_source_env *env,
			  const struct xt_probe *probe, struct xt_error *err)
{
	int cpu_count = libbpf_num_possible_cpus();

	object->cpu_count = cpu_count;
	object->bpf = xt_bpf_open(sockets_image());
	if (cpu_count <= 0 || !object->bpf || configure(object, env, &probe->sockets))
		return XT_FAIL_ERRNO(err, "probe-failed", "cannot prepare the BPF programs");
	if (xt_socket_hooks_choose(object->bpf, probe, err))
		return -ENOTSUP;
	if (bpf_object__load(object->bpf))
		return xt_bpf_explain_refusal("load the BPF programs that record sockets", err);
	find_memory(object, &env->notes);
	if (env->clock->is_tsc && xt_socket_counters_open(object, err))
		return -EIO;
	return attach(object, err);
}

void xt_socket_object_release(struct xt_socket_object *object)
{
	while (object->link_count)
		bpf_link__destroy(object->links[--object->link_count]);
	free(object->links);
	bpf_object__close(object->bpf);
	*object = (struct xt_socket_object){ 0 };
}

int xt_socket_object_map(const struct xt_socket_object *object, const char *name)
{
	return bpf_object__find_map_fd_by_name(object->bpf, name);
}

int xt_socket_object_switch(const struct xt_socket_object *object, bool is_on)
{
	uint32_t key = 0;
	uint32_t value = is_on;

	return bpf_map_update_elem(xt_socket_object_map(object, ".data.switch"), &key, &value,
				   BPF_ANY);
}
