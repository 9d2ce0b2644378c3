/* Hashes of bytes and of words. Neither is cryptographic. */
#pragma once

#include "formats/base/common.h"

#define XT_FNV1A_START 0xcbf29ce484222325

/* Continue a 64-bit FNV-1a hash. Files and generated headers hold its values, so it is fixed. */
static inline uint64_t xt_fnv1a(uint64_t hash, const void *bytes, size_t len)
{
	for (size_t i = 0; i < len; i++)
		hash = (hash ^ ((const uint8_t *)bytes)[i]) * 0x100000001b3;
	return hash;
}

/* Continue a hash with one word. Each bit of the result depends on every bit of both. */
static inline uint64_t xt_hash_word(uint64_t hash, uint64_t word)
{
	hash = (hash ^ word) * 0x9e3779b97f4a7c15;
	hash = (hash ^ hash >> 32) * 0xd6e8feb86659fd93;
	return hash ^ hash >> 32;
}

static inline uint64_t xt_hash_words(uint64_t hash, const uint64_t *words, size_t count)
{
	for (size_t i = 0; i < count; i++)
		hash = xt_hash_word(hash, words[i]);
	return hash;
}

/* Continue a hash with any integers. */
#define XT_DIGEST(hash, ...)                                   \
	xt_hash_words(hash, (const uint64_t[]){ __VA_ARGS__ }, \
		      XT_COUNT(((const uint64_t[]){ __VA_ARGS__ })))
