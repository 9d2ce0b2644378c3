/*
 * Ring clients: Xen's records, read by this process as they come
 *
 * A ring client is one more client of the rings' owner, with its own selection and a queue in
 * memory. So it disturbs no capture, and if it falls behind it alone loses records, and gets a LOST
 * record.
 *
 * Silence on a CPU says nothing until the owner has looked at that CPU's ring. So a reader asks
 * for a drain, and the answer raises the watermark to the moment at which it asked. Where this
 * domain cannot read the host's TSC, as in a PVH dom0, that moment is reckoned, erring early, from
 * the newest record and the time that has passed since.
 *
 * One thread at a time may use a ring client. The process may have others.
 */
#pragma once

#include <poll.h>

#include "dom0/xen/xen.h"
#include "formats/base/cpuset.h"

enum {
	XT_RING_CLIENT_FDS = 3,
};

struct xt_ring_client_options {
	struct xt_xen *xen; /* borrowed until the ring client is closed */
	uint64_t selection;
	const struct xt_cpuset *cpus; /* NULL for all */
	uint32_t pages;		      /* of each ring, if Xen has none yet; 0 as for `record` */
	bool only_listens;	      /* somebody else switches tracing on */
	struct xt_notes notes;	      /* what the owner has to say */
	bool samples_devices;	      /* and so gets the records of formats/xentrace/device.h too */
};

/* Whole records of one CPU, borrowed for the call. A first one with no TSC has that of the last. */
typedef void xt_window_handler(void *context, uint32_t cpu, const uint32_t *records, size_t len);

struct xt_ring_client;

/* When it returns, Xen is tracing the selection. It starts the owner if there is none. */
int xt_ring_client_open(const struct xt_ring_client_options *options, struct xt_ring_client **out,
			struct xt_error *err);
void xt_ring_client_close(struct xt_ring_client *client); /* accepts NULL */

/* When one of these is ready, call xt_ring_client_read(). They change if the owner does. */
void xt_ring_client_fill_poll(const struct xt_ring_client *client,
			      struct pollfd fds[XT_RING_CLIENT_FDS]);

/* Ask the owner to drain up to this moment, unless it has yet to answer. It never waits. */
void xt_ring_client_ask(struct xt_ring_client *client);

/*
 * Deliver the windows that have come. It waits only if the owner has died, for the next. After a
 * failure, only closing is left.
 */
int xt_ring_client_read(struct xt_ring_client *client, xt_window_handler *deliver, void *context,
			struct xt_error *err);

/* Ask, and read until all up to this moment has been delivered. It gives up after five seconds. */
int xt_ring_client_drain(struct xt_ring_client *client, xt_window_handler *deliver, void *context,
			 struct xt_error *err);

/*
 * Every CPU's records from before this TSC have been delivered; 0 until that is known of any. It
 * never goes back. A record that Xen was just writing can be a little older, and come later.
 */
uint64_t xt_ring_client_watermark(const struct xt_ring_client *client);
