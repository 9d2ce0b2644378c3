#include "guest-agent/probes/sockets/processes.h"

#include <bpf/bpf.h>
#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>

struct process {
	uint32_t pid;
	uint32_t parent;
	char name[XT_PROCESS_NAME_BYTES];
	bool is_chosen;
};

struct census {
	struct process *list; /* by pid */
	size_t count;
};

/* The line is "PID (NAME) STATE PARENT ...", where the name may have any character. */
static bool read_process(const char *pid, struct process *process)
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
	*process =
		(struct process){ strtoul(pid, NULL, 10), strtoul(end + strlen(") S "), NULL, 10) };
	memcpy(process->name, name + 1, xt_min(end - name - 1, sizeof(process->name) - 1));
	return true;
}

static int compare_pids(const void *left, const void *right)
{
	const struct process *a = left;
	const struct process *b = right;

	return (a->pid > b->pid) - (a->pid < b->pid);
}

static int take_census(struct census *census, struct xt_error *err)
{
	DIR *folder = opendir("/proc");
	struct process process;
	int result = 0;

	if (!folder)
		return XT_FAIL_ERRNO(err, "probe-failed", "cannot list the processes in /proc");
	for (struct dirent *entry; !result && (entry = readdir(folder));) {
		if (!strspn(entry->d_name, "0123456789") || !read_process(entry->d_name, &process))
			continue;
		if (xt_array_grow(&census->list, census->count, sizeof(process)))
			census->list[census->count++] = process;
		else
			result = XT_FAIL_MEMORY(err);
	}
	closedir(folder);
	if (census->count)
		qsort(census->list, census->count, sizeof(process), compare_pids);
	return result;
}

static struct process *find(const struct census *census, uint32_t pid)
{
	const struct process key = { pid };

	return census->count ? bsearch(&key, census->list, census->count, sizeof(key), compare_pids)
			     : NULL;
}

static void choose_pids(struct census *census, const struct xt_socket_choice *choice,
			const struct xt_notes *notes)
{
	for (size_t i = 0; i < choice->pid_count; i++) {
		struct process *process = find(census, choice->pids[i]);

		if (process)
			process->is_chosen = true;
		else
			xt_note(notes, "no-process", "no process here has the pid %u",
				choice->pids[i]);
	}
}

/* The programs compare names themselves. Only a launcher must stay chosen if it takes another. */
static void choose_names(struct census *census, const struct xt_socket_choice *choice,
			 const struct xt_source_setup *setup)
{
	for (size_t i = 0; i < choice->name_count; i++) {
		bool is_running = false;

		for (size_t j = 0; j < census->count; j++) {
			bool has_name = strcmp(census->list[j].name, choice->names[i]) == 0;

			census->list[j].is_chosen |= has_name && choice->wants_children;
			is_running |= has_name;
		}
		if (!is_running && !setup->config->is_for_one_program)
			xt_note(&setup->notes, "no-process",
				"no process here is called \"%s\" yet; any that starts will be recorded",
				choice->names[i]);
	}
}

static void choose_descendants(struct census *census)
{
	for (bool has_grown = true; has_grown;) {
		has_grown = false;
		for (size_t i = 0; i < census->count; i++) {
			struct process *process = &census->list[i];
			const struct process *parent = find(census, process->parent);

			if (!process->is_chosen && parent && parent->is_chosen)
				has_grown = process->is_chosen = true;
		}
	}
}

int xt_socket_processes_choose(int chosen, const struct xt_socket_choice *choice,
			       const struct xt_source_setup *setup, struct xt_error *err)
{
	struct census census = { 0 };
	const uint8_t yes = 1;

	if (!choice->name_count && !choice->pid_count)
		return 0;

	int result = take_census(&census, err);
	if (!result) {
		choose_pids(&census, choice, &setup->notes);
		choose_names(&census, choice, setup);
	}
	if (choice->wants_children)
		choose_descendants(&census);
	for (size_t i = 0; !result && i < census.count; i++) {
		if (census.list[i].is_chosen &&
		    bpf_map_update_elem(chosen, &census.list[i].pid, &yes, BPF_ANY))
			result = XT_FAIL_ERRNO(err, "probe-failed", "cannot choose the process %u",
					       census.list[i].pid);
	}
	free(census.list);
	return result;
}
