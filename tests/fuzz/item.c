/* Any bytes as the records of a describing key/value record, which must then survive being encoded.
 */
#include "formats/xentrace/kv.h"

#include <stdlib.h>

#include "tests/fuzz/support/checks.h"

static void check_fields(const struct xt_kv *item)
{
	struct xt_kv_field field;
	size_t position = 0;

	while (xt_kv_next(item, &position, &field)) {
		assert(field.key[0] && xt_kv_borrow_text(item, field.key));
		assert(!field.is_number || field.number <= INT64_MAX);
	}
	assert(position == item->pairs.len && position <= XT_KV_MAX_BYTES);
	assert(xt_kv_borrow_text(item, "kind"));
}

static void check_encoding(const struct xt_kv *item, size_t input_len)
{
	struct xt_buffer records = { 0 };
	struct xt_kv again = { 0 };

	xt_kv_encode(item, &records);
	int result = xt_kv_decode((const uint32_t *)records.data, records.len, &again);
	assert(result == 0 && xt_kv_equal(item, &again) && records.len <= input_len);
	xt_kv_release(&again);
	xt_buffer_release(&records);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	uint32_t *records = copy_bytes(data, size);
	struct xt_kv item = { 0 };

	int result = xt_kv_decode(records, size, &item);
	if (result) {
		assert(result == -ENOMSG || result == -EPROTONOSUPPORT || result == -EBADMSG);
	} else {
		check_fields(&item);
		check_encoding(&item, size);
	}
	xt_kv_release(&item);
	free(records);
	return 0;
}
