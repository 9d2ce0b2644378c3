/*
 * `power`: each CPU's time in each C-state and at each frequency, and how long wake-ups took
 *
 * Xen logs an entry and an exit around every sleep, with the state in both. It restores a TSC that
 * stopped before it logs the exit, so the records' own times hold.
 *
 * A change of frequency does not name its CPU. The governor's timer runs on the CPU that it
 * governs, but dom0 can ask for any CPU's change from any other. So a time at one frequency counts
 * only if the records around it agree, and one of them was logged outside dom0.
 */
#include "dom0/analysis/reports/cached_map.h"

enum {
	MAX_ROWS = 256 * 1024,
};

enum want {
	WANT_ENTRY,
	WANT_EXIT,
	WANT_FREQUENCY,
};

enum field {
	FIELD_STATE = 0,
	FIELD_OLD = 0,
	FIELD_NEW,
};

enum phase {
	PHASE_UNSEEN, /* it has logged no sleep since @whole_from */
	PHASE_ASLEEP,
	PHASE_WOKEN, /* and it has run no vCPU since */
	PHASE_AWAKE,
};

struct cpu {
	uint64_t whole_from; /* none of its records are missing since */
	uint32_t open_gaps;

	enum phase phase;
	uint32_t state; /* these four are of its last sleep */
	bool is_chosen;
	uint64_t entered;
	uint64_t exited;

	struct change {
		uint64_t time;
		uint32_t mhz; /* from then on; or 0 if there has been no change */
		bool is_own;
	} change;
};

struct residency {
	uint64_t count;
	uint64_t ticks;
};

struct wakeups {
	struct xt_durations waits;
	uint64_t asleep; /* the part of them before the CPU left its state */
};

struct power {
	struct xt_cached_map cpus;   /* by host and CPU */
	struct xtp_map *c_states;    /* by those, and state */
	struct xtp_map *frequencies; /* by those, and MHz */
	struct xtp_map *by_state;    /* wake-ups, by host and state */
	struct xtp_map *by_domain;   /* wake-ups, by domain and state */
	size_t histograms;
	bool has_sleeps;
	bool has_changes;
};

static void begin(struct xtp_run *run)
{
	struct power *power = run->state;

	xt_cached_map_begin(run, &power->cpus, sizeof(struct cpu), XT_REPORT_MAX_CPUS);
	power->c_states = run->api->new_map(run, sizeof(struct residency), MAX_ROWS);
	power->frequencies = run->api->new_map(run, sizeof(uint64_t), MAX_ROWS);
	power->by_state = run->api->new_map(run, sizeof(struct wakeups), MAX_ROWS);
	power->by_domain = run->api->new_map(run, sizeof(struct wakeups), MAX_ROWS);
}

static uint64_t make_key(uint16_t host, uint16_t cpu)
{
	return xtp_vcpu_key((struct xtp_who){ host, 0, cpu });
}

static struct cpu *find_cpu(struct xtp_run *run, uint64_t key)
{
	struct power *power = run->state;
	struct cpu *cpu = xt_cached_map_find(run, &power->cpus, key, 0);
	const struct xtp_host *host = run->trace->hosts[xtp_who_of_key(key).host];

	if (cpu && !cpu->whole_from)
		cpu->whole_from = xt_larger(host->from, host->whole_from);
	return cpu;
}

static void add_residency(struct xtp_run *run, uint64_t key, const struct cpu *cpu,
			  struct residency more)
{
	struct power *power = run->state;
	struct residency *sum =
		cpu->is_chosen ? run->api->find(power->c_states, key, cpu->state) : NULL;

	if (sum)
		*sum = (struct residency){ sum->count + more.count, sum->ticks + more.ticks };
}

static void on_sleep_event(struct xtp_run *run, uint64_t key, struct cpu *cpu,
			   const struct xtp_event *event)
{
	bool is_entry = event->want == WANT_ENTRY;

	/* An exit that comes first ends a sleep that began before the range. */
	if (is_entry || cpu->phase == PHASE_UNSEEN) {
		cpu->phase = PHASE_ASLEEP;
		cpu->state = event->values[FIELD_STATE];
		cpu->is_chosen = event->is_chosen;
		cpu->entered = is_entry ? event->time : cpu->whole_from;
	}
	if (is_entry) {
		add_residency(run, key, cpu, (struct residency){ .count = 1 });
	} else if (cpu->phase == PHASE_ASLEEP && cpu->state == event->values[FIELD_STATE]) {
		add_residency(run, key, cpu,
			      (struct residency){ .ticks = xt_excess(event->time, cpu->entered) });
		cpu->phase = PHASE_WOKEN;
		cpu->exited = event->time;
	} else {
		cpu->phase = PHASE_AWAKE;
	}
}

static void add_frequency(struct xtp_run *run, uint64_t key, uint32_t mhz, uint64_t ticks)
{
	struct power *power = run->state;
	uint64_t *sum = mhz && ticks ? run->api->find(power->frequencies, key, mhz) : NULL;

	if (sum)
		*sum += ticks;
}

