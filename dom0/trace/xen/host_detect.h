/*
 * Evidence: what a stock capture's records give away about its host
 *
 * The clock. At each context switch Xen logs how many nanoseconds the last vCPU ran, and we know
 * how many cycles have passed since the switch before. One such pair is noisy, since Xen reads
 * its clock a little before it stamps the record, but over a run of switches on one CPU all the
 * noise but that at the ends cancels. Runs that disagree with their median are left out.
 *
 * The vendor. Before Xen 4.19 both vendors' VM exits share an id, but most of the reasons that one
 * of them gives are impossible for the other.
 *
 * The release. The ids and lengths of switches and exits have changed, so they bound it. That
 * decides between those layouts of other events that have the same length.
 */
#pragma once

#include "formats/types/types.h"
#include "formats/xentrace/record.h"

enum {
	XT_HOST_DETECT_RUNS = 1024,
};

struct xt_switch_run {
	uint64_t cycles;
	uint64_t ns;
};

/* Those of several captures can be added up. */
struct xt_host_detect {
	struct xt_switch_run agreed;
	uint64_t intel_exits;
	uint64_t amd_exits;
	uint64_t moved_exits; /* with the ids that AMD's have since Xen 4.19 */
	uint64_t signs;	      /* a bit for each sign of a release that was seen */
};

/* Start it zeroed. */
struct xt_detector {
	struct xt_host_detect detected;
	uint64_t exits;
	struct xt_switch_run short_runs;
	struct xt_switch_run runs[XT_HOST_DETECT_RUNS];
	size_t run_count;
	struct {
		uint64_t switch_tsc; /* or 0 */
		struct xt_switch_run run;
		uint64_t switches;
	} cpus[XT_MAX_CPUS];
};

/* Whether xt_detector_on() has any use for an event. */
bool xt_detector_wants(uint32_t event);
bool xt_detector_wants_exits(const struct xt_detector *detector);

void xt_detector_on(struct xt_detector *detector, uint32_t cpu, const uint32_t *record);
/* Some of the CPU's records are missing here. */
void xt_detector_interrupt(struct xt_detector *detector, uint32_t cpu);
struct xt_host_detect xt_detector_conclude(struct xt_detector *detector);

void xt_host_detect_add(struct xt_host_detect *sum, const struct xt_host_detect *part);

/* These give 0 and XT_VENDOR_UNKNOWN where there is too little to go on. */
uint32_t xt_host_detect_khz(const struct xt_host_detect *detected);
enum xt_vendor xt_host_detect_vendor(const struct xt_host_detect *detected);

/* The oldest and the newest release, from Xen 3.2 on, that can have written the records. */
void xt_host_detect_releases(const struct xt_host_detect *detected, uint32_t *least,
			     uint32_t *most);
