/* libbabeltrace2 2.0 never returns from a packet of metadata that is cut short, so we look first.
 */
#pragma once

#include "formats/base/error.h"

/* Any other fault, and metadata that is plain text, is left to libbabeltrace2. */
int xt_ctf_check_metadata(const char *dir, struct xt_error *err);
