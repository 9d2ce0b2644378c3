/*
 * The scan: one pass over a capture, in file order
 *
 * It checks every window, and learns what a reader must know before it can begin: the CPUs,
 * the first and last times, the description, where the damage is, and where it can seek to.
 *
 * It also finds idle spans. To merge, we must know when each CPU's next record is, and looking
 * for that would mean remembering every window on the way. For a CPU that is silent for many
 * windows the scan notes the answer instead, which keeps memory from growing with the trace.
 *
 * The index stores these structures as they are, so they have only integers.
 */
#pragma once

#include "dom0/trace/ctf/tsc_map.h"
#include "dom0/trace/index/checkpoints.h"
#include "dom0/trace/input/source.h"
#include "dom0/trace/xen/description.h"
#include "dom0/trace/xen/ending.h"
#include "dom0/trace/xen/host_detect.h"
#include "formats/base/cpuset.h"

enum {
	XT_IDLE_SPAN_WINDOWS = 16 * 1024,
	XT_CHECKPOINT_SPACING_BYTES = 2 * 1024 * 1024,
	/* A guest can set its TSC as often as it likes. Those past a limit are not kept. */
	XT_MAX_TSC_SETTINGS = 256 * 1024,
	XT_MAX_TSC_SETTINGS_OF_DOMAIN = 16 * 1024,
	XT_MAX_LIFE_EVENTS = 256 * 1024,
};

/* Bytes that are not to be read. */
struct xt_damage {
	uint64_t offset;
	uint64_t end;
};

/* A CPU has no records from the offset @after up to its window at @offset. */
struct xt_idle_span {
	uint64_t after;
	uint64_t offset;
};

/* A record of a domain's creation or destruction. */
struct xt_life_event {
	uint64_t tsc;
	uint32_t domain;
	uint32_t is_creation;
};

/* A state dump that a vCPU runs on a CPU. */
struct xt_run_hint {
	uint64_t tsc; /* 0 if there is none */
	struct xt_vcpu_id who;
	uint32_t unused;
};

struct xt_cpu_facts {
	uint64_t end;	       /* of its last window that has records; 0 if it has none */
	uint64_t earliest_tsc; /* of its first record that has one, or of a loss before that */
	uint64_t last_tsc;
	int64_t skew_cycles; /* by how much its counter is ahead of the lowest CPU's */
	uint64_t context_switches;
	uint64_t has_settled;		 /* see struct xt_cpu_state */
	struct xt_vcpu_id first_running; /* before its first context switch */
	struct xt_vcpu_id last_running;
	struct xt_run_hint run_hint; /* from before it has settled */
};

struct xt_cpu_scan {
	struct xt_cpu_facts facts;
	struct xt_idle_span *idle_spans;
	size_t idle_span_count;
	/* Gaps that begin before the records in front of them, and so are met too late. */
	struct xt_loss *overlaps;
	size_t overlap_count;
};

struct xt_scan_facts {
	struct xt_counts tally;
	uint64_t classes; /* see struct xt_checked_window */
	uint64_t has_time;
	uint64_t start; /* of its first window */
	uint64_t end;	/* after the last whole record */
	uint64_t is_cut;
	uint64_t has_successor;	   /* another capture begins at its end, in the same file */
	uint64_t counter_restarts; /* as that one begins */
	uint64_t ending;	   /* an enum xt_ending, of this capture by itself */
	uint64_t has_ended;	   /* its collector says that no window is missing at the end */
	uint64_t whole_to_tsc;	   /* after this, some CPU's records may be missing */
	/* After these, a state, or a wait since a wake-up, is known only if a record ends it. */
	uint64_t open_states_tsc;
	uint64_t open_wakes_tsc;
	uint64_t first_part; /* the numbers of the rotated parts in it; else both are 1 */
	uint64_t last_part;
	uint64_t first_round_tsc; /* when all the CPUs of the first round of windows had begun */
	uint64_t went_back;	  /* records stamped earlier than one before them on their CPU */
	/* vCPUs that left a CPU, and those that did just after another had entered it. */
	uint64_t departures;
	uint64_t strange_departures;
	uint64_t siblings; /* the most idle vCPUs that entered CPUs in one switch */
	uint64_t switches;
	uint64_t slice_ends; /* times that a guest's vCPU was preempted, or was let go on */
	uint64_t has_unmeasured_skew;
	uint64_t changes; /* of state; and those of them in the first round */
	uint64_t first_round_changes;
	uint64_t statedumps;
	uint64_t losses;	 /* LOST records, and gaps for damage */
	uint64_t first_loss_tsc; /* when the earliest began */
	uint64_t unreadable_items;
	uint64_t newer_items;
	struct xt_host_detect detected;
	struct xt_vcpu_id highest_ids; /* of any domain and vCPU that ran, but the idle ones */
};

/* Start it zeroed. */
struct xt_scan {
	struct xt_scan_facts facts;
	struct xt_cpu_scan *cpus; /* by id */
	size_t cpu_count;
	struct xt_damage *damage;
	size_t damage_count;
	struct xt_vcpu_facts *vcpus;
	size_t vcpu_count;
	struct xt_tsc_setting *tsc_settings; /* in file order */
	size_t tsc_setting_count;
	struct xt_life_event *life_events; /* in file order */
	size_t life_event_count;
	struct xt_checkpoints checkpoints;
	struct xt_description description;
};

/*
 * It begins at scan->facts.start, and stops where another capture was appended. Release @scan
 * afterwards, whatever this returns.
 */
int xt_scan_take(struct xt_scan *scan, struct xt_source *source, uint64_t checkpoint_spacing,
		 const struct xt_progress *progress, struct xt_error *err);
void xt_scan_release(struct xt_scan *scan);

/* Those that have records. */
struct xt_cpuset xt_scan_list_cpus(const struct xt_scan *scan);

/*
 * With every change recorded, a vCPU leaves each state as often as it enters it, but for once, and
 * for what a loss hides. Returns by how much more it does not.
 */
uint64_t xt_scan_count_unbalanced(const struct xt_scan *scan, const struct xt_vcpu_facts *vcpu);
