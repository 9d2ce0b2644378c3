/*
 * Where an export goes
 *
 * Half of a CSV file or of a Perfetto trace reads like a whole one. So a file or a folder is made
 * under another name beside its own, and takes that only when all of it has been written.
 */
#pragma once

#include "formats/base/error.h"

struct xt_destination {
	int fd; /* of the file or the folder */
	bool is_folder;
	char *path;	    /* NULL for stdout */
	char *partial_path; /* NULL for what is written in place, such as a pipe */
};

/* A @path of NULL is stdout. Finish it whatever these return. */
int xt_destination_open_file(struct xt_destination *destination, const char *path,
			     struct xt_error *err);
int xt_destination_open_folder(struct xt_destination *destination, const char *path,
			       struct xt_error *err);

/* Keep the output if @result is 0, and else remove it. Returns @result, or its own failure. */
int xt_destination_finish(struct xt_destination *destination, int result, struct xt_error *err);
