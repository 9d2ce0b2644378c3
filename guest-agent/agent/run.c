#include "guest-agent/agent/run.h"

#include <assert.h>
#include <unistd.h>

void xt_agent_run_init(struct xt_agent_run *run, const struct xt_config *config,
		       struct xt_transport transport)
{
	*run = (struct xt_agent_run){
		.config = config,
		.channel.transport = transport,
		.limit.max_bytes = config->max_bytes,
		.incarnation = xt_incarnation_find(),
		.run_dir = XT_NO_RUN_DIR,
		.sender = XT_NO_SENDER,
	};
	xt_sources_init(&run->sources, config, xt_channel_notes(&run->channel));
}

void xt_agent_run_release(struct xt_agent_run *run)
{
	/* Removing probes can take seconds, in which home may want to resume. */
	xt_sender_release(&run->sender);
	xt_run_dir_close(&run->run_dir);
	xt_channel_close(&run->channel);
	xt_sources_release(&run->sources);
	xt_buffer_release(&run->class_messages);
}

static void add_class_message(struct xt_agent_run *run, size_t id)
{
	struct xt_kv item = { 0 };

	xt_kv_add_number(&item, "id", id);
	xt_kv_add_text(&item, "name", run->sources.classes.list[id].class.name);
	xt_kv_add_text(&item, "fields", run->sources.classes.list[id].fields);
	xt_wire_add(&run->class_messages, XT_WIRE_CLASS, xt_buffer_borrow(&item.pairs));
	run->class_messages.failed |= item.pairs.failed;
	xt_kv_release(&item);
}

void xt_agent_run_send_classes(struct xt_agent_run *run, size_t from_byte)
{
	const struct xt_buffer *messages = &run->class_messages;

	if (messages->len > from_byte)
		xt_buffer_add(&run->channel.out, messages->data + from_byte,
			      messages->len - from_byte);
	run->channel.out.failed |= messages->failed;
}

void xt_agent_run_announce(struct xt_agent_run *run)
{
	size_t sent_bytes = run->class_messages.len;

	while (run->classes_sent < run->sources.classes.count)
		add_class_message(run, run->classes_sent++);
	xt_agent_run_send_classes(run, sent_bytes);
	if (run->class_messages.len > sent_bytes && run->run_dir.state >= 0)
		xt_run_dir_save_classes(&run->run_dir, xt_buffer_borrow(&run->class_messages));
}

static int make_run_dir(struct xt_agent_run *run, struct xt_error *err)
{
	int result = xt_run_dir_create(&run->run_dir, run->config, run->id,
				       xt_buffer_borrow(&run->class_messages), err);

	run->sources.writer.spool.dir = run->run_dir.dir;
	return result;
}

/* A full disk does not stop the run, since space may be freed later. */
static void save(struct xt_agent_run *run)
{
	struct xt_error unused;
	int result = run->run_dir.state < 0 ? make_run_dir(run, &unused) : 0;

	if (!result)
		result = xt_run_dir_save_classes(&run->run_dir,
						 xt_buffer_borrow(&run->class_messages));
	result = result ?: xt_run_dir_save(&run->run_dir, &run->state, &run->sources.writer);

	int cause = run->sources.writer.disk_errno ?: -result;
	if (!cause || run->has_noted_disk)
		return;
	run->has_noted_disk = true;
	xt_note(&run->sources.env.notes, "disk-full",
		"cannot write in %.500s: %s; events that find no room are counted as lost",
		run->config->spool, strerror(cause));
}

int xt_agent_run_start(struct xt_agent_run *run, struct xt_error *err)
{
	assert(run->phase == XT_AGENT_RUN_PREPARING);
	if (run->class_messages.failed || xt_packet_writer_init(&run->sources.writer, &run->limit,
								run->sources.env.cpu_count, -1))
		return XT_FAIL_MEMORY(err);

	int result = xt_run_dir_tidy(run->config, err) ?: make_run_dir(run, err);
	if (result && result != -ENOSPC)
		return result;
	run->state.time = xt_node_time();
	save(run);
	if (xt_sources_start(&run->sources, err)) {
		xt_run_dir_delete(&run->run_dir);
		return -EIO;
	}
	xt_agent_run_announce(run);
	run->phase = XT_AGENT_RUN_RUNNING;
	return 0;
}

uint64_t xt_agent_run_check_time(struct xt_agent_run *run)
{
	uint64_t time = xt_node_time();

	if (!xt_incarnation_has_ended(&run->incarnation))
		return time;
	run->sources.writer.is_closed = true;
	return xt_max(run->state.time, xt_packet_writer_sum(&run->sources.writer).last_time);
}

void xt_agent_run_flush(struct xt_agent_run *run, uint64_t time)
{
	xt_packet_writer_flush(&run->sources.writer, time);
	run->state.time = time;
	save(run);
	xt_sender_watermark(&run->sender, &run->sources.writer.spool, time);
}

static void drain_all(struct xt_agent_run *run, bool is_final)
{
	uint64_t time = xt_agent_run_check_time(run);

	while (!is_final && xt_sources_drain(&run->sources, time))
		continue;
	xt_agent_run_announce(run);
	time = is_final ? xt_max(time, xt_packet_writer_sum(&run->sources.writer).last_time) : time;
	xt_packet_writer_flush(&run->sources.writer, time);
	xt_packet_writer_emit_counts(&run->sources.writer, time, is_final);
	xt_agent_run_flush(run, time);
}

void xt_agent_run_catch_up(struct xt_agent_run *run)
{
	if (run->phase == XT_AGENT_RUN_RUNNING)
		drain_all(run, false);
}

void xt_agent_run_stop(struct xt_agent_run *run, bool is_complete)
{
	if (run->phase != XT_AGENT_RUN_RUNNING)
		return;
	xt_agent_run_check_time(run);
	xt_sources_stop(&run->sources);
	run->state.is_complete = is_complete;
	drain_all(run, true);
	run->phase = XT_AGENT_RUN_STOPPED;
}

int xt_agent_run_resume(struct xt_agent_run *run, struct xt_error *err)
{
	/* The run's last channel may not have noticed yet that its home is dead. */
	uint64_t wait_ns = run->channel.transport.max_stop_ns * 3 / 2;

	if (xt_run_dir_open(&run->run_dir, run->config, run->id, wait_ns, err) ||
	    xt_run_dir_load(&run->run_dir, &run->class_messages, &run->state, &run->sources.writer,
			    err)) {
		xt_packet_writer_release(&run->sources.writer);
		xt_run_dir_close(&run->run_dir);
		xt_buffer_release(&run->class_messages);
		return -ENOENT;
	}
	run->state.time =
		xt_max(run->state.time, xt_packet_writer_sum(&run->sources.writer).last_time);
	xt_packet_writer_emit_counts(&run->sources.writer, run->state.time, true);
	save(run);
	run->phase = XT_AGENT_RUN_STOPPED;
	return 0;
}

void xt_agent_run_forget(struct xt_agent_run *run, uint64_t serial)
{
	/* The packets may hold the only record of the latest counts. */
	save(run);
	xt_packet_writer_forget(&run->sources.writer, serial);
}
