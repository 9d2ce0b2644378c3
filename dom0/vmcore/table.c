#include "dom0/vmcore/table.h"

#include <inttypes.h>
#include <stdlib.h>

#include "dom0/vmcore/ring_recover.h"

enum {
	PAGE_WORDS = XT_CORE_PAGE_BYTES / 4,
	SIGNATURE_VERSION = 1,
	/* Xen can be configured for up to 16,383 CPUs. */
	MAX_FIRST_WORD = 8192,
	MAX_HEAD_PAGES = MAX_FIRST_WORD / PAGE_WORDS,
	/* The last ring's frames begin at an offset of 16 bits, and their number has 16 too. */
	MAX_TABLE_PAGES = 2 * 65536 / PAGE_WORDS,
};

static uint32_t get_half(const uint32_t *words, size_t index)
{
	return words[index / 2] >> index % 2 * 16 & 0xffff;
}

static uint32_t get_offset(const uint32_t *words, uint32_t cpu)
{
	return get_half(words, 1 + (size_t)cpu);
}

/* One more than the last CPU with a ring among @word_count words, or 0 if this is no table. */
static uint32_t count_cpus(const uint32_t *words, uint32_t word_count)
{
	uint32_t pages = get_half(words, 0);
	uint32_t first = get_offset(words, 0);
	uint32_t count = 0;

	if (!pages || !first || first > MAX_FIRST_WORD)
		return 0;
	for (uint32_t cpu = 0; cpu < 2 * xt_min(first, word_count) - 1; cpu++) {
		uint32_t offset = get_offset(words, cpu);

		if (offset && (offset != first + cpu * pages || cpu >= XT_MAX_CPUS))
			return 0;
		if (offset)
			count = cpu + 1;
	}
	return count;
}

bool xt_page_is_signature(const void *page, uint64_t frame)
{
	struct xt_tbuf_signature signature;

	memcpy(&signature, page, sizeof(signature));
	return memcmp(signature.magic, XT_SIGNATURE_MAGIC, sizeof(signature.magic)) == 0 &&
	       signature.own_frame == frame;
}

bool xt_page_may_be_table(const void *page)
{
	const uint32_t *words = page;
	uint32_t count = count_cpus(words, PAGE_WORDS);

	if (!count)
		return false;

	uint32_t first = get_offset(words, 0);
	uint32_t end = xt_min(first + count * get_half(words, 0), PAGE_WORDS);
	return (first >= PAGE_WORDS || words[first]) &&
	       xt_core_is_zero(words + end, (size_t)(PAGE_WORDS - end) * 4);
}

const uint32_t *xt_ring_table_frames(const struct xt_ring_table *table, uint32_t cpu)
{
	uint32_t offset = get_offset(table->words, cpu);

	return offset ? table->words + offset : NULL;
}

static int refuse(const char *reason, struct xt_error *err)
{
	return XT_FAIL(err, EBADMSG, "dump-bad-table", "%s", reason);
}

static int check_signature(const struct xt_tbuf_signature *signature, struct xt_error *err)
{
	if (signature->version != SIGNATURE_VERSION)
		return XT_FAIL(err, EPROTONOSUPPORT, "dump-version",
			       "its signature has version %u, which needs a newer xentrail",
			       signature->version);
	if (!signature->table_frame)
		return XT_FAIL(err, ENOENT, "dump-no-rings",
			       "its signature says that Xen had no trace buffers at the time");
	if (!signature->cpu_count || signature->cpu_count > XT_MAX_CPUS ||
	    signature->table_pages > MAX_TABLE_PAGES || !signature->cpu_khz)
		return refuse("its signature has impossible values", err);
	return 0;
}

static int read_pages(struct xt_ring_table *table, const struct xt_core *core, uint64_t frame,
		      size_t count, struct xt_error *err)
{
	free(table->words);
	table->words = malloc(count * XT_CORE_PAGE_BYTES);
	if (!table->words)
		return XT_FAIL_MEMORY(err);
	for (size_t i = 0; i < count; i++) {
		if (!xt_core_read_page(core, frame + i, table->words + i * PAGE_WORDS) && i == 0)
			return XT_FAIL(err, ENOENT, "dump-missing-pages",
				       "the dump lacks the table of buffers at frame %#" PRIx64
				       "; it must be whole, and have Xen's own pages",
				       frame);
	}
	return 0;
}

