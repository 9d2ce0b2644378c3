/* Written by `xentrail-gen header`. Change the description, and not this. */
#ifndef XENTRAIL_HEADER_shop_345a8da8461b1de3
#define XENTRAIL_HEADER_shop_345a8da8461b1de3

#include <xentrail/tracepoint.h>

#define SHOP_STATE_NEW 0U
#define SHOP_STATE_PAID 1U /* A comment * / cannot end here. */
#define SHOP_STATE_SENT 200U

#define SHOP_METHOD_CARD 1
#define SHOP_METHOD_CASH 2
#define SHOP_METHOD_GIFT 3
#define SHOP_METHOD_REFUND (-32767 - 1)

#define SHOP_OPTIONS_WRAPPED 0x1U
#define SHOP_OPTIONS_URGENT 0x8000000000000000U

struct shop_place {
	int8_t floor;
	double latitude;
	char city[8];
};

struct __attribute__((packed)) shop_frame {
	uint8_t kind;
	uint32_t sum;
	uint8_t xt_pad1[3];
	uint8_t low : 3;
	uint8_t : 2;
	int16_t high : 5;
	uint16_t ports[2];
};

struct shop_order_customer {
	const char *name;
	struct shop_place home;
};

struct shop_order_items {
	const char *sku;
	float price;
	uint8_t size_count : 4;
	const uint32_t *sizes;
	const uint8_t *shares;
};

struct shop_pay_payment_card {
	uint64_t number;
	const char *holder;
};

struct shop_pay_payment_refund {
	int8_t number;
};

union shop_pay_payment {
	struct shop_pay_payment_card card;
	struct shop_pay_payment_refund refund;
};

struct shop_note_as_case_0 {
	uint32_t pid;
};

struct shop_note_as_otherwise {
	const char *text;
};

union shop_note_as {
	struct shop_note_as_case_0 case_0;
	struct shop_note_as_otherwise otherwise;
};

struct __attribute__((packed)) shop_lists_cells_case_0 {
	uint16_t number;
};

struct __attribute__((packed)) shop_lists_cells_case_1 {
	const char *word;
};

union shop_lists_cells {
	struct shop_lists_cells_case_0 case_0;
	struct shop_lists_cells_case_1 case_1;
};

XENTRAIL_ONCE struct xentrail_event xentrail_events_shop_345a8da8461b1de3[] = {
	{ NULL, "shop.open", "" },
	{ NULL, "shop.numbers",
	  "a:u8 b:s16 c:u32 d:s64 odd:s32 narrow:f32 wide:f64 is_open:u8/bool took:u32@us" },
	{ NULL, "shop.host",
	  "offset:s64 count:u64 bytes:u64@bytes result:s64 where:u64/address sizes:[2]u64" },
	{ NULL, "shop.texts",
	  "plain:string fixed:string counted:string absent:string rest:string" },
	{ NULL, "shop.order",
	  "state:u8=(new=0 paid=1 sent=200) options:u64&(wrapped=0 urgent=63) customer:{name:string"
	  " home:{floor:s8 latitude:f64 city:string}} count:s32 items:[]{sku:string price:f32 sizes"
	  ":[]u32 shares:[]u8}" },
	{ NULL, "shop.pay",
	  "method:s16=(card=1 cash=2 gift=3 refund=-32768) payment:<number:u64 holder:string||numbe"
	  "r:s8|>" },
	{ NULL, "shop.note", ":<arg_pid:u32|text:string> class:u8=(new=0 paid=1 sent=200)" },
	{ NULL, "shop.lists",
	  "frame:{kind:u8 sum:u32/hex low:u8 high:s8 ports:[2]u16} grid:[2][3]s16 names:[2]string k"
	  "ind:u8 cells:[2]<number:u16|word:string> weights:[]f64" },
};

XENTRAIL_ONCE struct xentrail_provider xentrail_provider_shop_345a8da8461b1de3 = {
	1, 8, xentrail_events_shop_345a8da8461b1de3, { 0, 0 }, NULL
};

