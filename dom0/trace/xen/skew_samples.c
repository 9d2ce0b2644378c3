#include "dom0/trace/xen/skew_samples.h"

#include <stdlib.h>

#include "dom0/trace/replay.h"
#include "formats/base/units.h"

/* Over a longer time, the error of an estimated clock rate would pass for skew. */
#define MAX_STATED_NS (10 * XT_NS_PER_MS)

enum {
	EVENT_SWITCH_INFNEXT = 0x2800f, /* the domain, since Xen 4.8 the vCPU, ns, and the slice */
};

struct cpu {
	uint32_t run; /* the sample that began it */
	bool is_stated;
	uint32_t stated_domain;
	int64_t stated_tsc;
};

struct sampling {
	struct xt_skew_samples *samples;
	size_t max_count;
	uint32_t khz;
	uint64_t whole_from_time;
	uint64_t whole_to_time;
	bool is_full;
	bool oom;
	uint32_t open_gaps;
	size_t count_at_gap; /* as the latest one ended */
	struct cpu cpus[XT_MAX_CPUS];
	uint32_t latest[XT_VCPU_TABLE_MAX_VCPUS + 1];
	struct xt_vcpu_table vcpu_table;
};

static void take_statedump(struct sampling *sampling, const struct xt_event *event)
{
	uint32_t words = xt_header_payload_words(event->record[0]);
	const uint32_t *payload = xt_record_payload(event->record);
	struct cpu *cpu = &sampling->cpus[event->cpu];

	cpu->is_stated = sampling->khz && (words == 3 || words == 4) && payload[words - 2] &&
			 payload[words - 2] <= MAX_STATED_NS;
	if (!cpu->is_stated)
		return;
	cpu->stated_domain = payload[0];
	cpu->stated_tsc =
		(int64_t)event->time - (int64_t)xt_ns_to_cycles(payload[words - 2], sampling->khz);
}

static void take_change(struct sampling *sampling, const struct xt_event *event,
			const struct xt_transition *change)
{
	struct xt_skew_samples *samples = sampling->samples;
	struct cpu *cpu = &sampling->cpus[event->cpu];
	uint32_t vcpu = xt_vcpu_table_enter(&sampling->vcpu_table, change->who, &sampling->oom);
	struct xt_skew_sample *sample =
		vcpu ? xt_array_grow(&samples->list, samples->count, sizeof(*sample)) : NULL;

	sampling->oom |= vcpu && !sample;
	if (!sample)
		return;

	uint32_t earlier = sampling->latest[vcpu];
	*sample = (struct xt_skew_sample){
		.tsc = (int64_t)event->time,
		.end_tsc = (int64_t)event->time,
		.stated_tsc = cpu->stated_tsc,
		.vcpu = vcpu,
		.earlier = earlier,
		.cpu = event->cpu,
		.from = change->from,
		.to = change->to,
		.is_stated = change->to == XT_RUNNING && cpu->is_stated &&
			     cpu->stated_domain == change->who.domain,
		.follows_gap = sampling->open_gaps || earlier <= sampling->count_at_gap,
		.is_within =
			earlier &&
			(uint64_t)samples->list[earlier - 1].tsc >= sampling->whole_from_time &&
			event->time <= sampling->whole_to_time,
	};
	sampling->latest[vcpu] = ++samples->count;
	if (earlier)
		samples->list[earlier - 1].later = samples->count;
	if (change->from == XT_RUNNING && cpu->run && samples->list[cpu->run - 1].vcpu == vcpu)
		samples->list[cpu->run - 1].end_tsc = sample->tsc;
	if (change->from == XT_RUNNING || change->to == XT_RUNNING)
		cpu->run = change->to == XT_RUNNING ? samples->count : 0;
	cpu->is_stated &= change->to != XT_RUNNING;
	sampling->is_full = samples->count >= sampling->max_count;
}

static void take_event(void *context, const struct xt_event *event)
{
	struct sampling *sampling = context;
	struct xt_transition change;

	/* Sums of a few times must not overflow. */
	sampling->is_full |= event->time > INT64_MAX / 16;
	if (sampling->is_full)
		return;
	if (event->kind != XT_EVENT_IS_RECORD) {
		sampling->open_gaps += event->kind == XT_EVENT_BEGINS_GAP ? 1 : -1;
		sampling->count_at_gap = sampling->samples->count;
		sampling->cpus[event->cpu] = (struct cpu){ 0 };
	} else if (xt_header_event(event->record[0]) == EVENT_SWITCH_INFNEXT) {
		take_statedump(sampling, event);
	} else if (xt_transition_decode(event->record, &change) && change.from != change.to &&
		   change.who.domain != XT_DOMAIN_IDLE) {
		take_change(sampling, event, &change);
	}
}

int xt_skew_samples_take(struct xt_skew_samples *samples, struct xt_capture *capture,
			 size_t max_count, uint64_t max_bytes, struct xt_error *err)
{
	const struct xt_scan *scan = &capture->scan;
	struct xt_segment segment = { capture };
	struct xt_traced_host host = { .segments = &segment,
				       .segment_count = 1,
				       .all_cpus = xt_scan_list_cpus(scan),
				       .siblings = 1,
				       .clock.first_tsc = scan->facts.tally.first_tsc };
	struct xt_trace trace = { .hosts = &host, .host_count = 1 };
	struct xt_range range = { 0, UINT64_MAX };
	struct xt_interest interest = { .takes_cpu_order = true };
	struct sampling *sampling = calloc(1, sizeof(*sampling));

	*samples = (struct xt_skew_samples){ 0 };
	if (!sampling)
		return XT_FAIL_MEMORY(err);
	for (size_t i = scan->checkpoints.count; i--;) {
		const struct xt_checkpoint *checkpoint = &scan->checkpoints.list[i];

		if (checkpoint->offset - scan->facts.start > max_bytes)
			range.to_time = xt_time_scale_apply(&host.clock, checkpoint->tsc);
	}
	for (size_t cpu = 0; cpu < scan->cpu_count; cpu++) {
		if (scan->cpus[cpu].facts.end)
			sampling->whole_from_time =
				xt_max(sampling->whole_from_time,
				       xt_time_scale_apply(&host.clock,
							   scan->cpus[cpu].facts.earliest_tsc));
	}
	if (!xt_capture_lacks_cpus(capture))
		sampling->whole_to_time = xt_time_scale_apply(
			&host.clock, xt_min(scan->facts.whole_to_tsc, scan->facts.open_wakes_tsc));
	sampling->samples = samples;
	sampling->max_count = max_count;
	sampling->khz = xt_capture_find_khz(capture);
	interest.ids[xt_interest_place(EVENT_SWITCH_INFNEXT)] = true;

	int result = xt_trace_replay(
		&trace, range,
		&(struct xt_listener){ take_event, sampling, &sampling->is_full, &interest }, err);
	if (result == 0 && sampling->oom)
		result = XT_FAIL_MEMORY(err);
	samples->are_all = !sampling->is_full && range.to_time == UINT64_MAX;
	xt_vcpu_table_release(&sampling->vcpu_table);
	free(sampling);
	return result;
}
