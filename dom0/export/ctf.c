/*
 * A trace in the Common Trace Format, 1.8: a file for each CPU, and the metadata
 *
 * A layout is declared when an event first has it, so the metadata is written last. That also
 * keeps a folder that was never finished from being read.
 */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "dom0/export/export.h"
#include "dom0/export/intern.h"
#include "dom0/export/writer.h"
#include "formats/base/io.h"
#include "formats/ctf/fields.h"
#include "formats/ctf/frame.h"

/* The streams share so much memory, as far as their packets stay within these bounds. */
#define ALL_PACKETS_BYTES (8 * XT_MIB)
#define MIN_PACKET_BYTES (2 * XT_KIB)
#define MAX_PACKET_BYTES (240 * XT_KIB)
/* Xen's streams are numbered by host and CPU, and those of nodes from here. */
#define NODE_STREAMS ((uint32_t)XT_MAX_HOSTS << 16)

struct stream {
	struct xt_ctf_packet packet; /* that is being filled */
	struct xt_buffer events;
	uint64_t gap_since_time;
};

struct exporter {
	struct xt_cursor *cursor;
	const struct xt_trace *trace;
	struct xt_event_decoder decoder;
	int dir_fd;
	struct xt_writer metadata; /* a stream's failure is kept here too */
	struct xt_intern classes;
	struct xt_intern stream_numbers;
	struct stream *streams; /* by those, less 1 */
	size_t packet_bytes;
	struct xt_buffer scratch;
};

