/*
 * Command lines
 *
 * A command lists its options in a table on its stack, and each row points to where its value goes:
 *
 *	struct xt_option options[] = {
 *		{ 'n', "count", "N", "stop after so many", .count = &request.count, .min = 1 },
 *		{ 0, "json", NULL, "print JSON", .flag = &request.as_json },
 *		{ 0, XT_OPERANDS, .texts = &request.paths },
 *		{ 0 },
 *	};
 *
 * Nothing here prints. Texts are borrowed from argv.
 */
#pragma once

#include "formats/base/buffer.h"
#include "formats/base/error.h"
#include "formats/base/words.h"

/* The name of the row for arguments that are not options. The first such row takes them all. */
#define XT_OPERANDS ""

enum {
	XT_MAX_OPTIONS = 64, /* rows in a table, with the empty one that ends it */
};

/* A list of borrowed texts. Start it zeroed, and free() its list. */
struct xt_texts {
	const char **list;
	size_t count;
};

int xt_texts_add(struct xt_texts *texts, const char *text, struct xt_error *err);

struct xt_option {
	int key; /* its letter, or 0 */
	const char *name;
	const char *value; /* its name in the help; NULL if it takes none */
	const char *help;  /* may have several lines */
	/* What was a unique prefix among the stock xentrace's options stays one. */
	bool is_stock;

	/* Where the value goes. At most one of these is set. */
	bool *flag;    /* becomes true */
	bool *cleared; /* becomes false */
	const char **text;
	const char **file; /* a text that is neither empty nor given twice */
	struct xt_texts *texts;
	uint64_t *count;
	uint64_t *bytes;
	uint64_t *ns;
	unsigned int *choice; /* the place in @choices, counted from 1 */
	char ***rest;	      /* for operands: the first ends the options, and gets argv's tail */

	const char *const *choices; /* ends with NULL */
	uint64_t unit;		    /* of a bare number; by default a byte, or a second */
	/* Bounds on a number, or on the length of a text. A @max of 0 is none. */
	uint64_t min;
	uint64_t max;
	/* For a value out of bounds, in place of the usual message. Its tag defaults to "usage". */
	const char *refusal;
	const char *refusal_tag;

	/* Any of these may be set as well. They are filled in before the value is looked at. */
	bool *given;
	const char **given_name;
	struct xt_words *forwarded; /* gains --NAME=VALUE, for another process's command line */

	/*
	 * For a value of another type, or a further check; it is called last. An option that takes
	 * no value passes its own name as @text. Returns 0, or a negative errno.
	 */
	int (*parse)(void *context, const char *text, struct xt_error *err);
	void *context;
};

/* Append @more to @options, which has XT_MAX_OPTIONS rows. Returns the first new row. */
struct xt_option *xt_options_add(struct xt_option *options, const struct xt_option *more);

/* The row must be there. */
struct xt_option *xt_options_find(struct xt_option *options, const char *name);

enum xt_options_outcome {
	XT_OPTIONS_PARSED,
	XT_OPTIONS_HELP,       /* --help */
	XT_OPTIONS_SHORT_HELP, /* -h or -? */
	/* The rest are faults. */
	XT_OPTIONS_UNKNOWN, /* also a value for a flag, or an operand that no row takes */
	XT_OPTIONS_NO_VALUE,
	XT_OPTIONS_BAD_VALUE,
};

struct xt_options_fault {
	const char *word;		/* the argument */
	const struct xt_option *option; /* NULL for an operand or an unknown option */
	struct xt_error err;		/* which does not name @option */
};

/*
 * Options may stand before or after operands, and argv[0] is passed over. It uses getopt_long(), so
 * only one thread may call.
 */
enum xt_options_outcome xt_options_parse(const struct xt_option *options, int argc, char **argv,
					 struct xt_options_fault *fault);

/* Append the help of each option, with the explanations at @column. */
void xt_options_format_help(const struct xt_option *options, int column, struct xt_buffer *out);
