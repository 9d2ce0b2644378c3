/* What a child prints, a line at a time and without waiting. */
#pragma once

#include "formats/base/buffer.h"

enum {
	XT_LINE_MAX_BYTES = 256 * 1024, /* a longer one is broken */
};

/* Start it with an @fd of -1. */
struct xt_line_reader {
	int fd;
	void (*callback)(void *context, const char *line);
	void *context;
	struct xt_buffer pending;
};

/* Make its pipe. Returns the end for the child, or -1. */
int xt_line_reader_open(struct xt_line_reader *reader);
/* Read once. Returns whether anything came. */
bool xt_line_reader_work(struct xt_line_reader *reader);
/* Read what is waiting. Closing does so too, and passes on a line that has no end. */
void xt_line_reader_drain(struct xt_line_reader *reader);
void xt_line_reader_close(struct xt_line_reader *reader);

/* A line of our own stderr is "xentrail: TEXT [TAG]". This skips the program's name, if any. */
const char *xt_message_text(const char *line);
bool xt_message_has_tag(const char *line, const char *tag);
