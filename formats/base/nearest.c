#include "formats/base/nearest.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

enum {
	LONGEST_NAME = 63,
	/* An edit costs 2, so that a name which contains what was typed can come between. */
	EDIT_COST = 2,
	CONTAINS_COST = 3,
};

static bool are_alike(char a, char b)
{
	return tolower((unsigned char)a) == tolower((unsigned char)b);
}

/* How many letters must be added, removed, changed or swapped with their neighbour. */
static unsigned int count_edits(const char *a, size_t a_len, const char *b, size_t b_len)
{
	uint8_t edits[LONGEST_NAME + 1][LONGEST_NAME + 1];

	for (size_t i = 0; i <= a_len; i++) {
		for (size_t j = 0; j <= b_len; j++) {
			if (!i || !j) {
				edits[i][j] = i + j;
				continue;
			}

			uint64_t least = edits[i - 1][j - 1] + !are_alike(a[i - 1], b[j - 1]);
			least = xt_min(least, xt_min(edits[i - 1][j], edits[i][j - 1]) + 1);
			if (i > 1 && j > 1 && are_alike(a[i - 1], b[j - 2]) &&
			    are_alike(a[i - 2], b[j - 1]))
				least = xt_min(least, edits[i - 2][j - 2] + 1);
			edits[i][j] = least;
		}
	}
	return edits[a_len][b_len];
}

void xt_nearest_offer(struct xt_nearest *nearest, const char *name)
{
	size_t typed_len = strnlen(nearest->typed, LONGEST_NAME);
	size_t name_len = strlen(name);

	if (name_len > LONGEST_NAME)
		return;

	unsigned int distance = EDIT_COST * count_edits(nearest->typed, typed_len, name, name_len);
	if (typed_len > 2 && strcasestr(name, nearest->typed))
		distance = xt_min(distance, CONTAINS_COST);
	if (distance > EDIT_COST * xt_max(1, (typed_len + 1) / 3))
		return;
	if (!*nearest->best || distance < nearest->distance) {
		memcpy(nearest->best, name, name_len + 1);
		nearest->distance = distance;
	}
}

struct xt_hint xt_nearest_hint(const struct xt_nearest *nearest)
{
	struct xt_hint hint = { 0 };

	if (*nearest->best)
		snprintf(hint.text, sizeof(hint.text), "; did you mean \"%s\"?", nearest->best);
	return hint;
}
