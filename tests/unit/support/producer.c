#include "tests/unit/support/producer.h"

#include "tests/unit/support/testing.h"

static uint32_t scramble(uint32_t number)
{
	return (number + 1) * 2654435761U >> 16;
}

uint64_t tsc_of(uint32_t number)
{
	return 10 * ((uint64_t)number + 1);
}

bool is_timed(uint32_t number)
{
	return number == 0 || scramble(number) % 3 != 0;
}

static uint32_t payload_words_of(uint32_t number)
{
	return 1 + scramble(number) / 3 % XT_RECORD_MAX_WORDS;
}

void producer_init(struct producer *producer, size_t memory_bytes)
{
	*producer = (struct producer){ calloc(1, memory_bytes),
				       .size = memory_bytes - sizeof(*producer->shared) };
	require(producer->shared);
}

void producer_release(struct producer *producer)
{
	free(producer->shared);
}

/* The bytes that @len take at @index, with the padding that keeps them from crossing the end. */
static uint32_t measure(const struct producer *producer, uint32_t index, uint32_t len)
{
	uint32_t to_end = producer->size - index % producer->size;

	return len > to_end ? to_end + len : len;
}

static void put(struct producer *producer, const uint32_t *record, uint64_t tsc)
{
	uint32_t prod = atomic_load_explicit(&producer->shared->prod, memory_order_relaxed);
	uint32_t len = 4 * xt_header_total_words(record[0]);
	uint32_t padding = measure(producer, prod, len) - len;

	if (padding) {
		bool has_tsc = padding > 32;
		uint32_t words = padding / 4 - (has_tsc ? 3 : 1);
		uint32_t filler[10] = { (has_tsc ? XT_HEADER_HAS_TSC : 0) | words << 28 |
						XT_EVENT_PADDING,
					tsc, tsc >> 32 };

		memcpy(producer->shared->data + prod % producer->size, filler, padding);
	}
	memcpy(producer->shared->data + (prod + padding) % producer->size, record, len);
	/* Pairs with xt_ring_sample(). */
	atomic_store_explicit(&producer->shared->prod,
			      (prod + padding + len) % (2 * producer->size), memory_order_release);
}

static void encode(uint32_t *record, uint32_t number)
{
	uint32_t untimed[1 + XT_RECORD_MAX_WORDS] = { payload_words_of(number) << 28 };

	untimed[0] |= is_timed(number) ? EVENT_TIMED : EVENT_UNTIMED;
	for (uint32_t word = 0; word < XT_RECORD_MAX_WORDS; word++)
		untimed[1 + word] = number + word;
	if (is_timed(number))
		xt_record_copy_with_tsc(record, untimed, tsc_of(number));
	else
		memcpy(record, untimed, sizeof(untimed));
}

static void produce_one(struct producer *producer)
{
	uint32_t number = producer->next_number++;
	uint32_t record[XT_RECORD_MAX_BYTES / 4];
	uint32_t prod = atomic_load_explicit(&producer->shared->prod, memory_order_relaxed);
	/* Pairs with xt_ring_release(). */
	uint32_t cons = atomic_load_explicit(&producer->shared->cons, memory_order_acquire);
	uint32_t used = (prod + 2 * producer->size - cons) % (2 * producer->size);

	encode(record, number);
	uint32_t needed =
		producer->pending_lost ? measure(producer, prod, XT_LOST_RECORD_BYTES) : 0;
	needed += measure(producer, prod + needed, 4 * xt_header_total_words(record[0]));
	if (used + needed > producer->size) {
		if (!producer->pending_lost++)
			producer->first_lost_tsc = tsc_of(number) - 1;
		producer->all_lost++;
		return;
	}
	if (producer->pending_lost) {
		uint32_t lost[XT_LOST_RECORD_BYTES / 4];

		xt_loss_encode(lost, &(struct xt_loss){ producer->pending_lost,
							{ 1, 0 },
							producer->first_lost_tsc,
							tsc_of(number) });
		put(producer, lost, tsc_of(number));
		producer->pending_lost = 0;
	}
	put(producer, record, tsc_of(number));
}

void produce(struct producer *producer, uint32_t count)
{
	while (count--)
		produce_one(producer);
}

static void check_loss(struct checker *checker, const struct xt_loss *loss)
{
	assert_true(loss->first_tsc < loss->end_tsc);
	checker->lost += loss->count;
	checker->lost_since_record += loss->count;
	checker->gaps += loss->count == 0;
	checker->is_after_gap |= loss->count == 0;
}

static void check_nothing_vanished(const struct checker *checker, uint32_t number)
{
	uint32_t missing = 0;

	assert_true(number >= checker->next_number);
	if (checker->is_after_gap || (checker->may_start_late && !checker->records))
		return;
	for (uint32_t skipped = checker->next_number; skipped < number; skipped++)
		missing += !checker->only_untimed || !is_timed(skipped);
	/* Xen's own count includes records that a filter would have dropped. */
	if (checker->only_untimed)
		assert_true(missing <= checker->lost_since_record);
	else
		assert_int_equal(missing, checker->lost_since_record);
}

static void check_numbered(struct checker *checker, const uint32_t *record)
{
	const uint32_t *payload = xt_record_payload(record);
	uint32_t number = payload[0];
	uint32_t last_timed = number;

	assert_int_equal(xt_header_event(record[0]),
			 is_timed(number) ? EVENT_TIMED : EVENT_UNTIMED);
	assert_int_equal(xt_header_payload_words(record[0]), payload_words_of(number));
	for (uint32_t word = 0; word < payload_words_of(number); word++)
		assert_int_equal(payload[word], number + word);
	assert_false(checker->only_untimed && is_timed(number));

	while (!is_timed(last_timed))
		last_timed--;
	if (checker->tsc)
		assert_in_range(checker->tsc, tsc_of(last_timed), tsc_of(number) + 9);
	check_nothing_vanished(checker, number);
	checker->next_number = number + 1;
	checker->records++;
	checker->lost_since_record = 0;
	checker->is_after_gap = false;
}

static void check_record(struct checker *checker, const uint32_t *record)
{
	struct xt_loss loss;

	if (record[0] & XT_HEADER_HAS_TSC) {
		assert_true(xt_record_tsc(record) >= checker->tsc);
		checker->tsc = xt_record_tsc(record);
	}
	if (xt_loss_decode(record, &loss))
		check_loss(checker, &loss);
	else if (xt_header_event(record[0]) != XT_EVENT_PADDING &&
		 !xt_event_is_describing(xt_header_event(record[0])))
		check_numbered(checker, record);
}

void check_windows(struct checker *checkers, const void *windows, size_t len)
{
	const uint32_t *at = windows;

	for (size_t left = len; left;) {
		require(left >= XT_WINDOW_HEADER_BYTES && at[0] == XT_WINDOW_HEADER_WORD);
		require(at[2] <= left - XT_WINDOW_HEADER_BYTES);

		struct checker *checker = &checkers[at[1]];
		const uint32_t *end = at + (XT_WINDOW_HEADER_BYTES + at[2]) / 4;
		left -= XT_WINDOW_HEADER_BYTES + at[2];
		for (at += XT_WINDOW_HEADER_BYTES / 4; at < end; at += xt_header_total_words(at[0]))
			check_record(checker, at);
		assert_ptr_equal(at, end);
	}
}
