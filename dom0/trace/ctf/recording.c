#include "dom0/trace/ctf/recording.h"

#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#include "dom0/trace/ctf/recording_check.h"
#include "dom0/trace/ctf/stored_json.h"
#include "dom0/trace/input/dir.h"
#include "formats/recording/contents.h"

#define FORMAT "xentrail-recording"

static bool has_our_format(const json_t *manifest)
{
	return strcmp(xt_json_file_borrow_text(manifest, "format") ?: "", FORMAT) == 0;
}

bool xt_is_recording(const char *dir)
{
	struct xt_error unused;
	struct xt_path path;

	/* A copy that was cut short may have stopped before the manifest. */
	if (access(xt_path_join(&path, dir, "manifest.json"), F_OK))
		return errno == ENOENT && access(xt_path_join(&path, dir, "nodes/"), F_OK) == 0 &&
		       xt_dir_find_capture(dir, XT_CAPTURE_FILE, &path);

	json_t *manifest = xt_stored_load(path.text, &unused);
	bool is_one = manifest ? has_our_format(manifest)
			       : access(xt_path_join(&path, dir, "nodes"), F_OK) == 0;
	json_decref(manifest);
	return is_one;
}

/* NULL stays NULL. */
static const char *keep(struct xt_recording *recording, const char *text, bool *oom)
{
	const char *copy = text ? xt_arena_copy_text(&recording->arena, text, strlen(text)) : NULL;

	*oom |= text && !copy;
	return copy;
}

int xt_recording_add_omission(struct xt_recording *recording, struct xt_omission given)
{
	bool oom = false;
	const struct xt_omission kept = { keep(recording, given.node, &oom),
					  keep(recording, given.tag ?: "", &oom),
					  keep(recording, given.text ?: "", &oom) };

	return !oom && XT_APPEND(recording->omissions, recording->omission_count, kept) ? 0
											: -ENOMEM;
}

static int take_lists(struct xt_recording *recording, const json_t *manifest)
{
	const json_t *probes = json_object_get(manifest, "probes");
	const json_t *left_out = json_object_get(manifest, "left_out");

	recording->probes =
		xt_arena_allocate(&recording->arena, json_array_size(probes), sizeof(char *));

	bool oom = !recording->probes;
	for (size_t i = 0; !oom && i < json_array_size(probes); i++) {
		const char *probe = json_string_value(json_array_get(probes, i));

		if (probe)
			recording->probes[recording->probe_count++] = keep(recording, probe, &oom);
	}
	for (size_t i = 0; !oom && i < json_array_size(left_out); i++) {
		const json_t *each = json_array_get(left_out, i);

		oom = xt_recording_add_omission(
			recording, (struct xt_omission){ xt_json_file_borrow_text(each, "node"),
							 xt_json_file_borrow_text(each, "tag"),
							 xt_json_file_borrow_text(each, "text") });
	}
	return oom ? -ENOMEM : 0;
}

static void describe_host(struct xt_recording *recording, const json_t *manifest)
{
	const char *name = xt_json_file_borrow_text(manifest, "host");
	const char *time = xt_json_file_borrow_text(manifest, "time");

	xt_kv_add_text(&recording->host, "kind", "host");
	if (name)
		xt_kv_add_text(&recording->host, "name", name);
	if (time)
		xt_kv_add_text(&recording->host, "time", time);
	if (xt_json_file_find_number(manifest, "tsc", INT64_MAX, &recording->tsc))
		xt_kv_add_tsc(&recording->host, "tsc", recording->tsc);
	xt_kv_add_number(&recording->host, "cpu_khz", recording->cpu_khz);
}

static int take_manifest(struct xt_recording *recording, const json_t *manifest,
			 struct xt_error *err)
{
	uint64_t version = 0;
	uint64_t khz = 0;

	xt_json_file_find_number(manifest, "version", UINT64_MAX, &version);
	if (version > XT_RECORDING_VERSION)
		return XT_FAIL(err, EPROTONOSUPPORT, "newer-format",
			       "%s is a recording of version %" PRIu64
			       ", and this xentrail reads version %d; use a later xentrail",
			       recording->dir, version, XT_RECORDING_VERSION);
	if (!version || !xt_json_file_find_number(manifest, "cpu_khz", UINT32_MAX, &khz) || !khz)
		return XT_FAIL(
			err, EBADMSG, "damaged",
			"%s/manifest.json lacks a valid version or cpu_khz; its xen.trace can still be read by name",
			recording->dir);
	recording->cpu_khz = khz;
	recording->is_complete = json_is_true(json_object_get(manifest, "is_complete"));
	describe_host(recording, manifest);
	return take_lists(recording, manifest) || recording->host.pairs.failed ? XT_FAIL_MEMORY(err)
									       : 0;
}

