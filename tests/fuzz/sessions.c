/* Any bytes as a session's entry, as its log, and as an order to the daemon. */
#include <stdlib.h>
#include <sys/socket.h>

#include "dom0/session/daemon/proto.h"
#include "dom0/session/list.h"
#include "formats/base/io.h"
#include "tests/fuzz/support/checks.h"

static void check_entry(const uint8_t *data, size_t size)
{
	uint8_t *aligned = copy_bytes(data, size);
	struct xt_listed session = { .pid = 1 };
	struct xt_error err = { 0 };

	if (xt_listed_parse(&session, (struct xt_span){ aligned, size }, &err)) {
		check_error(&err);
	} else {
		assert(strlen(session.state) + strlen(session.progress) < size);
		assert(session.name || strcmp(session.label.text, "1") == 0);
	}
	xt_kv_release(&session.entry);
	free(aligned);
}

static void count_bytes(void *count, const char *line)
{
	*(size_t *)count += strlen(line) + 1;
}

static void check_log(const uint8_t *data, size_t size)
{
	size_t heard = 0;
	struct xt_follower follower = { count_bytes, &heard, create_memory_file(data, size).fd };

	xt_follower_catch_up(&follower);
	assert(heard <= follower.offset && follower.offset <= size);

	/* Nothing is heard twice. */
	size_t heard_at_first = heard;
	xt_follower_catch_up(&follower);
	assert(heard == heard_at_first);
	xt_follower_close(&follower);
}

/* What is understood survives being composed again. */
static void check_words(const struct xt_daemon_request *order)
{
	struct xt_daemon_request again = { 0 };
	struct xt_kv packet;
	struct xt_error err;

	int result = xt_daemon_proto_compose_start(&packet, "start", order->dir,
						   (char *const *)order->words.list,
						   order->words.count, &err)
			     ?: xt_daemon_proto_parse_start(&packet, &again, &err);
	assert(result == 0 && again.words.count == order->words.count);
	for (size_t i = 0; i < order->words.count; i++)
		assert(strcmp(again.words.list[i], order->words.list[i]) == 0);
	free(again.words.list);
	xt_kv_release(&packet);
}

static void check_order(const uint8_t *data, size_t size)
{
	struct xt_daemon_request order = { 0 };
	struct xt_kv packet;
	struct xt_error err = { 0 };
	int ends[2] = { -1, -1 };

	int result = socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends)
			     ?: xt_write_all(ends[0], data, size);
	assert(result == 0);
	xt_close(&ends[0]);

	if (xt_daemon_proto_receive(ends[1], &packet, &err) ||
	    xt_daemon_proto_parse_start(&packet, &order, &err))
		check_error(&err);
	else
		check_words(&order);
	free(order.words.list);
	xt_kv_release(&packet);
	xt_close(&ends[1]);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	check_entry(data, size);
	check_log(data, size);
	check_order(data, size);
	return 0;
}
