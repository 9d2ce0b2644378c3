/* Any bytes as an archive: what comes out is private, plain, and within its place. */
#include <ftw.h>
#include <string.h>

#include "dom0/trace/input/unpack.h"
#include "formats/base/io.h"
#include "tests/fuzz/support/checks.h"

enum {
	/* A few compressed bytes can stand for more than there is time for. */
	MAX_BYTES = 1024 * 1024,
};

static int check_entry(const char *path, const struct stat *file, int kind, struct FTW *walk)
{
	(void)kind;
	assert(file->st_mode == (S_IFDIR | 0700) || file->st_mode == (S_IFREG | 0600));
	assert(walk->level != 1 || strcmp(path + walk->base, "0") == 0);
	return 0;
}

static bool is_small(int fd)
{
	static uint8_t piece[MAX_BYTES];
	struct xt_input_stream *input = xt_input_stream_create(fd, "input", NULL);
	struct xt_error err;
	size_t len = 0;

	assert(input);
	for (ssize_t got = 1; got > 0 && len<MAX_BYTES; len += got> 0 ? got : 0)
		got = xt_input_stream_read(input, piece, sizeof(piece), &err);
	xt_input_stream_destroy(input);
	return len < MAX_BYTES;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct memory_file file = create_memory_file(data, size);
	struct xt_scratch scratch = { 0 };
	const struct xt_notes notes = xt_scratch_wrap_notes(&scratch, make_checked_notes());
	const struct xt_unpacker unpacker = { &scratch, &notes, &(struct xt_progress){ 0 } };
	struct xt_error err = { 0 };
	struct xt_path path;

	if (is_small(file.fd) && xt_unpack_input(&unpacker, file.path, &path, &err))
		check_error(&err);
	if (scratch.dir) {
		int result = nftw(scratch.dir, check_entry, 1, FTW_PHYS);

		assert(result == 0 &&
		       strcmp(xt_scratch_name(&scratch, path.text).text, file.path) == 0);
	}
	xt_scratch_release(&scratch);
	xt_close(&file.fd);
	return 0;
}