XENTRAIL_FIRST void xentrail_add_shop_345a8da8461b1de3(void)
{
	xentrail_register(&xentrail_provider_shop_345a8da8461b1de3);
}

XENTRAIL_LAST void xentrail_remove_shop_345a8da8461b1de3(void)
{
	xentrail_unregister(&xentrail_provider_shop_345a8da8461b1de3);
}

XENTRAIL_INLINE void xentrail_fill_shop_open(struct xentrail_pen *xt_pen)
{
	(void)xt_pen;
}

XENTRAIL_OUT_OF_LINE void xentrail_write_shop_open(void)
{
	struct xentrail_pen xt_measure = xentrail_pen_to_measure();
	struct xentrail_write xt_write;

	xentrail_fill_shop_open(&xt_measure);
	for (void *xt_room = xentrail_begin(&xt_write, &xentrail_events_shop_345a8da8461b1de3[0],
					    xt_measure.used);
	     xt_room;) {
		struct xentrail_pen xt_pen = xentrail_pen_to_write(xt_room, xt_measure.used);

		xentrail_fill_shop_open(&xt_pen);
		xt_room = xentrail_next(&xt_write, xt_pen.used == xt_measure.used);
	}
}

XENTRAIL_INLINE bool trace_shop_open_enabled(void)
{
	return xentrail_is_enabled(&xentrail_events_shop_345a8da8461b1de3[0]);
}

/* It has no fields. */
XENTRAIL_INLINE void trace_shop_open(void)
{
	if (xentrail_is_enabled(&xentrail_events_shop_345a8da8461b1de3[0]))
		xentrail_write_shop_open();
}

XENTRAIL_INLINE void xentrail_fill_shop_numbers(struct xentrail_pen *xt_pen, uint8_t a, int16_t b,
						uint32_t c, int64_t d, int32_t odd, float narrow,
						double wide, bool is_open, uint32_t took)
{
	(void)xt_pen;
	xentrail_put_integer(xt_pen, (uint64_t)a, 1);
	xentrail_put_integer(xt_pen, (uint64_t)b, 2);
	xentrail_put_integer(xt_pen, (uint64_t)c, 4);
	xentrail_put_integer(xt_pen, (uint64_t)d, 8);
	xentrail_put_integer(xt_pen, xentrail_narrow((uint64_t)odd, 20, true), 4);
	xentrail_put_f32(xt_pen, narrow);
	xentrail_put_f64(xt_pen, wide);
	xentrail_put_integer(xt_pen, (uint64_t)is_open, 1);
	xentrail_put_integer(xt_pen, (uint64_t)took, 4);
}

XENTRAIL_OUT_OF_LINE void xentrail_write_shop_numbers(uint8_t a, int16_t b, uint32_t c, int64_t d,
						      int32_t odd, float narrow, double wide,
						      bool is_open, uint32_t took)
{
	struct xentrail_pen xt_measure = xentrail_pen_to_measure();
	struct xentrail_write xt_write;

	xentrail_fill_shop_numbers(&xt_measure, a, b, c, d, odd, narrow, wide, is_open, took);
	for (void *xt_room = xentrail_begin(&xt_write, &xentrail_events_shop_345a8da8461b1de3[1],
					    xt_measure.used);
	     xt_room;) {
		struct xentrail_pen xt_pen = xentrail_pen_to_write(xt_room, xt_measure.used);

		xentrail_fill_shop_numbers(&xt_pen, a, b, c, d, odd, narrow, wide, is_open, took);
		xt_room = xentrail_next(&xt_write, xt_pen.used == xt_measure.used);
	}
}

XENTRAIL_INLINE bool trace_shop_numbers_enabled(void)
{
	return xentrail_is_enabled(&xentrail_events_shop_345a8da8461b1de3[1]);
}

XENTRAIL_INLINE void trace_shop_numbers(uint8_t a, int16_t b, uint32_t c, int64_t d, int32_t odd,
					float narrow, double wide, bool is_open, uint32_t took)
{
	if (xentrail_is_enabled(&xentrail_events_shop_345a8da8461b1de3[1]))
		xentrail_write_shop_numbers(a, b, c, d, odd, narrow, wide, is_open, took);
}

