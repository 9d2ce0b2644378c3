#include "dom0/export/writer.h"

#include "formats/base/io.h"

#define WORTH_WRITING_BYTES (256 * XT_KIB)

void xt_writer_fail(struct xt_writer *writer, int failure)
{
	writer->has_failed = true;
	writer->failure = writer->failure ?: failure;
}

static void flush(struct xt_writer *writer)
{
	if (writer->pending.failed)
		xt_writer_fail(writer, ENOMEM);
	if (!writer->has_failed &&
	    xt_write_all(writer->fd, writer->pending.data, writer->pending.len))
		xt_writer_fail(writer, errno);
	writer->pending.len = 0;
}

void xt_writer_drain(struct xt_writer *writer)
{
	if (writer->pending.len >= WORTH_WRITING_BYTES || writer->pending.failed)
		flush(writer);
}

int xt_writer_finish(struct xt_writer *writer, int result, struct xt_error *err)
{
	if (result == 0)
		flush(writer);
	xt_buffer_release(&writer->pending);
	if (result || !writer->has_failed)
		return result;
	if (writer->failure == ENOMEM)
		return XT_FAIL_MEMORY(err);
	errno = writer->failure;
	return XT_FAIL_ERRNO(err, "write-failed", "cannot write the export");
}
