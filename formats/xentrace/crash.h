/*
 * The `crash` key/value record: a domain's end, and whether that was a crash
 *
 * Xen's reason does not settle it, since the panic of an HVM Linux guest reaches Xen as a reboot.
 * The collector stores the evidence, and judges it here to know which files matter most. Readers
 * judge it again, so they also explain the files of earlier releases.
 */
#pragma once

#include "formats/xentrace/kv.h"

/* In order of severity. */
enum xt_crash_verdict {
	XT_CRASH_ORDERLY,   /* it restarted, and had shut down first */
	XT_CRASH_DESTROYED, /* it went without a reason, and nothing shows a crash */
	XT_CRASH_SUSPECTED, /* it restarted, and nothing shows why */
	XT_CRASH_CERTAIN,
};

/* It borrows from its key/value record. The spans may be empty. */
struct xt_crash {
	const struct xt_kv *item;
	enum xt_crash_verdict verdict;
	struct xt_span panic;	  /* the guest's line that reports the panic */
	struct xt_span xen_line;  /* Xen's line that reports the domain's end */
	struct xt_span guest_log; /* without its earlier boots */
};

struct xt_crash xt_crash_read(const struct xt_kv *item);
/* Append what has been found under @key: "verdict", "panic" or "xen_line". False if nothing has. */
bool xt_crash_add_finding(const struct xt_crash *crash, const char *key, struct xt_buffer *out);

/* One sentence: the guest, the time, the reason and the panic. The caller must escape it. */
void xt_crash_format(const struct xt_crash *crash, struct xt_buffer *out);

/* Append the lines of Xen's console that are about this domain. */
void xt_crash_format_xen_log(const struct xt_crash *crash, struct xt_buffer *out);

/* Take the next line from @text, without its ending. Returns false if there is none. */
bool xt_log_next_line(struct xt_span *text, struct xt_span *line);

/* Whether a line that Xen itself printed to its console, and not a guest, begins with @start. */
bool xt_xen_log_has_line(struct xt_span log, const char *start);
