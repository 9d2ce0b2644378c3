/* What waits for the live reader's thread. */
#include "dom0/live/queue.h"

#include "tests/unit/support/testing.h"

enum {
	FLOODING,
	QUIET,
};

static bool post_packet(struct xt_queue *queue, int run, size_t len)
{
	static uint8_t bytes[256 * 1024];

	return xt_queue_post(queue,
			     &(struct xt_msg){ XT_MSG_PACKET, run, .packet = { bytes, len } });
}

static void count_msg(void *context, const struct xt_msg *msg)
{
	((size_t *)context)[msg->run]++;
}

static void a_flood_takes_no_space_from_another_run(void **state)
{
	struct xt_queue *queue = xt_queue_create();

	(void)state;
	for (size_t round = 1; round <= 2; round++) {
		size_t counts[2] = { 0 };

		while (post_packet(queue, FLOODING, 256 * XT_KIB))
			continue;
		for (int i = 0; i < 100; i++)
			assert_true(post_packet(queue, QUIET, 8 * XT_KIB));
		xt_queue_deliver(queue, count_msg, counts);
		assert_int_equal(counts[FLOODING], 128);
		assert_int_equal(counts[QUIET], 100);
		assert_int_equal(xt_queue_count_refused(queue), round);
	}
	xt_queue_destroy(queue);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_flood_takes_no_space_from_another_run),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
