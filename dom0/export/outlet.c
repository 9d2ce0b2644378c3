#include "dom0/export/outlet.h"

#include "formats/base/io.h"

#define WORTH_WRITING_BYTES (256 * XT_KIB)

void xt_outlet_fail(struct xt_outlet *outlet, int failure)
{
	outlet->has_failed = true;
	outlet->failure = outlet->failure ?: failure;
}

static void flush(struct xt_outlet *outlet)
{
	if (outlet->pending.failed)
		xt_outlet_fail(outlet, ENOMEM);
	if (!outlet->has_failed &&
	    xt_write_all(outlet->fd, outlet->pending.data, outlet->pending.len))
		xt_outlet_fail(outlet, errno);
	outlet->pending.len = 0;
}

void xt_outlet_drain(struct xt_outlet *outlet)
{
	if (outlet->pending.len >= WORTH_WRITING_BYTES || outlet->pending.failed)
		flush(outlet);
}

int xt_outlet_finish(struct xt_outlet *outlet, int result, struct xt_error *err)
{
	if (result == 0)
		flush(outlet);
	xt_buffer_release(&outlet->pending);
	if (result || !outlet->has_failed)
		return result;
	if (outlet->failure == ENOMEM)
		return XT_FAIL_MEMORY(err);
	errno = outlet->failure;
	return XT_FAIL_ERRNO(err, "write-failed", "cannot write the export");
}
