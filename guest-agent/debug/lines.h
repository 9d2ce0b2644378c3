/* What DWARF says of places. Addresses are as the file gives them. */
#pragma once

#include "guest-agent/debug/places.h"

struct xt_line_search {
	uint64_t addresses[XT_MAX_PLACES];
	size_t count; /* more than the limit, if there are more */
	bool has_file;
};

/* The first address of @line, or else of the next that has code, in each copy of its function. */
struct xt_line_search xt_lines_find(const struct xt_image *image, const char *file, int line);

/* Whether the tables show that an instruction begins at @address. */
bool xt_lines_has_boundary(const struct xt_image *image, uint64_t address);

/* For the function that begins at @entry: see struct xt_place. */
uint64_t xt_lines_find_body(const struct xt_image *image, uint64_t entry);
