#include "dom0/trace/ctf/recording_check.h"

#include <fnmatch.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

#include "dom0/trace/ctf/stored_json.h"
#include "dom0/trace/host.h"
#include "dom0/trace/input/dir.h"
#include "formats/base/units.h"
#include "formats/recording/contents.h"
#include "formats/recording/pool_manifest.h"
#include "formats/wire/probe.h"

/* The manifest and the capture read their clocks apart, and a wall clock may be slewed. */
#define SLACK_NS (100 * XT_NS_PER_MS)

static int add_fault(struct xt_recording *recording, const char *node, const struct xt_error *fault,
		     const struct xt_notes *notes)
{
	notes->deliver(notes->context, fault);
	recording->is_complete = false;
	return xt_recording_add_omission(recording,
					 (struct xt_omission){ node, fault->tag, fault->text });
}

#define IS_MISSING ", so those events are missing; copy the whole recording again"
/* Probes alone cannot tell a lost node from a guest that was on another host. */
#define MAY_BE_MISSING \
	"; copy the whole recording again, or, if it is one host of a pool, read it in the pool's folder"

static int lack_run(struct xt_recording *recording, const char *node, const char *remedy,
		    const struct xt_notes *notes)
{
	struct xt_error fault;

	xt_error_set(&fault, "missing-node", "%s lacks the folder of %s in nodes%s",
		     recording->name, node ?: "any node", remedy);
	recording->missing_runs++;
	return add_fault(recording, node, &fault, notes);
}

static const char *borrow_dir_name(const struct xt_run *run)
{
	return strrchr(run->dir, '/') + 1;
}

/* One that cannot be read has had its note. */
static bool has_dir(const struct xt_recording *recording, const char *name)
{
	for (size_t i = 0; i < recording->run_count; i++) {
		if (strcmp(borrow_dir_name(&recording->runs[i]), name) == 0)
			return true;
	}
	XT_EACH (omission, recording->omissions, recording->omission_count) {
		if (strcmp(omission->tag, "bad-node") == 0 &&
		    strcmp(omission->node ?: "", name) == 0)
			return true;
	}
	return false;
}

/* Snapshots of one run began together, and differ in their ends. */
static bool is_listed_as(const json_t *listed, const json_t *pulled, const char *name,
			 const struct xt_run *run)
{
	uint64_t tsc = 0;

	if (xt_json_file_find_number(json_object_get(pulled, name), "ended_tsc", UINT64_MAX,
				     &tsc) &&
	    tsc != run->ended_tsc)
		return false;
	return xt_json_file_find_number(listed, name, UINT64_MAX, &tsc) &&
	       tsc == run->source.started_tsc;
}

/* The name under which @run is listed: its folder's or, if that was changed, another; or NULL. */
static const char *find_in_list(const struct xt_recording *recording, json_t *listed,
				const json_t *pulled, const struct xt_run *run)
{
	const char *name = borrow_dir_name(run);

	if (is_listed_as(listed, pulled, name, run))
		return name;
	for (void *at = json_object_iter(listed); at; at = json_object_iter_next(listed, at)) {
		name = json_object_iter_key(at);
		if (is_listed_as(listed, pulled, name, run) && !has_dir(recording, name))
			return name;
	}
	return NULL;
}

static bool has_listed_streams(const struct xt_run *run, const json_t *streams)
{
	XT_EACH (stream, run->streams, run->stream_count) {
		const json_t *listed = json_object_get(streams, basename(stream->path));
		uint64_t bytes = 0;
		uint64_t fingerprint = 0;

		if (!xt_json_file_find_number(listed, "bytes", UINT64_MAX, &bytes) ||
		    !xt_json_file_find_number(listed, "fingerprint", UINT64_MAX, &fingerprint) ||
		    bytes != stream->version.size || fingerprint != stream->version.fingerprint)
			return false;
	}
	return run->stream_count == json_object_size(streams);
}

int xt_recording_lack_events(struct xt_recording *recording, const struct xt_run *run,
			     const struct xt_notes *notes)
{
	struct xt_error fault;

	xt_error_set(
		&fault, "changed-node",
		"%s/nodes/%s has files that are gone, cut or changed, so events may be missing; if this is a copy, copy the whole recording again",
		recording->name, borrow_dir_name(run));
	return add_fault(recording, run->name, &fault, notes);
}

static int drop_run(struct xt_recording *recording, struct xt_run *run,
		    const struct xt_notes *notes)
{
	struct xt_error fault;

	xt_error_set(&fault, "foreign-node",
		     "%s/nodes/%s is from another recording or snapshot, and is left out",
		     recording->name, borrow_dir_name(run));

	int result = add_fault(recording, run->name, &fault, notes);
	xt_run_release(run);
	recording->run_count--;
	memmove(run, run + 1, (recording->runs + recording->run_count - run) * sizeof(*run));
	return result;
}

