/*
 * A trace for Perfetto. docs/exporting.md lists its tracks.
 *
 * No two slices of a track overlap, so that no end can be taken for another's.
 */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "dom0/export/counters.h"
#include "dom0/export/export.h"
#include "dom0/export/perfetto_devices.h"
#include "dom0/export/perfetto_nodes.h"
#include "dom0/export/state_intervals.h"

enum {
	NAME_SPACE = 128,
};

struct cpu {
	uint16_t host;
	uint16_t number;
	uint64_t last_time; /* of its events */

	struct xt_vcpu_id running;
	uint64_t running_since_time;
	bool has_context_switches;
	/* A switch is logged before the changes of state, which give the times if they follow. */
	bool is_switching;
	struct xt_vcpu_id next;

	uint32_t exit_track; /* on which it has an exit open; or 0 */

	uint32_t open_gaps;
	uint64_t gap_since_time;
	uint64_t lost_in_gap;
};

struct host {
	struct cpu *cpus; /* by number */
	struct xt_counters *counters;
	struct xt_device_follower devices;
	struct xt_vcpu_table exiting; /* the vCPUs that have had exits */
	uint16_t *exit_cpus;	      /* by their places, less 1: where the latest was */
};

struct exporter {
	struct xt_cursor *cursor;
	const struct xt_trace *trace;
	struct xt_event_decoder decoder;
	struct xt_state_intervals intervals;
	struct xt_packets packets;
	struct xt_tracks tracks;
	struct host *hosts;
};

static uint32_t find_cpu_track(struct exporter *exporter, enum xt_track_kind kind,
			       const struct cpu *cpu)
{
	return xt_tracks_find(&exporter->tracks,
			      (struct xt_track_key){ kind, cpu->host, cpu->number });
}

static uint32_t find_vcpu_track(struct exporter *exporter, enum xt_track_kind kind, uint16_t host,
				struct xt_vcpu_id who, uint64_t time)
{
	const struct xt_known_domain *domain =
		xt_find_domain_at(&exporter->trace->hosts[host], who.domain, time);

	return xt_tracks_find(&exporter->tracks,
			      (struct xt_track_key){ kind, host, who.vcpu, who.domain, domain });
}

static bool is_guest(struct xt_vcpu_id who)
{
	return who.domain < XT_DOMAIN_IDLE;
}

static void end_slice(struct exporter *exporter, uint32_t track, uint64_t time)
{
	xt_packets_open(&exporter->packets, XT_SLICE_ENDS, track, time);
	xt_packets_close(&exporter->packets);
}

static void add_interval(void *context, const struct xt_state_interval *interval)
{
	struct exporter *exporter = context;
	uint32_t track = find_vcpu_track(exporter, XT_TRACK_VCPU, interval->host, interval->who,
					 interval->from_time);

	xt_packets_open(&exporter->packets, XT_SLICE_BEGINS, track, interval->from_time);
	xt_packets_name_lasting(&exporter->packets, xt_state_interval_borrow_state(interval));
	xt_packets_close(&exporter->packets);
	end_slice(exporter, track, interval->to_time);
}

/* @cut_by is NULL if the guest was entered again. */
static void end_exit(struct exporter *exporter, struct cpu *cpu, uint64_t time, const char *cut_by)
{
	if (!cpu->exit_track)
		return;
	xt_packets_open(&exporter->packets, XT_SLICE_ENDS, cpu->exit_track, time);
	if (cut_by)
		xt_packets_annotate_text(&exporter->packets, "cut_by", cut_by);
	xt_packets_close(&exporter->packets);
	cpu->exit_track = 0;
}

static void name_exit(struct xt_packets *packets, const struct xt_values *values)
{
	const struct xt_value *reason = values->count ? values->list : NULL;
	char text[NAME_SPACE];

	if (!reason || reason->member->kind != XT_INTEGER) {
		xt_packets_name_lasting(packets, "exit");
		return;
	}

	const struct xt_names *names = reason->member->names;
	const struct xt_name *name = names ? xt_names_find(names, reason->integer) : NULL;
	if (name) {
		xt_packets_name_lasting(packets, name->text);
	} else {
		snprintf(text, sizeof(text), "exit %" PRIu64, reason->integer);
		xt_packets_name(packets, text);
	}
}

