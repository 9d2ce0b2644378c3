#include "dom0/trace/domain_names.h"

#include <stdlib.h>

struct search {
	struct xt_domain_search guests;
	bool takes_ids;
	bool has_names;
	size_t hosts_found;
	uint16_t host;

	/* Of that host, which is the last to have any. */
	size_t found_on_host;
	uint16_t domain;
	bool has_overlap;
};

static bool parse_id(const char *text, uint16_t *id)
{
	uint32_t number = 0;

	if (!xt_domain_parse_id(text, &number) || number >= XT_DOMAIN_IDLE)
		return false;
	*id = number;
	return true;
}

/* The collector may notice both changes at once, and then stamps the creation first. */
static bool is_successor(const struct xt_known_domain *earlier, const struct xt_known_domain *later)
{
	long double ended_ns = 0;
	long double created_ns = 0;

	return xt_parse_wall_time(xt_kv_borrow_text(earlier->item, "ended"), &ended_ns) &&
	       xt_parse_wall_time(xt_kv_borrow_text(later->item, "created"), &created_ns) &&
	       ended_ns < created_ns + XT_NS_PER_S;
}

static void search_host(struct search *search, const struct xt_trace *trace, uint16_t number)
{
	const struct xt_traced_host *host = &trace->hosts[number];
	const struct xt_known_domain *last = NULL;
	size_t found = 0;
	uint16_t id = 0;

	/* A number is always an id, even if some guest has it as its name. */
	bool is_id = search->takes_ids && parse_id(search->guests.word, &id);
	for (size_t i = 0; !is_id && i < host->domains.count; i++) {
		const struct xt_known_domain *domain = &host->domains.list[i];
		struct xt_domain_ref ref = xt_known_domain_borrow_ref(domain);

		ref.host = trace->host_count > 1 ? host->name : NULL;
		search->has_names |= domain->name != NULL;
		if (!xt_domain_search_offer(&search->guests, &ref))
			continue;
		search->has_overlap |= last && !is_successor(last, domain);
		last = domain;
		id = domain->id;
		found++;
	}
	if (!found && !is_id)
		return;
	search->domain = id;
	search->hosts_found++;
	search->found_on_host = found;
	search->host = number;
}

static int fail_for_absence(const struct xt_trace *trace, const struct search *search,
			    const char *text, struct xt_error *err)
{
	return XT_FAIL(err, ENOENT, "no-such-domain", "%s has no domain called \"%s\"%s%s",
		       xt_trace_borrow_name(trace), text,
		       search->has_names ? "" : ", as it names none; use the number",
		       xt_nearest_hint(&search->guests.nearest).text);
}

/* The length of the HOST/ at the front of @text, or 0. A label may have slashes of its own. */
static size_t measure_host(const struct xt_trace *trace, const char *text)
{
	size_t longest = 0;

	for (size_t i = 0; trace->host_count > 1 && i < trace->host_count; i++) {
		size_t len = strlen(trace->hosts[i].name);

		if (strncmp(text, trace->hosts[i].name, len) == 0 && text[len] == '/')
			longest = xt_max(longest, len + 1);
	}
	return longest;
}

int xt_trace_find_domain(const struct xt_trace *trace, const char *text, bool means_guest,
			 uint16_t *host, uint16_t *domain, struct xt_error *err)
{
	size_t host_len = measure_host(trace, text);
	struct search search = { .guests.word = text + host_len,
				 .takes_ids = true,
				 .has_names = trace->host_count > 1 && strchr(text, '/') };
	struct xt_error twins = { 0 };

	for (size_t i = 0; i < trace->host_count; i++) {
		const char *name = trace->hosts[i].name;

		if (!host_len ||
		    (strlen(name) == host_len - 1 && !memcmp(name, text, host_len - 1)))
			search_host(&search, trace, i);
	}
	if (!search.hosts_found)
		return fail_for_absence(trace, &search, text, err);

	bool has_twins = xt_domain_search_check(&search.guests, &twins);
	if (search.hosts_found > 1)
		return XT_FAIL(
			err, EINVAL, "several-hosts",
			"\"%s\" could be on %zu hosts or boots; write HOST/%s, or give only one's captures%s%s",
			text, search.hosts_found, search.guests.word, has_twins ? ". " : "",
			twins.text);
	if (has_twins && search.has_overlap)
		return xt_domain_search_check(&search.guests, err);
	if (has_twins)
		xt_note(&trace->options.capture.notes, twins.tag,
			"%s, or this is of the last, domain %u", twins.text, search.domain);
	else if (search.found_on_host > 1 && !means_guest)
		xt_note(&trace->options.capture.notes, "several-domains",
			"%zu domains have been called \"%s\"; this is the last, domain %u, and `xentrail info` lists the others",
			search.found_on_host, text, search.domain);
	*host = search.host;
	*domain = search.domain;
	return 0;
}

