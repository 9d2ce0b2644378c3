#include "guest-agent/debug/traps.h"

#include <bpf/bpf.h>
#include <fcntl.h>
#include <inttypes.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "formats/base/io.h"
#include "guest-agent/arch/arch.h"
#include "guest-agent/debug/memory.h"
#include "guest-agent/os/bpf_image.h"

#define KERNEL_BTF "/sys/kernel/btf/vmlinux"

enum {
	MAX_TRAPS_OF_SET = 256,
	KERNELS_ENOTSUPP = 524,
};

_Static_assert(XT_HALT_SIGNAL == SIGURG && (int)XT_RULE_TEXT_BYTES == XT_USER_BYTES &&
		       (int)XT_RULE_MAX_READS == XT_PROBE_MAX_READS,
	       "the program agrees with the agent");

XT_EMBED_BPF(breakpoints)

struct removal {
	struct xt_traps *traps;
	struct xt_trap_set set;
	int held_socket;
};

static int load(struct xt_traps *traps, struct xt_error *err)
{
	if (access(KERNEL_BTF, R_OK))
		return XT_FAIL(err, ENOTSUP, "no-btf",
			       "this kernel has no " KERNEL_BTF
			       ", which breakpoints need; boot one with CONFIG_DEBUG_INFO_BTF");

	bool has_cookies = libbpf_probe_bpf_helper(BPF_PROG_TYPE_KPROBE, BPF_FUNC_get_attach_cookie,
						   NULL) == 1;
	struct bpf_object *bpf = xt_bpf_open(breakpoints_image());
	void *rules = MAP_FAILED;
	if (bpf)
		bpf_program__set_autoload(bpf_object__find_program_by_name(bpf, "at_trap"),
					  has_cookies);
	if (bpf && bpf_object__load(bpf) == 0)
		rules = mmap(NULL, XT_MAX_RULES * sizeof(struct xt_rule), PROT_READ | PROT_WRITE,
			     MAP_SHARED, bpf_object__find_map_fd_by_name(bpf, "rules"), 0);
	if (rules == MAP_FAILED) {
		xt_bpf_explain_refusal("load the BPF programs of breakpoints", err);
		bpf_object__close(bpf);
		return -EIO;
	}
	*traps = (struct xt_traps){ bpf, NULL, rules, bpf_object__find_map_fd_by_name(bpf, "hits"),
				    has_cookies };
	return 0;
}

static int follow_peers(struct xt_traps *traps, struct xt_error *err)
{
	if (!traps->peer_link)
		traps->peer_link = bpf_program__attach(
			bpf_object__find_program_by_name(traps->bpf, "note_peer"));
	return traps->peer_link
		       ? 0
		       : xt_bpf_explain_refusal("attach the BPF programs of breakpoints", err);
}

int xt_traps_add_rule(struct xt_traps *traps, const struct xt_rule *wanted, struct xt_rule **rule,
		      struct xt_error *err)
{
	if ((!traps->bpf && load(traps, err)) ||
	    (wanted->by == XT_RULE_BY_PEER && follow_peers(traps, err)))
		return -EIO;
	for (size_t i = 0; i < XT_MAX_RULES; i++) {
		if (traps->rules[i].serial)
			continue;
		*rule = &traps->rules[i];
		**rule = *wanted;
		(*rule)->serial = ++traps->rule_count * XT_MAX_RULES + i;
		return 0;
	}
	return XT_FAIL(err, ENOSPC, "limit",
		       "this guest's breakpoints lie in %d processes, which is the limit",
		       XT_MAX_RULES);
}

struct xt_trap *xt_trap_set_find(const struct xt_trap_set *set, uint64_t address)
{
	for (size_t i = 0; i < set->count; i++) {
		if (set->list[i].address == address)
			return &set->list[i];
	}
	return NULL;
}

static int refuse_instruction(uint64_t address, struct xt_error *err)
{
	return XT_FAIL(err, ENOTSUP, "break-instruction",
		       "the kernel cannot put a trap on the instruction at %#" PRIx64
		       "; choose a place just before or after it",
		       address);
}

/* A copy of the programs with @cookie built in, which shares the maps of @traps; or NULL. */
static struct bpf_object *load_copy(const struct xt_traps *traps, uint64_t cookie)
{
	static const char *const shared[] = { "rules", "hits", "peers" };
	struct bpf_object *copy = xt_bpf_open(breakpoints_image());
	if (!copy)
		return NULL;

	int result = bpf_map__set_initial_value(
		bpf_object__find_map_by_name(copy, ".rodata.cookie"), &cookie, sizeof(cookie));
	for (size_t i = 0; !result && i < XT_COUNT(shared); i++)
		result = bpf_map__reuse_fd(bpf_object__find_map_by_name(copy, shared[i]),
					   bpf_object__find_map_fd_by_name(traps->bpf, shared[i]));
	bpf_program__set_autoload(bpf_object__find_program_by_name(copy, "note_peer"), false);
	if (!result && bpf_object__load(copy) == 0)
		return copy;
	bpf_object__close(copy);
	return NULL;
}

