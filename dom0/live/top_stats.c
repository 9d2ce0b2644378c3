#include "dom0/live/top_stats.h"

#include <assert.h>
#include <stdlib.h>

#include "dom0/live/top_verdicts.h"

enum {
	EVENT_EXIT = 0x81002,
	EVENT_AMD_EXIT = 0x81003, /* from Xen 4.19 */
	EVENT_ARM_EXIT = 0x81010, /* with xen-patches */
	EXIT_LONG_MODE = 0x100,
	EXIT_NESTED = 0x400,
	EVENT_PV_HYPERCALL = 0x20100d,

	/* Counting these exits spares Xen from tracing the far larger class of their handlers. */
	REASON_VMCALL = 18,
	REASON_VMMCALL = 0x81,
	REASON_HVC32 = 0x12,
	REASON_HVC64 = 0x16,
	/* An HVC with another number is a call to the firmware, such as PSCI. */
	ISS_OF_HYPERCALL = 0xea1,

	/* Far fewer than there are domain ids, so that none is reused before it is forgotten. */
	MAX_DEPARTED = 4096,
};

struct vcpu {
	bool is_known; /* at the end of the last period */
	bool is_seen;  /* a record has shown its state in this one */
	bool has_hint;
	enum xt_runstate hint;
	uint16_t hinted_cpu;
	struct xt_vcpu_id who; /* set with the hint */
	uint64_t cycles[XT_RUNSTATE_UNKNOWN];
};

struct xt_top_stats {
	struct xt_live_trace *live;
	struct xt_cursor cursor; /* its range begins with the period */
	bool oom;
	size_t open_gaps;
	bool has_had_gap;
	struct vcpu *vcpus; /* as in the vCPU table */
	size_t count;
	uint32_t domain_count; /* none of a higher id has any usage */
	struct xt_period period;
	struct xt_usage unattributed[XT_MAX_CPUS]; /* while it was not known who ran there */
	struct xt_vcpu_table vcpu_table;
	struct xt_top_devices devices;
	struct xt_top_verdicts verdicts;
};

static struct vcpu *find_or_add(struct xt_top_stats *stats, struct xt_vcpu_id who)
{
	uint32_t place = stats->oom ? 0 : xt_vcpu_table_enter(&stats->vcpu_table, who, &stats->oom);

	if (place > stats->count) {
		stats->oom = !xt_array_grow(&stats->vcpus, stats->count, sizeof(*stats->vcpus));
		stats->count += !stats->oom;
	}
	return place && !stats->oom ? &stats->vcpus[place - 1] : NULL;
}

static struct xt_usage *borrow_usage(struct xt_top_stats *stats, uint16_t domain)
{
	stats->domain_count = xt_max(stats->domain_count, domain + 1);
	return &stats->period.domains[domain];
}

static void on_interval(void *context, const struct xt_interval *interval)
{
	struct xt_top_stats *stats = context;
	struct vcpu *vcpu =
		interval->who.domain <= XT_DOMAIN_IDLE ? find_or_add(stats, interval->who) : NULL;

	if (!vcpu)
		return;
	vcpu->is_known = interval->state != XT_RUNSTATE_UNKNOWN;
	vcpu->is_seen |= vcpu->is_known || interval->after != XT_RUNSTATE_UNKNOWN;
	if (!vcpu->is_known || interval->who.domain == XT_DOMAIN_IDLE)
		return;

	struct xt_usage *usage = borrow_usage(stats, interval->who.domain);
	usage->cycles[interval->state] += interval->to_time - interval->from_time;
	vcpu->cycles[interval->state] += interval->to_time - interval->from_time;
	usage->is_offline_at_an_end |=
		interval->state == XT_OFFLINE && (interval->after == XT_RUNSTATE_UNKNOWN ||
						  interval->began_time < interval->from_time);
}

