/* The streams of a foreign trace: one for each CPU, from its blocks in the spool. */
#include "dom0/trace/foreign/spool.h"
#include "dom0/trace/stream.h"

enum {
	BATCH_RECORDS = 32,
};

struct foreign_stream {
	struct xt_stream stream;
	const struct xt_foreign_spool *spool;
	const struct xt_foreign_block *next;
	const struct xt_foreign_block *end;
	bool needs_hole;
	struct xt_span unread;
	struct xt_ctf_record batch[BATCH_RECORDS];
	uint8_t block[XT_FOREIGN_BLOCK_BYTES];
};

/* Returns the end of what it has made, which for a loss is two records. */
static struct xt_ctf_record *take_record(struct xt_span *bytes, struct xt_ctf_record *record)
{
	struct xt_foreign_head head;
	struct xt_loss loss;

	memcpy(&head, bytes->data, sizeof(head));

	struct xt_span payload = { bytes->data + sizeof(head), head.payload_bytes };
	*bytes = (struct xt_span){ payload.data + payload.len,
				   bytes->len - sizeof(head) - payload.len };
	if (head.id != XT_EVENT_LOST) {
		*record = (struct xt_ctf_record){ head.clock_ns, head.id, .payload = payload };
		return record + 1;
	}
	memcpy(&loss, payload.data, sizeof(loss));
	record[0] = (struct xt_ctf_record){ loss.first_tsc, head.id, XT_EVENT_BEGINS_GAP,
					    .lost = loss.count, .gap_first_tsc = loss.first_tsc };
	record[1] = record[0];
	record[1].tsc = head.clock_ns;
	record[1].kind = XT_EVENT_ENDS_GAP;
	return record + 2;
}

static int next_batch(struct xt_stream *stream, struct xt_replay *replay,
		      XT_UNUSED const struct xt_wait *wait)
{
	struct foreign_stream *foreign = (struct foreign_stream *)stream;
	struct xt_ctf_record *end = foreign->batch;

	if (!foreign->unread.len && foreign->next < foreign->end) {
		const struct xt_foreign_block *block = foreign->next++;

		if (xt_source_read(foreign->spool->source, foreign->block, block->bytes,
				   block->offset, replay->err))
			return -EIO;
		foreign->unread = (struct xt_span){ foreign->block, block->bytes };
		xt_replay_count_read(replay, block->bytes);
	}
	while (foreign->unread.len && end + 2 <= foreign->batch + BATCH_RECORDS)
		end = take_record(&foreign->unread, end);
	if (end == foreign->batch && foreign->needs_hole) {
		foreign->needs_hole = false;
		*end++ = (struct xt_ctf_record){ foreign->spool->counts.last_tsc, XT_EVENT_LOST,
						 XT_EVENT_BEGINS_GAP,
						 .origin = XT_MADE_UP_FOR_HOLE };
	}
	if (end == foreign->batch)
		xt_merger_set_watermark(replay->merger, XT_STREAM_ENDED);
	else
		xt_merger_push_ctf(replay->merger, foreign->batch, end - foreign->batch);
	return 0;
}

/* The place of the first block that has an event at @time or later, or else their count. */
static size_t find_block(const struct xt_foreign_cpu *cpu, const struct xt_time_scale *clock,
			 uint64_t time)
{
	size_t i = 0;

	while (i < cpu->block_count &&
	       xt_time_scale_apply(clock, cpu->blocks[i].last_clock_ns) < time)
		i++;
	return i;
}

uint64_t xt_foreign_weigh(const struct xt_traced_host *host, struct xt_range range)
{
	const struct xt_foreign_spool *spool = host->segments->capture->foreign;
	uint64_t bytes = 0;

	XT_EACH (cpu, spool->by_cpu, XT_MAX_CPUS) {
		size_t last = find_block(cpu, &host->clock, range.to_time);

		for (size_t i = find_block(cpu, &host->clock, range.from_time);
		     i <= last && i < cpu->block_count; i++)
			bytes += cpu->blocks[i].bytes;
	}
	return bytes;
}

int xt_foreign_open_streams(struct xt_replay *replay, uint16_t number)
{
	const struct xt_traced_host *host = &replay->trace->hosts[number];
	const struct xt_foreign_spool *spool = host->segments->capture->foreign;

	XT_EACH_CPU (id, &spool->cpus) {
		const struct xt_foreign_cpu *cpu = &spool->by_cpu[id];
		struct foreign_stream *foreign = xt_replay_add_stream(replay, sizeof(*foreign));
		if (!foreign)
			return -ENOMEM;

		foreign->spool = spool;
		foreign->next =
			cpu->blocks + find_block(cpu, &host->clock, replay->range.from_time);
		foreign->end = cpu->blocks + cpu->block_count;
		/* Other hosts' events go on, in a time of which this trace knows nothing. */
		foreign->needs_hole =
			xt_time_scale_apply(&host->clock, host->last_tsc) < replay->trace->end_time;
		foreign->stream = (struct xt_stream){
			next_batch,
			.merged = { number, id, host->clock,
				    foreign->next > cpu->blocks ? foreign->next[-1].last_clock_ns
								: 0,
				    .domain = XT_DOMAIN_UNKNOWN },
		};
	}
	replay->total_bytes += xt_foreign_weigh(host, replay->range);
	return 0;
}