XENTRAIL_INLINE void xentrail_fill_shop_host(struct xentrail_pen *xt_pen, long offset,
					     unsigned long count, size_t bytes, ssize_t result,
					     const void *where, const size_t sizes[2])
{
	(void)xt_pen;
	xentrail_put_integer(xt_pen, (uint64_t)offset, 8);
	xentrail_put_integer(xt_pen, (uint64_t)(uintptr_t)count, 8);
	xentrail_put_integer(xt_pen, (uint64_t)(uintptr_t)bytes, 8);
	xentrail_put_integer(xt_pen, (uint64_t)result, 8);
	xentrail_put_integer(xt_pen, (uint64_t)(uintptr_t)where, 8);
	if (xentrail_require(xt_pen, sizes != NULL)) {
		for (size_t xt_i1 = 0; xt_i1 < 2; xt_i1++) {
			xentrail_put_integer(xt_pen, (uint64_t)(uintptr_t)sizes[xt_i1], 8);
		}
	}
}

XENTRAIL_OUT_OF_LINE void xentrail_write_shop_host(long offset, unsigned long count, size_t bytes,
						   ssize_t result, const void *where,
						   const size_t sizes[2])
{
	struct xentrail_pen xt_measure = xentrail_pen_to_measure();
	struct xentrail_write xt_write;

	xentrail_fill_shop_host(&xt_measure, offset, count, bytes, result, where, sizes);
	for (void *xt_room = xentrail_begin(&xt_write, &xentrail_events_shop_345a8da8461b1de3[2],
					    xt_measure.used);
	     xt_room;) {
		struct xentrail_pen xt_pen = xentrail_pen_to_write(xt_room, xt_measure.used);

		xentrail_fill_shop_host(&xt_pen, offset, count, bytes, result, where, sizes);
		xt_room = xentrail_next(&xt_write, xt_pen.used == xt_measure.used);
	}
}

XENTRAIL_INLINE bool trace_shop_host_enabled(void)
{
	return xentrail_is_enabled(&xentrail_events_shop_345a8da8461b1de3[2]);
}

XENTRAIL_INLINE void trace_shop_host(long offset, unsigned long count, size_t bytes, ssize_t result,
				     const void *where, const size_t sizes[2])
{
	if (xentrail_is_enabled(&xentrail_events_shop_345a8da8461b1de3[2]))
		xentrail_write_shop_host(offset, count, bytes, result, where, sizes);
}

XENTRAIL_INLINE void xentrail_fill_shop_texts(struct xentrail_pen *xt_pen, const char *plain,
					      const char *fixed, uint8_t len, const char *counted,
					      const char *absent, const char *rest)
{
	(void)xt_pen;
	xentrail_put_string(xt_pen, plain, UINT64_MAX);
	xentrail_put_string(xt_pen, fixed, 4);
	(void)len;
	xentrail_put_string(xt_pen, counted, (uint64_t)len);
	xentrail_put_string(xt_pen, absent, UINT64_MAX);
	xentrail_put_string(xt_pen, rest, UINT64_MAX);
}

XENTRAIL_OUT_OF_LINE void xentrail_write_shop_texts(const char *plain, const char *fixed,
						    uint8_t len, const char *counted,
						    const char *absent, const char *rest)
{
	struct xentrail_pen xt_measure = xentrail_pen_to_measure();
	struct xentrail_write xt_write;

	xentrail_fill_shop_texts(&xt_measure, plain, fixed, len, counted, absent, rest);
	for (void *xt_room = xentrail_begin(&xt_write, &xentrail_events_shop_345a8da8461b1de3[3],
					    xt_measure.used);
	     xt_room;) {
		struct xentrail_pen xt_pen = xentrail_pen_to_write(xt_room, xt_measure.used);

		xentrail_fill_shop_texts(&xt_pen, plain, fixed, len, counted, absent, rest);
		xt_room = xentrail_next(&xt_write, xt_pen.used == xt_measure.used);
	}
}

XENTRAIL_INLINE bool trace_shop_texts_enabled(void)
{
	return xentrail_is_enabled(&xentrail_events_shop_345a8da8461b1de3[3]);
}

