/*
 * The remote helper: what ssh runs on each host for `record --host`
 *
 * Its command line never varies, so no argument meets a shell. It runs an ordinary `xentrail
 * record`, and stops that if the connection breaks: nobody is left to, and the host is in
 * production.
 */
#pragma once

#include "formats/base/error.h"

/* Serve on stdin and stdout until the other end has gone, and the capture is over. */
int xt_remote_helper_serve(struct xt_error *err);
