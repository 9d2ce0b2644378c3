#include "dom0/session/summary.h"

#include <unistd.h>

#include "dom0/xen/tbuf.h"
#include "formats/base/units.h"

enum {
	/* A busy CPU fills fewer pages than this in a few milliseconds. */
	COMFORTABLE_PAGES = 256,
};

static struct xt_label format_pages(uint32_t pages)
{
	struct xt_label label;

	snprintf(label.text, sizeof(label.text), "%u pages (%.20s)", pages,
		 xt_format_size((uint64_t)pages * XT_PAGE_BYTES).text);
	return label;
}

void xt_summary_of_buffers(const struct xt_notes *notes, const struct xt_session_options *options,
			   const struct xt_welcome *welcome, bool can_resize)
{
	struct xt_label in_force = format_pages(welcome->pages);
	bool differs = options->pages_were_given
			       ? welcome->pages != options->pages
			       : welcome->pages < xt_min(options->pages, COMFORTABLE_PAGES);

	if (differs && welcome->has_allocated)
		xt_note(notes, "size-clamped",
			"each CPU's buffer has %s, not %u: that is the most that Xen can list for this many CPUs",
			in_force.text, options->pages);
	else if (differs && can_resize)
		xt_note(notes, "size-fixed", "each CPU's buffer has %s, not %u: %s", in_force.text,
			options->pages,
			options->pages_were_given
				? "another capture or program is using the buffers, so they cannot be resized"
				: "an earlier capture or tbuf_size= set that, and -S changes it");
	else if (differs)
		xt_note(notes, "size-fixed",
			"each CPU's buffer has %s, not %u: an earlier capture or tbuf_size= set that, and it stays until Xen reboots, since it lacks the patch \"trace: allow the buffers to be resized\"",
			in_force.text, options->pages);
	else if (welcome->has_allocated && !options->pages_were_given && !can_resize &&
		 welcome->pages < COMFORTABLE_PAGES)
		xt_note(notes, "size-small",
			"each CPU's buffer now has the default %s until Xen reboots; on a busy host, give the first capture -S %d",
			in_force.text, COMFORTABLE_PAGES);
}

void xt_summary_of_queue(const struct xt_notes *notes, const struct xt_session_options *options,
			 const struct xt_welcome *welcome, uint32_t cpu_count)
{
	uint64_t buffers_bytes = (uint64_t)welcome->pages * XT_PAGE_BYTES * cpu_count;

	if (!options->flight_bytes && options->queue_bytes < buffers_bytes)
		xt_note(notes, "queue-small",
			"the queue of %s is smaller than Xen's buffers, which hold %s, so a burst can overflow it however fast the output is; give a larger --queue",
			xt_format_size(options->queue_bytes).text,
			xt_format_size(buffers_bytes).text);
}

/* What comes in @wanted_ns, if @bytes come in @ns. */
static struct xt_label format_scaled_size(uint64_t bytes, uint64_t ns, uint64_t wanted_ns)
{
	double scaled = (double)bytes * (double)wanted_ns / (double)ns;

	return xt_format_size(scaled < (double)INT64_MAX ? (uint64_t)scaled : INT64_MAX);
}

void xt_summary_of_recorder(const struct xt_notes *notes, const struct xt_session_options *options)
{
	char rate[160] = "";

	if (options->keep_ns)
		snprintf(rate, sizeof(rate), ", which holds %s at up to %s a second",
			 xt_format_duration(options->keep_ns).text,
			 format_scaled_size(options->flight_bytes, options->keep_ns, XT_NS_PER_S)
				 .text);
	xt_note(notes, "armed",
		"the flight recorder is armed, with a ring of %s%s; `kill -USR1 %d` or `xentrail snapshot` saves it",
		xt_format_size(options->flight_bytes).text, rate, getpid());
}

void xt_summary_of_shortfall(const struct xt_notes *notes, const char *name,
			     const struct xt_shortfall *shortfall)
{
	char needed[96] = "";

	if (!shortfall->keep_ns)
		return;
	if (shortfall->held_ns)
		snprintf(needed, sizeof(needed), " (about %s at this rate)",
			 format_scaled_size(shortfall->ring_bytes, shortfall->held_ns,
					    shortfall->keep_ns)
				 .text);
	xt_note(notes, "ring-too-small",
		"%s holds only the last %s of the %s of --keep, since a ring of %s is too small; give a larger -M%s, or trace less with -e or -c",
		name, xt_format_duration(shortfall->held_ns).text,
		xt_format_duration(shortfall->keep_ns).text,
		xt_format_size(shortfall->ring_bytes).text, needed);
}

