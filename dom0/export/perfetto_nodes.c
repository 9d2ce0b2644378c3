#include "dom0/export/perfetto_nodes.h"

static uint32_t find_track(struct xt_tracks *tracks, enum xt_track_kind kind,
			   const struct xt_event *event)
{
	struct xt_vcpu_id who = event->running;
	const struct xt_known_domain *domain =
		xt_domains_find(&tracks->trace->hosts[event->host].domains, who.domain, event->tsc);

	return xt_tracks_find(
		tracks, (struct xt_track_key){ kind, event->host, who.vcpu, who.domain, domain });
}

static void add_loss(struct xt_tracks *tracks, const struct xt_event *event)
{
	const struct xt_trace *trace = tracks->trace;
	struct xt_packets *packets = tracks->packets;
	struct xt_loss loss;

	if (event->time < trace->from_time || !xt_loss_decode(event->record, &loss))
		return;

	uint32_t track = find_track(tracks, XT_TRACK_VCPU_LOSSES, event);
	uint64_t from_time = xt_clock_map_apply(&trace->hosts[event->host].clock, loss.first_tsc);
	xt_packets_open(packets, XT_SLICE_BEGINS, track, xt_max(from_time, trace->from_time));
	xt_packets_name_lasting(packets, loss.count ? "lost" : "gap");
	if (loss.count)
		xt_packets_annotate_number(packets, "count", loss.count);
	xt_packets_close(packets);
	xt_packets_open(packets, XT_SLICE_ENDS, track, event->time);
	xt_packets_close(packets);
}

void xt_perfetto_add_node_event(struct xt_tracks *tracks, struct xt_sieve *sieve,
				struct xt_interpreter *interpreter, const struct xt_event *event)
{
	struct xt_packets *packets = tracks->packets;

	if (event->kind == XT_EVENT_ENDS_GAP && xt_event_is_recorded(event))
		add_loss(tracks, event);
	if (event->kind != XT_EVENT_IS_RECORD || !xt_sieve_has_event(sieve, event))
		return;

	const struct xt_meaning *meaning = xt_interpreter_find(interpreter, event);
	const struct xt_values *values = xt_interpreter_decode(interpreter, event, meaning);
	if (!values) {
		xt_outlet_fail(&packets->outlet, ENOMEM);
		return;
	}
	xt_packets_open(packets, XT_INSTANT, find_track(tracks, XT_TRACK_VCPU_EVENTS, event),
			event->time);
	xt_packets_name_lasting(packets, meaning->type ? meaning->type->name : "undescribed");
	xt_packets_annotate_values(packets, values);
	xt_packets_close(packets);
}
