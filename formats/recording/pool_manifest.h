/*
 * The pool manifest: pool.json, which says what became of each host of a pool's capture
 *
 * A sounding is a host's TSC, which it read while the clock of the machine that ran
 * `record --host` was within a known interval. That clock ties the hosts together.
 */
#pragma once

#include "formats/base/error.h"

#define XT_POOL_MANIFEST_FILE "pool.json"

enum {
	XT_POOL_MANIFEST_VERSION = 1,
	XT_POOL_MANIFEST_MAX_HOSTS = 256,
	XT_POOL_MANIFEST_MAX_SOUNDINGS = 64,
	XT_POOL_MANIFEST_NAME_BYTES = 200,
	XT_POOL_MANIFEST_ID_BYTES = 17,
};

struct xt_sounding {
	uint64_t tsc;
	uint64_t time_ns; /* since 1970: the interval's middle */
	uint64_t bound_ns;
};

enum xt_pool_manifest_state {
	XT_POOL_MANIFEST_FAILED,  /* nothing is here, or there */
	XT_POOL_MANIFEST_PENDING, /* its part is still on the host */
	XT_POOL_MANIFEST_COPIED,
};

struct xt_pool_manifest_host {
	char name[XT_POOL_MANIFEST_NAME_BYTES]; /* as ssh knows it, and of its folder */
	char store[XT_POOL_MANIFEST_ID_BYTES];
	enum xt_pool_manifest_state state;
	struct xt_error fault; /* its tag is empty if there was none */
	struct xt_sounding soundings[XT_POOL_MANIFEST_MAX_SOUNDINGS];
	size_t sounding_count;
	bool has_offset; /* dom0's counter has one, which it measured and added to the soundings */
};

/* Start it zeroed. */
struct xt_pool_manifest {
	char id[XT_POOL_MANIFEST_ID_BYTES];
	char output[32]; /* what `record` was told to write, in each host's folder */
	struct xt_pool_manifest_host *hosts;
	size_t host_count;
};

/* It refuses a name that ssh, a shell or a path could take for anything more. */
int xt_pool_manifest_add(struct xt_pool_manifest *manifest, const char *name, size_t len,
			 struct xt_error *err);
void xt_pool_manifest_release(struct xt_pool_manifest *manifest);

/* When the list is full, it keeps the first, and the tighter of each later pair. */
void xt_pool_manifest_add_sounding(struct xt_pool_manifest_host *host, struct xt_sounding sounding);

bool xt_pool_manifest_is_in(const char *dir);
int xt_pool_manifest_load(struct xt_pool_manifest *manifest, const char *dir, struct xt_error *err);
/* Returns 0, or -1 with errno set. */
int xt_pool_manifest_save(const struct xt_pool_manifest *manifest, int dir);
