#include "formats/recording/contents.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

#include "formats/base/fingerprint.h"
#include "formats/base/io.h"
#include "formats/recording/documents.h"
#include "formats/xentrace/form.h"

json_t *xt_contents_describe_capture(int folder)
{
	int fd = openat(folder, XT_CAPTURE_FILE, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	struct xt_file_version version;
	json_t *capture = NULL;
	uint8_t start[4];
	struct stat file;

	if (fd < 0)
		return errno == ENOENT ? json_null() : NULL;
	if (fstat(fd, &file) == 0 && xt_file_version_take(&version, fd, &file) == 0) {
		bool is_compressed =
			xt_pread_all(fd, start, sizeof(start), 0) == 0 &&
			!xt_form_begins_with_window((struct xt_span){ start, sizeof(start) });

		capture = json_pack("{s:I,s:o,s:b}", "bytes", (json_int_t)version.size,
				    "fingerprint", json_sprintf("%" PRIu64, version.fingerprint),
				    "is_compressed", is_compressed);
	}
	xt_close(&fd);
	return capture;
}

json_t *xt_contents_list_runs(int nodes_folder)
{
	struct dirent **entries = NULL;
	int count = scandirat(nodes_folder, ".", &entries, NULL, versionsort);
	json_t *runs = count < 0 ? NULL : json_object();

	for (int i = 0; i < count; i++) {
		char path[NAME_MAX + sizeof("/xentrail/node.json")];

		snprintf(path, sizeof(path), "%s/xentrail/node.json", entries[i]->d_name);

		json_t *facts = xt_document_read(nodes_folder, path);
		json_object_set(runs, entries[i]->d_name, json_object_get(facts, "started_tsc"));
		json_decref(facts);
		free(entries[i]);
	}
	free(entries);
	return runs;
}
