#include "dom0/live/top_sampler.h"

#include <stdlib.h>

#include "dom0/live/live_domains.h"
#include "dom0/ringd/ring_client.h"
#include "dom0/trace/live/live_source.h"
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

struct xt_top_sampler {
	struct xt_xen *xen;
	struct xt_ring_client *ring_client;
	struct xt_live_source *live_source;
	struct xt_top_stats *meter;
	uint64_t asked_ns;
	struct idleness idleness;

	struct xt_live_domains live_domains;
	struct xt_description description;
	struct xt_domains domains;
	struct xt_top_sample sample;
};

static void take_window(void *context, uint32_t cpu, const uint32_t *records, size_t len)
{
	xt_live_source_add(((struct xt_top_sampler *)context)->live_source, cpu, records, len);
}

static void take_event(void *context, const struct xt_event *event)
{
	xt_top_stats_follow(((struct xt_top_sampler *)context)->meter, event);
}

static void read_idleness(struct xt_top_sampler *sampler, struct idleness *idleness)
{
	idleness->read_ns =
		xt_xen_read_idle_ns(sampler->xen, idleness->idle_ns) ? 0 : xt_monotonic_ns();
}

/* Xen's own account holds even where records were lost. */
static void measure_busy(struct xt_top_sampler *sampler)
{
	const struct idleness *before = &sampler->idleness;
	struct xt_top_sample *sample = &sampler->sample;
	struct idleness now = { 0 };

	read_idleness(sampler, &now);
	sample->cpus = 0;
	for (size_t cpu = 0; now.read_ns && before->read_ns && cpu < XT_MAX_CPUS; cpu++) {
		uint64_t passed_ns = now.read_ns - before->read_ns;

		if (!before->idle_ns[cpu] || now.idle_ns[cpu] < before->idle_ns[cpu])
			continue;
		sample->cpus++;
		sample->period.cpu_ns += passed_ns;
		sample->period.busy_ns +=
			passed_ns - xt_min(now.idle_ns[cpu] - before->idle_ns[cpu], passed_ns);
	}
	sampler->idleness = now;
}

static struct xt_top_row make_row(const struct xt_top_sample *old,
				  const struct xt_known_domain *domain)
{
	struct xt_top_row row = { .id = domain->id, .name = domain->name, .shown = domain->shown };
	uint64_t vcpus = 0;

	snprintf(row.uuid, sizeof(row.uuid), "%s", domain->uuid ?: "");
	xt_kv_get_number(domain->item, "vcpus", &vcpus);
	row.vcpus = xt_min(vcpus, XT_MAX_VCPUS);
	for (size_t i = 0; i < old->row_count; i++) {
		if (old->rows[i].id == row.id && strcmp(old->rows[i].uuid, row.uuid) == 0)
			row.total = old->rows[i].total;
	}
	return row;
}

static int make_rows(struct xt_top_sampler *sampler)
{
	struct xt_top_row *rows = calloc(sampler->domains.count + 1, sizeof(*rows));
	size_t count = 0;

	if (!rows)
		return -ENOMEM;
	for (uint32_t id = 0; id < XT_DOMAIN_IDLE; id++) {
		const struct xt_known_domain *domain =
			xt_domains_find(&sampler->domains, id, UINT64_MAX);

		if (domain && !xt_kv_borrow_text(domain->item, "ended"))
			rows[count++] = make_row(&sampler->sample, domain);
	}
	free(sampler->sample.rows);
	sampler->sample.rows = rows;
	sampler->sample.row_count = count;
	return 0;
}

static int update_rows(struct xt_top_sampler *sampler)
{
	struct xt_description fresh = { 0 };

	int result = xt_live_domains_read(&sampler->live_domains, &fresh);
	if (result <= 0) {
		xt_description_release(&fresh);
		return result;
	}
	xt_domains_release(&sampler->domains);
	xt_description_release(&sampler->description);
	sampler->description = fresh;
	return xt_domains_gather(&sampler->domains, &sampler->description) ?: make_rows(sampler);
}

static void give_hints(struct xt_top_sampler *sampler)
{
	size_t vcpu_count = 0;

	for (size_t i = 0; i < sampler->sample.row_count; i++)
		vcpu_count += sampler->sample.rows[i].vcpus;
	xt_top_stats_forget_departed(sampler->meter, vcpu_count);
	for (size_t i = 0; i < sampler->sample.row_count; i++) {
		const struct xt_top_row *row = &sampler->sample.rows[i];

		for (struct xt_vcpu_id who = { row->id }; who.vcpu < row->vcpus; who.vcpu++) {
			uint16_t cpu = 0;

			if (!xt_top_stats_wants_hint(sampler->meter, who))
				continue;

			enum xt_runstate state = xt_domain_read_runstate(sampler->xen, who, &cpu);
			xt_top_stats_hint(sampler->meter, who, state, cpu);
		}
	}
}