static int open_file(const struct exporter *exporter, const char *name)
{
	return openat(exporter->dir_fd, name, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
}

/* There may be more streams than a process can keep open. Returns 0 or an errno. */
static int append_packet(struct exporter *exporter, const struct stream *stream)
{
	struct xt_buffer *head = &exporter->scratch;
	char name[32];

	head->len = 0;
	xt_ctf_add_packet_head(head, &stream->packet, stream->events.len);
	if (head->failed || stream->events.failed)
		return ENOMEM;

	if (stream->packet.node)
		snprintf(name, sizeof(name), "node%u-vcpu%u", stream->packet.node,
			 stream->packet.cpu);
	else
		snprintf(name, sizeof(name), "host%u-cpu%u", stream->packet.host,
			 stream->packet.cpu);

	int fd = open_file(exporter, name);
	if (fd < 0)
		return errno;
	if (xt_write_all(fd, head->data, head->len) ||
	    xt_write_all(fd, stream->events.data, stream->events.len)) {
		xt_close(&fd);
		return errno;
	}
	return close(fd) ? errno : 0;
}

static void end_packet(struct exporter *exporter, struct stream *stream, uint64_t time)
{
	struct xt_ctf_packet *packet = &stream->packet;

	packet->end_time = xt_max(packet->end_time, time);
	int failure = exporter->metadata.has_failed ? 0 : append_packet(exporter, stream);
	if (failure)
		xt_writer_fail(&exporter->metadata, failure);
	packet->begin_time = packet->end_time;
	packet->sequence_number++;
	stream->events.len = 0;
}

/* The result, which is NULL for want of memory, is valid until the next call. */
static struct stream *find_stream(struct exporter *exporter, const struct xt_event *event)
{
	struct xt_intern *numbers = &exporter->stream_numbers;
	uint16_t unit = event->node ? event->running.vcpu : event->cpu;
	uint64_t key = (uint64_t)event->node << 32 | (uint64_t)event->host << 16 | unit;
	uint64_t time = xt_max(event->time, exporter->cursor->range.from_time);
	uint32_t number = xt_intern_find(numbers, NULL, key);

	if (number)
		return &exporter->streams[number - 1];

	struct stream *stream =
		xt_array_grow(&exporter->streams, numbers->map.count, sizeof(*stream));
	if (!stream || !xt_intern_add(numbers, NULL, key)) {
		xt_writer_fail(&exporter->metadata, ENOMEM);
		return NULL;
	}
	stream->packet = (struct xt_ctf_packet){
		event->host,
		unit,
		time,
		time,
		.stream = event->node ? NODE_STREAMS + numbers->map.count : key,
		.has_node = exporter->trace->run_count,
		.node = event->node,
	};
	return stream;
}

/*
 * A reader puts a loss between the ends of two packets, so one ends where the gap begins, and an
 * empty one where it ends. A gap of unknown size can only be told as a missing packet.
 */
static void follow_gap(struct exporter *exporter, const struct xt_event *event)
{
	struct stream *stream =
		event->node && event->is_made_up ? NULL : find_stream(exporter, event);
	struct xt_loss loss;

	if (!stream || !xt_event_get_loss(event, &loss))
		return;
	if (event->kind == XT_EVENT_BEGINS_GAP) {
		stream->gap_since_time = event->time;
		return;
	}
	/* A made-up gap that has a count only gives notice of a record that is still to come. */
	if (event->time < exporter->cursor->range.from_time || (event->is_made_up && loss.count))
		return;

	end_packet(exporter, stream, stream->gap_since_time);
	stream->packet.events_discarded += loss.count;
	stream->packet.sequence_number += !loss.count;
	stream->packet.begin_time = event->time;
	end_packet(exporter, stream, event->time);
}

/* Encode @values into the scratch buffer, and return the structure that they came from. */
static const struct xt_member *encode(struct exporter *exporter, const struct xt_event *event,
				      const struct xt_event_type_ref *type_ref,
				      const struct xt_values *values)
{
	const struct xt_member *raw =
		xt_raw_structure(exporter->trace->hosts[event->host].platform.word_bytes);

	for (uint64_t left = type_ref->candidates;; left &= left - 1) {
		const struct xt_member *structure =
			left ? &type_ref->type->layouts[__builtin_ctzll(left)].payload : raw;

		exporter->scratch.len = 0;
		if (xt_ctf_encode_fields(&exporter->scratch, structure, values))
			return structure;
		if (!left)
			return NULL;
	}
}

static uint32_t find_class(struct exporter *exporter, const struct xt_event_type *type,
			   const struct xt_member *structure)
{
	uint32_t class = xt_intern_find(&exporter->classes, structure, (uintptr_t)type);
	if (class)
		return class;

	class = xt_intern_add(&exporter->classes, structure, (uintptr_t)type);
	if (!class)
		xt_writer_fail(&exporter->metadata, ENOMEM);
	xt_ctf_declare_event(&exporter->metadata.pending, class, type ? type->name : "undescribed",
			     structure);
	return class;
}

static void add_event(struct exporter *exporter, const struct xt_event *event)
{
	const struct xt_event_type_ref *type_ref = xt_event_decoder_find(&exporter->decoder, event);
	const struct xt_values *values =
		xt_event_decoder_decode(&exporter->decoder, event, type_ref);
	const struct xt_member *structure =
		values ? encode(exporter, event, type_ref, values) : NULL;
	struct stream *stream = find_stream(exporter, event);

	if (!stream || !structure || exporter->scratch.failed) {
		xt_writer_fail(&exporter->metadata, values && !structure ? EBADMSG : ENOMEM);
		return;
	}

	bool is_known = xt_is_somebody(event->running);
	const struct xt_known_domain *domain = xt_domains_find(
		&exporter->trace->hosts[event->host].domains, event->running.domain, event->tsc);
	const struct xt_ctf_event head = {
		.class = find_class(exporter, type_ref->type, structure),
		.time = event->time,
		.xen_id = type_ref->id,
		.domain = is_known ? event->running.domain : -1,
		.vcpu = is_known && event->running.vcpu != XT_NO_VCPU ? event->running.vcpu : -1,
		.domain_name = is_known && domain ? domain->name : NULL,
	};

	xt_ctf_add_event_head(&stream->events, &head);
	xt_buffer_add(&stream->events, exporter->scratch.data, exporter->scratch.len);
	stream->packet.end_time = event->time;
	if (stream->events.len >= exporter->packet_bytes)
		end_packet(exporter, stream, event->time);
}

static void take_event(void *context, const struct xt_event *event)
{
	struct exporter *exporter = context;

	if (event->kind == XT_EVENT_BEGINS_GAP || event->kind == XT_EVENT_ENDS_GAP)
		follow_gap(exporter, event);
	if (xt_cursor_has_event(exporter->cursor, event))
		add_event(exporter, event);
}

static void begin(struct exporter *exporter)
{
	const struct xt_trace *trace = exporter->trace;
	const char *host_names[XT_MAX_HOSTS];
	const char **node_names = calloc(trace->run_count + 1, sizeof(*node_names));
	size_t stream_count = 1;

	if (!node_names) {
		xt_writer_fail(&exporter->metadata, ENOMEM);
		return;
	}
	for (size_t i = 0; i < trace->run_count; i++) {
		node_names[i] = trace->runs[i]->name;
		stream_count += trace->runs[i]->stream_count;
	}
	for (size_t i = 0; i < trace->host_count; i++) {
		host_names[i] = trace->hosts[i].node ?: trace->hosts[i].name;
		stream_count += xt_cpuset_count(&trace->hosts[i].all_cpus);
	}
	exporter->packet_bytes = xt_max(xt_min(ALL_PACKETS_BYTES / stream_count, MAX_PACKET_BYTES),
					MIN_PACKET_BYTES);
	xt_ctf_declare_trace(&exporter->metadata.pending,
			     &(struct xt_ctf_trace){ trace->cpu_khz, xt_trace_find_origin_ns(trace),
						     host_names, trace->host_count, node_names,
						     trace->run_count,
						     xt_ending_name(trace->ending) });
	free(node_names);
}

static int run(struct exporter *exporter, struct xt_error *err)
{
	struct xt_writer *metadata = &exporter->metadata;
	struct xt_decode_stats stats = { 0 };

	if (xt_event_decoder_init(&exporter->decoder, exporter->trace, exporter->cursor->schemas))
		return XT_FAIL_MEMORY(err);
	begin(exporter);

	int result = xt_trace_replay(
		exporter->trace, exporter->cursor->range,
		&(struct xt_listener){ take_event, exporter, &metadata->has_failed }, err);
	if (result || exporter->cursor->oom)
		return result ?: XT_FAIL_MEMORY(err);
	for (size_t i = 0; i < exporter->stream_numbers.map.count; i++) {
		if (exporter->streams[i].events.len)
			end_packet(exporter, &exporter->streams[i], 0);
	}
	if (metadata->has_failed)
		return 0;

	metadata->fd = open_file(exporter, "metadata");
	if (metadata->fd < 0)
		xt_writer_fail(metadata, errno);
	xt_event_decoder_add_decode_stats(&exporter->decoder, &stats);
	xt_cursor_explain(exporter->cursor, &stats);
	return 0;
}

int xt_export_ctf(struct xt_cursor *cursor, int dir_fd, struct xt_error *err)
{
	struct exporter exporter = {
		.cursor = cursor,
		.trace = cursor->trace,
		.dir_fd = dir_fd,
		.metadata.fd = -1,
	};

	int result = xt_writer_finish(&exporter.metadata, run(&exporter, err), err);
	if (exporter.metadata.fd >= 0 && close(exporter.metadata.fd) && result == 0)
		result = XT_FAIL_ERRNO(err, "write-failed", "cannot write the export");
	for (size_t i = 0; i < exporter.stream_numbers.map.count; i++)
		xt_buffer_release(&exporter.streams[i].events);
	free(exporter.streams);
	xt_buffer_release(&exporter.scratch);
	xt_intern_release(&exporter.stream_numbers);
	xt_intern_release(&exporter.classes);
	xt_event_decoder_release(&exporter.decoder);
	return result;
}
