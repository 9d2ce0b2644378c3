#include "dom0/cli/live/gauge.h"

#include <stdlib.h>

#include "dom0/cli/live/residents.h"
#include "dom0/home/tap.h"
#include "dom0/timeline/backlog.h"
#include "formats/base/clock.h"
#include "formats/xentrace/classes.h"

/* Records are kept until the watermark passes them, so this bounds the memory. */
#define ASK_INTERVAL_NS (250 * XT_NS_PER_MS)
#define FIRST_RECORD_STEP_NS (10 * XT_NS_PER_MS)

enum {
	MASK_EXITS = 0x00081000,
	MASK_PV_ENTRIES = 0x00201000,
	FIRST_RECORD_STEPS = 300,
};

struct idleness {
	uint64_t read_ns; /* 0 if it could not be read */
	uint64_t idle_ns[XT_MAX_CPUS];
};

struct xt_gauge {
	struct xt_xen *xen;
	struct xt_tap *tap;
	struct xt_backlog *backlog;
	struct xt_meter *meter;
	uint64_t asked_ns;
	struct idleness idleness;

	struct xt_residents residents;
	struct xt_description description;
	struct xt_domains domains;
	struct xt_top_sheet sheet;
};

static void take_window(void *context, uint32_t cpu, const uint32_t *records, size_t len)
{
	xt_backlog_add(((struct xt_gauge *)context)->backlog, cpu, records, len);
}

static void take_event(void *context, const struct xt_event *event)
{
	xt_meter_follow(((struct xt_gauge *)context)->meter, event);
}

static void read_idleness(struct xt_gauge *gauge, struct idleness *idleness)
{
	idleness->read_ns =
		xt_xen_read_idle_ns(gauge->xen, idleness->idle_ns) ? 0 : xt_monotonic_ns();
}

/* Xen's own account holds even where records were lost. */
static void measure_busy(struct xt_gauge *gauge)
{
	const struct idleness *before = &gauge->idleness;
	struct xt_top_sheet *sheet = &gauge->sheet;
	struct idleness now = { 0 };

	read_idleness(gauge, &now);
	sheet->cpus = 0;
	for (size_t cpu = 0; now.read_ns && before->read_ns && cpu < XT_MAX_CPUS; cpu++) {
		uint64_t passed_ns = now.read_ns - before->read_ns;

		if (!before->idle_ns[cpu] || now.idle_ns[cpu] < before->idle_ns[cpu])
			continue;
		sheet->cpus++;
		sheet->period.cpu_ns += passed_ns;
		sheet->period.busy_ns +=
			passed_ns - xt_min(now.idle_ns[cpu] - before->idle_ns[cpu], passed_ns);
	}
	gauge->idleness = now;
}

static struct xt_top_row make_row(const struct xt_top_sheet *old,
				  const struct xt_known_domain *domain)
{
	struct xt_top_row row = { .id = domain->id, .name = domain->name, .shown = domain->shown };
	uint64_t vcpus = 0;

	snprintf(row.uuid, sizeof(row.uuid), "%s", domain->uuid ?: "");
	xt_item_get_number(domain->item, "vcpus", &vcpus);
	row.vcpus = xt_min(vcpus, XT_MAX_VCPUS);
	for (size_t i = 0; i < old->row_count; i++) {
		if (old->rows[i].id == row.id && strcmp(old->rows[i].uuid, row.uuid) == 0)
			row.total = old->rows[i].total;
	}
	return row;
}

static int make_rows(struct xt_gauge *gauge)
{
	struct xt_top_row *rows = calloc(gauge->domains.count + 1, sizeof(*rows));
	size_t count = 0;

	if (!rows)
		return -ENOMEM;
	for (uint32_t id = 0; id < XT_DOMAIN_IDLE; id++) {
		const struct xt_known_domain *domain =
			xt_domains_find(&gauge->domains, id, UINT64_MAX);

		if (domain && !xt_item_borrow_text(domain->item, "ended"))
			rows[count++] = make_row(&gauge->sheet, domain);
	}
	free(gauge->sheet.rows);
	gauge->sheet.rows = rows;
	gauge->sheet.row_count = count;
	return 0;
}

