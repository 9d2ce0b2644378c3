#include "dom0/trace/inputs.h"

#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>

#include "dom0/trace/foreign/conversion.h"
#include "dom0/trace/input/dir.h"
#include "dom0/trace/input/plugin_path.h"
#include "dom0/trace/input/unpack.h"
#include "formats/recording/pool_manifest.h"

struct gathering {
	struct xt_inputs *inputs;
	struct xt_converter converter;
	struct xt_error *err;
	struct xt_node_catalog catalog;
	size_t node_offset; /* where, in a path, the last part of what the user named begins */
};

/* Returns 0 to go on. */
typedef int entry_visitor(struct gathering *gathering, const char *path, bool is_dir);

static bool has_metadata(const char *dir)
{
	struct xt_path path;
	struct stat file;

	return stat(xt_path_join(&path, dir, "metadata"), &file) == 0 && S_ISREG(file.st_mode);
}

/* A link does not count as a folder, since it could lead in a circle. Sets errno if negative. */
static int visit_entries(struct gathering *gathering, const char *dir, entry_visitor *visit)
{
	struct xt_words names;
	int result = xt_words_list_dir(&names, AT_FDCWD, dir, "");

	for (size_t i = 0; result == 0 && i < names.count; i++) {
		struct xt_path path;
		struct stat file;

		if (*xt_path_join(&path, dir, names.list[i]))
			result = visit(gathering, path.text,
				       lstat(path.text, &file) == 0 && S_ISDIR(file.st_mode));
	}
	xt_words_release(&names);
	return result;
}

static int holds_ctf(struct gathering *gathering, const char *path, bool is_dir)
{
	return xt_is_recording(path) || has_metadata(path) || xt_pool_manifest_is_in(path) ||
	       (is_dir && visit_entries(gathering, path, holds_ctf) > 0);
}

static bool is_node_taken(const struct xt_inputs *inputs, const char *node)
{
	for (size_t i = 0; i < inputs->foreign_count; i++) {
		if (strcmp(inputs->foreign[i]->node, node) == 0)
			return true;
	}
	return false;
}

static int convert(struct gathering *gathering, const char *dir)
{
	struct xt_inputs *inputs = gathering->inputs;
	const struct xt_path shown = xt_scratch_name(gathering->converter.options->scratch, dir);
	/* An archive that has no top folder lends its own name. */
	const char *name = gathering->node_offset <= strlen(dir) ? dir + gathering->node_offset
								 : basename(shown.text);
	char node[PATH_MAX + 16];

	snprintf(node, sizeof(node), "%s", name);
	for (unsigned int number = 2; is_node_taken(inputs, node); number++)
		snprintf(node, sizeof(node), "%s#%u", name, number);

	struct xt_capture **place =
		xt_array_grow(&inputs->foreign, inputs->foreign_count, sizeof(struct xt_capture *));
	if (!place)
		return XT_FAIL_MEMORY(gathering->err);
	inputs->foreign_count++;
	return xt_convert_ctf(&gathering->converter, dir, node, place, gathering->err);
}

static int open_recording(struct gathering *gathering, const char *dir)
{
	struct xt_inputs *inputs = gathering->inputs;
	struct xt_recording **place = xt_array_grow(&inputs->recordings, inputs->recording_count,
						    sizeof(struct xt_recording *));
	if (!place)
		return XT_FAIL_MEMORY(gathering->err);

	inputs->recording_count++;
	return xt_recording_open(dir, &gathering->catalog, gathering->converter.options, place,
				 gathering->err);
}

static int add_xen_path(struct gathering *gathering, const char *path)
{
	xt_words_add(&gathering->inputs->xen_paths, "%s", path);
	return gathering->inputs->xen_paths.oom ? XT_FAIL_MEMORY(gathering->err) : 0;
}

/* Such as xen.trace.0001 or xen.trace.0001.zst, but not xen.trace.snap1. */
static int is_part(XT_UNUSED struct gathering *gathering, const char *path, bool is_dir)
{
	return !is_dir && fnmatch("*.[0-9][0-9][0-9][0-9]*", strrchr(path, '/'), 0) == 0;
}

/*
 * Snapshots lie beside the output, and would repeat its records. Rotated parts stand for it.
 * Returns 1 if nothing of it is there.
 */
static int gather_host(struct gathering *gathering, const char *pool, const char *host,
		       const char *output)
{
	struct xt_path dir;
	struct xt_path path;
	struct stat file;

	if (!*xt_path_join(&dir, pool, host))
		return XT_FAIL(gathering->err, ENAMETOOLONG, "cannot-open", "%s is too long", pool);
	if (!xt_dir_find_capture(dir.text, output, &path))
		return visit_entries(gathering, dir.text, is_part) > 0
			       ? add_xen_path(gathering, dir.text)
			       : 1;
	if (xt_is_recording(path.text))
		return open_recording(gathering, path.text);
	/* A recording that has lost both its manifest and its capture cannot be read. */
	return stat(path.text, &file) == 0 && S_ISDIR(file.st_mode)
		       ? 1
		       : add_xen_path(gathering, path.text);
}

