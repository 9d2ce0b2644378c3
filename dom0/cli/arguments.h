/* A command's help, and what it shows when its command line is wrong. */
#pragma once

#include "dom0/cli/console.h"
#include "formats/base/options.h"

enum {
	/* In place of an exit status: the command line is good, and the command is to run. */
	XT_PROCEED = -1,
};

struct xt_syntax {
	const char *command; /* "xentrail info" */
	const char *operands;
	const char *about;
	/* A command on each line. Tests run them: see tests/cli/test_manual.py. */
	const char *examples;
	const char *manual; /* its man pages, as in "xentrail(1)" */
	/* As in the stock xentrace, a refusal and -h both exit with XT_EXIT_FAILED. */
	bool is_stock;
};

/* Returns XT_PROCEED; or prints the help or what is wrong, and returns an exit status. */
int xt_arguments_read(const struct xt_syntax *syntax, const struct xt_option *options, int argc,
		      char **argv, struct xt_console *console);

/* Show what is wrong with a command line, and where to find help. Returns an exit status. */
int xt_arguments_refuse(const struct xt_syntax *syntax, const struct xt_error *err,
			struct xt_console *console);

/* The same, for a fault that has no xt_error yet. */
XT_PRINTF(3, 4)
int xt_usage(const struct xt_syntax *syntax, struct xt_console *console, const char *format, ...);

/* As xt_arguments_refuse() if @err has the tag "usage", and xt_console_fail() if not. */
int xt_arguments_fail(const struct xt_syntax *syntax, const struct xt_error *err,
		      struct xt_console *console);