static bool is_hypercall_exit(const struct xt_top_stats *stats, const uint32_t *record)
{
	bool is_amd = stats->cursor.trace->hosts->platform.vendor == XT_VENDOR_AMD;
	uint32_t id = xt_header_event(record[0]);

	if (id & EXIT_NESTED || !xt_header_payload_words(record[0]))
		return false;
	if ((id & ~EXIT_LONG_MODE) == EVENT_ARM_EXIT) {
		const uint32_t *trap = xt_record_payload(record);

		return xt_header_payload_words(record[0]) == 4 && trap[3] == ISS_OF_HYPERCALL &&
		       (trap[0] == REASON_HVC32 || trap[0] == REASON_HVC64);
	}
	return xt_record_payload(record)[0] == (is_amd ? REASON_VMMCALL : REASON_VMCALL);
}

static void count_record(struct xt_top_stats *stats, const struct xt_event *event)
{
	uint32_t id = xt_header_event(event->record[0]);
	uint32_t plain = id & ~(EXIT_LONG_MODE | EXIT_NESTED);
	bool is_exit = plain == EVENT_EXIT || plain == EVENT_AMD_EXIT || plain == EVENT_ARM_EXIT;
	bool is_call = is_exit ? is_hypercall_exit(stats, event->record) : id == EVENT_PV_HYPERCALL;
	struct xt_usage *usage = event->running.domain < XT_DOMAIN_IDLE
					 ? borrow_usage(stats, event->running.domain)
					 : &stats->unattributed[event->cpu];

	usage->exits += is_exit;
	usage->hypercalls += is_call;
	stats->period.exits += is_exit;
	stats->period.hypercalls += is_call;
}

static void on_event(void *context, const struct xt_event *event)
{
	struct xt_top_stats *stats = context;
	struct xt_loss loss;

	xt_cursor_follow(&stats->cursor, event);
	xt_live_analysis_follow(stats->verdicts.analysis, event);
	if (event->kind == XT_EVENT_BEGINS_GAP) {
		stats->open_gaps++;
		stats->has_had_gap = true;
	} else if (event->kind == XT_EVENT_ENDS_GAP && xt_loss_decode(event->record, &loss)) {
		assert(stats->open_gaps);
		stats->open_gaps--;
		stats->period.lost_records += loss.count;
		stats->period.gaps += !loss.count;
	} else if (xt_event_is_sample(xt_event_id(event))) {
		stats->oom |= !xt_top_devices_follow(&stats->devices, event->record);
	} else if (event->time >= stats->cursor.range.from_time) {
		count_record(stats, event);
	}
}

struct xt_top_stats *xt_top_stats_create(const struct xt_traced_host *host)
{
	static const struct xt_interest xen_only = { .wants_all = true };
	struct xt_top_stats *stats = calloc(1, sizeof(*stats));

	if (stats)
		stats->live = xt_live_trace_create(
			host, &(struct xt_listener){ on_event, stats, .interest = &xen_only },
			&xt_no_notes);
	if (!stats || !stats->live) {
		free(stats);
		return NULL;
	}
	stats->cursor = xt_live_trace_cursor(stats->live);
	return stats;
}

void xt_top_stats_destroy(struct xt_top_stats *stats)
{
	if (!stats)
		return;
	xt_top_verdicts_release(&stats->verdicts);
	free(stats->devices.list);
	xt_cursor_release(&stats->cursor);
	xt_live_trace_destroy(stats->live);
	xt_vcpu_table_release(&stats->vcpu_table);
	free(stats->vcpus);
	free(stats);
}

struct xt_live_trace *xt_top_stats_borrow_trace(struct xt_top_stats *stats)
{
	return stats->live;
}

static int track_afresh(struct xt_top_stats *stats, struct xt_error *err)
{
	struct xt_cursor cursor = xt_live_trace_cursor(stats->live);

	cursor.range = stats->cursor.range;
	free(stats->vcpus);
	stats->vcpus = NULL;
	stats->count = 0;
	xt_vcpu_table_release(&stats->vcpu_table);
	return xt_cursor_track(&stats->cursor, true, on_interval, stats, err)
		       ?: xt_top_verdicts_start(&stats->verdicts, cursor, err);
}

