/* Any bytes as the records of a describing item, which must then survive being encoded. */
#include "formats/xentrace/item.h"

#include <stdlib.h>

#include "tests/fuzz/support/checks.h"

static void check_fields(const struct xt_item *item)
{
	struct xt_field field;
	size_t position = 0;

	while (xt_item_next(item, &position, &field)) {
		assert(field.key[0] && xt_item_borrow_text(item, field.key));
		assert(!field.is_number || field.number <= INT64_MAX);
	}
	assert(position == item->pairs.len && position <= XT_ITEM_MAX_BYTES);
	assert(xt_item_borrow_text(item, "kind"));
}

static void check_encoding(const struct xt_item *item, size_t input_len)
{
	struct xt_buffer records = { 0 };
	struct xt_item again = { 0 };

	xt_item_encode(item, &records);
	int result = xt_item_decode((const uint32_t *)records.data, records.len, &again);
	assert(result == 0 && xt_item_equal(item, &again) && records.len <= input_len);
	xt_item_release(&again);
	xt_buffer_release(&records);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	uint32_t *records = copy_bytes(data, size);
	struct xt_item item = { 0 };

	int result = xt_item_decode(records, size, &item);
	if (result) {
		assert(result == -ENOMSG || result == -EPROTONOSUPPORT || result == -EBADMSG);
	} else {
		check_fields(&item);
		check_encoding(&item, size);
	}
	xt_item_release(&item);
	free(records);
	return 0;
}
