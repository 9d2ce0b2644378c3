/*
 * VM exits: how many, why, and what they cost
 *
 * An exit lasts until its vCPU's next entry, which may be on another CPU and much later:
 *
 *	exit |-- running --|-- blocked --|-- runnable --|-- running --| entry
 *	          cost          sleep           wait          cost
 *
 * Only the running parts are Xen's work. Counted in full, a halt would dwarf every other reason.
 *
 * A trace without runstates cannot be split so. Exits are then timed in full, and have no cost. If
 * it does not even say who runs, an exit ends at its CPU's next entry, perhaps another vCPU's.
 */
#include "dom0/analysis/reports/cached_map.h"
#include "dom0/analysis/reports/io_names.h"
#include "dom0/analysis/reports/topk.h"

enum {
	MAX_VCPUS = 8 * 1024,
	MAX_REASONS = 4 * 1024,
	MAX_TARGETS = 2 * 1024,
};

/* What an access is made to. */
enum space {
	PORTS,
	MSRS,
	MMIO,
	SPACES,
};

enum {
	WANT_EXIT,
	WANT_ENTRY,
	WANT_ACCESSES, /* a read and a write for each space */
};

enum {
	FIELD_REASON,
	FIELD_RIP,
};

static const struct xtp_want wants[] = {
	[WANT_EXIT] = { "hvm.exit", { "reason", "rip" } },
	[WANT_ENTRY] = { "hvm.entry" },
	[WANT_ACCESSES + 2 * PORTS] = { "hvm.ioport_read", { "port" } },
	{ "hvm.ioport_write", { "port" } },
	[WANT_ACCESSES + 2 * MSRS] = { "hvm.msr_read", { "msr" } },
	{ "hvm.msr_write", { "msr" } },
	[WANT_ACCESSES + 2 * MMIO] = { "hvm.iomem_read", { "gpa" } },
	{ "hvm.iomem_write", { "gpa" } },
	{ 0 },
};

struct account {
	uint64_t count;
	struct xt_durations costs;
	uint64_t sleep;
	uint64_t wait;
	const char *reason;
};

struct open_exit {
	bool is_open;
	uint64_t time;
	uint64_t gap_marks; /* how many starts and ends of gaps had come by then */
	uint64_t sleep;
	uint64_t wait;
	/* Each may be NULL. */
	struct account *reason;
	struct account *target;
	struct xt_topk_entry *address;
	uint64_t address_keys[2];
};

struct vcpu {
	struct account account;
	struct open_exit exit;
};

struct exits {
	bool has_runstates;
	uint64_t count;
	uint64_t count_by_cpu; /* those that were timed to their CPU's next entry */
	uint64_t gap_marks;
	int64_t open_gaps;
	size_t histograms;
	struct xt_cached_map cpu_exits;	     /* by host and CPU, where the vCPU is not known */
	struct xt_cached_map last_gap_marks; /* by host and CPU */
	struct xt_cached_map vcpus;
	struct xt_cached_map reasons;	      /* by domain and reason */
	struct xt_topk addresses;	      /* by domain and reason, and rip */
	struct xt_cached_map targets[SPACES]; /* by domain and direction, and target */
};

static void begin(struct xtp_run *run)
{
	struct exits *exits = run->state;

	exits->has_runstates = run->api->has_class(run, "sched.min");
	xt_cached_map_begin(run, &exits->last_gap_marks, sizeof(uint64_t), XT_REPORT_MAX_CPUS);
	xt_cached_map_begin(run, &exits->cpu_exits, sizeof(struct open_exit), XT_REPORT_MAX_CPUS);
	xt_cached_map_begin(run, &exits->vcpus, sizeof(struct vcpu), MAX_VCPUS);
	xt_cached_map_begin(run, &exits->reasons, sizeof(struct account), MAX_REASONS);
	for (int space = 0; space < SPACES; space++)
		xt_cached_map_begin(run, &exits->targets[space], sizeof(struct account),
				    MAX_TARGETS);
}

static struct vcpu *find_vcpu(struct xtp_run *run, struct xtp_who who)
{
	struct exits *exits = run->state;

	return xt_cached_map_find(run, &exits->vcpus, xtp_vcpu_key(who), 0);
}

