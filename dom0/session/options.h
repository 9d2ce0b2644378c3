/* What a session is asked to do. */
#pragma once

#include "dom0/collect/stream.h"
#include "formats/base/cpuset.h"

struct xt_session_options {
	/* What to trace. */
	uint64_t selection;
	uint64_t named_subclasses; /* the part of it that was asked for by a subclass's name */
	char domains[8192];	   /* a line for each --domain, as typed; empty for all */
	const char *cpus;	   /* as typed, or NULL for all */
	uint32_t pages;
	bool pages_were_given;
	uint64_t poll_ns; /* UINT64_MAX to wait for the interrupt */
	bool poll_was_given;
	uint64_t duration_ns; /* 0 for until a signal */
	bool discard;
	bool leave_on;
	bool only_listen;
	bool samples_devices;

	/* Where to put it. */
	const char *path; /* NULL for stdout */
	struct xt_output_options output;
	bool describe;
	bool describes_shortfall; /* a file that holds less than keep_ns, even without @describe */
	uint64_t queue_bytes;	  /* 0 to size it by the host */
	struct xt_rotation rotation;

	/* A flight recorder, if flight_bytes is not 0. */
	uint64_t flight_bytes;
	bool flight_bytes_were_given; /* or else the session sizes it by the host */
	uint64_t spare_bytes;	      /* the session sets this */
	bool overwrites;	      /* in Xen's own rings, if it can */
	uint64_t keep_ns;
	const char *flight_dir;
	bool flight_dir_was_given;
	bool on_crash;
	uint64_t crashes_kept;
	const char *console_dir;
	/*
	 * In a whole-host session, a crash goes into a folder beside the recording, which is then
	 * given to @crash_saved for its nodes. That is called on the snapshot writer's thread.
	 */
	const char *recording_path;
	void (*crash_saved)(void *context, const char *dir);
	void *crash_context;

	const char *ready_path; /* gets our pid once recording has begun */
	bool is_drop_in;	/* it is `xentrace`, whose output scripts know */
	bool is_capture_child;	/* its parent is the session, as far as the user knows */
};
