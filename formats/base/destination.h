/*
 * Destinations: the files and folders that users name as outputs
 *
 * A capture is often the only evidence of what it shows, so every output passes the one check here.
 * Half of a CSV file or of a Perfetto trace reads like a whole one. So a file or a folder is made
 * under another name beside its own, and takes that only when all of it has been written.
 */
#pragma once

#include "formats/base/error.h"
#include "formats/base/trace_file.h"

enum xt_force {
	XT_FORCE_NOT_OFFERED,
	XT_FORCE_NOT_GIVEN,
	XT_FORCE_GIVEN,
};

/* Which existing files an output must leave alone. Zeroed, that is every trace. */
struct xt_overwrite {
	enum xt_force force;
	xt_export_test *is_export;
	const char *const *inputs; /* files, folders, and - for stdin */
	size_t input_count;
};

/*
 * Refuse @path if it is an input, if a capture is writing to it, or if it may be a trace and is
 * not forced. NULL is stdout, which is refused only as an input. @rule may be NULL, as if zeroed.
 */
int xt_destination_check(const char *path, const struct xt_overwrite *rule, struct xt_error *err);

int xt_destination_fail_in_use(const char *name, struct xt_error *err);

/* After a path, for mkostemp() and mkdtemp(). */
#define XT_PARTIAL_SUFFIX ".partial-XXXXXX"

struct xt_destination {
	int fd; /* of the file or the folder */
	bool is_dir;
	char *path;	    /* NULL for stdout */
	char *partial_path; /* NULL for what is written in place, such as a pipe */
	const struct xt_overwrite *rule;
};

/* A @path of NULL is stdout. Finish it whatever these return. */
int xt_destination_open_file(struct xt_destination *destination, const char *path,
			     const struct xt_overwrite *rule, struct xt_error *err);
/* No option replaces a folder that has anything in it. */
int xt_destination_open_dir(struct xt_destination *destination, const char *path,
			    struct xt_error *err);

/* Keep the output if @result is 0, and else remove it. Returns @result, or its own failure. */
int xt_destination_finish(struct xt_destination *destination, int result, struct xt_error *err);

/* Refuse @path unless it is new, or an empty folder. */
int xt_destination_check_dir(const char *path, struct xt_error *err);

/* Whether @path is a folder with nothing in it, except perhaps an entry called @ignored. */
bool xt_dir_is_empty(const char *path, const char *ignored);
