/* The system's ssh, with the user's own keys and configuration. */
#pragma once

#include <sys/types.h>

#include "dom0/session/pool/line_reader.h"
#include "dom0/session/pool/ssh_channel.h"

/* Run the remote helper on @host, which the pool manifest has checked. Returns ssh's id, or -1 with
 * errno set. */
pid_t xt_ssh_dial(const char *host, struct xt_ssh_channel *channel,
		  struct xt_line_reader *complaints);
void xt_ssh_hang_up(pid_t *ssh, struct xt_ssh_channel *channel, struct xt_line_reader *complaints);
