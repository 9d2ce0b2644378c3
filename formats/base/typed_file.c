#include "formats/base/typed_file.h"

#include <ctype.h>
#include <fcntl.h>
#include <unistd.h>

#include "formats/base/io.h"
#include "formats/base/units.h"

enum {
	PIECE_BYTES = 64 * 1024,
};

static int read_all(int fd, const char *path, struct xt_buffer *contents, struct xt_error *err)
{
	for (;;) {
		uint8_t *space = xt_buffer_reserve(contents, PIECE_BYTES);
		if (!space)
			return XT_FAIL_MEMORY(err);

		ssize_t got = TEMP_FAILURE_RETRY(read(fd, space, PIECE_BYTES));
		if (got <= 0)
			return got ? XT_FAIL_ERRNO(err, "cannot-read", "cannot read %s", path) : 0;
		contents->len += got;
		if (contents->len > XT_TYPED_FILE_MAX_BYTES)
			return XT_FAIL(err, E2BIG, "limit",
				       "%s is larger than the limit of %s; is it the right file?",
				       path, xt_format_size(XT_TYPED_FILE_MAX_BYTES).text);
	}
}

int xt_typed_file_read(const char *path, struct xt_buffer *contents, struct xt_error *err)
{
	int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
	if (fd < 0)
		return XT_FAIL_ERRNO(err, "cannot-open", "cannot open %s", path);

	int result = read_all(fd, path, contents, err);
	xt_close(&fd);
	return result;
}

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
	/* Concatenated files have a byte order mark in the middle too. */
	if (strncmp(line, XT_BYTE_ORDER_MARK, strlen(XT_BYTE_ORDER_MARK)) == 0)
		line += strlen(XT_BYTE_ORDER_MARK);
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
