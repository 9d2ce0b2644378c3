/* What must be known of a trace's metadata before libbabeltrace2 is given it. */
#pragma once

#include <stdbool.h>

#include "formats/base/error.h"

/*
 * libbabeltrace2 2.0 never returns from a packet of metadata that is cut short, and calls CTF 2 a
 * syntax error. Any other fault is left to it.
 */
int xt_ctf_check_metadata(const char *dir, bool *is_ctf_2, struct xt_error *err);
