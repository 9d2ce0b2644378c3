/* Small things that every file may use. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define XT_VERSION "0.1.0"

#define XT_COUNT(array) (sizeof(array) / sizeof((array)[0]))
/* Point @item at each element in turn. @list must not move meanwhile. If empty it may be NULL. */
#define XT_EACH(item, list, count)                                  \
	for (__typeof__ (&*(list))(item) = (count) ? (list) : NULL; \
	     (item) && (item) < (list) + (count); (item)++)
/* -1, 0 or 1, for qsort(). Keys are chained with ?: */
#define XT_COMPARE(a, b) (((a) > (b)) - ((a) < (b)))
/* qsort() may not be given NULL, which an empty list can be. */
#define XT_SORT(list, count, compare) \
	((count) ? qsort(list, count, sizeof(__typeof__(*(list))), compare) : (void)0)
#define XT_UNUSED __attribute__((unused))
#define XT_PRINTF(format_at, arguments_at) __attribute__((format(printf, format_at, arguments_at)))

#define XT_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define XT_DIGITS "0123456789"
#define XT_BYTE_ORDER_MARK "\xef\xbb\xbf" /* in UTF-8 */
#define XT_WORD_CHARACTERS XT_LETTERS XT_DIGITS "_"

#define XT_KIB ((uint64_t)1 << 10)
#define XT_MIB ((uint64_t)1 << 20)
#define XT_GIB ((uint64_t)1 << 30)

#define XT_NS_PER_MS ((uint64_t)1000000)
#define XT_NS_PER_S ((uint64_t)1000000000)

enum {
	XT_MAX_CPUS = 4096,
	XT_MAX_VCPUS = 4096,
	XT_NODE_NAME_BYTES = 128,
};

/* Borrowed bytes. */
struct xt_span {
	const uint8_t *data;
	size_t len;
};

static inline uint64_t xt_min(uint64_t a, uint64_t b)
{
	return a < b ? a : b;
}

static inline uint64_t xt_max(uint64_t a, uint64_t b)
{
	return a > b ? a : b;
}

static inline uint64_t xt_round_up(uint64_t value, uint64_t unit)
{
	return (value + unit - 1) / unit * unit;
}