XENTRAIL_INLINE void trace_shop_texts(const char *plain, const char *fixed, uint8_t len,
				      const char *counted, const char *absent, const char *rest)
{
	if (xentrail_is_enabled(&xentrail_events_shop_345a8da8461b1de3[3]))
		xentrail_write_shop_texts(plain, fixed, len, counted, absent, rest);
}

XENTRAIL_INLINE void xentrail_fill_shop_order(struct xentrail_pen *xt_pen, uint8_t state,
					      uint64_t options,
					      const struct shop_order_customer *customer,
					      int32_t count, const struct shop_order_items *items)
{
	(void)xt_pen;
	xentrail_put_integer(xt_pen, (uint64_t)state, 1);
	xentrail_put_integer(xt_pen, (uint64_t)options, 8);
	if (xentrail_require(xt_pen, customer != NULL)) {
		xentrail_put_string(xt_pen, customer->name, UINT64_MAX);
		xentrail_put_integer(xt_pen, (uint64_t)customer->home.floor, 1);
		xentrail_put_f64(xt_pen, customer->home.latitude);
		xentrail_put_string(xt_pen, customer->home.city, 8);
	}
	xentrail_put_integer(xt_pen, (uint64_t)count, 4);
	const size_t xt_count1 = xentrail_put_count(xt_pen, items, (uint64_t)count);
	for (size_t xt_i2 = 0; xt_i2 < xt_count1; xt_i2++) {
		xentrail_put_string(xt_pen, items[xt_i2].sku, UINT64_MAX);
		xentrail_put_f32(xt_pen, items[xt_i2].price);
		const size_t xt_count3 = xentrail_put_count(
			xt_pen, items[xt_i2].sizes,
			xentrail_narrow((uint64_t)items[xt_i2].size_count, 4, false));
		xentrail_put_numbers(xt_pen, items[xt_i2].sizes, xt_count3, 4);
		const size_t xt_count4 =
			xentrail_put_count(xt_pen, items[xt_i2].shares, (uint64_t)count);
		xentrail_put_numbers(xt_pen, items[xt_i2].shares, xt_count4, 1);
	}
}

XENTRAIL_OUT_OF_LINE void xentrail_write_shop_order(uint8_t state, uint64_t options,
						    const struct shop_order_customer *customer,
						    int32_t count,
						    const struct shop_order_items *items)
{
	struct xentrail_pen xt_measure = xentrail_pen_to_measure();
	struct xentrail_write xt_write;

	xentrail_fill_shop_order(&xt_measure, state, options, customer, count, items);
	for (void *xt_room = xentrail_begin(&xt_write, &xentrail_events_shop_345a8da8461b1de3[4],
					    xt_measure.used);
	     xt_room;) {
		struct xentrail_pen xt_pen = xentrail_pen_to_write(xt_room, xt_measure.used);

		xentrail_fill_shop_order(&xt_pen, state, options, customer, count, items);
		xt_room = xentrail_next(&xt_write, xt_pen.used == xt_measure.used);
	}
}

XENTRAIL_INLINE bool trace_shop_order_enabled(void)
{
	return xentrail_is_enabled(&xentrail_events_shop_345a8da8461b1de3[4]);
}

/* A customer has ordered. */
XENTRAIL_INLINE void trace_shop_order(uint8_t state, uint64_t options,
				      const struct shop_order_customer *customer, int32_t count,
				      const struct shop_order_items *items)
{
	if (xentrail_is_enabled(&xentrail_events_shop_345a8da8461b1de3[4]))
		xentrail_write_shop_order(state, options, customer, count, items);
}

