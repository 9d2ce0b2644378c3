#include "formats/recording/depot.h"

#include <ctype.h>
#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "formats/base/io.h"
#include "formats/base/units.h"

#define FOLDER_FLAGS (O_RDONLY | O_DIRECTORY | O_CLOEXEC | O_NOFOLLOW)
#define FACTS "node.json"
#define ANCHORS "anchors"

enum {
	METADATA_HEAD_BYTES = 8192, /* more than comes before the classes */
};

struct xt_depot_stream {
	uint64_t bytes;
	uint64_t last_serial;
	uint64_t end_time;
	uint64_t discarded;
	uint64_t events_made;
	bool is_dirty;
};

static int fail_to_write(const struct xt_depot *depot, struct xt_error *err)
{
	return XT_FAIL_ERRNO(err, errno == ENOSPC || errno == EDQUOT ? "disk-full" : "cannot-write",
			     "cannot write to %s/nodes/%s", depot->recording->path, depot->name);
}

/* A name is the toolstack's, but may hold anything. */
static int make_folder(struct xt_depot *depot, const char *node)
{
	size_t len = 0;

	for (; node[len]; len++) {
		bool is_plain = (isascii(node[len]) && isalnum(node[len])) ||
				(len && strchr(".-", node[len]));

		depot->name[len] = (char)(is_plain ? node[len] : '_');
	}
	if (!len)
		depot->name[len++] = '_';
	for (unsigned int number = 2; mkdirat(depot->recording->nodes, depot->name, 0700);
	     number++) {
		if (errno != EEXIST)
			return -1;
		snprintf(depot->name + len, sizeof(depot->name) - len, "~%u", number);
	}
	return 0;
}

static int open_folders(struct xt_depot *depot, bool makes_own)
{
	depot->folder = openat(depot->recording->nodes, depot->name, FOLDER_FLAGS);
	if (depot->folder < 0 || (makes_own && mkdirat(depot->folder, "xentrail", 0700)))
		return -1;
	depot->own_folder = openat(depot->folder, "xentrail", FOLDER_FLAGS);
	return depot->own_folder < 0 ? -1 : 0;
}

static int write_facts(const struct xt_depot *depot, const struct xt_depot_facts *facts,
		       bool must_last)
{
	json_t *document = json_pack(
		"{s:o,s:o,s:o,s:o,s:o,s:i,s:I,s:s,s:I,s:b,s:o,s:o,s:o,s:b,s:I}", "name",
		xt_document_text(facts->name), "domain", xt_document_domain(facts->domain), "uuid",
		xt_document_text(facts->uuid), "kernel", xt_document_text(facts->kernel), "agent",
		xt_document_text(facts->agent), "vcpus", (int)facts->vcpus, "clock_khz",
		(json_int_t)facts->clock_khz, "run", facts->run, "max_bytes",
		(json_int_t)facts->max_bytes, "overwrites", facts->overwrites, "started_tsc",
		xt_document_tsc(facts->started_tsc), "ended_tsc", xt_document_tsc(facts->ended_tsc),
		"ending", xt_document_text(facts->ending), "is_pulled", facts->is_pulled, "stored",
		(json_int_t)facts->stored);

	int result = xt_document_write(depot->own_folder, FACTS, document, must_last);
	json_decref(document);
	return result;
}

static bool read_facts(const struct xt_depot *depot, struct xt_depot_facts *facts)
{
	json_t *document = xt_document_read(depot->own_folder, FACTS);

	*facts = (struct xt_depot_facts){
		.domain = xt_document_get_number(document, "domain"),
		.vcpus = xt_document_get_number(document, "vcpus"),
		.clock_khz = xt_document_get_number(document, "clock_khz"),
		.max_bytes = xt_document_get_number(document, "max_bytes"),
		.overwrites = json_is_true(json_object_get(document, "overwrites")),
		.started_tsc = xt_document_get_tsc(document, "started_tsc"),
		.ended_tsc = xt_document_get_tsc(document, "ended_tsc"),
		.is_pulled = json_is_true(json_object_get(document, "is_pulled")),
		.stored = xt_document_get_number(document, "stored"),
	};
	xt_document_get_text(document, "name", facts->name, sizeof(facts->name));
	xt_document_get_text(document, "uuid", facts->uuid, sizeof(facts->uuid));
	xt_document_get_text(document, "kernel", facts->kernel, sizeof(facts->kernel));
	xt_document_get_text(document, "agent", facts->agent, sizeof(facts->agent));
	xt_document_get_text(document, "run", facts->run, sizeof(facts->run));
	xt_document_get_text(document, "ending", facts->ending, sizeof(facts->ending));
	json_decref(document);
	return xt_wire_is_run(facts->run) && facts->clock_khz;
}