static int check_listed_runs(struct xt_recording *recording, const json_t *runs,
			     const json_t *pulled, const struct xt_notes *notes)
{
	json_t *listed = json_deep_copy(runs);
	int result = listed ? 0 : -ENOMEM;

	for (size_t i = 0; result == 0 && i < recording->run_count;) {
		struct xt_run *run = &recording->runs[i];
		const char *name = find_in_list(recording, listed, pulled, run);

		if (!name) {
			result = drop_run(recording, run, notes);
			continue;
		}

		const json_t *streams = json_object_get(json_object_get(pulled, name), "streams");
		run->has_listed_streams = streams && has_listed_streams(run, streams);
		run->is_changed |= streams && !run->has_listed_streams;
		json_object_del(listed, name);
		i++;
	}
	for (void *at = json_object_iter(listed); result == 0 && at;
	     at = json_object_iter_next(listed, at)) {
		if (!has_dir(recording, json_object_iter_key(at)))
			result = lack_run(recording, json_object_iter_key(at), IS_MISSING, notes);
	}
	json_decref(listed);
	return result;
}

/* @word is a probe's node: a name, a pattern, a UUID or an id. */
static bool has_node(const struct xt_recording *recording, const char *word)
{
	XT_EACH (run, recording->runs, recording->run_count) {
		const struct xt_domain_ref domain = xt_run_borrow_ref(run);

		if (strcmp(word, "all") == 0 || fnmatch(word, run->name, 0) == 0 ||
		    xt_domain_is_meant(&domain, word))
			return true;
	}
	for (size_t i = 0; i < recording->omission_count; i++) {
		if (strcmp(recording->omissions[i].node ?: "", word) == 0)
			return true;
	}
	return false;
}

/* A pool's hosts all get the same probes, whichever guests they have. */
static bool is_in_pool(const struct xt_recording *recording)
{
	char pool[PATH_MAX + sizeof("/../..")];

	snprintf(pool, sizeof(pool), "%s/../..", recording->dir);
	return xt_pool_manifest_is_in(pool);
}

static int check_probes(struct xt_recording *recording, const struct xt_notes *notes)
{
	struct xt_probe probe;
	struct xt_error unused;
	int result = 0;

	/* A probe may name an omitted node by a pattern, a UUID or an id, so check no further. */
	if (!recording->is_complete || recording->omission_count || is_in_pool(recording))
		return 0;
	for (size_t i = 0; result == 0 && i < recording->probe_count; i++) {
		if (xt_probe_parse(recording->probes[i], &probe, &unused) == 0 && *probe.node &&
		    !has_node(recording, probe.node))
			result = lack_run(recording, probe.node, MAY_BE_MISSING, notes);
	}
	if (result == 0 && recording->probe_count && !recording->run_count &&
	    !recording->omission_count)
		return lack_run(recording, NULL, MAY_BE_MISSING, notes);
	return result;
}

/* The folder web~3 is made only when web~2 is there, and that only when web is. */
static int check_earlier_runs(struct xt_recording *recording, const struct xt_notes *notes)
{
	int result = 0;

	for (size_t i = 0; result == 0 && i < recording->run_count; i++) {
		const char *name = borrow_dir_name(&recording->runs[i]);
		int len = (int)strcspn(name, "~");
		unsigned long number = name[len] ? strtoul(name + len + 1, NULL, 10) : 1;
		char earlier[NAME_MAX + 32];

		snprintf(earlier, sizeof(earlier), number > 2 ? "%.*s~%lu" : "%.*s", len, name,
			 number - 1);
		if (number > 1 && !has_dir(recording, earlier))
			result = lack_run(recording, earlier, IS_MISSING, notes);
	}
	return result;
}

int xt_recording_check_manifest(struct xt_recording *recording, const json_t *manifest,
				const struct xt_notes *notes)
{
	struct xt_listed_capture *listed = &recording->listed_capture;
	const json_t *capture = json_object_get(manifest, "capture");
	const json_t *runs = json_object_get(manifest, "runs");
	uint64_t home = 0;

	listed->is_expected = capture ? !json_is_null(capture)
				      : xt_json_file_find_number(manifest, "home_domain", 0, &home);
	listed->is_compressed = json_is_true(json_object_get(capture, "is_compressed"));
	listed->has_fingerprint =
		xt_json_file_find_number(capture, "bytes", INT64_MAX, &listed->bytes) &&
		xt_json_file_find_number(capture, "fingerprint", UINT64_MAX, &listed->fingerprint);
	if (json_is_object(runs))
		return check_listed_runs(recording, runs, json_object_get(manifest, "pulled"),
					 notes);
	return check_probes(recording, notes) ?: check_earlier_runs(recording, notes);
}

