/*
 * Draining rings that Xen overwrites
 *
 * In that mode Xen moves cons itself, and nobody drains. For a snapshot we end the mode, make one
 * pass into the recorder's shared ring, and begin it again. If Xen has overwritten nothing since
 * the last drain, the new records continue the old. Otherwise the shared ring forgets the old.
 */
#pragma once

#include "dom0/ringd/tracing.h"

/* @is_last switches tracing off first, so that no record meets a full ring. */
int xt_overwrite_drain(struct xt_tracing *tracing, struct xt_shm_ring *shm, bool is_last,
		       struct xt_error *err);