/* Returns false for a vCPU that is beyond a limit. */
static bool begin_exit(struct exporter *exporter, struct cpu *cpu, const struct xt_event *event,
		       const struct xt_values *values)
{
	struct host *host = &exporter->hosts[event->host];
	bool oom = false;
	uint32_t place = xt_vcpu_table_enter(&host->exiting, event->running, &oom);

	if (oom)
		xt_writer_fail(&exporter->packets.writer, ENOMEM);
	if (!place)
		return false;

	uint32_t track = find_vcpu_track(exporter, XT_TRACK_VCPU_EXITS, event->host, event->running,
					 event->time);
	struct cpu *last_cpu = &host->cpus[host->exit_cpus[place - 1]];

	/* CPUs whose clocks differ can seem to run one vCPU at once. */
	if (last_cpu->exit_track == track)
		end_exit(exporter, last_cpu, event->time, "exit");
	host->exit_cpus[place - 1] = cpu->number;
	cpu->exit_track = track;
	xt_packets_open(&exporter->packets, XT_SLICE_BEGINS, track, event->time);
	name_exit(&exporter->packets, values);
	xt_packets_annotate_values(&exporter->packets, values);
	xt_packets_close(&exporter->packets);
	return true;
}

static void add_run(struct exporter *exporter, const struct cpu *cpu, uint64_t from_time,
		    uint64_t to_time)
{
	struct xt_vcpu_id who = cpu->running;
	const struct xt_known_domain *domain =
		xt_find_domain_at(&exporter->trace->hosts[cpu->host], who.domain, from_time);
	const char *shown = domain ? domain->shown : NULL;
	uint32_t track = find_cpu_track(exporter, XT_TRACK_CPU, cpu);
	char name[NAME_SPACE];

	xt_packets_open(&exporter->packets, XT_SLICE_BEGINS, track, from_time);
	if (who.domain == XT_DOMAIN_IDLE) {
		xt_packets_name_lasting(&exporter->packets, "idle");
	} else {
		snprintf(name, sizeof(name), "d%uv%u%s%s", who.domain, who.vcpu, shown ? " " : "",
			 shown ?: "");
		xt_packets_name(&exporter->packets, name);
	}
	xt_packets_close(&exporter->packets);
	end_slice(exporter, track, to_time);
}

/* From @time on, @next has the CPU. */
static void hand_over(struct exporter *exporter, struct cpu *cpu, uint64_t time,
		      struct xt_vcpu_id next, const char *cause)
{
	uint64_t from_time = xt_max(cpu->running_since_time, exporter->cursor->range.from_time);

	end_exit(exporter, cpu, time, cause);
	if (xt_is_somebody(cpu->running) && time > from_time &&
	    xt_state_intervals_has_vcpu(&exporter->intervals, cpu->host, cpu->running, from_time))
		add_run(exporter, cpu, from_time, time);
	cpu->running = next;
	cpu->running_since_time = time;
	cpu->is_switching = false;
}

static void complete_switch(struct exporter *exporter, struct cpu *cpu)
{
	if (cpu->is_switching)
		hand_over(exporter, cpu, cpu->last_time, cpu->next, "switch");
}

static void follow_current(struct exporter *exporter, struct cpu *cpu, const struct xt_event *event)
{
	struct xt_context_switch context_switch;
	bool is_context_switch = xt_is_somebody(event->running) &&
				 xt_context_switch_decode(event->record, &context_switch);

	if (!xt_is_same_vcpu(event->running, cpu->running)) {
		complete_switch(exporter, cpu);
		/* No record says when the previous vCPU left, so end at the CPU's last event. */
		if (!xt_is_same_vcpu(event->running, cpu->running)) {
			hand_over(exporter, cpu, cpu->last_time, event->running, "switch");
			cpu->running_since_time = event->time;
		}
	}
	cpu->has_context_switches |= is_context_switch;
	cpu->is_switching =
		is_context_switch && !xt_is_same_vcpu(context_switch.after, cpu->running);
	cpu->next = is_context_switch ? context_switch.after : cpu->running;
	if (cpu->is_switching && !xt_is_somebody(cpu->next))
		hand_over(exporter, cpu, event->time, XT_NOBODY, "switch");
}

static void begin_gap(struct exporter *exporter, struct cpu *cpu, const struct xt_event *event)
{
	complete_switch(exporter, cpu);
	hand_over(exporter, cpu, event->time, XT_NOBODY, "gap");
	if (!cpu->open_gaps++) {
		cpu->gap_since_time = event->time;
		cpu->lost_in_gap = 0;
	}
}

