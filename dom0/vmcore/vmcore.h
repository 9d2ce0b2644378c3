/*
 * From a dump's rings to a capture
 *
 * Each ring becomes one window, as if a collector had emptied them all once, and only one is in
 * memory at a time.
 */
#pragma once

#include "dom0/collect/output.h"
#include "dom0/vmcore/table.h"

struct xt_vmcore {
	const struct xt_core *core;
	const struct xt_ring_table *table;
	const struct xt_notes *notes;
	bool describe;
};

/* @output has its target and options. It is closed, and left untouched if there is no record. */
int xt_vmcore_save(const struct xt_vmcore *vmcore, struct xt_output *output, struct xt_error *err);
