#include "dom0/trace/xen/legacy_v3.h"

#include <inttypes.h>
#include <stdlib.h>

#include "formats/base/buffer.h"
#include "formats/base/io.h"
#include "formats/base/units.h"

enum {
	PIECE_BYTES = 128 * 1024,
	LONGEST_PAIR_WORDS = 3 + XT_LEGACY_V3_VALUES + 1 + XT_LEGACY_V3_VALUES,
	DAMAGE_NOTES = 10,
};

struct rewriter {
	struct xt_source *source;
	const struct xt_notes *notes;
	struct xt_error *err;
	uint64_t offset;
	uint64_t damage_offset;
	bool is_in_damage;
	uint64_t damage_count;

	int fd;
	uint64_t written;
	struct xt_buffer out;
	uint32_t window_cpu;
	size_t window_words;
	uint32_t window[XT_LEGACY_V3_WINDOW_BYTES / 4];

	uint64_t last_tscs[XT_MAX_CPUS];
	uint8_t piece[PIECE_BYTES];
};

void xt_legacy_v3_join_halves(const uint32_t *record, uint64_t values[XT_LEGACY_V3_VALUES])
{
	const uint32_t *low = xt_record_payload(record);
	const uint32_t *high = low + XT_LEGACY_V3_VALUES + 1;

	for (size_t i = 0; i < XT_LEGACY_V3_VALUES; i++)
		values[i] = low[i] | (uint64_t)high[i] << 32;
}

static void end_window(struct rewriter *rewriter)
{
	uint32_t header[XT_WINDOW_HEADER_BYTES / 4];
	size_t len = rewriter->window_words * sizeof(*rewriter->window);

	xt_window_encode(header, rewriter->window_cpu, len);
	xt_buffer_add(&rewriter->out, header, len ? sizeof(header) : 0);
	xt_buffer_add(&rewriter->out, rewriter->window, len);
	rewriter->window_words = 0;
}

static void add_record(struct rewriter *rewriter, uint32_t cpu, const struct xt_plain_record *old)
{
	if (cpu != rewriter->window_cpu ||
	    rewriter->window_words + LONGEST_PAIR_WORDS > XT_COUNT(rewriter->window))
		end_window(rewriter);
	rewriter->window_cpu = cpu;

	uint32_t *at = rewriter->window + rewriter->window_words;
	uint32_t low[1 + XT_LEGACY_V3_VALUES] = { XT_LEGACY_V3_VALUES << 28 | old->event };
	for (size_t i = 0; i < XT_LEGACY_V3_VALUES; i++)
		low[1 + i] = (uint32_t)old->values[i];

	if (old->event == XT_EVENT_LOST) {
		/* It had only a count, so the gap is taken to begin at the record before. */
		at = xt_loss_encode(at, &(struct xt_loss){ low[1],
							   { XT_DOMAIN_UNKNOWN, 0 },
							   rewriter->last_tscs[cpu] ?: old->tsc,
							   old->tsc });
	} else {
		at = xt_record_copy_with_tsc(at, low, old->tsc);
	}
	if (old->event != XT_EVENT_LOST &&
	    rewriter->source->form.old_record_bytes == XT_LEGACY_V3_WIDE_BYTES) {
		*at++ = XT_LEGACY_V3_VALUES << 28 | XT_EVENT_PADDING;
		for (size_t i = 0; i < XT_LEGACY_V3_VALUES; i++)
			*at++ = old->values[i] >> 32;
	}
	rewriter->window_words = at - rewriter->window;
	rewriter->last_tscs[cpu] = old->tsc;
}

/* A word that is no window's header makes the scan see damage there. */
static void end_damage(struct rewriter *rewriter)
{
	static const uint32_t junk[XT_WINDOW_HEADER_BYTES / 4];

	if (!rewriter->is_in_damage)
		return;
	rewriter->is_in_damage = false;
	end_window(rewriter);
	xt_buffer_add(&rewriter->out, junk, sizeof(junk));
	if (++rewriter->damage_count <= DAMAGE_NOTES)
		xt_note(rewriter->notes, "damaged",
			"%s is damaged at byte %" PRIu64 "; skipped %s, whose records are lost",
			rewriter->source->name, rewriter->damage_offset,
			xt_format_size(rewriter->offset - rewriter->damage_offset).text);
}