int xt_top_stats_begin_period(struct xt_top_stats *stats, uint64_t time, size_t vcpu_count,
			      struct xt_error *err)
{
	/* Clear only what was used, so that the pages of all other domains stay untouched. */
	memset(&stats->period, 0,
	       offsetof(struct xt_period, domains) + stats->domain_count * sizeof(struct xt_usage));
	memset(stats->unattributed, 0, sizeof(stats->unattributed));
	stats->domain_count = 0;
	stats->has_had_gap = stats->open_gaps;
	stats->cursor.range.from_time = time;
	XT_EACH (vcpu, stats->vcpus, stats->count)
		*vcpu = (struct vcpu){ .is_known = vcpu->is_known };
	xt_top_devices_begin_period(&stats->devices, &stats->cursor.trace->hosts->domains);

	size_t max_count = vcpu_count + stats->cursor.trace->hosts->cpu_count + MAX_DEPARTED;
	if ((!stats->cursor.hosts || (!stats->open_gaps && stats->count > max_count)) &&
	    track_afresh(stats, err))
		return -ENOMEM;
	xt_live_analysis_begin_period(stats->verdicts.analysis, time);
	return 0;
}

bool xt_top_stats_wants_hint(struct xt_top_stats *stats, struct xt_vcpu_id who)
{
	const struct vcpu *vcpu = find_or_add(stats, who);

	return vcpu && !vcpu->is_known;
}

void xt_top_stats_hint(struct xt_top_stats *stats, struct xt_vcpu_id who, enum xt_runstate state,
		       uint16_t cpu)
{
	struct vcpu *vcpu = find_or_add(stats, who);

	if (!vcpu)
		return;
	vcpu->has_hint = state != XT_RUNSTATE_UNKNOWN && cpu < XT_MAX_CPUS;
	vcpu->hint = state;
	vcpu->hinted_cpu = cpu;
	vcpu->who = who;
}

static void follow_hint(struct xt_top_stats *stats, struct vcpu *vcpu, uint64_t time)
{
	xt_top_verdicts_dump_state(
		&stats->verdicts, time,
		&(struct xt_statedump){ vcpu->who, vcpu->hint, vcpu->hinted_cpu });
	if (vcpu->who.domain >= XT_DOMAIN_IDLE)
		return;

	struct xt_usage *usage = borrow_usage(stats, vcpu->who.domain);
	usage->cycles[vcpu->hint] += stats->period.cycles;
	vcpu->cycles[vcpu->hint] += stats->period.cycles;
	usage->is_offline_at_an_end |= vcpu->hint == XT_OFFLINE;
	if (vcpu->hint == XT_RUNNING) {
		usage->exits += stats->unattributed[vcpu->hinted_cpu].exits;
		usage->hypercalls += stats->unattributed[vcpu->hinted_cpu].hypercalls;
	}
}

const struct xt_period *xt_top_stats_end_period(struct xt_top_stats *stats, uint64_t time)
{
	assert(time >= stats->cursor.range.from_time);
	if (xt_live_trace_advance(stats->live, time))
		return NULL;
	xt_cursor_advance(&stats->cursor, time);
	stats->period.cycles = time - stats->cursor.range.from_time;
	for (size_t i = 0; i < stats->count; i++) {
		struct vcpu *vcpu = &stats->vcpus[i];

		if (vcpu->has_hint && !vcpu->is_seen && !stats->has_had_gap)
			follow_hint(stats, vcpu, time);
	}
	stats->oom |= xt_live_analysis_end_period(stats->verdicts.analysis, time) != 0;
	return stats->oom ? NULL : &stats->period;
}

const uint64_t *xt_top_stats_borrow_vcpu_cycles(struct xt_top_stats *stats, struct xt_vcpu_id who)
{
	static const struct vcpu unknown;

	return (find_or_add(stats, who) ?: &unknown)->cycles;
}

const struct xt_top_devices *xt_top_stats_borrow_devices(const struct xt_top_stats *stats)
{
	return &stats->devices;
}

struct xt_top_verdict xt_top_stats_judge(const struct xt_top_stats *stats, uint16_t domain,
					 bool is_paused)
{
	struct xt_top_verdict verdict = stats->verdicts.by_domain[domain];
	bool is_doubtful = strcmp(verdict.word, "paused") == 0 && !is_paused &&
			   stats->period.domains[domain].is_offline_at_an_end;

	return is_doubtful ? (struct xt_top_verdict){ 0 } : verdict;
}
