/* What a child prints, a line at a time and without waiting. */
#pragma once

#include "formats/base/buffer.h"

struct xt_line_reader {
	int fd;
	void (*callback)(void *context, const char *line);
	void *context;
	struct xt_buffer begun;
};

/* Make its pipe. Returns the end for the child, or -1. */
int xt_line_reader_open(struct xt_line_reader *line_reader);
/* Read once. Returns whether anything came. */
bool xt_line_reader_work(struct xt_line_reader *line_reader);
/* It first hears what is waiting. */
void xt_line_reader_close(struct xt_line_reader *line_reader);