static bool is_possible(struct xt_format_variant form, const uint8_t *bytes)
{
	struct xt_plain_record record;
	uint32_t cpu = 0;

	return xt_legacy_v3_record_decode(form, bytes, &cpu, &record);
}

/* Unless @is_last, it leaves a record's room at the end, to be able to look beyond damage. */
static void rewrite_piece(struct rewriter *rewriter, size_t len, bool is_last)
{
	struct xt_format_variant form = rewriter->source->form;
	size_t size = form.old_record_bytes;

	for (size_t at = 0; at + (is_last ? size : 2 * size) <= len;) {
		const uint8_t *bytes = rewriter->piece + at;
		struct xt_plain_record record;
		uint32_t cpu = 0;
		bool is_sound = xt_legacy_v3_record_decode(form, bytes, &cpu, &record);

		/* Damage may have shifted the records, and one that fits by chance is not enough.
		 */
		if (is_sound && rewriter->is_in_damage &&
		    (rewriter->offset - rewriter->damage_offset) % size)
			is_sound = at + 2 * size <= len && is_possible(form, bytes + size) &&
				   (record.event & 0xf000) && !(record.tsc >> 60);
		if (is_sound) {
			end_damage(rewriter);
			add_record(rewriter, cpu, &record);
		} else if (!rewriter->is_in_damage) {
			rewriter->is_in_damage = true;
			rewriter->damage_offset = rewriter->offset;
		}
		at += is_sound ? size : 1;
		rewriter->offset += is_sound ? size : 1;
	}
}

static void finish(struct rewriter *rewriter)
{
	struct xt_source *source = rewriter->source;

	if (rewriter->is_in_damage)
		rewriter->offset = source->size;
	end_damage(rewriter);
	end_window(rewriter);
	if (rewriter->damage_count > DAMAGE_NOTES)
		xt_note(rewriter->notes, "damaged", "%s is damaged in %s more places", source->name,
			xt_format_count(rewriter->damage_count - DAMAGE_NOTES).text);
	if (rewriter->offset < source->size && !source->lacks_end)
		xt_note(rewriter->notes, "cut-short",
			"%s stops in the middle of a record; reading the whole ones, up to byte %" PRIu64,
			source->name, rewriter->offset);
	source->lacks_end |= rewriter->offset < source->size;
}

static int rewrite_all(struct rewriter *rewriter, const struct xt_progress *progress)
{
	struct xt_source *source = rewriter->source;

	for (bool is_last = false; !is_last;) {
		size_t len = xt_min(source->size - rewriter->offset, PIECE_BYTES);

		if (xt_source_read(source, rewriter->piece, len, rewriter->offset, rewriter->err))
			return -EIO;
		is_last = rewriter->offset + len == source->size;
		rewrite_piece(rewriter, len, is_last);
		if (is_last)
			finish(rewriter);
		if (rewriter->out.failed)
			return XT_FAIL_MEMORY(rewriter->err);
		if (xt_source_write_copy(source, rewriter->fd, xt_buffer_borrow(&rewriter->out),
					 rewriter->written, rewriter->err))
			return -EIO;
		rewriter->written += rewriter->out.len;
		rewriter->out.len = 0;
		xt_progress_report(progress, "copying", rewriter->offset, source->size);
	}
	return 0;
}

int xt_legacy_v3_rewrite(struct xt_source *source, const struct xt_notes *notes,
			 const struct xt_progress *progress, struct xt_error *err)
{
	struct rewriter *rewriter = calloc(1, sizeof(*rewriter));
	if (!rewriter)
		return XT_FAIL_MEMORY(err);

	rewriter->source = source;
	rewriter->notes = notes;
	rewriter->err = err;
	rewriter->fd = xt_source_create_copy(source, err);
	int result = rewriter->fd < 0 ? -EIO : rewrite_all(rewriter, progress);

	xt_close(&source->copy_fd);
	source->copy_fd = rewriter->fd;
	source->size = rewriter->written;
	xt_buffer_release(&rewriter->out);
	free(rewriter);
	return result;
}