/* The exit that an event belongs to, or NULL if there is no way to tell. */
static inline struct open_exit *find_exit(struct xtp_run *run, const struct xtp_event *event,
					  struct vcpu *vcpu)
{
	struct exits *exits = run->state;

	if (event->running.domain != XTP_NOBODY)
		return vcpu ? &vcpu->exit : NULL;
	if (exits->has_runstates)
		return NULL;
	return xt_cached_map_find(run, &exits->cpu_exits, event->running.host, event->cpu);
}

static void count_reason(struct xtp_run *run, const struct xtp_event *event, struct open_exit *exit)
{
	struct exits *exits = run->state;
	uint64_t key = xt_owned_key(event->running, event->values[FIELD_REASON]);

	exit->reason = xt_cached_map_find(run, &exits->reasons, key, 0);
	if (!exit->reason)
		return;
	if (!exit->reason->count++) {
		exit->reason->reason = xt_name_value(run, event, FIELD_REASON);
		xt_durations_keep_histogram(run, &exit->reason->costs, &exits->histograms);
	}
	exit->address_keys[0] = key;
	exit->address_keys[1] = event->values[FIELD_RIP];
	exit->address = xt_topk_count(&exits->addresses, key, event->values[FIELD_RIP]);
	if (exit->address)
		exit->address->name = exit->reason->reason;
}

static void on_vm_exit(struct xtp_run *run, const struct xtp_event *event, struct vcpu *vcpu)
{
	struct exits *exits = run->state;
	struct open_exit unkept;
	struct open_exit *exit = find_exit(run, event, vcpu) ?: &unkept;

	exit->is_open = false;
	if (!event->is_chosen)
		return;

	exits->count++;
	if (vcpu)
		vcpu->account.count++;
	*exit = (struct open_exit){
		.is_open = true,
		.time = event->time,
		.gap_marks = exits->gap_marks,
	};
	if (xt_has_field(event, FIELD_REASON))
		count_reason(run, event, exit);
}

static void on_access(struct xtp_run *run, const struct xtp_event *event, struct vcpu *vcpu)
{
	struct exits *exits = run->state;
	unsigned int access = event->want - WANT_ACCESSES;

	if (!event->is_chosen || !xt_has_field(event, 0))
		return;

	struct account *target =
		xt_cached_map_find(run, &exits->targets[access / 2],
				   xt_owned_key(event->running, access % 2), event->values[0]);
	if (!target)
		return;
	target->count++;
	/* One instruction may make several accesses, and its cost must be counted once. */
	struct open_exit *exit = find_exit(run, event, vcpu);
	if (exit && !exit->target)
		exit->target = target;
}

/* A gap on a CPU that the vCPU has since left shows in its stays, if the trace has runstates. */
static bool follows_gap(struct xtp_run *run, const struct xtp_event *entry,
			const struct open_exit *exit)
{
	struct exits *exits = run->state;

	if (!exits->has_runstates && entry->running.domain != XTP_NOBODY)
		return exits->open_gaps > 0 || exits->gap_marks != exit->gap_marks;
	if (exits->gap_marks == exit->gap_marks)
		return false;

	const uint64_t *last_mark =
		xt_cached_map_find(run, &exits->last_gap_marks, entry->running.host, entry->cpu);
	return !last_mark || *last_mark > exit->gap_marks;
}

static inline void charge(struct xtp_run *run, struct account *account,
			  const struct open_exit *exit, uint64_t cost)
{
	if (!account)
		return;
	xt_durations_add(run, &account->costs, cost);
	account->sleep += exit->sleep;
	account->wait += exit->wait;
}

static void on_entry(struct xtp_run *run, const struct xtp_event *event, struct vcpu *vcpu)
{
	struct exits *exits = run->state;
	struct open_exit *exit = find_exit(run, event, vcpu);

	if (!exit || !exit->is_open)
		return;

	uint64_t resumed = exit->time + exit->sleep + exit->wait;

	exit->is_open = false;
	if (event->time < resumed || follows_gap(run, event, exit))
		return;

	uint64_t cost = event->time - resumed;
	charge(run, exit->reason, exit, cost);
	charge(run, exit->target, exit, cost);
	if (!exits->has_runstates) {
		exits->count_by_cpu += event->running.domain == XTP_NOBODY;
		return;
	}
	charge(run, &vcpu->account, exit, cost);
	if (exit->address && exit->address->first == exit->address_keys[0] &&
	    exit->address->second == exit->address_keys[1]) {
		exit->address->ticks += cost;
		exit->address->has_ticks = true;
	}
}