static int read_table(struct xt_ring_table *table, const struct xt_core *core, uint64_t frame,
		      struct xt_error *err)
{
	const struct xt_tbuf_signature *signature = &table->signature;

	int result = read_pages(table, core, frame, MAX_HEAD_PAGES, err);
	if (result)
		return result;
	uint32_t count = count_cpus(table->words, MAX_FIRST_WORD);
	if (!count)
		return refuse("no table of buffers is there", err);

	uint32_t first = get_offset(table->words, 0);
	table->ring_pages = get_half(table->words, 0);
	table->cpu_count = table->is_signed ? signature->cpu_count : count;
	uint64_t words = first + (uint64_t)table->cpu_count * table->ring_pages;
	uint64_t pages = xt_round_up(words, PAGE_WORDS) / PAGE_WORDS;
	if (table->is_signed && (count > table->cpu_count || table->cpu_count >= 2 * first ||
				 pages != signature->table_pages))
		return refuse("its signature and its table of buffers disagree", err);

	result = read_pages(table, core, frame, pages, err);
	/* The file could have changed, and all that follows relies on the offsets. */
	if (result == 0 &&
	    (get_half(table->words, 0) != table->ring_pages ||
	     get_offset(table->words, 0) != first || count_cpus(table->words, first) != count))
		return refuse("the dump changed while it was read", err);
	return result;
}

static int compare_frames(const void *first, const void *second)
{
	uint32_t a = *(const uint32_t *)first;
	uint32_t b = *(const uint32_t *)second;

	return XT_COMPARE(a, b);
}

static int check_frames_differ(const struct xt_ring_table *table, struct xt_error *err)
{
	size_t count = (size_t)table->cpu_count * table->ring_pages;
	uint32_t *sorted = malloc((count + 1) * sizeof(*sorted));
	bool is_repeated = false;

	if (!sorted)
		return XT_FAIL_MEMORY(err);
	memcpy(sorted, table->words + get_offset(table->words, 0), count * sizeof(*sorted));
	XT_SORT(sorted, count, compare_frames);
	for (size_t i = 1; i < count; i++)
		is_repeated |= sorted[i] && sorted[i] == sorted[i - 1];
	free(sorted);
	return is_repeated ? refuse("its table of buffers names a page twice", err) : 0;
}

/* Its shape could be chance, or a nested Xen's, whose frames mean other pages here. */
static bool leads_to_a_ring(const struct xt_ring_table *table, const struct xt_core *core)
{
	uint32_t page[PAGE_WORDS];

	for (uint32_t cpu = 0; cpu < table->cpu_count; cpu++) {
		const uint32_t *frames = xt_ring_table_frames(table, cpu);

		if (frames && *frames && xt_core_read_page(core, *frames, page) &&
		    xt_page_begins_ring(page, table->ring_pages))
			return true;
	}
	return false;
}

int xt_ring_table_load(struct xt_ring_table *table, const struct xt_core *core, uint64_t frame,
		       struct xt_error *err)
{
	uint32_t page[PAGE_WORDS];
	int result = 0;

	*table = (struct xt_ring_table){ .found_at = frame };
	table->is_signed =
		xt_core_read_page(core, frame, page) && xt_page_is_signature(page, frame);
	if (table->is_signed) {
		memcpy(&table->signature, page, sizeof(table->signature));
		result = check_signature(&table->signature, err);
		frame = table->signature.table_frame;
	}
	if (result == 0)
		result = read_table(table, core, frame, err);
	if (result == 0 && !table->is_signed && !leads_to_a_ring(table, core))
		result = refuse("its table of buffers leads to no ring with records", err);
	return result ?: check_frames_differ(table, err);
}

void xt_ring_table_release(struct xt_ring_table *table)
{
	free(table->words);
	table->words = NULL;
}
