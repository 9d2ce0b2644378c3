#include "dom0/live/top_stats.h"

#include <stdlib.h>

#include "formats/base/buffer.h"

enum {
	EVENT_EXIT = 0x81002,
	EVENT_AMD_EXIT = 0x81003, /* from Xen 4.19 */
	EXIT_LONG_MODE = 0x100,
	EXIT_NESTED = 0x400,
	EVENT_PV_HYPERCALL = 0x20100d,

	/* Counting these exits spares Xen from tracing the far larger class of their handlers. */
	REASON_VMCALL = 18,
	REASON_VMMCALL = 0x81,

	/* Far fewer than there are domain ids, so that none is reused before it is forgotten. */
	MAX_DEPARTED = 4096,
};

struct vcpu {
	bool is_known;	 /* at the end of the last period */
	bool is_sighted; /* the tracker had a word on it in this one */
	bool has_hint;
	enum xt_runstate hint;
	uint16_t hinted_cpu;
	uint16_t domain; /* set with the hint */
};

struct xt_top_stats {
	struct xt_tracker *tracker;
	bool is_amd;
	bool oom;
	bool is_spent; /* the period has been handed out */
	uint64_t start_time;
	size_t open_gaps;
	bool has_had_gap;
	struct vcpu *vcpus; /* as in the vCPU table */
	size_t count;
	uint32_t domain_count; /* none of a higher id has any usage */
	struct xt_period period;
	struct xt_usage nobodys[XT_MAX_CPUS];
	struct xt_vcpu_table vcpu_table;
};

static struct vcpu *find_or_add(struct xt_top_stats *meter, struct xt_vcpu_id who)
{
	uint32_t place = meter->oom ? 0 : xt_vcpu_table_enter(&meter->vcpu_table, who, &meter->oom);

	if (place > meter->count) {
		meter->oom = !xt_array_grow(&meter->vcpus, meter->count, sizeof(*meter->vcpus));
		meter->count += !meter->oom;
	}
	return place && !meter->oom ? &meter->vcpus[place - 1] : NULL;
}

static struct xt_usage *borrow_usage(struct xt_top_stats *meter, uint16_t domain)
{
	meter->domain_count = xt_max(meter->domain_count, domain + 1);
	return &meter->period.domains[domain];
}

static void on_interval(void *context, const struct xt_interval *interval)
{
	struct xt_top_stats *meter = context;
	struct vcpu *vcpu =
		interval->who.domain < XT_DOMAIN_IDLE ? find_or_add(meter, interval->who) : NULL;

	if (!vcpu)
		return;
	vcpu->is_known = interval->state != XT_RUNSTATE_UNKNOWN;
	vcpu->is_sighted |= vcpu->is_known || interval->after != XT_RUNSTATE_UNKNOWN;
	if (vcpu->is_known)
		borrow_usage(meter, interval->who.domain)->cycles[interval->state] +=
			interval->to_time - interval->from_time;
}

static struct xt_tracker *create_tracker(struct xt_top_stats *meter)
{
	struct xt_coverage coverage = { meter->start_time, UINT64_MAX };

	return xt_tracker_create(&coverage, on_interval, meter);
}

struct xt_top_stats *xt_top_stats_create(uint64_t time, bool is_amd)
{
	struct xt_top_stats *meter = calloc(1, sizeof(*meter));
	if (!meter)
		return NULL;

	meter->is_amd = is_amd;
	meter->start_time = time;
	meter->tracker = create_tracker(meter);
	if (meter->tracker)
		return meter;
	free(meter);
	return NULL;
}

void xt_top_stats_destroy(struct xt_top_stats *meter)
{
	if (!meter)
		return;
	xt_tracker_destroy(meter->tracker);
	xt_vcpu_table_release(&meter->vcpu_table);
	free(meter->vcpus);
	free(meter);
}

/* Only what was used, so that the pages of all other domains stay untouched. */
static void clear_if_spent(struct xt_top_stats *meter)
{
	if (!meter->is_spent)
		return;
	memset(&meter->period, 0,
	       offsetof(struct xt_period, domains) + meter->domain_count * sizeof(struct xt_usage));
	meter->domain_count = 0;
	meter->is_spent = false;
}

