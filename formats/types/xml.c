#include "formats/types/xml.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "formats/base/nearest.h"
#include "formats/base/span.h"
#include "formats/types/types.h"

#define BLANKS " \t\r\n"
/* The rest of this message is of no use to our users, and its code differs between releases. */
#define LIBXML_TOO_DEEP "Excessive depth"

struct parsing {
	struct xt_xml *xml;
	bool has_failed;
};

static void fail_parsing(xmlParserCtxt *parser, long line, const char *cause)
{
	struct parsing *parsing = parser->_private;
	struct xt_xml *xml = parsing->xml;

	/* The first fault is the real one. */
	if (!parsing->has_failed)
		xt_error_set(xml->err, "bad-description", "%s:%ld: %.*s", xml->name,
			     line + xml->skipped_lines, (int)strcspn(cause, "\n"), cause);
	parsing->has_failed = true;
}

static void on_error(void *context, xmlError *error)
{
	char too_deep[64];

	if (error->level < XML_ERR_ERROR)
		return;
	snprintf(too_deep, sizeof(too_deep), "types nest deeper than the limit of %d",
		 XT_MAX_NESTING);
	if (error->code == XML_ERR_DOCUMENT_EMPTY)
		fail_parsing(context, error->line,
			     "this is not XML; a description begins with <events version=\"1\">");
	else if (error->code == XML_ERR_NO_MEMORY)
		fail_parsing(context, error->line, "out of memory");
	else if (error->message && strstr(error->message, LIBXML_TOO_DEEP))
		fail_parsing(context, error->line, too_deep);
	else
		fail_parsing(context, error->line, error->message ? error->message : "bad XML");
}

static void refuse_doctype(void *context, XT_UNUSED const xmlChar *name,
			   XT_UNUSED const xmlChar *public_id, XT_UNUSED const xmlChar *system_id)
{
	xmlParserCtxt *parser = context;
	const struct parsing *parsing = parser->_private;

	fail_parsing(parser, parser->input->line,
		     "a description cannot have a DOCTYPE, nor entities; remove it");
	parsing->xml->library.xmlStopParser(parser);
}

/* Faults of encoding come here too, and would go to stderr. The parser then reports its own. */
static void ignore_error(XT_UNUSED void *context, XT_UNUSED xmlError *error)
{
}

/* XML allows nothing before its declaration, but editors and scripts put blank lines there. */
static void skip_leading_blanks(struct xt_xml *xml, struct xt_span *text)
{
	xt_span_skip_prefix(text, XT_BYTE_ORDER_MARK);
	for (; text->len && isspace(*text->data); xt_span_skip(text, 1))
		xml->skipped_lines += *text->data == '\n';
}

int xt_xml_parse(struct xt_xml *xml, struct xt_span text)
{
	struct parsing parsing = { .xml = xml };
	int options = XML_PARSE_NONET | XML_PARSE_BIG_LINES | XML_PARSE_NOCDATA;

	skip_leading_blanks(xml, &text);
	if (!text.len)
		return XT_FAIL(xml->err, EINVAL, "bad-description",
			       "%s is empty; a description begins with <events version=\"1\">",
			       xml->name);
	/* An editor that saves as UTF-16 leaves the declaration saying UTF-8. */
	if (text.data[0] >= 0xfe)
		options |= XML_PARSE_IGNORE_ENC;

	if (xt_libxml_load(&xml->library, xml->err))
		return -ENOENT;

	xmlParserCtxt *parser = xml->library.xmlNewParserCtxt();
	if (!parser)
		return XT_FAIL_MEMORY(xml->err);
	parser->_private = &parsing;
	parser->sax->serror = (xmlStructuredErrorFunc)on_error;
	parser->sax->internalSubset = refuse_doctype;
	xml->library.xmlSetStructuredErrorFunc(NULL, (xmlStructuredErrorFunc)ignore_error);
	errno = 0;
	xml->document = xml->library.xmlCtxtReadMemory(parser, (const char *)text.data,
						       (int)text.len, NULL, NULL, options);
	xml->root = xml->document ? xml->library.xmlDocGetRootElement(xml->document) : NULL;
	if (!xml->root && errno == ENOMEM)
		fail_parsing(parser, 1, "out of memory");
	else if (!xml->root)
		fail_parsing(parser, 1, "this cannot be read as XML; save it as UTF-8");
	xml->library.xmlFreeParserCtxt(parser);
	return parsing.has_failed ? -EINVAL : 0;
}

