/* The chosen processes that are running already. The BPF programs choose those that come later. */
#pragma once

#include "guest-agent/agent/source.h"

/* Put their ids in the map @chosen, with a note for each name or pid that no process has. */
int xt_socket_processes_choose(int chosen, const struct xt_socket_choice *choice,
			       const struct xt_source_env *env, struct xt_error *err);
