#include "formats/base/trace_file.h"

#include <ctype.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "formats/base/io.h"

enum {
	SAMPLE_BYTES = 64 * 1024,
	ESCAPE = 0x1b,
};

static bool is_text(struct xt_span sample)
{
	for (size_t i = 0; i < sample.len; i++) {
		if (sample.data[i] < ' ' && !isspace(sample.data[i]) && sample.data[i] != ESCAPE)
			return false;
	}
	return true;
}

/* The manifest of a recording or of a pool, however it is indented. */
static bool is_manifest(struct xt_span start)
{
	static const char key[] = "\"format\"";
	const uint8_t *found = memmem(start.data, start.len, key, strlen(key));

	if (!found)
		return false;

	size_t at = found - start.data + strlen(key);
	while (at < start.len && (start.data[at] == ':' || isspace(start.data[at])))
		at++;
	return xt_span_skip(&start, at) && xt_span_starts_with(start, "\"xentrail-");
}

/* A node's anchors and descriptions are text, in a folder beside its CTF metadata. */
static bool belongs_to_node(const char *path)
{
	char real[PATH_MAX];
	char metadata[PATH_MAX + 32];

	if (!realpath(path, real))
		return false;
	snprintf(metadata, sizeof(metadata), "%s/../metadata", dirname(real));
	return strcmp(basename(real), "xentrail") == 0 && access(metadata, F_OK) == 0;
}

static bool contents_may_be_trace(int fd, uint64_t size, xt_export_test *is_export)
{
	uint8_t bytes[SAMPLE_BYTES];
	struct xt_span sample = { bytes, xt_min(size, sizeof(bytes)) };

	if (xt_pread_all(fd, bytes, sample.len, 0) || is_manifest(sample) ||
	    xt_span_starts_with(sample, "/* CTF "))
		return true;
	if (!is_text(sample))
		return !is_export || !is_export(sample);
	/* A capture may follow a log in the same file, or have text written over its beginning. */
	return xt_pread_all(fd, bytes, sample.len, size - sample.len) || !is_text(sample);
}

bool xt_file_may_be_trace(const char *path, xt_export_test *is_export)
{
	struct stat file;

	if (stat(path, &file) || !file.st_size)
		return false;

	int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	bool may_be = fd < 0 || contents_may_be_trace(fd, file.st_size, is_export) ||
		      belongs_to_node(path);
	xt_close(&fd);
	return may_be;
}
