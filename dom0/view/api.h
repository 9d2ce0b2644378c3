/*
 * What the page can ask for, under api/
 *
 * The reader answers for the timeline and its events. Everything else is a command of this program,
 * run as a user would run it, so that the page and the command line cannot disagree. What a browser
 * sends becomes only the value of an option that is named here, and never a path.
 */
#pragma once

#include "dom0/view/page_files.h"
#include "dom0/view/task.h"
#include "formats/base/words.h"

/* Fill in the first group, and zero the rest. */
struct xt_viewer {
	struct xt_words paths;	 /* of the trace */
	struct xt_words options; /* for every command that reads it */
	const char *dir;	 /* with --control, where outputs go; else NULL */
	xt_reader_main *read;
	void *context;

	struct xt_reader reader;
	struct xt_scripts scripts;
	struct xt_words results; /* names in @dir; the page can open no others */
	uint64_t snapshot_count;
	pid_t daemon;
};

struct xt_parameter {
	const char *key;
	const char *value;
};

struct xt_api_request {
	const char *name;
	bool is_post;
	const struct xt_parameter *parameters;
	size_t parameter_count;
};

/* One of these is filled in. */
struct xt_api_outcome {
	json_t *answer;
	struct xt_task task;
	char *result; /* the name of the task's output, or NULL; the caller frees it */
};

/* Release @viewer whatever this returns. */
int xt_viewer_begin(struct xt_viewer *viewer, const struct xt_notes *notes, struct xt_error *err);
void xt_viewer_release(struct xt_viewer *viewer);

/*
 * Fails with -ENOENT for no such route, -EPERM for one that needs --control, -EPROTO for the wrong
 * method, -EINVAL for wrong parameters, and with any other errno if a retry may succeed.
 */
int xt_viewer_take(struct xt_viewer *viewer, const struct xt_api_request *request,
		   struct xt_api_outcome *outcome, struct xt_error *err);

/* For api.c and control_api.c. */
struct xt_api_call {
	struct xt_viewer *viewer;
	const struct xt_api_request *request;
	struct xt_api_outcome *outcome;
	struct xt_words words; /* "xentrail", the route's own, and its options */
};

typedef int xt_api_handler(struct xt_api_call *call, struct xt_error *err);

/* NULL if it was not given. */
const char *xt_api_borrow(const struct xt_api_call *call, const char *key);
int xt_api_run(struct xt_api_call *call, enum xt_task_manner manner, struct xt_error *err);

xt_api_handler xt_control_api_list_probes;
xt_api_handler xt_control_api_start;
xt_api_handler xt_control_api_stop;
xt_api_handler xt_control_api_snapshot;
xt_api_handler xt_control_api_open;

int xt_viewer_open_trace(struct xt_viewer *viewer, struct xt_error *err);
