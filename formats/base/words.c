#include "formats/base/words.h"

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

const char *xt_list_take(const char **list, size_t *len)
{
	const char *word = *list + strspn(*list, " ");

	*len = strcspn(word, ",");
	*list = word[*len] ? word + *len + 1 : NULL;
	while (*len && word[*len - 1] == ' ')
		--*len;
	return word;
}
