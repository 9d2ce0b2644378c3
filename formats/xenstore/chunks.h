/*
 * A stream of bytes as xenstore values
 *
 * oxenstored copies every value that is written into its access log, which XenServer keeps whole
 * and puts into bug reports. A probe can read passwords, so the stream is encrypted, with keys that
 * the two ends agree on and forget. It is also compressed, since each write is slow.
 *
 *   a chunk    "NUMBER BASE64": the next piece of one zstd stream, sealed with its number
 *   a status   "TAKEN HEARTBEAT CLOSED PUBLIC-KEY"
 */
#pragma once

#include <sys/types.h>

#include "formats/base/common.h"

enum {
	/* With its NUL. The C xenstored allows a guest 2,048 bytes for a value and its header. */
	XT_CHUNK_TEXT_BYTES = 1920,
};

struct xt_chunk_status {
	uint64_t taken; /* how many of the peer's chunks have been read */
	uint64_t heartbeat;
	bool is_closed; /* no more chunks will be written */
};

/* One end of a stream, for both directions. */
struct xt_chunk_codec;

struct xt_chunk_codec *xt_chunk_codec_create(bool is_agent); /* or NULL */
void xt_chunk_codec_destroy(struct xt_chunk_codec *codec);   /* accepts NULL */

void xt_chunk_codec_format_status(const struct xt_chunk_codec *codec,
				  const struct xt_chunk_status *status,
				  char text[XT_CHUNK_TEXT_BYTES]);

/* Parse the peer's status. The functions below need one to have been parsed. */
bool xt_chunk_codec_parse_status(struct xt_chunk_codec *codec, const char *text,
				 struct xt_chunk_status *status);

/*
 * Make chunk @number from the front of @in. Returns 1; 0 once all that was given is in chunks;
 * or -ENOMEM.
 */
int xt_chunk_codec_encode(struct xt_chunk_codec *codec, uint64_t number, struct xt_span *in,
			  char text[XT_CHUNK_TEXT_BYTES]);

/*
 * Take chunk @number, once reading has given 0. Returns 0; -EAGAIN if @text is not that chunk; or
 * -EBADMSG.
 */
int xt_chunk_codec_take(struct xt_chunk_codec *codec, uint64_t number, const char *text);

/* Returns how many bytes the chunks so far give, up to @len; or -EBADMSG. */
ssize_t xt_chunk_codec_read(struct xt_chunk_codec *codec, void *data, size_t len);
