#include "dom0/export/perfetto_devices.h"

#include <errno.h>

#include "dom0/export/state_intervals.h"

static bool is_counter(const struct xt_device_series *series)
{
	return series->figure < XT_FIGURE_FAULT;
}

static uint32_t add_track(struct xt_tracks *tracks, const struct xt_device_series *series,
			  uint64_t time)
{
	struct xt_track_key parent = { XT_TRACK_HOST, series->host };

	if (series->figure != XT_FIGURE_UNSAMPLED)
		parent = (struct xt_track_key){
			XT_TRACK_DOMAIN, series->host, 0, series->domain,
			xt_find_domain_at(&tracks->trace->hosts[series->host], series->domain, time)
		};
	return xt_tracks_append(tracks, parent, xt_device_series_name(series).text,
				is_counter(series));
}

/* A counter holds until its next value, so it is set to 0 where no span follows. */
static void add_span(void *context, struct xt_device_series *series, struct xt_device_span span)
{
	struct xt_tracks *tracks = context;
	struct xt_packets *packets = tracks->packets;

	series->track = series->track ?: add_track(tracks, series, span.to_time);
	if (is_counter(series)) {
		if (series->until_time && series->until_time < span.from_time)
			xt_packets_count_real(packets, series->track, series->until_time, 0);
		xt_packets_count_real(packets, series->track, span.from_time, span.value);
		return;
	}
	xt_packets_open(packets, XT_SLICE_BEGINS, series->track, span.from_time);
	xt_packets_name_lasting(packets, "unknown");
	xt_packets_close(packets);
	xt_packets_open(packets, XT_SLICE_ENDS, series->track, span.to_time);
	xt_packets_close(packets);
}

struct xt_device_follower xt_perfetto_begin_devices(struct xt_tracks *tracks, uint16_t host)
{
	return (struct xt_device_follower){ tracks->trace, tracks->range, host, add_span, tracks };
}

void xt_perfetto_finish_devices(struct xt_device_follower *follower)
{
	const struct xt_tracks *tracks = follower->context;

	if (xt_device_follower_finish(follower))
		xt_writer_fail(&tracks->packets->writer, ENOMEM);
	XT_EACH (series, follower->list, follower->count) {
		if (is_counter(series) && series->track)
			xt_packets_count_real(tracks->packets, series->track, series->until_time,
					      0);
	}
}