int xt_recording_lack_manifest(struct xt_recording *recording, const struct xt_notes *notes)
{
	struct xt_error fault;
	struct xt_path packed;

	if (xt_dir_find_capture(recording->dir, "manifest.json", &packed))
		xt_error_set(&fault, "missing-manifest",
			     "%s has had its files compressed one by one, and only " XT_CAPTURE_FILE
			     " can be read so; unpack them, as with `gunzip -r`",
			     recording->name);
	else
		xt_error_set(
			&fault, "missing-manifest",
			"%s has no manifest.json, so more of it may be missing; reading what is there",
			recording->name);
	recording->missing_runs++;
	return add_fault(recording, NULL, &fault, notes);
}

int xt_recording_lack_capture(struct xt_recording *recording, const char *what,
			      const struct xt_notes *notes)
{
	struct xt_error fault;

	xt_error_set(&fault, "missing-capture",
		     "%s/" XT_CAPTURE_FILE
		     " is %s, so only the nodes are read, and all of Xen's events are missing",
		     recording->name, what);
	recording->lacks_xen = true;
	return add_fault(recording, NULL, &fault, notes);
}

/* As it is stored or, if it has been compressed since, as it reads. */
static bool has_fingerprint(struct xt_source *source, const struct xt_listed_capture *listed)
{
	uint64_t fingerprint = source->version.fingerprint;

	if (source->version.size != listed->bytes &&
	    (source->size != listed->bytes || xt_source_take_fingerprint(source, &fingerprint)))
		return false;
	return fingerprint == listed->fingerprint;
}

/* How long after the manifest's moment @host was described, if both say. */
static bool measure_delay(const struct xt_recording *recording, const struct xt_kv *host,
			  long double *delay_ns)
{
	const char *tsc = xt_kv_borrow_text(host, "tsc");
	long double own_ns = 0;

	if (tsc && recording->tsc) {
		*delay_ns = ((long double)strtoull(tsc, NULL, 10) - recording->tsc) * XT_NS_PER_MS /
			    recording->cpu_khz;
		return true;
	}
	if (!xt_parse_wall_time(xt_kv_borrow_text(host, "time"), delay_ns) ||
	    !xt_parse_wall_time(xt_kv_borrow_text(&recording->host, "time"), &own_ns))
		return false;
	*delay_ns -= own_ns;
	return true;
}

/* Xen's capture begins after the manifest's moment, and before any run ends. */
static bool began_meanwhile(const struct xt_recording *recording, const struct xt_kv *host)
{
	uint64_t end_tsc = recording->run_count && recording->tsc ? recording->tsc : UINT64_MAX;
	long double delay_ns = 0;

	for (size_t i = 0; i < recording->run_count; i++)
		end_tsc = xt_max(end_tsc, recording->runs[i].ended_tsc ?: UINT64_MAX);
	return !measure_delay(recording, host, &delay_ns) ||
	       (delay_ns + SLACK_NS >= 0 &&
		delay_ns - SLACK_NS <= (long double)(end_tsc - recording->tsc) * XT_NS_PER_MS /
					       recording->cpu_khz);
}

static bool is_of_same_host(const struct xt_recording *recording, const struct xt_kv *host)
{
	const char *own = xt_kv_borrow_text(&recording->host, "name");
	const char *name = xt_kv_borrow_text(host, "name");

	return !own || !name || strcmp(own, name) == 0;
}

int xt_recording_check_capture(struct xt_recording *recording, struct xt_capture *capture,
			       const struct xt_notes *notes)
{
	const struct xt_listed_capture *listed = &recording->listed_capture;
	const struct xt_kv *host = xt_description_borrow(&capture->scan.description, "host");
	struct xt_source *source = &capture->source;
	struct xt_error fault;

	if (listed->has_fingerprint && has_fingerprint(source, listed))
		return 0;
	if (host && recording->cpu_khz &&
	    !(is_of_same_host(recording, host) && began_meanwhile(recording, host))) {
		xt_error_set(
			&fault, "foreign-capture",
			"%s was begun on %.100s at %.40s, and is not this recording's, so only the nodes are read; name it by itself to read it",
			source->name, xt_kv_borrow_text(host, "name") ?: "an unknown host",
			xt_kv_borrow_text(host, "time") ?: "an unknown time");
		recording->lacks_xen = true;
		return add_fault(recording, NULL, &fault, notes) ?: 1;
	}

	/* One that was recorded compressed, and has been packed anew, has no bytes to compare. */
	bool is_comparable =
		!listed->is_compressed ||
		(source->was_compressed && strcmp(basename(source->name), XT_CAPTURE_FILE) == 0);
	if (listed->has_fingerprint && is_comparable)
		xt_error_set(
			&fault, "changed-capture",
			"%s is not the file of %s bytes that was recorded: it is cut, damaged or another's, and is read as it is",
			source->name, xt_format_count(listed->bytes).text);
	else if (!host && !capture->scan.damage_count && listed->is_expected)
		xt_error_set(
			&fault, "changed-capture",
			"%s does not describe its host, as the file that was recorded did: it is cut or another's, and is read as it is",
			source->name);
	else
		return 0;
	recording->lacks_xen = true;
	return add_fault(recording, NULL, &fault, notes);
}
