#include "dom0/export/device_series.h"

#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#define US_PER_S 1e6
#define US_PER_MS 1e3
#define NS_PER_US 1000ULL

static struct xt_device_series *find_or_add(struct xt_device_follower *follower,
					    const struct xt_device_sample *sample,
					    enum xt_device_figure figure)
{
	struct xt_device_series wanted = { figure,	   sample->kind,   follower->host,
					   sample->domain, sample->device, follower->count };
	const struct xt_hash_key key = XT_HASH_KEY(xt_device_series_key(&wanted));
	const union xt_hash_value *place = xt_hash_map_find(&follower->places, key);

	if (place)
		return &follower->list[place->number];
	if (follower->count >= XT_MAX_DEVICE_SERIES && figure != XT_FIGURE_UNSAMPLED) {
		follower->is_cut = true;
		return NULL;
	}
	follower->oom |=
		!XT_APPEND(follower->list, follower->count, wanted) ||
		!xt_hash_map_add(&follower->places, key, (union xt_hash_value){ wanted.place });
	return follower->oom ? NULL : &follower->list[wanted.place];
}

/*
 * When a sample began. Its record has the time of Xen's latest, so samples in a row may seem to
 * overlap or to leave a little out. One that is missing leaves out a whole period.
 */
static uint64_t find_start(const struct xt_device_follower *follower, uint64_t time,
			   uint32_t duration_us, uint64_t last_end_time)
{
	uint64_t cycles = xt_ns_to_cycles(NS_PER_US * duration_us, follower->trace->cpu_khz);
	uint64_t start = time - xt_min(cycles, time);

	return last_end_time && start <= last_end_time + cycles / 2 ? last_end_time : start;
}

static void add_span(struct xt_device_follower *follower, struct xt_device_series *series,
		     struct xt_device_span span)
{
	span.from_time = xt_max(span.from_time, xt_range_start(follower->range));
	span.to_time = xt_min(span.to_time, follower->range.to_time);
	if (!series || span.to_time <= span.from_time)
		return;
	follower->deliver(follower->context, series, span);
	series->until_time = span.to_time;
}

static void add_figure(struct xt_device_follower *follower, const struct xt_device_sample *sample,
		       uint64_t time, enum xt_device_figure figure, double value)
{
	struct xt_device_series *series =
		isnan(value) ? NULL : find_or_add(follower, sample, figure);

	if (series)
		add_span(follower, series,
			 (struct xt_device_span){ find_start(follower, time, sample->duration_us,
							     series->until_time),
						  time, value });
}

static void add_unsampled(struct xt_device_follower *follower, uint64_t to_time)
{
	if (to_time > follower->sampled_until_time)
		add_span(
			follower,
			find_or_add(follower, &(struct xt_device_sample){ 0 }, XT_FIGURE_UNSAMPLED),
			(struct xt_device_span){ follower->sampled_until_time, to_time });
}

static void end_fault(struct xt_device_follower *follower, struct xt_device_series *series,
		      uint64_t time)
{
	if (series->open_time)
		add_span(follower, series,
			 (struct xt_device_span){ xt_max(series->open_time, series->until_time),
						  time });
	series->open_time = 0;
}

/* The records do not say when in their period sampling ended, or began again. */
static void follow_connection(struct xt_device_follower *follower,
			      const struct xt_device_sample *sample, uint64_t time)
{
	struct xt_device_series *series = find_or_add(follower, sample, XT_FIGURE_FAULT);

	if (series && sample->is_connected)
		end_fault(follower, series, time);
	else if (series && !series->open_time)
		series->open_time = xt_max(follower->sampled_from_time, 1);
}

void xt_device_follower_take(struct xt_device_follower *follower, const struct xt_event *event)
{
	struct xt_device_sample sample;
	uint64_t time = event->time;

	if (event->kind != XT_EVENT_IS_RECORD || !event->record ||
	    !xt_event_is_sample(xt_event_id(event)) || !follower->trace->cpu_khz ||
	    !xt_device_sample_decode(event->record, &sample))
		return;
	if (sample.event == XT_EVENT_DEVICE_FAULT || sample.event == XT_EVENT_DEVICE_CONNECTION)
		follow_connection(follower, &sample, time);
	if (!sample.duration_us)
		return;

	double per_second = US_PER_S / sample.duration_us;
	if (sample.event == XT_EVENT_DEVICE_PERIOD) {
		follower->sampled_from_time = find_start(follower, time, sample.duration_us,
							 follower->sampled_until_time);
		add_unsampled(follower, follower->sampled_from_time);
		follower->sampled_until_time = time;
	} else if (sample.event == XT_EVENT_DEVICE_RX) {
		add_figure(follower, &sample, time, XT_FIGURE_RECEIVED,
			   per_second * sample.requests);
	} else if (sample.event == XT_EVENT_DEVICE_BYTES) {
		add_figure(follower, &sample, time, XT_FIGURE_IN_BYTES,
			   per_second * (double)sample.in_bytes);
		add_figure(follower, &sample, time, XT_FIGURE_OUT_BYTES,
			   per_second * (double)sample.out_bytes);
	} else {
		add_figure(follower, &sample, time, XT_FIGURE_IN_FLIGHT,
			   (double)sample.in_flight_us / sample.duration_us);
		/* A stuck disk's track shows the age of its request, where 0 would say that it is
		 * fast. */
		add_figure(follower, &sample, time, XT_FIGURE_LATENCY,
			   xt_device_latency_us(
				   sample.in_flight_us,
				   sample.requests ?: sample.stuck_us > sample.duration_us,
				   sample.busy_samples, sample.stuck_us, sample.duration_us) /
				   US_PER_MS);
		add_figure(follower, &sample, time, XT_FIGURE_REQUESTS,
			   per_second * sample.requests);
	}
}

int xt_device_follower_finish(struct xt_device_follower *follower)
{
	XT_EACH (series, follower->list, follower->count)
		end_fault(follower, series, follower->range.to_time);
	if (follower->count)
		add_unsampled(follower, follower->range.to_time);
	if (follower->is_cut)
		xt_note(&follower->trace->options.capture.notes, "limit",
			"showing the first %d tracks of a host's devices; the others are omitted",
			XT_MAX_DEVICE_SERIES);
	return follower->oom ? -ENOMEM : 0;
}

void xt_device_follower_release(struct xt_device_follower *follower)
{
	free(follower->list);
	xt_hash_map_release(&follower->places);
}

struct xt_label xt_device_series_name(const struct xt_device_series *series)
{
	static const char *const words[][2] = {
		[XT_FIGURE_IN_FLIGHT] = { "in flight", "in flight" },
		[XT_FIGURE_LATENCY] = { "latency, ms", "latency, ms" },
		[XT_FIGURE_REQUESTS] = { "requests/s", "slots sent/s" },
		[XT_FIGURE_RECEIVED] = { "", "slots received/s" },
		[XT_FIGURE_IN_BYTES] = { "bytes read/s", "bytes received/s" },
		[XT_FIGURE_OUT_BYTES] = { "bytes written/s", "bytes sent/s" },
		[XT_FIGURE_FAULT] = { "not sampled", "not sampled" },
	};
	struct xt_label name = { "devices not sampled" };

	if (series->figure != XT_FIGURE_UNSAMPLED)
		snprintf(name.text, sizeof(name.text), "%.24s %s",
			 xt_device_name(series->kind, series->domain, series->device).text,
			 words[series->figure][series->kind]);
	return name;
}