static void on_change(struct xtp_run *run, uint64_t key, struct cpu *cpu,
		      const struct xtp_event *event)
{
	const struct change last = cpu->change;
	uint32_t old = event->values[FIELD_OLD];

	cpu->change = (struct change){ event->time, event->values[FIELD_NEW],
				       event->is_chosen && event->running.domain != 0 };
	if ((!last.mhz || last.mhz == old) && (last.is_own || cpu->change.is_own))
		add_frequency(run, key, old,
			      xt_excess(event->time, last.mhz ? last.time : cpu->whole_from));
}

static void on_event(struct xtp_run *run, const struct xtp_event *event)
{
	struct power *power = run->state;
	uint64_t key = make_key(event->running.host, event->cpu);
	struct cpu *cpu = event->node ? NULL : find_cpu(run, key);

	if (!cpu || cpu->open_gaps)
		return;
	if (event->want == WANT_FREQUENCY && xt_has_field(event, FIELD_NEW)) {
		power->has_changes = true;
		on_change(run, key, cpu, event);
	} else if (event->want != WANT_FREQUENCY && xt_has_field(event, FIELD_STATE)) {
		power->has_sleeps = true;
		on_sleep_event(run, key, cpu, event);
	}
}

/* What the CPU last logged held until @time, after which its records are missing. */
static void cut(struct xtp_run *run, uint64_t key, struct cpu *cpu, uint64_t time)
{
	if (cpu->phase == PHASE_ASLEEP)
		add_residency(run, key, cpu,
			      (struct residency){ .ticks = xt_excess(time, cpu->entered) });
	if (cpu->change.is_own)
		add_frequency(run, key, cpu->change.mhz, xt_excess(time, cpu->change.time));
	*cpu = (struct cpu){ xt_larger(cpu->whole_from, time), cpu->open_gaps };
}

static void on_gap(struct xtp_run *run, uint16_t host, uint16_t number, uint64_t time, bool begins)
{
	uint64_t key = make_key(host, number);
	struct cpu *cpu = find_cpu(run, key);

	if (!cpu)
		return;
	cut(run, key, cpu, time);
	if (begins)
		cpu->open_gaps++;
	else if (cpu->open_gaps)
		cpu->open_gaps--;
}

static void add_wakeup(struct xtp_run *run, struct wakeups *wakeups, const struct cpu *cpu,
		       const struct xtp_stay *stay)
{
	if (!wakeups)
		return;
	xt_durations_add(run, &wakeups->waits, stay->to - stay->began);
	wakeups->asleep += cpu->exited - stay->began;
}

/* A wake-up counts if the CPU was asleep at that moment, and ran this vCPU first when it woke. */
static void on_stay(struct xtp_run *run, const struct xtp_stay *stay)
{
	struct power *power = run->state;

	if (!power->has_sleeps || stay->after != XTP_RUNNING || stay->who.domain == XTP_IDLE)
		return;

	struct cpu *cpu = find_cpu(run, make_key(stay->who.host, stay->cpu));
	if (!cpu || cpu->phase != PHASE_WOKEN || stay->to < cpu->exited)
		return;
	cpu->phase = PHASE_AWAKE;
	if (stay->state != XTP_RUNNABLE || stay->before != XTP_BLOCKED ||
	    stay->began < cpu->entered || stay->began > cpu->exited ||
	    !run->api->is_chosen(run, stay->who))
		return;

	struct wakeups *all =
		run->api->find(power->by_state, make_key(stay->who.host, 0), cpu->state);
	if (all && !all->waits.count)
		xt_durations_keep_histogram(run, &all->waits, &power->histograms);
	add_wakeup(run, all, cpu, stay);
	add_wakeup(run, run->api->find(power->by_domain, xtp_domain_key(stay->who), cpu->state),
		   cpu, stay);
}

static const struct xtp_column c_states_columns[] = {
	{ "host", XTP_HOST, XTP_KEY },
	{ "cpu", XTP_ID, XTP_KEY },
	{ "state", XTP_ID, XTP_KEY },
	{ "count", XTP_COUNT, 0 },
	{ "residency", XTP_DURATION, 0 },
	{ "share", XTP_SHARE, XTP_COMPARED },
	{ 0 },
};

static const struct xtp_column frequencies_columns[] = {
	{ "host", XTP_HOST, XTP_KEY },	      { "cpu", XTP_ID, XTP_KEY },
	{ "mhz", XTP_ID, XTP_KEY },	      { "residency", XTP_DURATION, 0 },
	{ "share", XTP_SHARE, XTP_COMPARED }, { 0 },
};

