#include "formats/base/options.h"

#include <assert.h>
#include <getopt.h>

#include "formats/base/units.h"

enum {
	/* What getopt_long() returns for an operand, for --help, and for rows with no letter. */
	KEY_OPERAND = 1,
	KEY_HELP = 2,
	KEY_FIRST_ROW = 256,
	MAX_NAME_BYTES = 32,
};

struct getopt_tables {
	char letters[2 * XT_MAX_OPTIONS + 8];
	struct option names[3 * XT_MAX_OPTIONS + 1];
	char prefixes[2 * XT_MAX_OPTIONS][MAX_NAME_BYTES];
	size_t name_count;
	size_t prefix_count;
};

int xt_texts_add(struct xt_texts *texts, const char *text, struct xt_error *err)
{
	if (!XT_APPEND(texts->list, texts->count, text))
		return XT_FAIL_MEMORY(err);
	return 0;
}

struct xt_option *xt_options_add(struct xt_option *options, const struct xt_option *more)
{
	size_t first = 0;

	while (options[first].name)
		first++;
	for (size_t i = 0; more[i].name; i++) {
		assert(first + i + 1 < XT_MAX_OPTIONS);
		options[first + i] = more[i];
	}
	return options + first;
}

struct xt_option *xt_options_find(struct xt_option *options, const char *name)
{
	while (options->name && strcmp(options->name, name) != 0)
		options++;
	assert(options->name);
	return options;
}

static int check_bounds(const struct xt_option *option, uint64_t amount, struct xt_error *err)
{
	if (amount >= option->min && (!option->max || amount <= option->max))
		return 0;
	if (option->refusal)
		return XT_FAIL(err, EINVAL, option->refusal_tag ?: "usage", "%s", option->refusal);
	if (option->text && amount)
		return XT_FAIL(err, EINVAL, "limit", "it is longer than the limit of %ju bytes",
			       (uintmax_t)option->max);
	if (option->text)
		return XT_FAIL(err, EINVAL, "usage", "it is empty");
	if (!amount && option->min == 1)
		return XT_FAIL(err, EINVAL, "bad-number", "it must be more than 0");

	struct xt_label (*format)(uint64_t) = option->bytes ? xt_format_size
					      : option->ns  ? xt_format_duration
							    : xt_format_count;
	const char *hint = option->bytes ? ", with a unit such as 64M" : "";
	if (option->max)
		return XT_FAIL(err, EINVAL, "bad-number", "give from %s to %s%s",
			       format(option->min).text, format(option->max).text, hint);
	return XT_FAIL(err, EINVAL, "bad-number", "%s is too small; give at least %s%s",
		       format(amount).text, format(option->min).text, hint);
}

static int store_choice(const struct xt_option *option, const char *text, struct xt_error *err)
{
	const char *const *choices = option->choices;
	struct xt_buffer names = { 0 };

	for (unsigned int i = 0; choices[i]; i++) {
		if (strcmp(choices[i], text) == 0) {
			*option->choice = i + 1;
			return 0;
		}
	}
	for (size_t i = 0; choices[i]; i++)
		xt_buffer_printf(&names, "%s%s",
				 !i		  ? ""
				 : choices[i + 1] ? ", "
						  : " or ",
				 choices[i]);
	xt_error_set(err, "usage", "\"%s\" is not a %s; give %s", text, option->name,
		     xt_buffer_borrow_text(&names));
	xt_buffer_release(&names);
	return -EINVAL;
}

static int store(const struct xt_option *option, const char *text, struct xt_error *err)
{
	if (option->count)
		return xt_parse_count(text, option->count, err)
			       ?: check_bounds(option, *option->count, err);
	if (option->bytes)
		return xt_parse_size(text, option->unit ?: 1, option->bytes, err)
			       ?: check_bounds(option, *option->bytes, err);
	if (option->ns)
		return xt_parse_duration(text, option->unit ?: XT_NS_PER_S, option->ns, err)
			       ?: check_bounds(option, *option->ns, err);
	if (option->choice)
		return store_choice(option, text, err);
	if (option->texts)
		return xt_texts_add(option->texts, text, err);
	if (option->file && *option->file)
		return XT_FAIL(err, EINVAL, "usage", "give one file, not both \"%s\" and \"%s\"",
			       *option->file, text);
	if (option->file && !*text)
		return XT_FAIL(err, EINVAL, "usage", "the file's name is empty");
	if (option->file || option->text)
		*(option->file ?: option->text) = text;
	if (option->flag || option->cleared)
		*(option->flag ?: option->cleared) = option->flag;
	return option->text ? check_bounds(option, strlen(text), err) : 0;
}

/* @value is NULL for an option that takes none. */
static enum xt_options_outcome apply(const struct xt_option *option, const char *value,
				     struct xt_options_fault *fault)
{
	const char *text = value ?: option->name;

	if (option->given)
		*option->given = true;
	if (option->given_name)
		*option->given_name = option->name;
	if (option->forwarded)
		xt_words_add(option->forwarded, "--%s%s%s", option->name, value ? "=" : "",
			     value ?: "");

	int result = option->forwarded && option->forwarded->oom ? XT_FAIL_MEMORY(&fault->err)
								 : store(option, text, &fault->err);
	if (result == 0 && option->parse)
		result = option->parse(option->context, text, &fault->err);
	return result ? XT_OPTIONS_BAD_VALUE : XT_OPTIONS_PARSED;
}

static int key_of(const struct xt_option *options, const struct xt_option *option)
{
	return !*option->name ? KEY_OPERAND : option->key ?: KEY_FIRST_ROW + (int)(option - options);
}

