#include "guest-agent/sources/programs/class_table.h"

#include <fnmatch.h>
#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "guest-agent/lib/protocol.h"

enum {
	USER_SHARES = 4,
};

struct xt_event_probe {
	char *pattern;
	char *filter_text;
	struct xt_filter *filter; /* or NULL */
};

struct xt_app_classes_entry {
	struct xt_offered_event event; /* its texts follow it */
	uint16_t class;
	size_t probes_tried;
	bool is_matched;
	bool keeps_all;
	struct xt_filter **filters;
	size_t filter_count;
};

struct xt_share {
	uid_t user;
	size_t classes;
	uint64_t metadata_bytes;
};

bool xt_event_name_matches(const char *pattern, const char *name)
{
	return fnmatch(pattern, name, FNM_CASEFOLD) == 0;
}

bool xt_user_is_trusted(uid_t user)
{
	return user == 0 || user == geteuid();
}

int xt_offered_event_compare(const void *first, const void *second)
{
	const struct xt_offered_event *a = first;
	const struct xt_offered_event *b = second;

	return strcmp(a->name, b->name) ?: strcmp(a->fields, b->fields);
}

void *xt_offered_event_copy(const struct xt_offered_event *event, size_t struct_bytes)
{
	struct xt_offered_event *copy =
		calloc(1, struct_bytes + strlen(event->name) + strlen(event->fields) + 2);
	if (!copy)
		return NULL;

	char *name = (char *)copy + struct_bytes;
	char *fields = stpcpy(name, event->name) + 1;
	stpcpy(fields, event->fields);
	*copy = (struct xt_offered_event){ name, fields, event->user };
	return copy;
}

static struct xt_share *find_share(struct xt_app_classes *table, uid_t user)
{
	for (size_t i = 0; i < table->share_count; i++) {
		if (table->shares[i].user == user)
			return &table->shares[i];
	}

	struct xt_share *share = xt_array_grow(&table->shares, table->share_count, sizeof(*share));
	if (share)
		table->shares[table->share_count++].user = user;
	return share;
}

static int charge(struct xt_app_classes *table, uid_t user, uint64_t metadata_bytes,
		  struct xt_error *err)
{
	struct xt_share *share = find_share(table, user);

	if (!share)
		return XT_FAIL_MEMORY(err);
	if (!xt_user_is_trusted(user) &&
	    (share->classes == XT_MAX_CLASSES / USER_SHARES ||
	     share->metadata_bytes + metadata_bytes > XT_CLASSES_MAX_METADATA_BYTES / USER_SHARES))
		return XT_FAIL(err, E2BIG, "limit",
			       "that user has a quarter of the session's kinds of event already");
	share->classes++;
	share->metadata_bytes += metadata_bytes;
	return 0;
}

static int add_class(struct xt_app_classes *table, const struct xt_offered_event *event,
		     struct xt_error *err)
{
	struct xt_classes *classes = table->env->classes;
	struct xt_buffer fields = { 0 };

	if (xt_class_name_is_reserved(event->name))
		return XT_FAIL(err, EINVAL, "bad-class",
			       "its name begins like a kernel probe's; rename the event");
	xt_buffer_printf(&fields, XT_COMMON_FIELDS "%s%s", *event->fields ? " " : "",
			 event->fields);

	int class = xt_classes_add(classes, event->name, xt_buffer_borrow_text(&fields), err);
	if (class >= 0 && (fields.failed ? XT_FAIL_MEMORY(err)
					 : charge(table, event->user,
						  classes->list[class].metadata_bytes, err))) {
		xt_classes_cut(classes, class);
		class = -EINVAL;
	}
	xt_buffer_release(&fields);
	return class;
}

static bool grow_entries(struct xt_app_classes *table, size_t count)
{
	while (table->entry_count < count && XT_APPEND(table->entries, table->entry_count, NULL))
		continue;
	return table->entry_count >= count;
}

static struct xt_app_classes_entry *
add_entry(struct xt_app_classes *table, const struct xt_offered_event *event, struct xt_error *err)
{
	int class = add_class(table, event, err);
	if (class < 0)
		return NULL;

	struct xt_app_classes_entry *entry = xt_offered_event_copy(event, sizeof(*entry));
	if (entry && grow_entries(table, class + 1) &&
	    tsearch(entry, &table->tree, xt_offered_event_compare)) {
		entry->class = class;
		table->entries[class] = entry;
		return entry;
	}
	free(entry);
	xt_classes_cut(table->env->classes, class);
	(void)XT_FAIL_MEMORY(err);
	return NULL;
}

static void try_probes(const struct xt_app_classes *table, struct xt_app_classes_entry *entry)
{
	for (; entry->probes_tried < table->probe_count; entry->probes_tried++) {
		const struct xt_event_probe *probe = &table->probes[entry->probes_tried];

		if (!xt_event_name_matches(probe->pattern, entry->event.name))
			continue;
		entry->is_matched = true;
		/* With no memory for a filter, too many events are better than too few. */
		if (!probe->filter ||
		    !XT_APPEND(entry->filters, entry->filter_count, probe->filter))
			entry->keeps_all = true;
	}
}

static const struct xt_offered_event breakpoint_events[] = {
	{ XT_HIT_NAME, XT_HIT_FIELDS },
	{ XT_RELEASE_NAME, XT_RELEASE_FIELDS },
};

static bool is_agents_own(const struct xt_offered_event *event)
{
	for (size_t i = 0; i < XT_COUNT(breakpoint_events); i++) {
		if (xt_offered_event_compare(event, &breakpoint_events[i]) == 0)
			return true;
	}
	return xt_offered_event_compare(
		       event, &(struct xt_offered_event){ XT_MARK_NAME, XT_MARK_FIELDS }) == 0;
}

