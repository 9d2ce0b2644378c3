/* Calls with every type of the language. It is both C and C++, and traces alike on any machine. */
#include "shop.h"

static void trace_order(void)
{
	const uint32_t sizes[] = { 0x01020304, 38 };
	const uint8_t shares[] = { 60, 40 };
	const struct shop_order_customer customer = { "Zo\xc3\xab \x1b[2J", { -1, 52.5, "Lund" } };
	const struct shop_order_items items[] = { { "shirt", 19.5F, 2, sizes, shares },
						  { "cap", 0.25F, 0, NULL, shares } };

	trace_shop_order(SHOP_STATE_SENT, SHOP_OPTIONS_WRAPPED | SHOP_OPTIONS_URGENT, &customer, 2,
			 items);
	trace_shop_order(7, 0, &customer, 0, NULL);
	/* These cannot be recorded, and are counted. */
	trace_shop_order(0, 0, &customer, -1, items);
	trace_shop_order(0, 0, NULL, 0, NULL);
}

static void trace_unions(void)
{
	union shop_pay_payment payment;
	union shop_note_as note;

	payment.card.number = UINT64_MAX;
	payment.card.holder = "Kim";
	trace_shop_pay(SHOP_METHOD_GIFT, &payment);
	trace_shop_pay(SHOP_METHOD_CASH, NULL);
	payment.refund.number = -3;
	trace_shop_pay(SHOP_METHOD_REFUND, &payment);
	trace_shop_pay(99, NULL);

	note.case_0.pid = 7;
	trace_shop_note(0, &note, SHOP_STATE_NEW);
	note.otherwise.text = "ring twice";
	trace_shop_note(9, &note, SHOP_STATE_PAID);
}

static void trace_lists(void)
{
	const struct shop_frame frame = { 1, 0xdeadbeef, { 0 }, 5, -9, { 80, 443 } };
	const int16_t grid[2][3] = { { 1, -2, 3 }, { 256, 5, -32768 } };
	const char *const names[] = { "a", "bc" };
	const double weights[] = { 0.5, -1e100 };
	union shop_lists_cells cells[2];

	cells[0].case_1.word = "left";
	cells[1].case_1.word = "right";
	trace_shop_lists(&frame, grid, names, 1, (const union shop_lists_cells *)cells, weights, 2);
}

int main(void)
{
	const size_t sizes[] = { 1, UINT32_MAX };
	const char unended[] = { 'a', 'b', 'c', 'd' };

	trace_shop_open();
	trace_shop_numbers(255, -2, 0x01020304, INT64_MIN, -(1 << 19), 0.5F, -2.25, true, 1500);
	trace_shop_host(-5, UINT32_MAX, 4096, -1, (const void *)0xc0001000, sizes);
	trace_shop_texts("plain", unended, 3, "counted", NULL, "the rest");
	trace_order();
	trace_unions();
	trace_lists();
	return trace_shop_open_enabled() ? 0 : 3;
}
