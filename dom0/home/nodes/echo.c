#include "dom0/home/nodes/echo.h"

#include <stdlib.h>

struct xt_echoed {
	struct xt_echoed *next;
	struct xt_packet head;
	uint8_t bytes[];
};

static void drop_oldest(struct xt_echo *echo)
{
	struct xt_echoed *oldest = echo->oldest;

	echo->oldest = oldest->next;
	echo->bytes -= sizeof(*oldest) + oldest->head.bytes;
	free(oldest);
}

int xt_echo_add(struct xt_echo *echo, const struct xt_packet *head, struct xt_span packet,
		uint64_t most_bytes)
{
	struct xt_echoed *added = malloc(sizeof(*added) + packet.len);

	if (!added)
		return -ENOMEM;
	*added = (struct xt_echoed){ .head = *head };
	memcpy(added->bytes, packet.data, packet.len);
	*(echo->oldest ? &echo->newest->next : &echo->oldest) = added;
	echo->newest = added;
	echo->bytes += sizeof(*added) + packet.len;
	while (echo->oldest && echo->bytes > most_bytes)
		drop_oldest(echo);
	return 0;
}

int xt_echo_pour(const struct xt_echo *echo, struct xt_depot *depot, struct xt_error *err)
{
	for (const struct xt_echoed *at = echo->oldest; at; at = at->next) {
		if (at->head.serial < depot->next_serial)
			continue;

		int result = xt_depot_add_packet(
			depot, &at->head, (struct xt_span){ at->bytes, at->head.bytes }, err);
		if (result < 0)
			return result == -EBADMSG ? 0 : result;
	}
	return 0;
}

void xt_echo_release(struct xt_echo *echo)
{
	while (echo->oldest)
		drop_oldest(echo);
}
