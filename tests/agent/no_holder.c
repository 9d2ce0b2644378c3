/* The fake agent has no kernel in which to halt a thread: it hangs up on each that asks. */
#include <poll.h>
#include <unistd.h>

#include "guest-agent/agent/serve.h"
#include "guest-agent/agent/supervisor.h"

void xt_holder_run(const struct xt_config *config, int notify_socket)
{
	(void)config;
	poll(&(struct pollfd){ notify_socket, POLLIN }, 1, -1);
	close(xt_relay_receive_socket(notify_socket));
}
