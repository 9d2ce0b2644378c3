/*
 * The logbook: pool.json, which says what became of each host of a pool's capture
 *
 * A sounding is a host's TSC, which it read while the clock of the machine that ran
 * `record --host` was within a known interval. That clock ties the hosts together.
 */
#pragma once

#include "formats/base/error.h"

#define XT_LOGBOOK_FILE "pool.json"

enum {
	XT_LOGBOOK_VERSION = 1,
	XT_LOGBOOK_MOST_HOSTS = 256,
	XT_LOGBOOK_MOST_SOUNDINGS = 64,
	XT_LOGBOOK_NAME_BYTES = 200,
	XT_LOGBOOK_ID_BYTES = 17,
};

struct xt_sounding {
	uint64_t tsc;
	uint64_t time_ns; /* since 1970: the interval's middle */
	uint64_t bound_ns;
};

enum xt_logbook_state {
	XT_LOGBOOK_FAILED,  /* nothing is here, or there */
	XT_LOGBOOK_PENDING, /* its part is still on the host */
	XT_LOGBOOK_COPIED,
};

struct xt_logbook_host {
	char name[XT_LOGBOOK_NAME_BYTES]; /* as ssh knows it, and of its folder */
	char store[XT_LOGBOOK_ID_BYTES];
	enum xt_logbook_state state;
	struct xt_error fault; /* its tag is empty if there was none */
	struct xt_sounding soundings[XT_LOGBOOK_MOST_SOUNDINGS];
	size_t sounding_count;
};

/* Start it zeroed. */
struct xt_logbook {
	char id[XT_LOGBOOK_ID_BYTES];
	char output[32]; /* what `record` was told to write, in each host's folder */
	struct xt_logbook_host *hosts;
	size_t host_count;
};

/* It refuses a name that ssh, a shell or a path could take for anything more. */
int xt_logbook_add(struct xt_logbook *logbook, const char *name, size_t len, struct xt_error *err);
void xt_logbook_release(struct xt_logbook *logbook);

/* When they are too many, each two neighbours but the first give way to their better. */
void xt_logbook_add_sounding(struct xt_logbook_host *host, struct xt_sounding sounding);

bool xt_logbook_is_in(const char *folder);
int xt_logbook_load(struct xt_logbook *logbook, const char *folder, struct xt_error *err);
/* Returns 0, or -1 with errno set. */
int xt_logbook_save(const struct xt_logbook *logbook, int folder);
