/*
 * The terminal's modes, while `top` reads keys from it
 *
 * Every signal that can be caught, and would end or stop the process, restores them first. The
 * state is global for the handlers' sake, and one thread makes all calls.
 */
#pragma once

#include <stdbool.h>

/* Handle those signals, except any that are ignored or have a handler. */
void xt_terminal_handle_signals(void);

/* Read keys from stdin without echo or lines. False if it is no terminal, or another job's. */
bool xt_terminal_take(void);

/* A signal's handler may call it. */
void xt_terminal_restore(void);

/* Whether the window has been resized, or the process continued, since the last call. */
bool xt_terminal_needs_redraw(void);
