#include "guest-agent/os/proc.h"

#include <ctype.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdlib.h>
#include <unistd.h>

#include "formats/base/buffer.h"
#include "formats/base/io.h"

struct xt_proc_path xt_proc_path(const char *format, ...)
{
	struct xt_proc_path path = { "/proc/" };
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(path.text + strlen("/proc/"), sizeof(path.text) - strlen("/proc/"), format,
		  arguments);
	va_end(arguments);
	return path;
}

bool xt_proc_read(struct xt_proc_path path, char *text, size_t size)
{
	int fd = open(path.text, O_RDONLY | O_CLOEXEC);
	ssize_t len = fd < 0 ? 0 : read(fd, text, size - 1);

	xt_close(&fd);
	if (len > 0)
		text[len - (text[len - 1] == '\n')] = '\0';
	return len > 0;
}

bool xt_proc_next_line(FILE *file, char line[XT_PROC_LINE_BYTES])
{
	if (file && fgets(line, XT_PROC_LINE_BYTES, file))
		return true;
	if (file)
		fclose(file);
	return false;
}

int xt_proc_next_number(DIR *dir)
{
	for (const struct dirent *entry; dir && (entry = readdir(dir));) {
		if (isdigit((uint8_t)*entry->d_name))
			return (int)strtol(entry->d_name, NULL, 10);
	}
	if (dir)
		closedir(dir);
	return -1;
}

/* The line is "PID (NAME) STATE PARENT ...", where the name may have any character. */
static bool read_process(int pid, struct xt_process *process)
{
	char text[320];

	if (!xt_proc_read(xt_proc_path("%d/stat", pid), text, sizeof(text)))
		return false;

	const char *name = strchr(text, '(');
	const char *end = strrchr(text, ')');
	if (!name || !end || end < name || strlen(end) < strlen(") S "))
		return false;
	*process = (struct xt_process){ pid, strtoul(end + strlen(") S "), NULL, 10) };
	memcpy(process->name, name + 1, xt_min(end - name - 1, sizeof(process->name) - 1));
	return true;
}

static int compare_pids(const void *left, const void *right)
{
	const struct xt_process *a = left;
	const struct xt_process *b = right;

	return XT_COMPARE(a->pid, b->pid);
}

int xt_proc_list_read(struct xt_proc_list *processes, struct xt_error *err)
{
	DIR *dir = opendir("/proc");
	struct xt_process process;
	int result = 0;

	if (!dir)
		return XT_FAIL_ERRNO(err, "probe-failed", "cannot list the processes in /proc");
	for (int pid; (pid = xt_proc_next_number(dir)) >= 0;) {
		if (read_process(pid, &process) &&
		    !XT_APPEND(processes->list, processes->count, process))
			result = XT_FAIL_MEMORY(err);
	}
	XT_SORT(processes->list, processes->count, compare_pids);
	return result;
}

struct xt_process *xt_proc_list_find(const struct xt_proc_list *processes, uint32_t pid)
{
	const struct xt_process key = { pid };

	return processes->count
		       ? bsearch(&key, processes->list, processes->count, sizeof(key), compare_pids)
		       : NULL;
}
