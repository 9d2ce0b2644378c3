/*
 * Filters: the one language for choosing events
 *
 *   domain == "db" && event ~ "hvm.*" && time > 1.5s
 *
 * Compiling checks every name against the descriptions, so that a typo is an error and not an empty
 * answer. Running asks for an event's payload only if it has to. docs/filters.md has the language.
 */
#pragma once

#include "formats/types/schema_registry.h"
#include "formats/types/values.h"

#define XT_SUBJECT_UNKNOWN UINT32_MAX

/* What a filter looks at. The texts are NULL if they are not known. */
struct xt_subject {
	uint64_t time; /* cycles since the trace began */
	uint64_t tsc;
	uint32_t cpu_khz;  /* of the time */
	uint32_t host_khz; /* of cycles in the payload */
	uint32_t id;
	uint32_t cpu; /* these three may be XT_SUBJECT_UNKNOWN */
	uint32_t domain;
	uint32_t vcpu;
	const char *host;
	const char *node;

	void *context;
	const char *(*borrow_event_name)(void *context); /* NULL if it has no description */
	const struct xt_values *(*borrow_values)(void *context);
	const char *(*borrow_domain_name)(void *context, uint64_t domain);
	const char *(*borrow_domain_uuid)(void *context, uint64_t domain);
};

struct xt_filter;

/*
 * If it is refused with -EINVAL, *@fault_at is the offset in @text of what is wrong. With no
 * @schemas no name is checked, and its needs are not worked out.
 */
int xt_filter_compile(const char *text, const struct xt_schema_registry *schemas,
		      struct xt_filter **out, size_t *fault_at, struct xt_error *err);
void xt_filter_destroy(struct xt_filter *filter); /* accepts NULL */

/* It remembers the results of globs, so a filter belongs to one thread. */
bool xt_filter_matches(struct xt_filter *filter, const struct xt_subject *subject);

/* It remembers them by a text's address, so call this once any text has been freed. */
void xt_filter_forget_texts(struct xt_filter *filter);

/* What a filter needs of a trace. */
struct xt_filter_needs {
	bool clock_rate;
	bool events;  /* more than a host, a domain and a vCPU */
	bool running; /* the domain or the vCPU that was running */
	bool names;   /* of hosts or domains, other than those below */
	/* The names with which it compares a domain. */
	const char **domain_names;
	size_t domain_name_count;
	const char **node_names; /* likewise */
	size_t node_name_count;
};

const struct xt_filter_needs *xt_filter_borrow_needs(const struct xt_filter *filter);
