/* A list of texts that it owns, such as a command line. Start it zeroed. */
#pragma once

#include "formats/base/common.h"

#define XT_LIST_SPACES " \t\r\n"

struct xt_words {
	char **list; /* it ends with NULL */
	size_t count;
	bool oom;
};

XT_PRINTF(2, 3) void xt_words_add(struct xt_words *words, const char *format, ...);
void xt_words_release(struct xt_words *words);

/*
 * The names in @dir, relative to @at, that begin with @prefix and are not hidden. Numbers in them
 * ascend. Returns 0, or -1 with errno set and @names empty.
 */
int xt_words_list_dir(struct xt_words *names, int at, const char *dir, const char *prefix);

/*
 * Take the next word of a list with commas, without the spaces around it. It may be empty. *@list
 * becomes NULL after the last.
 */
const char *xt_list_take(const char **list, size_t *len);
