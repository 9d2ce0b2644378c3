/* Choosing among the running processes. The BPF programs choose those that start later. */
#include <bpf/bpf.h>
#include <stdlib.h>

#include "guest-agent/os/proc.h"
#include "guest-agent/sources/sockets/object.h"

static void choose_pids(struct xt_proc_list *processes, const struct xt_socket_choice *choice,
			const struct xt_notes *notes)
{
	for (size_t i = 0; i < choice->pid_count; i++) {
		struct xt_process *process = xt_proc_list_find(processes, choice->pids[i]);

		if (process)
			process->is_chosen = true;
		else
			xt_note(notes, "no-process", "no process here has the pid %u",
				choice->pids[i]);
	}
}

/* BPF compares names itself. We list only parents, which must stay chosen if they are renamed. */
static void choose_names(struct xt_proc_list *processes, const struct xt_socket_choice *choice,
			 const struct xt_source_env *env)
{
	for (size_t i = 0; i < choice->name_count; i++) {
		bool is_running = false;

		for (size_t j = 0; j < processes->count; j++) {
			bool has_name = strcmp(processes->list[j].name, choice->names[i]) == 0;

			processes->list[j].is_chosen |= has_name && choice->wants_children;
			is_running |= has_name;
		}
		if (!is_running && !env->config->is_for_one_program)
			xt_note(&env->notes, "no-process",
				"no process here is called \"%s\" yet; any that starts will be recorded",
				choice->names[i]);
	}
}

static void choose_descendants(struct xt_proc_list *processes)
{
	for (bool has_grown = true; has_grown;) {
		has_grown = false;
		XT_EACH (process, processes->list, processes->count) {
			const struct xt_process *parent =
				xt_proc_list_find(processes, process->parent);

			if (!process->is_chosen && parent && parent->is_chosen)
				has_grown = process->is_chosen = true;
		}
	}
}

int xt_socket_processes_choose(int chosen, const struct xt_socket_choice *choice,
			       const struct xt_source_env *env, struct xt_error *err)
{
	struct xt_proc_list processes = { 0 };
	const uint8_t yes = 1;

	if (!choice->name_count && !choice->pid_count)
		return 0;

	int result = xt_proc_list_read(&processes, err);
	if (!result) {
		choose_pids(&processes, choice, &env->notes);
		choose_names(&processes, choice, env);
	}
	if (choice->wants_children)
		choose_descendants(&processes);
	for (size_t i = 0; !result && i < processes.count; i++) {
		if (processes.list[i].is_chosen &&
		    bpf_map_update_elem(chosen, &processes.list[i].pid, &yes, BPF_ANY))
			result = XT_FAIL_ERRNO(err, "probe-failed", "cannot choose the process %u",
					       processes.list[i].pid);
	}
	free(processes.list);
	return result;
}