static void add_gap(struct exporter *exporter, const struct cpu *cpu, uint64_t to_time)
{
	struct xt_packets *packets = &exporter->packets;
	uint64_t from_time = xt_max(cpu->gap_since_time, exporter->cursor->range.from_time);

	if (to_time < from_time)
		return;

	uint32_t track = find_cpu_track(exporter, XT_TRACK_CPU_LOSSES, cpu);
	xt_packets_open(packets, XT_SLICE_BEGINS, track, from_time);
	xt_packets_name_lasting(packets, cpu->lost_in_gap ? "lost" : "gap");
	if (cpu->lost_in_gap)
		xt_packets_annotate_number(packets, "count", cpu->lost_in_gap);
	xt_packets_close(packets);
	end_slice(exporter, track, to_time);
}

static void end_gap(struct exporter *exporter, struct cpu *cpu, const struct xt_event *event)
{
	struct xt_loss loss;

	if (xt_event_is_recorded(event) && xt_event_get_loss(event, &loss))
		cpu->lost_in_gap += loss.count;
	if (--cpu->open_gaps)
		return;
	add_gap(exporter, cpu, event->time);
	/* A LOST record names the running vCPU, but only a context switch shows it leave. */
	if (cpu->has_context_switches)
		follow_current(exporter, cpu, event);
}

static void add_instant(struct exporter *exporter, const struct cpu *cpu,
			const struct xt_event *event, const struct xt_event_type_ref *type_ref,
			const struct xt_values *values)
{
	struct xt_packets *packets = &exporter->packets;

	xt_packets_open(packets, XT_INSTANT, find_cpu_track(exporter, XT_TRACK_CPU_EVENTS, cpu),
			event->time);
	if (type_ref->type)
		xt_packets_name_lasting(packets, type_ref->type->name);
	else
		xt_packets_name(packets, type_ref->name);
	xt_packets_annotate_values(packets, values);
	xt_packets_close(packets);
}

static void add_record(struct exporter *exporter, struct cpu *cpu, const struct xt_event *event)
{
	const struct xt_event_type_ref *type_ref = xt_event_decoder_find(&exporter->decoder, event);
	bool is_exit = strcmp(type_ref->name, "hvm.exit") == 0;

	if (cpu->exit_track && strcmp(type_ref->name, "hvm.entry") == 0) {
		end_exit(exporter, cpu, event->time, NULL);
		return;
	}
	/* Its entry was not recorded, so it is known to last only as far as the event before. */
	if (is_exit)
		end_exit(exporter, cpu, cpu->last_time, "exit");
	if (!xt_cursor_has_event(exporter->cursor, event))
		return;

	const struct xt_values *values =
		xt_event_decoder_decode(&exporter->decoder, event, type_ref);
	if (!values)
		xt_writer_fail(&exporter->packets.writer, ENOMEM);
	else if (!is_exit || !is_guest(cpu->running) || !begin_exit(exporter, cpu, event, values))
		add_instant(exporter, cpu, event, type_ref, values);
}

static void take_event(void *context, const struct xt_event *event)
{
	struct exporter *exporter = context;

	if (event->node) {
		xt_perfetto_add_node_event(&exporter->tracks, exporter->cursor, &exporter->decoder,
					   event);
		return;
	}

	struct cpu *cpu = &exporter->hosts[event->host].cpus[event->cpu];
	xt_cursor_follow(exporter->cursor, event);
	if (event->kind == XT_EVENT_BEGINS_GAP) {
		begin_gap(exporter, cpu, event);
	} else if (event->kind == XT_EVENT_ENDS_GAP) {
		end_gap(exporter, cpu, event);
	} else {
		if (!cpu->open_gaps)
			follow_current(exporter, cpu, event);
		add_record(exporter, cpu, event);
		xt_device_follower_take(&exporter->hosts[event->host].devices, event);
	}
	cpu->last_time = event->time;
	xt_counters_follow(exporter->hosts[event->host].counters, event,
			   is_guest(cpu->is_switching ? cpu->next : cpu->running));
}

static size_t count_cpu_numbers(const struct xt_traced_host *host)
{
	size_t count = 0;

	XT_EACH_CPU (cpu, &host->all_cpus)
		count = cpu + 1;
	return count;
}

static int begin_host(struct exporter *exporter, uint16_t number)
{
	const struct xt_traced_host *traced = &exporter->trace->hosts[number];
	struct host *host = &exporter->hosts[number];
	size_t count = count_cpu_numbers(traced);

	host->cpus = calloc(count + 1, sizeof(*host->cpus));
	host->counters = xt_counters_create(&exporter->tracks, number);
	host->devices = xt_perfetto_begin_devices(&exporter->tracks, number);
	host->exit_cpus = calloc(XT_VCPU_TABLE_MAX_VCPUS, sizeof(*host->exit_cpus));
	if (!host->cpus || !host->counters || !host->exit_cpus)
		return -ENOMEM;
	for (size_t cpu = 0; cpu < count; cpu++)
		host->cpus[cpu] = (struct cpu){ number, cpu, .running = XT_NOBODY };
	xt_tracks_find(&exporter->tracks, (struct xt_track_key){ XT_TRACK_HOST, number });
	return 0;
}

