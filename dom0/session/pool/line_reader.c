#include "dom0/session/pool/line_reader.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "dom0/session/pool/ssh_channel.h"
#include "formats/base/io.h"

enum {
	READ_BYTES = 64 * 1024,
	/* A longer one is broken, so that it fits a message. */
	LONGEST_LINE_BYTES = XT_SSH_CHANNEL_MAX_DATA_BYTES - READ_BYTES,
	/* A grandchild may go on printing for ever. */
	LAST_READS = 16,
};

int xt_line_reader_open(struct xt_line_reader *line_reader)
{
	int ends[2];

	if (pipe2(ends, O_CLOEXEC))
		return -1;
	fcntl(ends[0], F_SETFL, O_NONBLOCK);
	line_reader->fd = ends[0];
	return ends[1];
}

static void on_lines(struct xt_line_reader *line_reader, bool is_last)
{
	struct xt_buffer *begun = &line_reader->begun;
	size_t done = 0;

	if (begun->len && (is_last || (begun->len > LONGEST_LINE_BYTES &&
				       !memchr(begun->data, '\n', begun->len))))
		xt_buffer_add(begun, "\n", 1);
	while (done < begun->len) {
		char *line = (char *)begun->data + done;
		char *end = memchr(line, '\n', begun->len - done);

		if (!end)
			break;
		done += end + 1 - line;
		end -= end > line && end[-1] == '\r';
		*end = '\0';
		line_reader->callback(line_reader->context, line);
	}
	if (done)
		xt_buffer_consume(begun, done);
}

bool xt_line_reader_work(struct xt_line_reader *line_reader)
{
	if (line_reader->fd < 0)
		return false;

	uint8_t *space = xt_buffer_reserve(&line_reader->begun, READ_BYTES);
	ssize_t got = space ? read(line_reader->fd, space, READ_BYTES) : 0;
	if (got == 0 || (got < 0 && errno != EAGAIN && errno != EINTR))
		xt_close(&line_reader->fd);
	if (got <= 0)
		return false;
	line_reader->begun.len += got;
	on_lines(line_reader, false);
	return true;
}

void xt_line_reader_close(struct xt_line_reader *line_reader)
{
	for (int i = 0; i < LAST_READS && xt_line_reader_work(line_reader); i++)
		continue;
	on_lines(line_reader, true);
	xt_close(&line_reader->fd);
	xt_buffer_release(&line_reader->begun);
}
