#include "guest-agent/agent/standalone.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "formats/base/clock.h"
#include "formats/base/io.h"
#include "formats/recording/node_dir.h"
#include "guest-agent/agent/child.h"
#include "guest-agent/agent/own_events.h"
#include "guest-agent/agent/sources.h"
#include "guest-agent/agent/supervisor.h"

#define FLUSH_NS (500 * XT_NS_PER_MS)
/* Left on the disk for the last counts. */
#define RESERVE_BYTES XT_MIB
#define SPOOL_NAME ".spool"

struct standalone {
	const struct xt_standalone_options *options;
	const struct xt_notes *notes;
	struct xt_sources sources;
	struct xt_recording_writer recording;
	struct xt_node_dir node_dir;
	struct xt_node_dir_facts facts;
	struct xt_node_metadata metadata;
	int spool; /* a folder, if it overwrites */
	bool has_failed;
	struct xt_error failure; /* the first, in writing */
};

static int update_metadata(struct standalone *run, struct xt_error *err)
{
	const struct xt_classes *classes = &run->sources.classes;

	for (size_t id = run->metadata.class_count; id < classes->count; id++) {
		if (xt_node_metadata_add_class(&run->metadata, classes->list[id].class.name,
					       classes->list[id].fields, err))
			return -ENOMEM;
	}
	return xt_node_dir_update_node_metadata(&run->node_dir, &run->metadata, err);
}

static int store_packet(void *context, const struct xt_packet *packet, const uint8_t *data,
			bool is_urgent)
{
	struct standalone *run = context;
	struct xt_error err;

	run->recording.reserve_bytes = is_urgent ? 0 : RESERVE_BYTES;

	int result =
		update_metadata(run, &err)
			?: xt_node_dir_add_packet(&run->node_dir, packet,
						  (struct xt_span){ data, packet->bytes }, &err);
	if (result && !run->has_failed)
		run->failure = err;
	run->has_failed |= result != 0;
	return result;
}

static int begin_node_dir(struct standalone *run, struct xt_error *err)
{
	struct xt_node_dir_facts *facts = &run->facts;
	uint64_t now = xt_node_time();
	struct utsname system = { 0 };

	uname(&system);
	*facts = (struct xt_node_dir_facts){
		.domain = XT_DOMAIN_UNKNOWN,
		.agent = XT_VERSION,
		.vcpus = run->sources.env.cpu_count,
		.clock_khz = run->sources.clock.khz,
		.max_bytes = run->options->limit.max_bytes,
		.overwrites = run->options->limit.overwrites,
		.started_tsc = now,
	};
	snprintf(facts->name, sizeof(facts->name), "%s",
		 *system.nodename ? system.nodename : "node");
	snprintf(facts->kernel, sizeof(facts->kernel), "%s", system.release);
	snprintf(facts->run, sizeof(facts->run), "%016jx", (uintmax_t)now);
	if (!XT_APPEND(run->metadata.anchors, run->metadata.anchor_count,
		       (struct xt_anchor){ now, now, 0, XT_ANCHOR_SAME_COUNTER }))
		return XT_FAIL_MEMORY(err);
	return xt_recording_writer_save(&run->recording, false, err)
		       ?: xt_node_dir_create(&run->node_dir, &run->recording, facts, &run->metadata,
					     err);
}

static int begin_packing(struct standalone *run, struct xt_error *err)
{
	struct xt_packet_writer *writer = &run->sources.writer;
	const struct xt_limit *limit = &run->options->limit;

	if (limit->overwrites) {
		mkdirat(run->recording.dir, SPOOL_NAME, 0700);
		run->spool = openat(run->recording.dir, SPOOL_NAME,
				    O_RDONLY | O_DIRECTORY | O_CLOEXEC | O_NOFOLLOW);
		if (run->spool < 0)
			return XT_FAIL_ERRNO(err, "cannot-write", "cannot write in %.500s",
					     run->recording.path);
	}
	if (xt_packet_writer_init(writer, limit, run->sources.env.cpu_count, run->spool))
		return XT_FAIL_MEMORY(err);
	writer->spool.sink = limit->overwrites ? NULL : store_packet;
	writer->spool.context = run;
	return 0;
}

static int prepare(struct standalone *run, struct xt_error *err)
{
	const struct xt_standalone_options *options = run->options;
	const struct xt_recording_writer_origin origin = { XT_DOMAIN_UNKNOWN,
							   run->sources.clock.khz, xt_node_time() };

	if (xt_recording_writer_create(&run->recording, options->output, &origin, err))
		return -EIO;
	for (size_t i = 0; i < options->probes.count; i++) {
		xt_recording_writer_add_probe(&run->recording, options->probes.list[i]);
		if (xt_sources_add_probe(&run->sources, options->probes.list[i], err)) {
			xt_error_prefix(err, "%.200s", options->probes.list[i]);
			return -EINVAL;
		}
	}
	return begin_node_dir(run, err) ?: begin_packing(run, err) ?: xt_sources_start(&run->sources, err);
}

static void follow(struct xt_sources *sources, struct xt_child_process *child)
{
	struct pollfd signals = { child->signals, POLLIN };
	uint64_t flush_ns = xt_monotonic_ns() + FLUSH_NS;

	while (!signals.revents || !xt_child_has_ended(child)) {
		xt_sources_wait(sources, &signals, 1, flush_ns);

		uint64_t now_ns = xt_monotonic_ns();
		if (now_ns >= xt_min(flush_ns, xt_sources_due_ns(sources)))
			xt_sources_drain(sources, xt_node_time());
		if (now_ns < flush_ns)
			continue;
		xt_packet_writer_flush(&sources->writer, xt_node_time());
		flush_ns = now_ns + FLUSH_NS;
	}
}