/* The export is passed on without the notes, so it must show by itself that it is a part. */
static void mark_ending(struct exporter *exporter, uint16_t number)
{
	enum xt_ending ending = exporter->trace->hosts[number].ending;
	struct xt_packets *packets = &exporter->packets;

	if (ending < XT_ENDING_CONTINUED)
		return;

	uint32_t track =
		xt_tracks_find(&exporter->tracks, (struct xt_track_key){ XT_TRACK_HOST, number });
	xt_packets_open(packets, XT_INSTANT, track, exporter->cursor->range.to_time);
	xt_packets_name_lasting(packets, xt_ending_name(ending));
	xt_packets_close(packets);
}

static void end_host(struct exporter *exporter, uint16_t number)
{
	struct host *host = &exporter->hosts[number];
	size_t count = count_cpu_numbers(&exporter->trace->hosts[number]);
	uint64_t end_time = exporter->cursor->range.to_time;

	XT_EACH (cpu, host->cpus, count) {
		complete_switch(exporter, cpu);
		hand_over(exporter, cpu, end_time, XT_NOBODY, "end");
		if (cpu->open_gaps)
			add_gap(exporter, cpu, end_time);
	}
	xt_counters_finish(host->counters);
	xt_perfetto_finish_devices(&host->devices);
	mark_ending(exporter, number);
}

static void release_host(struct host *host)
{
	free(host->cpus);
	xt_counters_destroy(host->counters);
	xt_device_follower_release(&host->devices);
	xt_vcpu_table_release(&host->exiting);
	free(host->exit_cpus);
}

static int run(struct exporter *exporter, struct xt_error *err)
{
	const struct xt_trace *trace = exporter->trace;
	const bool *has_failed = &exporter->packets.writer.has_failed;
	struct xt_decode_stats stats = { 0 };

	if (!exporter->hosts ||
	    xt_event_decoder_init(&exporter->decoder, trace, exporter->cursor->schemas))
		return XT_FAIL_MEMORY(err);
	for (size_t i = 0; i < trace->host_count; i++) {
		if (begin_host(exporter, i))
			return XT_FAIL_MEMORY(err);
	}

	int result = xt_state_intervals_prepare(&exporter->intervals, err);
	if (result == 0)
		result = xt_trace_replay(trace, exporter->cursor->range,
					 &(struct xt_listener){ take_event, exporter, has_failed },
					 err);
	if (result || *has_failed)
		return result;

	for (size_t i = 0; i < trace->host_count; i++)
		end_host(exporter, i);
	xt_event_decoder_add_decode_stats(&exporter->decoder, &stats);
	xt_cursor_explain(exporter->cursor, &stats);
	return xt_state_intervals_finish(&exporter->intervals, err)
		       ?: xt_perfetto_add_arrows(&exporter->tracks, exporter->cursor, err);
}

int xt_export_perfetto(struct xt_cursor *cursor, int fd, struct xt_error *err)
{
	const struct xt_trace *trace = cursor->trace;
	struct exporter exporter = {
		.cursor = cursor,
		.trace = trace,
		.intervals = { cursor, add_interval, &exporter },
		.packets = { .cpu_khz = trace->cpu_khz, .writer.fd = fd },
		.tracks = { trace, cursor->range, &exporter.packets },
		.hosts = calloc(trace->host_count, sizeof(struct host)),
	};

	int result = xt_packets_finish(&exporter.packets, run(&exporter, err), err);
	for (size_t i = 0; exporter.hosts && i < trace->host_count; i++)
		release_host(&exporter.hosts[i]);
	free(exporter.hosts);
	xt_tracks_release(&exporter.tracks);
	xt_state_intervals_release(&exporter.intervals);
	xt_event_decoder_release(&exporter.decoder);
	return result;
}

bool xt_perfetto_is_ours(struct xt_span start)
{
	/* The first packet begins sequence 1, clears its state, and describes a track. */
	static const uint8_t fields[] = { 0x50, 1, 0x68, 1, 0xe2, 3 };
	size_t at = start.len > 1 && start.data[1] & 0x80 ? 3 : 2;

	return start.len >= at + sizeof(fields) && start.data[0] == 0x0a &&
	       memcmp(start.data + at, fields, sizeof(fields)) == 0;
}