/* It empties @text. */
static int write_paper(int folder, const char *name, struct xt_buffer *text)
{
	errno = ENOMEM;

	int result =
		text->failed ? -1 : xt_file_replace(folder, name, xt_buffer_borrow(text), false);
	xt_buffer_release(text);
	return result;
}

/* @text has the beginning of the metadata. */
static int write_classes(struct xt_depot *depot, const struct xt_papers *papers,
			 struct xt_buffer *text)
{
	xt_buffer_add(text, papers->ctf_events.data, papers->ctf_events.len);
	if (write_paper(depot->folder, "metadata", text))
		return -1;
	xt_papers_describe(papers, 0, text);

	size_t len = text->len;
	if (write_paper(depot->own_folder, "events.xml", text))
		return -1;
	depot->xml_bytes = len;
	return 0;
}

static int write_papers(struct xt_depot *depot, const struct xt_depot_facts *facts,
			const struct xt_papers *papers)
{
	const struct xt_archive *recording = depot->recording;
	const struct xt_anchor *anchor = &papers->anchors[papers->anchor_count - 1];
	uint64_t origin_ns = (uint64_t)recording->wall_ns_at_zero +
			     xt_cycles_to_ns(anchor->host_tsc, recording->cpu_khz) -
			     xt_cycles_to_ns(anchor->node_time, facts->clock_khz);
	struct xt_buffer text = { 0 };

	xt_packet_declare_trace(&text, facts->clock_khz, (int64_t)origin_ns);
	if (write_classes(depot, papers, &text))
		return -1;
	for (size_t i = 0; i < papers->anchor_count; i++)
		xt_anchor_spell(&text, &papers->anchors[i]);
	return write_paper(depot->own_folder, ANCHORS, &text);
}

int xt_depot_create(struct xt_depot *depot, struct xt_archive *recording,
		    const struct xt_depot_facts *facts, const struct xt_papers *papers,
		    struct xt_error *err)
{
	*depot = (struct xt_depot){ recording, .folder = -1, .own_folder = -1, .latest_file = -1 };
	if (make_folder(depot, facts->name) || open_folders(depot, true) ||
	    write_papers(depot, facts, papers) || write_facts(depot, facts, false))
		return fail_to_write(depot, err);
	return 0;
}

/* A pull that was resumed knows the classes, but not how the clock was declared. */
int xt_depot_update_papers(struct xt_depot *depot, const struct xt_papers *papers,
			   struct xt_error *err)
{
	char head[METADATA_HEAD_BYTES] = "";
	struct xt_buffer text = { 0 };

	if (strlen(XT_CLASS_XML_BEGIN XT_CLASS_XML_END) + papers->xml_events.len <=
	    depot->xml_bytes)
		return 0;

