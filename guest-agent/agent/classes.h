/* A run's classes of event, each with the filter of the probe that it came from. */
#pragma once

#include "formats/ctf/class.h"
#include "formats/ctf/packet.h"
#include "formats/filter/filter.h"

/* Every class begins with these, of the thread that hit the probe. */
#define XT_COMMON_FIELDS "tid:u32 pid:u32 comm:string"

struct xt_run_class {
	const char *name;
	const char *fields;
	struct xt_event_type type; /* the same, as a filter wants it */
	struct xt_filter *filter;  /* or NULL; a probe's classes lie together, and share it */
};

/* Start it zeroed. */
struct xt_classes {
	struct xt_run_class *list;
	size_t count;
	struct xt_arena arena;
};

/* Add one whose name is @wanted, or as near as is valid and unique. Returns its id, or an error. */
int xt_classes_add(struct xt_classes *classes, const char *wanted, const char *fields,
		   struct xt_error *err);

/* Give the classes from @first on a filter. An empty text is none. */
int xt_classes_set_filter(struct xt_classes *classes, size_t first, const char *text,
			  struct xt_error *err);

/* Forget the classes from @first on. */
void xt_classes_cut(struct xt_classes *classes, size_t first);
void xt_classes_release(struct xt_classes *classes);

/* Whether its class's filter keeps @event. */
bool xt_classes_keep(const struct xt_classes *classes, uint32_t cpu,
		     const struct xt_packet_event *event);