static const struct xtp_column wakeups_columns[] = {
	{ "host", XTP_HOST, XTP_KEY },	  { "state", XTP_ID, XTP_KEY },
	{ "count", XTP_COUNT, 0 },	  { "mean", XTP_DURATION, XTP_COMPARED },
	{ "p99", XTP_DURATION, 0 },	  { "max", XTP_DURATION, 0 },
	{ "asleep_share", XTP_SHARE, 0 }, { 0 },
};

static const struct xtp_column domain_wakeups_columns[] = {
	{ "domain", XTP_DOMAIN, XTP_KEY },
	{ "state", XTP_ID, XTP_KEY },
	{ "count", XTP_COUNT, 0 },
	{ "waited", XTP_DURATION, XTP_RANKS },
	{ "mean", XTP_DURATION, XTP_COMPARED },
	{ "max", XTP_DURATION, 0 },
	{ 0 },
};

static void report_residencies(struct xtp_run *run)
{
	const struct power *power = run->state;
	struct xtp_table *table =
		xt_add_table(run, "c_states", "C-states", XTP_ROWS, c_states_columns);
	const struct residency *sum;
	const uint64_t *ticks;
	uint64_t keys[2];

	for (size_t i = 0; (sum = run->api->entry(power->c_states, i, keys)); i++) {
		struct xtp_who where = xtp_who_of_key(keys[0]);

		XT_ADD_ROW(run, table, xtp_domain(where), xtp_number(where.vcpu),
			   xtp_number(keys[1]), xtp_number(sum->count), xtp_number(sum->ticks),
			   xt_ratio(sum->ticks, xtp_host_ticks(run->trace, where.host)));
	}
	table = xt_add_table(run, "frequencies", "Frequencies that Xen asked for", XTP_ROWS,
			     frequencies_columns);
	for (size_t i = 0; (ticks = run->api->entry(power->frequencies, i, keys)); i++) {
		struct xtp_who where = xtp_who_of_key(keys[0]);

		XT_ADD_ROW(run, table, xtp_domain(where), xtp_number(where.vcpu),
			   xtp_number(keys[1]), xtp_number(*ticks),
			   xt_ratio(*ticks, xtp_host_ticks(run->trace, where.host)));
	}
}

static void report_wakeups(struct xtp_run *run)
{
	const struct power *power = run->state;
	struct xtp_table *table = xt_add_table(
		run, "wakeups", "From waking a vCPU to running it, by the CPU's C-state", XTP_ROWS,
		wakeups_columns);
	const struct wakeups *each;
	uint64_t keys[2];

	for (size_t i = 0; (each = run->api->entry(power->by_state, i, keys)); i++)
		XT_ADD_ROW(run, table, xtp_domain(xtp_who_of_key(keys[0])), xtp_number(keys[1]),
			   xtp_number(each->waits.count), xt_mean_cell(&each->waits),
			   xt_percentile_cell(run, &each->waits, 99), xt_max_cell(&each->waits),
			   xt_ratio(each->asleep, each->waits.sum));
	table = xt_add_table(run, "domain_wakeups", "The same, by domain", XTP_ROWS,
			     domain_wakeups_columns);
	for (size_t i = 0; (each = run->api->entry(power->by_domain, i, keys)); i++)
		XT_ADD_ROW(run, table, xtp_domain(xtp_who_of_key(keys[0])), xtp_number(keys[1]),
			   xtp_number(each->waits.count), xt_sum_cell(&each->waits),
			   xt_mean_cell(&each->waits), xt_max_cell(&each->waits));
}

static void report(struct xtp_run *run)
{
	struct power *power = run->state;
	struct cpu *cpu;
	uint64_t keys[2];

	for (size_t i = 0; (cpu = run->api->entry(power->cpus.map, i, keys)); i++) {
		const struct xtp_host *host = run->trace->hosts[xtp_who_of_key(keys[0]).host];

		cut(run, keys[0], cpu, xt_smaller(host->to, host->whole_to));
	}
	report_residencies(run);
	report_wakeups(run);
	if (!run->is_shown)
		return;
	xt_note_missing_histograms(run, power->histograms);
	if (power->has_sleeps)
		xt_expect_class(run, "sched.min", "wake-ups");
	else if (!power->has_changes)
		run->api->note(
			run, "no-events",
			"no CPU logged a C-state or a frequency; `-e sched.min,hw.pm` records them, on x86 where Xen manages them, as `xenpm get-cpuidle-states` and `xenpm get-cpufreq-para` show");
}

const struct xtp_plugin xt_report_power = {
	XT_REPORT("power", struct power),
	.summary = "C-states, frequencies, and the wake-up latency after each state",
	.wants =
		(const struct xtp_want[]){
			[WANT_ENTRY] = { "hw.pm.idle_entry", { "c_state" } },
			[WANT_EXIT] = { "hw.pm.idle_exit", { "c_state" } },
			[WANT_FREQUENCY] = { "hw.pm.freq_change", { "old", "new" } },
			{ 0 },
		},
	.begin = begin,
	.event = on_event,
	.stay = on_stay,
	.gap = on_gap,
	.report = report,
};