	int fd = openat(depot->folder, "metadata", O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	bool is_read = fd >= 0 && read(fd, head, sizeof(head) - 1) > 0;
	xt_close(&fd);
	if (!is_read)
		return fail_to_write(depot, err);

	const char *classes = strstr(head, XT_CLASS_CTF_BEGIN);
	xt_buffer_add(&text, head, classes ? (size_t)(classes - head) : strlen(head));
	depot->is_dirty = true;
	return write_classes(depot, papers, &text) ? fail_to_write(depot, err) : 0;
}

static struct xt_depot_stream *find_stream(struct xt_depot *depot, uint32_t number)
{
	for (; depot->stream_count <= number; depot->stream_count++) {
		if (!xt_array_grow(&depot->streams, depot->stream_count, sizeof(*depot->streams)))
			return NULL;
	}
	return &depot->streams[number];
}

static int open_stream(const struct xt_depot *depot, uint32_t number, int flags)
{
	char name[32];

	snprintf(name, sizeof(name), XT_STREAM_PREFIX "%u", number);
	return openat(depot->folder, name, O_RDWR | O_CLOEXEC | O_NOFOLLOW | flags, 0600);
}

static void count_packet(struct xt_depot *depot, struct xt_depot_stream *stream,
			 const struct xt_packet *head)
{
	*stream = (struct xt_depot_stream){ stream->bytes + head->bytes,
					    head->serial,
					    head->end_time,
					    head->discarded,
					    head->events_before + head->event_count,
					    true };
	depot->bytes += head->bytes;
	depot->events += head->event_count;
	depot->is_dirty = true;
}

/* Home may have been killed in the middle of a packet. */
static int recall_stream(struct xt_depot *depot, uint32_t number)
{
	struct xt_depot_stream *stream = find_stream(depot, number);
	int fd = open_stream(depot, number, 0);
	uint8_t bytes[XT_PACKET_HEAD_BYTES];
	struct xt_packet head;
	struct xt_error torn;
	struct stat file;
	int result = -1;

	if (stream && fd >= 0 && fstat(fd, &file) == 0) {
		while (xt_pread_all(fd, bytes, sizeof(bytes), stream->bytes) == 0 &&
		       xt_packet_decode_head(bytes, &head, &torn) == 0 &&
		       stream->bytes + head.bytes <= (uint64_t)file.st_size)
			count_packet(depot, stream, &head);
		result = ftruncate(fd, (off_t)stream->bytes);
	}
	xt_close(&fd);
	return result;
}

static int recall_streams(struct xt_depot *depot)
{
	struct dirent **entries = NULL;
	int count = scandirat(depot->folder, ".", &entries, NULL, NULL);
	int result = count < 0 ? -1 : 0;

	for (int i = 0; i < count; i++) {
		uint32_t number = 0;

		if (result == 0 && xt_packet_parse_stream_name(entries[i]->d_name, &number) &&
		    number < XT_PACKET_MAX_STREAMS)
			result = recall_stream(depot, number);
		free(entries[i]);
	}
	free(entries);
	return result;
}

int xt_depot_reopen(struct xt_depot *depot, struct xt_archive *recording, const char *name,
		    struct xt_depot_facts *facts, struct xt_error *err)
{
	*depot = (struct xt_depot){ recording, .folder = -1, .own_folder = -1, .latest_file = -1 };
	snprintf(depot->name, sizeof(depot->name), "%.*s", (int)sizeof(depot->name) - 1, name);
	if (open_folders(depot, false) || !read_facts(depot, facts))
		return XT_FAIL(err, EINVAL, "damaged", "%s/nodes/%s has no valid xentrail/" FACTS,
			       recording->path, name);
	depot->next_serial = facts->stored;

