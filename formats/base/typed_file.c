#include "formats/base/typed_file.h"

#include <fcntl.h>
#include <unistd.h>

#include "formats/base/io.h"
#include "formats/base/units.h"

enum {
	PIECE_BYTES = 64 * 1024,
};

static int read_all(int fd, const char *path, struct xt_buffer *contents, struct xt_error *err)
{
	for (;;) {
		uint8_t *space = xt_buffer_reserve(contents, PIECE_BYTES);
		if (!space)
			return XT_FAIL_MEMORY(err);

		ssize_t got = TEMP_FAILURE_RETRY(read(fd, space, PIECE_BYTES));
		if (got <= 0)
			return got ? XT_FAIL_ERRNO(err, "cannot-read", "cannot read %s", path) : 0;
		contents->len += got;
		if (contents->len > XT_TYPED_FILE_MAX_BYTES)
			return XT_FAIL(err, E2BIG, "limit",
				       "%s is larger than the limit of %s; is it the right file?",
				       path, xt_format_size(XT_TYPED_FILE_MAX_BYTES).text);
	}
}

int xt_typed_file_read(const char *path, struct xt_buffer *contents, struct xt_error *err)
{
	int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
	if (fd < 0)
		return XT_FAIL_ERRNO(err, "cannot-open", "cannot open %s", path);

	int result = read_all(fd, path, contents, err);
	xt_close(&fd);
	return result;
}
