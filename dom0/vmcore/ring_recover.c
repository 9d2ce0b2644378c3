#include "dom0/vmcore/ring_recover.h"

#include <stdlib.h>

/* Places and lengths are in words here, and count from the ring's first record. */
enum {
	PAGE_WORDS = XT_CORE_PAGE_BYTES / 4,
	INDEX_WORDS = 2,
	LONGEST_RECORD = XT_RECORD_MAX_BYTES / 4,
	/* Chance makes one word in 360 a possible header, and no chain as long as this. */
	PROOF_WORDS = 128,
	/* Xen may want room for a record, padding, a LOST record, and a reserve for another. */
	FULL_WORDS = 40,
	/* Damage shows only at a header, and the first damaged ones may look valid. */
	DOUBTFUL_RECORDS = 3,
	NOWHERE = INT32_MAX,
};

/* A part of the ring to be read. */
struct stretch {
	uint32_t from;
	uint32_t to;
	bool starts_with_record;
	bool ends_with_record;
	bool is_vouched_for; /* the indices say that it holds records of one lap */
};

/* Records that follow each other. */
struct piece {
	uint32_t from;
	uint32_t to;
	uint64_t first_tsc; /* both 0 if none has a time */
	uint64_t last_tsc;
	bool is_vouched_for;
};

struct ring {
	const uint32_t *data;
	uint32_t size;
	uint32_t head; /* where prod points, or NOWHERE */
	uint32_t tail; /* where cons points if that is in the older lap, or NOWHERE */
	bool has_wrapped;
	bool *is_blank; /* for each page */
	struct piece *pieces;
	size_t count;
	bool oom;
	struct xt_ring_recover *laps;
};

static uint32_t page_of(uint32_t at)
{
	return (at + INDEX_WORDS) / PAGE_WORDS;
}

static bool is_possible_index(uint32_t index, uint32_t size)
{
	return index % 4 == 0 && index / 4 < 2 * size;
}

static uint32_t count_unconsumed(uint32_t cons, uint32_t prod, uint32_t size)
{
	return (prod / 4 + 2 * size - cons / 4) % (2 * size);
}

/* Where the record at @at ends, or NOWHERE if Xen cannot have written one there. */
static uint32_t step(const struct ring *ring, uint32_t at)
{
	uint32_t header = ring->data[at];
	uint32_t event = xt_header_event(header);
	uint32_t next = at + xt_header_total_words(header);

	if (__builtin_popcount(event >> 16) != 1 || !(event & 0xf000) || next > ring->size ||
	    event == XT_EVENT_WINDOW || xt_event_is_describing(event) ||
	    (event == XT_EVENT_PADDING && next != ring->size))
		return NOWHERE;
	return next;
}

static uint32_t step_within(const struct ring *ring, const struct stretch *stretch, uint32_t at)
{
	uint32_t next = step(ring, at);

	return next > stretch->to && stretch->ends_with_record ? NOWHERE : next;
}

static bool begins_chain(const struct ring *ring, const struct stretch *stretch, uint32_t at)
{
	uint32_t enough = xt_min(at + PROOF_WORDS, stretch->to);

	while (at < enough)
		at = step_within(ring, stretch, at);
	return at != NOWHERE;
}

bool xt_page_begins_ring(const uint32_t *page, uint32_t pages)
{
	const struct ring ring = { page + INDEX_WORDS, pages * PAGE_WORDS - INDEX_WORDS };
	struct stretch start = { .to = PROOF_WORDS };

	if (!is_possible_index(page[1], ring.size))
		return false;

	uint32_t head = page[1] / 4 % ring.size;
	if (head && head < start.to)
		start = (struct stretch){ .to = head, .ends_with_record = true };
	return begins_chain(&ring, &start, 0);
}

/*
 * Follow the chains from the ten words at *@at until one is left, and move *@at to there. Returns
 * false if none is. Bit n of @chains stands for a chain that has come to *@at + n.
 */
static bool join_chains(const struct ring *ring, const struct stretch *stretch, uint32_t *at)
{
	uint32_t chains = (1 << LONGEST_RECORD) - 1;

	for (; chains && *at < stretch->to; ++*at, chains >>= 1) {
		if (chains == 1)
			return begins_chain(ring, stretch, *at);

		uint32_t next = chains & 1 ? step_within(ring, stretch, *at) : NOWHERE;
		if (next != NOWHERE)
			chains |= 1 << (next - *at);
	}
	return false;
}

/* The first place from @at on that surely begins a record, or the stretch's end. */
static uint32_t resynchronise(const struct ring *ring, const struct stretch *stretch, uint32_t at)
{
	while (at < stretch->to) {
		if (!begins_chain(ring, stretch, at)) {
			at++;
			continue;
		}
		/* This may be damage, or a record that Xen was writing, and lead on by chance. */
		at += LONGEST_RECORD;
		if (join_chains(ring, stretch, &at))
			return at;
	}
	return stretch->to;
}

