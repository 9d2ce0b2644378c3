#include "dom0/session/agents/agent_conn.h"

#include <stdarg.h>
#include <stdio.h>

#include "formats/base/clock.h"

void xt_agent_conn_log(const struct xt_agent_conn *run, const char *format, ...)
{
	char text[512];
	va_list arguments;

	if (!run->plan->log->verbose)
		return;
	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	xt_log_log(run->plan->log, XTL_DETAIL, "%s: %s", run->facts.name, text);
}

void xt_agent_conn_enter(struct xt_agent_conn *run, enum xt_agent_conn_stage stage)
{
	bool awaits = stage != XT_STAGE_ARMED && stage != XT_STAGE_READY &&
		      stage != XT_STAGE_RUNNING && stage != XT_STAGE_OVER;

	run->stage = stage;
	run->deadline_ns = awaits ? xt_monotonic_ns() + run->plan->timeout_ns : UINT64_MAX;
}

void xt_agent_conn_close(struct xt_agent_conn *run)
{
	const struct xt_agent_conn_listener *listener = &run->plan->listener;

	if (run->stage == XT_STAGE_CALLING)
		xt_guests_withdraw_call(run->plan->guests, run->guest.domain, &run->token);
	xt_channel_close(&run->channel);
	xt_agent_conn_enter(run, XT_STAGE_OVER);
	run->marking = XT_CPUID_MARKS_IDLE;
	run->has_more = false;
	if (run->is_announced && listener->ended)
		listener->ended(listener->context, run);
	run->is_announced = false;
}

void xt_agent_conn_end_snapshot(struct xt_agent_conn *run, const char *ending)
{
	struct xt_node_dir_facts facts = run->facts;
	struct xt_error err;

	if (!run->snapshot.recording)
		return;
	snprintf(facts.ending, sizeof(facts.ending), "%s", ending);
	facts.is_pulled = strcmp(ending, "snapshot") == 0;
	facts.ended_tsc = facts.ended_tsc ?: xt_host_clock_read(&run->plan->clock);
	if (!facts.is_pulled && xt_tail_cache_pour(&run->tail_cache, &run->snapshot, false, &err))
		xt_log_error(run->plan->log, &err);
	if (xt_node_dir_commit(&run->snapshot, &facts, &run->node_metadata, &err))
		xt_log_error(run->plan->log, &err);
	xt_node_dir_release(&run->snapshot);
	if (run->stage != XT_STAGE_RUNNING)
		return;
	run->pulls_given_up += !facts.is_pulled;
	run->deadline_ns = UINT64_MAX;
}

int xt_agent_conn_save_tail_cache(struct xt_agent_conn *run, struct xt_error *err)
{
	if (!xt_tail_cache_bytes(&run->tail_cache) || !run->node_dir.recording)
		return 0;
	return xt_tail_cache_pour(&run->tail_cache, &run->node_dir,
				  strcmp(run->facts.ending, "destroyed") != 0, err)
		       ?: xt_node_dir_commit(&run->node_dir, &run->facts, &run->node_metadata, err);
}

void xt_agent_conn_cut(struct xt_agent_conn *run, const char *ending, const struct xt_error *why)
{
	struct xt_node_dir_facts *facts = &run->facts;
	bool had_all = run->stage == XT_STAGE_LEAVING;
	bool is_resumed = run->stage <= XT_STAGE_GREETING || run->stage == XT_STAGE_RESUMING;
	struct xt_error err;

	if (run->stage == XT_STAGE_OVER)
		return;
	xt_agent_conn_end_snapshot(run, ending);
	xt_agent_conn_close(run);
	if (had_all)
		return;
	run->has_failed = true;
	run->error = *why;
	xt_error_prefix(&run->error, "%s", facts->name);
	if (!xt_agent_conn_has_started(run) || is_resumed)
		return;
	if (!*facts->ending || strcmp(ending, "misbehaved") == 0)
		snprintf(facts->ending, sizeof(facts->ending), "%s", ending);
	facts->ended_tsc = facts->ended_tsc ?: xt_host_clock_read(&run->plan->clock);
	if (run->node_dir.recording &&
	    xt_node_dir_commit(&run->node_dir, facts, &run->node_metadata, &err) &&
	    !run->is_homes_fault) {
		run->is_homes_fault = true;
		run->error = err;
	}
}

void xt_agent_conn_fail_at_home(struct xt_agent_conn *run, const struct xt_error *why)
{
	run->is_homes_fault = true;
	xt_agent_conn_cut(run, "disk-full", why);
}

void xt_agent_conn_release(struct xt_agent_conn *run)
{
	if (run->stage != XT_STAGE_OVER && run->called_ns)
		xt_agent_conn_close(run);
	xt_tail_cache_release(&run->tail_cache);
	xt_node_dir_release(&run->snapshot);
	xt_node_dir_release(&run->node_dir);
	xt_node_metadata_release(&run->node_metadata);
}
