#include "dom0/vmcore/search.h"

#include <inttypes.h>
#include <string.h>

#include "formats/base/units.h"

#define SIGNATURE_PATCH "\"trace: leave a signature for dump readers\""

enum {
	MAX_LISTED = 64,
};

struct finds {
	uint64_t count;
	uint64_t frames[MAX_LISTED];
};

struct findings {
	const struct xt_core *core;
	struct finds signatures;
	uint64_t signed_tables[MAX_LISTED];
	struct finds tables;
	bool oom;
};

static void add_find(struct finds *finds, uint64_t frame)
{
	if (finds->count < MAX_LISTED)
		finds->frames[finds->count] = frame;
	finds->count++;
}

static void examine_page(void *context, uint64_t frame, const void *page)
{
	struct findings *findings = context;

	/* Even one that leads nowhere counts: it may be Xen's, and the sound one a guest's. */
	if (xt_page_is_signature(page, frame)) {
		const struct xt_tbuf_signature *signature = page;

		if (findings->signatures.count < MAX_LISTED)
			findings->signed_tables[findings->signatures.count] =
				signature->table_frame;
		add_find(&findings->signatures, frame);
	} else if (xt_page_may_be_table(page)) {
		struct xt_ring_table table;
		struct xt_error reason;

		int result = xt_ring_table_load(&table, findings->core, frame, &reason);
		if (result == 0)
			add_find(&findings->tables, frame);
		findings->oom |= result == -ENOMEM;
		xt_ring_table_release(&table);
	}
}

static bool has_signature(const struct findings *findings, uint64_t table_frame)
{
	for (size_t i = 0; i < xt_min(findings->signatures.count, MAX_LISTED); i++) {
		if (findings->signed_tables[i] == table_frame)
			return true;
	}
	return false;
}

static void list_find(const struct xt_search *search, uint64_t frame)
{
	struct xt_ring_table table;
	struct xt_error about;

	if (xt_ring_table_load(&table, search->core, frame, &about) == 0) {
		const struct xt_tbuf_signature *signature = &table.signature;

		xt_error_set(&about, "", "%u CPUs with %u pages each, and p0 mfn %x",
			     table.cpu_count, table.ring_pages, *xt_ring_table_frames(&table, 0));
		if (table.is_signed)
			xt_error_prefix(&about, "signed by Xen %u.%u at %s kHz",
					signature->xen_major, signature->xen_minor,
					xt_format_count(signature->cpu_khz).text);
		else
			xt_error_prefix(&about, "not signed");
	}
	xt_note(search->notes, "dump-candidate", "frame %#" PRIx64 ": %s", frame, about.text);
	xt_ring_table_release(&table);
}

static int choose(const struct xt_search *search, const struct findings *findings, uint64_t *frame,
		  struct xt_error *err)
{
	uint64_t frames[2 * MAX_LISTED];
	size_t listed = xt_min(findings->signatures.count, MAX_LISTED);
	uint64_t count = findings->signatures.count + findings->tables.count;

	memcpy(frames, findings->signatures.frames, listed * sizeof(*frames));
	for (size_t i = 0; i < xt_min(findings->tables.count, MAX_LISTED); i++) {
		if (has_signature(findings, findings->tables.frames[i]))
			count--;
		else
			frames[listed++] = findings->tables.frames[i];
	}
	if (!listed)
		return XT_FAIL(
			err, ENOENT, "dump-no-rings",
			"%s has no trace buffers: nothing was traced since Xen booted, or the dump lacks Xen's own pages. "
			"With the patch " SIGNATURE_PATCH ", damaged buffers are found too",
			search->core->name);
	*frame = frames[0];
	if (count == 1)
		return 0;

	for (size_t i = 0; i < listed; i++)
		list_find(search, frames[i]);
	return XT_FAIL(
		err, ENOTUNIQ, "dump-ambiguous",
		"%s has %s sets of trace buffers%s, and a guest can forge one; choose with --frame. "
		"Xen's console named the real one, in the line \"xentrace: p0 mfn\"",
		search->core->name, xt_format_count(count).text,
		count > listed ? ", not all listed" : "");
}

int xt_search_rings(const struct xt_search *search, struct xt_ring_table *table,
		    struct xt_error *err)
{
	struct findings findings = { search->core };
	const struct xt_core_visitor visitor = { examine_page, &findings, search->progress,
						 search->progress_context };
	uint64_t frame = search->chosen_frame;

	*table = (struct xt_ring_table){ 0 };
	if (!frame) {
		int result = xt_core_scan(search->core, &visitor, search->notes, err);
		if (result == 0)
			result = findings.oom ? XT_FAIL_MEMORY(err)
					      : choose(search, &findings, &frame, err);
		if (result)
			return result;
	}

	int result = xt_ring_table_load(table, search->core, frame, err);
	if (result)
		xt_error_prefix(err, "%s, frame %#" PRIx64, search->core->name, frame);
	else if (!table->is_signed)
		xt_note(search->notes, "dump-unsigned",
			"the buffers have no signature, so the clock rate and Xen's version are unknown; "
			"read with --cpu-hz and --xen-version, or give Xen the patch " SIGNATURE_PATCH);
	return result;
}
