/*
 * A run: this node's part in one session
 *
 * run.c starts, flushes and stops it, requests.c answers home, and serve.c has its main loop.
 */
#pragma once

#include "guest-agent/agent/run_dir.h"
#include "guest-agent/agent/sender.h"
#include "guest-agent/agent/sources.h"

enum xt_agent_run_phase {
	XT_AGENT_RUN_UNGREETED,
	XT_AGENT_RUN_PREPARING,
	XT_AGENT_RUN_RUNNING,
	XT_AGENT_RUN_STOPPED,
	XT_AGENT_RUN_ENDED,
};

struct xt_agent_run {
	const struct xt_config *config;
	struct xt_channel channel;
	enum xt_agent_run_phase phase;
	char id[XT_WIRE_RUN_DIGITS + 1];
	struct xt_limit limit;
	struct xt_incarnation incarnation;

	struct xt_sources sources;
	size_t classes_sent;
	struct xt_buffer class_messages;
	struct xt_run_dir run_dir;
	struct xt_run_state state;
	struct xt_sender sender;
	bool has_noted_disk;
};

/* It takes over @transport. */
void xt_agent_run_init(struct xt_agent_run *run, const struct xt_config *config,
		       struct xt_transport transport);

/* Remove the probes, and keep the data. */
void xt_agent_run_release(struct xt_agent_run *run);

/* Tell home and the run directory of the classes that are new. */
void xt_agent_run_announce(struct xt_agent_run *run);
void xt_agent_run_send_classes(struct xt_agent_run *run, size_t from_byte);

int xt_agent_run_start(struct xt_agent_run *run, struct xt_error *err);

/*
 * The time up to which events may be drained. Once the guest has been restored or migrated, it
 * stays at the last one written, and the writer is closed: the run's anchors cannot place later
 * events, and a clock that stood still meanwhile does not tell them from those just before.
 */
uint64_t xt_agent_run_check_time(struct xt_agent_run *run);

/* Write the drained events, which are complete up to @time, to the spool. */
void xt_agent_run_flush(struct xt_agent_run *run, uint64_t time);

/* Drain and flush all events up to now, with the counts. */
void xt_agent_run_catch_up(struct xt_agent_run *run);

/* It leaves the probes, idle, for the caller to remove. */
void xt_agent_run_stop(struct xt_agent_run *run, bool is_complete);

/* Load a run from its directory, as a stopped one. */
int xt_agent_run_resume(struct xt_agent_run *run, struct xt_error *err);

void xt_agent_run_forget(struct xt_agent_run *run, uint64_t serial);

/* Answer a request. An error ends the run. */
int xt_agent_run_answer(struct xt_agent_run *run, const struct xt_wire_message *request,
			struct xt_error *err);
