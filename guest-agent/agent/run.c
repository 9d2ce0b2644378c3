#include "guest-agent/agent/run.h"

#include <unistd.h>

static void send_note(void *context, const struct xt_error *note)
{
	struct xt_run *run = context;

	xt_channel_send_error(&run->channel, XT_WIRE_NOTE, note);
}

void xt_run_init(struct xt_run *run, const struct xt_config *config, struct xt_transport transport)
{
	*run = (struct xt_run){
		.config = config,
		.channel.transport = transport,
		.limit.max_bytes = config->max_bytes,
		.shelf = XT_NO_SHELF,
		.outflow = XT_NO_OUTFLOW,
	};
	xt_intake_init(&run->intake, config, (struct xt_notes){ send_note, run });
}

void xt_run_release(struct xt_run *run)
{
	/* Removing probes can take seconds, in which home may want to resume. */
	xt_outflow_release(&run->outflow);
	xt_shelf_close(&run->shelf);
	xt_channel_close(&run->channel);
	xt_intake_release(&run->intake);
	xt_buffer_release(&run->class_messages);
}

static void add_class_message(struct xt_run *run, size_t id)
{
	struct xt_item item = { 0 };

	xt_item_add_number(&item, "id", id);
	xt_item_add_text(&item, "name", run->intake.classes.list[id].class.name);
	xt_item_add_text(&item, "fields", run->intake.classes.list[id].fields);
	xt_wire_add(&run->class_messages, XT_WIRE_CLASS, xt_buffer_borrow(&item.pairs));
	run->class_messages.failed |= item.pairs.failed;
	xt_item_release(&item);
}

void xt_run_send_classes(struct xt_run *run, size_t from_byte)
{
	const struct xt_buffer *messages = &run->class_messages;

	if (messages->len > from_byte)
		xt_buffer_add(&run->channel.out, messages->data + from_byte,
			      messages->len - from_byte);
	run->channel.out.failed |= messages->failed;
}

void xt_run_tell_classes(struct xt_run *run)
{
	size_t told_bytes = run->class_messages.len;

	while (run->classes_told < run->intake.classes.count)
		add_class_message(run, run->classes_told++);
	xt_run_send_classes(run, told_bytes);
	if (run->class_messages.len > told_bytes && run->shelf.state >= 0)
		xt_shelf_save_classes(&run->shelf, xt_buffer_borrow(&run->class_messages));
}

static int make_shelf(struct xt_run *run, struct xt_error *err)
{
	int result = xt_shelf_create(&run->shelf, run->config, run->id,
				     xt_buffer_borrow(&run->class_messages), err);

	run->intake.packer.spool.folder = run->shelf.folder;
	return result;
}

/* A full disk stops no run. It may have room again later. */
static void save(struct xt_run *run)
{
	struct xt_error unused;
	int result = run->shelf.state < 0 ? make_shelf(run, &unused) : 0;

	result = result ?: xt_shelf_save_classes(&run->shelf, xt_buffer_borrow(&run->class_messages)) ?: xt_shelf_save(&run->shelf, &run->state, &run->intake.packer);

	int cause = run->intake.packer.disk_errno ?: -result;
	if (!cause || run->has_noted_disk)
		return;
	run->has_noted_disk = true;
	xt_note(&run->intake.setup.notes, "disk-full",
		"cannot write in %.500s: %s; events that find no room are counted as lost",
		run->config->spool, strerror(cause));
}

int xt_run_start(struct xt_run *run, struct xt_error *err)
{
	if (run->class_messages.failed ||
	    xt_packer_init(&run->intake.packer, &run->limit, run->intake.setup.cpu_count, -1))
		return XT_FAIL_MEMORY(err);

	int result = xt_shelf_tidy(run->config, err) ?: make_shelf(run, err);
	if (result && result != -ENOSPC)
		return result;
	run->state.time = xt_node_time();
	save(run);
	if (xt_intake_start(&run->intake, err)) {
		xt_shelf_delete(&run->shelf);
		return -EIO;
	}
	xt_run_tell_classes(run);
	run->phase = XT_RUN_RUNNING;
	return 0;
}

void xt_run_flush(struct xt_run *run, uint64_t time)
{
	xt_packer_flush(&run->intake.packer, time);
	run->state.time = time;
	save(run);
	xt_outflow_promise(&run->outflow, &run->intake.packer.spool, time);
}

static void drain_all(struct xt_run *run, bool is_final)
{
	uint64_t time = xt_node_time();

	while (!is_final && xt_intake_drain(&run->intake, time))
		continue;
	xt_run_tell_classes(run);
	time = is_final ? xt_max(time, xt_packer_sum(&run->intake.packer).last_time) : time;
	xt_packer_flush(&run->intake.packer, time);
	xt_packer_tell_counts(&run->intake.packer, time, is_final);
	xt_run_flush(run, time);
}

void xt_run_catch_up(struct xt_run *run)
{
	if (run->phase == XT_RUN_RUNNING)
		drain_all(run, false);
}

void xt_run_stop(struct xt_run *run, bool is_whole)
{
	if (run->phase != XT_RUN_RUNNING)
		return;
	xt_intake_stop(&run->intake);
	run->state.is_whole = is_whole;
	drain_all(run, true);
	run->phase = XT_RUN_STOPPED;
}

int xt_run_resume(struct xt_run *run, struct xt_error *err)
{
	if (xt_shelf_open(&run->shelf, run->config, run->id, err) ||
	    xt_shelf_load(&run->shelf, &run->class_messages, &run->state, &run->intake.packer,
			  err)) {
		xt_packer_release(&run->intake.packer);
		xt_shelf_close(&run->shelf);
		xt_buffer_release(&run->class_messages);
		return -ENOENT;
	}
	run->state.time = xt_max(run->state.time, xt_packer_sum(&run->intake.packer).last_time);
	xt_packer_tell_counts(&run->intake.packer, run->state.time, true);
	save(run);
	run->phase = XT_RUN_STOPPED;
	return 0;
}

void xt_run_forget(struct xt_run *run, uint64_t serial)
{
	/* The packets may hold the only record of the latest counts. */
	save(run);
	xt_packer_forget(&run->intake.packer, serial);
}
