/* A pool host's place in time, by the clock samples in the pool.json above its files. */
#pragma once

#include "dom0/trace/host.h"
#include "formats/recording/pool_manifest.h"

struct xt_pool_position {
	char pool[XT_POOL_MANIFEST_ID_BYTES];
	char name[XT_POOL_MANIFEST_NAME_BYTES];
	bool is_foreign; /* its capture is not the one that this host made; a note has said so */
	bool is_measured;
	long double wall_ns; /* at its first TSC */
	uint32_t khz;
	uint64_t bound_ns;
};

/* Whether they are from two hosts of one pool, however alike those are. */
bool xt_pool_are_apart(const struct xt_capture *a, const struct xt_capture *b);

/* Returns false if it is of no pool. */
bool xt_pool_find_position(const struct xt_traced_host *host, const struct xt_notes *notes,
			   struct xt_pool_position *position);
