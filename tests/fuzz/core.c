/*
 * Any bytes as a dump of a host's memory, from which the rings are recovered
 *
 * A dump is mostly zeros, so the input is a list of changes to an empty file:
 *
 *   | offset:2 | length:2 | bytes |
 */
#include <unistd.h>

#include "dom0/vmcore/search.h"
#include "dom0/vmcore/vmcore.h"
#include "formats/base/io.h"
#include "tests/fuzz/support/checks.h"

static struct memory_file make_dump(const uint8_t *data, size_t size)
{
	struct memory_file dump = create_memory_file("", 0);
	uint16_t change[2];

	for (size_t at = 0; size - at >= sizeof(change);) {
		memcpy(change, data + at, sizeof(change));
		at += sizeof(change);

		size_t len = xt_min(change[1], size - at);
		int result = xt_pwrite_all(dump.fd, data + at, len, change[0]);
		assert(result == 0);
		at += len;
	}
	return dump;
}

/* It is whole windows of whole records, and as many as were counted. */
static void check_capture(int fd, const struct xt_output *output)
{
	struct xt_buffer bytes = { 0 };
	size_t len = lseek(fd, 0, SEEK_END);
	const uint32_t *words = (uint32_t *)xt_buffer_reserve(&bytes, len + 1);
	uint64_t records = 0;

	int result = xt_pread_all(fd, bytes.data, len, 0);
	assert(result == 0 && len == output->written_bytes);
	for (size_t at = 0; at < len / 4; at += 3 + words[at + 2] / 4) {
		struct xt_counts tally;
		uint32_t events = 0;

		assert(words[at] == XT_WINDOW_HEADER_WORD && words[at + 1] < XT_MAX_CPUS);
		size_t whole = xt_counts_records(words + at + 3, words[at + 2], &tally, &events);
		assert(whole == words[at + 2] && !(events & XT_EVENTS_HAVE_WINDOW));
		records += tally.records;
	}
	assert(records == output->written.records);
	xt_buffer_release(&bytes);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	const struct xt_notes notes = make_checked_notes();
	struct memory_file dump = make_dump(data, size);
	struct memory_file saved = create_memory_file("", 0);
	struct xt_output output = { .target = { dup(saved.fd), "saved", .is_file = true } };
	struct xt_ring_table table = { 0 };
	struct xt_error err = { 0 };
	struct xt_core core;

	if (xt_core_open(&core, dump.path, &notes, &err) ||
	    xt_search_rings(&(struct xt_search){ &core, &notes }, &table, &err) ||
	    xt_vmcore_save(&(struct xt_vmcore){ &core, &table, &notes, true }, &output, &err))
		check_error(&err);
	check_capture(saved.fd, &output);

	xt_target_abandon(&output.target);
	xt_ring_table_release(&table);
	xt_core_close(&core);
	xt_close(&saved.fd);
	xt_close(&dump.fd);
	return 0;
}
