/* The commands. Each takes its arguments from argv[1] on, and returns an exit status. */
#pragma once

#include "dom0/cli/console.h"

int xt_command_record(int argc, char **argv, struct xt_console *console);
int xt_command_nodes(int argc, char **argv, struct xt_console *console);
int xt_command_probes(int argc, char **argv, struct xt_console *console);
int xt_command_grant(int argc, char **argv, struct xt_console *console);
int xt_command_pull(int argc, char **argv, struct xt_console *console);
int xt_command_helper(int argc, char **argv, struct xt_console *console);
int xt_command_snapshot(int argc, char **argv, struct xt_console *console);
int xt_command_recover(int argc, char **argv, struct xt_console *console);
int xt_command_top(int argc, char **argv, struct xt_console *console);
int xt_command_home(int argc, char **argv, struct xt_console *console);
int xt_command_start(int argc, char **argv, struct xt_console *console);
int xt_command_sessions(int argc, char **argv, struct xt_console *console);
int xt_command_stop(int argc, char **argv, struct xt_console *console);
int xt_command_break(int argc, char **argv, struct xt_console *console);
int xt_command_attach(int argc, char **argv, struct xt_console *console);
int xt_command_info(int argc, char **argv, struct xt_console *console);
int xt_command_dump(int argc, char **argv, struct xt_console *console);
int xt_command_format(int argc, char **argv, struct xt_console *console);
int xt_command_explain(int argc, char **argv, struct xt_console *console);
int xt_command_why(int argc, char **argv, struct xt_console *console);
int xt_command_view(int argc, char **argv, struct xt_console *console);
int xt_command_flows(int argc, char **argv, struct xt_console *console);
int xt_command_sender(int argc, char **argv, struct xt_console *console);
int xt_command_receiver(int argc, char **argv, struct xt_console *console);
int xt_command_export(int argc, char **argv, struct xt_console *console);
int xt_command_report(int argc, char **argv, struct xt_console *console);
