#include "dom0/session/host_clock.h"

#include "dom0/ringd/ring_client.h"
#include "dom0/session/yield_marks.h"
#include "formats/base/clock.h"
#include "formats/xentrace/classes.h"

#define RENEWAL_NS XT_NS_PER_S

enum {
	TRIES = 3,
};

static void scan_window(void *marks, XT_UNUSED uint32_t cpu, const uint32_t *records, size_t len)
{
	xt_yield_marks_scan(marks, records, len);
}

static int make_marks(struct xt_xen *xen, struct xt_ring_client *client,
		      struct xt_yield_marks *marks, struct xt_error *err)
{
	XT_EACH (mark, marks->list, XT_YIELD_MARKS) {
		mark->before_tsc = xt_read_tsc();
		if (xt_xen_yield(xen))
			return XT_FAIL_ERRNO(err, "xen-refused", "Xen refuses to yield");
		mark->after_tsc = xt_read_tsc();
	}
	return xt_ring_client_drain(client, scan_window, marks, err);
}

static void allow_for_drift(struct xt_yield_marks *marks)
{
	uint64_t last_tsc = marks->list[XT_YIELD_MARKS - 1].after_tsc;

	XT_EACH (mark, marks->list, XT_YIELD_MARKS) {
		uint64_t drift = (last_tsc - mark->before_tsc) / XT_CYCLES_PER_DRIFTED_CYCLE;

		mark->before_tsc -= drift;
		mark->after_tsc += drift;
	}
}

static int measure(struct xt_host_clock *clock, struct xt_xen *xen, struct xt_error *err)
{
	const struct xt_ring_client_options options = {
		.xen = xen,
		.selection = xt_selection_of_mask(XT_EVENT_YIELD),
		.pages = clock->pages,
		.notes = xt_no_notes,
	};
	struct xt_ring_client *client = NULL;
	bool is_measured = false;

	int result = xt_ring_client_open(&options, &client, err);
	for (int i = 0; !result && !is_measured && i < TRIES; i++) {
		struct xt_yield_marks marks = { 0 };

		result = make_marks(xen, client, &marks, err);
		if (clock->xen)
			allow_for_drift(&marks);
		is_measured = !result && xt_yield_marks_find_offset(&marks, &clock->offset,
								    &clock->bound_cycles);
		if (is_measured)
			clock->measured_tsc = marks.list[XT_YIELD_MARKS - 1].after_tsc;
	}
	xt_ring_client_close(client);
	clock->due_ns = xt_monotonic_ns() + RENEWAL_NS;
	if (result || is_measured)
		return result;
	return XT_FAIL(
		err, EIO, "no-host-clock",
		"the records of its marks were lost, or contradict each other; try again, or with a larger -S");
}

int xt_host_clock_open(struct xt_host_clock *clock, struct xt_log *log, uint32_t pages,
		       struct xt_error *err)
{
	struct xt_xen *xen = NULL;
	uint64_t unused;

	*clock = (struct xt_host_clock){ .pages = pages };

	int result = xt_xen_open(log, &xen, err);
	if (result || xt_xen_read_host_tsc(xen, &unused)) {
		xt_xen_close(xen);
		return result;
	}
	clock->khz = xt_xen_borrow_host(xen)->cpu_khz;
	clock->xen = xt_xen_emulates_our_tsc() ? xen : NULL;
	result = measure(clock, xen, err);
	if (result)
		xt_error_prefix(err, "cannot align dom0's counter with Xen's");
	else
		xt_log_log(log, XTL_DETAIL, "dom0's counter is aligned with Xen's to within %s",
			   xt_format_cycles(clock->bound_cycles, clock->khz).text);
	if (!clock->xen)
		xt_xen_close(xen);
	return result ? -ENOTSUP : 0;
}

void xt_host_clock_renew(struct xt_host_clock *clock)
{
	struct xt_error unused;

	if (clock->xen && xt_monotonic_ns() >= clock->due_ns)
		measure(clock, clock->xen, &unused);
}

void xt_host_clock_close(struct xt_host_clock *clock)
{
	xt_xen_close(clock->xen);
	clock->xen = NULL;
}