static const struct xt_option *find_by_key(const struct xt_option *options, int key)
{
	for (const struct xt_option *option = options; option->name; option++) {
		if (key_of(options, option) == key)
			return option;
	}
	return NULL;
}

static void add_name(struct getopt_tables *tables, const char *name, bool takes_value, int key)
{
	assert(tables->name_count + 1 < XT_COUNT(tables->names));
	tables->names[tables->name_count++] =
		(struct option){ name, takes_value ? required_argument : no_argument, NULL, key };
}

/* Whether the first @len letters of @option's name fit added options too, and no stock one. */
static bool was_unique(const struct xt_option *options, const struct xt_option *option, size_t len)
{
	bool is_shared = false;

	for (const struct xt_option *other = options; other->name; other++) {
		if (other == option || strncmp(other->name, option->name, len) != 0)
			continue;
		/* An option whose name begins this one's has the better claim. */
		if (other->is_stock || strncmp(other->name, option->name, strlen(other->name)) == 0)
			return false;
		is_shared = true;
	}
	return is_shared;
}

static void fill_tables(struct getopt_tables *tables, const struct xt_option *options)
{
	/* The dash brings operands in their turn, and the colon tells us of a missing value. */
	char *letters = stpcpy(tables->letters, "-:h");

	add_name(tables, "help", false, KEY_HELP);
	for (const struct xt_option *option = options; option->name; option++) {
		assert(option - options < XT_MAX_OPTIONS && strlen(option->name) < MAX_NAME_BYTES);
		if (option->key) {
			*letters++ = (char)option->key;
			letters = stpcpy(letters, option->value ? ":" : "");
		}
		if (*option->name)
			add_name(tables, option->name, option->value, key_of(options, option));
		for (size_t len = 1; option->is_stock && len < strlen(option->name); len++) {
			if (!was_unique(options, option, len))
				continue;
			assert(tables->prefix_count < XT_COUNT(tables->prefixes));
			add_name(
				tables,
				memcpy(tables->prefixes[tables->prefix_count++], option->name, len),
				option->value, key_of(options, option));
		}
	}
}

static void explain_unknown_name(const struct xt_option *options, const char *word,
				 struct xt_error *err)
{
	struct xt_buffer fitting = { 0 };
	int len = (int)strcspn(word, "=");

	for (const struct xt_option *option = options; option->name; option++) {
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

/* getopt_long() has returned @key, which is ':' or '?'. */
static enum xt_options_outcome explain_refusal(const struct xt_option *options, int key,
					       struct xt_options_fault *fault)
{
	fault->option = optopt == KEY_OPERAND ? NULL : find_by_key(options, optopt);
	if (fault->option && key == ':')
		xt_error_set(&fault->err, "usage", "its %s is missing", fault->option->value);
	else if (fault->option)
		xt_error_set(&fault->err, "usage", "it takes no value");
	else if (optopt == KEY_HELP)
		xt_error_set(&fault->err, "usage", "--help takes no value");
	else if (optopt)
		xt_error_set(&fault->err, "usage", "there is no option -%c", optopt);
	else
		explain_unknown_name(options, fault->word, &fault->err);
	return key == ':' ? XT_OPTIONS_NO_VALUE : XT_OPTIONS_UNKNOWN;
}

static enum xt_options_outcome take_operand(const struct xt_option *operands, const char *word,
					    struct xt_options_fault *fault)
{
	fault->word = word;
	fault->option = NULL;
	if (operands)
		return apply(operands, word, fault);
	xt_error_set(&fault->err, "usage", "\"%.80s\" is not an option", word);
	return XT_OPTIONS_UNKNOWN;
}

enum xt_options_outcome xt_options_parse(const struct xt_option *options, int argc, char **argv,
					 struct xt_options_fault *fault)
{
	const struct xt_option *operands = find_by_key(options, KEY_OPERAND);
	enum xt_options_outcome outcome = XT_OPTIONS_PARSED;
	struct getopt_tables tables = { 0 };

	fill_tables(&tables, options);
	if (operands && operands->rest)
		*tables.letters = '+';
	for (optind = 0; !outcome;) {
		fault->word = argv[optind ?: 1];

		int key = getopt_long(argc, argv, tables.letters, tables.names, NULL);
		if (key == -1)
			break;
		if (key == KEY_HELP)
			return XT_OPTIONS_HELP;
		if (key == 'h' || (key == '?' && optopt == '?'))
			return XT_OPTIONS_SHORT_HELP;
		if (key == '?' || key == ':')
			return explain_refusal(options, key, fault);
		fault->option = find_by_key(options, key);
		outcome = key == KEY_OPERAND ? take_operand(operands, optarg, fault)
					     : apply(fault->option, optarg, fault);
	}
	if (operands && operands->rest) {
		*operands->rest = argv + optind;
		return outcome;
	}
	/* What follows "--". */
	for (int i = optind; !outcome && i < argc; i++)
		outcome = take_operand(operands, argv[i], fault);
	return outcome;
}

void xt_options_format_help(const struct xt_option *options, int column, struct xt_buffer *out)
{
	for (const struct xt_option *option = options; option->name; option++) {
		size_t start = out->len;

		if (!*option->name)
			continue;
		xt_buffer_printf(out, option->key ? "  -%c, " : "      ", option->key);
		xt_buffer_printf(out, "--%s%s%s", option->name, option->value ? " " : "",
				 option->value ?: "");
		for (const char *line = option->help; *line; start = out->len) {
			int used = (int)(out->len - start);
			int len = (int)strcspn(line, "\n");

			xt_buffer_printf(out, "%*s%.*s\n", used < column ? column - used : 1, "",
					 len, line);
			line += len + (line[len] == '\n');
		}
	}
}
