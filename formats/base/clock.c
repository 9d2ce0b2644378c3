#include "formats/base/clock.h"

#include <limits.h>
#include <stdio.h>
#include <time.h>

uint64_t xt_monotonic_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return xt_timespec_to_ns(now);
}

void xt_sleep_ns(uint64_t duration_ns)
{
	struct timespec duration = {
		.tv_sec = (time_t)(duration_ns / XT_NS_PER_S),
		.tv_nsec = (long)(duration_ns % XT_NS_PER_S),
	};

	nanosleep(&duration, NULL);
}

int xt_poll_timeout_ms(uint64_t deadline_ns)
{
	if (deadline_ns == UINT64_MAX)
		return -1;

	uint64_t now_ns = xt_monotonic_ns();
	if (deadline_ns <= now_ns)
		return 0;
	return (int)xt_min((deadline_ns - now_ns - 1) / XT_NS_PER_MS + 1, INT_MAX);
}

struct xt_label xt_wall_time(void)
{
	struct xt_label label;
	struct timespec now;
	struct tm utc;

	clock_gettime(CLOCK_REALTIME, &now);
	gmtime_r(&now.tv_sec, &utc);
	size_t used = strftime(label.text, sizeof(label.text), "%Y-%m-%dT%H:%M:%S", &utc);
	snprintf(label.text + used, sizeof(label.text) - used, ".%09ldZ", now.tv_nsec);
	return label;
}
