#include "formats/recording/contents.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>

#include "formats/base/fingerprint.h"
#include "formats/base/io.h"
#include "formats/base/words.h"
#include "formats/ctf/packet.h"
#include "formats/recording/json_file.h"
#include "formats/xentrace/format_variant.h"

static json_t *describe_file(int fd)
{
	struct xt_file_version version;
	struct stat file;

	if (fd < 0 || fstat(fd, &file) || xt_file_version_take(&version, fd, &file))
		return NULL;
	return json_pack("{s:I,s:o}", "bytes", (json_int_t)version.size, "fingerprint",
			 json_sprintf("%" PRIu64, version.fingerprint));
}

json_t *xt_contents_describe_capture(int dir)
{
	int fd = openat(dir, XT_CAPTURE_FILE, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	uint8_t start[4];

	if (fd < 0)
		return errno == ENOENT ? json_null() : NULL;

	json_t *capture = describe_file(fd);
	bool is_compressed =
		xt_pread_all(fd, start, sizeof(start), 0) == 0 &&
		!xt_format_variant_begins_with_window((struct xt_span){ start, sizeof(start) });
	json_object_set_new(capture, "is_compressed", json_boolean(is_compressed));
	xt_close(&fd);
	return capture;
}

static json_t *read_facts(int nodes_dir, const char *name)
{
	char path[NAME_MAX + sizeof("/xentrail/node.json")];

	snprintf(path, sizeof(path), "%s/xentrail/node.json", name);
	return xt_json_file_read(nodes_dir, path);
}

json_t *xt_contents_list_runs(int nodes_dir)
{
	struct xt_words names;
	json_t *runs = xt_words_list_dir(&names, nodes_dir, ".", "") ? NULL : json_object();

	XT_EACH (name, names.list, names.count) {
		json_t *facts = read_facts(nodes_dir, *name);

		json_object_set(runs, *name, json_object_get(facts, "started_tsc"));
		json_decref(facts);
	}
	xt_words_release(&names);
	return runs;
}

static json_t *list_streams(int nodes_dir, const char *name)
{
	int dir = openat(nodes_dir, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	struct xt_words names;
	json_t *streams =
		xt_words_list_dir(&names, dir, ".", XT_STREAM_PREFIX) ? NULL : json_object();

	XT_EACH (stream, names.list, names.count) {
		if (xt_packet_parse_stream_name(*stream, &(uint32_t){ 0 })) {
			int fd = openat(dir, *stream, O_RDONLY | O_CLOEXEC | O_NONBLOCK);

			json_object_set_new(streams, *stream, describe_file(fd));
			xt_close(&fd);
		}
	}
	xt_words_release(&names);
	xt_close(&dir);
	return streams;
}

void xt_contents_add_pulled(json_t *pulled, json_t *runs, int nodes_dir)
{
	for (void *at = json_object_iter(runs); at; at = json_object_iter_next(runs, at)) {
		const char *name = json_object_iter_key(at);
		json_t *facts = json_object_get(pulled, name) ? NULL : read_facts(nodes_dir, name);

		if (json_is_true(json_object_get(facts, "is_pulled")))
			json_object_set_new(pulled, name,
					    json_pack("{s:O,s:o}", "ended_tsc",
						      json_object_get(facts, "ended_tsc"),
						      "streams", list_streams(nodes_dir, name)));
		json_decref(facts);
	}
}