static void add_piece(struct ring *ring, const struct stretch *stretch, uint32_t from, uint32_t to)
{
	struct xt_counts tally;

	if (from == to)
		return;
	xt_counts_records(ring->data + from, (size_t)(to - from) * 4, &tally, NULL);
	ring->oom |= !XT_APPEND(ring->pieces, ring->count,
				(struct piece){ from, to, tally.first_tsc, tally.last_tsc,
						stretch->is_vouched_for });
}

/* Take the records from @from on, and return where they stop making sense. */
static uint32_t walk(struct ring *ring, const struct stretch *stretch, uint32_t from)
{
	uint32_t latest[DOUBTFUL_RECORDS] = { from, from, from };
	uint32_t last_timed = from;
	uint64_t tsc = 0;
	uint32_t at = from;

	while (at < stretch->to) {
		const uint32_t *record = ring->data + at;
		uint32_t next = step_within(ring, stretch, at);

		if (next == NOWHERE)
			break;
		if (next > stretch->to) {
			add_piece(ring, stretch, from, at);
			return stretch->to;
		}
		if (*record & XT_HEADER_HAS_TSC) {
			if (xt_record_tsc(record) < tsc && !stretch->is_vouched_for)
				break;
			tsc = xt_record_tsc(record);
			last_timed = at;
		}
		memmove(latest, latest + 1, sizeof(latest) - sizeof(*latest));
		latest[DOUBTFUL_RECORDS - 1] = at;
		at = next;
	}

	bool is_unused = ring->head == NOWHERE &&
			 xt_core_is_zero(ring->data + at, (size_t)(stretch->to - at) * 4);
	if (at == stretch->to || is_unused) {
		add_piece(ring, stretch, from, at);
		return stretch->to;
	}
	/* Another lap may have begun anywhere after the last time. */
	add_piece(ring, stretch, from, xt_min(*latest, stretch->is_vouched_for ? at : last_timed));
	ring->laps->is_damaged |= stretch->is_vouched_for;
	return at + 1;
}

static void read_present(struct ring *ring, const struct stretch *stretch)
{
	uint32_t at = stretch->from;

	if (stretch->starts_with_record)
		at = walk(ring, stretch, at);
	while ((at = resynchronise(ring, stretch, at)) < stretch->to)
		at = walk(ring, stretch, at);
}

/* Read each run of pages that are there. */
static void read_stretch(struct ring *ring, struct stretch whole)
{
	for (struct stretch part = whole; part.from < whole.to; part.from = part.to) {
		bool is_blank = ring->is_blank[page_of(part.from)];

		part.to = part.from;
		while (part.to < whole.to && ring->is_blank[page_of(part.to)] == is_blank)
			part.to =
				xt_min((page_of(part.to) + 1) * PAGE_WORDS - INDEX_WORDS, whole.to);
		part.starts_with_record = whole.starts_with_record && part.from == whole.from;
		part.ends_with_record = part.to == whole.to;
		if (!is_blank)
			read_present(ring, &part);
		else if (whole.is_vouched_for && !ring->laps->absent_pages)
			ring->laps->is_damaged = true;
	}
}

static void read_indices(struct ring *ring, uint32_t cons, uint32_t prod)
{
	struct xt_ring_recover *laps = ring->laps;
	uint32_t unconsumed = count_unconsumed(cons, prod, ring->size);

	laps->cons = cons;
	laps->prod = prod;
	laps->has_bad_index = !is_possible_index(prod, ring->size) ||
			      !is_possible_index(cons, ring->size) || unconsumed > ring->size;
	if (!is_possible_index(prod, ring->size))
		return;

	/* Of two that disagree, prod is the one that only Xen writes. */
	ring->head = prod / 4 % ring->size;
	ring->has_wrapped = prod / 4 >= ring->size;
	if (laps->has_bad_index)
		return;
	laps->is_full = ring->size - unconsumed < FULL_WORDS;
	if (unconsumed > ring->head) {
		ring->tail = cons / 4 % ring->size;
		ring->has_wrapped = true;
	}
}

/* A stock Xen does not clear a new ring, so what is there before the first wrap can be anything. */
static void check_older_lap(struct ring *ring)
{
	ring->has_wrapped |= ring->count && ring->pieces[ring->count - 1].to == ring->size;
	if (!ring->has_wrapped && !ring->is_blank[page_of(ring->size - 1)])
		ring->count = 0;
}

static void read_by_indices(struct ring *ring)
{
	const struct stretch unconsumed = { ring->tail, ring->size, true, true, true };
	/* A consumer may have left cons in the middle of a record. */
	bool has_tail = ring->tail != NOWHERE && begins_chain(ring, &unconsumed, ring->tail);

	read_stretch(ring, (struct stretch){ ring->head, has_tail ? ring->tail : ring->size });
	if (has_tail)
		read_stretch(ring, unconsumed);
	else if (ring->tail != NOWHERE && !ring->laps->absent_pages)
		ring->laps->is_damaged = true;
	check_older_lap(ring);
	read_stretch(ring, (struct stretch){ 0, ring->head, true, true, true });
}

