/* The answer of `sender` and `receiver`, as text or JSON: a step for each tier. */
#pragma once

#include "dom0/cli/flow_query.h"

struct xt_steps {
	const struct xt_flow_query *query;
	struct xt_cursor *cursor;
	const struct xt_peers *list;
	size_t count;
	size_t context;
};

int xt_steps_print(const struct xt_steps *steps, struct xt_error *err);
