#include "formats/wire/probe.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "formats/base/nearest.h"
#include "formats/base/typed_file.h"

#define SPACES " \t"
#define PATTERN XT_WORD_CHARACTERS ".$@-*?[]!"

#define FAIL(parser, ...) XT_FAIL((parser)->err, EINVAL, "bad-probe", __VA_ARGS__)

enum {
	MAX_ARGUMENT_INDEX = 63,
	MAX_OFFSET = 1 << 24,
	MAX_NESTING = 16,
};

struct parser {
	const char *at;
	struct xt_probe *probe;
	struct xt_error *err;
};

struct file_reader {
	xt_probe_taker *take;
	void *context;
};

const char *const xt_probe_kinds[XT_PROBE_KINDS] = {
	"tracepoint", "syscall", "kprobe", "kretprobe", "uprobe", "uretprobe", "event", "socket",
};
static const char *const short_kinds[XT_PROBE_KINDS] = {
	"t", "sys", "k", "kr", "u", "ur", "event", "socket",
};
static const char *const examples[XT_PROBE_KINDS] = {
	"tracepoint:sched:sched_switch",
	"syscall:openat",
	"kprobe:vfs_read",
	"kretprobe:vfs_read",
	"uprobe:libc:malloc",
	"uretprobe:libc:malloc",
	"event:shop.*",
	"socket:tcp",
};
static const char *const types[] = {
	"u8", "u16", "u32", "u64", "s8",      "s16",	"s32",	   "s64",
	"x8", "x16", "x32", "x64", "address", "string", "ustring",
};

static bool is_word(const char *text, size_t len, const char *word)
{
	return strlen(word) == len && strncasecmp(text, word, len) == 0;
}

enum xt_probe_kind xt_probe_find_kind(const char *word, size_t len)
{
	enum xt_probe_kind kind = 0;

	while (kind < XT_PROBE_KINDS && !is_word(word, len, xt_probe_kinds[kind]) &&
	       !is_word(word, len, short_kinds[kind]))
		kind++;
	return kind;
}

/* Pass over spaces, and then over @sign if it is next. */
static bool accept_sign(struct parser *parser, char sign)
{
	parser->at += strspn(parser->at, SPACES);
	if (*parser->at != sign)
		return false;
	parser->at++;
	return true;
}

static int expected(struct parser *parser, const char *what)
{
	if (!*parser->at)
		return FAIL(parser, "expected %s at the end", what);
	return FAIL(parser, "expected %s at \"%.40s\"", what, parser->at);
}

static int take_text(struct parser *parser, size_t len, char *text, size_t size, const char *what)
{
	if (!len)
		return expected(parser, what);
	if (len >= size)
		return FAIL(parser, "\"%.40s...\" is longer than the limit of %zu bytes",
			    parser->at, size - 1);
	*(char *)mempcpy(text, parser->at, len) = '\0';
	parser->at += len;
	return 0;
}

static int take_word(struct parser *parser, char word[XT_MAX_NAME_BYTES + 1], const char *what)
{
	parser->at += strspn(parser->at, SPACES);
	return take_text(parser, strspn(parser->at, XT_WORD_CHARACTERS), word,
			 XT_MAX_NAME_BYTES + 1, what);
}

static int take_offset(struct parser *parser, uint32_t *offset)
{
	char *end;

	parser->at += strspn(parser->at, SPACES);
	if (!strspn(parser->at, XT_DIGITS))
		return expected(parser, "an offset");

	uint64_t number = strtoull(parser->at, &end, strncasecmp(parser->at, "0x", 2) ? 10 : 16);
	if (number > MAX_OFFSET)
		return FAIL(parser, "an offset is past the limit of %d", MAX_OFFSET);
	*offset = number;
	parser->at = end;
	return 0;
}

static bool begins_with_kind(const char *text)
{
	size_t len = strcspn(text, ":");

	return text[len] && xt_probe_find_kind(text, len) != XT_PROBE_KINDS;
}

/* Either of the first two words may have been meant as the kind. */
static int explain_no_kind(struct parser *parser)
{
	struct xt_hint hint = { "" };
	const char *at = parser->at;

	for (int i = 0; i < 2 && !*hint.text && strchr(at, ':'); i++) {
		char word[32] = "";
		struct xt_nearest nearest = { .typed = word };

		memcpy(word, at, xt_min(strcspn(at, ":"), sizeof(word) - 1));
		for (size_t kind = 0; kind < XT_PROBE_KINDS; kind++)
			xt_nearest_offer(&nearest, xt_probe_kinds[kind]);
		hint = xt_nearest_hint(&nearest);
		at = strchr(at, ':') + 1;
	}
	return FAIL(
		parser,
		"a probe is [NODE:]KIND:TARGET, and the kinds are tracepoint, syscall, kprobe, kretprobe, uprobe, uretprobe, event and socket%s",
		hint.text);
}

