/* In the place of libFuzzer: give a target each file that is named, once. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "formats/base/io.h"
#include "tests/fuzz/support/checks.h"

enum {
	/* Some seeds are inputs that once hung. */
	TIMEOUT_S = 30,
};

static bool run_seed(const char *path)
{
	int fd = open(path, O_RDONLY | O_CLOEXEC);
	struct stat file = { 0 };
	uint8_t *data = fd >= 0 && fstat(fd, &file) == 0 ? malloc(xt_max(file.st_size, 1)) : NULL;
	bool is_read = data && xt_pread_all(fd, data, file.st_size, 0) == 0;

	if (is_read)
		LLVMFuzzerTestOneInput(data, file.st_size);
	else
		perror(path);
	free(data);
	xt_close(&fd);
	return is_read;
}

int main(int argc, char **argv)
{
	alarm(TIMEOUT_S);
	for (int i = 1; i < argc; i++) {
		/* First, so that the last line names the seed that aborts. */
		puts(argv[i]);
		fflush(stdout);
		if (!run_seed(argv[i]))
			return EXIT_FAILURE;
	}
	return EXIT_SUCCESS;
}
