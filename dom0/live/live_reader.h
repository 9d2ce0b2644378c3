/*
 * The live reader: it follows a recording as it is made, to print its events and to notice triggers
 *
 * It has a thread and a ring client on Xen's rings of its own, and is given what the nodes send.
 * Only starting and finishing wait. The other calls copy into a bounded queue, and whatever is
 * dropped, there or for a slow reader of the output, is counted in a note. The recording loses
 * nothing by it.
 *
 * Events are merged in time order. A node that is silent holds the others up for half a second at
 * most. If it then sends older events, they are still printed and matched, out of order.
 *
 * One thread makes all calls.
 */
#pragma once

#include "dom0/export/line_style.h"
#include "dom0/trace/live/live_trace.h"
#include "dom0/xen/xen.h"

/* What the pointers point to must outlive the live reader. */
struct xt_live_reader_options {
	struct xt_notes notes; /* several threads deliver them */

	bool prints; /* to stdout */
	enum xt_line_style style;
	const char *const *filters; /* a printed event passes all */
	size_t filter_count;

	const char *const *triggers; /* filters, of which any may match */
	size_t trigger_count;
	uint64_t wait_ns; /* a vCPU that is runnable for longer is a trigger; 0 for none */

	struct xt_xen *xen; /* NULL where the hypervisor is not recorded */
	uint64_t selection;
	const struct xt_cpuset *cpus; /* NULL for all */
	uint32_t pages;		      /* as in xt_ring_client_options */
	bool only_listens;
	bool samples_devices;

	/* The rate of the clock that anchors call the host's; with @xen, 0 means Xen's. */
	uint32_t cpu_khz;
	/* That clock's value at the start, from which times count; with @xen it may be 0. */
	uint64_t first_tsc;
};

/* Where a filter is wrong. */
struct xt_filter_fault {
	const char *option;
	const char *text;
	size_t at;
};

struct xt_trigger {
	char reason[256]; /* safe text, which names the event or the vCPU */
	uint64_t tsc;
	uint64_t count; /* with those that came after it, before it was taken */
};

struct xt_live_reader;

int xt_live_reader_create(const struct xt_live_reader_options *options, struct xt_live_reader **out,
			  struct xt_error *err);

/* Before starting, or later. Returns the run's number, or -ENOMEM, which the calls below ignore. */
int xt_live_reader_add_run(struct xt_live_reader *reader, const struct xt_live_node *node);

/*
 * Compile the filters against the events of Xen and of the runs so far, and join the rings. It
 * starts threads, so signals that the process handles must be blocked by now. After a failure,
 * @fault has a text only if a filter is wrong.
 */
int xt_live_reader_start(struct xt_live_reader *reader, struct xt_filter_fault *fault,
			 struct xt_error *err);

/* A run's packets wait for its first anchor. */
bool xt_live_reader_add_classes(struct xt_live_reader *reader, int run, struct xt_span events_xml);
void xt_live_reader_add_anchor(struct xt_live_reader *reader, int run,
			       const struct xt_anchor *anchor);

/* One whole packet, whose head has been checked. */
void xt_live_reader_add_packet(struct xt_live_reader *reader, int run, struct xt_span packet);

/* All the run's events from before @node_time have been added. */
void xt_live_reader_set_watermark(struct xt_live_reader *reader, int run, uint64_t node_time);
void xt_live_reader_end_run(struct xt_live_reader *reader, int run);

/* Readable when there is a trigger to take. */
int xt_live_reader_event_fd(const struct xt_live_reader *reader);

/* The first trigger since the last call, or false. */
bool xt_live_reader_take_trigger(struct xt_live_reader *reader, struct xt_trigger *trigger);

/* Leave the rings, so that Xen's events end here. Nodes' packets may still be added. */
void xt_live_reader_stop_xen(struct xt_live_reader *reader);

/*
 * Print and match the rest, and say what was late or dropped. It gives a stalled output a few
 * seconds. A trigger may be left to take.
 */
void xt_live_reader_finish(struct xt_live_reader *reader);

/* It accepts NULL, and finishes first. False means that xenstore hangs: do not close @xen then. */
bool xt_live_reader_destroy(struct xt_live_reader *reader);