/* The length of the node at the front of @text, or -1. A label may have colons of its own. */
static long measure_node(const char *text)
{
	for (const char *colon = strchr(text, ':'); colon; colon = strchr(colon + 1, ':')) {
		if (begins_with_kind(colon + 1))
			return colon - text;
		/* A node may itself be called "k", but is then the first word alone. */
		if (begins_with_kind(text))
			break;
	}
	return -1;
}

static int parse_node_and_kind(struct parser *parser, const char *text)
{
	struct xt_probe *probe = parser->probe;
	long node_len = measure_node(parser->at);

	if (node_len >= 0) {
		if (take_text(parser, node_len, probe->node, sizeof(probe->node), "a node"))
			return -EINVAL;
		parser->at++;
	}
	if (!begins_with_kind(parser->at))
		return explain_no_kind(parser);

	size_t len = strcspn(parser->at, ":");
	probe->kind_at = parser->at - text;
	probe->kind = xt_probe_find_kind(parser->at, len);
	parser->at += len + 1;
	/* Home sends the text without its node, so the agent would take this kind for the node. */
	if (begins_with_kind(parser->at))
		return FAIL(parser, "a probe has one kind, and \"%.40s\" begins with another",
			    parser->at);
	return 0;
}

static bool has_file(const struct xt_probe *probe)
{
	return probe->kind == XT_PROBE_UPROBE || probe->kind == XT_PROBE_URETPROBE;
}

static int parse_scope(struct parser *parser)
{
	struct xt_probe *probe = parser->probe;
	bool is_file = has_file(probe);
	size_t len = is_file ? strcspn(parser->at, ":") : strspn(parser->at, PATTERN);

	if (probe->kind == XT_PROBE_SYSCALL || probe->kind >= XT_PROBE_EVENT)
		return 0;
	if (parser->at[len] != ':' && (is_file || probe->kind == XT_PROBE_TRACEPOINT))
		return FAIL(parser, "the target of a %s has two parts, as in %s",
			    xt_probe_kinds[probe->kind], examples[probe->kind]);
	if (parser->at[len] != ':')
		return 0;
	if (take_text(parser, len, probe->scope, sizeof(probe->scope), "a name"))
		return -EINVAL;
	parser->at++;
	return 0;
}

static int parse_target(struct parser *parser)
{
	struct xt_probe *probe = parser->probe;

	if (parse_scope(parser))
		return -EINVAL;
	/* Go's symbols have brackets, stars and slashes. */
	probe->is_literal = has_file(probe) && accept_sign(parser, '"');

	size_t len = probe->is_literal ? strcspn(parser->at, "\"") : strspn(parser->at, PATTERN);
	if (take_text(parser, len, probe->name, sizeof(probe->name), "the name of what to probe"))
		return -EINVAL;
	if (probe->is_literal && !accept_sign(parser, '"'))
		return expected(parser, "a closing quote");
	if (!accept_sign(parser, '+'))
		return 0;
	if (probe->kind != XT_PROBE_KPROBE && probe->kind != XT_PROBE_UPROBE)
		return FAIL(parser, "only a kprobe or a uprobe can have an offset");
	return take_offset(parser, &probe->offset);
}

static int parse_origin(struct parser *parser, struct xt_probe_argument *argument)
{
	enum xt_probe_kind kind = parser->probe->kind;
	bool is_return = kind == XT_PROBE_KRETPROBE || kind == XT_PROBE_URETPROBE;
	const char *word = argument->field;

	if (take_word(parser, argument->field, "a value such as arg0"))
		return -EINVAL;
	if (strcasecmp(word, "retval") == 0) {
		argument->origin = XT_PROBE_FROM_RETVAL;
		if (!is_return && kind != XT_PROBE_SYSCALL)
			return FAIL(parser, "only a kretprobe, uretprobe or syscall has a retval");
		return 0;
	}
	if (is_return)
		return FAIL(parser, "a return probe has only retval, and no \"%s\"", word);
	if (strncasecmp(word, "arg", 3) != 0 || !word[3] || word[3 + strspn(word + 3, XT_DIGITS)]) {
		argument->origin = XT_PROBE_FROM_FIELD;
		if (kind > XT_PROBE_SYSCALL)
			return FAIL(parser, "\"%s\" is not a value; use arg0, arg1 and so on",
				    word);
		return 0;
	}
	if (strtoull(word + 3, NULL, 10) > MAX_ARGUMENT_INDEX)
		return FAIL(parser, "%s is past the limit of arg%d", word, MAX_ARGUMENT_INDEX);
	argument->index = strtoul(word + 3, NULL, 10);
	return 0;
}

