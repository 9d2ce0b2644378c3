/* --ready-file: it has our pid from when we are ready until we stop. */
#pragma once

#include "formats/base/error.h"

/* Fill in the path, which may be NULL, and zero the rest. */
struct xt_ready_file {
	const char *path;
	bool is_open;
	int fd;
};

/* A pipe gets the pid only when it is confirmed. That cannot fail, so notes may come between. */
int xt_ready_file_write(struct xt_ready_file *file, struct xt_error *err);
void xt_ready_file_confirm(const struct xt_ready_file *file);

/* Both at once. */
int xt_ready_file_publish(struct xt_ready_file *file, struct xt_error *err);

void xt_ready_file_withdraw(struct xt_ready_file *file);
