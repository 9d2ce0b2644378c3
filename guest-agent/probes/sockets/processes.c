#include "guest-agent/probes/sockets/processes.h"

#include <bpf/bpf.h>
#include <stdlib.h>

#include "guest-agent/probes/census.h"

static void choose_pids(struct xt_process_census *census, const struct xt_socket_choice *choice,
			const struct xt_notes *notes)
{
	for (size_t i = 0; i < choice->pid_count; i++) {
		struct xt_process *process = xt_process_census_find(census, choice->pids[i]);

		if (process)
			process->is_chosen = true;
		else
			xt_note(notes, "no-process", "no process here has the pid %u",
				choice->pids[i]);
	}
}

/* The programs compare names themselves. Only a launcher must stay chosen if it takes another. */
static void choose_names(struct xt_process_census *census, const struct xt_socket_choice *choice,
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

static void choose_descendants(struct xt_process_census *census)
{
	for (bool has_grown = true; has_grown;) {
		has_grown = false;
		for (size_t i = 0; i < census->count; i++) {
			struct xt_process *process = &census->list[i];
			const struct xt_process *parent =
				xt_process_census_find(census, process->parent);

			if (!process->is_chosen && parent && parent->is_chosen)
				has_grown = process->is_chosen = true;
		}
	}
}

int xt_socket_processes_choose(int chosen, const struct xt_socket_choice *choice,
			       const struct xt_source_setup *setup, struct xt_error *err)
{
	struct xt_process_census census = { 0 };
	const uint8_t yes = 1;

	if (!choice->name_count && !choice->pid_count)
		return 0;

	int result = xt_process_census_take(&census, err);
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