/* Read from where the value so far points, with *@offset added. */
static int add_read(struct parser *parser, struct xt_probe_argument *argument, int32_t *offset)
{
	if (argument->read_count == XT_PROBE_MAX_READS)
		return FAIL(parser, "a value follows more than the limit of %d pointers",
			    XT_PROBE_MAX_READS);
	argument->offsets[argument->read_count++] = *offset;
	*offset = 0;
	return 0;
}

static int parse_sum(struct parser *parser, struct xt_probe_argument *argument, int32_t *offset,
		     int depth);

static int parse_term(struct parser *parser, struct xt_probe_argument *argument, int32_t *offset,
		      int depth)
{
	if (depth > MAX_NESTING)
		return FAIL(parser, "a value is nested deeper than the limit of %d", MAX_NESTING);
	if (accept_sign(parser, '*'))
		return parse_term(parser, argument, offset, depth + 1)
			       ?: add_read(parser, argument, offset);
	if (!accept_sign(parser, '('))
		return parse_origin(parser, argument);
	if (parse_sum(parser, argument, offset, depth + 1))
		return -EINVAL;
	return accept_sign(parser, ')') ? 0 : expected(parser, "\")\"");
}

static int parse_sum(struct parser *parser, struct xt_probe_argument *argument, int32_t *offset,
		     int depth)
{
	uint32_t amount = 0;

	if (parse_term(parser, argument, offset, depth))
		return -EINVAL;

	int sign = accept_sign(parser, '+') ? 1 : -accept_sign(parser, '-');
	if (sign && take_offset(parser, &amount))
		return -EINVAL;
	*offset += sign * (int32_t)amount;
	return 0;
}

static int parse_type(struct parser *parser, struct xt_probe_argument *argument)
{
	char word[XT_MAX_NAME_BYTES + 1];
	struct xt_nearest nearest = { .typed = word };

	if (take_word(parser, word, "a type"))
		return -EINVAL;
	for (size_t i = 0; i < XT_COUNT(types); i++) {
		if (strcasecmp(word, types[i]) == 0) {
			argument->type = types[i];
			return 0;
		}
		xt_nearest_offer(&nearest, types[i]);
	}
	return FAIL(
		parser,
		"\"%s\" is not a type; there are u8 to u64, s8 to s64, x8 to x64, address, string and ustring%s",
		word, xt_nearest_hint(&nearest).text);
}

static int check_name(struct parser *parser, const char *name)
{
	if (!strspn(name, XT_LETTERS))
		return FAIL(parser, "the name \"%s\" does not begin with a letter", name);
	if (!strcasecmp(name, "tid") || !strcasecmp(name, "pid") || !strcasecmp(name, "comm"))
		return FAIL(parser, "every event has a \"%s\" already; choose another name", name);
	for (size_t i = 0; i < parser->probe->argument_count; i++) {
		if (strcasecmp(name, parser->probe->arguments[i].name) == 0)
			return FAIL(parser, "two values are called \"%s\"", name);
	}
	return 0;
}

static int parse_argument(struct parser *parser, struct xt_probe_argument *argument)
{
	int32_t offset = 0;

	if (take_word(parser, argument->name, "NAME=VALUE") || check_name(parser, argument->name))
		return -EINVAL;
	if (!accept_sign(parser, '='))
		return expected(parser, "\"=\", as in size=arg2,");
	if (parse_sum(parser, argument, &offset, 0) ||
	    (accept_sign(parser, ':') && parse_type(parser, argument)))
		return -EINVAL;
	if (argument->type && strstr(argument->type, "string"))
		return add_read(parser, argument, &offset);
	if (offset)
		return FAIL(parser, "an offset is for reading memory, as in %s=*(arg0+8)",
			    argument->name);
	return 0;
}

