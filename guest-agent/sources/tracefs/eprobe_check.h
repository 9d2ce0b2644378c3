/*
 * Whether this kernel's event probes read a `char *` field whole
 *
 * From Linux 6.0 until a fix of June 2026 they read one byte of the pointer, so that every string
 * is empty. The fix is in many stable releases, and only a trial tells which kernel has it.
 */
#pragma once

#include <stdbool.h>

/* After the name of the process's group, for the trial's instance and event. */
#define XT_EPROBE_CHECK_SUFFIX "_check"

/* Zeroed, it has not been made. */
struct xt_eprobe_check {
	bool is_made;
	bool has_passed;
};

/* The first call makes the trial. A kernel on which that is impossible does not pass. */
bool xt_eprobe_check_passes(struct xt_eprobe_check *check);
