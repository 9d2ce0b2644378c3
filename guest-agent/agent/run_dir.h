/*
 * The run directory: a folder for each run, from which another process can take it up
 *
 *   SPOOL/RUN/classes     the CLASS messages, as they were sent
 *             state       the counts. It is written over in place, which a full disk allows
 *             packets-N   see spool.h
 *
 * A process holds a lock on its run's folder. One that nobody holds is abandoned. docs/formats.md
 * has the layout of the state.
 */
#pragma once

#include "formats/wire/message.h"
#include "guest-agent/agent/config.h"
#include "guest-agent/agent/packet_writer.h"

/* Start it as XT_NO_RUN_DIR. */
struct xt_run_dir {
	int parent;
	int dir;
	int state;
	char run[XT_WIRE_RUN_DIGITS + 1];
	size_t class_bytes; /* in the file */
};

#define XT_NO_RUN_DIR ((struct xt_run_dir){ -1, -1, -1 })

struct xt_run_state {
	uint64_t time;	  /* up to which the counts hold */
	bool is_complete; /* it has stopped, and not because the agent ended */
};

/*
 * Make the folder of a new run, with @classes in it. -ENOSPC means a full disk: then the folder may
 * or may not be there, and calling again goes on from where this stopped.
 */
int xt_run_dir_create(struct xt_run_dir *run_dir, const struct xt_config *config, const char *run,
		      struct xt_span classes, struct xt_error *err);

/* These return 0 or -errno. */
int xt_run_dir_save_classes(struct xt_run_dir *run_dir, struct xt_span classes);
int xt_run_dir_save(const struct xt_run_dir *run_dir, const struct xt_run_state *state,
		    const struct xt_packet_writer *writer);

/* Open an existing run. Its last channel gets some seconds to end, and @extra_wait_ns more. */
int xt_run_dir_open(struct xt_run_dir *run_dir, const struct xt_config *config, const char *run,
		    uint64_t extra_wait_ns, struct xt_error *err);
int xt_run_dir_load(const struct xt_run_dir *run_dir, struct xt_buffer *classes,
		    struct xt_run_state *state, struct xt_packet_writer *writer,
		    struct xt_error *err);

void xt_run_dir_close(struct xt_run_dir *run_dir);
void xt_run_dir_delete(struct xt_run_dir *run_dir); /* and close it */

/* Make the spool's folder if need be, and delete abandoned runs that are too old or too many. */
int xt_run_dir_tidy(const struct xt_config *config, struct xt_error *err);
