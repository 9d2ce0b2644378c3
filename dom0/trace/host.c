#include "dom0/trace/host.h"

#include <stdlib.h>
#include <time.h>

#include "dom0/trace/opening.h"
#include "dom0/trace/xen/skew.h"
#include "formats/base/units.h"

/* Two estimates of one rate differ by less, and so do the TSC and the wall clock. */
#define RATE_TOLERANCE 0.01
/* A reboot takes longer. */
#define BOOT_TOLERANCE_NS 5e9

/* A moment on both clocks. */
struct anchor {
	long double wall_ns;
	uint64_t tsc;
	bool is_exact;
};

static const char *borrow_stated(const struct xt_capture *capture, const char *key)
{
	return xt_description_borrow_text(&capture->scan.description, "host", key);
}

bool xt_parse_wall_time(const char *text, long double *wall_ns)
{
	struct tm parts = { 0 };
	const char *fraction = text ? strptime(text, "%Y-%m-%dT%H:%M:%S", &parts) : NULL;

	if (!fraction)
		return false;
	*wall_ns = (long double)timegm(&parts) * XT_NS_PER_S;
	uint64_t digit_ns = *fraction == '.' ? XT_NS_PER_S / 10 : 0;
	for (; digit_ns && *++fraction >= '0' && *fraction <= '9'; digit_ns /= 10)
		*wall_ns += (long double)(digit_ns * (*fraction - '0'));
	return true;
}

static bool find_anchor(const struct xt_capture *capture, struct anchor *anchor)
{
	const char *tsc = borrow_stated(capture, "tsc");

	/* A PVH dom0 cannot read the host's TSC, but recording began at about that time. */
	anchor->tsc = tsc ? strtoull(tsc, NULL, 10) : capture->scan.facts.tally.first_tsc;
	anchor->is_exact = tsc;
	return xt_parse_wall_time(borrow_stated(capture, "time"), &anchor->wall_ns);
}

static long double find_wall_time(const struct anchor *anchor, uint64_t tsc, uint32_t khz)
{
	return anchor->wall_ns + ((long double)tsc - (long double)anchor->tsc) * XT_NS_PER_MS / khz;
}

static long double distance(long double a, long double b)
{
	return a > b ? a - b : b - a;
}

static bool share_boot(const struct xt_capture *a, const struct xt_capture *b, uint32_t khz)
{
	struct anchor first;
	struct anchor second;

	if (!khz || !find_anchor(a, &first) || !find_anchor(b, &second) || !first.is_exact ||
	    !second.is_exact)
		return true;
	return distance(find_wall_time(&first, second.tsc, khz), second.wall_ns) <
	       BOOT_TOLERANCE_NS + RATE_TOLERANCE / 10 * distance(first.wall_ns, second.wall_ns);
}

static enum xt_vendor find_vendor(const struct xt_capture *capture)
{
	const char *text = borrow_stated(capture, "cpu_vendor");
	enum xt_vendor stated = XT_VENDOR_UNKNOWN;
	struct xt_error unknown_vendor;

	if (text)
		xt_parse_vendor(text, &stated, &unknown_vendor);
	return stated ?: xt_host_detect_vendor(&capture->scan.facts.detected);
}

/* Whether some capture of the host is no further from it in time than either is long. */
static bool is_near(const struct xt_traced_host *host, const struct xt_capture *capture)
{
	const struct xt_counts *a = &capture->scan.facts.tally;

	for (size_t i = 0; i < host->segment_count; i++) {
		const struct xt_counts *b = &host->segments[i].capture->scan.facts.tally;
		uint64_t start = xt_max(a->first_tsc, b->first_tsc);
		uint64_t end = xt_min(a->last_tsc, b->last_tsc);

		if (!b->records || start <= end ||
		    start - end <= xt_max(a->last_tsc - a->first_tsc, b->last_tsc - b->first_tsc))
			return true;
	}
	return false;
}

