#include "guest-agent/probes/sockets/timing.h"

#include <math.h>

#include "formats/base/clock.h"

enum {
	READING_TRIES = 4,
	FACTOR_BITS = 32,
};

static double find_ns_in_cycle(const struct xt_bpf_xen_clock *clock)
{
	return ldexp(clock->factor, clock->shift - FACTOR_BITS);
}

/* @to + (@value - @from) * @rate, where the difference may be negative. */
static uint64_t follow_line(uint64_t value, uint64_t from, double rate, uint64_t to)
{
	return to + (int64_t)((double)(int64_t)(value - from) * rate);
}

/* The best of a few, since we may be preempted between the two clocks. */
static struct xt_clock_reading read_node_clock(uint32_t khz)
{
	struct xt_clock_reading best = { .blur_ns = UINT64_MAX };

	for (int i = 0; i < READING_TRIES; i++) {
		uint64_t before = xt_node_time();
		uint64_t ns = xt_monotonic_ns();
		uint64_t half = (xt_node_time() - before + 1) / 2;
		uint64_t blur_ns = xt_cycles_to_ns(half, khz);

		if (blur_ns < best.blur_ns)
			best = (struct xt_clock_reading){ before + half, ns, blur_ns };
	}
	return best;
}

/* If Xen changes its formula during every try, the reading is a little off, and the blur shows it.
 */
static struct xt_clock_reading read_clocks(struct xt_socket_timing *timing)
{
	struct xt_bpf_xen_clock *clock = &timing->xen_clock;
	struct xt_clock_reading now = read_node_clock(timing->khz);

	if (!clock->factor)
		return now;
	for (int i = 0; i < READING_TRIES; i++) {
		struct xt_bpf_xen_clock after = xt_socket_object_read_xen_clock(timing->object);

		if (memcmp(&after, clock, sizeof(after)) == 0)
			break;
		*clock = after.factor ? after : *clock;
		now = read_node_clock(timing->khz);
	}
	now.ticks = follow_line(now.ticks, clock->tsc, find_ns_in_cycle(clock), clock->ns);
	return now;
}

void xt_socket_timing_init(struct xt_socket_timing *timing, const struct xt_node_clock *clock,
			   const struct xt_socket_object *object)
{
	*timing = (struct xt_socket_timing){ object, clock->khz,
					     xt_socket_object_read_xen_clock(object) };
	timing->first = timing->earlier = timing->latest = read_clocks(timing);
	timing->ticks_in_ns = timing->xen_clock.factor ? 1 : (double)clock->khz / XT_NS_PER_MS;
	timing->mean_ticks_in_ns = timing->ticks_in_ns;
	timing->blur_ns = timing->first.blur_ns;
}

static double find_rate(const struct xt_clock_reading *from, const struct xt_clock_reading *to)
{
	return (double)(to->ticks - from->ticks) / (double)(to->ns - from->ns);
}

void xt_socket_timing_update(struct xt_socket_timing *timing)
{
	struct xt_clock_reading now = read_clocks(timing);
	const struct xt_clock_reading *earlier = &timing->earlier;

	if (now.ns <= timing->latest.ns || now.ticks <= timing->latest.ticks)
		return;
	timing->earlier = timing->latest;
	timing->latest = now;
	timing->ticks_in_ns = find_rate(earlier, &now);

	double expected_ns = (double)(now.ticks - earlier->ticks) / timing->mean_ticks_in_ns;
	timing->blur_ns = xt_max(earlier->blur_ns, now.blur_ns) +
			  (uint64_t)fabs(expected_ns - (double)(now.ns - earlier->ns));
	/* Over less time, the rate that we were told is the better one. */
	if (now.ns - timing->first.ns >= XT_NS_PER_S)
		timing->mean_ticks_in_ns = find_rate(&timing->first, &now);
}

uint64_t xt_socket_timing_convert(const struct xt_socket_timing *timing,
				  const struct xt_bpf_record *record)
{
	const struct xt_clock_reading *from =
		record->ns > timing->latest.ns ? &timing->latest : &timing->earlier;
	bool is_between = record->ns >= timing->earlier.ns && record->ns <= timing->latest.ns;
	uint64_t ticks = follow_line(record->ns, from->ns,
				     is_between ? timing->ticks_in_ns : timing->mean_ticks_in_ns,
				     from->ticks);

	if (!timing->xen_clock.factor)
		return ticks;

	const struct xt_bpf_xen_clock *clock =
		record->xen_clock.factor ? &record->xen_clock : &timing->xen_clock;
	return follow_line(ticks, clock->ns, 1 / find_ns_in_cycle(clock), clock->tsc);
}
