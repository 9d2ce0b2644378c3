/* What a guest's owner allows: lines of KEY = VALUE. xentrail-agent(1) lists the keys. */
#pragma once

#include <limits.h>

#include "formats/wire/probe.h"
#include "guest-agent/lib/ring.h"

#define XT_CONFIG_PATH "/etc/xentrail/agent.conf"

enum {
	XT_ALL_KINDS = (1U << XT_PROBE_KINDS) - 1,
	XT_MIN_PROGRAM_BUFFER_BYTES = XT_RING_BLOCKS * XT_RING_MIN_BLOCK_BYTES,
	XT_MAX_PROGRAM_BUFFER_BYTES = XT_RING_BLOCKS * XT_RING_MAX_BLOCK_BYTES,
	XT_ANY_HOME = -1,
	XT_MAX_DOMID = 0x7fef,
};

struct xt_config {
	unsigned int kinds; /* a bit for each kind of probe that is allowed */
	bool allows_pointers;
	bool allows_uprobe_offsets;
	int home;
	uint64_t max_bytes;		 /* of one run */
	uint64_t buffer_bytes;		 /* of the kernel's ring, for each run and vCPU */
	uint64_t program_buffer_bytes;	 /* for each run, process and vCPU */
	uint64_t program_prefault_bytes; /* for each run */
	uint64_t keep_abandoned_ns;
	uint64_t max_halt_ns;
	char breakable[PATH_MAX]; /* globs of programs, with commas between */
	char spool[PATH_MAX];
	char sockets[PATH_MAX];
	bool is_for_one_program; /* which has not started, so we wake no others */
};

void xt_config_init(struct xt_config *config);

/* These change only the keys that the file has. Errors name the line. */
int xt_config_parse(struct xt_config *config, struct xt_span text, const char *name,
		    struct xt_error *err);
int xt_config_read(struct xt_config *config, const char *path, struct xt_error *err);

/* The names of @kinds, with commas between. */
struct xt_kind_list {
	char text[96];
};

struct xt_kind_list xt_list_kinds(unsigned int kinds);

/* The same, with breakpoints if @config allows any. */
struct xt_kind_list xt_list_abilities(const struct xt_config *config, unsigned int kinds);
