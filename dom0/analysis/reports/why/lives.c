/* Crashes and restarts. A guest is its UUID, and its domains may be on several hosts. */
#include "dom0/analysis/reports/why/why.h"

enum {
	/* A guest that runs on for so long after it has suspended was only checkpointed. */
	SUSPENDING_US = 100 * 1000,
};

enum xt_domain_ending xt_why_parse_ending(const char *reason)
{
	static const struct {
		const char *reason;
		enum xt_domain_ending ending;
	} known[] = {
		{ "poweroff", XT_POWERED_OFF },	 { "suspend", XT_SUSPENDED },
		{ "reboot", XT_REBOOTED },	 { "soft_reset", XT_SOFT_RESET },
		{ "soft-reset", XT_SOFT_RESET }, { "watchdog", XT_WATCHDOG },
		{ "crash", XT_CRASHED },
	};

	for (size_t i = 0; reason && i < sizeof(known) / sizeof(*known); i++) {
		if (strcmp(reason, known[i].reason) == 0)
			return known[i].ending;
	}
	return XT_LIVES;
}

const char *xt_why_find_uuid(struct xtp_run *run, struct xtp_who who)
{
	const char *uuid = who.domain ? run->api->describe(run, who, "uuid") : NULL;

	return uuid && uuid[strspn(uuid, "0-")] ? uuid : NULL;
}

static bool have_one_uuid(struct xtp_run *run, struct xtp_who a, struct xtp_who b)
{
	const char *uuid = xt_why_find_uuid(run, a);

	return uuid && strcmp(uuid, xt_why_find_uuid(run, b) ?: "") == 0;
}

/* A pool may have one host under two names, and a guest's copy may run with the same UUID. */
static bool may_have_migrated(struct xtp_run *run, const struct xt_why_domain *from,
			      const struct xt_why_domain *to)
{
	const char *boot = run->api->describe(run, from->who, "host.boot");
	const char *shutdown = run->api->describe(run, from->who, "shutdown");

	if (boot && strcmp(boot, run->api->describe(run, to->who, "host.boot") ?: "") == 0)
		return false;
	/* Wall clocks may place the hosts far apart, so a suspension counts whenever it was. */
	return from->ending == XT_SUSPENDED || xt_why_parse_ending(shutdown) == XT_SUSPENDED ||
	       from->clues.ran_until <= to->first_awake + xt_ticks_of_us(run->trace, SUSPENDING_US);
}

static bool is_same_guest(struct xtp_run *run, const struct xt_why_domain *earlier,
			  const struct xt_why_domain *later)
{
	if (earlier->who.host == later->who.host || !earlier->who.domain)
		return earlier->guest == later->guest;
	return have_one_uuid(run, earlier->who, later->who) &&
	       may_have_migrated(run, earlier, later);
}

/* The guest's domain that first ran next after @domain did or, with @is_earlier, last before. */
static const struct xt_why_domain *
find_neighbour(struct xtp_run *run, const struct xt_why_domain *domain, bool is_earlier)
{
	const struct xt_why *why = run->state;
	const struct xt_why_domain *found = NULL;
	const struct xt_why_domain *other;

	if (run->trace->host_count == 1 && !domain->guest->domains->next)
		return NULL;
	for (size_t i = 0; (other = run->api->entry(why->domains, i, NULL)); i++) {
		bool is_later = !domain->has_run ? other->was_created && !domain->was_created
						 : other->first_awake > domain->first_awake;

		if (other != domain && other->has_run && is_later != is_earlier &&
		    (!found || (other->first_awake < found->first_awake) != is_earlier) &&
		    (is_earlier ? is_same_guest(run, other, domain)
				: is_same_guest(run, domain, other)))
			found = other;
	}
	return found;
}

bool xt_why_has_crash_verdict(struct xtp_run *run, const struct xt_why_domain *domain,
			      const char *verdict)
{
	return strcmp(run->api->describe(run, domain->who, "crash.verdict") ?: "", verdict) == 0;
}

/* A flight recorder describes domains that ended before its first record. */
static bool has_ended_earlier(const struct xt_why_domain *domain)
{
	for (const struct xt_why_domain *other = domain->guest->domains; other;
	     other = other->next) {
		if (other != domain && other->has_run && !other->was_created)
			return true;
	}
	return !domain->has_existed;
}

static struct xt_why_life read_life(struct xtp_run *run, const struct xt_why_domain *domain)
{
	const struct xtp_trace *trace = run->trace;
	const struct xtp_api *api = run->api;
	enum xt_domain_ending described =
		xt_why_parse_ending(api->describe(run, domain->who, "crash.reason")
					    ?: api->describe(run, domain->who, "shutdown"));
	struct xt_why_life life = { domain->ending,
				    domain,
				    find_neighbour(run, domain, false),
				    true,
				    api->describe(run, domain->who, "crash.reason"),
				    domain->ending_time };
	uint64_t stopped = domain->clues.shutdown_time;

	/* A panic may reach Xen as a reboot, and then only the console shows it. */
	if (described < XT_WATCHDOG && xt_why_has_crash_verdict(run, domain, "crashed"))
		described = XT_CRASHED;
	if (life.ending == XT_SUSPENDED && !life.successor &&
	    domain->clues.ran_until > life.time + xt_ticks_of_us(trace, SUSPENDING_US))
		life.ending = XT_LIVES;
	/* The crash's metadata has no time in the trace, so use the domain's last record. */
	if (described > life.ending && stopped >= trace->from && stopped <= trace->to) {
		life.has_time = life.ending || stopped;
		life.time = life.ending	      ? life.time
			    : domain->has_run ? domain->clues.ran_until
					      : stopped;
		life.ending = described;
	}
	if (life.successor && life.ending < XT_SUSPENDED) {
		life.ending = XT_REPLACED;
		life.has_time = domain->has_run;
		life.time = domain->clues.ran_until;
	}
	if (!life.has_time && !life.is_saved && has_ended_earlier(domain))
		life.ending = XT_LIVES;
	return life;
}

static int rank(enum xt_domain_ending ending)
{
	return ending >= XT_WATCHDOG ? 3 : ending >= XT_REPLACED ? 2 : ending == XT_POWERED_OFF;
}

static bool is_before(const struct xt_why_life *a, const struct xt_why_life *b)
{
	if (rank(a->ending) != rank(b->ending))
		return rank(a->ending) > rank(b->ending);
	if (xt_why_weigh_evidence(a) != xt_why_weigh_evidence(b))
		return xt_why_weigh_evidence(a) > xt_why_weigh_evidence(b);
	return a->time < b->time;
}

struct xt_why_life xt_why_find_life(struct xtp_run *run, const struct xt_why_guest *guest)
{
	struct xt_why_life gravest = { XT_LIVES };
	uint64_t count = 0;

	for (const struct xt_why_domain *domain = guest->domains; domain; domain = domain->next) {
		struct xt_why_life life = read_life(run, domain);
		const struct xt_why_domain *earlier = find_neighbour(run, domain, true);

		/* It came from another host. */
		if (!life.ending && domain->has_run && earlier &&
		    earlier->who.host != domain->who.host)
			life = (struct xt_why_life){
				XT_SUSPENDED, earlier, domain, true, false, earlier->clues.ran_until
			};
		count += life.ending >= XT_REPLACED;
		if (life.ending && is_before(&life, &gravest))
			gravest = life;
	}
	gravest.count = count;
	if (gravest.successor)
		gravest.down = xt_excess(gravest.successor->first_awake,
					 xt_larger(gravest.domain->clues.ran_until, gravest.time));
	return gravest;
}
