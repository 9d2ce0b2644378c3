/* Any bytes as a packet of the control protocol, over a socket pair. */
#include "dom0/ringd/control.h"

#include <sys/socket.h>

#include "formats/base/io.h"
#include "tests/fuzz/support/checks.h"

static void check_message(const struct xt_control_msg *message, size_t size)
{
	const struct xt_error *error = &message->error;

	/* Only a refusal is understood from any version. */
	if (message->type != XT_CONTROL_MSG_FAILED)
		assert(message->version == XT_CONTROL_VERSION && size >= sizeof(*message));
	if (message->type == XT_CONTROL_MSG_FAILED || message->type == XT_CONTROL_MSG_NOTE) {
		assert(memchr(error->tag, '\0', sizeof(error->tag)));
		assert(memchr(error->text, '\0', sizeof(error->text)));
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct xt_control_msg message;
	int fds[XT_CONTROL_MAX_FDS];
	int ends[2] = { -1, -1 };

	int result = socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends)
			     ?: xt_write_all(ends[0], data, size);
	assert(result == 0);
	xt_close(&ends[0]);

	result = xt_control_receive(ends[1], &message, fds);
	if (result == 0)
		check_message(&message, size);
	else
		assert(result == (size ? -EPROTO : -EPIPE));
	for (size_t i = 0; i < XT_COUNT(fds); i++)
		assert(fds[i] == -1);

	/* Nothing of a long packet is left to be taken for the next. */
	result = xt_control_receive(ends[1], &message, NULL);
	assert(result == -EPIPE);
	xt_close(&ends[1]);
	return 0;
}
