#include "dom0/store/capture.h"

#include <stdlib.h>
#include <string.h>

#include "formats/base/units.h"

static void choose_rate(struct xt_capture *capture)
{
	const struct xt_item *host = xt_description_borrow(&capture->survey.description, "host");
	const struct xt_notes *notes = &capture->options.notes;
	uint64_t given_khz = (capture->options.cpu_hz + 500) / 1000;
	uint64_t stated_khz = 0;

	if (host && xt_item_get_number(host, "cpu_khz", &stated_khz) && stated_khz &&
	    stated_khz <= UINT32_MAX) {
		capture->cpu_khz = stated_khz;
		capture->rate_source = XT_RATE_FROM_TRACE;
		if (given_khz && given_khz != stated_khz)
			xt_note(notes, "rate-in-trace",
				"%s states its clock rate, %s kHz, so --cpu-hz is not used",
				capture->source.name, xt_format_count(stated_khz).text);
	} else if (given_khz) {
		capture->cpu_khz = given_khz;
		capture->rate_source = XT_RATE_FROM_OPTION;
	} else {
		xt_note(notes, "no-clock",
			"%s does not state its clock rate, so times are in cycles; give --cpu-hz the host's cpu_mhz from `xl info`, as in --cpu-hz 2596.095M",
			capture->source.name);
	}
}

static bool left_out_cpus(const struct xt_item *host)
{
	const char *traced = xt_item_borrow_text(host, "cpu_mask");
	struct xt_error malformed;
	struct xt_cpuset cpus;
	uint64_t count = 0;

	if (!traced || !xt_item_get_number(host, "cpu_count", &count) || !count ||
	    count > XT_MAX_CPUS || xt_cpuset_parse(traced, count, &cpus, &malformed))
		return false;

	struct xt_cpuset all = xt_cpuset_first(count);
	return memcmp(&cpus, &all, sizeof(all)) != 0;
}

/* What a snapshot or a part says of its beginning, or 0. */
static uint64_t find_whole_from_tsc(const struct xt_description *description)
{
	const struct xt_item *item = xt_description_borrow(description, "snapshot");

	if (!item)
		item = xt_description_borrow(description, "part");

	const char *digits = item ? xt_item_borrow_text(item, "whole_from_tsc") : NULL;
	return digits ? strtoull(digits, NULL, 10) : 0;
}

static void measure_coverage(struct xt_capture *capture)
{
	const struct xt_survey *survey = &capture->survey;
	const struct xt_item *host = xt_description_borrow(&survey->description, "host");
	uint64_t stated_tsc = find_whole_from_tsc(&survey->description);

	capture->coverage = (struct xt_coverage){
		.start_tsc = survey->tally.first_tsc,
		.end_tsc = xt_max(survey->tally.last_tsc, survey->tally.first_tsc),
		/* A stock capture may be a flight recorder's too, and does not say. */
		.whole_from_tsc = host ? stated_tsc : survey->first_round_tsc,
		.lacks_beginning = host && stated_tsc,
		.lacks_cpus = host && left_out_cpus(host),
	};
}

int xt_capture_open(const char *path, const struct xt_capture_options *options,
		    struct xt_capture **out, struct xt_error *err)
{
	struct xt_capture *capture = calloc(1, sizeof(*capture));
	if (!capture)
		return XT_FAIL_MEMORY(err);

	capture->options = *options;
	int result =
		xt_source_open(&capture->source, path, &options->notes, &options->progress, err);
	if (result == 0)
		result = xt_survey_take(&capture->survey, &capture->source, &options->notes,
					&options->progress, err);
	if (result) {
		xt_capture_close(capture);
		return result;
	}
	choose_rate(capture);
	measure_coverage(capture);
	*out = capture;
	return 0;
}

void xt_capture_close(struct xt_capture *capture)
{
	if (!capture)
		return;
	xt_survey_release(&capture->survey);
	xt_source_close(&capture->source);
	free(capture);
}

bool xt_capture_loss_is_exact(const struct xt_capture *capture)
{
	const struct xt_survey *survey = &capture->survey;

	return !survey->tally.gaps && !survey->damage_count && !survey->is_cut;
}

const char *xt_capture_borrow_domain_name(const struct xt_capture *capture, uint16_t domain)
{
	const struct xt_item *item =
		xt_description_borrow_domain(&capture->survey.description, domain);

	return item ? xt_item_borrow_text(item, "name") : NULL;
}
