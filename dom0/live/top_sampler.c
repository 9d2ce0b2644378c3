#include "dom0/live/top_sampler.h"

#include <stdlib.h>

#include "dom0/live/live_host.h"
#include "dom0/live/top_stats.h"
#include "formats/base/clock.h"
#include "formats/xentrace/classes.h"
#include "formats/xentrace/patches.h"

/* Records are kept until the watermark passes them, so this bounds the memory. */
#define ASK_INTERVAL_NS (250 * XT_NS_PER_MS)
#define WARM_UP_NS (100 * XT_NS_PER_MS)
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
	struct xt_top_options options;
	struct xt_live_host host;
	struct xt_top_stats *stats;
	uint64_t edition;     /* of the trace, when the rows were made */
	uint64_t deadline_ns; /* of this period */
	bool has_core_scheduling;
	struct idleness idleness;
	struct xt_top_sample sample;
	struct xt_arena arena; /* has its vCPUs and devices */
};

static void read_idleness(struct xt_top_sampler *sampler, struct idleness *idleness)
{
	idleness->read_ns = xt_xen_read_idle_ns(sampler->options.xen, idleness->idle_ns)
				    ? 0
				    : xt_monotonic_ns();
}

/* Xen's idle times are right even where records were lost. */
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
		/* If the CPU then turns out to have no record, it did the same throughout. */
		if (now.idle_ns[cpu] - before->idle_ns[cpu] > passed_ns / 2)
			xt_top_stats_hint(sampler->stats,
					  (struct xt_vcpu_id){ XT_DOMAIN_IDLE, cpu }, XT_RUNNING,
					  cpu);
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
	struct xt_top_row row = {
		.id = domain->id, .name = domain->name, .shown = domain->shown, .is_new = true
	};

	snprintf(row.uuid, sizeof(row.uuid), "%s", domain->uuid ?: "");
	row.vcpus = xt_min(xt_kv_number(domain->item, "vcpus"), XT_MAX_VCPUS);
	for (size_t i = 0; i < old->row_count; i++) {
		if (old->rows[i].id != row.id || strcmp(old->rows[i].uuid, row.uuid) != 0)
			continue;
		row.total = old->rows[i].total;
		row.is_paused = old->rows[i].is_paused;
		row.is_new = false;
	}
	return row;
}

/* The rows borrow the trace's names, so this is the only place that updates its domains. */
static int update_rows(struct xt_top_sampler *sampler, struct xt_error *err)
{
	struct xt_live_trace *live = sampler->host.trace;
	const struct xt_domains *domains = &xt_live_trace_cursor(live).trace->hosts->domains;
	size_t count = 0;

	xt_live_host_update_domains(&sampler->host);
	if (sampler->edition == xt_live_trace_edition(live))
		return 0;
	sampler->edition = xt_live_trace_edition(live);

	struct xt_top_row *rows = calloc(domains->count + 1, sizeof(*rows));
	if (!rows)
		return XT_FAIL_MEMORY(err);
	for (uint32_t id = 0; id < XT_DOMAIN_IDLE; id++) {
		const struct xt_known_domain *domain = xt_domains_find(domains, id, UINT64_MAX);

		if (domain && !xt_kv_borrow_text(domain->item, "ended"))
			rows[count++] = make_row(&sampler->sample, domain);
	}
	free(sampler->sample.rows);
	sampler->sample.rows = rows;
	sampler->sample.row_count = count;
	return 0;
}

static int begin_period(struct xt_top_sampler *sampler, struct xt_error *err)
{
	uint64_t time = xt_ring_client_watermark(sampler->host.ring_client);
	size_t vcpu_count = 0;

	for (size_t i = 0; i < sampler->sample.row_count; i++)
		vcpu_count += sampler->sample.rows[i].vcpus;
	if (xt_top_stats_begin_period(sampler->stats, time, vcpu_count, err))
		return -ENOMEM;
	XT_EACH (row, sampler->sample.rows, sampler->sample.row_count) {
		row->is_new = false;
		for (struct xt_vcpu_id who = { row->id }; who.vcpu < row->vcpus; who.vcpu++) {
			uint16_t cpu = 0;

			if (!xt_top_stats_wants_hint(sampler->stats, who))
				continue;

			enum xt_runstate state =
				xt_domain_read_runstate(sampler->options.xen, who, &cpu);
			xt_top_stats_hint(sampler->stats, who, state, cpu);
		}
	}
	return 0;
}

