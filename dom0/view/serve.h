/* The viewer, from listening until it is told to stop. */
#pragma once

#include "dom0/view/api.h"
#include "formats/base/options.h"

/* It prints the address of the page, which shows @filters at first. */
int xt_viewer_serve(struct xt_viewer *viewer, const char *address, const struct xt_texts *filters,
		    const struct xt_notes *notes, struct xt_error *err);
