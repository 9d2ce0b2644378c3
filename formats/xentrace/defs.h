/*
 * DEFS: the rules of xentrace_format
 *
 *   rule:  | id | blanks | template, to the end of the line |
 *
 * Whatever the stock tool accepts means the same here, so a template keeps its trailing blanks.
 * What editors add and the stock tool refuses is passed over: byte order marks, indentation and
 * lines of blanks.
 */
#pragma once

#include "formats/base/error.h"

enum {
	/* The rule with this id serves the events that have none of their own. */
	XT_DEFS_FALLBACK_ID = 0,
};

struct xt_defs_rule {
	uint32_t id;
	uint32_t line;
	struct xt_span template;
};

struct xt_defs {
	const char *name;
	struct xt_defs_rule *rules; /* in order of id, with the last one written for each */
	size_t count;
};

/* @defs borrows @text and @name. Release it after a failure too. Templates are not examined. */
int xt_defs_parse(struct xt_span text, const char *name, const struct xt_notes *notes,
		  struct xt_defs *defs, struct xt_error *err);
void xt_defs_release(struct xt_defs *defs);

/* The rule for @event, or else the fallback, or else NULL. */
const struct xt_defs_rule *xt_defs_borrow_rule(const struct xt_defs *defs, uint32_t event);