static void on_event(struct xtp_run *run, const struct xtp_event *event)
{
	struct vcpu *vcpu = find_vcpu(run, event->running);

	if (event->want == WANT_EXIT)
		on_vm_exit(run, event, vcpu);
	else if (event->want == WANT_ENTRY)
		on_entry(run, event, vcpu);
	else
		on_access(run, event, vcpu);
}

static void on_stay(struct xtp_run *run, const struct xtp_stay *stay)
{
	const struct exits *exits = run->state;

	if (!exits->has_runstates || stay->state == XTP_RUNNING || stay->who.domain == XTP_IDLE)
		return;

	struct vcpu *vcpu = find_vcpu(run, stay->who);
	if (!vcpu || !vcpu->exit.is_open || stay->to <= vcpu->exit.time)
		return;

	struct open_exit *exit = &vcpu->exit;
	if (stay->state == XTP_UNKNOWN || stay->from < exit->time)
		exit->is_open = false;
	else if (stay->state == XTP_RUNNABLE)
		exit->wait += stay->to - stay->from;
	else
		exit->sleep += stay->to - stay->from;
}

static void on_gap(struct xtp_run *run, uint16_t host, uint16_t cpu, uint64_t time, bool begins)
{
	struct exits *exits = run->state;
	uint64_t *last_mark = xt_cached_map_find(run, &exits->last_gap_marks, host, cpu);

	(void)time;
	exits->open_gaps += begins ? 1 : -1;
	exits->gap_marks++;
	if (last_mark)
		*last_mark = exits->gap_marks;
}

static const struct xtp_column domain_columns[] = {
	{ "domain", XTP_DOMAIN, XTP_KEY },
	{ "count", XTP_COUNT, XTP_RANKS },
	{ "per_second", XTP_REAL, XTP_COMPARED },
	{ "cost", XTP_DURATION },
	{ "load", XTP_SHARE, XTP_COMPARED },
	{ "sleep", XTP_DURATION },
	{ "wait", XTP_DURATION },
	{ "uncosted", XTP_COUNT },
	{ 0 },
};

static void add_domain(struct xtp_run *run, struct xtp_table *table, struct xtp_who who,
		       const struct account *account)
{
	const struct xtp_cell cells[] = {
		xtp_domain(who),
		xtp_number(account->count),
		xt_per_second(run->trace, account->count),
		xt_sum_cell(&account->costs),
		xt_load_cell(run->trace, &account->costs),
		xt_number_if(account->costs.count, account->sleep),
		xt_number_if(account->costs.count, account->wait),
		xtp_number(account->count - account->costs.count),
	};

	if (account->count)
		run->api->add_row(table, cells);
}

static void report_domains(struct xtp_run *run, struct xtp_map *vcpus)
{
	struct xtp_table *table =
		xt_add_table(run, "domains", "Exits by domain", XTP_ROWS, domain_columns);
	struct account sum = { 0 };
	const struct vcpu *vcpu;
	uint64_t domain = 0;
	uint64_t keys[2];

	for (size_t i = 0; (vcpu = run->api->entry(vcpus, i, keys)); i++) {
		if (xtp_domain_key(xtp_who_of_key(keys[0])) != domain) {
			add_domain(run, table, xtp_who_of_key(domain), &sum);
			domain = xtp_domain_key(xtp_who_of_key(keys[0]));
			sum = (struct account){ 0 };
		}
		sum.count += vcpu->account.count;
		sum.costs.count += vcpu->account.costs.count;
		sum.costs.sum += vcpu->account.costs.sum;
		sum.sleep += vcpu->account.sleep;
		sum.wait += vcpu->account.wait;
	}
	add_domain(run, table, xtp_who_of_key(domain), &sum);
}