/* Where the host's TSC cannot be read it takes a record, which our own sleep brings about. */
static int find_first_watermark(struct xt_top_sampler *sampler, struct xt_error *err)
{
	for (int step = 0; step < FIRST_RECORD_STEPS; step++) {
		read_idleness(sampler, &sampler->idleness);

		int result = xt_ring_client_drain(sampler->ring_client, take_window, sampler, err);
		if (result || xt_ring_client_watermark(sampler->ring_client))
			return result;
		xt_sleep_ns(FIRST_RECORD_STEP_NS);
	}
	return XT_FAIL(err, ETIMEDOUT, "no-records",
		       "Xen has written no record, so its clock is not known; see `xl dmesg`");
}

int xt_top_sampler_open(struct xt_xen *xen, bool has_rates, const struct xt_notes *notes,
			struct xt_top_sampler **out, struct xt_error *err)
{
	const struct xt_host *host = xt_xen_borrow_host(xen);
	uint32_t mask = XT_MASK_RUNSTATES | (has_rates ? MASK_EXITS | MASK_PV_ENTRIES : 0);
	struct xt_ring_client_options options = { xen, xt_selection_of_mask(mask),
						  .notes = *notes };
	struct xt_top_sampler *sampler = *out = calloc(1, sizeof(*sampler));

	if (sampler)
		sampler->live_source = xt_live_source_create(host->cpu_count, take_event, sampler);
	if (!sampler || !sampler->live_source)
		return XT_FAIL_MEMORY(err);
	sampler->xen = xen;
	sampler->sample.has_rates = has_rates;

	int result = xt_live_domains_start(&sampler->live_domains, xen, notes, err);
	if (result == 0)
		result = xt_ring_client_open(&options, &sampler->ring_client, err);
	if (result == 0)
		result = find_first_watermark(sampler, err);
	if (result)
		return result;

	sampler->meter = xt_top_stats_create(xt_ring_client_watermark(sampler->ring_client),
					     strcmp(host->cpu_vendor, "AuthenticAMD") == 0 ||
						     strcmp(host->cpu_vendor, "HygonGenuine") == 0);
	if (!sampler->meter || update_rows(sampler))
		return XT_FAIL_MEMORY(err);
	give_hints(sampler);
	return 0;
}

bool xt_top_sampler_close(struct xt_top_sampler *sampler)
{
	if (!sampler)
		return true;

	xt_ring_client_close(sampler->ring_client);
	bool has_stopped = xt_live_domains_stop(&sampler->live_domains);
	xt_live_source_destroy(sampler->live_source);
	xt_top_stats_destroy(sampler->meter);
	xt_domains_release(&sampler->domains);
	xt_description_release(&sampler->description);
	free(sampler->sample.rows);
	free(sampler);
	return has_stopped;
}

static int catch_up(struct xt_top_sampler *sampler, struct xt_error *err)
{
	return xt_live_source_run(sampler->live_source,
				  xt_ring_client_watermark(sampler->ring_client))
		       ? XT_FAIL_MEMORY(err)
		       : 0;
}

int xt_top_sampler_follow(struct xt_top_sampler *sampler, uint64_t deadline_ns,
			  struct xt_error *err)
{
	struct pollfd fds[XT_RING_CLIENT_FDS];
	uint64_t now_ns = xt_monotonic_ns();

	if (now_ns - sampler->asked_ns >= ASK_INTERVAL_NS) {
		xt_ring_client_ask(sampler->ring_client);
		sampler->asked_ns = now_ns;
	}
	xt_ring_client_fill_poll(sampler->ring_client, fds);
	poll(fds, XT_RING_CLIENT_FDS,
	     xt_poll_timeout_ms(xt_min(deadline_ns, sampler->asked_ns + ASK_INTERVAL_NS)));
	return xt_ring_client_read(sampler->ring_client, take_window, sampler, err)
		       ?: catch_up(sampler, err);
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

static void fill_sample(struct xt_top_sample *sample, const struct xt_period *period, uint32_t khz)
{
	sample->total.ns += sample->period.ns = xt_cycles_to_ns(period->cycles, khz);
	sample->total.exits += sample->period.exits = period->exits;
	sample->total.hypercalls += sample->period.hypercalls = period->hypercalls;
	sample->total.lost_records += sample->period.lost_records = period->lost_records;
	sample->total.gaps += sample->period.gaps = period->gaps;
	sample->total.cpu_ns += sample->period.cpu_ns;
	sample->total.busy_ns += sample->period.busy_ns;
	for (size_t i = 0; i < sample->row_count; i++)
		fill_row(&sample->rows[i], period, khz);
}

int xt_top_sampler_read(struct xt_top_sampler *sampler, const struct xt_top_sample **sample,
			struct xt_error *err)
{
	sampler->sample.period = (struct xt_top_host){ 0 };
	measure_busy(sampler);

	int result = xt_ring_client_drain(sampler->ring_client, take_window, sampler, err)
			     ?: catch_up(sampler, err);
	if (result)
		return result;

	const struct xt_period *period = xt_top_stats_end_period(
		sampler->meter, xt_ring_client_watermark(sampler->ring_client));
	if (!period || update_rows(sampler))
		return XT_FAIL_MEMORY(err);
	fill_sample(&sampler->sample, period, xt_xen_borrow_host(sampler->xen)->cpu_khz);
	give_hints(sampler);
	*sample = &sampler->sample;
	return 0;
}
