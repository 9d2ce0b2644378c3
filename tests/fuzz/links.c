/* Any bytes as a block of a link table, after a byte for its kind; and as the table's whole file.
 */
#include <sys/mman.h>

#include "dom0/analysis/flows/link_file.h"
#include "formats/base/io.h"
#include "tests/fuzz/support/checks.h"

enum {
	RUNS = 2,
};

static void check_stub(const struct xt_sock_event *stub)
{
	assert(stub->exists && stub->run < RUNS && stub->who.domain == stub->run + 1);
}

static void check_link(void *context, const struct xt_link *link)
{
	(void)context;
	check_stub(link->send);
	check_stub(link->receive);
	for (size_t i = 0; i < link->candidate_count; i++)
		check_stub(link->candidates[i]);
}

static void check_unlinked(void *context, const struct xt_sock_event *stub, uint32_t bytes,
			   enum xt_unlinked reason)
{
	(void)context;
	(void)bytes;
	check_stub(stub);
	assert(reason < XT_UNLINKED_REASONS);
}

static void check_activity(void *context, const struct xt_actor *actor, struct xt_range span)
{
	(void)context;
	(void)span;
	assert(actor->run < RUNS && memchr(actor->comm, '\0', sizeof(actor->comm)));
}

static void ignore_side(void *context, uint64_t hash)
{
	(void)context;
	(void)hash;
}

/* A fuzzer cannot mend a checksum, so the blocks of a directory that fails it are read too. */
static void read_file(const uint8_t *data, size_t size)
{
	struct xt_link_file file = { memfd_create("links", MFD_CLOEXEC) };
	struct xt_buffer bytes = { 0 };

	memcpy(&file.fingerprint, data, xt_min(size, sizeof(file.fingerprint)));

	int result = xt_write_all(file.fd, data, size);
	assert(result == 0);
	xt_link_file_load(&file);
	for (size_t i = 0; i < file.block_count; i++) {
		xt_link_file_read(file.fd, &file.blocks[i], &bytes);
		assert(bytes.len <= size);
	}
	xt_buffer_release(&bytes);
	xt_link_file_close(&file);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const struct xt_row_listener listener = { NULL, check_link, check_unlinked,
							 check_activity, ignore_side };
	struct xt_run *runs[RUNS] = { &(struct xt_run){ .source.domain = 1 },
				      &(struct xt_run){ .source.domain = 2 } };

	if (!size)
		return 0;

	int result = xt_link_block_decode(&(struct xt_trace){ .runs = runs, .run_count = RUNS },
					  *data % XT_BLOCK_KINDS,
					  (struct xt_span){ data + 1, size - 1 }, &listener);
	assert(result == 0 || result == -EBADMSG);
	read_file(data, size);
	return 0;
}
