/* The client's end of a vchan, as a transport. */
#pragma once

#include "dom0/xen/log.h"
#include "formats/wire/channel.h"

/* Returns 0, or -1 with errno set. */
int xt_vchan_connect(struct xt_log *log, uint32_t domain, const char *path,
		     struct xt_transport *transport);