void xt_trace_check_domain_name(const struct xt_trace *trace, const char *name)
{
	const struct xt_notes *notes = &trace->options.capture.notes;
	struct search search = { .guests = { name, .nearest.typed = name } };
	struct xt_error note;

	if (strcmp(name, "idle") == 0 || strcmp(name, "Domain-0") == 0)
		return;
	for (size_t i = 0; i < trace->host_count; i++)
		search_host(&search, trace, i);
	if (xt_domain_search_check(&search.guests, &note))
		xt_note(notes, note.tag, "%s, or the filter is of them all", note.text);
	/* A filter knows dom0 only by the name that it has in the trace. */
	if (search.guests.guest_count && xt_domain_is_called(search.guests.guests, name))
		return;
	xt_nearest_offer(&search.guests.nearest, "idle");
	if (strcasecmp(name, "dom0") == 0)
		search.guests.nearest = (struct xt_nearest){ .best = "Domain-0" };
	fail_for_absence(trace, &search, name, &note);
	xt_note(notes, note.tag, "%s", note.text);
}

int xt_trace_check_node_twins(const struct xt_trace *trace, const char *name, struct xt_error *err)
{
	for (size_t host = 0; host < trace->host_count; host++) {
		struct xt_domain_search search = { name };

		for (size_t i = 0; i < trace->run_count; i++) {
			const struct xt_domain_ref node = xt_run_borrow_ref(trace->runs[i]);

			/* Without UUIDs, twins cannot be told from a guest that has rebooted. */
			if (trace->runs[i]->host == host && node.uuid &&
			    xt_domain_is_meant(&node, name))
				xt_domain_search_offer(&search, &node);
		}
		if (xt_domain_search_check(&search, err))
			return -ENOTUNIQ;
	}
	return 0;
}

static const char *borrow_creation(const struct xt_trace *trace, struct xt_residence residence)
{
	const struct xt_known_domain *domain = xt_domains_find(
		&trace->hosts[residence.host].domains, residence.domain, UINT64_MAX);

	return xt_kv_borrow_text(domain->item, "created") ?: "";
}

/* One that was there from the start comes first. */
static int compare_residences(const void *first, const void *second, void *trace)
{
	const struct xt_residence *a = first;
	const struct xt_residence *b = second;

	return strcmp(borrow_creation(trace, *a), borrow_creation(trace, *b)) ?: a->host - b->host;
}

/* The UUID that all the guests called @text have, or NULL. */
static const char *borrow_sole_uuid(const struct xt_trace *trace, const char *text)
{
	const char *uuid = NULL;

	for (size_t host = 0; host < trace->host_count; host++) {
		const struct xt_domains *domains = &trace->hosts[host].domains;

		XT_EACH (domain, domains->list, domains->count) {
			const struct xt_domain_ref ref = xt_known_domain_borrow_ref(domain);

			if (!xt_domain_is_called(&ref, text))
				continue;
			if (!domain->id || !domain->uuid ||
			    (uuid && strcmp(uuid, domain->uuid) != 0))
				return NULL;
			uuid = domain->uuid;
		}
	}
	return uuid;
}

size_t xt_trace_follow_guest(const struct xt_trace *trace, const char *text,
			     struct xt_residence residences[XT_MAX_HOSTS])
{
	uint16_t id = 0;
	struct search search = { .guests.word = parse_id(text, &id)
							? NULL
							: borrow_sole_uuid(trace, text) };
	size_t count = 0;

	for (size_t host = 0; search.guests.word && host < trace->host_count; host++) {
		search_host(&search, trace, host);
		if (search.hosts_found > count)
			residences[count++] = (struct xt_residence){ host, search.domain };
	}
	qsort_r(residences, count, sizeof(*residences), compare_residences, (void *)trace);
	return count;
}
