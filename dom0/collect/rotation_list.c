#include "dom0/collect/rotation_list.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "formats/base/buffer.h"

struct xt_rotation_list_file {
	char group[128];
	char *path;
};

static void remove_file(struct xt_rotation_list *list, size_t index, const struct xt_notes *notes)
{
	struct xt_rotation_list_file *file = &list->files[index];

	if (unlink(file->path) && errno != ENOENT)
		xt_note(notes, "cannot-remove", "cannot remove the old file %s: %s", file->path,
			strerror(errno));
	free(file->path);
	memmove(file, file + 1, (--list->count - index) * sizeof(*file));
}

void xt_rotation_list_add(struct xt_rotation_list *list, const char *group, const char *path,
			  size_t keep, const struct xt_notes *notes)
{
	struct xt_rotation_list_file added = { .path = strdup(path) };

	snprintf(added.group, sizeof(added.group), "%s", group);
	if (!added.path || !XT_APPEND(list->files, list->count, added)) {
		xt_note(notes, "no-memory", "out of memory, so %s will not be removed later", path);
		free(added.path);
		return;
	}

	size_t newer = 0;
	for (size_t i = list->count; i-- > 0;) {
		if (strcmp(list->files[i].group, added.group) == 0 && ++newer > keep)
			remove_file(list, i, notes);
	}
}

void xt_rotation_list_release(struct xt_rotation_list *list)
{
	for (size_t i = 0; i < list->count; i++)
		free(list->files[i].path);
	free(list->files);
	*list = (struct xt_rotation_list){ 0 };
}