void xt_xml_release(struct xt_xml *xml)
{
	if (xml->document)
		xml->library.xmlFreeDoc(xml->document);
	xml->document = NULL;
}

int xt_xml_locate(struct xt_xml *xml, const xmlNode *node)
{
	xt_error_prefix(xml->err, "%s:%ld", xml->name,
			xml->library.xmlGetLineNo(node) + xml->skipped_lines);
	snprintf(xml->err->tag, sizeof(xml->err->tag), "bad-description");
	return -EINVAL;
}

void xt_xml_complain(struct xt_xml *xml, const xmlNode *node, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(xml->err->text, sizeof(xml->err->text), format, arguments);
	va_end(arguments);
	xt_xml_locate(xml, node);
}

static xmlNode *find_element(xmlNode *node)
{
	while (node && node->type != XML_ELEMENT_NODE)
		node = node->next;
	return node;
}

xmlNode *xt_xml_first_child(const xmlNode *node)
{
	return find_element(node->children);
}

xmlNode *xt_xml_next(const xmlNode *node)
{
	return find_element(node->next);
}

size_t xt_xml_count_children(const xmlNode *node)
{
	size_t count = 0;

	for (const xmlNode *child = xt_xml_first_child(node); child; child = xt_xml_next(child))
		count++;
	return count;
}

bool xt_xml_is(const xmlNode *node, const char *element)
{
	return strcasecmp((const char *)node->name, element) == 0;
}

static const xmlAttr *find_attribute(const xmlNode *node, const char *name)
{
	const xmlAttr *attribute = node->properties;

	while (attribute && (attribute->ns || strcasecmp((const char *)attribute->name, name) != 0))
		attribute = attribute->next;
	return attribute;
}

bool xt_xml_has(const xmlNode *node, const char *attribute)
{
	return find_attribute(node, attribute);
}

static bool is_among(const char *name, const char *words, struct xt_hint *hint)
{
	struct xt_nearest nearest = { .typed = name };
	size_t name_len = strlen(name);

	for (const char *word = words; *word; word += strspn(word, " ")) {
		size_t len = strcspn(word, " ");

		if (len == name_len && strncasecmp(word, name, len) == 0)
			return true;
		word += len;
	}
	for (const char *word = words; *word; word += strspn(word, " ")) {
		char copy[XT_MAX_NAME_BYTES + 1];

		word += snprintf(copy, sizeof(copy), "%.*s", (int)strcspn(word, " "), word);
		xt_nearest_offer(&nearest, copy);
	}
	*hint = xt_nearest_hint(&nearest);
	return false;
}

int xt_xml_expect(struct xt_xml *xml, xmlNode *node, const char *attributes, const char *children)
{
	struct xt_hint hint;

	for (const xmlAttr *attribute = node->properties; attribute; attribute = attribute->next) {
		const char *name = (const char *)attribute->name;

		/* Such as the one that tells an editor where the schema is. */
		if (attribute->ns)
			continue;
		if (!is_among(name, attributes, &hint))
			return XT_XML_FAIL(xml, node, "<%s> has no attribute \"%s\" (only: %s)%s",
					   node->name, name, *attributes ? attributes : "none",
					   hint.text);
		if (find_attribute(node, name) != attribute)
			return XT_XML_FAIL(xml, node, "<%s> has \"%s\" twice; remove one",
					   node->name, name);
	}
	for (xmlNode *child = node->children; child; child = child->next) {
		if (child->type == XML_TEXT_NODE && !xml->library.xmlIsBlankNode(child))
			return XT_XML_FAIL(xml, child,
					   "<%s> cannot hold text; put it in a doc attribute",
					   node->name);
		if (child->type == XML_ELEMENT_NODE &&
		    !is_among((const char *)child->name, children, &hint))
			return XT_XML_FAIL(xml, child, "<%s> cannot hold <%s> (only: %s)%s",
					   node->name, child->name,
					   *children ? children : "nothing", hint.text);
	}
	return 0;
}

int xt_xml_require(struct xt_xml *xml, const xmlNode *node, const char *attribute)
{
	if (xt_xml_has(node, attribute))
		return 0;
	return XT_XML_FAIL(xml, node, "<%s> needs the attribute \"%s\"", node->name, attribute);
}