static int attach(struct xt_traps *traps, const struct xt_maps *maps, uint64_t cookie,
		  struct xt_trap *trap, struct xt_error *err)
{
	LIBBPF_OPTS(bpf_uprobe_opts, options, .bpf_cookie = traps->has_cookies ? cookie : 0);
	const struct xt_mapping *mapping = xt_maps_search(maps, trap->address);
	uint8_t code[XT_INSTRUCTION_START_BYTES] = { 0 };

	if (!mapping || !mapping->path || *mapping->path != '/')
		return XT_FAIL(err, EINVAL, "break-no-code",
			       "%#" PRIx64 " is not in the code of a program or a library",
			       trap->address);
	xt_memory_read((pid_t)maps->pid, trap->address, code, sizeof(code));
	if (!xt_arch_can_trap(code))
		return refuse_instruction(trap->address, err);

	struct bpf_object *bpf = traps->has_cookies ? traps->bpf : load_copy(traps, cookie);
	if (!bpf)
		return xt_bpf_explain_refusal("load the BPF programs of breakpoints", err);
	trap->link = bpf_program__attach_uprobe_opts(
		bpf_object__find_program_by_name(bpf, "at_trap"), (pid_t)maps->pid,
		xt_mapping_link(maps->pid, mapping).text,
		trap->address - mapping->start + mapping->offset, &options);

	/* The uprobe holds the copy's program. */
	int saved = errno;
	if (bpf != traps->bpf)
		bpf_object__close(bpf);
	errno = saved;
	if (trap->link)
		return 0;
	if (errno == KERNELS_ENOTSUPP || errno == ENOTSUP || errno == ENOEXEC)
		return refuse_instruction(trap->address, err);
	return XT_FAIL_ERRNO(err, "probe-failed", "the kernel would not put a uprobe at %#" PRIx64,
			     trap->address);
}

int xt_traps_set(struct xt_traps *traps, struct xt_trap_set *set, const struct xt_rule *rule,
		 bool is_debuggers, uint64_t address, struct xt_error *err)
{
	struct xt_trap *trap = xt_trap_set_find(set, address);
	struct xt_maps maps = { rule->pid };

	if (trap) {
		trap->is_wanted = true;
		return 0;
	}
	if (set->count == MAX_TRAPS_OF_SET)
		return XT_FAIL(
			err, ENOSPC, "limit",
			"this debugger has had traps at %d places, which is the limit; attach again",
			MAX_TRAPS_OF_SET);
	trap = xt_array_grow(&set->list, set->count, sizeof(*trap));
	if (!trap)
		return XT_FAIL_MEMORY(err);
	*trap = (struct xt_trap){ .address = address, .is_wanted = true };
	xt_maps_read(&maps);

	int result = attach(traps, &maps, rule->serial | (is_debuggers ? XT_COOKIE_OF_DEBUGGER : 0),
			    trap, err);
	xt_maps_clear(&maps);
	set->count += !result;
	return result;
}

static void remove_now(struct removal *removal)
{
	for (size_t i = 0; i < removal->set.count; i++)
		bpf_link__destroy(removal->set.list[i].link);
	free(removal->set.list);
	xt_close(&removal->held_socket);
	removal->traps->removals--;
}

static void *remove_in_thread(void *removal)
{
	remove_now(removal);
	free(removal);
	return NULL;
}

void xt_traps_remove(struct xt_traps *traps, struct xt_trap_set *set, int held_socket)
{
	struct removal removal = { traps, *set, fcntl(held_socket, F_DUPFD_CLOEXEC, 0) };
	struct removal *copy = set->count ? malloc(sizeof(*copy)) : NULL;
	pthread_t thread;

	*set = (struct xt_trap_set){ 0 };
	traps->removals++;
	if (copy)
		*copy = removal;
	if (copy && pthread_create(&thread, NULL, remove_in_thread, copy) == 0) {
		pthread_detach(thread);
		return;
	}
	free(copy);
	remove_now(&removal);
}

bool xt_traps_take_hit(struct xt_traps *traps, pid_t tid, struct xt_hit *hit)
{
	return bpf_map_lookup_elem(traps->hits, &tid, hit) == 0 && hit->count &&
	       bpf_map_delete_elem(traps->hits, &tid) == 0;
}

void xt_traps_mute(struct xt_traps *traps, pid_t tid, bool is_muted)
{
	if (is_muted)
		bpf_map_update_elem(traps->hits, &tid, &(struct xt_hit){ 0 }, BPF_ANY);
	else
		bpf_map_delete_elem(traps->hits, &tid);
}
