#include "dom0/export/formatting.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "dom0/trace/input/dir.h"
#include "dom0/trace/input/file_order.h"
#include "dom0/trace/input/unpack.h"
#include "formats/base/io.h"
#include "formats/base/typed_file.h"
#include "formats/xentrace/formatter.h"

#define BLANKS " \t\n\v\f\r"
/* At this rate any TSC stays below 1e16 seconds, from where Python would print an exponent. */
#define MIN_MHZ 0.01
#define MAX_MHZ 0x1p63

enum {
	WRITE_BYTES = 64 * 1024,
};

struct xt_formatting {
	struct xt_notes notes;
	struct xt_scratch scratch;
	struct xt_buffer defs_text;
	struct xt_defs defs;
	struct xt_formatter *formatter;
	struct xt_buffer lines;
	const volatile sig_atomic_t *stop;
	bool has_ended;
};

/* Python's numbers may have an underscore between two digits. Returns where the digits end. */
static const char *copy_digits(const char *at, struct xt_buffer *number)
{
	while (isdigit((unsigned char)*at)) {
		xt_buffer_add(number, at, 1);
		at += at[1] == '_' && isdigit((unsigned char)at[2]) ? 2 : 1;
	}
	return at;
}

int xt_formatting_parse_mhz(const char *text, double *mhz, struct xt_error *err)
{
	const char *at = text + strspn(text, BLANKS);
	bool is_negative = *at == '-';
	struct xt_buffer number = { 0 };

	at = copy_digits(at + (is_negative || *at == '+'), &number);
	bool has_point = *at == '.';
	if (has_point) {
		xt_buffer_add(&number, at, 1);
		at = copy_digits(at + 1, &number);
	}

	bool is_number = number.len > has_point && !at[strspn(at, BLANKS)];
	double value = strtod(xt_buffer_borrow_text(&number), NULL);
	xt_buffer_release(&number);
	if (!is_number)
		return XT_FAIL(err, EINVAL, "bad-number",
			       "\"%s\" is not a decimal number; give MHz, such as 2400 or 2596.095",
			       text);
	if (value > MAX_MHZ || (value > 0 && value < MIN_MHZ))
		return XT_FAIL(err, EINVAL, "bad-number",
			       "\"%s\" is not between 0.01 and 2^63; give MHz, such as 2400", text);
	*mhz = is_negative ? -value : value;
	return 0;
}

int xt_formatting_open(const char *defs_path, double mhz, struct xt_notes notes,
		       struct xt_formatting **out, struct xt_error *err)
{
	struct xt_formatting *formatting = calloc(1, sizeof(*formatting));

	if (!formatting)
		return XT_FAIL_MEMORY(err);
	formatting->notes = xt_scratch_wrap_notes(&formatting->scratch, notes);

	int result = xt_typed_file_read(defs_path, &formatting->defs_text, err);
	if (!result)
		result = xt_defs_parse(xt_buffer_borrow(&formatting->defs_text), defs_path,
				       &formatting->notes, &formatting->defs, err);
	if (!result) {
		formatting->formatter =
			xt_formatter_create(&formatting->defs, mhz, isatty(STDOUT_FILENO));
		result = formatting->formatter ? 0 : XT_FAIL_MEMORY(err);
	}
	if (result)
		xt_formatting_close(formatting);
	else
		*out = formatting;
	return result;
}

void xt_formatting_close(struct xt_formatting *formatting)
{
	if (!formatting)
		return;
	xt_formatter_destroy(formatting->formatter);
	xt_defs_release(&formatting->defs);
	xt_buffer_release(&formatting->defs_text);
	xt_buffer_release(&formatting->lines);
	xt_scratch_release(&formatting->scratch);
	free(formatting);
}

void xt_formatting_watch(struct xt_formatting *formatting, const volatile sig_atomic_t *stop)
{
	formatting->stop = stop;
}

bool xt_formatting_has_ended(const struct xt_formatting *formatting)
{
	return formatting->has_ended || (formatting->stop && *formatting->stop);
}

