#include "formats/recording/node_dir.h"

#include <assert.h>
#include <ctype.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "formats/base/io.h"
#include "formats/base/units.h"
#include "formats/base/words.h"
#include "formats/recording/node_facts.h"

#define DIR_FLAGS (O_RDONLY | O_DIRECTORY | O_CLOEXEC | O_NOFOLLOW)
#define FACTS "node.json"
#define ANCHORS "anchors"

enum {
	METADATA_HEAD_BYTES = 8192, /* more than comes before the classes */
};

struct xt_node_dir_stream {
	uint64_t bytes;
	uint64_t last_serial;
	uint64_t end_time;
	uint64_t discarded;
	uint64_t events_made;
	bool is_dirty;
};

static int fail_to_write(const struct xt_node_dir *node, struct xt_error *err)
{
	return XT_FAIL_ERRNO(err, errno == ENOSPC || errno == EDQUOT ? "disk-full" : "cannot-write",
			     "cannot write to %s/nodes/%s", node->recording->path, node->name);
}

/* A node's name comes from the toolstack, and may have any character. */
static int make_dir(struct xt_node_dir *node, const char *name)
{
	size_t len = 0;

	for (; name[len]; len++) {
		bool is_plain = (isascii(name[len]) && isalnum(name[len])) ||
				(len && strchr(".-", name[len]));

		node->name[len] = (char)(is_plain ? name[len] : '_');
	}
	if (!len)
		node->name[len++] = '_';
	for (unsigned int number = 2; mkdirat(node->recording->nodes, node->name, 0700); number++) {
		if (errno != EEXIST)
			return -1;
		snprintf(node->name + len, sizeof(node->name) - len, "~%u", number);
	}
	return 0;
}

static int open_dirs(struct xt_node_dir *node, bool makes_own)
{
	node->dir = openat(node->recording->nodes, node->name, DIR_FLAGS);
	if (node->dir < 0 || (makes_own && mkdirat(node->dir, "xentrail", 0700)))
		return -1;
	node->own_dir = openat(node->dir, "xentrail", DIR_FLAGS);
	return node->own_dir < 0 ? -1 : 0;
}

static int write_facts(const struct xt_node_dir *node, const struct xt_node_dir_facts *facts,
		       bool is_durable)
{
	json_t *document = json_pack(
		"{s:o,s:o,s:o,s:o,s:o,s:i,s:I,s:s,s:I,s:b,s:o,s:o,s:o,s:b,s:I}", "name",
		xt_json_file_text(facts->name), "domain", xt_json_file_domain(facts->domain),
		"uuid", xt_json_file_text(facts->uuid), "kernel", xt_json_file_text(facts->kernel),
		"agent", xt_json_file_text(facts->agent), "vcpus", (int)facts->vcpus, "clock_khz",
		(json_int_t)facts->clock_khz, "run", facts->run, "max_bytes",
		(json_int_t)facts->max_bytes, "overwrites", facts->overwrites, "started_tsc",
		xt_json_file_tsc(facts->started_tsc), "ended_tsc",
		xt_json_file_tsc(facts->ended_tsc), "ending", xt_json_file_text(facts->ending),
		"is_pulled", facts->is_pulled, "stored", (json_int_t)facts->stored);

	int result = xt_json_file_write(node->own_dir, FACTS, document, is_durable);
	json_decref(document);
	return result;
}

static bool read_facts(const struct xt_node_dir *node, struct xt_node_dir_facts *facts)
{
	json_t *document = xt_json_file_read(node->own_dir, FACTS);
	struct xt_node_facts read;

	xt_node_facts_decode(document, &read);
	*facts = (struct xt_node_dir_facts){
		.domain = read.domain,
		.vcpus = read.vcpus,
		.clock_khz = read.clock_khz,
		.max_bytes = read.max_bytes,
		.overwrites = read.overwrites,
		.started_tsc = read.started_tsc,
		.ended_tsc = read.ended_tsc,
		.is_pulled = read.is_pulled,
		.stored = read.stored,
	};
	snprintf(facts->name, sizeof(facts->name), "%s", read.name ?: "");
	snprintf(facts->uuid, sizeof(facts->uuid), "%s", read.uuid ?: "");
	snprintf(facts->kernel, sizeof(facts->kernel), "%s", read.kernel ?: "");
	snprintf(facts->agent, sizeof(facts->agent), "%s", read.agent ?: "");
	snprintf(facts->run, sizeof(facts->run), "%s", read.run ?: "");
	snprintf(facts->ending, sizeof(facts->ending), "%s", read.ending ?: "");
	json_decref(document);
	return xt_wire_is_run(facts->run) && facts->clock_khz;
}

