/* What a finished recording holds. Its manifest lists that, so that a reader sees what is gone. */
#pragma once

#include <jansson.h>

#define XT_CAPTURE_FILE "xen.trace"

/* Each returns the value of a key in the manifest, or NULL if it cannot be found out. */
json_t *xt_contents_describe_capture(int dir);
json_t *xt_contents_list_runs(int nodes_dir);

/* Add to @pulled each of @runs that it lacks and that is pulled, and so will change no more. */
void xt_contents_add_pulled(json_t *pulled, json_t *runs, int nodes_dir);
