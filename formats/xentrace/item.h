/*
 * Describing records
 *
 * The stock stream says nothing about itself. We add items: lists of named values, such as
 * the host's clock rate or a domain's name. An item travels in records with two unused GEN
 * ids and no timestamp, which the stock tools pass over:
 *
 *   BEGIN:  | magic | version | length |
 *   DATA:   | the next 28 bytes of the item |   as many as the length needs
 *   item:   "kind=domain\0domain#3\0name=web\0…"      = starts text, # a decimal number
 *
 * A reader keeps the kinds and keys that it does not know, so adding some needs no new
 * version. docs/formats.md lists them.
 */
#pragma once

#include "formats/base/buffer.h"

enum {
	XT_ITEM_VERSION = 1,
	XT_ITEM_MAGIC = 0x4c525458, /* "XTRL" */
	XT_ITEM_MAX_BYTES = 64 * 1024,
};

/* Start it zeroed, and release it with xt_item_release(). */
struct xt_item {
	struct xt_buffer pairs;
};

/* One value, borrowed from its item. */
struct xt_field {
	char key[32];
	const char *text;
	bool is_number;
	uint64_t number;
};

/* A value that would take the item past XT_ITEM_MAX_BYTES is left out. */
void xt_item_add_text(struct xt_item *item, const char *key, const char *text);
void xt_item_add_number(struct xt_item *item, const char *key, uint64_t number);
/* As text, since a TSC passes what JSON's numbers hold. */
void xt_item_add_tsc(struct xt_item *item, const char *key, uint64_t tsc);
void xt_item_copy(struct xt_item *copy, const struct xt_item *item);
bool xt_item_equal(const struct xt_item *a, const struct xt_item *b);
void xt_item_release(struct xt_item *item);

/* Whether bytes from elsewhere are whole pairs, which the functions below rely on. */
bool xt_item_has_whole_pairs(const struct xt_item *item);

/* Step through the fields: start with *@position at 0, and go on until false. */
bool xt_item_next(const struct xt_item *item, size_t *position, struct xt_field *field);

const char *xt_item_borrow_text(const struct xt_item *item, const char *key); /* or NULL */
bool xt_item_get_number(const struct xt_item *item, const char *key, uint64_t *number);
uint64_t xt_item_number(const struct xt_item *item, const char *key); /* or 0 */
bool xt_item_is(const struct xt_item *item, const char *kind);

/* Append the item's records. They must go into one window. */
void xt_item_encode(const struct xt_item *item, struct xt_buffer *records);

/*
 * Read the item that begins at @records, of which @len bytes are whole records, into the
 * empty @item. Returns 0; -ENOMSG if these are not ours; -EPROTONOSUPPORT for a later
 * version; -EBADMSG; or -ENOMEM.
 */
int xt_item_decode(const uint32_t *records, size_t len, struct xt_item *item);

/* Likewise the first item of @kind among @records, which are aligned. Returns false if there is
 * none. */
bool xt_item_find(struct xt_span records, const char *kind, struct xt_item *item);
