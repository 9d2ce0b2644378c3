/* It is apart from formatting.c, which xentrace_format links without the trace's code. */
#include "dom0/export/formatting.h"
#include "dom0/trace/cursor.h"

struct replay {
	struct xt_formatting *formatting;
	const struct xt_trace *trace;
	bool stop;
	int result;
	struct xt_error err;
};

static void format_event(void *context, const struct xt_event *event)
{
	struct replay *replay = context;

	if (replay->stop)
		return;

	const uint32_t *payload = xt_record_payload(event->record);
	struct xt_plain_record record = { xt_header_event(event->record[0]), true,
					  .tsc = event->tsc };
	for (size_t i = 0; i < xt_header_payload_words(event->record[0]); i++)
		record.values[i] = payload[i];
	if (xt_event_is_wide(replay->trace, event))
		xt_legacy_v3_join_halves(event->record, record.values);
	replay->result = xt_formatting_add(replay->formatting, event->cpu, &record, &replay->err);
	replay->stop = replay->result || xt_formatting_has_ended(replay->formatting);
}

int xt_formatting_add_sorted(struct xt_formatting *formatting, struct xt_cursor *cursor,
			     struct xt_error *err)
{
	struct replay replay = { formatting, cursor->trace };

	if (cursor->trace->host_count > 1)
		return XT_FAIL(
			err, EINVAL, "several-hosts",
			"the captures are from several hosts or boots, which a DEFS file cannot tell apart; format each alone, or use `xentrail dump`");

	int result = xt_cursor_replay(
		cursor,
		&(struct xt_listener){ format_event, &replay, &replay.stop,
				       &(struct xt_interest){ .wants_all = true } },
		err);
	if (replay.result) {
		*err = replay.err;
		return replay.result;
	}
	xt_cursor_explain(cursor, &(struct xt_decode_stats){ 0 });
	xt_trace_explain_losses(cursor->trace, "each place has a record with the id 0x1f001");
	/* After a failure the lines still go out, but the first error is the one to show. */
	int finished = xt_formatting_finish(formatting, result ? &replay.err : err);
	return result ?: finished;
}
