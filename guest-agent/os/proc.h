/* Reading /proc: processes, threads and their files. */
#pragma once

#include <dirent.h>
#include <stdio.h>

#include "formats/base/error.h"

enum {
	XT_COMM_BYTES = 16,
	XT_PROC_LINE_BYTES = 512,
};

/* What every event says of its thread, whether the kernel or a program made it. */
struct xt_thread {
	uint32_t tid;
	uint32_t pid; /* 0, with an empty name, if the thread had gone before we knew it */
	char comm[XT_COMM_BYTES];
	uint32_t generation; /* of the cache that holds it, when it was looked up */
};

struct xt_proc_path {
	char text[80];
};

/* "/proc/" and the formatted text. */
XT_PRINTF(1, 2) struct xt_proc_path xt_proc_path(const char *format, ...);

/* The start of a file, without a last newline. On failure it returns false, and leaves @text. */
bool xt_proc_read(struct xt_proc_path path, char *text, size_t size);

/* At the end it closes @file, which may be NULL. */
bool xt_proc_next_line(FILE *file, char line[XT_PROC_LINE_BYTES]);

/* The next entry that is a number. At the end it closes @dir, which may be NULL, and returns -1. */
int xt_proc_next_number(DIR *dir);

struct xt_process {
	uint32_t pid;
	uint32_t parent;
	char name[XT_COMM_BYTES];
	bool is_chosen; /* for the caller */
};

/* The running processes. Start it zeroed, and free its list even after a failure. */
struct xt_proc_list {
	struct xt_process *list; /* by pid */
	size_t count;
};

int xt_proc_list_read(struct xt_proc_list *processes, struct xt_error *err);
struct xt_process *xt_proc_list_find(const struct xt_proc_list *processes, uint32_t pid);