static int gather_pool(struct gathering *gathering, const char *dir)
{
	const struct xt_notes *notes = &gathering->converter.options->notes;
	struct xt_pool_manifest manifest = { 0 };
	bool has_any = false;

	int result = xt_pool_manifest_load(&manifest, dir, gathering->err);
	for (size_t i = 0; result == 0 && i < manifest.host_count; i++) {
		const struct xt_pool_manifest_host *host = &manifest.hosts[i];

		if (host->state == XT_POOL_MANIFEST_PENDING)
			xt_note(notes, "host-missing",
				"%s lacks %s, whose part is still there; `xentrail pull` fetches it",
				dir, host->name);
		else if (host->state == XT_POOL_MANIFEST_FAILED)
			xt_note(notes, "host-missing", "%s lacks %s: %s", dir, host->name,
				*host->fault.text ? host->fault.text : "it never started");
		else if (*host->fault.tag)
			xt_note(notes, "host-cut", "%s may lack the end of %s: %s", dir, host->name,
				host->fault.text);
		if (host->state != XT_POOL_MANIFEST_COPIED)
			continue;
		result = gather_host(gathering, dir, host->name, manifest.output);
		has_any |= result == 0;
		if (result <= 0)
			continue;
		xt_note(notes, "host-missing",
			"%s lacks %s/%s, which was copied to it and is gone or unreadable, so that host's events are missing",
			dir, host->name, manifest.output);
		gathering->inputs->is_incomplete = true;
		result = 0;
	}
	xt_pool_manifest_release(&manifest);
	if (result == 0 && !has_any)
		return XT_FAIL(gathering->err, ENOENT, "not-a-trace", "%s has no host's part", dir);
	return result;
}

/* Returns 1 after an error. */
static int gather_entry(struct gathering *gathering, const char *path, bool is_dir)
{
	const struct xt_notes *notes = &gathering->converter.options->notes;

	if (xt_is_recording(path))
		return open_recording(gathering, path) != 0;
	if (xt_pool_manifest_is_in(path))
		return gather_pool(gathering, path) != 0;
	if (has_metadata(path))
		return convert(gathering, path) != 0;
	/* A file in an archive cannot be named, so it is tried. */
	if (!is_dir && xt_scratch_is_member(gathering->converter.options->scratch, path))
		return add_xen_path(gathering, path) != 0;

	int result = is_dir ? visit_entries(gathering, path, gather_entry) : 0;
	if (result < 0)
		xt_note(notes, "passed-over", "cannot list %s, so it is left out: %s", path,
			strerror(errno));
	if (!is_dir)
		xt_note(notes, "passed-over",
			"%s is among recordings or CTF traces but not one, and is left out; name it too to read it",
			path);
	return result > 0;
}

static int gather_path(struct gathering *gathering, const char *given)
{
	const struct xt_capture_options *options = gathering->converter.options;
	const struct xt_unpacker unpacker = { options->scratch, &options->notes,
					      &options->progress };
	struct xt_path path;

	if (xt_unpack_input(&unpacker, given, &path, gathering->err))
		return -EIO;
	if (strcmp(path.text, "-") == 0 || !holds_ctf(gathering, path.text, true))
		return add_xen_path(gathering, path.text);
	for (size_t len = strlen(path.text); len > 1 && path.text[len - 1] == '/'; len--)
		path.text[len - 1] = '\0';

	const char *slash = strrchr(path.text, '/');
	gathering->node_offset = slash ? slash + 1 - path.text : 0;
	if (xt_scratch_holds(options->scratch, path.text))
		gathering->node_offset = strlen(path.text) + 1;
	return gather_entry(gathering, path.text, true) ? -EIO : 0;
}

int xt_inputs_gather(struct xt_inputs *inputs, const char *const *paths, size_t count,
		     const struct xt_capture_options *options, struct xt_schema_registry *schemas,
		     struct xt_error *err)
{
	struct gathering gathering = {
		inputs, { options, schemas, XT_FOREIGN_CLASS }, err, { schemas }
	};

	int result = 0;

	for (size_t i = 0; result == 0 && i < count; i++)
		result = gather_path(&gathering, paths[i]);
	inputs->is_incomplete |= options->scratch->faulty_count > 0;
	return result;
}

void xt_inputs_release(struct xt_inputs *inputs)
{
	for (size_t i = 0; i < inputs->foreign_count; i++)
		xt_capture_close(inputs->foreign[i]);
	free(inputs->foreign);
	for (size_t i = 0; i < inputs->recording_count; i++)
		xt_recording_close(inputs->recordings[i]);
	free(inputs->recordings);
	xt_words_release(&inputs->xen_paths);
}
