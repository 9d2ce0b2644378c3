/* Remove this file, and its name in dom0/rules.mk, once the lookout is linked. */
#include "dom0/cli/lookout.h"

#define WEAK __attribute__((weak))
#pragma GCC diagnostic ignored "-Wunused-parameter"

WEAK int xt_lookout_create(const struct xt_lookout_options *options, struct xt_lookout **out,
			   struct xt_error *err)
{
	return XT_FAIL(err, ENOSYS, "absent", "no lookout is linked");
}
WEAK int xt_lookout_add_run(struct xt_lookout *lookout, const struct xt_lookout_node *node)
{
	return 0;
}
WEAK int xt_lookout_start(struct xt_lookout *lookout)
{
	return 0;
}
WEAK void xt_lookout_add_anchor(struct xt_lookout *lookout, int run, const struct xt_anchor *anchor)
{
}
WEAK void xt_lookout_add_packet(struct xt_lookout *lookout, int run, struct xt_span packet)
{
}
WEAK void xt_lookout_promise(struct xt_lookout *lookout, int run, uint64_t node_time)
{
}
WEAK void xt_lookout_end_run(struct xt_lookout *lookout, int run)
{
}
WEAK int xt_lookout_bell(const struct xt_lookout *lookout)
{
	return -1;
}
WEAK bool xt_lookout_take_trigger(struct xt_lookout *lookout, struct xt_trigger *trigger)
{
	return false;
}
WEAK void xt_lookout_stop_xen(struct xt_lookout *lookout)
{
}
WEAK void xt_lookout_finish(struct xt_lookout *lookout)
{
}
WEAK bool xt_lookout_destroy(struct xt_lookout *lookout)
{
	return true;
}
