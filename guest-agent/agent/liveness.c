#include "guest-agent/agent/liveness.h"

#include <stdio.h>
#include <sys/mman.h>
#include <xengnttab.h>

enum {
	PAGE_BYTES = 4096,
};

bool xt_liveness_share(struct xt_liveness *liveness, int home, const char *instance)
{
	*liveness = (struct xt_liveness){ home < 0 ? NULL : xengntshr_open(NULL, 0) };
	if (!liveness->device)
		return false;
	/* A grant that home has mapped outlives us, so the kernel must clear byte 0 at exit. */
	liveness->page =
		xengntshr_share_page_notify(liveness->device, home, &liveness->grant, false, 0, -1);
	if (!liveness->page)
		return false;
	/* Our children answer no calls, and must not keep it. */
	madvise(liveness->page, PAGE_BYTES, MADV_DONTFORK);
	snprintf(liveness->page, PAGE_BYTES, "%s", instance);
	return true;
}

void xt_liveness_withdraw(struct xt_liveness *liveness)
{
	if (liveness->page)
		xengntshr_unshare(liveness->device, liveness->page, 1);
	if (liveness->device)
		xengntshr_close(liveness->device);
	*liveness = (struct xt_liveness){ 0 };
}
