/*
 * Exact times of disks' requests, where the trace has an event at both ends of each
 *
 * With xen-patches, a request's ends are the guest's signal on the disk's event channel and the
 * backend's. That holds only while each request has signals of its own, which the ring's count
 * confirms. With an agent in dom0, they are Linux's block tracepoints on the backing device.
 */
#pragma once

#include "dom0/analysis/reports/devices.h"

enum xt_disk_time_want {
	XT_WANT_SIGNAL,
	XT_WANT_BIO_BEGIN,
	XT_WANT_BIO_END,
	XT_WANT_REQUEST_BEGIN,
	XT_WANT_REQUEST_END,
};

/* clang-format off */
#define XT_BLOCK_FIELDS { "dev", "sector", "nr_sector" }
#define XT_DISK_TIME_WANTS \
	{ "hw.evtchn_send", { "domain", "port", "target_domain", "target_port" } }, \
	{ "tracepoint.block.block_bio_queue", XT_BLOCK_FIELDS }, \
	{ "tracepoint.block.block_bio_complete", XT_BLOCK_FIELDS }, \
	{ "tracepoint.block.block_rq_issue", XT_BLOCK_FIELDS }, \
	{ "tracepoint.block.block_rq_complete", XT_BLOCK_FIELDS }
/* clang-format on */

struct xt_disk_times {
	struct xtp_map *channels; /* by domain and port */
	struct xtp_map *timed;	  /* by domain and disk; or by dom0, tracepoints and block device */
	struct xt_open_request *open;
	size_t histograms;
	int open_gaps;
	uint64_t known_from; /* the end of the last gap, across which nothing is paired */
};

void xt_disk_times_begin(struct xtp_run *run, struct xt_disk_times *times);
void xt_disk_times_add(struct xtp_run *run, struct xt_disk_times *times,
		       const struct xt_sampled_devices *devices, const struct xtp_event *event,
		       enum xt_disk_time_want want);
void xt_disk_times_report(struct xtp_run *run, struct xt_disk_times *times,
			  const struct xt_sampled_devices *devices);
