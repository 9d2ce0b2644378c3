/*
 * The backlog: records that arrive as they are made, kept until the merger can take them
 *
 * A file's reader fetches the stream that the merger names. Live records come when they will, so
 * each stream queues here. The caller says up to when all streams are complete, and that is the
 * watermark of each one that has run dry. A record that comes later all the same is delivered at
 * once, with the time that its stream had reached.
 *
 * There is one clock, so an event's time is its TSC.
 */
#pragma once

#include "dom0/timeline/merger.h"

struct xt_backlog;

/* Streams 0 to @cpu_count - 1 are the CPUs of host 0. NULL means no memory. */
struct xt_backlog *xt_backlog_create(uint32_t cpu_count, xt_event_handler *deliver, void *context);
void xt_backlog_destroy(struct xt_backlog *backlog); /* accepts NULL */

/* One more, whose records do not tell who runs. Returns its number, or -ENOMEM. */
long xt_backlog_add_stream(struct xt_backlog *backlog, uint16_t host, uint16_t cpu);

/* Copy whole records to the end of a stream. */
void xt_backlog_add(struct xt_backlog *backlog, size_t stream, const uint32_t *records, size_t len);

/* What a stream holds that has not been delivered, or a little more. */
size_t xt_backlog_count_bytes(const struct xt_backlog *backlog, size_t stream);

/* Deliver all from before @tsc. Returns 0, or -ENOMEM if any call lacked memory. */
int xt_backlog_run(struct xt_backlog *backlog, uint64_t tsc);
