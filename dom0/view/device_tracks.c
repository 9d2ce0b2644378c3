#include "dom0/view/device_tracks.h"

#include <math.h>
#include <stdlib.h>

#include "dom0/view/answers.h"

enum {
	MAX_COLUMNS = 4096,
	MAX_SPANS = 64 * 1024,
};

struct host {
	struct xt_device_follower follower;
	struct xt_view_tracks tracks; /* by the places of its series */
};

static void add_span(void *context, struct xt_device_series *series, struct xt_device_span span)
{
	struct host *host = context;
	struct xt_view_tracks *tracks = &host->tracks;

	while (!host->follower.oom && tracks->count <= series->place)
		host->follower.oom =
			!XT_APPEND(tracks->list, tracks->count, (struct xt_view_track){ 0 });
	if (host->follower.oom)
		return;

	struct xt_view_track *track = &tracks->list[series->place];
	track->series = *series;
	track->peak = fmax(track->peak, span.value);
	host->follower.oom = !XT_APPEND(track->spans, track->span_count, span);
}

static void on_event(void *hosts, const struct xt_event *event)
{
	xt_device_follower_take(&((struct host *)hosts)[event->host].follower, event);
}

static int compare_tracks(const void *first, const void *second)
{
	const struct xt_device_series *a = &((const struct xt_view_track *)first)->series;
	const struct xt_device_series *b = &((const struct xt_view_track *)second)->series;

	return XT_COMPARE(a->host, b->host)
		       ?: XT_COMPARE(xt_device_series_key(a), xt_device_series_key(b));
}

/* Move the host's tracks to @all, and release it. Returns false for want of memory. */
static bool finish_host(struct host *host, struct xt_view_tracks *all)
{
	bool is_whole = xt_device_follower_finish(&host->follower) == 0;

	XT_EACH (track, host->tracks.list, host->tracks.count) {
		if (track->span_count && XT_APPEND(all->list, all->count, *track))
			*track = (struct xt_view_track){ 0 };
		is_whole &= !track->span_count;
	}
	xt_view_tracks_release(&host->tracks);
	xt_device_follower_release(&host->follower);
	return is_whole;
}

int xt_view_tracks_read(struct xt_view_tracks *tracks, const struct xt_trace *trace,
			struct xt_error *err)
{
	struct xt_interest interest = { 0 };
	bool has_devices = false;

	XT_EACH (host, trace->hosts, trace->host_count)
		has_devices |= xt_description_borrow(&host->description, "device") != NULL;
	if (!has_devices)
		return 0;

	struct host *hosts = calloc(trace->host_count, sizeof(*hosts));
	if (!hosts)
		return XT_FAIL_MEMORY(err);
	for (size_t i = 0; i < trace->host_count; i++)
		hosts[i].follower = (struct xt_device_follower){ trace, xt_trace_range(trace), i,
								 add_span, &hosts[i] };
	for (uint32_t id = XT_EVENT_DEVICE_PERIOD; xt_event_is_sample(id); id++)
		interest.ids[xt_interest_place(id)] = true;

	int result = xt_trace_replay(
		trace, xt_trace_range(trace),
		&(struct xt_listener){ on_event, hosts, .interest = &interest }, err);
	for (size_t i = 0; i < trace->host_count; i++) {
		if (!finish_host(&hosts[i], tracks) && result == 0)
			result = XT_FAIL_MEMORY(err);
	}
	free(hosts);
	XT_SORT(tracks->list, tracks->count, compare_tracks);
	return result;
}

void xt_view_tracks_release(struct xt_view_tracks *tracks)
{
	XT_EACH (track, tracks->list, tracks->count)
		free(track->spans);
	free(tracks->list);
}

void xt_view_tracks_describe(const struct xt_view_tracks *tracks, struct xt_json *json,
			     json_t *root)
{
	json_t *list = tracks->count ? xt_json_set(json, root, "tracks", json_array()) : NULL;

	XT_EACH (track, tracks->list, tracks->count) {
		const struct xt_device_series *series = &track->series;
		const char *kind = series->figure == XT_FIGURE_UNSAMPLED ? "unsampled"
				   : series->figure == XT_FIGURE_FAULT	 ? "fault"
									 : "figure";

		xt_json_append(
			json, list,
			json_pack("{ss si si ss ss sf}", "kind", kind, "host", series->host,
				  "domain", series->domain, "device",
				  xt_device_name(series->kind, series->domain, series->device).text,
				  "name", xt_device_series_name(series).text, "peak", track->peak));
	}
}

static const struct xt_device_span *find_first(const struct xt_view_track *track, uint64_t time)
{
	size_t low = 0;

	for (size_t high = track->span_count; low < high;) {
		size_t middle = (low + high) / 2;

		if (track->spans[middle].to_time <= time)
			low = middle + 1;
		else
			high = middle;
	}
	return track->spans + low;
}

/* Spans that end within a column of a first one become one, with their highest value. */
static void add_spans(const struct xt_view_track *track, const struct xt_question *question,
		      uint64_t column_cycles, struct xt_json *json, json_t *list)
{
	const struct xt_device_span *end = track->spans + track->span_count;
	const struct xt_device_span *next = find_first(track, question->from_time);

	while (next < end && next->from_time <= question->to_time) {
		struct xt_device_span span = *next++;
		json_int_t count = 1;

		for (; next < end && next->to_time - span.from_time <= column_cycles;
		     next++, count++) {
			span.to_time = next->to_time;
			span.value = fmax(span.value, next->value);
		}
		xt_json_append(json, list,
			       json_pack("[oofI]", xt_json_count(span.from_time),
					 xt_json_count(span.to_time), span.value, count));
	}
}

int xt_answer_samples(const struct xt_view_ctx *view, const struct xt_question *question,
		      struct xt_json *json, json_t *root, struct xt_error *err)
{
	uint64_t to = xt_min(question->to_time, view->whole->trace->end_time);
	uint64_t columns = xt_min(xt_min(question->count, MAX_COLUMNS),
				  MAX_SPANS / (question->lane_count + 1));
	uint64_t column_cycles = (to - xt_min(question->from_time, to)) / xt_max(columns, 1);
	json_t *list = xt_json_set(json, root, "tracks", json_array());

	XT_EACH (place, question->lanes, question->lane_count) {
		if (*place >= view->tracks.count)
			return XT_FAIL(err, EINVAL, "usage", "there is no track %u", *place);
		add_spans(&view->tracks.list[*place], question, column_cycles, json,
			  xt_json_append(json, list, json_array()));
	}
	return 0;
}
