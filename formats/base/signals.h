/*
 * Signals, as a descriptor to poll
 *
 * These only block signals, and ignore none, so a child whose mask is cleared has the usual ones
 * again. Threads inherit the mask, so call them before any thread is started.
 */
#pragma once

#include <signal.h>
#include <sys/signalfd.h>

#include "formats/base/error.h"

#define XT_SIGNAL_BITS 32
#define XT_SIGNAL(number) ((uint64_t)1 << (number))

/* Let a write to a broken pipe, or past the limit on a file's size, fail instead of killing us. */
void xt_signals_survive_writes(void);

/* Whether we were started with SIGHUP ignored. */
bool xt_is_under_nohup(void);

/*
 * Take SIGINT, SIGTERM, SIGHUP unless under nohup, and the XT_SIGNAL() bits in @others, and survive
 * writes. Returns a descriptor that does not block, or -errno.
 */
int xt_signals_take(uint64_t others, struct xt_error *err);

/* Returns false if none is pending. */
bool xt_signals_read(int fd, struct signalfd_siginfo *signal);
