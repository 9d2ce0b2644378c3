#include "guest-agent/sources/sockets/stacks.h"

#include <stdlib.h>

#include "formats/base/clock.h"
#include "formats/base/hash.h"
#include "formats/ctf/socket.h"
#include "guest-agent/os/maps.h"
#include "guest-agent/os/names.h"
#include "guest-agent/sources/sockets/stack_rules.h"

/* Both tables are direct-mapped caches. */
enum {
	PROCESS_BITS = 10,
	SITE_BITS = 13,
};

/* exec() keeps the pid, but changes the name. */
struct process {
	char comm[XT_BPF_COMM_BYTES];
	struct xt_maps maps;
};

/* What is known of one address in a file. */
struct site {
	const struct xt_image *image;
	uint64_t offset;
	struct xt_stack_rules rules;
	struct xt_buffer frames;
};

struct xt_stacks {
	struct xt_images images;
	struct process processes[1 << PROCESS_BITS];
	struct site sites[1 << SITE_BITS];
};

/* A register that is 0 is not known. */
struct walk {
	const struct xt_bpf_stack *stack;
	bool is_32_bit;
	uint64_t ip;
	uint64_t sp;
	uint64_t bp;
	bool was_interrupted;
};

struct xt_stacks *xt_stacks_new(void)
{
	return calloc(1, sizeof(struct xt_stacks));
}

static void forget_all(struct xt_stacks *stacks)
{
	for (size_t i = 0; i < XT_COUNT(stacks->processes); i++)
		xt_maps_clear(&stacks->processes[i].maps);
	for (size_t i = 0; i < XT_COUNT(stacks->sites); i++) {
		xt_buffer_release(&stacks->sites[i].frames);
		stacks->sites[i].image = NULL;
	}
	xt_images_clear(&stacks->images);
}

void xt_stacks_free(struct xt_stacks *stacks)
{
	if (stacks)
		forget_all(stacks);
	free(stacks);
}

static struct xt_maps *find_maps(struct xt_stacks *stacks, uint32_t pid, const char *comm)
{
	size_t len = strnlen(comm, XT_BPF_COMM_BYTES);
	char name[XT_BPF_COMM_BYTES] = { 0 };
	uint64_t hash = xt_hash_word(xt_fnv1a(XT_FNV1A_START, comm, len), pid);

	memcpy(name, comm, len);

	struct process *process = &stacks->processes[hash >> (64 - PROCESS_BITS)];
	if (process->maps.pid != pid || memcmp(process->comm, name, sizeof(name)) != 0) {
		xt_maps_clear(&process->maps);
		process->maps.pid = pid;
		memcpy(process->comm, name, sizeof(name));
	}
	return &process->maps;
}

/* NULL if the file does not explain @address. */
static const struct site *find_site(struct xt_stacks *stacks, const struct xt_mapping *mapping,
				    uint64_t address, bool is_32_bit)
{
	struct xt_image *image = mapping->image;
	uint64_t offset = address - mapping->start + mapping->offset;
	uint64_t hash = xt_hash_word(offset, (uint64_t)(image - stacks->images.all) << 40);
	struct site *site = &stacks->sites[hash >> (64 - SITE_BITS)];

	if (site->image == image && site->offset == offset)
		return site;

	xt_images_load(&stacks->images, image);

	uint64_t in_file = xt_image_find_address(image, offset);
	if (!in_file)
		return NULL;
	xt_buffer_release(&site->frames);
	site->image = image;
	site->offset = offset;
	site->rules = xt_stack_rules_find(image, in_file, is_32_bit);
	xt_image_name(image, in_file, &site->frames);
	return site;
}

static bool read_from(uint64_t start, const uint8_t *bytes, size_t len, uint64_t address,
		      uint64_t *word, size_t word_bytes)
{
	if (len < word_bytes || address - start > len - word_bytes)
		return false;
	memcpy(word, bytes + (address - start), word_bytes);
	return true;
}