/* @run follows those that are kept. A second folder of one run would count each event twice. */
static void keep_unless_copy(struct xt_recording *recording, struct xt_run *run,
			     const struct xt_notes *notes)
{
	for (const struct xt_run *other = recording->runs; other < run; other++) {
		if (xt_run_is_copy(run, other)) {
			xt_note(notes, "passed-over", "%s is a copy of %s, and is left out",
				run->dir, other->dir);
			xt_run_release(run);
			*run = (struct xt_run){ 0 };
			return;
		}
	}
	recording->run_count++;
}

static int add_run(struct xt_recording *recording, const char *nodes, const char *name,
		   struct xt_node_catalog *catalog, const struct xt_capture_options *options,
		   struct xt_error *err)
{
	struct xt_run *run = xt_array_grow(&recording->runs, recording->run_count, sizeof(*run));
	struct xt_path path;

	if (!run)
		return XT_FAIL_MEMORY(err);

	int result =
		xt_run_open(run, xt_path_join(&path, nodes, name), catalog, &options->notes, err);
	if (result == 0) {
		keep_unless_copy(recording, run, &options->notes);
		return 0;
	}
	xt_run_release(run);
	if (strcmp(err->tag, "no-memory") == 0 || strcmp(err->tag, "no-libxml2") == 0)
		return result;
	xt_scratch_restore_names(options->scratch, err->text, sizeof(err->text));
	xt_note(&options->notes, "bad-node", "%s; that node is left out", err->text);
	recording->is_complete = false;
	recording->missing_runs++;
	return xt_recording_add_omission(recording,
					 (struct xt_omission){ name, "bad-node", err->text })
		       ? XT_FAIL_MEMORY(err)
		       : 0;
}

static int open_runs(struct xt_recording *recording, struct xt_node_catalog *catalog,
		     const struct xt_capture_options *options, struct xt_error *err)
{
	struct xt_words names;
	struct xt_path nodes;
	int result = 0;

	if (xt_words_list_dir(&names, AT_FDCWD, xt_path_join(&nodes, recording->dir, "nodes"),
			      "") &&
	    errno != ENOENT)
		return XT_FAIL_ERRNO(err, "cannot-open", "cannot list %s", nodes.text);
	for (size_t i = 0; result == 0 && i < names.count; i++)
		result = add_run(recording, nodes.text, names.list[i], catalog, options, err);
	xt_words_release(&names);
	return result;
}

int xt_recording_open(const char *dir, struct xt_node_catalog *catalog,
		      const struct xt_capture_options *options, struct xt_recording **out,
		      struct xt_error *err)
{
	const struct xt_notes *notes = &options->notes;
	struct xt_recording *recording = calloc(1, sizeof(*recording));
	bool oom = false;
	struct xt_path path;

	*out = recording;
	if (!recording)
		return XT_FAIL_MEMORY(err);
	recording->dir = keep(recording, dir, &oom);
	recording->name = keep(recording, xt_scratch_name(options->scratch, dir).text, &oom);
	if (oom)
		return XT_FAIL_MEMORY(err);

	if (access(xt_path_join(&path, dir, "manifest.json"), F_OK))
		return xt_recording_lack_manifest(recording, notes)
			       ? XT_FAIL_MEMORY(err)
			       : open_runs(recording, catalog, options, err);

	json_t *manifest = xt_stored_load(path.text, err);
	int result = manifest ? take_manifest(recording, manifest, err) : -EBADMSG;
	if (result == 0 && !recording->is_complete)
		xt_note(notes, "incomplete",
			"%s is still being recorded, or its home was killed; reading what has arrived",
			dir);
	result = result ?: open_runs(recording, catalog, options, err);
	if (result == 0 && xt_recording_check_manifest(recording, manifest, notes))
		result = XT_FAIL_MEMORY(err);
	json_decref(manifest);
	return result;
}

void xt_recording_close(struct xt_recording *recording)
{
	if (!recording)
		return;
	for (size_t i = 0; i < recording->run_count; i++)
		xt_run_release(&recording->runs[i]);
	free(recording->runs);
	free(recording->omissions);
	xt_kv_release(&recording->host);
	xt_arena_release(&recording->arena);
	free(recording);
}
