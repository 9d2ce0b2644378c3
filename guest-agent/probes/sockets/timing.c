#include "guest-agent/probes/sockets/timing.h"

#include <math.h>

#include "formats/base/clock.h"

enum {
	READING_TRIES = 4,
};

/* The best of a few, since we may be preempted between the two clocks. */
static struct xt_clock_reading read_clocks(uint32_t khz)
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

void xt_socket_timing_init(struct xt_socket_timing *timing, const struct xt_node_clock *clock)
{
	struct xt_clock_reading now = read_clocks(clock->khz);
	double cycles_in_ns = (double)clock->khz / XT_NS_PER_MS;

	*timing = (struct xt_socket_timing){
		clock->khz, now, now, now, cycles_in_ns, cycles_in_ns, now.blur_ns,
	};
}

static double find_rate(const struct xt_clock_reading *from, const struct xt_clock_reading *to)
{
	return (double)(to->time - from->time) / (double)(to->ns - from->ns);
}

void xt_socket_timing_update(struct xt_socket_timing *timing)
{
	struct xt_clock_reading now = read_clocks(timing->khz);
	const struct xt_clock_reading *earlier = &timing->earlier;

	if (now.ns <= timing->latest.ns || now.time <= timing->latest.time)
		return;
	timing->earlier = timing->latest;
	timing->latest = now;
	timing->cycles_in_ns = find_rate(earlier, &now);

	double expected_ns = (double)(now.time - earlier->time) / timing->mean_cycles_in_ns;
	timing->blur_ns = xt_max(earlier->blur_ns, now.blur_ns) +
			  (uint64_t)fabs(expected_ns - (double)(now.ns - earlier->ns));
	/* Over less time, the rate that we were told is the better one. */
	if (now.ns - timing->first.ns >= XT_NS_PER_S)
		timing->mean_cycles_in_ns = find_rate(&timing->first, &now);
}

uint64_t xt_socket_timing_convert(const struct xt_socket_timing *timing, uint64_t ns)
{
	const struct xt_clock_reading *from =
		ns > timing->latest.ns ? &timing->latest : &timing->earlier;
	bool is_between = ns >= timing->earlier.ns && ns <= timing->latest.ns;
	double rate = is_between ? timing->cycles_in_ns : timing->mean_cycles_in_ns;

	return from->time + (int64_t)((double)(int64_t)(ns - from->ns) * rate);
}
