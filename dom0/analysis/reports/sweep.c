#include "dom0/analysis/reports/sweep.h"

#include <assert.h>

struct xt_piece {
	struct xt_piece *earlier;
	uint64_t end;
	uint32_t pins; /* how many vCPUs' delivered stays end with it */
	uint64_t ticks[XT_MIXES];
};

static void extend(struct xt_sweep *sweep, struct xtp_run *run, uint64_t end)
{
	uint64_t start = sweep->last ? sweep->last->end : run->trace->from;

	if (end <= start)
		return;

	struct xt_piece *piece = sweep->spare ?: run->api->allocate(run, sizeof(*piece));
	if (!piece)
		return;
	sweep->spare = piece->earlier;
	*piece = (struct xt_piece){ sweep->last, end, .ticks[0] = end - start };
	sweep->last = piece;
}

static void add_state(struct xt_piece *piece, unsigned int bit)
{
	for (unsigned int mix = 0; mix < XT_MIX_UNKNOWN; mix++) {
		uint64_t ticks = piece->ticks[mix];

		piece->ticks[mix] = 0;
		piece->ticks[bit == XT_MIX_UNKNOWN ? bit : mix | bit] += ticks;
	}
}

/* Join the piece before @piece to it, unless something may yet end between them. */
static bool absorb_earlier(struct xt_sweep *sweep, struct xt_piece *piece)
{
	struct xt_piece *earlier = piece->earlier;

	if (!earlier || earlier->pins || earlier->end == sweep->mark)
		return false;
	for (unsigned int mix = 0; mix < XT_MIXES; mix++)
		piece->ticks[mix] += earlier->ticks[mix];
	piece->earlier = earlier->earlier;
	earlier->earlier = sweep->spare;
	sweep->spare = earlier;
	return true;
}

void xt_sweep_add(struct xt_sweep *sweep, struct xtp_run *run, const struct xtp_stay *stay,
		  uint64_t mark, uint64_t *delivered_until)
{
	static const unsigned int bits[XTP_STATES] = { XT_MIX_RUNNING, XT_MIX_RUNNABLE,
						       XT_MIX_BLOCKED, XT_MIX_BLOCKED,
						       XT_MIX_UNKNOWN };
	uint64_t from = *delivered_until;
	struct xt_piece *piece = NULL;

	assert(stay->state < XTP_STATES && stay->from <= stay->to);
	if (stay->to <= from || stay->to == stay->from)
		return;
	bool has_moved = sweep->mark != mark;
	sweep->mark = mark;
	if (mark < stay->to)
		extend(sweep, run, mark);
	extend(sweep, run, stay->to);

	for (piece = sweep->last; piece && piece->end > from; piece = piece->earlier) {
		if (piece->earlier && piece->earlier->end >= stay->to)
			continue;
		if (piece->end >= stay->to) {
			piece->pins++;
			*delivered_until = piece->end;
		}
		/* A piece keeps only totals, so one covered in part becomes unknown. */
		add_state(piece, piece->end > stay->to ? XT_MIX_UNKNOWN : bits[stay->state]);
	}
	if (piece)
		piece->pins--;
	/* Only the piece that lost a pin, and the one at the old mark, can now be merged. */
	for (piece = sweep->last; piece && (has_moved || piece->end >= from);) {
		if (!absorb_earlier(sweep, piece))
			piece = piece->earlier;
	}
}

void xt_sweep_sum(const struct xt_sweep *sweep, uint64_t ticks[XT_MIXES])
{
	for (const struct xt_piece *piece = sweep->last; piece; piece = piece->earlier) {
		for (unsigned int mix = 0; mix < XT_MIXES; mix++)
			ticks[mix] += piece->ticks[mix];
	}
}
