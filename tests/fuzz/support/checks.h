/* What the fuzz targets share. A check that fails aborts. */
#pragma once

#include <assert.h>

#include "formats/base/buffer.h"
#include "formats/base/error.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* It has a tag and a text, and each ends within its room. */
void check_error(const struct xt_error *err);

/* Notes that are checked as errors are, and then dropped. */
struct xt_notes make_checked_notes(void);

/* A terminal would obey nothing in @text. */
void check_printable(struct xt_span text);
void check_json_object(struct xt_span text);

/* A copy of exactly @len bytes, aligned, for the caller to free. */
void *copy_bytes(const void *data, size_t len);

/* The input up to its first NUL, for the caller to free. */
char *copy_text(const uint8_t *data, size_t size);

struct memory_file {
	int fd;
	char path[32];
};

struct memory_file create_memory_file(const void *data, size_t len);
