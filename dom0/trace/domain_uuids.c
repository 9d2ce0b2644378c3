/*
 * Domains that a trace knows only by a temporary UUID
 *
 * A capture may begin or end in the middle of a migration. The guest's own UUID is then on another
 * of its domains, perhaps on another host, which has the same name.
 */
#include <stdlib.h>

#include "dom0/trace/opening.h"
#include "formats/base/guest_uuid.h"

static int compare_guests(const struct xt_known_domain *a, const struct xt_known_domain *b)
{
	return strncmp(a->uuid, b->uuid, XT_UUID_KEPT_BYTES) ?: strcmp(a->name, b->name);
}

/* Among those that may be one guest, lasting UUIDs come first. */
static int compare_domains(const void *first, const void *second)
{
	const struct xt_known_domain *a = *(struct xt_known_domain *const *)first;
	const struct xt_known_domain *b = *(struct xt_known_domain *const *)second;

	return compare_guests(a, b) ?: (int)xt_uuid_is_temporary(a->uuid) - (int)xt_uuid_is_temporary(b->uuid) ?: strcmp(a->uuid, b->uuid);
}

static void join_group(struct xt_known_domain **group, size_t count)
{
	const char *uuid = group[0]->uuid;

	XT_EACH (domain, group, count) {
		/* With two guests to choose from, it is not known whose they are. */
		if (!xt_uuid_may_be_one_guest(uuid, (*domain)->uuid))
			return;
	}
	XT_EACH (domain, group, count)
		(*domain)->uuid = uuid;
}

int xt_trace_replace_temporary_uuids(struct xt_trace *trace)
{
	struct xt_known_domain **list = NULL;
	size_t count = 0;
	bool oom = false;

	XT_EACH (host, trace->hosts, trace->host_count) {
		XT_EACH (domain, host->domains.list, host->domains.count) {
			if (domain->id && domain->uuid && domain->name)
				oom |= !XT_APPEND(list, count, domain);
		}
	}
	if (count)
		qsort(list, count, sizeof(struct xt_known_domain *), compare_domains);
	for (size_t first = 0, end = 0; first < count; first = end) {
		while (end < count && compare_guests(list[first], list[end]) == 0)
			end++;
		join_group(list + first, end - first);
	}
	free(list);
	return oom ? -ENOMEM : 0;
}
