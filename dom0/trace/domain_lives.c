/*
 * Lives: when a host's domains did not exist
 *
 * Xen makes a vCPU offline, and leaves it so as its domain ends. So its records alone would make a
 * domain offline from the start of the trace until it first runs, and from its shutdown for ever.
 * Records of creation and destruction say when it existed, and else the collector's times do. A
 * capture that has neither cannot tell a pause that reaches one of its ends from an absence.
 */
#include <stdlib.h>

#include "dom0/trace/opening.h"
#include "formats/xentrace/classes.h"

enum {
	CLASS_SCHED_VERBOSE = 0x28000,
	CLASS_DOM0OP = 0x41000,
};

/* What the runstate records say of one domain id. */
struct activity {
	bool has_records;
	bool begins_online;
	bool ends_awake;
	bool ends_offline; /* some vCPU does */
	bool is_created;   /* by a record */
	bool is_destroyed;
	uint64_t first_tsc;
	uint64_t last_tsc;
};

struct gathering {
	struct xt_traced_host *host;
	struct activity *activities; /* by id */
	struct xt_life_event *events;
	size_t event_count;
	bool oom;
};

static void add_event(struct gathering *gathering, struct xt_life_event event)
{
	gathering->oom |= !XT_APPEND(gathering->events, gathering->event_count, event);
}

static void add_absence(struct gathering *gathering, uint16_t domain, uint64_t from_tsc,
			uint64_t to_tsc, bool is_certain)
{
	struct xt_traced_host *host = gathering->host;
	const struct xt_domain_absence absence = {
		domain, is_certain, from_tsc ? xt_time_scale_apply(&host->clock, from_tsc) : 0,
		xt_time_scale_apply(&host->clock, to_tsc)
	};

	gathering->oom |= !XT_APPEND(host->absences, host->coverage.absence_count, absence);
}

static void study_records(struct gathering *gathering, const struct xt_scan *scan)
{
	XT_EACH (vcpu, scan->vcpus, scan->vcpu_count) {
		struct activity *activity = &gathering->activities[vcpu->who.domain];

		activity->first_tsc = activity->has_records
					      ? xt_min(activity->first_tsc, vcpu->first_tsc)
					      : vcpu->first_tsc;
		activity->last_tsc = xt_max(activity->last_tsc, vcpu->last_tsc);
		activity->has_records = true;
		activity->begins_online |= vcpu->first_state != XT_OFFLINE;
		activity->ends_awake |= vcpu->last_state <= XT_RUNNABLE;
		activity->ends_offline |= vcpu->last_state == XT_OFFLINE;
	}
	XT_EACH (event, scan->life_events, scan->life_event_count) {
		gathering->activities[event->domain].is_created |= event->is_creation;
		gathering->activities[event->domain].is_destroyed |= !event->is_creation;
		add_event(gathering, *event);
	}
}

static bool find_tsc(const struct xt_traced_host *host, const char *time, uint64_t *tsc)
{
	long double first_ns = 0;
	long double ns = 0;

	if (!host->cpu_khz || !xt_parse_wall_time(time, &ns) ||
	    !xt_traced_host_find_wall_time(host, &first_ns))
		return false;

	long double cycles = (ns - first_ns) * host->cpu_khz / XT_NS_PER_MS;
	*tsc = host->first_tsc;
	if (cycles > 0)
		*tsc += xt_min(cycles < (long double)INT64_MAX ? (uint64_t)cycles : INT64_MAX,
			       UINT64_MAX - *tsc);
	return true;
}

/* The collector notices both late, and a domain that has records surely exists. */
static void study_description(struct gathering *gathering, const struct xt_known_domain *domain)
{
	const struct xt_traced_host *host = gathering->host;
	const struct activity *activity = &gathering->activities[domain->id];
	bool is_last = host->domains.latest[domain->id] == domain;
	uint64_t tsc = 0;

	if (!activity->is_created && !domain->earlier &&
	    find_tsc(host, xt_kv_borrow_text(domain->item, "created"), &tsc))
		add_event(gathering,
			  (struct xt_life_event){
				  activity->has_records ? xt_min(tsc, activity->first_tsc) : tsc,
				  domain->id, true });
	if (!activity->is_destroyed && is_last &&
	    find_tsc(host, xt_kv_borrow_text(domain->item, "ended"), &tsc))
		add_event(gathering,
			  (struct xt_life_event){ xt_max(tsc, activity->last_tsc), domain->id });
}

static int compare_events(const void *first, const void *second)
{
	const struct xt_life_event *a = first;
	const struct xt_life_event *b = second;

	return XT_COMPARE(a->domain, b->domain) ?: XT_COMPARE(a->tsc, b->tsc) ?: (int)b->is_creation - (int)a->is_creation;
}

/* A creation and a destruction may each have two records, of which the first counts. */
static void add_certain_absences(struct gathering *gathering)
{
	const struct xt_life_event *end = gathering->events + gathering->event_count;
	uint64_t absent_since_tsc = 0;
	bool is_absent = false;

	XT_SORT(gathering->events, gathering->event_count, compare_events);
	for (const struct xt_life_event *event = gathering->events; event < end; event++) {
		if (event == gathering->events || event[-1].domain != event->domain) {
			is_absent = event->is_creation;
			absent_since_tsc = 0;
		}
		if (is_absent && event->is_creation)
			add_absence(gathering, event->domain, absent_since_tsc, event->tsc, true);
		if (!is_absent)
			absent_since_tsc = event->tsc;
		is_absent = !event->is_creation;
		if (is_absent && (event + 1 == end || event[1].domain != event->domain))
			add_absence(gathering, event->domain, absent_since_tsc, UINT64_MAX, true);
	}
}

static void add_doubtful_absences(struct gathering *gathering)
{
	for (uint32_t id = 1; id < XT_DOMAIN_IDLE; id++) {
		const struct activity *activity = &gathering->activities[id];

		if (activity->has_records && !activity->begins_online)
			add_absence(gathering, id, 0, activity->first_tsc, false);
		if (activity->ends_offline && !activity->ends_awake)
			add_absence(gathering, id, activity->last_tsc, UINT64_MAX, false);
	}
}

static bool shows_lives(const struct xt_scan *scan)
{
	return xt_description_borrow(&scan->description, "host") ||
	       xt_selection_has(scan->facts.classes, CLASS_SCHED_VERBOSE) ||
	       xt_selection_has(scan->facts.classes, CLASS_DOM0OP);
}

int xt_lives_gather(struct xt_traced_host *host)
{
	struct gathering gathering = { host, calloc(XT_DOMAIN_IDLE + 1, sizeof(struct activity)) };
	bool are_shown = false;

	if (!gathering.activities)
		return -ENOMEM;
	for (size_t i = 0; i < host->segment_count; i++) {
		study_records(&gathering, &host->segments[i].capture->scan);
		are_shown |= shows_lives(&host->segments[i].capture->scan);
	}
	for (size_t i = 0; i < host->domains.count; i++) {
		if (host->domains.list[i].id < XT_DOMAIN_IDLE)
			study_description(&gathering, &host->domains.list[i]);
	}
	if (gathering.event_count)
		add_certain_absences(&gathering);
	else if (!are_shown)
		add_doubtful_absences(&gathering);
	host->coverage.absences = host->absences;
	free(gathering.events);
	free(gathering.activities);
	return gathering.oom ? -ENOMEM : 0;
}
