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
	struct xt_node_metadata node_metadata;
	int spool; /* a folder, if it overwrites */
	bool has_failed;
	struct xt_error failure; /* the first, in writing */
};

static int update_node_metadata(struct standalone *standalone, struct xt_error *err)
{
	const struct xt_classes *classes = &standalone->sources.classes;

	for (size_t id = standalone->node_metadata.class_count; id < classes->count; id++) {
		if (xt_node_metadata_add_class(&standalone->node_metadata,
					       classes->list[id].class.name,
					       classes->list[id].fields, err))
			return -ENOMEM;
	}
	return xt_node_dir_update_node_metadata(&standalone->node_dir, &standalone->node_metadata,
						err);
}

static int store_packet(void *context, const struct xt_packet *packet, const uint8_t *data,
			bool is_urgent)
{
	struct standalone *standalone = context;
	struct xt_error err;

	standalone->recording.reserve_bytes = is_urgent ? 0 : RESERVE_BYTES;

	int result =
		update_node_metadata(standalone, &err)
			?: xt_node_dir_add_packet(&standalone->node_dir, packet,
						  (struct xt_span){ data, packet->bytes }, &err);
	if (result && !standalone->has_failed)
		standalone->failure = err;
	standalone->has_failed |= result != 0;
	return result;
}

static int begin_node_dir(struct standalone *standalone, struct xt_error *err)
{
	struct xt_node_dir_facts *facts = &standalone->facts;
	uint64_t now = xt_node_time();
	struct utsname system = { 0 };

	uname(&system);
	*facts = (struct xt_node_dir_facts){
		.domain = XT_DOMAIN_UNKNOWN,
		.agent = XT_VERSION,
		.vcpus = standalone->sources.env.cpu_count,
		.clock_khz = standalone->sources.clock.khz,
		.max_bytes = standalone->options->limit.max_bytes,
		.overwrites = standalone->options->limit.overwrites,
		.started_tsc = now,
	};
	snprintf(facts->name, sizeof(facts->name), "%s",
		 *system.nodename ? system.nodename : "node");
	snprintf(facts->kernel, sizeof(facts->kernel), "%s", system.release);
	snprintf(facts->run, sizeof(facts->run), "%016jx", (uintmax_t)now);
	if (!xt_array_grow(&standalone->node_metadata.anchors, 0, sizeof(struct xt_anchor)))
		return XT_FAIL_MEMORY(err);
	standalone->node_metadata.anchors[standalone->node_metadata.anchor_count++] =
		(struct xt_anchor){ now, now, 0, XT_ANCHOR_SAME_COUNTER };
	return xt_recording_writer_save(&standalone->recording, false, err)
		       ?: xt_node_dir_create(&standalone->node_dir, &standalone->recording, facts,
					     &standalone->node_metadata, err);
}

static int begin_packing(struct standalone *standalone, struct xt_error *err)
{
	struct xt_packet_writer *writer = &standalone->sources.writer;
	const struct xt_limit *limit = &standalone->options->limit;

	if (limit->overwrites) {
		mkdirat(standalone->recording.dir, SPOOL_NAME, 0700);
		standalone->spool = openat(standalone->recording.dir, SPOOL_NAME,
					   O_RDONLY | O_DIRECTORY | O_CLOEXEC | O_NOFOLLOW);
		if (standalone->spool < 0)
			return XT_FAIL_ERRNO(err, "cannot-write", "cannot write in %.500s",
					     standalone->recording.path);
	}
	if (xt_packet_writer_init(writer, limit, standalone->sources.env.cpu_count,
				  standalone->spool))
		return XT_FAIL_MEMORY(err);
	writer->spool.sink = limit->overwrites ? NULL : store_packet;
	writer->spool.context = standalone;
	return 0;
}