bool xt_traced_host_admits(const struct xt_traced_host *host, const struct xt_capture *capture)
{
	const struct xt_capture *first = host->segments[0].capture;
	const char *name = borrow_stated(capture, "name");
	const char *first_name = borrow_stated(first, "name");
	uint32_t khz = xt_capture_find_khz(capture);
	uint32_t first_khz = xt_capture_find_khz(first);

	if (capture->source.form.old_record_bytes != first->source.form.old_record_bytes ||
	    (khz && first_khz && distance(khz, first_khz) > RATE_TOLERANCE * khz))
		return false;
	if (find_vendor(capture) && find_vendor(first) &&
	    find_vendor(capture) != find_vendor(first))
		return false;
	/*
	 * A nameless capture would take over the host's clock rate and names, so require a matching
	 * rate or a nearby time.
	 */
	if (!name && first_name && !khz && !is_near(host, capture))
		return false;
	return (!name || !first_name || strcmp(name, first_name) == 0) &&
	       share_boot(first, capture, first_khz);
}

int xt_traced_host_add(struct xt_traced_host *host, struct xt_capture *capture)
{
	if (!XT_APPEND(host->segments, host->segment_count, (struct xt_segment){ capture }))
		return -ENOMEM;
	host->node = capture->node;
	return 0;
}

static int join_descriptions(struct xt_traced_host *host)
{
	for (size_t segment = 0; segment < host->segment_count; segment++) {
		const struct xt_scan *scan = &host->segments[segment].capture->scan;
		const struct xt_description *own = &scan->description;

		for (size_t i = 0; i < own->count; i++) {
			uint64_t tsc = xt_max(own->mention_tscs[i], scan->facts.tally.first_tsc);

			if (xt_description_add(&host->description, &own->items[i], tsc))
				return -ENOMEM;
		}
	}
	host->name = xt_description_borrow_text(&host->description, "host", "name");
	return xt_domains_gather(&host->domains, &host->description);
}

static void choose_rate(struct xt_traced_host *host, const struct xt_host_detect *detected,
			uint64_t given_hz, const struct xt_notes *notes)
{
	const char *file = xt_traced_host_borrow_file(host);
	uint32_t stated_khz = xt_description_find_khz(&host->description);
	uint32_t given_khz = (given_hz + 500) / 1000;

	host->cpu_khz = stated_khz ?: given_khz ?: xt_host_detect_khz(detected);
	host->rate_source = stated_khz	    ? XT_FROM_TRACE
			    : given_khz	    ? XT_FROM_OPTION
			    : host->cpu_khz ? XT_FROM_RECORDS
					    : XT_NOT_KNOWN;
	if (!host->cpu_khz && host->before_restart && host->before_restart->cpu_khz) {
		host->cpu_khz = host->before_restart->cpu_khz;
		host->rate_source = host->before_restart->rate_source;
		return;
	}
	if (stated_khz && given_khz && given_khz != stated_khz)
		xt_note(notes, "rate-in-trace",
			"%s states its clock rate, %s kHz, so --cpu-hz is not used", file,
			xt_format_count(stated_khz).text);
	if (host->rate_source == XT_FROM_RECORDS)
		xt_note(notes, "estimated-clock",
			"%s does not state its clock rate; estimated %s kHz from %s of context switches, and --cpu-hz would override that",
			file, xt_format_count(host->cpu_khz).text,
			xt_format_duration(detected->agreed.ns).text);
	if (host->rate_source == XT_NOT_KNOWN)
		xt_note(notes, "no-clock",
			"%s does not state its clock rate, so times are in cycles; give --cpu-hz the host's cpu_mhz from `xl info`, as in --cpu-hz 2596.095M",
			file);
}

static void choose_vendor(struct xt_traced_host *host, const struct xt_host_detect *detected,
			  enum xt_vendor given, const struct xt_notes *notes)
{
	const char *text = xt_description_borrow_text(&host->description, "host", "cpu_vendor");
	enum xt_vendor inferred = xt_host_detect_vendor(detected);
	enum xt_vendor stated = XT_VENDOR_UNKNOWN;
	struct xt_error unknown_vendor;

