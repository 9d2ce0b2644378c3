/* A run's classes of event, each with the filter of the probe that it came from. */
#pragma once

#include "formats/ctf/class.h"
#include "formats/ctf/packet.h"
#include "formats/filter/filter.h"

struct xt_run_class {
	struct xt_class class;
	const char *fields;
	uint64_t metadata_bytes;  /* that its XML and TSDL take in a recording */
	struct xt_filter *filter; /* or NULL; a probe's classes lie together, and share it */
	struct xt_arena arena;
};

/* Start it zeroed. */
struct xt_classes {
	struct xt_run_class *list;
	size_t count;
	uint64_t metadata_bytes;
	uint32_t clock_khz;	 /* for fields in cycles */
	struct xt_values values; /* of the event that is being tested */
};

/* Add a class, with @wanted made valid and unique as its name. Returns its id, or an error. */
int xt_classes_add(struct xt_classes *classes, const char *wanted, const char *fields,
		   struct xt_error *err);

/* Give the classes from @first on a filter. An empty text is none. */
int xt_classes_set_filter(struct xt_classes *classes, size_t first, const char *text,
			  struct xt_error *err);

/* Refuse a filter that none of these classes could match. */
int xt_classes_check_filter(const struct xt_classes *classes, const uint16_t *ids, size_t count,
			    const char *text, struct xt_error *err);

/* As xt_filter_compile(), refusing what only home knows. */
int xt_probe_filter_compile(const char *text, const struct xt_schema_registry *schemas,
			    struct xt_filter **filter, struct xt_error *err);

/* Forget the classes from @first on. */
void xt_classes_cut(struct xt_classes *classes, size_t first);
void xt_classes_release(struct xt_classes *classes);

/* Whether any of @filters keeps @event. */
bool xt_classes_test(struct xt_classes *classes, struct xt_filter *const *filters, size_t count,
		     uint32_t cpu, const struct xt_packet_event *event);

/* Whether the filter of @event's class keeps it. */
static inline bool xt_classes_keep(struct xt_classes *classes, uint32_t cpu,
				   const struct xt_packet_event *event)
{
	struct xt_filter *const *filter = &classes->list[event->class].filter;

	return !*filter || xt_classes_test(classes, filter, 1, cpu, event);
}