/* @text has the beginning of the metadata. */
static int write_classes(struct xt_node_dir *node, const struct xt_node_metadata *metadata,
			 struct xt_buffer *text)
{
	xt_buffer_add(text, metadata->ctf_events.data, metadata->ctf_events.len);
	if (xt_file_replace(node->dir, "metadata", text, false))
		return -1;
	xt_node_metadata_describe(metadata, 0, text);

	size_t len = text->len;
	if (xt_file_replace(node->own_dir, "events.xml", text, false))
		return -1;
	node->xml_bytes = len;
	return 0;
}

static int write_metadata(struct xt_node_dir *node, const struct xt_node_dir_facts *facts,
			  const struct xt_node_metadata *metadata)
{
	assert(metadata->anchor_count);

	const struct xt_recording_writer *recording = node->recording;
	const struct xt_anchor *anchor = &metadata->anchors[metadata->anchor_count - 1];
	uint64_t origin_ns = (uint64_t)recording->wall_ns_at_zero +
			     xt_cycles_to_ns(anchor->host_tsc, recording->cpu_khz) -
			     xt_cycles_to_ns(anchor->node_time, facts->clock_khz);
	struct xt_buffer text = { 0 };

	xt_packet_declare_trace(&text, facts->clock_khz, (int64_t)origin_ns);
	if (write_classes(node, metadata, &text))
		return -1;
	for (size_t i = 0; i < metadata->anchor_count; i++)
		xt_anchor_format(&text, &metadata->anchors[i]);
	return xt_file_replace(node->own_dir, ANCHORS, &text, false);
}

int xt_node_dir_create(struct xt_node_dir *node, struct xt_recording_writer *recording,
		       const struct xt_node_dir_facts *facts,
		       const struct xt_node_metadata *metadata, struct xt_error *err)
{
	*node = (struct xt_node_dir){ recording, .dir = -1, .own_dir = -1, .latest_file = -1 };
	if (make_dir(node, facts->name) || open_dirs(node, true) ||
	    write_metadata(node, facts, metadata) || write_facts(node, facts, false))
		return fail_to_write(node, err);
	return 0;
}

