/* Command lines: one table for each command gives both its parser and its help. */
#pragma once

#include "dom0/cli/console.h"

enum {
	/* The key of an argument that is not an option. */
	XT_KEY_OPERAND = 1,
	/* Keys below this are also short options. */
	XT_KEY_LONG_ONLY = 256,
};

struct xt_option {
	int key;
	const char *name;
	const char *value; /* its name in the help; NULL if it takes none */
	const char *help;  /* may have several lines */
	/* What was a unique prefix among the stock xentrace's options stays one. */
	bool is_stock;
};

struct xt_syntax {
	const char *command; /* "xentrail info" */
	const char *operands;
	const char *about;
	/* A command on each line. Tests run them: see tests/cli/test_manual.py. */
	const char *examples;
	const char *manual;			/* its man pages, as in "xentrail(1)" */
	const struct xt_option *options;	/* ends with an empty entry */
	const struct xt_option *shared_options; /* more of them, or NULL */
	/* Called for each argument in turn. Returns 0 or -EINVAL. */
	int (*apply)(void *context, int key, const char *value, struct xt_error *err);
};

enum xt_parse_outcome {
	XT_PARSED,
	XT_HELPED,	 /* --help; the help has been printed */
	XT_HELPED_SHORT, /* -h or -? */
	XT_REFUSED,	 /* the reason has been shown */
};

/* Options may stand before or after operands. argv[0] is passed over. */
enum xt_parse_outcome xt_arguments_parse(const struct xt_syntax *syntax, int argc, char **argv,
					 void *context, struct xt_console *console);

/* Show what is wrong with a command line, and where to find help. Returns XT_EXIT_USAGE. */
int xt_arguments_refuse(const struct xt_syntax *syntax, const struct xt_error *err,
			struct xt_console *console);

/* Keep @value in *@operand, for a command that takes one file. */
int xt_arguments_take_file(const char **operand, const char *value, struct xt_error *err);

/* The exit status for an outcome other than XT_PARSED. */
static inline int xt_arguments_status(enum xt_parse_outcome outcome)
{
	return outcome == XT_REFUSED ? XT_EXIT_USAGE : XT_EXIT_DONE;
}
