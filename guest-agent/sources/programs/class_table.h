/*
 * The class table: a run's probes of programs, and the classes that programs have brought
 *
 * Programs that offer the same name and fields share a class. Any user can offer any, so each user
 * but root has only a share of the run's classes.
 */
#pragma once

#include "guest-agent/agent/own_events.h"
#include "guest-agent/agent/source.h"

struct xt_offered_event {
	const char *name;
	const char *fields;
	uid_t user;
};

/* By name, and then by fields. */
int xt_offered_event_compare(const void *first, const void *second);

/* Copy @event to the start of a zeroed structure of @struct_bytes. The caller frees it. */
void *xt_offered_event_copy(const struct xt_offered_event *event, size_t struct_bytes);

/* Fill in the first, and zero the rest. */
struct xt_app_classes {
	const struct xt_source_env *env;
	struct xt_event_probe *probes;
	size_t probe_count;
	struct xt_app_classes_entry **entries; /* by class, with NULL for those of other probes */
	size_t entry_count;
	void *tree; /* of the same, by name and fields */
	struct xt_share *shares;
	size_t share_count;
	bool has_refused;
};

/* Adds the classes of the @known events that match. On failure the caller cuts those off. */
int xt_app_classes_add_probe(struct xt_app_classes *table, const struct xt_probe *probe,
			     const struct xt_offered_event *known, size_t known_count,
			     struct xt_error *err);

/* Returns its class, or XT_NOT_WANTED. */
uint16_t xt_app_classes_admit(struct xt_app_classes *table, const struct xt_offered_event *event);

/* Whether any probe that matches its class keeps @event. */
bool xt_app_classes_keeps(const struct xt_app_classes *table, uint32_t cpu,
			  const struct xt_packet_event *event);

/* Note the probes that matched no event, and the filters that fit none. */
void xt_app_classes_explain(const struct xt_app_classes *table);

void xt_app_classes_release(struct xt_app_classes *table);

bool xt_event_name_matches(const char *pattern, const char *name);

/* True for root and for the agent's own user. */
bool xt_user_is_trusted(uid_t user);
