/* From a place as it was typed, to addresses in a process. */
#pragma once

#include "formats/base/buffer.h"
#include "formats/base/error.h"
#include "guest-agent/os/maps.h"

enum {
	XT_MAX_PLACES = 16,
};

struct xt_place {
	uint64_t address;
	bool is_entry; /* of a function */
	/*
	 * The end of the prologue, after which unoptimised code has its arguments in the frame; or
	 * 0.
	 */
	uint64_t body;
};

/* A line may have been inlined several times, and several static functions may share a name. */
struct xt_places {
	struct xt_place list[XT_MAX_PLACES];
	size_t count;
	char where[256]; /* the first, in words */
};

struct xt_debuggee {
	struct xt_maps *maps;
	struct xt_images *images;
	const char *program; /* its path */
	bool allows_any_address;
};

/* @text is "FILE:LINE", "[LIBRARY:]FUNCTION" or "[LIBRARY:]0xADDRESS". */
int xt_places_find(const struct xt_debuggee *debuggee, const char *text, struct xt_places *places,
		   struct xt_error *err);

/* The address at which the process has a section of its program or of a library; or 0. */
uint64_t xt_places_find_section(const struct xt_debuggee *debuggee, const char *name);