/* A pull that was resumed knows the classes, but not how the clock was declared. */
int xt_node_dir_update_node_metadata(struct xt_node_dir *node,
				     const struct xt_node_metadata *metadata, struct xt_error *err)
{
	char head[METADATA_HEAD_BYTES] = "";
	struct xt_buffer text = { 0 };

	if (strlen(XT_CLASS_XML_BEGIN XT_CLASS_XML_END) + metadata->xml_events.len <=
	    node->xml_bytes)
		return 0;

	int fd = openat(node->dir, "metadata", O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	bool is_read = fd >= 0 && read(fd, head, sizeof(head) - 1) > 0;
	xt_close(&fd);
	if (!is_read)
		return fail_to_write(node, err);

	const char *classes = strstr(head, XT_CLASS_CTF_BEGIN);
	xt_buffer_add(&text, head, classes ? (size_t)(classes - head) : strlen(head));
	node->is_dirty = true;
	return write_classes(node, metadata, &text) ? fail_to_write(node, err) : 0;
}

static struct xt_node_dir_stream *find_stream(struct xt_node_dir *node, uint32_t number)
{
	while (node->stream_count <= number) {
		if (!XT_APPEND(node->streams, node->stream_count, (struct xt_node_dir_stream){ 0 }))
			return NULL;
	}
	return &node->streams[number];
}

static int open_stream(const struct xt_node_dir *node, uint32_t number, int flags)
{
	char name[32];

	snprintf(name, sizeof(name), XT_STREAM_PREFIX "%u", number);
	return openat(node->dir, name, O_RDWR | O_CLOEXEC | O_NOFOLLOW | flags, 0600);
}

static void count_packet(struct xt_node_dir *node, struct xt_node_dir_stream *stream,
			 const struct xt_packet *head)
{
	*stream = (struct xt_node_dir_stream){ stream->bytes + head->bytes,
					       head->serial,
					       head->end_time,
					       head->discarded,
					       head->events_before + head->event_count,
					       true };
	node->bytes += head->bytes;
	node->events += head->event_count;
	node->is_dirty = true;
}

/* Home may have been killed in the middle of a packet. */
static int recall_stream(struct xt_node_dir *node, uint32_t number)
{
	struct xt_node_dir_stream *stream = find_stream(node, number);
	int fd = open_stream(node, number, 0);
	struct xt_packet head;
	struct xt_error torn;
	struct stat file;
	int result = -1;

	if (stream && fd >= 0 && fstat(fd, &file) == 0) {
		while (xt_packet_read_head(fd, stream->bytes, &head, &torn) == 0 &&
		       stream->bytes + head.bytes <= (uint64_t)file.st_size)
			count_packet(node, stream, &head);
		result = ftruncate(fd, (off_t)stream->bytes);
	}
	xt_close(&fd);
	return result;
}

static int recall_streams(struct xt_node_dir *node)
{
	struct xt_words names;
	int result = xt_words_list_dir(&names, node->dir, ".", XT_STREAM_PREFIX);
	uint32_t number = 0;

	for (size_t i = 0; result == 0 && i < names.count; i++) {
		if (xt_packet_parse_stream_name(names.list[i], &number) &&
		    number < XT_PACKET_MAX_STREAMS)
			result = recall_stream(node, number);
	}
	xt_words_release(&names);
	return result;
}

int xt_node_dir_reopen(struct xt_node_dir *node, struct xt_recording_writer *recording,
		       const char *name, struct xt_node_dir_facts *facts, struct xt_error *err)
{
	*node = (struct xt_node_dir){ recording, .dir = -1, .own_dir = -1, .latest_file = -1 };
	snprintf(node->name, sizeof(node->name), "%.*s", (int)sizeof(node->name) - 1, name);
	if (open_dirs(node, false) || !read_facts(node, facts))
		return XT_FAIL(err, EINVAL, "damaged", "%s/nodes/%s has no valid xentrail/" FACTS,
			       recording->path, name);
	node->next_serial = facts->stored;

	struct stat xml;
	node->xml_bytes = fstatat(node->own_dir, "events.xml", &xml, 0) ? 0 : xml.st_size;
	return !facts->is_pulled && recall_streams(node) ? fail_to_write(node, err) : 0;
}

bool xt_node_dir_read_anchor(const struct xt_node_dir *node, struct xt_anchor *anchor)
{
	int fd = openat(node->own_dir, ANCHORS, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	FILE *file = fd < 0 ? NULL : fdopen(fd, "r");
	struct xt_anchor next;
	char line[128];
	bool has_any = false;

	if (!file) {
		xt_close(&fd);
		return false;
	}
	while (fgets(line, sizeof(line), file) && xt_anchor_parse(line, &next)) {
		*anchor = next;
		has_any = true;
	}
	fclose(file);
	return has_any;
}

int xt_node_dir_add_anchor(struct xt_node_dir *node, const struct xt_anchor *anchor,
			   struct xt_error *err)
{
	int fd = openat(node->own_dir, ANCHORS, O_WRONLY | O_APPEND | O_CLOEXEC | O_NOFOLLOW);
	struct xt_buffer line = { 0 };

	xt_anchor_format(&line, anchor);

	int result = fd < 0 || xt_write_all(fd, line.data, line.len) ? fail_to_write(node, err) : 0;
	xt_close(&fd);
	xt_buffer_release(&line);
	return result;
}

static int append(struct xt_node_dir *node, const struct xt_packet *head, struct xt_span packet,
		  struct xt_error *err)
{
	uint64_t offset = node->streams[head->stream].bytes;

	if (!xt_recording_writer_claim_space(node->recording, packet.len))
		return XT_FAIL(err, ENOSPC, "disk-full",
			       "the disk of %s is full, but for the %s that -r leaves free",
			       node->recording->path,
			       xt_format_size(node->recording->reserve_bytes).text);

	if (node->latest_stream != head->stream)
		xt_close(&node->latest_file);
	if (node->latest_file < 0)
		node->latest_file = open_stream(node, head->stream, O_CREAT);
	node->latest_stream = head->stream;

	int fd = node->latest_file;
	int result = fd < 0 || xt_pwrite_all(fd, packet.data, packet.len, offset)
			     ? fail_to_write(node, err)
			     : 0;
	if (result && fd >= 0 && ftruncate(fd, (off_t)offset))
		xt_error_prefix(err, "its last packet is torn");
	return result;
}

int xt_node_dir_add_packet(struct xt_node_dir *node, const struct xt_packet *head,
			   struct xt_span packet, struct xt_error *err)
{
	struct xt_node_dir_stream *stream = find_stream(node, head->stream);
	if (!stream)
		return XT_FAIL_MEMORY(err);

	bool is_known = stream->bytes && head->serial <= stream->last_serial;
	if (head->serial >= INT64_MAX || (!is_known && (head->begin_time < stream->end_time ||
							head->discarded < stream->discarded ||
							head->events_before < stream->events_made)))
		return XT_FAIL(err, EBADMSG, "bad-packet",
			       "a packet's time or counts go back from those of the one before");

	int result = is_known ? 1 : append(node, head, packet, err);
	if (result == 0)
		count_packet(node, stream, head);
	if (result >= 0)
		node->next_serial = xt_max(node->next_serial, head->serial + 1);
	return result;
}

static int sync_file(int fd)
{
	int result = fd < 0 ? -1 : fsync(fd);

	xt_close(&fd);
	return result;
}

/* Sync the files without which packets cannot be read. */
static int sync_metadata(const struct xt_node_dir *node)
{
	return sync_file(openat(node->dir, "metadata", O_RDONLY | O_CLOEXEC)) ||
	       sync_file(openat(node->own_dir, "events.xml", O_RDONLY | O_CLOEXEC)) ||
	       sync_file(openat(node->own_dir, ANCHORS, O_RDONLY | O_CLOEXEC)) ||
	       fsync(node->dir) || fsync(node->recording->nodes);
}

int xt_node_dir_commit(struct xt_node_dir *node, struct xt_node_dir_facts *facts,
		       const struct xt_node_metadata *metadata, struct xt_error *err)
{
	if (xt_node_dir_update_node_metadata(node, metadata, err))
		return -EIO;
	for (uint32_t i = 0; i < node->stream_count; i++) {
		if (node->streams[i].is_dirty && sync_file(open_stream(node, i, 0)))
			return fail_to_write(node, err);
		node->streams[i].is_dirty = false;
	}
	if (node->is_dirty && sync_metadata(node))
		return fail_to_write(node, err);
	node->is_dirty = false;
	facts->stored = node->next_serial;
	return write_facts(node, facts, true) ? fail_to_write(node, err) : 0;
}

uint64_t xt_node_dir_count_discarded(const struct xt_node_dir *node)
{
	uint64_t sum = 0;

	for (size_t i = 0; i < node->stream_count; i++)
		sum += node->streams[i].discarded;
	return sum;
}

uint64_t xt_node_dir_count_missing(const struct xt_node_dir *node)
{
	uint64_t made = 0;

	for (size_t i = 0; i < node->stream_count; i++)
		made += node->streams[i].events_made;
	return made - xt_min(made, node->events);
}

void xt_node_dir_discard(struct xt_node_dir *node)
{
	static const char *const names[] = { "xentrail/" FACTS, "xentrail/" ANCHORS,
					     "xentrail/events.xml", "metadata" };

	if (!node->recording || node->bytes)
		return;
	for (size_t i = 0; i < XT_COUNT(names); i++)
		unlinkat(node->dir, names[i], 0);
	unlinkat(node->dir, "xentrail", AT_REMOVEDIR);
	unlinkat(node->recording->nodes, node->name, AT_REMOVEDIR);
}

void xt_node_dir_release(struct xt_node_dir *node)
{
	if (!node->recording)
		return;
	xt_close(&node->latest_file);
	xt_close(&node->own_dir);
	xt_close(&node->dir);
	free(node->streams);
	*node = (struct xt_node_dir){ 0 };
}
