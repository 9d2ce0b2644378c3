/* xentrail-agent's command lines, and all that it prints. Each command returns the exit status. */
#pragma once

#include "guest-agent/agent/config.h"

enum {
	XT_EXIT_USAGE = 2,
	XT_GO_ON = -1, /* in place of a status */
};

/* main.c */
extern const struct xt_notes xt_agent_notes;
int xt_agent_fail(const struct xt_error *err);
int xt_agent_refuse(const char *argument, const char *fault);
int xt_agent_print_help(void);

/* With no @path, the usual file if there is one. */
int xt_agent_read_config(const char *path, struct xt_config *config, struct xt_error *err);

/* program_commands.c; @argv begins with the command's own name. */
int xt_command_run(int argc, char **argv);
int xt_command_mark(int argc, char **argv);
