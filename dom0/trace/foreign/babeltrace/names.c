#include "dom0/trace/foreign/babeltrace/names.h"

#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
	SUFFIX_SPACE = 12,
};

static bool is_letter(char character)
{
	return character == '_' || (character >= 'a' && character <= 'z') ||
	       (character >= 'A' && character <= 'Z');
}

static bool is_digit(char character)
{
	return character >= '0' && character <= '9';
}

struct xt_ctf_name xt_ctf_format(const char *original, bool is_of_event)
{
	struct xt_ctf_name name = { .was_changed = !is_letter(*original) };
	size_t len = 0;

	if (!*original || is_digit(*original))
		name.text[len++] = '_';
	for (; *original && len < XT_MAX_NAME_BYTES; original++, len++) {
		bool may_be_dot = is_of_event && len && name.text[len - 1] != '.' && original[1] &&
				  len + 1 < XT_MAX_NAME_BYTES;

		if (is_letter(*original) || is_digit(*original)) {
			name.text[len] = *original;
		} else if (may_be_dot && (*original == ':' || *original == '.')) {
			name.text[len] = '.';
		} else {
			name.text[len] = '_';
			name.was_changed = true;
		}
	}
	name.was_changed |= *original != '\0';
	return name;
}

static int compare_names(const void *first, const void *second)
{
	return strcasecmp(first, second);
}

bool xt_ctf_scope_enter(struct xt_ctf_scope *scope, const char *name)
{
	if (tfind(name, &scope->tree, compare_names))
		return false;

	char *copy = strdup(name);
	if (!copy || !tsearch(copy, &scope->tree, compare_names)) {
		scope->oom = true;
		free(copy);
	}
	return true;
}

struct xt_ctf_name xt_ctf_scope_claim(struct xt_ctf_scope *scope, const char *original)
{
	struct xt_ctf_name name = xt_ctf_format(original, false);
	size_t stem = strnlen(name.text, sizeof(name.text) - SUFFIX_SPACE);

	for (unsigned int number = 2; !xt_ctf_scope_enter(scope, name.text); number++) {
		snprintf(name.text + stem, SUFFIX_SPACE, "_%u", number);
		name.was_changed = true;
	}
	return name;
}

bool xt_ctf_scope_release(struct xt_ctf_scope *scope)
{
	bool oom = scope->oom;

	tdestroy(scope->tree, free);
	*scope = (struct xt_ctf_scope){ 0 };
	return oom;
}
