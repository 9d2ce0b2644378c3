#include "dom0/export/perfetto_nodes.h"

#include "dom0/analysis/flows/link_table.h"

struct arrows {
	struct xt_tracks *tracks;
	uint64_t count;
};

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

	if (event->time < tracks->range.from_time || !xt_event_get_loss(event, &loss))
		return;

	uint32_t track = find_track(tracks, XT_TRACK_VCPU_LOSSES, event);
	uint64_t from_time = xt_time_scale_apply(&trace->hosts[event->host].clock, loss.first_tsc);
	xt_packets_open(packets, XT_SLICE_BEGINS, track,
			xt_max(from_time, tracks->range.from_time));
	xt_packets_name_lasting(packets, loss.count ? "lost" : "gap");
	if (loss.count)
		xt_packets_annotate_number(packets, "count", loss.count);
	xt_packets_close(packets);
	xt_packets_open(packets, XT_SLICE_ENDS, track, event->time);
	xt_packets_close(packets);
}

void xt_perfetto_add_node_event(struct xt_tracks *tracks, struct xt_cursor *cursor,
				struct xt_event_decoder *decoder, const struct xt_event *event)
{
	struct xt_packets *packets = tracks->packets;

	if (event->kind == XT_EVENT_ENDS_GAP && xt_event_is_recorded(event))
		add_loss(tracks, event);
	if (event->kind != XT_EVENT_IS_RECORD || !xt_cursor_has_event(cursor, event))
		return;

	const struct xt_event_type_ref *type_ref = xt_event_decoder_find(decoder, event);
	const struct xt_values *values = xt_event_decoder_decode(decoder, event, type_ref);
	if (!values) {
		xt_writer_fail(&packets->writer, ENOMEM);
		return;
	}
	xt_packets_open(packets, XT_INSTANT, find_track(tracks, XT_TRACK_VCPU_EVENTS, event),
			event->time);
	xt_packets_name_lasting(packets, type_ref->type ? type_ref->type->name : "undescribed");
	xt_packets_annotate_values(packets, values);
	xt_packets_close(packets);
}

static void add_arrow_end(const struct arrows *arrows, const struct xt_link *link,
			  const struct xt_sock_event *sock)
{
	struct xt_packets *packets = arrows->tracks->packets;
	const struct xt_event where = { .tsc = sock->tsc,
					.running = sock->who,
					.host = sock->host };

	xt_packets_open(packets, XT_INSTANT,
			find_track(arrows->tracks, XT_TRACK_VCPU_EVENTS, &where),
			sock->is_receive ? sock->time : sock->began);
	xt_packets_name_lasting(packets, link->is_inferred ? "message (inferred)" : "message");
	xt_packets_annotate_text(packets, "comm", sock->comm);
	xt_packets_annotate_number(packets, "pid", sock->pid);
	xt_packets_annotate_number(packets, "bytes", link->bytes);
	xt_packets_join_arrow(packets, arrows->count, sock->is_receive);
	xt_packets_close(packets);
}

static void add_arrow(void *context, const struct xt_link *link)
{
	struct arrows *arrows = context;

	if (!link->send->is_chosen && !link->receive->is_chosen)
		return;
	arrows->count++;
	add_arrow_end(arrows, link, link->send);
	add_arrow_end(arrows, link, link->receive);
}

int xt_perfetto_add_arrows(struct xt_tracks *tracks, struct xt_cursor *cursor, struct xt_error *err)
{
	struct arrows arrows = { tracks };

	if (!xt_traffic_is_recorded(cursor))
		return 0;
	return xt_links_stream(
		cursor, &(struct xt_match_listener){ .link = add_arrow, .context = &arrows }, err);
}
