/*
 * Targets: the file, pipe or device that a capture goes to
 *
 * Opening changes nothing in an existing file, so that a capture which then cannot start has
 * done no harm. The new data goes to a file beside it, which takes its name when committed.
 * A file is locked for as long as it is open, which is how a second capture to
 * it is refused, and is private, since a trace holds guests' addresses and register values.
 */
#pragma once

#include <limits.h>

#include "formats/base/destination.h"

struct xt_target {
	int fd;
	char name[PATH_MAX]; /* the path, or "stdout" */
	bool has_path;
	bool is_file;
	bool was_created;
	bool is_lost;	    /* it was removed, and could not be made again */
	uint64_t old_bytes; /* of disk, in an existing file that is still to be replaced */

	/* From xt_target_begin() to the commit, if there is such a file. Else the name is empty. */
	char partial[PATH_MAX + sizeof(XT_PARTIAL_SUFFIX)];
	int old_fd;
};

bool xt_target_is_named_compressed(const char *path);

/* NULL or "-" is stdout. A terminal is refused, and so is what xt_destination_check() refuses. */
int xt_target_open_by_rule(struct xt_target *target, const char *path,
			   const struct xt_overwrite *rule, struct xt_error *err);

/* The same, for a name of our own choosing. It keeps every trace. */
int xt_target_open(struct xt_target *target, const char *path, struct xt_error *err);

/* Give @found, unless NULL, each @base.@kindN that exists. Returns the highest N. */
unsigned long xt_target_list_numbered(const char *base, const char *kind,
				      void (*found)(void *context, const char *path,
						    unsigned long number),
				      void *context);

/* The name after the highest of those. The second function creates it. */
int xt_target_name_next(const char *base, const char *kind, char name[PATH_MAX],
			struct xt_error *err);
int xt_target_open_numbered(struct xt_target *target, const char *base, const char *kind,
			    struct xt_error *err);

/* Whether another program has removed the file, so that it would go when it is closed. */
bool xt_target_is_removed(const struct xt_target *target);

/*
 * Go on in a new file that has the first @bytes of the removed one. If another file has taken its
 * name, the target gets the next of @name.recovered1, @name.recovered2, ….
 */
int xt_target_remake(struct xt_target *target, uint64_t bytes, struct xt_error *err);

/* Get ready to write. An existing file is emptied now if @truncates, and else at the commit. */
int xt_target_begin(struct xt_target *target, bool truncates, struct xt_error *err);

/* Put what was written in the place of the existing file, if there is one. It may be closed. */
int xt_target_commit(struct xt_target *target, struct xt_error *err);

/*
 * Instead of the commit, leave the existing file for good, and add that to @err. If what was
 * written @is_worth_keeping, it stays beside that file, and the target gets its name.
 */
void xt_target_keep_old(struct xt_target *target, bool is_worth_keeping, struct xt_error *err);

/*
 * Move the file to the next of @path.0001, @path.0002, …, whose name goes to @part, and go on
 * in a new one at the old path.
 */
int xt_target_rotate(struct xt_target *target, char part[PATH_MAX], struct xt_error *err);

/* Put the data on disk and close. It accepts a target that is closed already. */
int xt_target_close(struct xt_target *target, struct xt_error *err);

/* Close a target that was never used, and remove it if we made it. */
void xt_target_abandon(struct xt_target *target);
