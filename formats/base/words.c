#include "formats/base/words.h"

#include <dirent.h>
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void xt_words_add(struct xt_words *words, const char *format, ...)
{
	char **list = reallocarray(words->list, words->count + 2, sizeof(*list));
	va_list arguments;

	words->list = list ?: words->list;
	va_start(arguments, format);
	if (list && vasprintf(&list[words->count], format, arguments) >= 0)
		words->count++;
	else
		words->oom = true;
	va_end(arguments);
	if (list)
		list[words->count] = NULL;
}

void xt_words_release(struct xt_words *words)
{
	for (size_t i = 0; i < words->count; i++)
		free(words->list[i]);
	free(words->list);
	*words = (struct xt_words){ 0 };
}

int xt_words_list_dir(struct xt_words *names, int at, const char *dir, const char *prefix)
{
	struct dirent **entries = NULL;
	int count = scandirat(at, dir, &entries, NULL, versionsort);

	*names = (struct xt_words){ 0 };
	for (int i = 0; i < count; i++) {
		const char *name = entries[i]->d_name;

		if (*name != '.' && strncmp(name, prefix, strlen(prefix)) == 0)
			xt_words_add(names, "%s", name);
		free(entries[i]);
	}
	free(entries);
	if (!names->oom)
		return count < 0 ? -1 : 0;
	xt_words_release(names);
	errno = ENOMEM;
	return -1;
}

const char *xt_list_take(const char **list, size_t *len)
{
	const char *word = *list + strspn(*list, XT_LIST_SPACES);

	*len = strcspn(word, ",");
	*list = word[*len] ? word + *len + 1 : NULL;
	while (*len && strchr(XT_LIST_SPACES, word[*len - 1]))
		--*len;
	return word;
}
