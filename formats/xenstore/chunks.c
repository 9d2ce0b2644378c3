#include "formats/xenstore/chunks.h"

#include <assert.h>
#include <endian.h>
#include <errno.h>
#include <inttypes.h>
#include <sodium.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <zstd.h>

#include "formats/base/units.h"

#define BASE64 sodium_base64_VARIANT_ORIGINAL

enum {
	NUMBER_BYTES = sizeof("18446744073709551615"),
	SEALED_BYTES = (XT_CHUNK_TEXT_BYTES - NUMBER_BYTES - 1) / 4 * 3,
	PIECE_BYTES = SEALED_BYTES - crypto_aead_chacha20poly1305_ABYTES,
	/* It bounds the memory that the peer can make us take. */
	WINDOW_LOG = 17,
};

struct xt_chunk_codec {
	bool is_agent;
	bool has_keys;
	uint8_t public_key[crypto_kx_PUBLICKEYBYTES];
	uint8_t secret_key[crypto_kx_SECRETKEYBYTES];
	uint8_t receiving_key[crypto_kx_SESSIONKEYBYTES];
	uint8_t sending_key[crypto_kx_SESSIONKEYBYTES];

	ZSTD_CCtx *compressor;
	bool is_flushing;
	ZSTD_DCtx *decompressor;
	bool may_hold_output;
	ZSTD_inBuffer unread;
	uint8_t piece[PIECE_BYTES];
};

struct xt_chunk_codec *xt_chunk_codec_create(bool is_agent)
{
	struct xt_chunk_codec *codec = sodium_init() < 0 ? NULL : calloc(1, sizeof(*codec));
	if (!codec)
		return NULL;

	codec->is_agent = is_agent;
	codec->compressor = ZSTD_createCCtx();
	codec->decompressor = ZSTD_createDCtx();
	if (!codec->compressor || !codec->decompressor) {
		xt_chunk_codec_destroy(codec);
		return NULL;
	}
	ZSTD_CCtx_setParameter(codec->compressor, ZSTD_c_windowLog, WINDOW_LOG);
	ZSTD_DCtx_setParameter(codec->decompressor, ZSTD_d_windowLogMax, WINDOW_LOG);
	crypto_kx_keypair(codec->public_key, codec->secret_key);
	return codec;
}

void xt_chunk_codec_destroy(struct xt_chunk_codec *codec)
{
	if (!codec)
		return;
	ZSTD_freeCCtx(codec->compressor);
	ZSTD_freeDCtx(codec->decompressor);
	sodium_memzero(codec, sizeof(*codec));
	free(codec);
}

void xt_chunk_codec_format_status(const struct xt_chunk_codec *codec,
				  const struct xt_chunk_status *status,
				  char text[XT_CHUNK_TEXT_BYTES])
{
	int len = snprintf(text, XT_CHUNK_TEXT_BYTES, "%" PRIu64 " %" PRIu64 " %d ", status->taken,
			   status->heartbeat, status->is_closed);

	sodium_bin2base64(text + len, XT_CHUNK_TEXT_BYTES - len, codec->public_key,
			  sizeof(codec->public_key), BASE64);
}

/* A number and the space after it. */
static bool take_number(const char **text, uint64_t max, uint64_t *number)
{
	return xt_take_decimal(text, number) && *number <= max && *(*text)++ == ' ';
}

/* Returns 0 unless all of @text is base64, and fits. */
static size_t decode_base64(const char *text, uint8_t *data, size_t size)
{
	size_t len = 0;

	return sodium_base642bin(data, size, text, strlen(text), NULL, &len, NULL, BASE64) ? 0
											   : len;
}

static bool agree_on_keys(struct xt_chunk_codec *codec, const char *text)
{
	uint8_t peer[crypto_kx_PUBLICKEYBYTES];

	return decode_base64(text, peer, sizeof(peer)) == sizeof(peer) &&
	       (codec->is_agent ? crypto_kx_server_session_keys : crypto_kx_client_session_keys)(
		       codec->receiving_key, codec->sending_key, codec->public_key,
		       codec->secret_key, peer) == 0;
}

bool xt_chunk_codec_parse_status(struct xt_chunk_codec *codec, const char *text,
				 struct xt_chunk_status *status)
{
	uint64_t is_closed = 0;

	if (!take_number(&text, UINT64_MAX, &status->taken) ||
	    !take_number(&text, UINT64_MAX, &status->heartbeat) ||
	    !take_number(&text, 1, &is_closed))
		return false;
	status->is_closed = is_closed;
	codec->has_keys = codec->has_keys || agree_on_keys(codec, text);
	return codec->has_keys;
}

int xt_chunk_codec_encode(struct xt_chunk_codec *codec, uint64_t number, struct xt_span *in,
			  char text[XT_CHUNK_TEXT_BYTES])
{
	uint8_t sealed[SEALED_BYTES];
	ZSTD_outBuffer piece = { sealed, PIECE_BYTES };
	ZSTD_inBuffer rest = { in->data, in->len };
	uint64_t nonce = htole64(number);
	unsigned long long sealed_len = 0;

	assert(codec->has_keys);
	if (!in->len && !codec->is_flushing)
		return 0;

	size_t unflushed = ZSTD_compressStream2(codec->compressor, &piece, &rest, ZSTD_e_flush);
	if (ZSTD_isError(unflushed))
		return -ENOMEM;
	codec->is_flushing = unflushed;
	if (rest.pos)
		*in = (struct xt_span){ in->data + rest.pos, in->len - rest.pos };
	crypto_aead_chacha20poly1305_encrypt(sealed, &sealed_len, sealed, piece.pos, NULL, 0, NULL,
					     (const uint8_t *)&nonce, codec->sending_key);

	int len = snprintf(text, XT_CHUNK_TEXT_BYTES, "%" PRIu64 " ", number);
	sodium_bin2base64(text + len, XT_CHUNK_TEXT_BYTES - len, sealed, sealed_len, BASE64);
	return 1;
}

int xt_chunk_codec_take(struct xt_chunk_codec *codec, uint64_t number, const char *text)
{
	uint8_t sealed[SEALED_BYTES];
	uint64_t nonce = htole64(number);
	uint64_t found = 0;
	unsigned long long len = 0;

	assert(codec->has_keys && codec->unread.pos == codec->unread.size);
	if (!take_number(&text, UINT64_MAX, &found) || found != number)
		return -EAGAIN;

	size_t sealed_len = decode_base64(text, sealed, sizeof(sealed));
	if (crypto_aead_chacha20poly1305_decrypt(codec->piece, &len, NULL, sealed, sealed_len, NULL,
						 0, (const uint8_t *)&nonce, codec->receiving_key))
		return -EBADMSG;
	codec->unread = (ZSTD_inBuffer){ codec->piece, len };
	return 0;
}

ssize_t xt_chunk_codec_read(struct xt_chunk_codec *codec, void *data, size_t len)
{
	ZSTD_outBuffer out = { data, len };

	while (!out.pos && (codec->unread.pos < codec->unread.size || codec->may_hold_output)) {
		if (ZSTD_isError(ZSTD_decompressStream(codec->decompressor, &out, &codec->unread)))
			return -EBADMSG;
		codec->may_hold_output = out.pos == len;
	}
	return (ssize_t)out.pos;
}
