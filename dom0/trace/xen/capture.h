/* An open capture: one file's bytes, and its scan. */
#pragma once

#include "dom0/trace/input/scratch.h"
#include "dom0/trace/xen/scan.h"

struct xt_capture_options {
	struct xt_notes notes;
	struct xt_progress progress;
	uint64_t index_from_bytes; /* a shorter capture is given no index; UINT64_MAX reads none */
	uint64_t checkpoint_spacing;
	struct xt_scratch *scratch; /* where pipes and archives have been put, or NULL */
};

struct xt_capture {
	char *path;	/* what users call it */
	char *location; /* where its file really is, or NULL */
	char *node;	/* the name of a foreign trace; NULL for Xen's */
	/* A foreign trace's events. Its scan has only their counts, and its description. */
	struct xt_foreign_spool *foreign;
	struct xt_source source;
	struct xt_scan scan;
	bool was_indexed;
	/* The capture before it in the same file, whose source it borrows; or NULL. */
	const struct xt_capture *predecessor;
	size_t number; /* in its file, from 1 */
};

/* One that has no file and no record yet, which users call @name. NULL means no memory. */
struct xt_capture *xt_capture_create(const char *name);

/* What is wrong with the file goes to the notes. */
int xt_capture_open(const char *path, const struct xt_capture_options *options,
		    struct xt_capture **out, struct xt_error *err);
void xt_capture_close(struct xt_capture *capture); /* accepts NULL */

/* The capture that follows in the same file, if scan.facts.has_successor says that one does. */
int xt_capture_open_successor(struct xt_capture *predecessor,
			      const struct xt_capture_options *options, struct xt_capture **out,
			      struct xt_error *err);

/* Whether it began where the host's counter restarted, so that nothing tells when. */
static inline bool xt_capture_follows_restart(const struct xt_capture *capture)
{
	return capture->predecessor && capture->predecessor->scan.facts.counter_restarts;
}

/* Its stated clock rate, or else an estimate, or else 0. */
uint32_t xt_capture_find_khz(const struct xt_capture *capture);

/* The CPUs that have records. */
struct xt_cpuset xt_capture_list_cpus(const struct xt_capture *capture);

/* The CPUs that it says were online and traced. It is empty if it does not say. */
struct xt_cpuset xt_capture_list_traced_cpus(const struct xt_capture *capture);

/* Gaps that have no LOST record: damaged places, and a missing end. */
static inline uint64_t xt_capture_count_breaks(const struct xt_capture *capture)
{
	return capture->scan.damage_count + (capture->scan.facts.ending == XT_ENDING_INCOMPLETE);
}

/* Before this, some CPU's records may be missing. *@is_known tells whether they are. */
uint64_t xt_capture_whole_from_tsc(const struct xt_capture *capture, bool *is_known);

/* The time that a flight recorder was asked to keep, if it held only *@held_ns; or else 0. */
uint64_t xt_capture_find_shortfall(const struct xt_capture *capture, uint64_t *held_ns);

/* Whether it says, or its runstates show, that some of the host's CPUs were not traced. */
bool xt_capture_lacks_cpus(const struct xt_capture *capture);

/* Whether one run of a collector wrote both. */
bool xt_capture_shares_session(const struct xt_capture *capture, const struct xt_capture *other);

/* Whether it is the rotated part that follows @earlier. */
bool xt_capture_continues(const struct xt_capture *capture, const struct xt_capture *earlier);

/* How many CPUs switch together, of which one logs for all: 1, unless Xen schedules whole cores. */
uint32_t xt_capture_count_siblings(const struct xt_capture *capture);

/* Whether a CPU with no records is known to have logged nothing. */
bool xt_capture_shows_silence(const struct xt_capture *capture);
