/* The fake agent has no kernel in which to halt a thread: it hangs up on each that asks. */
#include <poll.h>
#include <unistd.h>

#include "guest-agent/agent/serve.h"
#include "guest-agent/agent/supervisor.h"

void xt_debug_server_run(const struct xt_config *config, int handoff)
{
	(void)config;
	poll(&(struct pollfd){ handoff, POLLIN }, 1, -1);
	close(xt_relay_receive_socket(handoff));
}
