#include "formats/base/typed_lines.h"

#include <ctype.h>

#include "formats/base/typed_file.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

static size_t find_comment(const char *line)
{
	char quote = '\0';
	size_t at;

	for (at = 0; line[at]; at++) {
		if (quote && line[at] == '\\' && line[at + 1])
			at++;
		else if (quote && line[at] == quote)
			quote = '\0';
		else if (!quote && (line[at] == '"' || line[at] == '\''))
			quote = line[at];
		else if (!quote && line[at] == '#' && (!at || isspace((uint8_t)line[at - 1])))
			break;
	}
	return at;
}

static char *trim(char *line)
{
	/* Files that were joined have one in the middle too. */
	if (strncmp(line, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)) == 0)
		line += strlen(BYTE_ORDER_MARK);
	while (isspace((uint8_t)*line))
		line++;

	size_t len = find_comment(line);
	while (len && isspace((uint8_t)line[len - 1]))
		len--;
	line[len] = '\0';
	return line;
}

static int split(char *text, const char *name, xt_line_taker *take, void *context,
		 struct xt_error *err)
{
	for (size_t number = 1; *text; number++) {
		char *line = text;
		char *end = line + strcspn(line, "\r\n");

		text = end + (strncmp(end, "\r\n", 2) == 0 ? 2 : *end != '\0');
		*end = '\0';
		line = trim(line);

		int result = *line ? take(context, line, err) : 0;
		if (result) {
			xt_error_prefix(err, "%s:%zu", name, number);
			return result;
		}
	}
	return 0;
}

int xt_typed_lines_split(struct xt_span text, const char *name, xt_line_taker *take, void *context,
			 struct xt_error *err)
{
	struct xt_buffer copy = { 0 };

	if (text.len && memchr(text.data, '\0', text.len))
		return XT_FAIL(err, EINVAL, "not-text",
			       "%s has NUL bytes, as UTF-16 does; save it as UTF-8", name);
	xt_buffer_add(&copy, text.data, text.len);
	xt_buffer_add(&copy, "", 1);

	int result = copy.failed ? XT_FAIL_MEMORY(err)
				 : split((char *)copy.data, name, take, context, err);
	xt_buffer_release(&copy);
	return result;
}

int xt_typed_lines_read(const char *path, xt_line_taker *take, void *context, struct xt_error *err)
{
	struct xt_buffer text = { 0 };
	int result = xt_typed_file_read(path, &text, err);

	if (!result)
		result = xt_typed_lines_split(xt_buffer_borrow(&text), path, take, context, err);
	xt_buffer_release(&text);
	return result;
}
