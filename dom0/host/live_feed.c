#include "dom0/host/live_feed.h"

static void on_ready(void *reader, struct xt_agent_conn *run)
{
	const struct xt_node_dir_facts *facts = &run->facts;
	struct xt_buffer xml = { 0 };

	xt_node_metadata_describe(&run->node_metadata, 0, &xml);
	run->live_xml_bytes = run->node_metadata.xml_events.len;
	run->live_run = xt_live_reader_add_run(
		reader, &(struct xt_live_node){ facts->name, facts->domain,
						*facts->uuid ? facts->uuid : NULL, facts->clock_khz,
						xt_buffer_borrow(&xml) });
	xt_buffer_release(&xml);
	for (size_t i = 0; i < run->node_metadata.anchor_count; i++)
		xt_live_reader_add_anchor(reader, run->live_run, &run->node_metadata.anchors[i]);
}

static void on_anchor(void *reader, struct xt_agent_conn *run, const struct xt_anchor *anchor)
{
	xt_live_reader_add_anchor(reader, run->live_run, anchor);
}

static void add_new_classes(struct xt_live_reader *reader, struct xt_agent_conn *run)
{
	struct xt_buffer xml = { 0 };

	if (run->live_xml_bytes == run->node_metadata.xml_events.len)
		return;
	xt_node_metadata_describe(&run->node_metadata, run->live_xml_bytes, &xml);
	if (!xml.failed &&
	    xt_live_reader_add_classes(reader, run->live_run, xt_buffer_borrow(&xml)))
		run->live_xml_bytes = run->node_metadata.xml_events.len;
	xt_buffer_release(&xml);
}

static void on_packet(void *reader, struct xt_agent_conn *run, struct xt_span packet)
{
	add_new_classes(reader, run);
	xt_live_reader_add_packet(reader, run->live_run, packet);
}

static void on_watermark(void *reader, struct xt_agent_conn *run, uint64_t node_time)
{
	xt_live_reader_set_watermark(reader, run->live_run, node_time);
}

static void on_ended(void *reader, struct xt_agent_conn *run)
{
	xt_live_reader_end_run(reader, run->live_run);
}

struct xt_agent_conn_listener xt_live_feed(struct xt_live_reader *reader)
{
	return (struct xt_agent_conn_listener){ reader,	   NULL,	 on_ready, on_anchor,
						on_packet, on_watermark, on_ended };
}
