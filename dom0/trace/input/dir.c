#include "dom0/trace/input/dir.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
	/* A host's status report has thousands of other files. */
	MEMBER_NOTES = 10,
};

struct walk {
	xt_path_visitor *visit;
	void *context;
	struct xt_scratch *scratch;
	const struct xt_notes *notes;
	struct xt_error *err;
	bool has_trace;
};

const char *xt_path_join(struct xt_path *path, const char *dir, const char *name)
{
	if (snprintf(path->text, sizeof(path->text), "%s/%s", dir, name) >= PATH_MAX)
		*path->text = '\0';
	return path->text;
}

static void pass_over(const struct walk *walk, const char *path, const char *what)
{
	size_t before =
		xt_scratch_holds(walk->scratch, path) ? walk->scratch->passed_over_count++ : 0;

	if (before < MEMBER_NOTES)
		xt_note(walk->notes, "passed-over", "%s is %s, and is left out", path, what);
	else if (before == MEMBER_NOTES)
		xt_note(walk->notes, "passed-over", "so are any more such files in archives");
}

const char *xt_describe_non_trace(const struct xt_error *err)
{
	if (strcmp(err->tag, "not-a-trace") == 0)
		return "not a trace";
	if (strcmp(err->tag, "archive") == 0)
		return "an archive, which is read only if it is named";
	return strcmp(err->tag, "empty") == 0 ? "empty" : NULL;
}

static int visit_file(struct walk *walk, const char *path)
{
	int result = walk->visit(walk->context, path, walk->err);
	const char *what = result ? xt_describe_non_trace(walk->err) : NULL;

	walk->has_trace |= result == 0;
	if (what)
		pass_over(walk, path, what);
	return what ? 0 : result;
}

/* The files of a recording's nodes are no captures. */
static bool is_nodes_dir(const char *dir, const char *name)
{
	struct xt_path path;

	return strcmp(name, "nodes") == 0 &&
	       access(xt_path_join(&path, dir, "manifest.json"), F_OK) == 0;
}

static int visit_entries(struct walk *walk, const char *dir);

static int visit_entry(struct walk *walk, const char *dir, const char *name)
{
	char path[PATH_MAX + NAME_MAX + 2];
	struct stat file;

	snprintf(path, sizeof(path), "%s%s%s", dir, dir[strlen(dir) - 1] == '/' ? "" : "/", name);
	if (stat(path, &file) || S_ISREG(file.st_mode))
		return visit_file(walk, path);
	if (xt_scratch_holds(walk->scratch, path) && !is_nodes_dir(dir, name))
		return visit_entries(walk, path);
	pass_over(walk, path, "not a file");
	return 0;
}

static int visit_entries(struct walk *walk, const char *dir)
{
	struct xt_words names;
	int result = 0;

	if (xt_words_list_dir(&names, AT_FDCWD, dir, ""))
		return XT_FAIL_ERRNO(walk->err, "cannot-open", "cannot list %s", dir);
	for (size_t i = 0; result == 0 && i < names.count; i++)
		result = visit_entry(walk, dir, names.list[i]);
	xt_words_release(&names);
	return result;
}

int xt_dir_visit(const char *path, xt_path_visitor *visit, void *context,
		 struct xt_scratch *scratch, const struct xt_notes *notes, struct xt_error *err)
{
	struct walk walk = { visit, context, scratch, notes, err };
	struct stat file;

	if (strcmp(path, "-") == 0 || stat(path, &file) || !S_ISDIR(file.st_mode))
		return xt_scratch_is_member(scratch, path) ? visit_file(&walk, path)
							   : visit(context, path, err);

	int result = visit_entries(&walk, path);
	if (result == 0 && !walk.has_trace)
		return XT_FAIL(err, ENOENT, "not-a-trace",
			       "the %s %s has no capture in it; name a capture file",
			       xt_scratch_holds(scratch, path) ? "archive" : "folder", path);
	return result;
}

bool xt_find_maybe_compressed(const char *plain, struct xt_path *path)
{
	static const char *const suffixes[] = { "", ".gz", ".bz2", ".xz", ".zst" };

	for (size_t i = 0; i < XT_COUNT(suffixes); i++) {
		snprintf(path->text, sizeof(path->text), "%.*s%s", PATH_MAX - 8, plain,
			 suffixes[i]);
		if (access(path->text, F_OK) == 0 || errno != ENOENT)
			return true;
	}
	return false;
}

bool xt_dir_find_capture(const char *dir, const char *name, struct xt_path *path)
{
	struct xt_path plain;

	return xt_find_maybe_compressed(xt_path_join(&plain, dir, name), path);
}