static void report_vcpus(struct xtp_run *run, struct xtp_map *vcpus)
{
	static const struct xtp_column columns[] = {
		{ "domain", XTP_DOMAIN, XTP_KEY }, { "vcpu", XTP_ID, XTP_KEY },
		{ "count", XTP_COUNT, XTP_RANKS }, { "per_second", XTP_REAL, XTP_COMPARED },
		{ "cost", XTP_DURATION },	   { 0 },
	};
	struct xtp_table *table = xt_add_table(run, "vcpus", "Exits by vCPU", XTP_ROWS, columns);
	const struct vcpu *vcpu;
	uint64_t keys[2];

	for (size_t i = 0; (vcpu = run->api->entry(vcpus, i, keys)); i++) {
		struct xtp_who who = xtp_who_of_key(keys[0]);
		const struct xtp_cell cells[] = {
			xtp_domain(who),
			xt_number_if(who.domain != XTP_NOBODY, who.vcpu),
			xtp_number(vcpu->account.count),
			xt_per_second(run->trace, vcpu->account.count),
			xt_sum_cell(&vcpu->account.costs),
		};

		if (vcpu->account.count)
			run->api->add_row(table, cells);
	}
}

/* Without runstates the times include sleep, so none of them counts as Xen's work. */
static const struct xt_durations *known_costs(struct xtp_run *run, const struct account *account)
{
	static const struct xt_durations none;
	const struct exits *exits = run->state;

	return exits->has_runstates ? &account->costs : &none;
}

static void report_reasons(struct xtp_run *run, struct xtp_map *reasons)
{
	static const struct xtp_column columns[] = {
		{ "domain", XTP_DOMAIN, XTP_KEY },
		{ "reason", XTP_TEXT, XTP_KEY },
		{ "number", XTP_ID, XTP_NOT_IN_TEXT },
		{ "count", XTP_COUNT, XTP_RANKS },
		{ "per_second", XTP_REAL, XTP_COMPARED | XTP_NOT_IN_TEXT },
		{ "cost", XTP_DURATION },
		{ "load", XTP_SHARE, XTP_COMPARED | XTP_NOT_IN_TEXT },
		{ "mean", XTP_DURATION, XTP_COMPARED },
		{ "median", XTP_DURATION },
		{ "p99", XTP_DURATION, XTP_COMPARED },
		{ "max", XTP_DURATION },
		{ "sleep", XTP_DURATION },
		{ "wait", XTP_DURATION, XTP_NOT_IN_TEXT },
		{ "uncosted", XTP_COUNT, XTP_NOT_IN_TEXT },
		{ 0 },
	};
	struct xtp_table *table =
		xt_add_table(run, "reasons", "Exits by reason", XTP_ROWS, columns);
	const struct account *account;
	uint64_t keys[2];

	for (size_t i = 0; (account = run->api->entry(reasons, i, keys)); i++) {
		const struct xt_durations *costs = known_costs(run, account);
		const struct xtp_cell cells[] = {
			xt_owner_cell(keys[0]),
			xtp_text(account->reason),
			xtp_number((uint32_t)keys[0]),
			xtp_number(account->count),
			xt_per_second(run->trace, account->count),
			xt_sum_cell(costs),
			xt_load_cell(run->trace, costs),
			xt_mean_cell(&account->costs),
			xt_percentile_cell(run, &account->costs, 50),
			xt_percentile_cell(run, &account->costs, 99),
			xt_max_cell(&account->costs),
			xt_number_if(costs->count, account->sleep),
			xt_number_if(costs->count, account->wait),
			xtp_number(account->count - costs->count),
		};

		run->api->add_row(table, cells);
	}
}

/* clang-format off */
#define TARGET_COLUMNS(key, type, name) (const struct xtp_column[]){ \
	{ "domain", XTP_DOMAIN, XTP_KEY }, \
	{ key, type, XTP_KEY }, \
	{ "access", XTP_TEXT, XTP_KEY }, \
	{ "count", XTP_COUNT, XTP_RANKS }, \
	{ "per_second", XTP_REAL, XTP_COMPARED }, \
	{ "cost", XTP_DURATION }, \
	{ "mean", XTP_DURATION, XTP_COMPARED }, \
	{ "sleep", XTP_DURATION }, \
	{ name, XTP_TEXT }, \
	{ 0 }, \
}
/* clang-format on */

static const struct xtp_layout target_layouts[SPACES] = {
	[PORTS] = { "ports", "I/O ports", XTP_ROWS, TARGET_COLUMNS("port", XTP_HEX, "device") },
	[MSRS] = { "msrs", "MSRs", XTP_ROWS, TARGET_COLUMNS("msr", XTP_HEX, "register") },
	[MMIO] = { "mmio", "MMIO addresses", XTP_ROWS,
		   TARGET_COLUMNS("address", XTP_ADDRESS, NULL) },
};

