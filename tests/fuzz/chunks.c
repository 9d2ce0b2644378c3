/* Any bytes as a stream through xenstore's values, and as a value that a peer has forged. */
#include <stdlib.h>
#include <string.h>

#include "formats/xenstore/chunks.h"
#include "tests/fuzz/support/checks.h"

enum {
	READ_BYTES = 700,
};

static void introduce(const struct xt_chunk_codec *from, struct xt_chunk_codec *to, size_t size)
{
	const struct xt_chunk_status said = { size, UINT64_MAX - size, size & 1 };
	struct xt_chunk_status heard = { 0 };
	char text[XT_CHUNK_TEXT_BYTES];

	xt_chunk_codec_format_status(from, &said, text);

	bool is_parsed = xt_chunk_codec_parse_status(to, text, &heard);
	assert(is_parsed && heard.taken == said.taken && heard.heartbeat == said.heartbeat &&
	       heard.is_closed == said.is_closed);
}

/* Returns the number of the next chunk. */
static uint64_t pass(struct xt_chunk_codec *from, struct xt_chunk_codec *to, uint64_t number,
		     struct xt_span bytes)
{
	struct xt_span expected = bytes;
	char text[XT_CHUNK_TEXT_BYTES];
	uint8_t read[READ_BYTES];

	for (; xt_chunk_codec_encode(from, number, &bytes, text) == 1; number++) {
		int echoed = xt_chunk_codec_take(from, number, text);
		int stale = xt_chunk_codec_take(to, number + 1, text);
		int taken = xt_chunk_codec_take(to, number, text);

		assert(echoed == -EBADMSG && stale == -EAGAIN && taken == 0);
		check_printable((struct xt_span){ (uint8_t *)text, strlen(text) });
		for (ssize_t got; (got = xt_chunk_codec_read(to, read, sizeof(read)));) {
			assert(got > 0 && (size_t)got <= expected.len &&
			       memcmp(read, expected.data, got) == 0);
			expected = (struct xt_span){ expected.data + got, expected.len - got };
		}
	}
	assert(!bytes.len && !expected.len);
	return number;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct xt_chunk_codec *agent = xt_chunk_codec_create(true);
	struct xt_chunk_codec *home = xt_chunk_codec_create(false);
	struct xt_chunk_codec *deceived = xt_chunk_codec_create(false);
	char *forged = copy_text(data, size);
	struct xt_chunk_status status;

	assert(agent && home && deceived);
	xt_chunk_codec_parse_status(deceived, forged, &status);
	introduce(agent, home, size);
	introduce(home, agent, size);

	int taken = xt_chunk_codec_take(home, 0, forged);
	assert(taken == -EAGAIN || taken == -EBADMSG);
	pass(agent, home, pass(agent, home, 0, (struct xt_span){ data, size }),
	     (struct xt_span){ data, size / 2 });
	pass(home, agent, 0, (struct xt_span){ data, size });

	free(forged);
	xt_chunk_codec_destroy(deceived);
	xt_chunk_codec_destroy(home);
	xt_chunk_codec_destroy(agent);
	return 0;
}