static int parse_socket_setting(struct parser *parser)
{
	char key[XT_MAX_NAME_BYTES + 1];
	char value[256];

	if (take_word(parser, key, "a setting such as stacks or port=80"))
		return -EINVAL;
	if (!accept_sign(parser, '='))
		return xt_socket_choice_set(&parser->probe->sockets, key, NULL, parser->err);

	bool is_quoted = accept_sign(parser, '"');
	size_t len = strcspn(parser->at, is_quoted ? "\"" : ",)" SPACES);
	if (take_text(parser, len, value, sizeof(value), "a value"))
		return -EINVAL;
	if (is_quoted && !accept_sign(parser, '"'))
		return expected(parser, "a closing quote");
	return xt_socket_choice_set(&parser->probe->sockets, key, value, parser->err);
}

static int check_socket_probe(struct parser *parser)
{
	const struct xt_probe *probe = parser->probe;
	bool is_unix = strcasecmp(probe->name, "unix") == 0;

	if (!is_unix && strcasecmp(probe->name, "tcp") != 0 &&
	    strcasecmp(probe->name, "udp") != 0 && strcmp(probe->name, "*") != 0)
		return FAIL(parser, "the target of a socket probe is tcp, udp, unix or *");
	if (is_unix && probe->sockets.port_count)
		return FAIL(parser, "Unix sockets have no ports; choose them by process or pid");
	return xt_socket_choice_check(&probe->sockets, parser->err);
}

static int parse_next_argument(struct parser *parser)
{
	struct xt_probe *probe = parser->probe;

	if (probe->kind == XT_PROBE_SOCKET)
		return parse_socket_setting(parser);
	if (probe->argument_count == XT_PROBE_MAX_ARGUMENTS)
		return FAIL(parser, "it has more than the limit of %d values",
			    XT_PROBE_MAX_ARGUMENTS);
	if (parse_argument(parser, &probe->arguments[probe->argument_count]))
		return -EINVAL;
	probe->argument_count++;
	return 0;
}

static int parse_arguments(struct parser *parser)
{
	struct xt_probe *probe = parser->probe;

	if (!accept_sign(parser, '(') || accept_sign(parser, ')'))
		return 0;
	if (probe->kind == XT_PROBE_EVENT)
		return FAIL(
			parser,
			"a program's event has the fields that it was built with; leave out the values");
	do {
		if (parse_next_argument(parser))
			return -EINVAL;
	} while (accept_sign(parser, ','));
	return accept_sign(parser, ')') ? 0 : expected(parser, "\",\" or \")\"");
}

/* It ends at the last slash, since its texts may have others. */
static int parse_filter(struct parser *parser)
{
	struct xt_probe *probe = parser->probe;

	if (!accept_sign(parser, '/'))
		return *parser->at ? expected(parser, "(NAME=VALUE), /FILTER/ or nothing") : 0;
	parser->at += strspn(parser->at, SPACES);

	const char *end = strrchr(parser->at, '/');
	if (!end || end[1 + strspn(end + 1, SPACES)])
		return FAIL(parser, "a filter ends with a slash, and nothing follows it");
	return take_text(parser, end - parser->at, probe->filter, sizeof(probe->filter),
			 "a filter");
}

int xt_probe_parse(const char *text, struct xt_probe *probe, struct xt_error *err)
{
	struct parser parser = { text + strspn(text, SPACES), probe, err };

	memset(probe, 0, sizeof(*probe));
	if (strlen(text) > XT_PROBE_MAX_BYTES)
		return FAIL(&parser, "it is longer than the limit of %d bytes", XT_PROBE_MAX_BYTES);
	for (const char *at = text; *at; at++) {
		if (iscntrl((uint8_t)*at) && *at != '\t')
			return FAIL(&parser, "a probe is one line, with no control characters");
	}
	if (parse_node_and_kind(&parser, text) || parse_target(&parser) ||
	    parse_arguments(&parser) || parse_filter(&parser))
		return -EINVAL;
	return probe->kind == XT_PROBE_SOCKET ? check_socket_probe(&parser) : 0;
}

static int take_line(void *context, const char *line, struct xt_error *err)
{
	const struct file_reader *reader = context;
	struct xt_probe probe;

	return xt_probe_parse(line, &probe, err)
		       ?: reader->take(reader->context, line, &probe, err);
}

int xt_probe_option_read(const char *text, xt_probe_taker *take, void *context,
			 struct xt_error *err)
{
	struct xt_probe probe;

	if (xt_probe_parse(text, &probe, err) == 0)
		return take(context, text, &probe, err);
	xt_error_prefix(err, "%.200s", text);
	return -EINVAL;
}

int xt_probe_file_read(const char *path, xt_probe_taker *take, void *context, struct xt_error *err)
{
	return xt_typed_lines_read(path, take_line, &(struct file_reader){ take, context }, err);
}