static int update_rows(struct xt_gauge *gauge)
{
	struct xt_description fresh = { 0 };

	int result = xt_residents_read(&gauge->residents, &fresh);
	if (result <= 0) {
		xt_description_release(&fresh);
		return result;
	}
	xt_domains_release(&gauge->domains);
	xt_description_release(&gauge->description);
	gauge->description = fresh;
	return xt_domains_gather(&gauge->domains, &gauge->description) ?: make_rows(gauge);
}

static void give_hints(struct xt_gauge *gauge)
{
	size_t vcpu_count = 0;

	for (size_t i = 0; i < gauge->sheet.row_count; i++)
		vcpu_count += gauge->sheet.rows[i].vcpus;
	xt_meter_forget_departed(gauge->meter, vcpu_count);
	for (size_t i = 0; i < gauge->sheet.row_count; i++) {
		const struct xt_top_row *row = &gauge->sheet.rows[i];

		for (struct xt_vcpu_id who = { row->id }; who.vcpu < row->vcpus; who.vcpu++) {
			uint16_t cpu = 0;

			if (!xt_meter_wants_hint(gauge->meter, who))
				continue;

			enum xt_runstate state = xt_domain_read_runstate(gauge->xen, who, &cpu);
			xt_meter_hint(gauge->meter, who, state, cpu);
		}
	}
}

/* Where the host's TSC cannot be read it takes a record, which our own sleep brings about. */
static int find_first_watermark(struct xt_gauge *gauge, struct xt_error *err)
{
	for (int step = 0; step < FIRST_RECORD_STEPS; step++) {
		read_idleness(gauge, &gauge->idleness);

		int result = xt_tap_drain(gauge->tap, take_window, gauge, err);
		if (result || xt_tap_watermark(gauge->tap))
			return result;
		xt_sleep_ns(FIRST_RECORD_STEP_NS);
	}
	return XT_FAIL(err, ETIMEDOUT, "no-records",
		       "Xen has written no record, so its clock is not known; see `xl dmesg`");
}

int xt_gauge_open(struct xt_xen *xen, bool has_rates, const struct xt_notes *notes,
		  struct xt_gauge **out, struct xt_error *err)
{
	const struct xt_host *host = xt_xen_borrow_host(xen);
	uint32_t mask = XT_MASK_RUNSTATES | (has_rates ? MASK_EXITS | MASK_PV_ENTRIES : 0);
	struct xt_tap_options options = { xen, xt_selection_of_mask(mask), .notes = *notes };
	struct xt_gauge *gauge = *out = calloc(1, sizeof(*gauge));

	if (gauge)
		gauge->backlog = xt_backlog_create(host->cpu_count, take_event, gauge);
	if (!gauge || !gauge->backlog)
		return XT_FAIL_MEMORY(err);
	gauge->xen = xen;
	gauge->sheet.has_rates = has_rates;

	int result = xt_residents_start(&gauge->residents, xen, notes, err);
	if (result == 0)
		result = xt_tap_open(&options, &gauge->tap, err);
	if (result == 0)
		result = find_first_watermark(gauge, err);
	if (result)
		return result;

	gauge->meter = xt_meter_create(xt_tap_watermark(gauge->tap),
				       strcmp(host->cpu_vendor, "AuthenticAMD") == 0 ||
					       strcmp(host->cpu_vendor, "HygonGenuine") == 0);
	if (!gauge->meter || update_rows(gauge))
		return XT_FAIL_MEMORY(err);
	give_hints(gauge);
	return 0;
}

bool xt_gauge_close(struct xt_gauge *gauge)
{
	if (!gauge)
		return true;

	xt_tap_close(gauge->tap);
	bool has_stopped = xt_residents_stop(&gauge->residents);
	xt_backlog_destroy(gauge->backlog);
	xt_meter_destroy(gauge->meter);
	xt_domains_release(&gauge->domains);
	xt_description_release(&gauge->description);
	free(gauge->sheet.rows);
	free(gauge);
	return has_stopped;
}

