#include "dom0/trace/xen/ending.h"

#include <inttypes.h>

#include "dom0/trace/trace.h"

const char *xt_ending_name(enum xt_ending ending)
{
	static const char *const names[] = {
		[XT_ENDING_COMPLETE] = "complete",
		[XT_ENDING_CONTINUED] = "continued",
		[XT_ENDING_INCOMPLETE] = "incomplete",
	};

	return names[ending];
}

void xt_ending_explain(const struct xt_capture *capture, const struct xt_notes *notes)
{
	const struct xt_scan *scan = &capture->scan;

	/* A cut has a note of its own, with the offset. */
	if (scan->facts.ending != XT_ENDING_INCOMPLETE || scan->facts.is_cut)
		return;
	if (xt_description_borrow_text(&scan->description, "snapshot", "recovered"))
		xt_note(notes, "incomplete",
			"%s was recovered from a flight recorder whose collector died or failed; it has nothing from after that",
			capture->source.name);
	else
		xt_note(notes, "incomplete",
			"%s lacks its end: it is still being written, its collector was killed or could not write, or this is a partial copy; an unknown number of later records is missing",
			capture->source.name);
}

/* The part of @segment's capture that comes next of those that @host has, or NULL. */
static const struct xt_scan_facts *find_later_part(const struct xt_traced_host *host,
						   size_t segment)
{
	const struct xt_capture *earlier = host->segments[segment].capture;
	uint64_t last_part = earlier->scan.facts.last_part;
	const struct xt_scan_facts *next = NULL;

	/* The segments are in time order, but a part that has no records stands first. */
	for (size_t i = 1; i < host->segment_count && !(next && next->first_part <= last_part + 1);
	     i++) {
		const struct xt_capture *other =
			host->segments[(segment + i) % host->segment_count].capture;
		const struct xt_scan_facts *facts = &other->scan.facts;

		if (facts->last_part > last_part &&
		    (!next || facts->first_part < next->first_part) &&
		    xt_capture_shares_session(other, earlier))
			next = facts;
	}
	return next;
}

static enum xt_ending judge_segment(struct xt_trace *trace, const struct xt_traced_host *host,
				    size_t segment)
{
	const struct xt_capture *capture = host->segments[segment].capture;
	const struct xt_scan_facts *facts = &capture->scan.facts;
	const struct xt_notes *notes = &trace->options.capture.notes;
	const struct xt_scan_facts *next = find_later_part(host, segment);

	if (next && next->first_part > facts->last_part + 1) {
		xt_note(notes, "missing-part",
			"%s ends with part %" PRIu64
			" of a rotated capture, and the next is part %" PRIu64
			"; the records between them are missing",
			capture->source.name, facts->last_part, next->first_part);
		trace->breaks++;
	}
	if (facts->ending != XT_ENDING_CONTINUED)
		return facts->ending;
	if (next)
		return XT_ENDING_COMPLETE;
	xt_note(notes, "continued",
		"%s ends with part %" PRIu64
		" of a rotated capture; name the later parts too, or their folder, to read the rest",
		capture->source.name, facts->last_part);
	return XT_ENDING_CONTINUED;
}

void xt_ending_judge_trace(struct xt_trace *trace)
{
	/* Foreign traces come last. They have no mark, and do not put Xen's captures in doubt. */
	trace->ending = trace->hosts->node ? XT_ENDING_UNKNOWN : XT_ENDING_COMPLETE;
	XT_EACH (host, trace->hosts, trace->host_count) {
		if (host->node)
			break;
		for (size_t i = 0; i < host->segment_count; i++) {
			enum xt_ending ending = judge_segment(trace, host, i);

			host->ending = xt_max(host->ending, ending);
			trace->incomplete_count += ending == XT_ENDING_INCOMPLETE;
		}
		trace->ending = xt_max(trace->ending, host->ending);
	}
	trace->breaks += trace->options.lacks_input;
	if (trace->options.lacks_input)
		trace->ending = XT_ENDING_INCOMPLETE;
	for (size_t i = 0; i < trace->options.recording_count; i++) {
		if (!trace->options.recordings[i]->is_complete)
			trace->ending = XT_ENDING_INCOMPLETE;
	}
}
