/*
 * A recording: Xen's capture, and the runs of nodes on the same host
 *
 * It is opened in two steps. Filters are compiled between them, since they need the nodes'
 * descriptions, and a slip in one should not wait for the surveys.
 */
#pragma once

#include "dom0/store/capture.h"
#include "dom0/store/run.h"

enum {
	XT_RECORDING_VERSION = 1,
};

/* A node or a probe that the recording went without, or a run that cannot be read. */
struct xt_omission {
	const char *node; /* or NULL */
	const char *tag;
	const char *text;
};

struct xt_recording {
	const char *folder;
	uint32_t cpu_khz;
	uint64_t tsc;
	bool is_complete;
	struct xt_item host; /* as a capture would describe it */
	const char **probes;
	size_t probe_count;
	struct xt_omission *omissions;
	size_t omission_count;
	struct xt_run *runs;
	size_t run_count;
	struct xt_arena arena;

	/* After the survey. */
	const struct xt_capture *capture;
	bool has_xen;
	struct xt_node_counts counts; /* of all its runs */
};

/* Whether @folder is meant as one, even if it cannot be read. */
bool xt_is_recording(const char *folder);

/* Close *@out whatever this returns. */
int xt_recording_open(const char *folder, struct xt_node_catalog *catalog,
		      const struct xt_notes *notes, struct xt_recording **out,
		      struct xt_error *err);
void xt_recording_close(struct xt_recording *recording); /* accepts NULL */

/*
 * Survey Xen's capture and the runs. The caller closes *@capture, which is an empty one if Xen was
 * not recorded, whatever this returns.
 */
int xt_recording_survey(struct xt_recording *recording, const struct xt_capture_options *options,
			struct xt_capture **capture, struct xt_error *err);
