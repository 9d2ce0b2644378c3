/* The files that a session has made, so that it can remove its own oldest and no others. */
#pragma once

#include "formats/base/error.h"

/* Start it zeroed. */
struct xt_rotation_list {
	struct xt_rotation_list_file *files;
	size_t count;
};

/* Remember @path, and remove the oldest files of its @group until @keep are left. */
void xt_rotation_list_add(struct xt_rotation_list *list, const char *group, const char *path,
			  size_t keep, const struct xt_notes *notes);
void xt_rotation_list_release(struct xt_rotation_list *list);
