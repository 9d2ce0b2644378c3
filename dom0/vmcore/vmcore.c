#include "dom0/vmcore/vmcore.h"

#include <inttypes.h>
#include <stdio.h>

#include "dom0/vmcore/ring_recover.h"
#include "formats/base/clock.h"
#include "formats/base/cpuset.h"
#include "formats/xentrace/kv.h"

struct saving {
	const struct xt_vmcore *vmcore;
	struct xt_output *output;
	bool has_begun;
	uint32_t first_cpu;
	uint64_t whole_from_tsc;
	struct xt_buffer entry;
	struct xt_cpuset full;
	/* The CPUs whose newest records may be missing, and how far each got. */
	struct xt_cpuset unfinished;
	uint64_t last_tscs[XT_MAX_CPUS];
};

static int write_item(struct saving *saving, struct xt_kv *item, struct xt_error *err)
{
	struct xt_buffer records = { 0 };

	if (saving->vmcore->describe)
		xt_kv_encode(item, &records);
	int result = xt_output_describe(saving->output, saving->first_cpu, &records, err);
	xt_buffer_release(&records);
	xt_kv_release(item);
	return result;
}

static int describe_host(struct saving *saving, struct xt_error *err)
{
	const struct xt_ring_table *table = saving->vmcore->table;
	const char *arch = saving->vmcore->core->arch;
	struct xt_kv item = { 0 };
	char version[16];

	xt_kv_add_text(&item, "kind", "host");
	if (arch)
		xt_kv_add_text(&item, "arch", arch);
	if (table->is_signed) {
		snprintf(version, sizeof(version), "%u.%u", table->signature.xen_major,
			 table->signature.xen_minor);
		xt_kv_add_number(&item, "cpu_khz", table->signature.cpu_khz);
		xt_kv_add_number(&item, "cpu_count", table->cpu_count);
		xt_kv_add_text(&item, "xen_version", version);
	}
	xt_kv_add_number(&item, "buffer_pages", table->ring_pages);
	xt_kv_add_text(&item, "collector", "xentrail " XT_VERSION);
	return write_item(saving, &item, err);
}

static int describe_origin(struct saving *saving, struct xt_error *err)
{
	struct xt_kv item = { 0 };

	xt_kv_add_text(&item, "kind", "snapshot");
	xt_kv_add_text(&item, "time", xt_wall_time().text);
	xt_kv_add_text(&item, "dump", saving->vmcore->core->name);
	xt_kv_add_number(&item, "frame", saving->vmcore->table->found_at);
	if (saving->whole_from_tsc)
		xt_kv_add_tsc(&item, "whole_from_tsc", saving->whole_from_tsc);
	return write_item(saving, &item, err);
}

static void begin_window(struct saving *saving)
{
	static const uint8_t headers[sizeof(struct xt_entry) + XT_WINDOW_HEADER_BYTES];

	saving->entry.len = 0;
	xt_buffer_add(&saving->entry, headers, sizeof(headers));
}

static int write_window(struct saving *saving, uint32_t cpu, struct xt_counts *counts,
			struct xt_error *err)
{
	struct xt_entry *entry = (struct xt_entry *)saving->entry.data;

	if (saving->entry.failed)
		return XT_FAIL_MEMORY(err);
	size_t len = saving->entry.len - sizeof(*entry) - XT_WINDOW_HEADER_BYTES;
	xt_window_encode(entry->window, cpu, len);
	xt_counts_records(entry->window + XT_WINDOW_HEADER_BYTES / 4, len, &entry->tally, NULL);
	*counts = entry->tally;
	if (!counts->records)
		return 0;

	if (!saving->has_begun) {
		saving->has_begun = true;
		saving->first_cpu = cpu;
		int result = xt_output_begin(saving->output, err) ?: describe_host(saving, err);
		if (result)
			return result;
	}
	xt_output_add(saving->output, entry);
	return xt_output_flush(saving->output, err);
}

