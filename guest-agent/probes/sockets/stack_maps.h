/* Where a process has its code. */
#pragma once

#include "guest-agent/probes/sockets/stack_images.h"

struct xt_mapping {
	uint64_t start;
	uint64_t end;
	uint64_t offset;
	char *path; /* NULL once it has been looked for, or if it has no file */
	struct xt_image *image;
};

/* Zeroed, it is empty. */
struct xt_maps {
	uint32_t pid;
	struct xt_mapping *mappings;
	size_t count;
	uint64_t read_ns;
	uint64_t read_took_ns;
};

/*
 * The mapping that has @address, with its image if it has one; or NULL. They are read again if they
 * are old or lack it, but only from a process that still has memory at @sp: after exec() it is
 * another program.
 */
const struct xt_mapping *xt_maps_find(struct xt_maps *maps, struct xt_images *images,
				      uint64_t address, uint64_t sp, uint64_t now_ns);

void xt_maps_clear(struct xt_maps *maps);
