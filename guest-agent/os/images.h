/* The files that processes run, each opened once. Any user may have written them. */
#pragma once

#include <elfutils/libdw.h>
#include <sys/stat.h>

#include "formats/base/common.h"

#define XT_BUILD_ID_DIR "/usr/lib/debug/.build-id/"

enum {
	XT_MAX_IMAGES = 256,
};

struct xt_image {
	uint64_t identity[4];
	char *path;
	int fd;
	int debug_fd;
	char *vdso;

	/* Any of these may be NULL. */
	Elf *elf;
	Elf *debug_elf; /* a separate file, found by the build id */
	Dwarf_CFI *eh_frame;
	Dwarf *dwarf;
	bool is_loaded;
};

/* Zeroed, it is empty. */
struct xt_images {
	struct xt_image all[XT_MAX_IMAGES];
	size_t count;
	uint64_t section_bytes; /* that libelf and libdw may have read */
};

/* The image that opening @link gives, which is called @path. NULL if there is none, or no room. */
struct xt_image *xt_images_find_file(struct xt_images *images, const char *link, const char *path);

/* The same, for the vDSO that @pid has at @start. */
struct xt_image *xt_images_find_vdso(struct xt_images *images, uint32_t pid, uint64_t start,
				     size_t len);

/* Read its tables, unless that was done. */
void xt_images_load(struct xt_images *images, struct xt_image *image);

/* The address that the file gives @offset, or 0. */
uint64_t xt_image_find_address(const struct xt_image *image, uint64_t offset);

void xt_images_clear(struct xt_images *images);
