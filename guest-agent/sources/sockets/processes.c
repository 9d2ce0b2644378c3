#include "guest-agent/sources/sockets/processes.h"

#include <bpf/bpf.h>
#include <stdlib.h>

#include "guest-agent/os/proc_list.h"

static void choose_pids(struct xt_process_proc_list *proc_list,
			const struct xt_socket_choice *choice, const struct xt_notes *notes)
{
	for (size_t i = 0; i < choice->pid_count; i++) {
		struct xt_process *process = xt_process_proc_list_find(proc_list, choice->pids[i]);

		if (process)
			process->is_chosen = true;
		else
			xt_note(notes, "no-process", "no process here has the pid %u",
				choice->pids[i]);
	}
}

/* The programs compare names themselves. Only a launcher must stay chosen if it takes another. */
static void choose_names(struct xt_process_proc_list *proc_list,
			 const struct xt_socket_choice *choice,
			 const struct xt_kernel_source_setup *setup)
{
	for (size_t i = 0; i < choice->name_count; i++) {
		bool is_running = false;

		for (size_t j = 0; j < proc_list->count; j++) {
			bool has_name = strcmp(proc_list->list[j].name, choice->names[i]) == 0;

			proc_list->list[j].is_chosen |= has_name && choice->wants_children;
			is_running |= has_name;
		}
		if (!is_running && !setup->config->is_for_one_program)
			xt_note(&setup->notes, "no-process",
				"no process here is called \"%s\" yet; any that starts will be recorded",
				choice->names[i]);
	}
}

static void choose_descendants(struct xt_process_proc_list *proc_list)
{
	for (bool has_grown = true; has_grown;) {
		has_grown = false;
		for (size_t i = 0; i < proc_list->count; i++) {
			struct xt_process *process = &proc_list->list[i];
			const struct xt_process *parent =
				xt_process_proc_list_find(proc_list, process->parent);

			if (!process->is_chosen && parent && parent->is_chosen)
				has_grown = process->is_chosen = true;
		}
	}
}

int xt_socket_processes_choose(int chosen, const struct xt_socket_choice *choice,
			       const struct xt_kernel_source_setup *setup, struct xt_error *err)
{
	struct xt_process_proc_list proc_list = { 0 };
	const uint8_t yes = 1;

	if (!choice->name_count && !choice->pid_count)
		return 0;

	int result = xt_process_proc_list_take(&proc_list, err);
	if (!result) {
		choose_pids(&proc_list, choice, &setup->notes);
		choose_names(&proc_list, choice, setup);
	}
	if (choice->wants_children)
		choose_descendants(&proc_list);
	for (size_t i = 0; !result && i < proc_list.count; i++) {
		if (proc_list.list[i].is_chosen &&
		    bpf_map_update_elem(chosen, &proc_list.list[i].pid, &yes, BPF_ANY))
			result = XT_FAIL_ERRNO(err, "probe-failed", "cannot choose the process %u",
					       proc_list.list[i].pid);
	}
	free(proc_list.list);
	return result;
}
