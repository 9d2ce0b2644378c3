/*
 * A host's physical memory, in an ELF core file
 *
 * Each PT_LOAD segment has its physical address in p_paddr. Only the list of segments is held in
 * memory. The file is read and never mapped, since it may be /proc/vmcore or on a failing disk.
 */
#pragma once

#include "formats/base/error.h"

enum {
	XT_CORE_PAGE_BYTES = 4096,
	XT_CORE_MAX_SEGMENTS = 1 << 20,
};

struct xt_core_segment {
	uint64_t address;
	uint64_t offset;
	uint64_t len;
};

struct xt_core {
	int fd;
	const char *name; /* borrowed */
	const char *arch; /* as uname has it, or NULL */
	/* What is really in the file, by address and without overlaps. */
	struct xt_core_segment *segments;
	size_t count;
	uint64_t bytes;
};

struct xt_core_visitor {
	void (*page)(void *context, uint64_t frame, const void *page);
	void *context;
	void (*progress)(void *context, uint64_t done, uint64_t total); /* or NULL */
	void *progress_context;
};

/* Close it even after a failure. */
int xt_core_open(struct xt_core *core, const char *path, const struct xt_notes *notes,
		 struct xt_error *err);
void xt_core_close(struct xt_core *core);

/* If the dump lacks the page, or it cannot be read, @page is zeroed and the result is false. */
bool xt_core_read_page(const struct xt_core *core, uint64_t frame, void *page);

/* Visit the pages in order, but for the file's holes. Unreadable ones are counted in a note. */
int xt_core_scan(const struct xt_core *core, const struct xt_core_visitor *visitor,
		 const struct xt_notes *notes, struct xt_error *err);

bool xt_core_is_zero(const void *bytes, size_t len);
