/*
 * A guest's TSC as a function of the host's, from what a Xen with xen-patches logs
 *
 * The function has a piece for each setting that the domain has had. vCPUs take a new setting one
 * after another, so pieces overlap a little on the host's clock. If the counter was set back they
 * overlap on the guest's, and a reading from there has a bound that covers each possibility.
 */
#pragma once

#include "formats/xentrace/record.h"

enum {
	XT_TSC_MAP_PIECES = 64,
};

/* From @tsc on, the vCPU reads (the host's TSC * ratio >> fraction_bits) + offset. */
struct xt_tsc_setting {
	uint64_t tsc;
	uint64_t offset;
	uint64_t ratio;
	struct xt_vcpu_id who;
	uint16_t fraction_bits;
	uint16_t is_emulated; /* and then it does not */
};

struct xt_tsc_map {
	struct xt_tsc_piece {
		struct xt_tsc_setting setting; /* its tsc is when the first vCPU took it */
		uint64_t to_tsc;	       /* when the last one left it */
	} pieces[XT_TSC_MAP_PIECES];
	size_t count;
};

struct xt_aligned {
	uint64_t host_tsc;
	uint64_t bound_cycles; /* of the host, either way */
};

/* Returns false for a record of another kind or length, or of no possible guest's vCPU. */
bool xt_tsc_setting_decode(const uint32_t *record, uint64_t tsc, struct xt_tsc_setting *setting);

enum xt_tsc_verdict {
	XT_TSC_IS_MAPPED,
	XT_TSC_IS_NOT_STATED, /* or is emulated */
	XT_TSC_DIFFERS,	      /* between vCPUs */
	XT_TSC_IS_RESTLESS,
};

/* Make a map from @from_tsc to @to_tsc out of one domain's settings, which are in time order. */
enum xt_tsc_verdict xt_tsc_map_build(struct xt_tsc_map *map, const struct xt_tsc_setting *settings,
				     size_t count, uint64_t from_tsc, uint64_t to_tsc);

/* Returns false if the guest's counter never read @guest_tsc. */
bool xt_tsc_map_apply(const struct xt_tsc_map *map, uint64_t guest_tsc, struct xt_aligned *aligned);
