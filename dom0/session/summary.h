/* What a session tells its user about sizes, progress and losses. */
#pragma once

#include "dom0/collect/flight.h"
#include "dom0/ringd/control.h"
#include "dom0/session/options.h"
#include "dom0/xen/log.h"

/* Say the size of Xen's buffers, if it is not what the user would expect. */
void xt_summary_of_buffers(const struct xt_notes *notes, const struct xt_session_options *options,
			   const struct xt_welcome *welcome, bool can_resize);

/* Say so, if a queue cannot take what the buffers of @cpu_count CPUs hold. */
void xt_summary_of_queue(const struct xt_notes *notes, const struct xt_session_options *options,
			 const struct xt_welcome *welcome, uint32_t cpu_count);

/* Say that a flight recorder in dom0 is armed, and what it can hold. */
void xt_summary_of_recorder(const struct xt_notes *notes, const struct xt_session_options *options);

/* Say so, if the recorder or file called @name holds less than --keep. */
void xt_summary_of_shortfall(const struct xt_notes *notes, const char *name,
			     const struct xt_shortfall *shortfall);

/* One line for a terminal. */
void xt_summary_of_progress(char *line, size_t size, const struct xt_shm_ring *shm,
			    uint64_t elapsed_ns);

/* What a saved flight recorder holds. */
void xt_summary_of_snapshot(struct xt_log *log, const struct xt_output *output, uint32_t cpu_khz);

/* What a stream has written and what it could not. */
void xt_summary_of_stream(struct xt_log *log, const struct xt_output_stream *stream);

/* What to change, if @output lacks records. */
void xt_summary_of_remedies(const struct xt_notes *notes, const struct xt_shm_ring *shm,
			    const struct xt_output *output, uint32_t pages, bool can_resize);
