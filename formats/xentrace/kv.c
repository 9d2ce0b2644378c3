#include "formats/xentrace/kv.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "formats/base/units.h"
#include "formats/xentrace/record.h"

enum {
	BEGIN_HEADER = 3 << 28 | XT_EVENT_KV_BEGIN,
	DATA_HEADER = XT_RECORD_MAX_WORDS << 28 | XT_EVENT_KV_DATA,
	BEGIN_WORDS = 4,
	DATA_BYTES = XT_RECORD_MAX_WORDS * 4,
};

static void add_pair(struct xt_kv *item, const char *key, char type, const char *value)
{
	if (item->pairs.len + strlen(key) + strlen(value) + 2 <= XT_KV_MAX_BYTES)
		xt_buffer_printf(&item->pairs, "%s%c%s%c", key, type, value, '\0');
}

void xt_kv_add_text(struct xt_kv *item, const char *key, const char *text)
{
	add_pair(item, key, '=', text);
}

static void add_digits(struct xt_kv *item, const char *key, char type, uint64_t number)
{
	char digits[24];

	snprintf(digits, sizeof(digits), "%" PRIu64, number);
	add_pair(item, key, type, digits);
}

void xt_kv_add_number(struct xt_kv *item, const char *key, uint64_t number)
{
	add_digits(item, key, '#', number);
}

void xt_kv_add_tsc(struct xt_kv *item, const char *key, uint64_t tsc)
{
	add_digits(item, key, '=', tsc);
}

void xt_kv_copy(struct xt_kv *copy, const struct xt_kv *item)
{
	copy->pairs.len = 0;
	xt_buffer_add(&copy->pairs, item->pairs.data, item->pairs.len);
}

bool xt_kv_equal(const struct xt_kv *a, const struct xt_kv *b)
{
	return a->pairs.len == b->pairs.len &&
	       (!a->pairs.len || memcmp(a->pairs.data, b->pairs.data, a->pairs.len) == 0);
}

void xt_kv_release(struct xt_kv *item)
{
	xt_buffer_release(&item->pairs);
}

static bool parse_pair(const char *pair, struct xt_kv_field *field)
{
	size_t key_len = strspn(pair, "abcdefghijklmnopqrstuvwxyz0123456789_");

	if (!key_len || key_len >= sizeof(field->key) || !pair[key_len] ||
	    !strchr("=#", pair[key_len]))
		return false;

	*field = (struct xt_kv_field){ .text = pair + key_len + 1,
				       .is_number = pair[key_len] == '#' };
	memcpy(field->key, pair, key_len);
	return !field->is_number || xt_parse_decimal(field->text, INT64_MAX, &field->number);
}

bool xt_kv_next(const struct xt_kv *item, size_t *position, struct xt_kv_field *field)
{
	if (*position >= item->pairs.len)
		return false;

	const char *pair = (const char *)item->pairs.data + *position;
	if (!parse_pair(pair, field))
		return false;
	*position += strlen(pair) + 1;
	return true;
}

static bool find_field(const struct xt_kv *item, const char *key, struct xt_kv_field *field)
{
	for (size_t position = 0; xt_kv_next(item, &position, field);) {
		if (strcmp(field->key, key) == 0)
			return true;
	}
	return false;
}

const char *xt_kv_borrow_text(const struct xt_kv *item, const char *key)
{
	struct xt_kv_field field;

	return find_field(item, key, &field) ? field.text : NULL;
}

bool xt_kv_get_number(const struct xt_kv *item, const char *key, uint64_t *number)
{
	struct xt_kv_field field;

	if (!find_field(item, key, &field) || !field.is_number)
		return false;
	*number = field.number;
	return true;
}

uint64_t xt_kv_number(const struct xt_kv *item, const char *key)
{
	uint64_t number = 0;

	return xt_kv_get_number(item, key, &number) ? number : 0;
}

bool xt_kv_is(const struct xt_kv *item, const char *kind)
{
	const char *its_kind = xt_kv_borrow_text(item, "kind");

	return its_kind && strcmp(its_kind, kind) == 0;
}

void xt_kv_encode(const struct xt_kv *item, struct xt_buffer *records)
{
	const struct xt_buffer *pairs = &item->pairs;
	const uint32_t begin[] = { BEGIN_HEADER, XT_KV_MAGIC, XT_KV_VERSION, pairs->len };

	xt_buffer_add(records, begin, sizeof(begin));
	for (size_t at = 0; at < pairs->len; at += DATA_BYTES) {
		uint32_t data[1 + XT_RECORD_MAX_WORDS] = { DATA_HEADER };

		memcpy(data + 1, pairs->data + at, xt_min(pairs->len - at, DATA_BYTES));
		xt_buffer_add(records, data, sizeof(data));
	}
	records->failed |= pairs->failed;
}

bool xt_kv_has_whole_pairs(const struct xt_kv *item)
{
	struct xt_kv_field field;
	size_t position = 0;

	if (item->pairs.len > XT_KV_MAX_BYTES ||
	    (item->pairs.len && item->pairs.data[item->pairs.len - 1] != '\0'))
		return false;
	while (xt_kv_next(item, &position, &field))
		continue;
	return position == item->pairs.len;
}

static bool is_well_formed(const struct xt_kv *item)
{
	return xt_kv_has_whole_pairs(item) && xt_kv_borrow_text(item, "kind");
}

int xt_kv_decode(const uint32_t *records, size_t len, struct xt_kv *item)
{
	const uint32_t *end = records + len / sizeof(*records);

	if (end - records < BEGIN_WORDS || records[0] != BEGIN_HEADER || records[1] != XT_KV_MAGIC)
		return -ENOMSG;
	if (records[2] != XT_KV_VERSION)
		return -EPROTONOSUPPORT;

	size_t item_len = records[3];
	if (item_len > XT_KV_MAX_BYTES)
		return -EBADMSG;
	for (const uint32_t *data = records + BEGIN_WORDS; item->pairs.len < item_len;
	     data += 1 + XT_RECORD_MAX_WORDS) {
		if (end - data <= XT_RECORD_MAX_WORDS || data[0] != DATA_HEADER)
			return -EBADMSG;
		xt_buffer_add(&item->pairs, data + 1,
			      xt_min(item_len - item->pairs.len, DATA_BYTES));
		if (item->pairs.failed)
			return -ENOMEM;
	}
	return is_well_formed(item) ? 0 : -EBADMSG;
}

bool xt_kv_find(struct xt_span records, const char *kind, struct xt_kv *item)
{
	const uint32_t *words = (const uint32_t *)records.data;
	size_t count = records.len / sizeof(*words);

	for (size_t at = 0; at < count; at += xt_header_total_words(words[at])) {
		if (xt_kv_decode(words + at, (count - at) * sizeof(*words), item) == 0 &&
		    xt_kv_is(item, kind))
			return true;
		xt_kv_release(item);
	}
	return false;
}
