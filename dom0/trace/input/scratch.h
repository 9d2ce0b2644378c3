/*
 * Scratch space, in $TMPDIR or /var/tmp
 *
 * Pipes are copied, and archives unpacked, into one private folder, in which each has a numbered
 * place. Code opens what is there by its real path, and users are shown the input's name instead,
 * as in "rec.tar.gz/rec/xen.trace". A child process removes the folder once we and our other
 * children have gone, so not even SIGKILL leaves it behind.
 */
#pragma once

#include <sys/types.h>

#include "dom0/trace/input/plugin_path.h"
#include "formats/base/error.h"
#include "formats/base/words.h"

/* Start it zeroed. The folder is made when it is first needed. */
struct xt_scratch {
	char *dir;
	pid_t cleaner;
	int cleaner_socket;
	struct xt_words names; /* of the inputs, by the numbers of their places */
	struct xt_notes notes; /* see xt_scratch_wrap_notes() */
	uint64_t bytes;	       /* that have been written to it */
	uint64_t files;
	size_t faulty_count; /* archives of which something is missing or damaged */
	size_t passed_over_count;
};

/* Choose the place for the input @name. Nothing is there yet. */
int xt_scratch_add(struct xt_scratch *scratch, const char *name, struct xt_path *place,
		   struct xt_error *err);
void xt_scratch_release(struct xt_scratch *scratch);

/* These three accept a NULL @scratch. */
bool xt_scratch_holds(const struct xt_scratch *scratch, const char *path);
/* Whether @path is below a place, and so was in an archive. */
bool xt_scratch_is_member(const struct xt_scratch *scratch, const char *path);
/* Put the inputs' names in place of their places, in @text, which has room for @size bytes. */
void xt_scratch_restore_names(const struct xt_scratch *scratch, char *text, size_t size);

/* What to call @path in front of users. */
struct xt_path xt_scratch_name(const struct xt_scratch *scratch, const char *path);

/* Notes that go to @notes with the inputs' names restored. */
struct xt_notes xt_scratch_wrap_notes(struct xt_scratch *scratch, struct xt_notes notes);

/* A file with no name, for the sake of the input @name. Returns its descriptor. */
int xt_temporary_create(const char *name, struct xt_error *err);

/*
 * Fail unless the file system of @fd can take @bytes, and still have as much free as has been
 * @taken so far, or 50 MiB if that is less. A full root disk would stop a host.
 */
int xt_temporary_check_space(int fd, uint64_t bytes, uint64_t taken, const char *name,
			     struct xt_error *err);

/* With that check. */
int xt_temporary_write(int fd, struct xt_span bytes, uint64_t offset, uint64_t taken,
		       const char *name, struct xt_error *err);

/* For a failure, which errno tells, to make or write a file there. */
int xt_temporary_fail(const char *name, struct xt_error *err);
