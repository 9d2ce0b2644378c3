#include "guest-agent/os/maps.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

#include "formats/base/buffer.h"
#include "formats/base/clock.h"

/* A library may have been unloaded, and another put in its place. */
#define STALE_NS XT_NS_PER_S

enum {
	MAX_MAPPINGS = 1024,
	/* However often lookups miss, rereading one process takes at most 1/20 of the time. */
	REST_FOR_EACH_READ = 20,
};

static void free_mappings(struct xt_maps *maps)
{
	for (size_t i = 0; i < maps->count; i++)
		free(maps->mappings[i].path);
	free(maps->mappings);
	maps->mappings = NULL;
	maps->count = 0;
}

void xt_maps_clear(struct xt_maps *maps)
{
	free_mappings(maps);
	*maps = (struct xt_maps){ 0 };
}

/* "START-END rwxp OFFSET DEVICE INODE PATH". The path is left in @line. */
static bool parse_line(char *line, struct xt_mapping *mapping, bool *is_code)
{
	char *at;

	line[strcspn(line, "\n")] = 0;
	mapping->start = strtoull(line, &at, 16);
	if (*at != '-')
		return false;
	mapping->end = strtoull(at + 1, &at, 16);
	if (strlen(at) < sizeof(" rwxp "))
		return false;
	*is_code = at[3] == 'x';
	mapping->offset = strtoull(at + strlen(" rwxp "), &at, 16);
	mapping->path = strpbrk(at, "/[");
	return true;
}

/* Returns whether the process has memory at @sp. */
static bool read_mappings(struct xt_maps *maps, uint64_t sp)
{
	FILE *file = fopen(xt_proc_path("%u/maps", maps->pid).text, "re");
	char *line = NULL;
	size_t capacity = 0;
	bool has_stack = false;

	if (!file)
		return false;
	while (getline(&line, &capacity, file) > 0) {
		struct xt_mapping mapping = { 0 };
		bool is_code;

		if (!parse_line(line, &mapping, &is_code))
			continue;
		has_stack |= sp >= mapping.start && sp < mapping.end;
		if (is_code && maps->count < MAX_MAPPINGS &&
		    XT_APPEND(maps->mappings, maps->count, mapping) && mapping.path)
			maps->mappings[maps->count - 1].path = strdup(mapping.path);
	}
	free(line);
	fclose(file);
	return has_stack;
}

static void refresh(struct xt_maps *maps, uint64_t sp)
{
	struct xt_maps fresh = { .pid = maps->pid };
	uint64_t began_ns = xt_monotonic_ns();

	if (read_mappings(&fresh, sp)) {
		free_mappings(maps);
		*maps = fresh;
	} else {
		free_mappings(&fresh);
	}
	maps->read_ns = xt_monotonic_ns();
	maps->read_took_ns = maps->read_ns - began_ns;
}

void xt_maps_read(struct xt_maps *maps)
{
	free_mappings(maps);
	read_mappings(maps, 0);
}

struct xt_mapping *xt_maps_search(const struct xt_maps *maps, uint64_t address)
{
	for (size_t i = 0; i < maps->count; i++) {
		if (address >= maps->mappings[i].start && address < maps->mappings[i].end)
			return &maps->mappings[i];
	}
	return NULL;
}

struct xt_proc_path xt_mapping_link(uint32_t pid, const struct xt_mapping *mapping)
{
	return xt_proc_path("%u/map_files/%" PRIx64 "-%" PRIx64, pid, mapping->start, mapping->end);
}

static struct xt_image *seek_image(uint32_t pid, const struct xt_mapping *mapping,
				   struct xt_images *images)
{
	char link[PATH_MAX + 32];

	if (strcmp(mapping->path, "[vdso]") == 0)
		return xt_images_find_vdso(images, pid, mapping->start,
					   mapping->end - mapping->start);

	/* This is the file that it runs, even if that was replaced, or is in a container. */
	struct xt_image *image =
		xt_images_find_file(images, xt_mapping_link(pid, mapping).text, mapping->path);
	if (image || *mapping->path != '/')
		return image;

	/*
	 * That needs CAP_SYS_ADMIN, so try the path. A replaced file's ends in " (deleted)", and is
	 * not found.
	 */
	snprintf(link, sizeof(link), "/proc/%u/root%s", pid, mapping->path);
	return xt_images_find_file(images, link, mapping->path);
}

struct xt_image *xt_maps_find_image(const struct xt_maps *maps, struct xt_mapping *mapping,
				    struct xt_images *images)
{
	if (mapping->path && !mapping->has_sought_image)
		mapping->image = seek_image(maps->pid, mapping, images);
	mapping->has_sought_image = true;
	return mapping->image;
}

const struct xt_mapping *xt_maps_find(struct xt_maps *maps, struct xt_images *images,
				      uint64_t address, uint64_t sp, uint64_t now_ns)
{
	struct xt_mapping *mapping = xt_maps_search(maps, address);
	uint64_t rest_ns = xt_max(mapping ? STALE_NS : 0, maps->read_took_ns * REST_FOR_EACH_READ);

	if (now_ns >= maps->read_ns + rest_ns) {
		refresh(maps, sp);
		mapping = xt_maps_search(maps, address);
	}
	if (mapping)
		xt_maps_find_image(maps, mapping, images);
	return mapping;
}