static int write_lines(struct xt_formatting *formatting, struct xt_error *err)
{
	int result = xt_write_all(STDOUT_FILENO, formatting->lines.data, formatting->lines.len);

	formatting->lines.len = 0;
	if (!result)
		return 0;
	formatting->has_ended = true;
	/* A reader such as head(1) has had all that it wants. */
	return errno == EPIPE ? 0 : XT_FAIL_ERRNO(err, "write-failed", "cannot write to stdout");
}

/* The lines go out first, so that the message stands after them. */
static int end_early(struct xt_formatting *formatting, int cause, struct xt_error *err)
{
	int result = write_lines(formatting, err);

	formatting->has_ended = true;
	if (result || cause != XT_FORMATTER_ENDED)
		return result ? result : cause;
	xt_note(&formatting->notes, err->tag, "%s", err->text);
	return 0;
}

int xt_formatting_add(struct xt_formatting *formatting, uint32_t cpu,
		      const struct xt_plain_record *record, struct xt_error *err)
{
	if (xt_formatting_has_ended(formatting))
		return 0;

	int result = xt_formatter_add(formatting->formatter, cpu, record, &formatting->lines, err);
	if (result)
		return end_early(formatting, result, err);
	return formatting->lines.len < WRITE_BYTES ? 0 : write_lines(formatting, err);
}

static int add_records(struct xt_formatting *formatting, struct xt_file_order *order,
		       struct xt_error *err)
{
	for (;;) {
		struct xt_plain_record record;
		uint32_t cpu = 0;
		int result = 0;

		while (!result && xt_file_order_take(order, &cpu, &record))
			result = xt_formatting_add(formatting, cpu, &record, err);
		/* Any read may have to wait. */
		if (!result)
			result = write_lines(formatting, err);
		if (result || xt_formatting_has_ended(formatting))
			return result;

		result = xt_file_order_read(order, err);
		if (result <= 0 && result != -EINTR)
			return result;
	}
}

static int add_capture(struct xt_formatting *formatting, struct xt_input_stream *input,
		       const char *name, struct xt_error *err)
{
	struct xt_file_order *order = xt_file_order_create(input, name, &formatting->notes);
	int result = order ? add_records(formatting, order, err) : XT_FAIL_MEMORY(err);

	xt_file_order_destroy(order);
	return result;
}

static int add_member(void *formatting, const char *path, struct xt_error *err)
{
	return xt_formatting_add_file(formatting, path, err);
}

int xt_formatting_add_path(struct xt_formatting *formatting, const char *path, struct xt_error *err)
{
	return xt_dir_visit(path, add_member, formatting, NULL, &formatting->notes, err);
}

static int add_archive(struct xt_formatting *formatting, struct xt_input_stream *input,
		       const char *name, struct xt_error *err)
{
	struct xt_scratch *scratch = &formatting->scratch;
	const struct xt_unpacker unpacker = { scratch, &formatting->notes,
					      &(struct xt_progress){ 0 } };
	struct xt_path dir;

	/* It lay too deep in other archives to be unpacked with them. */
	if (xt_scratch_holds(scratch, name))
		return xt_input_stream_refuse_archive(input, err);

	int result = xt_unpack_archive(&unpacker, input, name, &dir, err)
			     ?: xt_dir_visit(dir.text, add_member, formatting, scratch,
					     &formatting->notes, err);
	if (result)
		xt_scratch_restore_names(scratch, err->text, sizeof(err->text));
	return result;
}

int xt_formatting_add_file(struct xt_formatting *formatting, const char *path, struct xt_error *err)
{
	int result = write_lines(formatting, err);

	if (result || xt_formatting_has_ended(formatting))
		return result;

	const char *name = NULL;
	int fd = xt_trace_file_open(path, &name, err);
	if (fd < 0)
		return fd;

	struct xt_input_stream *input = xt_input_stream_create(fd, name, &formatting->notes);
	result = input ? xt_input_stream_begin(input, err) : XT_FAIL_MEMORY(err);
	if (result == 0)
		result = xt_input_stream_borrow_state(input)->is_archive
				 ? add_archive(formatting, input, name, err)
				 : add_capture(formatting, input, name, err);
	xt_input_stream_destroy(input);
	xt_close(&fd);
	/* The only signals that have a handler are those that stop us. */
	return result == -EINTR ? 0 : result;
}

int xt_formatting_finish(struct xt_formatting *formatting, struct xt_error *err)
{
	return write_lines(formatting, err);
}