/* Where the host's TSC cannot be read, a watermark needs a record. Our own sleep makes one. */
static int find_first_watermark(struct xt_top_sampler *sampler, struct xt_error *err)
{
	for (int step = 0; step < FIRST_RECORD_STEPS; step++) {
		read_idleness(sampler, &sampler->idleness);

		int result = xt_live_host_read(&sampler->host, true, err);
		if (result || xt_ring_client_watermark(sampler->host.ring_client))
			return result;
		xt_sleep_ns(FIRST_RECORD_STEP_NS);
	}
	return XT_FAIL(err, ETIMEDOUT, "no-records",
		       "Xen has written no record, so its clock is not known; see `xl dmesg`");
}

/* NULL comes with @err. */
static const struct xt_period *end_period(struct xt_top_sampler *sampler, struct xt_error *err)
{
	sampler->sample.period = (struct xt_top_host){ 0 };
	measure_busy(sampler);
	if (xt_live_host_read(&sampler->host, true, err))
		return NULL;

	const struct xt_period *period = xt_top_stats_end_period(
		sampler->stats, xt_ring_client_watermark(sampler->host.ring_client));
	if (period && update_rows(sampler, err) == 0)
		return period;
	(void)XT_FAIL_MEMORY(err);
	return NULL;
}

/*
 * A short period that is not shown. Without it, `why` would not know in the first one who has the
 * CPUs that make no records, and would take a pinned guest's host to be full.
 */
static int warm_up(struct xt_top_sampler *sampler, struct xt_error *err)
{
	if (begin_period(sampler, err))
		return -ENOMEM;
	xt_sleep_ns(WARM_UP_NS);
	return end_period(sampler, err) ? begin_period(sampler, err) : -EIO;
}

int xt_top_sampler_open(const struct xt_top_options *options, struct xt_top_sampler **out,
			struct xt_error *err)
{
	struct xt_traced_host host = xt_live_host_describe(options->xen);
	const struct xt_host *xen = xt_xen_borrow_host(options->xen);
	/* Arm has no vendor, and logs exits only with the patches that also log its hypercalls. */
	bool has_rates =
		options->has_rates && (*xen->cpu_vendor || xen->features & XT_FEATURE_HYPERCALLS);
	uint32_t mask = XT_MASK_RUNSTATES | (has_rates ? MASK_EXITS | MASK_PV_ENTRIES : 0);
	struct xt_ring_client_options rings = { options->xen, xt_selection_of_mask(mask),
						.notes = options->notes,
						.samples_devices = options->has_devices };
	struct xt_top_sampler *sampler = *out = calloc(1, sizeof(*sampler));

	host.siblings = 1;
	if (xt_xen_read_online_cpus(options->xen, &host.all_cpus))
		host.all_cpus = xt_cpuset_first(host.cpu_count);
	if (sampler)
		sampler->stats = xt_top_stats_create(&host);
	if (!sampler || !sampler->stats)
		return XT_FAIL_MEMORY(err);
	sampler->options = *options;
	sampler->host.trace = xt_top_stats_borrow_trace(sampler->stats);
	sampler->sample.has_rates = has_rates;
	sampler->sample.has_devices = options->has_devices;
	sampler->has_core_scheduling = xt_xen_has_core_scheduling(options->xen);

	int result = xt_live_host_watch_domains(&sampler->host, options->xen, &options->notes, err);
	if (result == 0)
		result = xt_ring_client_open(&rings, &sampler->host.ring_client, err);
	if (result == 0)
		result = find_first_watermark(sampler, err);
	if (result == 0)
		result = update_rows(sampler, err) ?: warm_up(sampler, err);
	sampler->deadline_ns = xt_monotonic_ns() + options->interval_ns;
	return result;
}

bool xt_top_sampler_close(struct xt_top_sampler *sampler)
{
	if (!sampler)
		return true;

	bool has_stopped = xt_live_host_release(&sampler->host);
	xt_top_stats_destroy(sampler->stats);
	xt_arena_release(&sampler->arena);
	free(sampler->sample.rows);
	free(sampler);
	return has_stopped;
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
	/* We lack the count of vCPUs if Xen is too new, or we asked before they existed. */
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
	sample->total.sampled_us += sample->period.sampled_us;
	sample->total.cpu_ns += sample->period.cpu_ns;
	sample->total.busy_ns += sample->period.busy_ns;
	for (size_t i = 0; i < sample->row_count; i++)
		fill_row(&sample->rows[i], period, khz);
}

