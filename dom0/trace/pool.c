#include "dom0/trace/pool.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

/* How far two sound oscillators may drift apart, where no sounding says. */
#define DRIFT 2e-4L
/* Beyond it, the soundings are not of this capture's counter. */
#define MAX_RATE_ERROR 0.01L
/* The counters of two CPUs may disagree. */
#define SLACK_NS 1e8L

enum {
	/* POOL/HOST/recording/xen.trace, or a snapshot within the recording. */
	MAX_DEPTH = 5,
};

struct interval {
	long double least;
	long double most;
};

static long double measure_ns(uint64_t from_tsc, uint64_t to_tsc, uint32_t khz)
{
	return ((long double)to_tsc - (long double)from_tsc) * XT_NS_PER_MS / khz;
}

/*
 * Use the rate that the host states, unless the clock samples rule it out. Returns 0 if they give
 * no possible rate.
 */
static uint32_t fit_rate(const struct xt_sounding *first, const struct xt_sounding *last,
			 uint32_t khz)
{
	long double counted_ns = measure_ns(first->tsc, last->tsc, khz);
	long double passed_ns = (long double)last->time_ns - (long double)first->time_ns;
	long double error_ns = fabsl(counted_ns - passed_ns);

	if (error_ns <= (long double)first->bound_ns + (long double)last->bound_ns)
		return khz;
	if (error_ns > MAX_RATE_ERROR * passed_ns)
		return 0;
	return (uint32_t)fminl(khz * counted_ns / passed_ns + 0.5L, UINT32_MAX);
}

/* What it says of the time at @tsc. */
static struct interval project(const struct xt_sounding *sounding, uint64_t tsc, uint32_t khz)
{
	long double middle_ns = sounding->time_ns + measure_ns(sounding->tsc, tsc, khz);

	return (struct interval){ middle_ns - sounding->bound_ns, middle_ns + sounding->bound_ns };
}

static struct interval enclose(struct interval a, struct interval b)
{
	return (struct interval){ fminl(a.least, b.least), fmaxl(a.most, b.most) };
}

/* At a steady rate, no error between two soundings is greater than at both. The rest check that. */
static void fit(const struct xt_traced_host *host, const struct xt_pool_manifest_host *entry,
		struct xt_pool_position *position)
{
	const struct xt_sounding *first = entry->soundings;
	const struct xt_sounding *last = first + entry->sounding_count - 1;
	uint32_t khz = fit_rate(first, last, host->cpu_khz);
	if (!khz)
		return;

	struct interval all =
		enclose(project(first, host->first_tsc, khz), project(last, host->first_tsc, khz));
	for (const struct xt_sounding *each = first; each < last; each++) {
		struct interval own = project(each, host->first_tsc, khz);

		if (own.most < all.least || own.least > all.most)
			all = enclose(all, own);
	}

	long double unsounded_ns = fmaxl(measure_ns(host->first_tsc, first->tsc, khz),
					 measure_ns(last->tsc, host->last_tsc, khz));
	long double bound_ns = (all.most - all.least) / 2 + DRIFT * fmaxl(unsounded_ns, 0);
	position->is_measured = bound_ns < UINT32_MAX;
	position->khz = khz;
	position->wall_ns = (all.least + all.most) / 2;
	position->bound_ns = (uint64_t)fminl(ceill(bound_ns), UINT32_MAX);
}

/* A host is sounded before it starts, and after it has stopped unless it was lost. */
static bool began_between_soundings(const struct xt_traced_host *host,
				    const struct xt_pool_manifest_host *entry, uint64_t tsc)
{
	const struct xt_sounding *last = &entry->soundings[entry->sounding_count - 1];
	bool has_last = last->tsc > entry->soundings->tsc && !*entry->fault.tag;

	return measure_ns(tsc, entry->soundings->tsc, host->cpu_khz) <= SLACK_NS &&
	       (!has_last || measure_ns(last->tsc, tsc, host->cpu_khz) <= SLACK_NS);
}

/* Cut @path down to the pool's folder. Returns the name of the host's, or NULL. */
static const char *climb(char *path)
{
	for (int depth = 0; depth < MAX_DEPTH; depth++) {
		char *slash = strrchr(path, '/');

		if (!slash)
			return NULL;
		*slash = '\0';
		if (xt_pool_manifest_is_in(path))
			return slash + 1;
	}
	return NULL;
}

static char *copy_location(const struct xt_capture *capture)
{
	return capture->location ? strdup(capture->location) : NULL;
}

bool xt_pool_are_apart(const struct xt_capture *a, const struct xt_capture *b)
{
	char *a_path = copy_location(a);
	char *b_path = copy_location(b);
	const char *a_host = a_path ? climb(a_path) : NULL;
	const char *b_host = a_host && b_path ? climb(b_path) : NULL;
	bool are_apart = b_host && strcmp(a_path, b_path) == 0 && strcmp(a_host, b_host) != 0;

	free(a_path);
	free(b_path);
	return are_apart;
}

bool xt_pool_find_position(const struct xt_traced_host *host, const struct xt_notes *notes,
			   struct xt_pool_position *position)
{
	char *path = copy_location(host->segments[0].capture);
	const char *name = path ? climb(path) : NULL;
	struct xt_pool_manifest manifest = { 0 };
	struct xt_error err;

	*position = (struct xt_pool_position){ 0 };
	if (name && xt_pool_manifest_load(&manifest, path, &err)) {
		notes->deliver(notes->context, &err);
		xt_pool_manifest_release(&manifest);
	}
	for (size_t i = 0; name && i < manifest.host_count; i++) {
		if (strcmp(manifest.hosts[i].name, name) != 0)
			continue;
		memcpy(position->pool, manifest.id, sizeof(position->pool));
		memcpy(position->name, manifest.hosts[i].name, sizeof(position->name));
		/* A capture that states no TSC does not count as its dom0 does. */
		const char *tsc = xt_description_borrow_text(&host->description, "host", "tsc");
		if (!manifest.hosts[i].sounding_count || !(tsc || manifest.hosts[i].has_offset))
			continue;
		position->is_foreign = !began_between_soundings(
			host, &manifest.hosts[i], tsc ? strtoull(tsc, NULL, 10) : host->first_tsc);
		if (position->is_foreign)
			xt_note(notes, "foreign-capture",
				"%s was not begun while %s recorded for this pool: it is another's, and is placed by its own wall clock",
				xt_traced_host_borrow_file(host), name);
		else
			fit(host, &manifest.hosts[i], position);
	}
	xt_pool_manifest_release(&manifest);
	free(path);
	return *position->pool;
}
