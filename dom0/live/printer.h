/* The printer: a thread that writes lines. If they pile up, they are dropped and counted. */
#pragma once

#include "formats/base/error.h"

struct xt_printer;

int xt_printer_start(int fd, const struct xt_notes *notes, struct xt_printer **out,
		     struct xt_error *err);

/* Only complete lines. It never waits for the output. */
void xt_printer_add(struct xt_printer *printer, struct xt_span lines);

/*
 * Write the rest, for a few seconds at most, and say how many lines were not written. It accepts
 * NULL. A thread that is stuck is left behind, and uses nothing of the caller's.
 */
void xt_printer_finish(struct xt_printer *printer);
