/* Any bytes as a list of ends, which crowd a few sockets. No link may be wrong, and no byte lost.
 */
#include <stdlib.h>

#include "dom0/analysis/flows/matching.h"
#include "tests/fuzz/support/checks.h"

enum {
	END_BYTES = 6,
	RUNS = 2,
};

struct books {
	uint64_t *accounted; /* bytes, by serial */
};

static void check_link(void *context, const struct xt_link *link)
{
	struct books *books = context;
	const struct xt_sock_event *send = link->send;
	const struct xt_sock_event *receive = link->receive;

	assert(!send->is_receive && receive->is_receive && send->protocol == receive->protocol);
	assert(link->bytes <= send->bytes && link->bytes <= receive->bytes);
	if (xt_sock_event_is_datagram(send)) {
		assert(send->bytes == receive->bytes && send->hash == receive->hash);
		assert(send->began <= receive->time && link->candidate_count);
		assert(link->is_inferred || link->candidate_count == 1);
	} else {
		assert(xt_origins_are_near(send->peer, receive->socket));
		assert(xt_min(send->first + send->bytes, receive->first + receive->bytes) -
			       xt_max(send->first, receive->first) ==
		       link->bytes);
	}
	books->accounted[receive->tsc] += link->bytes;
	books->accounted[send->tsc] += xt_sock_event_peeks(receive) ? 0 : link->bytes;
}

static void note_unlinked(void *context, const struct xt_sock_event *end, uint32_t bytes,
			  enum xt_unlinked reason)
{
	struct books *books = context;

	assert(bytes && bytes <= end->bytes && reason < XT_UNLINKED_REASONS);
	books->accounted[end->tsc] += bytes;
}

static struct xt_sock_event make_end(const uint8_t *data, size_t serial)
{
	return (struct xt_sock_event){
		.tsc = serial, /* the matcher has no use for it */
		.time = 1000 + 10 * serial,
		.began = 1000 + 10 * serial - data[5],
		.socket = data[1] % 8,
		.peer = data[1] / 8 % 8,
		.first = data[2] + (data[3] % 4 << 8),
		.bytes = 1 + data[4] % 16,
		.hash = data[3] / 128,
		.run = data[0] / 16 % RUNS,
		.protocol = data[0] % XT_SOCKET_PROTOCOLS,
		.flags = data[0] / 32 == 7 ? XT_SOCKET_PEEKS : 0,
		.is_receive = data[0] & 4,
	};
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	size_t count = size / END_BYTES;
	struct books books = { calloc(count + 1, sizeof(uint64_t)) };
	struct xt_run_losses losses[RUNS] = { { 0 }, { true, 0, 2000, 3000 } };
	struct xt_matching matching = {
		&(struct xt_trace){ .cpu_khz = 1000000 },
		&(struct xt_match_listener){ NULL, check_link, note_unlinked, &books },
		losses,
	};
	struct xt_streams *streams = xt_streams_create(&matching);
	struct xt_datagrams *datagrams = xt_datagrams_create(&matching);

	assert(books.accounted && streams && datagrams);
	for (size_t i = 0; i < count; i++) {
		const struct xt_sock_event end = make_end(data + i * END_BYTES, i);

		if (xt_sock_event_is_datagram(&end))
			xt_datagrams_add(datagrams, &end);
		else
			xt_streams_add(streams, &end);
	}
	xt_streams_finish(streams);
	xt_datagrams_finish(datagrams);
	for (size_t i = 0; i < count; i++)
		assert(books.accounted[i] >= make_end(data + i * END_BYTES, i).bytes);
	free(books.accounted);
	return 0;
}
