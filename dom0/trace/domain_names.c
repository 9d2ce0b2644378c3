#include "dom0/trace/domain_names.h"

#include <stdlib.h>

#include "formats/base/nearest.h"

struct search {
	const char *text;
	struct xt_nearest nearest;
	size_t named;
	size_t hosts_found;
	size_t found_on_host;
	bool has_several_uuids;
	uint16_t host;
	uint16_t domain;
};

static bool parse_id(const char *text, uint16_t *id)
{
	const char *digits =
		strcmp(text, "Domain-0") == 0 || strcmp(text, "dom0") == 0 ? "0" : text;
	char *end = NULL;
	unsigned long number = strtoul(digits, &end, 10);

	*id = number;
	return *digits >= '0' && *digits <= '9' && !*end && number < XT_DOMAIN_IDLE;
}

static bool is_called(const struct xt_known_domain *domain, const char *text)
{
	return (domain->name && strcmp(domain->name, text) == 0) ||
	       (domain->uuid && strcasecmp(domain->uuid, text) == 0);
}

static void search_host(struct search *search, const struct xt_traced_host *host, uint16_t number)
{
	size_t found = 0;
	uint16_t id = 0;
	uint16_t given = 0;
	const char *uuid = NULL;

	XT_EACH (domain, host->domains.list, host->domains.count) {
		search->named += domain->name != NULL;
		xt_nearest_offer(&search->nearest, domain->name ?: "");
		if (is_called(domain, search->text)) {
			search->has_several_uuids |=
				!domain->uuid || (uuid && strcasecmp(uuid, domain->uuid) != 0);
			uuid = domain->uuid;
			id = domain->id;
			found++;
		}
	}
	/* A number is always an id, even if some guest has it as its name. */
	if (parse_id(search->text, &given)) {
		id = given;
		found = 1;
	}
	if (!found)
		return;
	search->domain = id;
	search->hosts_found++;
	search->found_on_host = found;
	search->host = number;
}

int xt_trace_find_domain(const struct xt_trace *trace, const char *text, bool means_guest,
			 uint16_t *host, uint16_t *domain, struct xt_error *err)
{
	const char *slash = trace->host_count > 1 ? strrchr(text, '/') : NULL;
	struct search search = { .text = slash ? slash + 1 : text };

	search.nearest.typed = search.text;
	for (size_t i = 0; i < trace->host_count; i++) {
		const char *name = trace->hosts[i].name;

		if (slash && (strlen(name) != (size_t)(slash - text) ||
			      memcmp(name, text, slash - text) != 0))
			continue;
		search_host(&search, &trace->hosts[i], i);
	}
	if (!search.hosts_found)
		return XT_FAIL(err, ENOENT, "no-such-domain", "%s has no domain called \"%s\"%s%s",
			       xt_trace_borrow_name(trace), text,
			       search.named || slash ? "" : ", as it names none; use the number",
			       xt_nearest_hint(&search.nearest).text);
	if (search.hosts_found > 1)
		return XT_FAIL(
			err, EINVAL, "several-hosts",
			"\"%s\" could be on %zu hosts or boots; write HOST/%s, or give only one's captures",
			text, search.hosts_found, search.text);
	if (search.found_on_host > 1 && (search.has_several_uuids || !means_guest))
		xt_note(&trace->options.capture.notes, "several-domains",
			"%zu domains have been called \"%s\"; this is the last, domain %u, and `xentrail info` lists the others",
			search.found_on_host, text, search.domain);
	*host = search.host;
	*domain = search.domain;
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
			if (!is_called(domain, text))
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
	struct search search = { .text = parse_id(text, &id) ? NULL
							     : borrow_sole_uuid(trace, text) };
	size_t count = 0;

	search.nearest.typed = text;
	for (size_t host = 0; search.text && host < trace->host_count; host++) {
		search_host(&search, &trace->hosts[host], host);
		if (search.hosts_found > count)
			residences[count++] = (struct xt_residence){ host, search.domain };
	}
	qsort_r(residences, count, sizeof(*residences), compare_residences, (void *)trace);
	return count;
}