static bool is_wanted(const struct xt_app_classes *table, const struct xt_offered_event *event)
{
	for (size_t i = 0; i < table->probe_count; i++) {
		if (xt_event_name_matches(table->probes[i].pattern, event->name))
			return true;
	}
	return xt_user_is_trusted(event->user) && is_agents_own(event);
}

static struct xt_app_classes_entry *find_or_add(struct xt_app_classes *table,
						const struct xt_offered_event *event)
{
	struct xt_app_classes_entry **found = tfind(event, &table->tree, xt_offered_event_compare);
	struct xt_error err;

	if (found)
		return *found;

	struct xt_app_classes_entry *entry = add_entry(table, event, &err);
	if (!entry && !table->has_refused)
		xt_note(&table->env->notes, err.tag,
			"not recording the event %.80s of user %u, and will not report others like it: %.700s",
			event->name, event->user, err.text);
	table->has_refused |= !entry;
	return entry;
}

uint16_t xt_app_classes_admit(struct xt_app_classes *table, const struct xt_offered_event *event)
{
	struct xt_app_classes_entry *entry =
		is_wanted(table, event) ? find_or_add(table, event) : NULL;

	if (!entry)
		return XT_NOT_WANTED;
	try_probes(table, entry);
	return entry->class;
}

bool xt_app_classes_keeps(const struct xt_app_classes *table, uint32_t cpu,
			  const struct xt_packet_event *event)
{
	const struct xt_app_classes_entry *entry = table->entries[event->class];

	if (entry->keeps_all || !entry->is_matched)
		return true;
	return xt_classes_test(table->env->classes, entry->filters, entry->filter_count, cpu,
			       event);
}

/* Returns how many classes it matches, or an error if its filter fits none of them. */
static int check_probe(const struct xt_app_classes *table, const struct xt_event_probe *probe,
		       struct xt_error *err)
{
	uint16_t matches[XT_MAX_CLASSES];
	int count = 0;

	for (size_t class = 0; class < table->entry_count; class ++) {
		const struct xt_app_classes_entry *entry = table->entries[class];

		if (entry && xt_event_name_matches(probe->pattern, entry->event.name))
			matches[count++] = class;
	}
	if (count && probe->filter &&
	    xt_classes_check_filter(table->env->classes, matches, count, probe->filter_text, err))
		return -EINVAL;
	return count;
}

static void forget_classes(struct xt_app_classes *table, size_t first)
{
	while (table->entry_count > first) {
		struct xt_app_classes_entry *entry = table->entries[--table->entry_count];

		if (!entry)
			continue;
		tdelete(entry, &table->tree, xt_offered_event_compare);
		free(entry->filters);
		free(entry);
	}
}

static void release_probe(struct xt_event_probe *probe)
{
	xt_filter_destroy(probe->filter);
	free(probe->filter_text);
	free(probe->pattern);
}

static int prepare_probe(struct xt_app_classes *table, struct xt_event_probe *probe,
			 const struct xt_offered_event *known, size_t known_count,
			 struct xt_error *err)
{
	if (!probe->pattern || !probe->filter_text)
		return XT_FAIL_MEMORY(err);
	/* Programs that are yet to start may have any fields. */
	if (*probe->filter_text &&
	    xt_probe_filter_compile(probe->filter_text, NULL, &probe->filter, err))
		return -EINVAL;
	for (size_t i = 0; i < known_count; i++) {
		if (xt_event_name_matches(probe->pattern, known[i].name))
			find_or_add(table, &known[i]);
	}
	/* Add the breakpoints' classes now, so that a trigger can name them before one is set. */
	for (size_t i = 0; *table->env->config->breakable && i < XT_COUNT(breakpoint_events); i++) {
		if (xt_event_name_matches(probe->pattern, breakpoint_events[i].name))
			find_or_add(table, &breakpoint_events[i]);
	}
	return check_probe(table, probe, err) < 0 ? -EINVAL : 0;
}

int xt_app_classes_add_probe(struct xt_app_classes *table, const struct xt_probe *probe,
			     const struct xt_offered_event *known, size_t known_count,
			     struct xt_error *err)
{
	struct xt_event_probe *added =
		xt_array_grow(&table->probes, table->probe_count, sizeof(*added));
	size_t first_class = table->env->classes->count;

	if (!added)
		return XT_FAIL_MEMORY(err);
	added->pattern = strdup(probe->name);
	added->filter_text = strdup(probe->filter);
	if (prepare_probe(table, added, known, known_count, err)) {
		forget_classes(table, first_class);
		release_probe(added);
		return -EINVAL;
	}
	table->probe_count++;
	return 0;
}

void xt_app_classes_explain(const struct xt_app_classes *table)
{
	const struct xt_notes *notes = &table->env->notes;

	for (size_t i = 0; i < table->probe_count; i++) {
		const char *pattern = table->probes[i].pattern;
		struct xt_error err;
		int count = check_probe(table, &table->probes[i], &err);

		if (count < 0)
			xt_note(notes, err.tag, "event:%s: %.700s", pattern, err.text);
		else if (!count)
			xt_note(notes, "probe-no-event",
				"no program had an event that matches event:%s; only those that were built with libxentrail have any",
				pattern);
	}
}

void xt_app_classes_release(struct xt_app_classes *table)
{
	forget_classes(table, 0);
	for (size_t i = 0; i < table->probe_count; i++)
		release_probe(&table->probes[i]);
	free(table->probes);
	free(table->entries);
	free(table->shares);
}
