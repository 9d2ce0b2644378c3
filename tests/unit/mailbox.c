/* What waits for the lookout's thread. */
#include "dom0/cli/live/mailbox.h"

#include "tests/unit/support/testing.h"

enum {
	FLOODING,
	QUIET,
};

static bool post_packet(struct xt_mailbox *mailbox, int run, size_t len)
{
	static uint8_t bytes[256 * 1024];

	return xt_mailbox_post(
		mailbox, &(struct xt_letter){ XT_LETTER_PACKET, run, .packet = { bytes, len } });
}

static void count_letter(void *context, const struct xt_letter *letter)
{
	((size_t *)context)[letter->run]++;
}

static void a_flood_takes_no_room_from_another_run(void **state)
{
	struct xt_mailbox *mailbox = xt_mailbox_create();

	(void)state;
	for (size_t round = 1; round <= 2; round++) {
		size_t counts[2] = { 0 };

		while (post_packet(mailbox, FLOODING, 256 * XT_KIB))
			continue;
		for (int i = 0; i < 100; i++)
			assert_true(post_packet(mailbox, QUIET, 8 * XT_KIB));
		xt_mailbox_deliver(mailbox, count_letter, counts);
		assert_int_equal(counts[FLOODING], 128);
		assert_int_equal(counts[QUIET], 100);
		assert_int_equal(xt_mailbox_count_refused(mailbox), round);
	}
	xt_mailbox_destroy(mailbox);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_flood_takes_no_room_from_another_run),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
