#include "dom0/collect/history.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "formats/base/buffer.h"

struct xt_history_file {
	char group[128];
	char *path;
};

static void remove_file(struct xt_history *history, size_t index, const struct xt_notes *notes)
{
	struct xt_history_file *file = &history->files[index];

	if (unlink(file->path) && errno != ENOENT)
		xt_note(notes, "cannot-remove", "cannot remove the old file %s: %s", file->path,
			strerror(errno));
	free(file->path);
	memmove(file, file + 1, (--history->count - index) * sizeof(*file));
}

void xt_history_add(struct xt_history *history, const char *group, const char *path, size_t keep,
		    const struct xt_notes *notes)
{
	struct xt_history_file added = { .path = strdup(path) };
	struct xt_history_file *slot =
		added.path ? xt_array_grow(&history->files, history->count, sizeof(*slot)) : NULL;

	if (!slot) {
		xt_note(notes, "no-memory", "out of memory, so %s will not be removed later", path);
		free(added.path);
		return;
	}
	snprintf(added.group, sizeof(added.group), "%s", group);
	*slot = added;
	history->count++;

	size_t newer = 0;
	for (size_t i = history->count; i-- > 0;) {
		if (strcmp(history->files[i].group, added.group) == 0 && ++newer > keep)
			remove_file(history, i, notes);
	}
}

void xt_history_release(struct xt_history *history)
{
	for (size_t i = 0; i < history->count; i++)
		free(history->files[i].path);
	free(history->files);
	*history = (struct xt_history){ 0 };
}