void xt_summary_of_progress(char *line, size_t size, const struct xt_shm_ring *shm,
			    uint64_t elapsed_ns)
{
	const struct xt_shm_ring_header *header = shm->header;

	snprintf(line, size, "%.0f s, %s records, %s lost, %s %s", (double)elapsed_ns / XT_NS_PER_S,
		 xt_format_count(header->records).text,
		 xt_format_count(header->lost_in_xen + header->lost_in_shm).text,
		 shm->shape.limit ? "holding the last" : "taking",
		 shm->shape.limit ? xt_format_duration(xt_flight_held_ns(shm)).text
				  : xt_format_size(header->bytes).text);
}

static void log_written(struct xt_log *log, const struct xt_output *output, const char *detail)
{
	const struct xt_counts *written = &output->written;
	char gaps[96] = "";

	if (output->target.is_lost)
		return;

	if (written->gaps)
		snprintf(gaps, sizeof(gaps), ", and %s %s of unknown size",
			 xt_format_count(written->gaps).text, written->gaps == 1 ? "gap" : "gaps");
	xt_log_log(log, XTL_NOTICE, "wrote %s records (%s%s) to %s; %s lost%s",
		   xt_format_count(written->records).text,
		   xt_format_size(output->written_bytes).text, detail, output->target.name,
		   xt_format_count(written->lost).text, gaps);
}

void xt_summary_of_snapshot(struct xt_log *log, const struct xt_output *output, uint32_t cpu_khz)
{
	uint64_t cycles = output->written.last_tsc -
			  xt_min(output->written.first_tsc, output->written.last_tsc);
	uint64_t held_ns = cpu_khz ? xt_cycles_to_ns(cycles, cpu_khz) : 0;
	char detail[96];

	snprintf(detail, sizeof(detail), ", the last %s", xt_format_duration(held_ns).text);
	log_written(log, output, detail);
}

void xt_summary_of_stream(struct xt_log *log, const struct xt_output_stream *stream)
{
	const struct xt_shm_ring_header *header = stream->queue->header;
	struct xt_notes notes = xt_log_notes(log);
	const char *name = stream->output->target.name;
	uint64_t parts = stream->finished_parts + 1;
	uint64_t kept = stream->rotation.keep_parts;
	char detail[160] = "";

	if (kept && parts > kept)
		snprintf(detail, sizeof(detail), " in %s parts, of which the last %s are kept",
			 xt_format_count(parts).text, xt_format_count(kept).text);
	else if (parts > 1)
		snprintf(detail, sizeof(detail), " in %s parts", xt_format_count(parts).text);
	if (parts > 1 && kept != 1 && !xt_target_is_named_compressed(name))
		xt_log_log(
			log, XTL_NOTICE,
			"the newest part sorts first; for the stock tools, join them with `cat %s.[0-9]* %s`",
			name, name);
	log_written(log, stream->output, detail);

	if (header->records > stream->output->written.records)
		xt_note(&notes, "not-written", "%s more records were captured but not written",
			xt_format_count(header->records - stream->output->written.records).text);
}

void xt_summary_of_remedies(const struct xt_notes *notes, const struct xt_shm_ring *shm,
			    const struct xt_output *output, uint32_t pages, bool can_resize)
{
	const struct xt_shm_ring_header *header = shm->header;
	struct xt_label in_shm = xt_format_count(header->lost_in_shm);

	/* A flight recorder may have forgotten its losses with the records around them. */
	if (shm->shape.limit && !output->written.lost)
		return;
	if (header->lost_in_xen)
		xt_note(notes, "lost-in-xen",
			"Xen dropped %s records because its buffers of %s filled up; trace less with -e or -c, poll more often with -s, or %sgive the first capture a larger -S",
			xt_format_count(header->lost_in_xen).text, format_pages(pages).text,
			can_resize ? "" : "reboot and ");
	if (header->lost_in_shm && shm->shape.limit)
		xt_note(notes, "lost-in-queue",
			"%s records were dropped while a snapshot waited for its output; save to a faster disk, or trace less with -e",
			in_shm.text);
	else if (header->lost_in_shm)
		xt_note(notes, "lost-in-queue",
			"%s records were dropped because %s took them too slowly; give a larger --queue, use --compress or a faster disk, or trace less with -e",
			in_shm.text, output->target.name);
}
