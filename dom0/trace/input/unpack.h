/*
 * Unpacking a tar or a zip into scratch space
 *
 * Only folders and regular files are made, all private, and ".." is dropped from their paths. With
 * no symbolic link there, no path can lead outside.
 */
#pragma once

#include "dom0/trace/input/input_stream.h"
#include "dom0/trace/input/scratch.h"
#include "dom0/trace/input/source.h"

struct xt_unpacker {
	struct xt_scratch *scratch;
	const struct xt_notes *notes;
	const struct xt_progress *progress;
};

/*
 * Unpack the archive that @input has begun into a new *@dir. An archive within it becomes a
 * folder of its name. What is cut or damaged gives a note, and counts in the scratch's faults.
 */
int xt_unpack_archive(const struct xt_unpacker *unpacker, struct xt_input_stream *input,
		      const char *name, struct xt_path *dir, struct xt_error *err);

/*
 * Find the *@path at which to read what the user has @given: a pipe's copy, an archive's folder, or
 * else the same.
 */
int xt_unpack_input(const struct xt_unpacker *unpacker, const char *given, struct xt_path *path,
		    struct xt_error *err);