static bool fill_vcpus(struct xt_top_sampler *sampler, struct xt_top_row *row, uint64_t cycles,
		       uint32_t khz)
{
	row->vcpu_periods =
		xt_arena_allocate(&sampler->arena, row->vcpus + 1, sizeof(*row->vcpu_periods));
	for (uint32_t vcpu = 0; row->vcpu_periods && vcpu < row->vcpus; vcpu++) {
		const uint64_t *known = xt_top_stats_borrow_vcpu_cycles(
			sampler->stats, (struct xt_vcpu_id){ row->id, vcpu });
		uint64_t *ns = row->vcpu_periods[vcpu].ns;
		uint64_t unknown = cycles;

		for (int state = 0; state < XT_RUNSTATE_UNKNOWN; state++) {
			ns[state] = xt_cycles_to_ns(known[state], khz);
			unknown -= xt_min(known[state], unknown);
		}
		ns[XT_RUNSTATE_UNKNOWN] = xt_cycles_to_ns(unknown, khz);
	}
	return row->vcpu_periods;
}

/* The sample has a copy, since keys may redraw it while the next period is counted. */
static bool fill_devices(struct xt_top_sampler *sampler)
{
	const struct xt_top_devices *all = xt_top_stats_borrow_devices(sampler->stats);
	struct xt_top_device *copy =
		xt_arena_allocate(&sampler->arena, all->count + 1, sizeof(*copy));
	size_t next = 0;

	if (!copy)
		return false;
	for (size_t i = 0; i < all->count; i++)
		copy[i] = all->list[i];
	sampler->sample.period.sampled_us = all->sampled_us;
	XT_EACH (row, sampler->sample.rows, sampler->sample.row_count) {
		while (next < all->count && copy[next].domain < row->id)
			next++;
		row->devices = &copy[next];
		while (next < all->count && copy[next].domain == row->id)
			next++;
		row->device_count = &copy[next] - row->devices;
	}
	return true;
}

/* A live trace does not follow a core's siblings, which `why` needs under core scheduling. */
static void fill_verdict(struct xt_top_sampler *sampler, struct xt_top_row *row,
			 const struct xt_period *period)
{
	bool was_paused = row->is_paused;
	struct xt_domain domain;

	row->is_paused = period->domains[row->id].is_offline_at_an_end &&
			 xt_domain_find(sampler->options.xen, row->id, &domain) == 0 &&
			 domain.id == row->id && domain.is_paused && !domain.shutdown;
	row->verdict = xt_top_stats_judge(sampler->stats, row->id, was_paused || row->is_paused);
	if (row->is_new || sampler->has_core_scheduling ||
	    xt_top_devices_cast_doubt(&sampler->sample, row))
		row->verdict = (struct xt_top_verdict){ 0 };
}

static int take_sample(struct xt_top_sampler *sampler, struct xt_error *err)
{
	uint32_t khz = xt_xen_borrow_host(sampler->options.xen)->cpu_khz;
	const struct xt_period *period = end_period(sampler, err);

	if (!period)
		return -EIO;
	xt_arena_release(&sampler->arena);
	if (!fill_devices(sampler))
		return XT_FAIL_MEMORY(err);
	fill_sample(&sampler->sample, period, khz);
	XT_EACH (row, sampler->sample.rows, sampler->sample.row_count) {
		fill_verdict(sampler, row, period);
		if (!fill_vcpus(sampler, row, period->cycles, khz))
			return XT_FAIL_MEMORY(err);
	}
	return begin_period(sampler, err);
}

int xt_top_sampler_step(struct xt_top_sampler *sampler, int fd, const struct xt_top_sample **sample,
			struct xt_error *err)
{
	uint64_t interval_ns = sampler->options.interval_ns;
	struct xt_live_host *host = &sampler->host;

	*sample = NULL;
	if (xt_monotonic_ns() >= sampler->deadline_ns) {
		int result = take_sample(sampler, err);

		/* After a stall we go on from now, rather than catch up in short periods. */
		sampler->deadline_ns = xt_max(sampler->deadline_ns + interval_ns,
					      xt_monotonic_ns() + interval_ns / 2);
		*sample = result ? NULL : &sampler->sample;
		return result;
	}
	xt_live_host_wait(host, fd, ASK_INTERVAL_NS, sampler->deadline_ns);

	int result = xt_live_host_read(host, false, err);
	if (result == 0 &&
	    xt_live_trace_advance(host->trace, xt_ring_client_watermark(host->ring_client)))
		return XT_FAIL_MEMORY(err);
	return result;
}
