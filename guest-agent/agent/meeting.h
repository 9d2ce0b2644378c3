/* The agent's side of formats/wire/keys.h: its card, who its home is, and home's calls. */
#pragma once

#include "formats/base/error.h"
#include "formats/base/units.h"

enum {
	XT_NO_HOME = -1,
};

struct xs_handle;

int xt_meeting_open(struct xs_handle **store, struct xt_error *err);
void xt_meeting_close(struct xs_handle *store); /* accepts NULL */

/*
 * Ring @bell whenever home or its calls may have changed. It takes a thread that waits for good,
 * since the static libxenstore has none of its own, and so nothing to poll.
 */
int xt_meeting_watch(int bell, struct xt_error *err);

/* The home's id, or XT_NO_HOME if what is written there is none. */
int xt_meeting_find_home(struct xs_handle *store);

/* Write @card, and let @home read it and what we write later. */
int xt_meeting_show_card(struct xs_handle *store, const char *card, int home, struct xt_error *err);
bool xt_meeting_has_card(struct xs_handle *store);

/* Remove the card and every channel. */
void xt_meeting_leave(struct xs_handle *store);

/* The names below the key of calls, which the caller frees as one block; or NULL. */
char **xt_meeting_list_calls(struct xs_handle *store, unsigned int *count);
bool xt_meeting_is_token(const char *name);

struct xt_label xt_meeting_channel_path(const char *token);
void xt_meeting_refuse(struct xs_handle *store, const char *token, const struct xt_error *why);
void xt_meeting_remove_channel(struct xs_handle *store, const char *token);