/* 0 if it was not copied. */
static uint64_t read_word(const struct walk *walk, uint64_t address)
{
	const struct xt_bpf_stack *stack = walk->stack;
	size_t word_bytes = walk->is_32_bit ? 4 : 8;
	uint64_t word = 0;

	if (read_from(stack->sp, stack->bytes, xt_min(stack->len, sizeof(stack->bytes)), address,
		      &word, word_bytes))
		return word;
	XT_EACH (link, stack->links, xt_min(stack->link_count, XT_BPF_MAX_LINKS)) {
		if (read_from(link->address, link->bytes, sizeof(link->bytes), address, &word,
			      word_bytes))
			break;
	}
	return word;
}

static uint64_t evaluate(const struct walk *walk, const struct xt_recipe *recipe, uint64_t cfa)
{
	const uint64_t bases[] = {
		[XT_BASE_SP] = walk->sp, [XT_BASE_BP] = walk->bp, [XT_BASE_CFA] = cfa
	};
	uint64_t value = bases[recipe->base] + recipe->offset;

	if (!bases[recipe->base])
		return 0;
	return recipe->is_stored ? read_word(walk, value) : value;
}

static void step_out(struct walk *walk, const struct xt_stack_rules *rules)
{
	uint64_t cfa = evaluate(walk, &rules->cfa, 0);
	/* A signal's handler may have a stack of its own. */
	bool is_outwards = cfa > walk->sp || rules->is_signal;
	uint64_t ip = is_outwards ? evaluate(walk, &rules->ip, cfa) : 0;

	walk->bp = evaluate(walk, &rules->bp, cfa);
	walk->ip = ip;
	walk->sp = cfa;
	walk->was_interrupted = rules->is_signal;
}

/* Returns how many it added, which is from 1 to @space. */
static uint16_t add_frames(const struct site *site, uint64_t ip, uint16_t space,
			   struct xt_buffer *frames)
{
	struct xt_span named = site ? xt_buffer_borrow(&site->frames) : (struct xt_span){ 0 };
	struct xt_socket_frame frame;
	uint16_t count = 0;

	for (; count < space && xt_socket_take_frame(&named, &frame); count++) {
		frame.address = ip;
		xt_socket_add_frame(frames, &frame);
	}
	if (count)
		return count;
	xt_socket_add_frame(frames, &(struct xt_socket_frame){ ip, "", "", 0 });
	return 1;
}

uint16_t xt_stacks_describe(struct xt_stacks *stacks, uint32_t pid, const char *comm,
			    bool is_32_bit, const struct xt_bpf_stack *stack,
			    struct xt_buffer *frames)
{
	struct walk walk = { stack, is_32_bit, stack->ip, stack->sp, stack->bp };
	const struct xt_stack_rules plain = xt_stack_rules_of_frame_pointer(is_32_bit);
	uint64_t now_ns = xt_monotonic_ns();
	uint16_t count = 0;

	if (stacks->images.count > XT_MAX_IMAGES - XT_SOCKET_MAX_FRAMES)
		forget_all(stacks);

	struct xt_maps *maps = find_maps(stacks, pid, comm);
	while (walk.ip && count < XT_SOCKET_MAX_FRAMES) {
		/* Within the call, since what follows it may be another line or function. */
		uint64_t address = walk.was_interrupted ? walk.ip : walk.ip - 1;
		const struct xt_mapping *mapping =
			xt_maps_find(maps, &stacks->images, address, stack->sp, now_ns);

		/* The frame pointer held another value, and led to an address that is not code. */
		if (!mapping && count && maps->count)
			break;

		const struct site *site = mapping && mapping->image
						  ? find_site(stacks, mapping, address, is_32_bit)
						  : NULL;
		count += add_frames(site, walk.ip, XT_SOCKET_MAX_FRAMES - count, frames);
		step_out(&walk, site ? &site->rules : &plain);
	}
	return count;
}
