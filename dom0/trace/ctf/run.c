#include "dom0/trace/ctf/run.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>

#include "dom0/trace/ctf/stored_json.h"
#include "formats/base/clock.h"
#include "formats/base/io.h"
#include "formats/base/words.h"
#include "formats/recording/node_facts.h"

enum {
	LONGEST_TEXT_BYTES = 255,
	OFFSET_BITS = 48, /* of a record's position. Those above are its stream's */
};

static char *join(struct xt_run *run, const char *name)
{
	size_t space = strlen(run->dir) + strlen(name) + sizeof("/");
	char *path = xt_arena_allocate(&run->arena, space, 1);

	if (path)
		snprintf(path, space, "%s/%s", run->dir, name);
	return path;
}

static bool copy_text(struct xt_run *run, const char *text, const char **copy)
{
	*copy = text ? xt_arena_copy_text(&run->arena, text, strnlen(text, LONGEST_TEXT_BYTES))
		     : NULL;
	return *copy || !text;
}

static int take_facts(struct xt_run *run, const json_t *root, const char *path,
		      struct xt_error *err)
{
	struct xt_node_facts facts;
	bool is_valid = xt_node_facts_decode(root, &facts);

	if (!copy_text(run, facts.name, &run->name) || !copy_text(run, facts.uuid, &run->uuid) ||
	    !copy_text(run, facts.run, &run->id) || !copy_text(run, facts.kernel, &run->kernel) ||
	    !copy_text(run, facts.agent, &run->agent) ||
	    !copy_text(run, facts.ending, &run->ending))
		return XT_FAIL_MEMORY(err);
	if (!is_valid)
		return XT_FAIL(err, EBADMSG, "damaged",
			       "%s lacks a valid name, domain or started_tsc", path);
	run->clock_khz = facts.clock_khz;
	run->ended_tsc = facts.ended_tsc;
	run->stored = facts.stored;
	run->is_pulled = facts.is_pulled;
	run->source.domain = facts.domain;
	run->source.started_tsc = facts.started_tsc;
	run->source.overwrites = facts.overwrites;
	return 0;
}

static struct xt_run_file describe_stream(const char *path)
{
	struct xt_run_file stream = { path };
	int fd = open(path, XT_STREAM_FILE_FLAGS);
	struct stat file;

	if (fd < 0 || fstat(fd, &file) || xt_file_version_take(&stream.version, fd, &file))
		stream = (struct xt_run_file){ path, .is_unreadable = true };
	else
		stream.changed_ns = xt_timespec_to_ns(file.st_ctim);
	xt_close(&fd);
	return stream;
}

/* A copy under another name would count each event twice. */
static bool is_rightly_named(const char *path, const char *name)
{
	uint8_t bytes[XT_PACKET_HEAD_BYTES];
	struct xt_error unused;
	struct xt_packet head;
	uint32_t number = 0;

	if (!xt_packet_parse_stream_name(name, &number))
		return false;

	int fd = open(path, XT_STREAM_FILE_FLAGS);
	bool is_anothers = fd >= 0 && xt_pread_all(fd, bytes, sizeof(bytes), 0) == 0 &&
			   xt_packet_decode_head(bytes, &head, &unused) == 0 &&
			   head.stream != number;
	xt_close(&fd);
	return !is_anothers;
}

static int add_stream(struct xt_run *run, const char *name, const struct xt_notes *notes)
{
	const char *path = join(run, name);
	struct stat file;

	if (!path)
		return -ENOMEM;
	if (stat(path, &file) || !S_ISREG(file.st_mode))
		xt_note(notes, "passed-over", "%s is not a file, and is left out", path);
	else if (!is_rightly_named(path, name))
		xt_note(notes, "passed-over",
			"%s is a stream that was copied, renamed or compressed, and is left out",
			path);
	else if (run->stream_count == XT_PACKET_MAX_STREAMS)
		xt_note(notes, "limit", "%s is past the limit of %d streams, and is left out", path,
			XT_PACKET_MAX_STREAMS);
	else
		run->streams[run->stream_count++] = describe_stream(path);
	return 0;
}

