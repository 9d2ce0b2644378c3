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
		.clock = xt_node_clock_describe(),
		.limit.max_bytes = config->max_bytes,
		.shelf = XT_NO_SHELF,
		.outflow = XT_NO_OUTFLOW,
	};
	run->setup = (struct xt_source_setup){
		.config = config,
		.clock = &run->clock,
		.cpu_count = xt_min(xt_max(sysconf(_SC_NPROCESSORS_CONF), 1), XT_MAX_VCPUS),
		.classes = &run->classes,
		.packer = &run->packer,
		.notes = { send_note, run },
	};
}

void xt_run_release(struct xt_run *run)
{
	/* Removing probes can take seconds, in which home may want to resume. */
	xt_outflow_release(&run->outflow);
	xt_shelf_close(&run->shelf);
	xt_channel_close(&run->channel);
	xt_source_destroy(run->source);
	xt_packer_release(&run->packer);
	xt_classes_release(&run->classes);
	xt_buffer_release(&run->class_messages);
}

static bool follows_pointers(const struct xt_probe *probe)
{
	for (size_t i = 0; i < probe->argument_count; i++) {
		if (probe->arguments[i].read_count)
			return true;
	}
	return false;
}

static int check_allowed(const struct xt_config *config, const struct xt_probe *probe,
			 struct xt_error *err)
{
	const char *kind = xt_probe_kinds[probe->kind];

	if (*probe->node)
		return XT_FAIL(err, EINVAL, "bad-probe", "a probe names at most one node");
	if (!(config->kinds & 1U << probe->kind))
		return XT_FAIL(
			err, EPERM, "probe-not-allowed",
			"the agent's configuration allows no %s; its owner can add that to \"allow\"",
			kind);
	if (follows_pointers(probe) && !config->allows_pointers)
		return XT_FAIL(
			err, EPERM, "probe-not-allowed",
			"the agent's configuration has \"follow-pointers = no\", which forbids strings and *");
	if (probe->kind == XT_PROBE_UPROBE && probe->offset && !config->allows_uprobe_offsets)
		return XT_FAIL(
			err, EPERM, "probe-not-allowed",
			"an offset that is inside an instruction would crash the program; the agent's owner can set \"uprobe-offsets = yes\"");
	if (!(xt_source_find_kinds() & 1U << probe->kind))
		return XT_FAIL(err, ENOTSUP, "probe-unsupported",
			       "this kernel's tracefs offers no %s, or the agent is not root",
			       kind);
	return 0;
}

static void add_class_message(struct xt_run *run, size_t id)
{
	struct xt_item item = { 0 };

	xt_item_add_number(&item, "id", id);
	xt_item_add_text(&item, "name", run->classes.list[id].name);
	xt_item_add_text(&item, "fields", run->classes.list[id].fields);
	xt_wire_add(&run->class_messages, XT_WIRE_CLASS, xt_buffer_borrow(&item.pairs));
	run->class_messages.failed |= item.pairs.failed;
	xt_item_release(&item);
}

int xt_run_add_probe(struct xt_run *run, const char *text, struct xt_error *err)
{
	size_t first = run->classes.count;
	struct xt_probe probe;

	if (xt_probe_parse(text, &probe, err) || check_allowed(run->config, &probe, err) ||
	    (!run->source && xt_source_create(&run->setup, &run->source, err)))
		return -EINVAL;
	if (xt_source_add(run->source, &probe, err) ||
	    xt_classes_set_filter(&run->classes, first, probe.filter, err)) {
		xt_source_cut(run->source, first);
		xt_classes_cut(&run->classes, first);
		return -EINVAL;
	}
	for (size_t id = first; id < run->classes.count; id++)
		add_class_message(run, id);
	return 0;
}

static int make_shelf(struct xt_run *run, struct xt_error *err)
{
	int result = xt_shelf_create(&run->shelf, run->config, run->id,
				     xt_buffer_borrow(&run->class_messages), err);

	run->packer.spool.folder = run->shelf.folder;
	return result;
}

/* A full disk stops no run. It may have room again later. */
static void save(struct xt_run *run)
{
	struct xt_error unused;
	int result = run->shelf.state < 0 ? make_shelf(run, &unused) : 0;

	result = result ?: xt_shelf_save(&run->shelf, &run->state, &run->packer);

	int cause = run->packer.disk_errno ?: -result;
	if (!cause || run->has_noted_disk)
		return;
	run->has_noted_disk = true;
	xt_note(&run->setup.notes, "disk-full",
		"cannot write in %.500s: %s; events that find no room are counted as lost",
		run->config->spool, strerror(cause));
}

int xt_run_start(struct xt_run *run, struct xt_error *err)
{
	if (run->class_messages.failed ||
	    xt_packer_init(&run->packer, &run->limit, run->setup.cpu_count, -1))
		return XT_FAIL_MEMORY(err);

	int result = xt_shelf_tidy(run->config, err) ?: make_shelf(run, err);
	if (result && result != -ENOSPC)
		return result;
	run->state.time = xt_node_time();
	save(run);
	if (run->source && xt_source_start(run->source, err)) {
		xt_shelf_delete(&run->shelf);
		return -EIO;
	}
	run->phase = XT_RUN_RUNNING;
	return 0;
}

void xt_run_flush(struct xt_run *run, uint64_t time)
{
	xt_packer_flush(&run->packer, time);
	run->state.time = time;
	save(run);
	xt_outflow_promise(&run->outflow, &run->packer.spool, time);
}

static void drain_all(struct xt_run *run, bool is_final)
{
	uint64_t time = xt_node_time();

	while (run->source && xt_source_drain(run->source, is_final ? UINT64_MAX : time))
		continue;
	time = is_final ? xt_max(time, xt_packer_sum(&run->packer).last_time) : time;
	xt_packer_flush(&run->packer, time);
	xt_packer_tell_counts(&run->packer, time, is_final);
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
	if (run->source)
		xt_source_stop(run->source);
	run->state.is_whole = is_whole;
	drain_all(run, true);
	run->phase = XT_RUN_STOPPED;
}

int xt_run_resume(struct xt_run *run, struct xt_error *err)
{
	if (xt_shelf_open(&run->shelf, run->config, run->id, err) ||
	    xt_shelf_load(&run->shelf, &run->class_messages, &run->state, &run->packer, err)) {
		xt_packer_release(&run->packer);
		xt_shelf_close(&run->shelf);
		xt_buffer_release(&run->class_messages);
		return -ENOENT;
	}
	run->state.time = xt_max(run->state.time, xt_packer_sum(&run->packer).last_time);
	xt_packer_tell_counts(&run->packer, run->state.time, true);
	save(run);
	run->phase = XT_RUN_STOPPED;
	return 0;
}

void xt_run_forget(struct xt_run *run, uint64_t serial)
{
	/* The packets may hold the only record of the latest counts. */
	save(run);
	xt_packer_forget(&run->packer, serial);
}
