/*
 * A recording: Xen's capture, and the runs of nodes on the same host
 *
 * It is opened in two steps. Filters are compiled between them, since they need the nodes'
 * descriptions, and a slip in one should not wait for the scans.
 */
#pragma once

#include "dom0/trace/ctf/run.h"
#include "dom0/trace/xen/capture.h"

enum {
	XT_RECORDING_VERSION = 1,
};

/* A node or a probe that the recording went without, or a run that cannot be read. */
struct xt_omission {
	const char *node; /* or NULL */
	const char *tag;
	const char *text;
};

/* What the manifest says of xen.trace. */
struct xt_listed_capture {
	bool is_expected;
	bool has_fingerprint; /* and the rest */
	bool is_compressed;
	uint64_t bytes;
	uint64_t fingerprint;
};

struct xt_recording {
	const char *dir;
	const char *name; /* what users call that */
	uint32_t cpu_khz; /* with no manifest, 0 until the scan */
	uint64_t tsc;
	bool is_complete; /* it ended in order, and nothing is known to be gone since */
	struct xt_listed_capture listed_capture;
	struct xt_kv host; /* as a capture would describe it */
	const char **probes;
	size_t probe_count;
	struct xt_omission *omissions;
	size_t omission_count;
	struct xt_run *runs;
	size_t run_count;
	size_t missing_runs; /* that are gone or cannot be read, or may be */
	struct xt_arena arena;

	/* After the scan. */
	const struct xt_capture *capture;
	bool has_xen;
	bool lacks_xen;		      /* its capture is gone, or is not as it was recorded */
	struct xt_node_counts counts; /* of all its runs */
};

/* Whether @dir is meant as one, even if it cannot be read. */
bool xt_is_recording(const char *dir);

/* Close *@out whatever this returns. */
int xt_recording_open(const char *dir, struct xt_node_catalog *catalog,
		      const struct xt_capture_options *options, struct xt_recording **out,
		      struct xt_error *err);
void xt_recording_close(struct xt_recording *recording); /* accepts NULL */

/* It copies the texts. Returns 0 or -ENOMEM. */
int xt_recording_add_omission(struct xt_recording *recording, struct xt_omission given);

/*
 * Scan Xen's capture and the runs. The caller closes *@capture, which is an empty one if Xen was
 * not recorded, whatever this returns.
 */
int xt_recording_scan(struct xt_recording *recording, const struct xt_capture_options *options,
		      struct xt_capture **capture, struct xt_error *err);
