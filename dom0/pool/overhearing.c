#include "dom0/pool/overhearing.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "dom0/pool/cable.h"
#include "formats/base/io.h"

enum {
	READ_BYTES = 64 * 1024,
	/* A longer one is broken, so that it fits a message. */
	LONGEST_LINE_BYTES = XT_CABLE_MOST_DATA_BYTES - READ_BYTES,
	/* A grandchild may go on printing for ever. */
	LAST_READS = 16,
};

int xt_overhearing_open(struct xt_overhearing *overhearing)
{
	int ends[2];

	if (pipe2(ends, O_CLOEXEC))
		return -1;
	fcntl(ends[0], F_SETFL, O_NONBLOCK);
	overhearing->fd = ends[0];
	return ends[1];
}

static void hear_lines(struct xt_overhearing *overhearing, bool is_last)
{
	struct xt_buffer *begun = &overhearing->begun;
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
		overhearing->hear(overhearing->context, line);
	}
	if (done)
		xt_buffer_consume(begun, done);
}

bool xt_overhearing_work(struct xt_overhearing *overhearing)
{
	if (overhearing->fd < 0)
		return false;

	uint8_t *room = xt_buffer_reserve(&overhearing->begun, READ_BYTES);
	ssize_t got = room ? read(overhearing->fd, room, READ_BYTES) : 0;
	if (got == 0 || (got < 0 && errno != EAGAIN && errno != EINTR))
		xt_close(&overhearing->fd);
	if (got <= 0)
		return false;
	overhearing->begun.len += got;
	hear_lines(overhearing, false);
	return true;
}

void xt_overhearing_close(struct xt_overhearing *overhearing)
{
	for (int i = 0; i < LAST_READS && xt_overhearing_work(overhearing); i++)
		continue;
	hear_lines(overhearing, true);
	xt_close(&overhearing->fd);
	xt_buffer_release(&overhearing->begun);
}
