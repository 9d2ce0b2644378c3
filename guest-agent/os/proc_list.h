/* The processes that are running. */
#pragma once

#include "formats/wire/probe.h"

struct xt_process {
	uint32_t pid;
	uint32_t parent;
	char name[XT_PROCESS_NAME_BYTES];
	bool is_chosen; /* for the caller */
};

/* Start it zeroed, and free its list even after a failure. */
struct xt_process_proc_list {
	struct xt_process *list; /* by pid */
	size_t count;
};

int xt_process_proc_list_take(struct xt_process_proc_list *proc_list, struct xt_error *err);

struct xt_process *xt_process_proc_list_find(const struct xt_process_proc_list *proc_list,
					     uint32_t pid);
