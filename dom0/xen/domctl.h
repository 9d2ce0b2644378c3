/*
 * Domctls, on any release whose layouts we have checked. Private to this folder.
 *
 * Nearly every release has an interface version of its own, and libxenctrl can send only the one
 * that it was built for. So we stamp requests ourselves, and send them through libxencall.
 *
 * These are alike from Xen 4.13 to 4.22, in their numbers and in every field's place and size:
 * getvcpuinfo, getvcpuaffinity, getnodeaffinity, and scheduler_op's getinfo and getvcpuinfo.
 * Compare the public headers of all those releases before you send another, and these before you
 * add a release.
 */
#pragma once

#include "dom0/xen/sysctl.h"

/*
 * Returns 0, or -1 with errno set. A release that is not checked gives EACCES, unless it has the
 * interface of our own headers.
 */
int xt_domctl(struct xt_xen *xen, struct xen_domctl *request);
