#include "tests/unit/support/testing.h"

#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <unistd.h>

#include "formats/base/io.h"

bool choose_cases(const struct CMUnitTest *tests, size_t count)
{
	bool only_lists = getenv("XENTRAIL_UNIT_LIST");

	for (size_t i = 0; only_lists && i < count; i++)
		puts(tests[i].name);
	cmocka_set_test_filter(getenv("XENTRAIL_UNIT_CASE"));
	return !only_lists;
}

uint32_t roll(struct dice *dice, uint32_t bound)
{
	dice->state = dice->state * 6364136223846793005U + 1442695040888963407U;
	return (dice->state >> 32) * bound >> 32;
}

static void keep_tag(void *context, const struct xt_error *note)
{
	struct heard *heard = context;
	size_t used = strlen(heard->tags);

	snprintf(heard->tags + used, sizeof(heard->tags) - used, "%s ", note->tag);
}

struct xt_notes listen_with(struct heard *heard)
{
	return (struct xt_notes){ keep_tag, heard };
}

int enter_scratch_dir(void **state)
{
	*state = strdup("/tmp/xentrail-test-XXXXXX");
	return *state && mkdtemp(*state) ? chdir(*state) : -1;
}

static int remove_entry(const char *path, const struct stat *file, int kind, struct FTW *place)
{
	(void)file;
	(void)kind;
	(void)place;
	return remove(path);
}

int leave_scratch_dir(void **state)
{
	int result = chdir("/") || nftw(*state, remove_entry, 8, FTW_DEPTH | FTW_PHYS);

	free(*state);
	return result;
}

struct xt_buffer read_file(const char *path)
{
	struct xt_buffer contents = { 0 };
	int fd = open(path, O_RDONLY | O_CLOEXEC);

	require(fd >= 0);
	size_t len = lseek(fd, 0, SEEK_END);
	require(xt_buffer_reserve(&contents, len) && xt_pread_all(fd, contents.data, len, 0) == 0);
	contents.len = len;
	close(fd);
	return contents;
}

void write_file(const char *path, const struct xt_buffer *contents)
{
	int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);

	require(fd >= 0 && xt_write_all(fd, contents->data, contents->len) == 0);
	close(fd);
}
