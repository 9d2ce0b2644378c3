#include "dom0/cli/arguments.h"

#include <assert.h>
#include <getopt.h>
#include <stdio.h>
#include <string.h>

#include "formats/base/buffer.h"

enum {
	KEY_HELP = 2,
	MAX_OPTIONS = 64,
	MAX_NAME_BYTES = 32,
	HELP_COLUMN = 32,
};

/* What getopt_long() wants. */
struct tables {
	char letters[2 * MAX_OPTIONS + 8];
	struct option names[3 * MAX_OPTIONS];
	char prefixes[2 * MAX_OPTIONS][MAX_NAME_BYTES];
	size_t name_count;
	size_t prefix_count;
};

static void add_name(struct tables *tables, const char *name, const struct xt_option *option)
{
	tables->names[tables->name_count++] =
		(struct option){ name, option->value ? required_argument : no_argument, NULL,
				 option->key };
}

/* Whether the first @len letters of @option's name fit added options too, and no stock one. */
static bool was_unique(const struct xt_syntax *syntax, const struct xt_option *option, size_t len)
{
	bool is_shared = false;

	for (const struct xt_option *other = syntax->options; other->name; other++) {
		if (other == option || strncmp(other->name, option->name, len) != 0)
			continue;
		/* An option whose name begins this one's has the better claim. */
		if (other->is_stock || strncmp(other->name, option->name, strlen(other->name)) == 0)
			return false;
		is_shared = true;
	}
	return is_shared;
}

static void fill_tables(struct tables *tables, const struct xt_syntax *syntax)
{
	/* The dash brings operands in their turn, and the colon tells us of a missing value. */
	char *letters = stpcpy(tables->letters, "-:h");

	add_name(tables, "help", &(struct xt_option){ .key = KEY_HELP });
	for (const struct xt_option *option = syntax->options; option->name; option++) {
		if (option->key < XT_KEY_LONG_ONLY)
			letters +=
				snprintf(letters, 3, "%c%s", option->key, option->value ? ":" : "");
		add_name(tables, option->name, option);
		for (size_t len = 1; option->is_stock && len < strlen(option->name); len++) {
			if (!was_unique(syntax, option, len))
				continue;
			char *prefix = tables->prefixes[tables->prefix_count++];
			add_name(tables, memcpy(prefix, option->name, len), option);
		}
	}
}

static void print_option(const struct xt_option *option)
{
	int used =
		option->key < XT_KEY_LONG_ONLY ? printf("  -%c, ", option->key) : printf("      ");

	used += printf("--%s", option->name);
	if (option->value)
		used += printf(" %s", option->value);
	for (const char *line = option->help; *line; used = 0) {
		int len = (int)strcspn(line, "\n");

		printf("%*s%.*s\n", used < HELP_COLUMN ? HELP_COLUMN - used : 1, "", len, line);
		line += len + (line[len] == '\n');
	}
}

static void print_examples(const char *examples)
{
	puts("\nExamples:");
	while (*examples) {
		int len = (int)strcspn(examples, "\n");

		printf("  %.*s\n", len, examples);
		examples += len + (examples[len] == '\n');
	}
}

static void print_help(const struct xt_syntax *syntax)
{
	printf("Usage: %s [OPTION]...%s%s\n\n%s\n\n", syntax->command, *syntax->operands ? " " : "",
	       syntax->operands, syntax->about);
	for (const struct xt_option *option = syntax->options; option->name; option++)
		print_option(option);
	print_option(&(struct xt_option){ .key = 'h', .name = "help", .help = "show this help" });
	print_examples(syntax->examples);
	printf("\nSee %s.\n", syntax->manual);
}

static const struct xt_option *find_option(const struct xt_syntax *syntax, int key)
{
	for (const struct xt_option *option = syntax->options; option->name; option++) {
		if (option->key == key)
			return option;
	}
	return NULL;
}

static void name_place(const struct xt_option *option, struct xt_error *err)
{
	if (option && option->key < XT_KEY_LONG_ONLY)
		xt_error_prefix(err, "-%c (--%s)", option->key, option->name);
	else if (option)
		xt_error_prefix(err, "--%s", option->name);
}

