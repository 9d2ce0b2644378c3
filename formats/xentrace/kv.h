/*
 * Key/value records
 *
 * The stock stream says nothing about itself. We add lists of named values, such as the host's
 * clock rate or a domain's name. Each travels in trace records with two unused GEN ids and no
 * timestamp, which the stock tools skip:
 *
 *   BEGIN:  | magic | version | length |
 *   DATA:   | the next 28 bytes of the pairs |   as many as the length needs
 *   pairs:  "kind=domain\0domain#3\0name=web\0…"      = starts text, # a decimal number
 *
 * A reader keeps the kinds and keys that it does not know, so adding some needs no new version.
 * docs/formats.md lists them.
 */
#pragma once

#include "formats/base/buffer.h"

enum {
	XT_KV_VERSION = 1,
	XT_KV_MAGIC = 0x4c525458, /* "XTRL" */
	XT_KV_MAX_BYTES = 64 * 1024,
};

/* Start it zeroed, and release it with xt_kv_release(). */
struct xt_kv {
	struct xt_buffer pairs;
};

/* One value, borrowed from its key/value record. */
struct xt_kv_field {
	char key[32];
	const char *text;
	bool is_number;
	uint64_t number;
};

/* A value that would take the key/value record past XT_KV_MAX_BYTES is left out. */
void xt_kv_add_text(struct xt_kv *item, const char *key, const char *text);
void xt_kv_add_number(struct xt_kv *item, const char *key, uint64_t number);
/* As text, since a TSC passes what JSON's numbers hold. */
void xt_kv_add_tsc(struct xt_kv *item, const char *key, uint64_t tsc);
void xt_kv_copy(struct xt_kv *copy, const struct xt_kv *item);
bool xt_kv_equal(const struct xt_kv *a, const struct xt_kv *b);
void xt_kv_release(struct xt_kv *item);

/* Whether bytes from elsewhere are whole pairs, which the functions below rely on. */
bool xt_kv_has_whole_pairs(const struct xt_kv *item);

/* Step through the fields: start with *@position at 0, and go on until false. */
bool xt_kv_next(const struct xt_kv *item, size_t *position, struct xt_kv_field *field);

const char *xt_kv_borrow_text(const struct xt_kv *item, const char *key); /* or NULL */
bool xt_kv_get_number(const struct xt_kv *item, const char *key, uint64_t *number);
uint64_t xt_kv_number(const struct xt_kv *item, const char *key); /* or 0 */
bool xt_kv_is(const struct xt_kv *item, const char *kind);

/* Append the key/value record's records. They must go into one window. */
void xt_kv_encode(const struct xt_kv *item, struct xt_buffer *records);

/*
 * Read the key/value record that begins at @records, of which @len bytes are whole records, into
 * the empty @item. Returns 0; -ENOMSG if these are not ours; -EPROTONOSUPPORT for a later version;
 * -EBADMSG; or -ENOMEM.
 */
int xt_kv_decode(const uint32_t *records, size_t len, struct xt_kv *item);

/* Decode the first of @kind among @records, which are aligned. Returns false if there is none. */
bool xt_kv_find(struct xt_span records, const char *kind, struct xt_kv *item);