static int list_streams(struct xt_run *run, const struct xt_notes *notes, struct xt_error *err)
{
	struct xt_words names;

	if (xt_words_list_dir(&names, AT_FDCWD, run->dir, XT_STREAM_PREFIX))
		return XT_FAIL_ERRNO(err, "cannot-open", "cannot list %s", run->dir);
	run->streams = xt_arena_allocate(&run->arena, names.count, sizeof(*run->streams));

	int result = run->streams ? 0 : -ENOMEM;
	for (size_t i = 0; result == 0 && i < names.count; i++)
		result = add_stream(run, names.list[i], notes);
	xt_words_release(&names);
	return result ? XT_FAIL_MEMORY(err) : 0;
}

static int load_classes(struct xt_run *run, struct xt_node_catalog *catalog,
			const struct xt_notes *notes, struct xt_error *err)
{
	const char *path = join(run, "xentrail/events.xml");
	struct xt_buffer xml = { 0 };

	int result = path ? xt_stored_read(path, &xml, err) : XT_FAIL_MEMORY(err);
	if (result == 0)
		result = xt_node_catalog_load(catalog, path, xt_buffer_borrow(&xml),
					      &run->source.classes, err);
	xt_buffer_release(&xml);
	if (result == 0 || strcmp(err->tag, "no-memory") == 0 ||
	    strcmp(err->tag, "no-libxml2") == 0)
		return result;
	xt_note(notes, "bad-node", "%s; the events of %s are left out", err->text, run->name);
	run->is_changed = true;
	return 0;
}

int xt_run_open(struct xt_run *run, const char *dir, struct xt_node_catalog *catalog,
		const struct xt_notes *notes, struct xt_error *err)
{
	run->dir = xt_arena_copy_text(&run->arena, dir, strlen(dir));

	const char *path = run->dir ? join(run, "xentrail/node.json") : NULL;
	if (!path)
		return XT_FAIL_MEMORY(err);

	json_t *root = xt_stored_load(path, err);
	int result = root ? take_facts(run, root, path, err) : -EBADMSG;
	json_decref(root);
	return result ?: list_streams(run, notes, err) ?: load_classes(run, catalog, notes, err);
}

void xt_run_release(struct xt_run *run)
{
	for (size_t i = 0; i < run->stream_count; i++)
		free(run->streams[i].checkpoints);
	xt_clock_map_destroy(run->source.clock_map);
	xt_arena_release(&run->arena);
}

struct xt_stream_file xt_run_open_file(const struct xt_run *run, size_t index, size_t piece_bytes,
				       struct xt_stream_space *space)
{
	const struct xt_run_file *file = &run->streams[index];

	return (struct xt_stream_file){
		file->path, &file->version,	   (uint64_t)index << OFFSET_BITS, piece_bytes,
		space,	    file->packets.earlier, .reader.source = &run->source
	};
}

bool xt_run_is_cut(const struct xt_run *run)
{
	return !run->is_pulled || !run->ending ||
	       (strcmp(run->ending, "stopped") != 0 && strcmp(run->ending, "snapshot") != 0);
}

bool xt_run_is_copy(const struct xt_run *run, const struct xt_run *other)
{
	return run->source.started_tsc == other->source.started_tsc && run->id && other->id &&
	       strcmp(run->id, other->id) == 0 && strcmp(run->name, other->name) == 0;
}

void xt_run_follow_copy(struct xt_run *run, const struct xt_run *earlier)
{
	if (!xt_run_is_copy(run, earlier))
		return;
	/* Both lists are in the order of their names. */
	for (size_t i = 0, k = 0; i < run->stream_count && k < earlier->stream_count;) {
		int order = strverscmp(strrchr(run->streams[i].path, '/'),
				       strrchr(earlier->streams[k].path, '/'));

		if (order == 0)
			run->streams[i].packets.earlier = &earlier->streams[k].packets;
		i += order <= 0;
		k += order >= 0;
	}
}
