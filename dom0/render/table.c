#include "dom0/render/table.h"

#include <errno.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "formats/base/text.h"

XT_PRINTF(2, 0) static void add_safely(struct xt_buffer *out, const char *format, va_list arguments)
{
	char *text = NULL;
	int len = vasprintf(&text, format, arguments);

	if (len < 0) {
		out->failed = true;
		return;
	}
	xt_text_escape(out, text, len, XT_TEXT_FOR_TERMINAL);
	free(text);
}

static size_t count_characters(const char *text)
{
	return xt_text_count_characters(text, strlen(text));
}

void xt_table_add(struct xt_table *table, const char *format, ...)
{
	size_t *width = &table->widths[table->count++ % strlen(table->alignments)];
	size_t start = table->cells.len;
	va_list arguments;

	va_start(arguments, format);
	add_safely(&table->cells, format, arguments);
	va_end(arguments);
	xt_buffer_add(&table->cells, "", 1);
	if (!table->cells.failed)
		*width = xt_max(*width, count_characters((const char *)table->cells.data + start));
}

void xt_table_add_headings(struct xt_table *table, const char *headings)
{
	while (*headings) {
		int len = (int)strcspn(headings, " ");

		xt_table_add(table, "%.*s", len, headings);
		headings += len + (headings[len] == ' ');
	}
}

int xt_table_print(struct xt_table *table)
{
	size_t columns = strlen(table->alignments);
	const char *cell = (const char *)table->cells.data;
	int result = table->cells.failed ? -ENOMEM : 0;
	int owed_spaces = 0; /* printed only if something follows them */

	for (size_t i = 0; result == 0 && i < table->count; i++, cell += strlen(cell) + 1) {
		size_t column = i % columns;
		int padding = (int)(table->widths[column] - count_characters(cell));
		bool is_right = table->alignments[column] == 'r';

		owed_spaces += is_right ? padding : 0;
		if (*cell) {
			printf("%*s%s", owed_spaces, "", cell);
			owed_spaces = 0;
		}
		owed_spaces += 2 + (is_right ? 0 : padding);
		if (column + 1 == columns) {
			putchar('\n');
			owed_spaces = 0;
		}
	}
	xt_buffer_release(&table->cells);
	return result;
}

void xt_print_line(const char *format, ...)
{
	struct xt_buffer line = { 0 };
	va_list arguments;

	va_start(arguments, format);
	add_safely(&line, format, arguments);
	va_end(arguments);
	puts(xt_buffer_borrow_text(&line));
	xt_buffer_release(&line);
}