	struct stat xml;
	depot->xml_bytes = fstatat(depot->own_folder, "events.xml", &xml, 0) ? 0 : xml.st_size;
	return !facts->is_pulled && recall_streams(depot) ? fail_to_write(depot, err) : 0;
}

bool xt_depot_read_anchor(const struct xt_depot *depot, struct xt_anchor *anchor)
{
	int fd = openat(depot->own_folder, ANCHORS, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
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

int xt_depot_add_anchor(struct xt_depot *depot, const struct xt_anchor *anchor,
			struct xt_error *err)
{
	int fd = openat(depot->own_folder, ANCHORS, O_WRONLY | O_APPEND | O_CLOEXEC | O_NOFOLLOW);
	struct xt_buffer line = { 0 };

	xt_anchor_spell(&line, anchor);

	int result =
		fd < 0 || xt_write_all(fd, line.data, line.len) ? fail_to_write(depot, err) : 0;
	xt_close(&fd);
	xt_buffer_release(&line);
	return result;
}

static int append(struct xt_depot *depot, const struct xt_packet *head, struct xt_span packet,
		  struct xt_error *err)
{
	uint64_t offset = depot->streams[head->stream].bytes;

	if (!xt_archive_claim_room(depot->recording, packet.len))
		return XT_FAIL(err, ENOSPC, "disk-full",
			       "the disk of %s is full, but for the %s that -r leaves free",
			       depot->recording->path,
			       xt_format_size(depot->recording->reserve_bytes).text);

	if (depot->latest_stream != head->stream)
		xt_close(&depot->latest_file);
	if (depot->latest_file < 0)
		depot->latest_file = open_stream(depot, head->stream, O_CREAT);
	depot->latest_stream = head->stream;

	int fd = depot->latest_file;
	int result = fd < 0 || xt_pwrite_all(fd, packet.data, packet.len, offset)
			     ? fail_to_write(depot, err)
			     : 0;
	if (result && fd >= 0 && ftruncate(fd, (off_t)offset))
		xt_error_prefix(err, "its last packet is torn");
	return result;
}

int xt_depot_add_packet(struct xt_depot *depot, const struct xt_packet *head, struct xt_span packet,
			struct xt_error *err)
{
	struct xt_depot_stream *stream = find_stream(depot, head->stream);
	if (!stream)
		return XT_FAIL_MEMORY(err);

	bool is_known = stream->bytes && head->serial <= stream->last_serial;
	if (head->serial >= INT64_MAX || (!is_known && (head->begin_time < stream->end_time ||
							head->discarded < stream->discarded ||
							head->events_before < stream->events_made)))
		return XT_FAIL(err, EBADMSG, "bad-packet",
			       "a packet's time or counts go back from those of the one before");

	int result = is_known ? 1 : append(depot, head, packet, err);
	if (result == 0)
		count_packet(depot, stream, head);
	if (result >= 0)
		depot->next_serial = xt_max(depot->next_serial, head->serial + 1);
	return result;
}

static int sync_file(int fd)
{
	int result = fd < 0 ? -1 : fsync(fd);

	xt_close(&fd);
	return result;
}

/* Packets would be of no use without these. */
static int sync_papers(const struct xt_depot *depot)
{
	return sync_file(openat(depot->folder, "metadata", O_RDONLY | O_CLOEXEC)) ||
	       sync_file(openat(depot->own_folder, "events.xml", O_RDONLY | O_CLOEXEC)) ||
	       sync_file(openat(depot->own_folder, ANCHORS, O_RDONLY | O_CLOEXEC)) ||
	       fsync(depot->folder) || fsync(depot->recording->nodes);
}

int xt_depot_commit(struct xt_depot *depot, struct xt_depot_facts *facts,
		    const struct xt_papers *papers, struct xt_error *err)
{
	if (xt_depot_update_papers(depot, papers, err))
		return -EIO;
	for (uint32_t i = 0; i < depot->stream_count; i++) {
		if (depot->streams[i].is_dirty && sync_file(open_stream(depot, i, 0)))
			return fail_to_write(depot, err);
		depot->streams[i].is_dirty = false;
	}
	if (depot->is_dirty && sync_papers(depot))
		return fail_to_write(depot, err);
	depot->is_dirty = false;
	facts->stored = depot->next_serial;
	return write_facts(depot, facts, true) ? fail_to_write(depot, err) : 0;
}

uint64_t xt_depot_count_discarded(const struct xt_depot *depot)
{
	uint64_t sum = 0;

	for (size_t i = 0; i < depot->stream_count; i++)
		sum += depot->streams[i].discarded;
	return sum;
}

uint64_t xt_depot_count_missing(const struct xt_depot *depot)
{
	uint64_t made = 0;

	for (size_t i = 0; i < depot->stream_count; i++)
		made += depot->streams[i].events_made;
	return made - xt_min(made, depot->events);
}

void xt_depot_discard(struct xt_depot *depot)
{
	static const char *const names[] = { "xentrail/" FACTS, "xentrail/" ANCHORS,
					     "xentrail/events.xml", "metadata" };

	if (!depot->recording || depot->bytes)
		return;
	for (size_t i = 0; i < XT_COUNT(names); i++)
		unlinkat(depot->folder, names[i], 0);
	unlinkat(depot->folder, "xentrail", AT_REMOVEDIR);
	unlinkat(depot->recording->nodes, depot->name, AT_REMOVEDIR);
}

void xt_depot_release(struct xt_depot *depot)
{
	if (!depot->recording)
		return;
	xt_close(&depot->latest_file);
	xt_close(&depot->own_folder);
	xt_close(&depot->folder);
	free(depot->streams);
	*depot = (struct xt_depot){ 0 };
}
