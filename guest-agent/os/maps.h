/* Where a process has its code. */
#pragma once

#include "guest-agent/os/images.h"
#include "guest-agent/os/proc.h"

struct xt_mapping {
	uint64_t start;
	uint64_t end;
	uint64_t offset;
	char *path; /* NULL if it has no file */
	struct xt_image *image;
	bool has_sought_image;
};

/* Zeroed, it is empty. */
struct xt_maps {
	uint32_t pid;
	struct xt_mapping *mappings;
	size_t count;
	uint64_t read_ns;
	uint64_t read_took_ns;
};

/* A name by which root can open the very file that is mapped. */
struct xt_proc_path xt_mapping_link(uint32_t pid, const struct xt_mapping *mapping);

/* Read them now. There are none if the process has ended. */
void xt_maps_read(struct xt_maps *maps);

/* The one that has @address, or NULL. */
struct xt_mapping *xt_maps_search(const struct xt_maps *maps, uint64_t address);

/* NULL if @mapping has none. */
struct xt_image *xt_maps_find_image(const struct xt_maps *maps, struct xt_mapping *mapping,
				    struct xt_images *images);

/*
 * The mapping that has @address, with its image if it has one; or NULL. They are read again if they
 * are old or lack it, but only from a process that still has memory at @sp: after exec() it is
 * another program.
 */
const struct xt_mapping *xt_maps_find(struct xt_maps *maps, struct xt_images *images,
				      uint64_t address, uint64_t sp, uint64_t now_ns);

void xt_maps_clear(struct xt_maps *maps);
