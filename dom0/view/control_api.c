/* --control: sessions, and opening what they made. Every output is new, and in one folder. */
#include <ctype.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>

#include "dom0/view/api.h"

#define NAME_CHARACTERS XT_WORD_CHARACTERS ".-"

enum {
	MAX_NAME_BYTES = 64,
	MAX_RESULTS = 1024,
};

static int check_name(const char *name, struct xt_error *err)
{
	if (!name || !isalnum((uint8_t)*name) || name[strspn(name, NAME_CHARACTERS)] ||
	    strlen(name) > MAX_NAME_BYTES)
		return XT_FAIL(
			err, EINVAL, "usage",
			"a session's name begins with a letter, and has up to %d letters, digits, dots, dashes and underscores",
			MAX_NAME_BYTES);
	return 0;
}

static bool is_taken(const struct xt_viewer *viewer, const char *name)
{
	char path[PATH_MAX];
	struct stat unused;

	snprintf(path, sizeof(path), "%s/%s", viewer->dir, name);
	return lstat(path, &unused) == 0;
}

static int make_result(struct xt_api_call *call, const char *name, struct xt_error *err)
{
	const struct xt_viewer *viewer = call->viewer;

	if (is_taken(viewer, name))
		return XT_FAIL(err, EINVAL, "exists",
			       "%.400s/%s exists already; choose another name", viewer->dir, name);
	if (viewer->results.count >= MAX_RESULTS)
		return XT_FAIL(err, EINVAL, "limit",
			       "this viewer has made its limit of %d results; start it again",
			       MAX_RESULTS);
	xt_words_add(&call->words, "--");
	xt_words_add(&call->words, "%s/%s", viewer->dir, name);
	call->outcome->result = strdup(name);
	return call->outcome->result ? xt_api_run(call, XT_TASK_CONTROLS, err)
				     : XT_FAIL_MEMORY(err);
}

int xt_control_api_start(struct xt_api_call *call, struct xt_error *err)
{
	const char *name = xt_api_borrow(call, "name");

	return check_name(name, err) ?: make_result(call, name, err);
}

int xt_control_api_snapshot(struct xt_api_call *call, struct xt_error *err)
{
	const char *session = xt_api_borrow(call, "session");
	char name[MAX_NAME_BYTES + 32];

	if (check_name(session, err))
		return -EINVAL;
	do
		snprintf(name, sizeof(name), "%s-snapshot%" PRIu64, session,
			 ++call->viewer->snapshot_count);
	while (is_taken(call->viewer, name));
	return make_result(call, name, err);
}

int xt_control_api_stop(struct xt_api_call *call, struct xt_error *err)
{
	const char *session = xt_api_borrow(call, "session");

	if (check_name(session, err))
		return -EINVAL;
	xt_words_add(&call->words, "%s", session);
	return xt_api_run(call, XT_TASK_CONTROLS, err);
}

int xt_control_api_list_probes(struct xt_api_call *call, struct xt_error *err)
{
	xt_words_add(&call->words, "%s", xt_api_borrow(call, "node") ?: "");
	xt_words_add(&call->words, "%s", xt_api_borrow(call, "pattern") ?: "*");
	return xt_api_run(call, XT_TASK_LISTS, err);
}

int xt_control_api_open(struct xt_api_call *call, struct xt_error *err)
{
	struct xt_viewer *viewer = call->viewer;
	const char *name = xt_api_borrow(call, "result") ?: "";

	for (size_t i = 0; i < viewer->results.count; i++) {
		if (strcmp(viewer->results.list[i], name) != 0)
			continue;
		xt_words_release(&viewer->paths);
		xt_words_add(&viewer->paths, "%s/%s", viewer->dir, name);
		call->outcome->answer = json_null();
		return xt_viewer_open_trace(viewer, err);
	}
	return XT_FAIL(err, EINVAL, "usage", "only what this viewer has recorded can be opened");
}
