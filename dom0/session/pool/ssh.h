/* The system's ssh, with the user's own keys and configuration. */
#pragma once

#include <sys/types.h>

#include "dom0/session/pool/ssh_channel.h"
#include "formats/base/line_reader.h"

/* Run the remote helper on @host, a checked name. Returns ssh's id, or -1 with errno set. */
pid_t xt_ssh_dial(const char *host, struct xt_ssh_channel *channel,
		  struct xt_line_reader *ssh_stderr);
void xt_ssh_hang_up(pid_t *ssh, struct xt_ssh_channel *channel, struct xt_line_reader *ssh_stderr);
