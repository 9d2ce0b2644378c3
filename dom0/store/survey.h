/*
 * The survey: one pass over a capture, in file order
 *
 * It checks every window, and learns what a reader must know before it can begin: the CPUs,
 * the first and last times, the description, and where the damage is.
 *
 * It also finds absences. To merge, we must know when each CPU's next record is, and looking
 * for that would mean remembering every window on the way. For a CPU that is silent for many
 * windows the survey notes the answer instead, which keeps memory from growing with the trace.
 */
#pragma once

#include "dom0/store/description.h"
#include "dom0/store/source.h"
#include "formats/base/cpuset.h"
#include "formats/xentrace/record.h"

enum {
	XT_ABSENCE_WINDOWS = 16 * 1024,
};

/* Bytes that are not to be read. */
struct xt_damage {
	uint64_t offset;
	uint64_t end;
};

/* Before its window number @window, counted from 0, a CPU has nothing earlier than @tsc. */
struct xt_absence {
	uint64_t window;
	uint64_t tsc;
};

struct xt_cpu_survey {
	struct xt_tally tally;
	uint64_t windows; /* of any length, and describing ones too */
	uint64_t bytes;
	uint64_t last_seen;    /* the capture's count of windows, after this CPU's last */
	uint64_t earliest_tsc; /* tally.first_tsc, or when a loss before that began */
	struct xt_absence *absences;
	size_t absence_count;
	/* Gaps that begin before the records in front of them, and so are met too late in the
	 * stream. */
	struct xt_loss *overlaps;
	size_t overlap_count;
};

struct xt_survey {
	struct xt_tally tally;
	struct xt_cpuset cpus; /* those that have records */
	struct xt_cpu_survey of_cpu[XT_MAX_CPUS];
	uint64_t windows;
	uint64_t end; /* after the last whole record */
	bool is_cut;
	struct xt_damage *damage;
	size_t damage_count;
	/* When all the CPUs of the first round of windows had begun. */
	uint64_t first_round_tsc;
	struct xt_description description;
};

/* Release the zeroed @survey afterwards, whatever this returns. */
int xt_survey_take(struct xt_survey *survey, const struct xt_source *source,
		   const struct xt_notes *notes, const struct xt_progress *progress,
		   struct xt_error *err);
void xt_survey_release(struct xt_survey *survey);
