/* An open capture: its bytes, its survey, and what follows from them. */
#pragma once

#include "dom0/store/survey.h"
#include "dom0/timeline/tracker.h"

enum xt_rate_source {
	XT_RATE_UNKNOWN,
	XT_RATE_FROM_TRACE,
	XT_RATE_FROM_OPTION,
};

struct xt_capture_options {
	uint64_t cpu_hz; /* for a capture that does not say; or 0 */
	struct xt_notes notes;
	struct xt_progress progress;
};

struct xt_capture {
	struct xt_capture_options options;
	struct xt_source source;
	struct xt_survey survey;
	uint64_t cpu_khz; /* 0 if unknown */
	enum xt_rate_source rate_source;
	struct xt_coverage coverage;
};

/* It borrows @path. */
int xt_capture_open(const char *path, const struct xt_capture_options *options,
		    struct xt_capture **out, struct xt_error *err);
void xt_capture_close(struct xt_capture *capture); /* accepts NULL */

static inline uint64_t xt_capture_cycles(const struct xt_capture *capture)
{
	return capture->coverage.end_tsc - capture->coverage.start_tsc;
}

/* Whether the counts in its LOST records are all that it lacks. */
bool xt_capture_loss_is_exact(const struct xt_capture *capture);

/* A domain's name, or NULL. A guest may have chosen it. */
const char *xt_capture_borrow_domain_name(const struct xt_capture *capture, uint16_t domain);
