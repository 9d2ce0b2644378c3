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

	/* These three are for xt_arguments_parse(). */
	const struct xt_option *options;
	const struct xt_option *shared_options;
	int (*apply)(void *context, int key, const char *value, struct xt_error *err);
};

/* Returns XT_PROCEED; or prints the help or what is wrong, and returns an exit status. */
int xt_arguments_read(const struct xt_syntax *syntax, const struct xt_option *options, int argc,
		      char **argv, struct xt_console *console);

/* Show what is wrong with a command line, and where to find help. Returns an exit status. */
int xt_arguments_refuse(const struct xt_syntax *syntax, const struct xt_error *err,
			struct xt_console *console);

/* The same if @err has the tag "usage", and xt_console_fail() if not. */
int xt_arguments_fail(const struct xt_syntax *syntax, const struct xt_error *err,
		      struct xt_console *console);

/* What follows serves the commands that still have keys and an apply(). */

enum {
	XT_KEY_OPERAND = 1,
	XT_KEY_LONG_ONLY = 256,
};

enum xt_parse_outcome {
	XT_PARSED,
	XT_HELPED,
	XT_HELPED_SHORT,
	XT_REFUSED,
};

enum xt_parse_outcome xt_arguments_parse(const struct xt_syntax *syntax, int argc, char **argv,
					 void *context, struct xt_console *console);
int xt_arguments_take_file(const char **operand, const char *value, struct xt_error *err);

static inline int xt_arguments_status(enum xt_parse_outcome outcome)
{
	return outcome == XT_REFUSED ? XT_EXIT_USAGE : XT_EXIT_DONE;
}
