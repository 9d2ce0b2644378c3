#include "guest-agent/os/proc_list.h"

#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>

#include "formats/base/buffer.h"

/* The line is "PID (NAME) STATE PARENT ...", where the name may have any character. */
static bool read_process(const char *pid, struct xt_process *process)
{
	char text[320];

	snprintf(text, sizeof(text), "/proc/%s/stat", pid);

	FILE *file = fopen(text, "re");
	if (!file)
		return false;
	text[fread(text, 1, sizeof(text) - 1, file)] = '\0';
	fclose(file);

	const char *name = strchr(text, '(');
	const char *end = strrchr(text, ')');
	if (!name || !end || end < name || strlen(end) < strlen(") S "))
		return false;
	*process = (struct xt_process){ strtoul(pid, NULL, 10),
					strtoul(end + strlen(") S "), NULL, 10) };
	memcpy(process->name, name + 1, xt_min(end - name - 1, sizeof(process->name) - 1));
	return true;
}

static int compare_pids(const void *left, const void *right)
{
	const struct xt_process *a = left;
	const struct xt_process *b = right;

	return (a->pid > b->pid) - (a->pid < b->pid);
}

int xt_process_proc_list_take(struct xt_process_proc_list *proc_list, struct xt_error *err)
{
	DIR *dir = opendir("/proc");
	struct xt_process process;
	int result = 0;

	if (!dir)
		return XT_FAIL_ERRNO(err, "probe-failed", "cannot list the processes in /proc");
	for (struct dirent *entry; !result && (entry = readdir(dir));) {
		if (!strspn(entry->d_name, "0123456789") || !read_process(entry->d_name, &process))
			continue;
		if (xt_array_grow(&proc_list->list, proc_list->count, sizeof(process)))
			proc_list->list[proc_list->count++] = process;
		else
			result = XT_FAIL_MEMORY(err);
	}
	closedir(dir);
	if (proc_list->count)
		qsort(proc_list->list, proc_list->count, sizeof(process), compare_pids);
	return result;
}

struct xt_process *xt_process_proc_list_find(const struct xt_process_proc_list *proc_list,
					     uint32_t pid)
{
	const struct xt_process key = { pid };

	return proc_list->count
		       ? bsearch(&key, proc_list->list, proc_list->count, sizeof(key), compare_pids)
		       : NULL;
}
