/* The events of cost.xml, for LTTng-UST, which reads this file several times. */
#undef LTTNG_UST_TRACEPOINT_PROVIDER
#define LTTNG_UST_TRACEPOINT_PROVIDER cost
#undef LTTNG_UST_TRACEPOINT_INCLUDE
#define LTTNG_UST_TRACEPOINT_INCLUDE "tests/programs/cost_lttng.h"

#if !defined(COST_LTTNG_H) || defined(LTTNG_UST_TRACEPOINT_HEADER_MULTI_READ)
#define COST_LTTNG_H

#include <lttng/tracepoint.h>

/* clang-format off */
LTTNG_UST_TRACEPOINT_EVENT(cost, numbers,
	LTTNG_UST_TP_ARGS(uint32_t, thread, uint64_t, n),
	LTTNG_UST_TP_FIELDS(
		lttng_ust_field_integer(uint32_t, thread, thread)
		lttng_ust_field_integer(uint64_t, n, n)))

LTTNG_UST_TRACEPOINT_EVENT(cost, request,
	LTTNG_UST_TP_ARGS(uint64_t, n, const char *, path, double, load, uint16_t, len,
			  const uint8_t *, body),
	LTTNG_UST_TP_FIELDS(
		lttng_ust_field_integer(uint64_t, n, n)
		lttng_ust_field_string(path, path)
		lttng_ust_field_float(double, load, load)
		lttng_ust_field_sequence(uint8_t, body, body, uint16_t, len)))
/* clang-format on */

#endif

#include <lttng/tracepoint-event.h>