	if (text)
		xt_parse_vendor(text, &stated, &unknown_vendor);
	host->platform.vendor = given ?: stated ?: inferred;
	host->vendor_source = given	 ? XT_FROM_OPTION
			      : stated	 ? XT_FROM_TRACE
			      : inferred ? XT_FROM_RECORDS
					 : XT_NOT_KNOWN;
	if (host->vendor_source == XT_FROM_RECORDS)
		xt_note(notes, "inferred-vendor",
			"%s does not state its CPU vendor; inferred %s from its VM exits, and --vendor would override that",
			xt_traced_host_borrow_file(host),
			inferred == XT_VENDOR_AMD ? "AMD" : "Intel");
}

static void choose_release(struct xt_traced_host *host, const struct xt_host_detect *detected,
			   uint32_t given)
{
	const char *text = xt_description_borrow_text(&host->description, "host", "xen_version");
	struct xt_platform *platform = &host->platform;
	struct xt_error malformed;
	uint32_t stated = 0;

	if (text && xt_parse_release(text, &stated, &malformed))
		stated = 0;
	platform->least_release = given ?: stated;
	platform->most_release = platform->least_release ?: XT_RELEASE_NEWEST;
	host->release_source = given ? XT_FROM_OPTION : stated ? XT_FROM_TRACE : XT_NOT_KNOWN;
	if (platform->least_release)
		return;
	if (host->segments[0].capture->source.form.old_record_bytes)
		platform->most_release = XT_RELEASE(3, 1);
	else
		xt_host_detect_releases(detected, &platform->least_release,
					&platform->most_release);
}

static void choose_widths(struct xt_traced_host *host)
{
	const char *arch = xt_description_borrow_text(&host->description, "host", "arch");
	uint32_t old_bytes = host->segments[0].capture->source.form.old_record_bytes;
	/* On x86 Xen has had 64 bits since 4.3, whatever dom0 has. */
	bool is_arm32 = arch && strncmp(arch, "armv7", 5) == 0;

	host->platform.long_bytes = is_arm32 || old_bytes == XT_LEGACY_V3_NARROW_BYTES ? 4 : 8;
	host->platform.word_bytes = old_bytes == XT_LEGACY_V3_WIDE_BYTES ? 8 : 4;
}

int xt_traced_host_complete(struct xt_traced_host *host, const struct xt_host_hints *hints,
			    const struct xt_notes *notes)
{
	struct xt_host_detect detected = { 0 };

	xt_segments_join(host);
	host->xen_first_tsc = host->first_tsc;
	host->xen_last_tsc = host->last_tsc;
	if (join_descriptions(host) || xt_segments_find_idle_cpus(host))
		return -ENOMEM;
	for (uint32_t cpu = 0; cpu < XT_MAX_CPUS; cpu++)
		host->cpu_count = xt_cpuset_has(&host->cpus, cpu) ? cpu + 1 : host->cpu_count;
	for (size_t i = 0; i < host->segment_count; i++) {
		const struct xt_scan *scan = &host->segments[i].capture->scan;

		xt_host_detect_add(&detected, &scan->facts.detected);
		host->cpu_count = xt_max(host->cpu_count, scan->cpu_count);
		xt_traced_host_note_ids(host, scan->facts.highest_ids);
	}
	choose_rate(host, &detected, host->node ? 0 : hints->cpu_hz, notes);
	choose_vendor(host, &detected, host->node ? XT_VENDOR_UNKNOWN : hints->vendor, notes);
	choose_release(host, &detected, hints->release);
	choose_widths(host);
	xt_skew_explain(host, notes);
	return 0;
}

void xt_traced_host_release(struct xt_traced_host *host)
{
	for (size_t i = 0; i < host->segment_count; i++)
		xt_capture_close(host->segments[i].capture);
	free(host->segments);
	free(host->alias);
	free(host->absences);
	xt_domains_release(&host->domains);
	xt_description_release(&host->description);
}

bool xt_traced_host_find_wall_time(const struct xt_traced_host *host, long double *wall_ns)
{
	struct anchor anchor;

	for (size_t i = 0; i < host->segment_count; i++) {
		if (!find_anchor(host->segments[i].capture, &anchor))
			continue;
		*wall_ns = find_wall_time(&anchor, host->first_tsc, host->cpu_khz);
		return true;
	}
	return false;
}
