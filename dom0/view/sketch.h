/* A sketch: the lanes of CPUs and vCPUs as SVG, with a legend. page/report.css has its classes. */
#pragma once

#include "dom0/analysis/sieve.h"

/* Append one of the range of @sieve. */
int xt_sketch(const struct xt_sieve *sieve, struct xt_buffer *out, struct xt_error *err);