XENTRAIL_INLINE void xentrail_fill_shop_pay(struct xentrail_pen *xt_pen, int16_t method,
					    const union shop_pay_payment *payment)
{
	(void)xt_pen;
	xentrail_put_integer(xt_pen, (uint64_t)method, 2);
	const unsigned int xt_case1 =
		(uint64_t)method == UINT64_C(1) || (uint64_t)method == UINT64_C(3) ? 0U
		: (uint64_t)method == UINT64_C(2)				   ? 1U
		: (uint64_t)method == UINT64_C(18446744073709518848)		   ? 2U
										   : 3U;
	xentrail_put_integer(xt_pen, xt_case1, 2);
	if (xt_case1 == 0 && xentrail_require(xt_pen, payment != NULL)) {
		xentrail_put_integer(xt_pen, (uint64_t)payment->card.number, 8);
		xentrail_put_string(xt_pen, payment->card.holder, UINT64_MAX);
	}
	if (xt_case1 == 2 && xentrail_require(xt_pen, payment != NULL)) {
		xentrail_put_integer(xt_pen, (uint64_t)payment->refund.number, 1);
	}
}

XENTRAIL_OUT_OF_LINE void xentrail_write_shop_pay(int16_t method,
						  const union shop_pay_payment *payment)
{
	struct xentrail_pen xt_measure = xentrail_pen_to_measure();
	struct xentrail_write xt_write;

	xentrail_fill_shop_pay(&xt_measure, method, payment);
	for (void *xt_room = xentrail_begin(&xt_write, &xentrail_events_shop_345a8da8461b1de3[5],
					    xt_measure.used);
	     xt_room;) {
		struct xentrail_pen xt_pen = xentrail_pen_to_write(xt_room, xt_measure.used);

		xentrail_fill_shop_pay(&xt_pen, method, payment);
		xt_room = xentrail_next(&xt_write, xt_pen.used == xt_measure.used);
	}
}

XENTRAIL_INLINE bool trace_shop_pay_enabled(void)
{
	return xentrail_is_enabled(&xentrail_events_shop_345a8da8461b1de3[5]);
}

XENTRAIL_INLINE void trace_shop_pay(int16_t method, const union shop_pay_payment *payment)
{
	if (xentrail_is_enabled(&xentrail_events_shop_345a8da8461b1de3[5]))
		xentrail_write_shop_pay(method, payment);
}

XENTRAIL_INLINE void xentrail_fill_shop_note(struct xentrail_pen *xt_pen, uint8_t kind,
					     const union shop_note_as *as, uint8_t class_)
{
	(void)xt_pen;
	(void)kind;
	const unsigned int xt_case1 = (uint64_t)kind == UINT64_C(0) ? 0U : 1U;
	xentrail_put_integer(xt_pen, xt_case1, 2);
	if (xt_case1 == 0 && xentrail_require(xt_pen, as != NULL)) {
		xentrail_put_integer(xt_pen, (uint64_t)as->case_0.pid, 4);
	}
	if (xt_case1 == 1 && xentrail_require(xt_pen, as != NULL)) {
		xentrail_put_string(xt_pen, as->otherwise.text, UINT64_MAX);
	}
	xentrail_put_integer(xt_pen, (uint64_t)class_, 1);
}

XENTRAIL_OUT_OF_LINE void xentrail_write_shop_note(uint8_t kind, const union shop_note_as *as,
						   uint8_t class_)
{
	struct xentrail_pen xt_measure = xentrail_pen_to_measure();
	struct xentrail_write xt_write;

	xentrail_fill_shop_note(&xt_measure, kind, as, class_);
	for (void *xt_room = xentrail_begin(&xt_write, &xentrail_events_shop_345a8da8461b1de3[6],
					    xt_measure.used);
	     xt_room;) {
		struct xentrail_pen xt_pen = xentrail_pen_to_write(xt_room, xt_measure.used);

		xentrail_fill_shop_note(&xt_pen, kind, as, class_);
		xt_room = xentrail_next(&xt_write, xt_pen.used == xt_measure.used);
	}
}

XENTRAIL_INLINE bool trace_shop_note_enabled(void)
{
	return xentrail_is_enabled(&xentrail_events_shop_345a8da8461b1de3[6]);
}

XENTRAIL_INLINE void trace_shop_note(uint8_t kind, const union shop_note_as *as, uint8_t class_)
{
	if (xentrail_is_enabled(&xentrail_events_shop_345a8da8461b1de3[6]))
		xentrail_write_shop_note(kind, as, class_);
}

