/*
 * The scout: a second thread that checks windows ahead of the survey
 *
 * The file is cut into stretches, and the scout takes every second one. It does not know where
 * windows begin there, so it looks for the first thing that seems to be a header. The survey uses a
 * finding only if it comes to exactly that offset, and otherwise checks the window itself. So the
 * scout can change nothing but the time taken.
 */
#pragma once

#include "dom0/store/window.h"

struct xt_scout;

/* It copies @gleanings, whose test must suit any thread. NULL if it would not help, or cannot. */
struct xt_scout *xt_scout_start(struct xt_source *source, const struct xt_gleanings *gleanings,
				uint64_t stretch_bytes);
void xt_scout_stop(struct xt_scout *scout); /* accepts NULL */

/*
 * The window whose header is at @offset, sound and checked with no floor; or NULL. Offsets must
 * ascend. It and its *@gleaned records are valid until the next call.
 */
const struct xt_checked_window *xt_scout_find(struct xt_scout *scout, uint64_t offset,
					      struct xt_span *gleaned);