static void note_flaws(const struct xt_vmcore *vmcore, uint32_t cpu,
		       const struct xt_ring_recover *ring)
{
	if (ring->absent_pages)
		xt_note(vmcore->notes, "dump-missing-pages",
			"the dump lacks %u of the %u pages of CPU %u's ring; the records of the others are kept",
			ring->absent_pages, vmcore->table->ring_pages, cpu);
	if (ring->has_bad_index)
		xt_note(vmcore->notes, "dump-bad-index",
			"CPU %u's ring has impossible indices (cons %#x, prod %#x), at which Xen stops tracing; its records are found without them",
			cpu, ring->cons, ring->prod);
	if (ring->is_damaged)
		xt_note(vmcore->notes, "dump-damaged",
			"parts of CPU %u's ring hold no records that Xen can have written there, and are left out",
			cpu);
}

static int save_ring(struct saving *saving, uint32_t cpu, struct xt_error *err)
{
	const struct xt_vmcore *vmcore = saving->vmcore;
	const uint32_t *frames = xt_ring_table_frames(vmcore->table, cpu);
	struct xt_counts counts = { 0 };
	struct xt_ring_recover ring;

	if (!frames)
		return 0;
	begin_window(saving);
	if (xt_ring_recover_read(&ring, vmcore->core, frames, vmcore->table->ring_pages,
				 &saving->entry))
		return XT_FAIL_MEMORY(err);
	note_flaws(vmcore, cpu, &ring);

	int result = write_window(saving, cpu, &counts, err);
	saving->last_tscs[cpu] = counts.last_tsc;
	if (ring.lacks_start)
		saving->whole_from_tsc = xt_max(saving->whole_from_tsc, counts.first_tsc);
	if (ring.is_full)
		xt_cpuset_add(&saving->full, cpu);
	/* In overwrite mode a ring is always full, and lacks nothing new. */
	if (ring.lacks_end ||
	    (ring.is_full && !(vmcore->table->signature.features & XT_FEATURE_OVERWRITE)))
		xt_cpuset_add(&saving->unfinished, cpu);
	return result;
}

/* The gap goes on to the end of the capture, which is known only after the last ring. */
static int write_last_gap(struct saving *saving, uint32_t cpu, struct xt_error *err)
{
	const struct xt_counts *all = &saving->output->written;
	const struct xt_loss gap = {
		.running.domain = XT_DOMAIN_UNKNOWN,
		.first_tsc = saving->last_tscs[cpu] ?: all->first_tsc,
		.end_tsc = all->last_tsc,
	};
	uint32_t record[XT_LOST_RECORD_BYTES / 4];
	struct xt_counts counts;

	xt_loss_encode(record, &gap);
	begin_window(saving);
	xt_buffer_add(&saving->entry, record, sizeof(record));
	return write_window(saving, cpu, &counts, err);
}

static void note_full_rings(const struct saving *saving)
{
	bool may_overwrite = saving->vmcore->table->signature.features & XT_FEATURE_OVERWRITE;
	struct xt_buffer cpus = { 0 };

	xt_cpuset_format_list(&saving->full, &cpus);
	if (cpus.len)
		xt_note(saving->vmcore->notes, "dump-ring-full",
			"the ring was full on CPU %s, so %sXen may have dropped the last events before the crash",
			xt_buffer_borrow_text(&cpus),
			may_overwrite ? "unless it was recording with --overwrite, " : "");
	xt_buffer_release(&cpus);
}

static int save_rings(struct saving *saving, struct xt_error *err)
{
	uint32_t count = saving->vmcore->table->cpu_count;
	int result = 0;

	for (uint32_t cpu = 0; result == 0 && cpu < count; cpu++)
		result = save_ring(saving, cpu, err);
	if (result)
		return result;
	if (!saving->has_begun)
		return XT_FAIL(
			err, ENODATA, "dump-empty",
			"the trace buffers in %s hold no record that can be read, so nothing is written",
			saving->vmcore->core->name);

	note_full_rings(saving);
	for (uint32_t cpu = 0; result == 0 && cpu < count; cpu++) {
		if (xt_cpuset_has(&saving->unfinished, cpu))
			result = write_last_gap(saving, cpu, err);
	}
	return result ?: describe_origin(saving, err);
}

int xt_vmcore_save(const struct xt_vmcore *vmcore, struct xt_output *output, struct xt_error *err)
{
	struct saving saving = { vmcore, output };

	int result = save_rings(&saving, err);
	xt_buffer_release(&saving.entry);
	if (saving.has_begun)
		return xt_output_close(output, result, err);
	xt_target_abandon(&output->target);
	return result;
}
