/*
 * Device series: one host's samples of guests' devices, as figures over spans of time
 *
 * The viewer and the export for Perfetto draw them. A series has no span while its device is idle.
 * What is not known has series of its own: one for each device, and one for the host.
 */
#pragma once

#include "dom0/state/device_sample.h"
#include "dom0/trace/trace.h"
#include "formats/base/hash_map.h"

enum {
	XT_MAX_DEVICE_SERIES = 64 * 1024,
};

enum xt_device_figure {
	XT_FIGURE_IN_FLIGHT,
	XT_FIGURE_LATENCY,
	XT_FIGURE_REQUESTS,
	XT_FIGURE_RECEIVED,
	XT_FIGURE_IN_BYTES,
	XT_FIGURE_OUT_BYTES,
	XT_FIGURE_FAULT,     /* the device was unplugged, or could not be sampled */
	XT_FIGURE_UNSAMPLED, /* no device of the host was */
};

struct xt_device_series {
	enum xt_device_figure figure;
	enum xt_device_kind kind;
	uint16_t host;
	uint16_t domain;
	uint32_t device;
	size_t place;	     /* the series are numbered from 0 as they are met */
	uint64_t until_time; /* of its last span, or 0 */
	uint64_t open_time;  /* of a fault that goes on, when it began; else 0 */
	uint32_t track;	     /* for the caller */
};

struct xt_device_span {
	uint64_t from_time;
	uint64_t to_time;
	double value;
};

/* Fill in the first five, and zero the rest. */
struct xt_device_follower {
	const struct xt_trace *trace;
	struct xt_range range; /* spans are cut to it */
	uint16_t host;
	/* A series' spans come in order, and do not overlap. Its until_time is not yet updated. */
	void (*deliver)(void *context, struct xt_device_series *series, struct xt_device_span span);
	void *context;

	struct xt_device_series *list;
	size_t count;
	struct xt_hash_map places;
	uint64_t sampled_from_time; /* these two are of the last period */
	uint64_t sampled_until_time;
	bool is_cut; /* at the limit */
	bool oom;
};

void xt_device_follower_take(struct xt_device_follower *follower, const struct xt_event *event);

/* After the last event. It notes if the limit was reached, and returns 0 or -ENOMEM. */
int xt_device_follower_finish(struct xt_device_follower *follower);
void xt_device_follower_release(struct xt_device_follower *follower);

/* Such as "xvda latency, ms". */
struct xt_label xt_device_series_name(const struct xt_device_series *series);

/* It sorts a host's series by domain, device and figure. */
static inline uint64_t xt_device_series_key(const struct xt_device_series *series)
{
	return xt_device_key(series->domain, series->kind, series->device) << 8 | series->figure;
}
