/*
 * The viewer's tracks of guests' disks and network interfaces
 *
 * A sample comes after the time that it covers, so the rasteriser cannot draw it. Samples are few
 * beside Xen's records, and are read once as the trace opens.
 */
#pragma once

#include "dom0/export/device_series.h"
#include "dom0/render/json.h"

struct xt_view_track {
	struct xt_device_series series;
	struct xt_device_span *spans;
	size_t span_count;
	double peak;
};

/* Start it zeroed. */
struct xt_view_tracks {
	struct xt_view_track *list; /* by host, and then by xt_device_series_key() */
	size_t count;
};

/* Release them whatever this returns. */
int xt_view_tracks_read(struct xt_view_tracks *tracks, const struct xt_trace *trace,
			struct xt_error *err);
void xt_view_tracks_release(struct xt_view_tracks *tracks);

/* Add them to the outline, if there are any. */
void xt_view_tracks_describe(const struct xt_view_tracks *tracks, struct xt_json *json,
			     json_t *root);
