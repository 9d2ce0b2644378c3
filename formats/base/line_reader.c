#include "formats/base/line_reader.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "formats/base/io.h"

enum {
	READ_BYTES = 64 * 1024,
	LONGEST_LINE_BYTES = XT_LINE_MAX_BYTES - READ_BYTES,
	/* A grandchild may go on printing for ever. */
	LAST_READS = 16,
};

int xt_line_reader_open(struct xt_line_reader *reader)
{
	int ends[2];

	if (pipe2(ends, O_CLOEXEC))
		return -1;
	fcntl(ends[0], F_SETFL, O_NONBLOCK);
	reader->fd = ends[0];
	return ends[1];
}

static void on_lines(struct xt_line_reader *reader, bool is_last)
{
	struct xt_buffer *pending = &reader->pending;
	size_t done = 0;

	if (pending->len && (is_last || (pending->len > LONGEST_LINE_BYTES &&
					 !memchr(pending->data, '\n', pending->len))))
		xt_buffer_add(pending, "\n", 1);
	while (done < pending->len) {
		char *line = (char *)pending->data + done;
		char *end = memchr(line, '\n', pending->len - done);

		if (!end)
			break;
		done += end + 1 - line;
		end -= end > line && end[-1] == '\r';
		*end = '\0';
		reader->callback(reader->context, line);
	}
	if (done)
		xt_buffer_consume(pending, done);
}

bool xt_line_reader_work(struct xt_line_reader *reader)
{
	if (reader->fd < 0)
		return false;

	uint8_t *space = xt_buffer_reserve(&reader->pending, READ_BYTES);
	ssize_t got = space ? read(reader->fd, space, READ_BYTES) : 0;
	if (got == 0 || (got < 0 && errno != EAGAIN && errno != EINTR))
		xt_close(&reader->fd);
	if (got <= 0)
		return false;
	reader->pending.len += got;
	on_lines(reader, false);
	return true;
}

void xt_line_reader_drain(struct xt_line_reader *reader)
{
	for (int i = 0; i < LAST_READS && xt_line_reader_work(reader); i++)
		continue;
}

void xt_line_reader_close(struct xt_line_reader *reader)
{
	xt_line_reader_drain(reader);
	on_lines(reader, true);
	xt_close(&reader->fd);
	xt_buffer_release(&reader->pending);
}

const char *xt_message_text(const char *line)
{
	static const char prefix[] = "xentrail: ";

	return strncmp(line, prefix, strlen(prefix)) == 0 ? line + strlen(prefix) : line;
}

bool xt_message_has_tag(const char *line, const char *tag)
{
	const char *last = strrchr(line, '[');

	return last && strncmp(last + 1, tag, strlen(tag)) == 0 &&
	       strcmp(last + 1 + strlen(tag), "]") == 0;
}