static int empty_spool(struct standalone *run, struct xt_error *err)
{
	struct xt_spool *spool = &run->sources.writer.spool;
	struct xt_spool_cursor cursor = XT_CURSOR_AT(0);
	uint8_t *data = malloc(XT_PACKET_MAX_BYTES);
	struct xt_packet packet;
	int result = data ? 0 : XT_FAIL_MEMORY(err);

	while (!result && !(result = xt_spool_peek(spool, &cursor, &packet, err))) {
		result = xt_spool_take(&cursor, &packet, data, err);
		/* The disk need not hold it all twice. */
		xt_packet_writer_forget(&run->sources.writer, cursor.serial);
		if (!result)
			store_packet(run, &packet, data, !packet.event_count);
	}
	xt_close(&cursor.fd);
	free(data);
	return result == -ENOENT ? 0 : result;
}

static void summarise(const struct standalone *run)
{
	const struct xt_node_dir *node_dir = &run->node_dir;
	uint64_t lost = xt_node_dir_count_discarded(node_dir);

	xt_note(run->notes, "recorded", "%s event%s (%s) in %.500s; %s discarded%s%s%s",
		xt_format_count(node_dir->events).text, node_dir->events == 1 ? "" : "s",
		xt_format_size(node_dir->bytes).text, run->recording.path,
		xt_format_count(lost).text, run->facts.overwrites ? ", " : "",
		run->facts.overwrites ? xt_format_count(xt_node_dir_count_missing(node_dir)).text
				      : "",
		run->facts.overwrites ? " overwritten" : "");
	if (run->sources.writer.is_full)
		xt_note(run->notes, "max-data", "it reached its limit of %s; raise --max-data",
			xt_format_size(run->facts.max_bytes).text);
}

static int finish(struct standalone *run, struct xt_error *err)
{
	struct xt_packet_writer *writer = &run->sources.writer;

	xt_sources_stop(&run->sources);
	run->facts.ended_tsc = xt_node_time();
	xt_packet_writer_flush(writer, run->facts.ended_tsc);
	xt_packet_writer_emit_counts(writer, run->facts.ended_tsc, true);
	snprintf(run->facts.ending, sizeof(run->facts.ending), "stopped");
	run->facts.is_pulled = true;
	if (empty_spool(run, err) || update_metadata(run, err) ||
	    xt_node_dir_commit(&run->node_dir, &run->facts, &run->metadata, err) ||
	    xt_recording_writer_save(&run->recording, true, err))
		return -EIO;
	summarise(run);
	if (!run->has_failed)
		return 0;
	*err = run->failure;
	xt_error_prefix(err, "some events are counted as lost");
	return -EIO;
}

static int record(struct standalone *run, struct xt_child_process *child, struct xt_error *err)
{
	int result = prepare(run, err) ?: xt_child_start(child, run->options->command, err);

	if (result == 0) {
		follow(&run->sources, child);
		result = finish(run, err);
	} else {
		xt_node_dir_discard(&run->node_dir);
	}
	if (run->spool >= 0)
		unlinkat(run->recording.dir, SPOOL_NAME, AT_REMOVEDIR);
	if (!child->pid)
		xt_recording_writer_discard(&run->recording);
	return result;
}

/* Only the kinds in use are cleaned up, so a run of programs alone never touches tracefs. */
static void clean_up(const struct xt_config *config, pid_t pid)
{
	xt_sources_clean_up(config->kinds, config, pid);
	rmdir(config->sockets);
}

/* A program that changes its user must still be able to find the socket. */
static int make_sockets_dir(struct xt_config *config, struct xt_error *err)
{
	snprintf(config->sockets, sizeof(config->sockets), "/tmp/xentrail-XXXXXX");
	if (!mkdtemp(config->sockets) || (geteuid() == 0 && chmod(config->sockets, 0755)))
		return XT_FAIL_ERRNO(err, "no-socket", "cannot make a folder in /tmp");
	return xt_own_events_add_dir(config) ? XT_FAIL_MEMORY(err) : 0;
}

int xt_standalone_run(const struct xt_standalone_options *options, struct xt_config *config,
		      const struct xt_notes *notes, int *status, struct xt_error *err)
{
	struct standalone run = { options, notes, .spool = -1 };
	struct xt_child_process child;
	struct xt_supervisor supervisor;

	if (xt_child_prepare(&child, err))
		return -EIO;
	config->is_for_one_program = true;
	xt_sources_init(&run.sources, config, *notes);

	int result = xt_supervisor_create(&supervisor, false, err) ?: make_sockets_dir(config, err)
		     ?: xt_supervisor_start_cleanup(&supervisor, clean_up, config, err)
		     ?: record(&run, &child, err);
	if (child.status >= 0)
		*status = child.status;
	xt_sources_release(&run.sources);
	xt_close(&run.spool);
	xt_close(&child.signals);
	xt_node_metadata_release(&run.metadata);
	xt_node_dir_release(&run.node_dir);
	xt_recording_writer_release(&run.recording);
	xt_supervisor_finish(&supervisor);
	return result;
}
