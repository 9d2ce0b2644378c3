/* The command line of `xentrail record` and `xentrace`, which differ only in their defaults. */
#pragma once

#include "dom0/cli/arguments.h"
#include "dom0/session/options.h"
#include "dom0/session/registry.h"
#include "formats/xentrace/classes.h"

struct xt_record_options {
	struct xt_session_options session;
	const char *name;  /* or NULL */
	bool is_triggered; /* which makes it a flight recorder */
	bool verbose;
	bool wants_version;

	/* As they were typed. */
	struct xt_event_choice events;
	bool has_threshold;
	bool has_queue;
	bool has_describe;
	bool has_crash_settings;
};

/* Set the defaults, and add the rows that fill in @options to @table. */
void xt_record_options_init(struct xt_record_options *options, bool is_drop_in,
			    struct xt_option *table);

/* After parsing: fill in what follows from the options, and refuse those that conflict. */
int xt_record_options_settle(struct xt_record_options *options, const struct xt_notes *notes,
			     struct xt_error *err);

struct xt_session_facts xt_record_options_describe(const struct xt_record_options *options);

/* capture.c: run a capture of the hypervisor alone. Returns an exit status. */
int xt_record_capture(const struct xt_record_options *options, struct xt_console *console);
