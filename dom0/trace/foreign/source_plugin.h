/*
 * What a source plugin and xentrail say to each other
 *
 * A source plugin reads one trace of another tracer. It describes that trace's events in our
 * language, and gives their payloads as described. It is built with xentrail, so this is no
 * public interface, and the version only keeps a stale file from being used.
 */
#pragma once

#include "formats/base/error.h"

enum {
	XT_SOURCE_PLUGIN_VERSION = 1,
	XT_FOREIGN_PAYLOAD_BYTES = 3500,
	/* Xen has no such class. */
	XT_FOREIGN_CLASS = 0x04000000,
	XT_FOREIGN_ID_END = XT_FOREIGN_CLASS + 0x10000,
};

struct xt_foreign_moment {
	uint32_t cpu; /* below XT_MAX_CPUS */
	uint64_t clock_ns;
};

/* The functions return 0, or else have filled @err. Events and losses come in time order. */
struct xt_conversion {
	const char *dir;
	const struct xt_notes *notes;
	struct xt_error *err;
	void *context;
	int (*describe)(void *context, struct xt_span xml);
	int (*add_event)(void *context, struct xt_foreign_moment when, uint32_t id,
			 struct xt_span payload);
	/* A @count of 0 is unknown. */
	int (*add_loss)(void *context, struct xt_foreign_moment end, uint64_t first_clock_ns,
			uint32_t count);

	/* The plugin changes these. */
	uint32_t next_id;
	char host_name[256]; /* or empty */
	bool has_wall_time;
	int64_t wall_ns_at_zero; /* since 1970 */
};

/* A plugin defines one, called xentrail_source. */
struct xt_source_plugin {
	uint32_t version;
	int (*convert)(struct xt_conversion *conversion);
};