XENTRAIL_INLINE void xentrail_fill_shop_lists(struct xentrail_pen *xt_pen,
					      const struct shop_frame *frame,
					      const int16_t grid[2][3], const char *const names[2],
					      uint8_t kind, const union shop_lists_cells cells[2],
					      const double *weights, size_t weights_count)
{
	(void)xt_pen;
	if (xentrail_require(xt_pen, frame != NULL)) {
		xentrail_put_integer(xt_pen, (uint64_t)frame->kind, 1);
		xentrail_put_integer(xt_pen, (uint64_t)frame->sum, 4);
		xentrail_put_integer(xt_pen, xentrail_narrow((uint64_t)frame->low, 3, false), 1);
		xentrail_put_integer(xt_pen, xentrail_narrow((uint64_t)frame->high, 5, true), 1);
		xentrail_put_numbers(xt_pen, frame->ports, 2, 2);
	}
	if (xentrail_require(xt_pen, grid != NULL)) {
		for (size_t xt_i1 = 0; xt_i1 < 2; xt_i1++) {
			xentrail_put_numbers(xt_pen, grid[xt_i1], 3, 2);
		}
	}
	if (xentrail_require(xt_pen, names != NULL)) {
		for (size_t xt_i2 = 0; xt_i2 < 2; xt_i2++) {
			xentrail_put_string(xt_pen, names[xt_i2], UINT64_MAX);
		}
	}
	xentrail_put_integer(xt_pen, (uint64_t)kind, 1);
	const unsigned int xt_case3 = (uint64_t)kind == UINT64_C(0)   ? 0U
				      : (uint64_t)kind == UINT64_C(1) ? 1U
								      : 2U;
	xentrail_put_integer(xt_pen, xt_case3, 2);
	if (xentrail_require(xt_pen, cells != NULL)) {
		for (size_t xt_i4 = 0; xt_i4 < 2; xt_i4++) {
			if (xt_case3 == 0) {
				xentrail_put_integer(xt_pen, (uint64_t)cells[xt_i4].case_0.number,
						     2);
			}
			if (xt_case3 == 1) {
				xentrail_put_string(xt_pen, cells[xt_i4].case_1.word, UINT64_MAX);
			}
		}
	}
	const size_t xt_count5 = xentrail_put_count(xt_pen, weights, weights_count);
	xentrail_put_numbers(xt_pen, weights, xt_count5, 8);
}

XENTRAIL_OUT_OF_LINE void xentrail_write_shop_lists(const struct shop_frame *frame,
						    const int16_t grid[2][3],
						    const char *const names[2], uint8_t kind,
						    const union shop_lists_cells cells[2],
						    const double *weights, size_t weights_count)
{
	struct xentrail_pen xt_measure = xentrail_pen_to_measure();
	struct xentrail_write xt_write;

	xentrail_fill_shop_lists(&xt_measure, frame, grid, names, kind, cells, weights,
				 weights_count);
	for (void *xt_room = xentrail_begin(&xt_write, &xentrail_events_shop_345a8da8461b1de3[7],
					    xt_measure.used);
	     xt_room;) {
		struct xentrail_pen xt_pen = xentrail_pen_to_write(xt_room, xt_measure.used);

		xentrail_fill_shop_lists(&xt_pen, frame, grid, names, kind, cells, weights,
					 weights_count);
		xt_room = xentrail_next(&xt_write, xt_pen.used == xt_measure.used);
	}
}

XENTRAIL_INLINE bool trace_shop_lists_enabled(void)
{
	return xentrail_is_enabled(&xentrail_events_shop_345a8da8461b1de3[7]);
}

XENTRAIL_INLINE void trace_shop_lists(const struct shop_frame *frame, const int16_t grid[2][3],
				      const char *const names[2], uint8_t kind,
				      const union shop_lists_cells cells[2], const double *weights,
				      size_t weights_count)
{
	if (xentrail_is_enabled(&xentrail_events_shop_345a8da8461b1de3[7]))
		xentrail_write_shop_lists(frame, grid, names, kind, cells, weights, weights_count);
}

#endif
