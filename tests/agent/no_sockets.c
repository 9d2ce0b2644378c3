/* The synthetic agent records no sockets, so it never has a source of them to be called with. */
#include <stdlib.h>

#include "guest-agent/agent/socket_source.h"

int xt_sockets_check_node(struct xt_error *err)
{
	return XT_FAIL(err, ENOTSUP, "probe-unsupported", "the synthetic agent has no sockets");
}

int xt_sockets_create(const struct xt_kernel_source_setup *setup, const struct xt_probe *probe,
		      struct xt_sockets **out, struct xt_error *err)
{
	(void)setup;
	(void)probe;
	(void)out;
	return xt_sockets_check_node(err);
}

void xt_sockets_destroy(struct xt_sockets *sockets)
{
	if (sockets)
		abort();
}

int xt_sockets_start(struct xt_sockets *sockets, struct xt_error *err)
{
	(void)sockets;
	(void)err;
	abort();
}

void xt_sockets_stop(struct xt_sockets *sockets)
{
	(void)sockets;
	abort();
}

int xt_sockets_fd(const struct xt_sockets *sockets)
{
	(void)sockets;
	abort();
}

uint64_t xt_sockets_due_ns(const struct xt_sockets *sockets)
{
	(void)sockets;
	abort();
}

void xt_sockets_begin_round(struct xt_sockets *sockets)
{
	(void)sockets;
	abort();
}

void xt_sockets_advance(struct xt_sockets *sockets, uint64_t time)
{
	(void)sockets;
	(void)time;
	abort();
}