static int catch_up(struct xt_gauge *gauge, struct xt_error *err)
{
	return xt_backlog_run(gauge->backlog, xt_tap_watermark(gauge->tap)) ? XT_FAIL_MEMORY(err)
									    : 0;
}

int xt_gauge_follow(struct xt_gauge *gauge, uint64_t deadline_ns, struct xt_error *err)
{
	struct pollfd fds[XT_TAP_FDS];
	uint64_t now_ns = xt_monotonic_ns();

	if (now_ns - gauge->asked_ns >= ASK_INTERVAL_NS) {
		xt_tap_ask(gauge->tap);
		gauge->asked_ns = now_ns;
	}
	xt_tap_fill_poll(gauge->tap, fds);
	poll(fds, XT_TAP_FDS,
	     xt_poll_timeout_ms(xt_min(deadline_ns, gauge->asked_ns + ASK_INTERVAL_NS)));
	return xt_tap_read(gauge->tap, take_window, gauge, err) ?: catch_up(gauge, err);
}

static void fill_row(struct xt_top_row *row, const struct xt_period *period, uint32_t khz)
{
	const struct xt_usage *usage = &period->domains[row->id];
	uint64_t period_ns = xt_cycles_to_ns(period->cycles, khz);
	uint64_t known_cycles = 0;

	row->period =
		(struct xt_top_figures){ .exits = usage->exits, .hypercalls = usage->hypercalls };
	for (int state = 0; state < XT_RUNSTATE_UNKNOWN; state++) {
		row->period.ns[state] = xt_cycles_to_ns(usage->cycles[state], khz);
		known_cycles += usage->cycles[state];
	}
	/* Xen may be too new to tell how many there are, or have been asked before it made them. */
	if (period_ns)
		row->vcpus =
			xt_max(row->vcpus, (known_cycles + period->cycles - 1) / period->cycles);
	row->period.ns[XT_RUNSTATE_UNKNOWN] =
		xt_cycles_to_ns(period->cycles * row->vcpus - known_cycles, khz);

	for (int state = 0; state < XT_RUNSTATE_COUNT; state++)
		row->total.ns[state] += row->period.ns[state];
	row->total.exits += usage->exits;
	row->total.hypercalls += usage->hypercalls;
}

static void fill_sheet(struct xt_top_sheet *sheet, const struct xt_period *period, uint32_t khz)
{
	sheet->total.ns += sheet->period.ns = xt_cycles_to_ns(period->cycles, khz);
	sheet->total.exits += sheet->period.exits = period->exits;
	sheet->total.hypercalls += sheet->period.hypercalls = period->hypercalls;
	sheet->total.lost_records += sheet->period.lost_records = period->lost_records;
	sheet->total.gaps += sheet->period.gaps = period->gaps;
	sheet->total.cpu_ns += sheet->period.cpu_ns;
	sheet->total.busy_ns += sheet->period.busy_ns;
	for (size_t i = 0; i < sheet->row_count; i++)
		fill_row(&sheet->rows[i], period, khz);
}

int xt_gauge_read(struct xt_gauge *gauge, const struct xt_top_sheet **sheet, struct xt_error *err)
{
	gauge->sheet.period = (struct xt_top_host){ 0 };
	measure_busy(gauge);

	int result = xt_tap_drain(gauge->tap, take_window, gauge, err) ?: catch_up(gauge, err);
	if (result)
		return result;

	const struct xt_period *period =
		xt_meter_end_period(gauge->meter, xt_tap_watermark(gauge->tap));
	if (!period || update_rows(gauge))
		return XT_FAIL_MEMORY(err);
	fill_sheet(&gauge->sheet, period, xt_xen_borrow_host(gauge->xen)->cpu_khz);
	give_hints(gauge);
	*sheet = &gauge->sheet;
	return 0;
}
