/*
 * Numbers as text, for the loops that print a line for each record, where printf() would take
 * most of the time.
 *
 * Each function writes at @out with no NUL, and returns where the text ends. It may spoil the
 * bytes after that, up to XT_DIGITS_SPACE from @out.
 */
#pragma once

#include <endian.h>
#include <string.h>

#include "formats/base/common.h"

enum {
	XT_DIGITS_SPACE = 32,
};

#define XT_ZERO_DIGITS ((uint64_t)0x3030303030303030)
#define XT_TEN_TO_THE_8 ((uint64_t)100000000)

static inline void xt_store_digits(char *out, uint64_t first_in_low_byte)
{
	uint64_t bytes = htole64(first_in_low_byte);

	memcpy(out, &bytes, sizeof(bytes));
}

/* The eight digits of @value, one in each byte. Each step divides all its lanes at once. */
static inline uint64_t xt_spread_decimal(uint32_t value)
{
	uint64_t fours = value / 10000 | (uint64_t)(value % 10000) << 32;
	uint64_t hundreds = fours * 10486 >> 20 & 0x0000007f0000007f;
	uint64_t twos = hundreds | (fours - 100 * hundreds) << 16;
	uint64_t tens = twos * 103 >> 10 & 0x000f000f000f000f;

	return tens | (twos - 10 * tens) << 8;
}

/* Exactly eight digits. @value must be below XT_TEN_TO_THE_8. */
static inline char *xt_put_decimal8(char *out, uint32_t value)
{
	xt_store_digits(out, xt_spread_decimal(value) | XT_ZERO_DIGITS);
	return out + 8;
}

static inline char *xt_put_short_decimal(char *out, uint32_t value)
{
	uint64_t digits = xt_spread_decimal(value);
	unsigned int zeros = __builtin_ctzll(digits | (uint64_t)1 << 56) / 8;

	xt_store_digits(out, (digits | XT_ZERO_DIGITS) >> 8 * zeros);
	return out + 8 - zeros;
}

/* For a value of at least XT_TEN_TO_THE_8. */
static inline char *xt_put_long_decimal(char *out, uint64_t value)
{
	uint64_t upper = value / XT_TEN_TO_THE_8;

	if (upper < XT_TEN_TO_THE_8) {
		out = xt_put_short_decimal(out, upper);
	} else {
		out = xt_put_short_decimal(out, upper / XT_TEN_TO_THE_8);
		out = xt_put_decimal8(out, upper % XT_TEN_TO_THE_8);
	}
	return xt_put_decimal8(out, value % XT_TEN_TO_THE_8);
}

static inline char *xt_put_decimal(char *out, uint64_t value)
{
	if (value < 10) {
		*out = (char)('0' + value);
		return out + 1;
	}
	return value < XT_TEN_TO_THE_8 ? xt_put_short_decimal(out, value)
				       : xt_put_long_decimal(out, value);
}

/* The eight hexadecimal characters of @value, in lower case, with the first in the low byte. */
static inline uint64_t xt_spread_hex(uint32_t value)
{
	uint64_t nibbles = (value | (uint64_t)value << 16) & 0x0000ffff0000ffff;

	nibbles = (nibbles | nibbles << 8) & 0x00ff00ff00ff00ff;
	nibbles = __builtin_bswap64((nibbles | nibbles << 4) & 0x0f0f0f0f0f0f0f0f);

	uint64_t letters = (nibbles + 0x0606060606060606) >> 4 & 0x0101010101010101;
	return nibbles + XT_ZERO_DIGITS + letters * ('a' - '0' - 10);
}

static inline char *xt_put_hex8(char *out, uint32_t value)
{
	xt_store_digits(out, xt_spread_hex(value));
	return out + 8;
}

static inline char *xt_put_short_hex(char *out, uint32_t value)
{
	unsigned int zeros = __builtin_clz(value | 1) / 4;

	xt_store_digits(out, xt_spread_hex(value) >> 8 * zeros);
	return out + 8 - zeros;
}

/* With no "0x". */
static inline char *xt_put_hex(char *out, uint64_t value)
{
	if (value >> 32)
		return xt_put_hex8(xt_put_short_hex(out, value >> 32), (uint32_t)value);
	return xt_put_short_hex(out, (uint32_t)value);
}
