#include "formats/xentrace/defs.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "formats/base/text.h"
#include "formats/xentrace/defs_id.h"
#include "formats/xentrace/record.h"

struct parser {
	struct xt_defs *defs;
	const struct xt_notes *notes;
	uint32_t line;
	/* Each kind of note is given once. */
	bool has_noted_id;
	bool has_noted_encoding;
};

/* A blank is whatever Python's \s matches. */
static bool take_blank(struct xt_span *text)
{
	static const char *const blanks[] = {
		" ",	  "\t",	      "\v",	"\f",	  "\x1c",   "\x1d",   "\x1e",
		"\x1f",	  "\xc2\x85", "\u00a0", "\u1680", "\u2000", "\u2001", "\u2002",
		"\u2003", "\u2004",   "\u2005", "\u2006", "\u2007", "\u2008", "\u2009",
		"\u200a", "\u2028",   "\u2029", "\u202f", "\u205f", "\u3000",
	};

	for (size_t i = 0; i < XT_COUNT(blanks); i++) {
		if (xt_span_skip_prefix(text, blanks[i]))
			return true;
	}
	return false;
}

/* A line ends with LF, CRLF or CR. */
static struct xt_span take_line(struct xt_span *text)
{
	struct xt_span line = { text->data, 0 };

	while (line.len < text->len && line.data[line.len] != '\n' && line.data[line.len] != '\r')
		line.len++;
	xt_span_skip(text, line.len);
	xt_span_skip_prefix(text, "\r");
	xt_span_skip_prefix(text, "\n");
	return line;
}

/* Up to the next blanks, which are taken too. */
static struct xt_span take_word(struct xt_span *text)
{
	struct xt_span word = { text->data, 0 };

	for (; text->len && !take_blank(text); word.len++)
		xt_span_skip(text, 1);
	while (take_blank(text))
		continue;
	return word;
}

static bool is_utf8(struct xt_span text)
{
	struct xt_buffer escaped = { 0 };

	xt_text_escape(&escaped, (const char *)text.data, text.len, XT_TEXT_FOR_JSON);

	bool is_unchanged = escaped.failed || escaped.len == text.len;
	xt_buffer_release(&escaped);
	return is_unchanged;
}

static int add_rule(struct parser *parser, int64_t id, struct xt_span template,
		    struct xt_error *err)
{
	struct xt_defs *defs = parser->defs;

	if (id < 0 || id > XT_EVENT_BITS) {
		if (!parser->has_noted_id)
			xt_note(parser->notes, "no-effect",
				"%s:%" PRIu32
				": this rule is never used, since the ids of events are 0 to %#x",
				defs->name, parser->line, XT_EVENT_BITS);
		parser->has_noted_id = true;
		return 0;
	}
	if (!parser->has_noted_encoding && !is_utf8(template)) {
		xt_note(parser->notes, "not-utf8",
			"%s:%" PRIu32
			": this template is not UTF-8, and its bytes are printed as they are; save the file as UTF-8 if they look wrong",
			defs->name, parser->line);
		parser->has_noted_encoding = true;
	}

	struct xt_defs_rule rule = { id, parser->line, template };
	return XT_APPEND(defs->rules, defs->count, rule) ? 0 : XT_FAIL_MEMORY(err);
}

static int parse_line(struct parser *parser, struct xt_span line, struct xt_error *err)
{
	/* Files that were joined have marks on later lines too. */
	while (take_blank(&line) || xt_span_skip_prefix(&line, XT_BYTE_ORDER_MARK))
		continue;
	if (!line.len || line.data[0] == '#')
		return 0;

	struct xt_span rest = line;
	int64_t id = 0;
	int result = xt_defs_id_parse(take_word(&rest), &id, err);

	if (result &&
	    (memchr(line.data, '\0', line.len) || xt_span_skip_prefix(&line, "\xff\xfe") ||
	     xt_span_skip_prefix(&line, "\xfe\xff")))
		return XT_FAIL(
			err, EILSEQ, "not-utf8",
			"this is UTF-16, or not text at all; name a file of rules that is saved as UTF-8");
	if (result)
		return result;
	if (!rest.len)
		return XT_FAIL(
			err, EINVAL, "no-template",
			"the id has no template; write what to print after it, or remove the line");
	return add_rule(parser, id, rest, err);
}

static int compare_ids(const void *a, const void *b)
{
	const struct xt_defs_rule *left = a;
	const struct xt_defs_rule *right = b;

	return XT_COMPARE(left->id, right->id);
}

static void keep_last_of_each_id(struct xt_defs *defs)
{
	struct xt_defs_rule *rules = defs->rules;
	size_t kept = 0;

	if (!defs->count)
		return;
	XT_SORT(rules, defs->count, compare_ids);
	for (size_t i = 0; i < defs->count; i++) {
		if (!kept || rules[kept - 1].id != rules[i].id)
			rules[kept++] = rules[i];
		else if (rules[kept - 1].line < rules[i].line)
			rules[kept - 1] = rules[i];
	}
	defs->count = kept;
}

int xt_defs_parse(struct xt_span text, const char *name, const struct xt_notes *notes,
		  struct xt_defs *defs, struct xt_error *err)
{
	struct parser parser = { .defs = defs, .notes = notes };

	*defs = (struct xt_defs){ .name = name };
	for (parser.line = 1; text.len; parser.line++) {
		int result = parse_line(&parser, take_line(&text), err);

		if (result) {
			xt_error_prefix(err, "%s:%" PRIu32, name, parser.line);
			return result;
		}
	}
	keep_last_of_each_id(defs);
	if (!defs->count)
		xt_note(notes, "no-rules",
			"%s has no rules, so no record is printed; a rule is an id, a blank and a template",
			name);
	return 0;
}

void xt_defs_release(struct xt_defs *defs)
{
	free(defs->rules);
	*defs = (struct xt_defs){ 0 };
}

const struct xt_defs_rule *xt_defs_borrow_rule(const struct xt_defs *defs, uint32_t event)
{
	if (!defs->count)
		return NULL;

	struct xt_defs_rule wanted = { .id = event };
	const struct xt_defs_rule *own =
		bsearch(&wanted, defs->rules, defs->count, sizeof(wanted), compare_ids);

	return own || defs->rules[0].id != XT_DEFS_FALLBACK_ID ? own : &defs->rules[0];
}