static bool is_hypercall_exit(const struct xt_top_stats *meter, const uint32_t *record)
{
	uint32_t id = xt_header_event(record[0]);

	if (id & EXIT_NESTED || !xt_header_payload_words(record[0]))
		return false;
	return xt_record_payload(record)[0] == (meter->is_amd ? REASON_VMMCALL : REASON_VMCALL);
}

static void count_record(struct xt_top_stats *meter, const struct xt_event *event)
{
	uint32_t id = xt_header_event(event->record[0]);
	uint32_t plain = id & ~(EXIT_LONG_MODE | EXIT_NESTED);
	bool is_exit = plain == EVENT_EXIT || plain == EVENT_AMD_EXIT;
	bool is_call = is_exit ? is_hypercall_exit(meter, event->record) : id == EVENT_PV_HYPERCALL;
	struct xt_usage *usage = event->running.domain < XT_DOMAIN_IDLE
					 ? borrow_usage(meter, event->running.domain)
					 : &meter->nobodys[event->cpu];

	usage->exits += is_exit;
	usage->hypercalls += is_call;
	meter->period.exits += is_exit;
	meter->period.hypercalls += is_call;
}

void xt_top_stats_follow(void *context, const struct xt_event *event)
{
	struct xt_top_stats *meter = context;
	struct xt_loss loss;

	clear_if_spent(meter);
	xt_tracker_follow(meter->tracker, event);
	if (event->kind == XT_EVENT_BEGINS_GAP) {
		meter->open_gaps++;
		meter->has_had_gap = true;
	} else if (event->kind == XT_EVENT_ENDS_GAP && xt_loss_decode(event->record, &loss)) {
		meter->open_gaps--;
		meter->period.lost_records += loss.count;
		meter->period.gaps += !loss.count;
	} else if (event->time >= meter->start_time) {
		count_record(meter, event);
	}
}

void xt_top_stats_forget_departed(struct xt_top_stats *meter, size_t vcpu_count)
{
	if (meter->open_gaps || meter->count <= vcpu_count + MAX_DEPARTED)
		return;

	struct xt_tracker *fresh = create_tracker(meter);
	if (!fresh)
		return;
	xt_tracker_destroy(meter->tracker);
	meter->tracker = fresh;
	free(meter->vcpus);
	meter->vcpus = NULL;
	meter->count = 0;
	xt_vcpu_table_release(&meter->vcpu_table);
}

bool xt_top_stats_wants_hint(struct xt_top_stats *meter, struct xt_vcpu_id who)
{
	const struct vcpu *vcpu = find_or_add(meter, who);

	return vcpu && !vcpu->is_known;
}

void xt_top_stats_hint(struct xt_top_stats *meter, struct xt_vcpu_id who, enum xt_runstate state,
		       uint16_t cpu)
{
	struct vcpu *vcpu = find_or_add(meter, who);

	if (!vcpu)
		return;
	vcpu->has_hint = state != XT_RUNSTATE_UNKNOWN && cpu < XT_MAX_CPUS;
	vcpu->hint = state;
	vcpu->hinted_cpu = cpu;
	vcpu->domain = who.domain;
}

static void follow_hint(struct xt_top_stats *meter, const struct vcpu *vcpu, uint16_t domain)
{
	struct xt_usage *usage = borrow_usage(meter, domain);

	usage->cycles[vcpu->hint] += meter->period.cycles;
	if (vcpu->hint == XT_RUNNING) {
		usage->exits += meter->nobodys[vcpu->hinted_cpu].exits;
		usage->hypercalls += meter->nobodys[vcpu->hinted_cpu].hypercalls;
	}
}

const struct xt_period *xt_top_stats_end_period(struct xt_top_stats *meter, uint64_t time)
{
	clear_if_spent(meter);
	xt_tracker_advance(meter->tracker, time);
	meter->period.cycles = time - meter->start_time;
	for (size_t i = 0; i < meter->count; i++) {
		struct vcpu *vcpu = &meter->vcpus[i];

		if (vcpu->has_hint && !vcpu->is_sighted && !meter->has_had_gap)
			follow_hint(meter, vcpu, vcpu->domain);
		*vcpu = (struct vcpu){ .is_known = vcpu->is_known };
	}
	memset(meter->nobodys, 0, sizeof(meter->nobodys));
	meter->has_had_gap = meter->open_gaps;
	meter->start_time = time;
	meter->is_spent = true;
	return meter->oom ? NULL : &meter->period;
}
