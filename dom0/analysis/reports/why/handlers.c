/* What events add to stays: Xen's work for a guest, spinning, budgets, and a domain's end. */
#include "dom0/analysis/reports/why/why.h"

enum want {
	WANT_EXIT,
	WANT_ENTRY,
	WANT_PORT,
	WANT_MEMORY,
	WANT_MSR_WRITE,
	WANT_MSR_READ,
	WANT_HYPERCALL,
	WANT_RETURN,
	WANT_SLEEP,
	WANT_BURN,
	WANT_REPLENISH,
	WANT_SHUTDOWN,
	WANT_XENS_SHUTDOWN,
	WANT_SHUTDOWN_CODE,
	WANT_FIRST_OF_DEVICES,
};

enum {
	/* Windows writes a bug check's code and parameters to five MSRs, then sets a bit. */
	MSR_CRASH_CODE = 0x40000100,
	MSR_CRASH_CONTROL = MSR_CRASH_CODE + XT_BUG_CHECK_WORDS,
	CRASH_NOTIFY_BIT = 63,
	/* The CPU exits at a PAUSE only after spinning for a while, so exits this close leave no
	 * time for work.
	 */
	MAX_SPIN_STEP_US = 2000,
	PAGE_MASK = 0xfff,
	HYPERCALL_KEYS = 1 << 24,
};

enum reason_kind {
	REASON_OTHER,
	REASON_IO,
	REASON_PAUSE,
	REASON_INTERRUPT,
	REASON_TRIPLE_FAULT,
};

const struct xtp_want xt_why_wants[] = {
	[WANT_EXIT] = { "hvm.exit", { "reason", "rip" } },
	[WANT_ENTRY] = { "hvm.entry" },
	[WANT_PORT] = { "hvm.ioport_*", { "port" } },
	[WANT_MEMORY] = { "hvm.iomem_*", { "gpa" } },
	[WANT_MSR_WRITE] = { "hvm.msr_write", { "msr", "value" } },
	[WANT_MSR_READ] = { "hvm.msr_read", { "msr" } },
	[WANT_HYPERCALL] = { "dom0op.hypercall_entry", { "op" } },
	[WANT_RETURN] = { "dom0op.hypercall_return" },
	[WANT_SLEEP] = { "sched.sleep", { "domain", "vcpu" } },
	[WANT_BURN] = { "sched.rtds.budget_burn", { "domain", "vcpu", "budget", "extratime" } },
	[WANT_REPLENISH] = { "sched.rtds.budget_replenish", { "domain", "vcpu" } },
	[WANT_SHUTDOWN] = { "sched.shutdown", { "domain", "reason" } },
	[WANT_XENS_SHUTDOWN] = { "dom0op.shutdown", { "domain", "reason" } },
	[WANT_SHUTDOWN_CODE] = { "sched.shutdown_code", { "domain", "reason" } },
	XT_DEVICE_WANTS,
	{ 0 },
};

static enum reason_kind classify(const char *name)
{
	static const struct {
		const char *name;
		enum reason_kind kind;
	} known[] = {
		{ "io_instruction", REASON_IO },
		{ "ept_violation", REASON_IO },
		{ "ept_misconfig", REASON_IO },
		{ "ioio", REASON_IO },
		{ "npf", REASON_IO },
		{ "data_abort", REASON_IO },
		{ "pause", REASON_PAUSE },
		{ "external_interrupt", REASON_INTERRUPT },
		{ "intr", REASON_INTERRUPT },
		{ "irq", REASON_INTERRUPT },
		{ "triple_fault", REASON_TRIPLE_FAULT },
		{ "shutdown", REASON_TRIPLE_FAULT },
	};

	for (size_t i = 0; name && i < sizeof(known) / sizeof(*known); i++) {
		if (strcmp(name, known[i].name) == 0)
			return known[i].kind;
	}
	return REASON_OTHER;
}

static void note_ending(struct xt_why_domain *domain, enum xt_domain_ending ending, uint64_t time)
{
	if (domain && ending > domain->ending) {
		domain->ending = ending;
		domain->ending_time = time;
	}
}

void xt_why_settle_exit(struct xt_why_vcpu *vcpu, uint64_t time)
{
	struct xt_why_exit *exit = &vcpu->exit;
	/* The handling of a PAUSE is part of the spin. */
	uint64_t ticks = exit->is_open && !(exit->is_pause && vcpu->domain->waiting)
				 ? xt_excess(time, exit->since)
				 : 0;

	vcpu->xen_ticks += ticks;
	exit->ticks += ticks;
	exit->since = time;
}

static void close_exit(struct xtp_run *run, struct xt_why_vcpu *vcpu, uint64_t time)
{
	struct xt_why_exit *exit = &vcpu->exit;

	xt_why_settle_exit(vcpu, time);
	if (exit->is_open && exit->reason)
		exit->reason->ticks += exit->ticks;
	if (exit->is_open && exit->access)
		xt_why_add_part(run, vcpu->domain->guest, XT_ACCESS_COSTS, exit->access,
				exit->ticks);
	exit->is_open = false;
}

static void follow_spin(struct xtp_run *run, struct xt_why_vcpu *vcpu,
			const struct xtp_event *event)
{
	struct xt_why_exit *exit = &vcpu->exit;
	uint64_t step = xt_excess(event->time, exit->spin_since);

	if (exit->is_pause && exit->is_spinning && exit->spin_rip == event->values[1] &&
	    vcpu->domain->waiting && step <= xt_ticks_of_us(run->trace, MAX_SPIN_STEP_US)) {
		vcpu->spin_ticks += step;
		vcpu->domain->spin_ticks += step;
	}
	exit->is_spinning = exit->is_pause;
	exit->spin_rip = event->values[1];
	exit->spin_since = event->time;
}

