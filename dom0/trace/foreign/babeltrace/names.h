/* CTF's names, spelled as our descriptions allow. */
#pragma once

#include "formats/types/types.h"

struct xt_ctf_name {
	char text[XT_MAX_NAME_BYTES + 1];
	bool was_changed; /* in more than a dot for a colon */
};

/* Names that must differ, in more than their case. Start it zeroed. */
struct xt_ctf_scope {
	void *tree;
	bool oom;
};

/* In an event's name colons become dots. Any other byte that is not allowed becomes _. */
struct xt_ctf_name xt_ctf_format(const char *original, bool is_of_event);

/* Enter @name. Returns false if the scope has it already. */
bool xt_ctf_scope_enter(struct xt_ctf_scope *scope, const char *name);

/* Spell and enter a member's name, with _2, _3 and so on if it is taken. */
struct xt_ctf_name xt_ctf_scope_claim(struct xt_ctf_scope *scope, const char *original);

/* Empty it. Returns whether it had lacked memory. */
bool xt_ctf_scope_release(struct xt_ctf_scope *scope);
