/*
 * A watch on xenstore, as a descriptor to poll
 *
 * The static libxenstore can only wait by blocking, and hangs up if a watch's event overtakes an
 * answer. We need to know only that something has changed, so we send the requests ourselves, on a
 * connection of their own, and take any byte that comes as news.
 */
#pragma once

#include "formats/base/common.h"

/*
 * Watch each of @paths, which ends with NULL. Like any call to xenstore, this can wait for ever.
 * Returns a descriptor that is readable at first, or -1.
 */
int xt_xs_watch_open(const char *const *paths);

/* Reset it, before reading the keys. If xenstored has hung up, *@fd is closed and becomes -1. */
void xt_xs_watch_silence(int *fd);