static int prepare(struct standalone *standalone, struct xt_error *err)
{
	const struct xt_standalone_options *options = standalone->options;
	const struct xt_recording_writer_origin origin = { XT_DOMAIN_UNKNOWN,
							   standalone->sources.clock.khz,
							   xt_node_time() };

	if (xt_recording_writer_create(&standalone->recording, options->output, &origin, err))
		return -EIO;
	for (size_t i = 0; i < options->probes.count; i++) {
		xt_recording_writer_add_probe(&standalone->recording, options->probes.list[i]);
		if (xt_sources_add_probe(&standalone->sources, options->probes.list[i], err)) {
			xt_error_prefix(err, "%.200s", options->probes.list[i]);
			return -EINVAL;
		}
	}
	return begin_node_dir(standalone, err) ?: begin_packing(standalone, err) ?: xt_sources_start(&standalone->sources, err);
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

static int empty_spool(struct standalone *standalone, struct xt_error *err)
{
	struct xt_spool *spool = &standalone->sources.writer.spool;
	struct xt_spool_cursor cursor = XT_CURSOR_AT(0);
	uint8_t *data = malloc(XT_PACKET_MAX_BYTES);
	struct xt_packet packet;
	int result = data ? 0 : XT_FAIL_MEMORY(err);

	while (!result && !(result = xt_spool_peek(spool, &cursor, &packet, err))) {
		result = xt_spool_take(&cursor, &packet, data, err);
		/* The disk need not hold it all twice. */
		xt_packet_writer_forget(&standalone->sources.writer, cursor.serial);
		if (!result)
			store_packet(standalone, &packet, data, !packet.event_count);
	}
	xt_close(&cursor.fd);
	free(data);
	return result == -ENOENT ? 0 : result;
}

static void summarise(const struct standalone *standalone)
{
	const struct xt_node_dir *node_dir = &standalone->node_dir;
	uint64_t lost = xt_node_dir_count_discarded(node_dir);

	xt_note(standalone->notes, "recorded", "%s event%s (%s) in %.500s; %s discarded%s%s%s",
		xt_format_count(node_dir->events).text, node_dir->events == 1 ? "" : "s",
		xt_format_size(node_dir->bytes).text, standalone->recording.path,
		xt_format_count(lost).text, standalone->facts.overwrites ? ", " : "",
		standalone->facts.overwrites
			? xt_format_count(xt_node_dir_count_missing(node_dir)).text
			: "",
		standalone->facts.overwrites ? " overwritten" : "");
	if (standalone->sources.writer.is_full)
		xt_note(standalone->notes, "max-data",
			"it reached its limit of %s; raise --max-data",
			xt_format_size(standalone->facts.max_bytes).text);
}

static int finish(struct standalone *standalone, struct xt_error *err)
{
	struct xt_packet_writer *writer = &standalone->sources.writer;

	xt_sources_stop(&standalone->sources);
	standalone->facts.ended_tsc = xt_node_time();
	xt_packet_writer_flush(writer, standalone->facts.ended_tsc);
	xt_packet_writer_notify_counts(writer, standalone->facts.ended_tsc, true);
	snprintf(standalone->facts.ending, sizeof(standalone->facts.ending), "stopped");
	standalone->facts.is_pulled = true;
	if (empty_spool(standalone, err) || update_node_metadata(standalone, err) ||
	    xt_node_dir_commit(&standalone->node_dir, &standalone->facts,
			       &standalone->node_metadata, err) ||
	    xt_recording_writer_save(&standalone->recording, true, err))
		return -EIO;
	summarise(standalone);
	if (!standalone->has_failed)
		return 0;
	*err = standalone->failure;
	xt_error_prefix(err, "some events are counted as lost");
	return -EIO;
}

static int record(struct standalone *standalone, struct xt_child_process *child,
		  struct xt_error *err)
{
	int result = prepare(standalone, err)
			     ?: xt_child_start(child, standalone->options->command, err);

	if (result == 0) {
		follow(&standalone->sources, child);
		result = finish(standalone, err);
	} else {
		xt_node_dir_discard(&standalone->node_dir);
	}
	if (standalone->spool >= 0)
		unlinkat(standalone->recording.dir, SPOOL_NAME, AT_REMOVEDIR);
	if (!child->pid)
		xt_recording_writer_discard(&standalone->recording);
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
	struct standalone standalone = { options, notes, .spool = -1 };
	struct xt_child_process child;
	struct xt_supervisor supervisor;

	if (xt_child_prepare(&child, err))
		return -EIO;
	config->is_for_one_program = true;
	xt_sources_init(&standalone.sources, config, *notes);

	int result = xt_supervisor_create(&supervisor, false, err) ?: make_sockets_dir(config, err)
		     ?: xt_supervisor_start_warden(&supervisor, clean_up, config, err)
		     ?: record(&standalone, &child, err);
	if (child.status >= 0)
		*status = child.status;
	xt_sources_release(&standalone.sources);
	xt_close(&standalone.spool);
	xt_close(&child.signals);
	xt_node_metadata_release(&standalone.node_metadata);
	xt_node_dir_release(&standalone.node_dir);
	xt_recording_writer_release(&standalone.recording);
	xt_supervisor_dissolve(&supervisor);
	return result;
}