static void open_exit(struct xtp_run *run, struct xt_why_vcpu *vcpu, const struct xtp_event *event)
{
	struct xt_why_exit *exit = &vcpu->exit;
	bool is_hypercall = event->want == WANT_HYPERCALL;
	struct xt_why_part *reason =
		xt_why_add_part(run, vcpu->domain->guest, XT_EXIT_COSTS,
				event->values[0] + (is_hypercall ? HYPERCALL_KEYS : 0), 0);

	if (reason && !reason->name) {
		reason->name = xt_name_value(run, event, 0);
		reason->kind = is_hypercall ? REASON_OTHER : classify(reason->name);
	}

	enum reason_kind kind = reason ? reason->kind : REASON_OTHER;
	vcpu->domain->guest->has_exits = true;
	exit->is_open = true;
	exit->is_hypercall = is_hypercall;
	exit->is_io = kind == REASON_IO;
	exit->is_pause = kind == REASON_PAUSE;
	exit->since = event->time;
	exit->ticks = 0;
	exit->reason = reason;
	exit->access = 0;
	if (kind != REASON_INTERRUPT)
		follow_spin(run, vcpu, event);
	if (kind == REASON_TRIPLE_FAULT)
		note_ending(vcpu->domain, XT_TRIPLE_FAULTED, event->time);
}

static void on_access(struct xt_why_vcpu *vcpu, const struct xtp_event *event)
{
	uint64_t kind = event->want == WANT_PORT     ? XT_ACCESS_PORT
			: event->want == WANT_MEMORY ? XT_ACCESS_MEMORY
						     : XT_ACCESS_MSR;
	/* A frame buffer would have a row for each pixel, so memory goes by page. */
	uint64_t number = event->values[0] & ~(uint64_t)(kind == XT_ACCESS_MEMORY ? PAGE_MASK : 0);

	if (!xt_has_field(event, 0))
		return;
	vcpu->exit.is_io |= kind != XT_ACCESS_MSR;
	if (!vcpu->exit.access)
		vcpu->exit.access = kind << XT_ACCESS_KIND_SHIFT | xt_access_number(number);
	if (event->want != WANT_MSR_WRITE || number < MSR_CRASH_CODE ||
	    number > MSR_CRASH_CONTROL || vcpu->domain->has_bug_check)
		return;
	if (number < MSR_CRASH_CONTROL) {
		vcpu->domain->bug_check[number - MSR_CRASH_CODE] = event->values[1];
	} else if (event->values[1] >> CRASH_NOTIFY_BIT) {
		vcpu->domain->has_bug_check = true;
		note_ending(vcpu->domain, XT_CRASHED, event->time);
	}
}

static void on_shutdown(struct xt_why_domain *domain, enum xt_domain_ending ending,
			const struct xtp_event *event)
{
	/* Windows reports a crash with this code first, and then writes its dump. */
	if (!domain || (event->want == WANT_SHUTDOWN_CODE && ending != XT_CRASHED))
		return;
	note_ending(domain, ending, event->time);
	if (event->want != WANT_SHUTDOWN_CODE && ending != XT_SUSPENDED && ending != XT_SOFT_RESET)
		domain->clues.shutdown_time = xt_smaller(domain->clues.shutdown_time, event->time);
}

/* Handle an event whose domain is in a field, and need not be the running one. */
static void on_of_domain(struct xtp_run *run, const struct xtp_event *event)
{
	struct xtp_who who = { event->running.host, event->values[0], event->values[1] };

	if ((event->present & 3) != 3 || event->values[0] >= XTP_IDLE)
		return;
	if (event->want >= WANT_SHUTDOWN) {
		on_shutdown(xt_why_find_domain(run, who),
			    xt_why_parse_ending(run->api->label(run, 1)), event);
		return;
	}

	struct xt_why_vcpu *vcpu =
		event->values[1] < XT_HOST_CPUS ? xt_why_find_vcpu(run, who) : NULL;
	if (!vcpu)
		return;
	if (event->want == WANT_SLEEP) {
		/* qemu pauses a vCPU that is offline already, so that is not the cause. */
		vcpu->was_put_to_sleep |= vcpu->state != XTP_OFFLINE;
	} else if (event->want == WANT_BURN && xt_has_field(event, 2)) {
		vcpu->is_out_of_budget = (int64_t)event->values[2] <= 0 && !event->values[3];
		vcpu->domain->guest->ran_out_of_budget |= vcpu->is_out_of_budget;
	} else if (vcpu->state != XTP_RUNNABLE) {
		vcpu->is_out_of_budget = false;
	}
}

void xt_why_on_event(struct xtp_run *run, const struct xtp_event *event)
{
	if (event->node)
		return;
	if (event->want >= WANT_FIRST_OF_DEVICES) {
		xt_why_on_sample(run, event, event->want - WANT_FIRST_OF_DEVICES);
		return;
	}
	if (event->want >= WANT_SLEEP) {
		on_of_domain(run, event);
		return;
	}

	struct xt_why_vcpu *vcpu = xt_why_find_vcpu(run, event->running);
	if (!vcpu || !vcpu->account)
		return;

	/* An HVM guest's hypercall lies within an exit. */
	bool is_in_exit = vcpu->exit.is_open && !vcpu->exit.is_hypercall;
	if (event->want == WANT_EXIT || (event->want == WANT_HYPERCALL && !is_in_exit))
		open_exit(run, vcpu, event);
	else if (event->want == WANT_ENTRY || (event->want == WANT_RETURN && !is_in_exit))
		close_exit(run, vcpu, event->time);
	else if (event->want < WANT_HYPERCALL)
		on_access(vcpu, event);
}