static void explain_unknown_name(const struct xt_syntax *syntax, const char *word,
				 struct xt_error *err)
{
	struct xt_buffer fitting = { 0 };
	int len = (int)strcspn(word, "=");

	for (const struct xt_option *option = syntax->options; option->name; option++) {
		if (len > 2 && strncmp(option->name, word + 2, len - 2) == 0)
			xt_buffer_printf(&fitting, "%s--%s", fitting.len ? " or " : "",
					 option->name);
	}
	if (fitting.len)
		xt_error_set(err, "usage", "%.*s could be %s", len, word,
			     xt_buffer_borrow_text(&fitting));
	else
		xt_error_set(err, "usage", "there is no option %.*s", len, word);
	xt_buffer_release(&fitting);
}

/* getopt_long() has answered @answer, which is ':' or '?', at or just after @word. */
static void explain_refusal(const struct xt_syntax *syntax, int answer, const char *word,
			    struct xt_error *err)
{
	const struct xt_option *option = find_option(syntax, optopt);

	if (option && answer == ':')
		xt_error_set(err, "usage", "its %s is missing", option->value);
	else if (option)
		xt_error_set(err, "usage", "it takes no value");
	else if (optopt == KEY_HELP)
		xt_error_set(err, "usage", "--help takes no value");
	else if (optopt)
		xt_error_set(err, "usage", "there is no option -%c", optopt);
	else
		explain_unknown_name(syntax, word, err);
	name_place(option, err);
}

static int apply(const struct xt_syntax *syntax, void *context, int key, const char *value,
		 struct xt_error *err)
{
	int result = syntax->apply(context, key, value, err);

	if (result)
		name_place(find_option(syntax, key), err);
	return result;
}

static enum xt_parse_outcome parse(const struct xt_syntax *syntax, int argc, char **argv,
				   void *context, struct xt_console *console)
{
	struct tables tables = { 0 };
	struct xt_error err;
	int result = 0;
	int key;

	fill_tables(&tables, syntax);
	optind = 0;
	while (result == 0 &&
	       (key = getopt_long(argc, argv, tables.letters, tables.names, NULL)) != -1) {
		if (key == KEY_HELP || key == 'h' || (key == '?' && optopt == '?')) {
			print_help(syntax);
			return key == KEY_HELP ? XT_HELPED : XT_HELPED_SHORT;
		}
		if (key == '?' || key == ':') {
			explain_refusal(syntax, key, argv[optind - 1], &err);
			result = -EINVAL;
		} else {
			result = apply(syntax, context, key, optarg, &err);
		}
	}
	/* What follows "--". */
	for (int i = optind; result == 0 && i < argc; i++)
		result = apply(syntax, context, XT_KEY_OPERAND, argv[i], &err);

	if (result)
		xt_arguments_refuse(syntax, &err, console);
	return result ? XT_REFUSED : XT_PARSED;
}

enum xt_parse_outcome xt_arguments_parse(const struct xt_syntax *syntax, int argc, char **argv,
					 void *context, struct xt_console *console)
{
	const struct xt_option *lists[] = { syntax->options, syntax->shared_options };
	struct xt_option all[MAX_OPTIONS + 1] = { 0 };
	struct xt_syntax joined = *syntax;
	size_t count = 0;

	for (size_t i = 0; i < XT_COUNT(lists); i++) {
		for (const struct xt_option *option = lists[i]; option && option->name; option++) {
			assert(count < MAX_OPTIONS);
			all[count++] = *option;
		}
	}
	joined.options = all;
	return parse(&joined, argc, argv, context, console);
}

int xt_arguments_refuse(const struct xt_syntax *syntax, const struct xt_error *err,
			struct xt_console *console)
{
	struct xt_notes notes = xt_console_notes(console);

	xt_note(&notes, err->tag, "%s; see `%s --help`", err->text, syntax->command);
	return XT_EXIT_USAGE;
}

int xt_arguments_take_file(const char **operand, const char *value, struct xt_error *err)
{
	if (*operand)
		return XT_FAIL(err, EINVAL, "usage", "give one file, not both \"%s\" and \"%s\"",
			       *operand, value);
	if (!*value)
		return XT_FAIL(err, EINVAL, "usage", "the file's name is empty");
	*operand = value;
	return 0;
}