static const char *name_target(enum space space, uint64_t target)
{
	return space == PORTS ? xt_port_name(target) : space == MSRS ? xt_msr_name(target) : NULL;
}

static void report_targets(struct xtp_run *run, struct xtp_map *targets, enum space space)
{
	struct xtp_table *table = run->api->add_table(run, &target_layouts[space]);
	const struct account *account;
	uint64_t keys[2];

	for (size_t i = 0; (account = run->api->entry(targets, i, keys)); i++) {
		const struct xt_durations *costs = known_costs(run, account);
		const struct xtp_cell cells[] = {
			xt_owner_cell(keys[0]),
			xtp_number(keys[1]),
			xtp_text((uint32_t)keys[0] ? "write" : "read"),
			xtp_number(account->count),
			xt_per_second(run->trace, account->count),
			xt_sum_cell(costs),
			xt_mean_cell(&account->costs),
			xt_number_if(costs->count, account->sleep),
			xtp_text(name_target(space, keys[1])),
		};

		run->api->add_row(table, cells);
	}
}

static void report_addresses(struct xtp_run *run, const struct xt_topk *addresses)
{
	static const struct xtp_column columns[] = {
		{ "domain", XTP_DOMAIN, XTP_KEY },
		{ "rip", XTP_ADDRESS, XTP_KEY },
		{ "reason", XTP_TEXT, XTP_KEY },
		{ "count", XTP_COUNT, XTP_RANKS },
		{ "cost", XTP_DURATION },
		{ "symbol", XTP_TEXT },
		{ 0 },
	};
	struct xtp_table *table =
		xt_add_table(run, "addresses", "Hottest guest addresses", XTP_ROWS, columns);

	for (size_t i = 0; i < XT_TOPK_SLOTS; i++) {
		const struct xt_topk_entry *entry = &addresses->slots[i];
		if (!entry->count)
			continue;

		struct xtp_cell owner = xt_owner_cell(entry->first);
		const struct xtp_cell cells[] = {
			owner,
			xtp_number(entry->second),
			xtp_text(entry->name),
			xtp_number(entry->count),
			xt_number_if(entry->has_ticks, entry->ticks),
			xtp_text(run->api->symbol(run, owner.who, entry->second)),
		};

		run->api->add_row(table, cells);
	}
	xt_topk_note_left_out(run, addresses, "addresses");
}

static void explain_uncosted_times(struct xtp_run *run)
{
	const struct exits *exits = run->state;

	run->api->note(
		run, "no-runstates",
		"no exit has a cost, since the trace has no runstates to tell it from sleep; "
		"`-e sched.min,hvm` records both");
	XT_SAY(run, "These times run from an exit to the next entry. They include sleep and "
		    "waiting for a CPU, so they are not Xen's cost.");
	if (exits->count_by_cpu)
		XT_SAY(run, "The trace does not say which vCPU ran. After an exit that gave up "
			    "the CPU, that CPU's next entry may be another vCPU's, and the time "
			    "is then not how long the guest was out.");
}

static void report(struct xtp_run *run)
{
	struct exits *exits = run->state;

	if (xt_expect_class(run, "hvm.entryexit", "exits"))
		xt_expect_class(run, "hvm.handler", "ports, MSRs or MMIO addresses");
	if (exits->count && !exits->has_runstates)
		explain_uncosted_times(run);
	xt_note_missing_histograms(run, exits->histograms);

	report_reasons(run, exits->reasons.map);
	report_domains(run, exits->vcpus.map);
	report_vcpus(run, exits->vcpus.map);
	for (int space = 0; space < SPACES; space++)
		report_targets(run, exits->targets[space].map, space);
	report_addresses(run, &exits->addresses);
}

const struct xtp_plugin xt_report_exits = {
	XT_REPORT("exits", struct exits),
	.summary = "VM exits: count and cost by reason, port, MSR and guest address",
	.wants = wants,
	.begin = begin,
	.event = on_event,
	.stay = on_stay,
	.gap = on_gap,
	.report = report,
	.takes_cpu_order = true,
};