static int compare_times(const void *first, const void *second)
{
	const struct piece *a = first;
	const struct piece *b = second;

	return XT_COMPARE(a->first_tsc, b->first_tsc);
}

static void read_by_times(struct ring *ring)
{
	read_stretch(ring, (struct stretch){ 0, ring->size, true });
	XT_SORT(ring->pieces, ring->count, compare_times);
}

/* Empty the pieces whose place in time is doubtful: they may be of an earlier boot. */
static void drop_misplaced(struct ring *ring)
{
	uint64_t later_tsc = UINT64_MAX;

	for (size_t i = ring->count; i--;) {
		struct piece *piece = &ring->pieces[i];
		bool is_unplaced = ring->head == NOWHERE && !piece->first_tsc && ring->count > 1;

		if (is_unplaced || (!piece->is_vouched_for && piece->last_tsc > later_tsc)) {
			piece->to = piece->from;
			ring->laps->is_damaged = true;
		} else if (piece->first_tsc) {
			later_tsc = piece->first_tsc;
		}
	}
}

static void add_gap(struct xt_buffer *records, uint64_t from_tsc, uint64_t to_tsc)
{
	uint32_t record[XT_LOST_RECORD_BYTES / 4];
	const struct xt_loss gap = { .running.domain = XT_DOMAIN_UNKNOWN,
				     .first_tsc = from_tsc ?: to_tsc,
				     .end_tsc = xt_max(from_tsc, to_tsc) };

	xt_loss_encode(record, &gap);
	xt_buffer_add(records, record, sizeof(record));
}

static void join_pieces(const struct ring *ring, struct xt_buffer *records)
{
	uint32_t end = NOWHERE;
	uint64_t tsc = 0;

	XT_EACH (piece, ring->pieces, ring->count) {
		if (piece->from == piece->to)
			continue;
		if (end == NOWHERE) {
			ring->laps->lacks_start = piece->from || ring->has_wrapped;
		} else if (end != piece->from) {
			add_gap(records, tsc, piece->first_tsc);
			ring->laps->is_damaged |= !ring->laps->absent_pages;
		}
		xt_buffer_add(records, ring->data + piece->from,
			      (size_t)(piece->to - piece->from) * 4);
		end = piece->to % ring->size;
		tsc = piece->last_tsc ?: tsc;
	}
	ring->laps->lacks_end =
		end == NOWHERE ? ring->head || ring->has_wrapped : end != ring->head;
}

static void load(struct ring *ring, const struct xt_core *core, const uint32_t *frames,
		 uint32_t pages, uint32_t *words)
{
	for (size_t i = 0; i < pages; i++) {
		uint32_t *page = words + i * PAGE_WORDS;
		bool is_there = frames[i] && xt_core_read_page(core, frames[i], page);

		ring->laps->absent_pages += !is_there;
		if (is_there && i == 0)
			read_indices(ring, page[0], page[1]);
		/* Some dumpers write zeros for what they omit, but a record can end so. */
		bool may_be_zero = ring->head && page_of(ring->head - 1) == i &&
				   (ring->head - 1 + INDEX_WORDS) % PAGE_WORDS < LONGEST_RECORD;
		ring->is_blank[i] =
			!is_there || (!may_be_zero && xt_core_is_zero(page, XT_CORE_PAGE_BYTES));
	}
	/* A first page of zeros is an unused ring's, unless records follow it. */
	const struct stretch rest = { .to = ring->size };
	if (ring->is_blank[0] && ring->head == 0 && resynchronise(ring, &rest, 0) < ring->size) {
		ring->head = NOWHERE;
		ring->laps->is_damaged = true;
	}
}

int xt_ring_recover_read(struct xt_ring_recover *laps, const struct xt_core *core,
			 const uint32_t *frames, uint32_t pages, struct xt_buffer *records)
{
	uint32_t *words = calloc(pages, XT_CORE_PAGE_BYTES);
	struct ring ring = {
		.size = pages * PAGE_WORDS - INDEX_WORDS,
		.head = NOWHERE,
		.tail = NOWHERE,
		.is_blank = calloc(pages, sizeof(bool)),
		.laps = laps,
	};

	*laps = (struct xt_ring_recover){ 0 };
	ring.oom = !words || !ring.is_blank;
	if (!ring.oom) {
		ring.data = words + INDEX_WORDS;
		load(&ring, core, frames, pages, words);
		if (ring.head == NOWHERE)
			read_by_times(&ring);
		else
			read_by_indices(&ring);
		drop_misplaced(&ring);
		join_pieces(&ring, records);
	}
	free(ring.pieces);
	free(ring.is_blank);
	free(words);
	return ring.oom || records->failed ? -ENOMEM : 0;
}
