#include "dom0/store/naming.h"

#include <stdlib.h>

#include "formats/base/nearest.h"

struct search {
	const char *text;
	struct xt_nearest nearest;
	size_t named;
	size_t hosts_found;
	size_t found_on_host;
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

static void search_host(struct search *search, const struct xt_traced_host *host, uint16_t number)
{
	size_t found = 0;
	uint16_t id = 0;

	for (size_t i = 0; i < host->domains.count; i++) {
		const struct xt_known_domain *domain = &host->domains.list[i];

		search->named += domain->name != NULL;
		xt_nearest_offer(&search->nearest, domain->name ?: "");
		if ((domain->name && strcmp(domain->name, search->text) == 0) ||
		    (domain->uuid && strcasecmp(domain->uuid, search->text) == 0)) {
			id = domain->id;
			found++;
		}
	}
	/* A number is always an id, even if some guest has it as its name. */
	if (parse_id(search->text, &search->domain))
		found = 1;
	else if (found)
		search->domain = id;
	if (!found)
		return;
	search->hosts_found++;
	search->found_on_host = found;
	search->host = number;
}

int xt_trace_find_domain(const struct xt_trace *trace, const char *text, uint16_t *host,
			 uint16_t *domain, struct xt_error *err)
{
	const char *slash = trace->host_count > 1 ? strrchr(text, '/') : NULL;
	struct search search = { .text = slash ? slash + 1 : text };

	search.nearest.typed = search.text;
	for (size_t i = 0; i < trace->host_count; i++) {
		const char *name = trace->hosts[i].name;
		struct search before = search;

		if (slash && (strlen(name) != (size_t)(slash - text) ||
			      memcmp(name, text, slash - text) != 0))
			continue;
		search_host(&search, &trace->hosts[i], i);
		if (search.hosts_found == before.hosts_found)
			search.domain = before.domain;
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
	if (search.found_on_host > 1)
		xt_note(&trace->options.capture.notes, "several-domains",
			"%zu domains have been called \"%s\"; this is the last, domain %u, and `xentrail info` lists the others",
			search.found_on_host, text, search.domain);
	*host = search.host;
	*domain = search.domain;
	return 0;
}