/* A copy in which each run of blanks is one space, and none is at either end. */
static char *copy_value(struct xt_xml *xml, const xmlAttr *attribute)
{
	const xmlNode *value = attribute->children;
	const char *from = value && value->content ? (const char *)value->content : "";
	char *copy = xt_arena_allocate(xml->arena, strlen(from) + 1, 1);
	char *to = copy;

	for (from += strspn(from, BLANKS); copy && *from; from += strspn(from, BLANKS)) {
		size_t len = strcspn(from, BLANKS);

		if (to != copy)
			*to++ = ' ';
		to = mempcpy(to, from, len);
		from += len;
	}
	return copy;
}

int xt_xml_get_text(struct xt_xml *xml, const xmlNode *node, const char *attribute,
		    const char **text)
{
	const xmlAttr *found = find_attribute(node, attribute);
	if (!found)
		return 0;

	*text = copy_value(xml, found);
	return *text ? 0 : XT_FAIL_MEMORY(xml->err);
}

int xt_xml_get_name(struct xt_xml *xml, const xmlNode *node, bool may_have_dots, const char **name)
{
	const char *text = NULL;

	int result = xt_xml_get_text(xml, node, "name", &text);
	if (result || !text)
		return result;

	size_t len = strspn(text, may_have_dots ? XT_WORD_CHARACTERS "." : XT_WORD_CHARACTERS);
	if (!strspn(text, XT_LETTERS "_") || text[len] || text[len - 1] == '.' ||
	    strstr(text, "..") || len > XT_MAX_NAME_BYTES)
		return XT_XML_FAIL(
			xml, node,
			"\"%.80s\" cannot be a name; use up to %d letters, digits and underscores%s, beginning with a letter",
			text, XT_MAX_NAME_BYTES, may_have_dots ? ", with dots between them" : "");
	*name = text;
	return 0;
}

bool xt_xml_parse_integer(const char *text, uint64_t *value, bool *is_negative)
{
	*is_negative = *text == '-';
	text += *is_negative;

	bool is_hex = strncasecmp(text, "0x", 2) == 0;
	const char *digits = text + (is_hex ? 2 : 0);
	if (!*digits || digits[strspn(digits, is_hex ? XT_DIGITS "abcdefABCDEF" : XT_DIGITS)])
		return false;

	errno = 0;
	uint64_t magnitude = strtoull(digits, NULL, is_hex ? 16 : 10);
	*is_negative = *is_negative && magnitude;
	*value = *is_negative ? -magnitude : magnitude;
	return !errno && (!*is_negative || (int64_t)*value < 0);
}

int xt_xml_get_number(struct xt_xml *xml, const xmlNode *node, const char *attribute, uint32_t min,
		      uint32_t max, uint32_t *number)
{
	const char *text = NULL;
	uint64_t value = 0;
	bool is_negative = false;

	int result = xt_xml_get_text(xml, node, attribute, &text);
	if (result || !text)
		return result;
	if (!xt_xml_parse_integer(text, &value, &is_negative) || value < min || value > max)
		return XT_XML_FAIL(xml, node, "%s=\"%.80s\" must be a number from %u to %u",
				   attribute, text, min, max);
	*number = value;
	return 0;
}

int xt_xml_get_choice(struct xt_xml *xml, const xmlNode *node, const char *attribute,
		      const char *const *words, size_t count, unsigned int *choice)
{
	char all[128] = "";
	const char *text = NULL;

	int result = xt_xml_get_text(xml, node, attribute, &text);
	if (result || !text)
		return result;
	for (size_t i = 0; i < count; i++) {
		size_t len = strlen(all);

		if (!*words[i])
			continue;
		if (strcasecmp(words[i], text) == 0) {
			*choice = i;
			return 0;
		}
		snprintf(all + len, sizeof(all) - len, " %s", words[i]);
	}
	return XT_XML_FAIL(xml, node, "%s=\"%.80s\" must be one of:%s", attribute, text, all);
}

int xt_xml_get_words(struct xt_xml *xml, const xmlNode *node, const char *attribute,
		     struct xt_xml_words *words)
{
	const xmlAttr *found = find_attribute(node, attribute);

	*words = (struct xt_xml_words){ 0 };
	if (!found)
		return 0;

	char *text = copy_value(xml, found);
	if (!text)
		return XT_FAIL_MEMORY(xml->err);
	words->list = xt_arena_allocate(xml->arena, strlen(text) / 2 + 1, sizeof(char *));
	if (!words->list)
		return XT_FAIL_MEMORY(xml->err);
	if (!*text)
		return XT_XML_FAIL(xml, node, "%s is empty; give it a value", attribute);
	while (text)
		words->list[words->count++] = strsep(&text, " ");
	return 0;
}
