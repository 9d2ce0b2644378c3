#include "dom0/trace/foreign/conversion.h"

#include <dlfcn.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "dom0/trace/foreign/spool.h"
#include "dom0/trace/input/plugin_path.h"
#include "formats/types/load.h"

#define CTF_PLUGIN "sources/ctf.so"

struct job {
	struct xt_conversion conversion;
	struct xt_converter *converter;
	struct xt_foreign_spool *spool;
	bool has_begun;
	uint64_t first_clock_ns;
};

static bool has_plugin(const char *dir, const char *below, struct xt_path *file)
{
	return snprintf(file->text, sizeof(file->text), "%s/%s" CTF_PLUGIN, dir, below) <
		       PATH_MAX &&
	       access(file->text, F_OK) == 0;
}

/* A program that is not installed has its own beside it, which goes before any other. */
static bool find_plugin(struct xt_path *file)
{
	struct xt_path dir = { "" };
	char *slash = readlink("/proc/self/exe", dir.text, sizeof(dir.text) - 1) > 0
			      ? strrchr(dir.text, '/')
			      : NULL;

	if (slash) {
		*slash = '\0';
		if (has_plugin(dir.text, "plugins/", file))
			return true;
	}
	for (size_t position = 0; xt_plugin_next_dir(&position, &dir);) {
		if (has_plugin(dir.text, "", file))
			return true;
	}
	return false;
}

static int load_plugin(struct xt_converter *converter, const char *dir, struct xt_error *err)
{
	struct xt_path file;
	void *library = NULL;

	if (xt_plugin_check_loader("its plugin " CTF_PLUGIN, err)) {
		xt_error_prefix(err, "%s is a CTF trace", dir);
		return -ENOEXEC;
	}
	if (!find_plugin(&file))
		return XT_FAIL(
			err, ENOENT, "missing-plugin",
			"%s is a CTF trace, which needs the plugin " CTF_PLUGIN
			" in XENTRAIL_PLUGIN_PATH or " XT_PLUGIN_FOLDER
			"; install libbabeltrace2-dev, then build and install xentrail again",
			dir);
	/* GLib, which libbabeltrace2 brings, cannot be unloaded. */
	if (xt_plugin_open(file.text, RTLD_NODELETE, &library, err))
		return -ENOEXEC;

	const struct xt_source_plugin *plugin = dlsym(library, "xentrail_source");
	dlclose(library);
	if (!plugin || plugin->version != XT_SOURCE_PLUGIN_VERSION)
		return XT_FAIL(err, ENOEXEC, "bad-plugin",
			       "%s is not a source plugin of this xentrail; build it again",
			       file.text);
	converter->plugin = plugin;
	return 0;
}

static int describe(void *context, struct xt_span xml)
{
	struct job *job = context;
	struct xt_error *err = job->conversion.err;

	int result = xt_schema_registry_load(job->converter->schemas, "its description", xml, err);
	if (result)
		xt_error_prefix(err, "%s", job->conversion.dir);
	return result;
}

static int add_event(void *context, struct xt_foreign_moment when, uint32_t id,
		     struct xt_span payload)
{
	struct job *job = context;
	uint64_t size_before = job->spool->source->size;

	if (!job->has_begun)
		job->first_clock_ns = when.clock_ns;
	job->has_begun = true;

	int result = xt_foreign_spool_add(job->spool, when, id, payload, job->conversion.err);
	if (job->spool->source->size != size_before)
		xt_progress_report(&job->converter->options->progress, "converting", size_before,
				   0);
	return result;
}

static int add_loss(void *context, struct xt_foreign_moment end, uint64_t first_clock_ns,
		    uint32_t count)
{
	struct job *job = context;
	struct xt_loss loss = { count, { XT_DOMAIN_UNKNOWN, 0 }, first_clock_ns, end.clock_ns };

	job->spool->counts.lost += count;
	job->spool->counts.gaps += !count;
	return xt_foreign_spool_add(job->spool, end, XT_EVENT_LOST,
				    (struct xt_span){ (const uint8_t *)&loss, sizeof(loss) },
				    job->conversion.err);
}

static void add_wall_time(struct xt_kv *host, const struct job *job)
{
	uint64_t wall_ns = (uint64_t)job->conversion.wall_ns_at_zero + job->first_clock_ns;
	time_t seconds = (time_t)(wall_ns / XT_NS_PER_S);
	struct tm parts;
	char text[64];

	if (!job->conversion.has_wall_time || wall_ns > INT64_MAX || !gmtime_r(&seconds, &parts))
		return;

	size_t len = strftime(text, sizeof(text), "%Y-%m-%dT%H:%M:%S", &parts);
	snprintf(text + len, sizeof(text) - len, ".%09" PRIu64 "Z",
		 (uint64_t)(wall_ns % XT_NS_PER_S));
	xt_kv_add_text(host, "time", text);
	xt_kv_add_tsc(host, "tsc", job->first_clock_ns);
}

static int finish(struct job *job, struct xt_capture *capture)
{
	const char *node = capture->node;
	const struct xt_counts *counts = &job->spool->counts;
	const char *name = job->conversion.host_name;
	struct xt_kv host = { 0 };

	xt_kv_add_text(&host, "kind", "host");
	xt_kv_add_text(&host, "name", *name ? name : node);
	xt_kv_add_text(&host, "node", node);
	/* At this rate a cycle is a nanosecond. */
	xt_kv_add_number(&host, "cpu_khz", XT_NS_PER_MS);
	add_wall_time(&host, job);

	bool oom = host.pairs.failed || xt_description_add(&capture->scan.description, &host, 0);
	xt_kv_release(&host);
	xt_description_close(&capture->scan.description);
	capture->scan.facts.tally = *counts;
	capture->scan.facts.has_time = counts->records > 0;
	capture->scan.facts.whole_to_tsc = counts->last_tsc;
	return oom ? XT_FAIL_MEMORY(job->conversion.err)
		   : xt_foreign_spool_flush(job->spool, job->conversion.err);
}

static int fill_capture(struct xt_converter *converter, const char *dir, struct xt_capture *capture,
			struct xt_error *err)
{
	struct job job = {
		.conversion = { dir, &converter->options->notes, err, &job, describe, add_event,
				add_loss, converter->next_id },
		.converter = converter,
		.spool = capture->foreign,
	};

	int result = converter->plugin->convert(&job.conversion) ?: finish(&job, capture);
	converter->next_id = job.conversion.next_id;
	return result;
}

int xt_convert_ctf(struct xt_converter *converter, const char *dir, const char *node,
		   struct xt_capture **out, struct xt_error *err)
{
	const struct xt_capture_options *options = converter->options;

	if (!converter->plugin && load_plugin(converter, dir, err))
		return -ENOEXEC;

	struct xt_capture *capture = xt_capture_create(xt_scratch_name(options->scratch, dir).text);
	if (!capture)
		return XT_FAIL_MEMORY(err);

	*out = capture;
	capture->node = strdup(node);
	capture->foreign = calloc(1, sizeof(*capture->foreign));
	if (!capture->node || !capture->foreign)
		return XT_FAIL_MEMORY(err);
	capture->foreign->source = &capture->source;
	capture->source.copy_fd = xt_source_create_copy(&capture->source, err);
	return capture->source.copy_fd < 0 || fill_capture(converter, dir, capture, err) ? -EIO : 0;
}
