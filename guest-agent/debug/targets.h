/* Which processes a breakpoint is meant for, whether it may be there, and whom it is for. */
#pragma once

#include "formats/wire/halt.h"
#include "guest-agent/agent/config.h"
#include "guest-agent/debug/places.h"
#include "guest-agent/debug/rule.h"
#include "guest-agent/os/proc.h"

/* Empty for a process that has ended, or is the kernel's. */
struct xt_program_path {
	char path[PATH_MAX];
};

struct xt_program_path xt_find_program(uint32_t pid);

/* Choose the processes that have @word as their name or id. All must be allowed. */
int xt_targets_choose(struct xt_proc_list *processes, const char *word,
		      const struct xt_config *config, struct xt_error *err);

/* The rule by which a thread of that process is serving the user whose value is @value. */
int xt_targets_make_rule(const struct xt_debuggee *debuggee, const struct xt_places *places,
			 const struct xt_user_key *by, const char *value, struct xt_rule *rule,
			 struct xt_error *err);
