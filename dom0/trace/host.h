/* A traced host: the captures that share one boot's TSC, and what they say of that machine. */
#pragma once

#include "dom0/state/tracker.h"
#include "dom0/trace/domains.h"
#include "dom0/trace/merger.h"
#include "dom0/trace/xen/capture.h"
#include "formats/types/decoder.h"

/* How a fact about the host came to be known. */
enum xt_provenance {
	XT_NOT_KNOWN,
	XT_FROM_TRACE,
	XT_FROM_OPTION,
	XT_FROM_RECORDS, /* estimated or inferred */
};

/* What the user has said of hosts. Each may be 0. */
struct xt_host_hints {
	uint64_t cpu_hz; /* for a capture that does not state it */
	enum xt_vendor vendor;
	uint32_t release;
};

/* One capture among its host's. */
struct xt_segment {
	struct xt_capture *capture;
	/* It has every CPU's records between these. */
	uint64_t whole_from_tsc;
	uint64_t whole_to_tsc;
	bool lacks_beginning; /* records before that are known to be missing */
	bool begins_afresh;   /* no other says who runs as it begins */
	/* If no other takes over where it ends, when one does, or the end of time; else 0. */
	uint64_t hole_end_tsc;
	struct xt_cpuset idle_cpus; /* they never switch, and no guest can be holding them */
};

struct xt_traced_host {
	const char *name; /* or NULL */
	const char *node; /* of a foreign trace, which is always a host by itself; else NULL */
	struct xt_segment *segments; /* in the order in which they begin */
	size_t segment_count;
	struct xt_description description; /* of all of them */
	struct xt_domains domains;
	/* Of those that show states, the ones that begin first and reach furthest; or NULL. */
	const struct xt_segment *first_segment;
	const struct xt_segment *last_segment;
	/* The same machine before its counter restarted, if nothing else tells when this began. */
	const struct xt_traced_host *before_restart;
	struct xt_cpuset cpus;	   /* those that have records, or that a record says are running */
	struct xt_cpuset all_cpus; /* with those that logged nothing */
	uint32_t cpu_count;	   /* 1 + the highest CPU in any capture */
	struct xt_vcpu_id highest_ids; /* of any domain and any vCPU, but the idle ones */
	uint32_t siblings;	       /* see xt_capture_count_siblings() */
	const struct xt_scan *skews;   /* whose CPUs have the skews to correct; or NULL */
	uint64_t skew_cycles;	       /* the largest between two CPUs */
	/* Within these, two captures may have the same record. The second is 0 if none can. */
	uint64_t overlap_from_tsc;
	uint64_t overlap_to_tsc;
	uint64_t first_tsc;
	uint64_t last_tsc;
	/* Those two take in its nodes' events, and these do not. */
	uint64_t xen_first_tsc;
	uint64_t xen_last_tsc;
	enum xt_ending ending; /* of its captures together */

	uint32_t cpu_khz; /* 0 if unknown */
	enum xt_provenance rate_source;
	struct xt_platform platform;
	enum xt_provenance vendor_source;
	enum xt_provenance release_source;

	/* Its place on the timeline, which the trace works out. */
	struct xt_time_scale clock;
	struct xt_coverage coverage;	    /* but for its start and end, which are a cursor's */
	struct xt_domain_absence *absences; /* the coverage borrows them */
	uint16_t pool; /* those that were measured against one clock have the same; else 0 */
	uint32_t pool_bound_ns; /* from that clock */
	char *alias;		/* its name in the pool, if its own is not unique */
};

/* Whether @capture can have been recorded on @host, which has some, in the same boot. */
bool xt_traced_host_admits(const struct xt_traced_host *host, const struct xt_capture *capture);

/* It takes over @capture, unless it returns -ENOMEM. */
int xt_traced_host_add(struct xt_traced_host *host, struct xt_capture *capture);

/* Work out the rest, but for its place on the timeline. Returns 0 or -ENOMEM. */
int xt_traced_host_complete(struct xt_traced_host *host, const struct xt_host_hints *hints,
			    const struct xt_notes *notes);
void xt_traced_host_release(struct xt_traced_host *host);

/* Nanoseconds since 1970 at its first TSC. Returns false if its captures do not say. */
bool xt_traced_host_find_wall_time(const struct xt_traced_host *host, long double *wall_ns);

/* Of a time in a metadata record. Returns false if @text is NULL, or is none. */
bool xt_parse_wall_time(const char *text, long double *wall_ns);

static inline void xt_traced_host_note_ids(struct xt_traced_host *host, struct xt_vcpu_id ids)
{
	host->highest_ids.domain = xt_max(host->highest_ids.domain, ids.domain);
	host->highest_ids.vcpu = xt_max(host->highest_ids.vcpu, ids.vcpu);
}

static inline int64_t xt_traced_host_find_skew(const struct xt_traced_host *host, uint32_t cpu)
{
	return host->skews && cpu < host->skews->cpu_count
		       ? host->skews->cpus[cpu].facts.skew_cycles
		       : 0;
}

static inline bool xt_traced_host_has_unmeasured_skew(const struct xt_traced_host *host)
{
	bool has = false;

	for (size_t i = 0; !host->skews && i < host->segment_count; i++)
		has |= host->segments[i].capture->scan.facts.has_unmeasured_skew;
	return has;
}

/* What to call it beside other hosts. */
static inline const char *xt_traced_host_borrow_label(const struct xt_traced_host *host)
{
	return host->node ?: host->name ?: host->segments[0].capture->source.name;
}

/* The name of its first file, for messages. */
static inline const char *xt_traced_host_borrow_file(const struct xt_traced_host *host)
{
	return host->segments[0].capture->source.name;
}
