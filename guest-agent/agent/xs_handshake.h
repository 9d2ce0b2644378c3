/* The agent's side of formats/wire/keys.h: its announcement, its home, and home's calls. */
#pragma once

#include <xenstore.h>

#include "formats/base/error.h"
#include "formats/base/units.h"

enum {
	XT_NO_HOME = -1,
};

int xt_xs_handshake_open(struct xs_handle **store, struct xt_error *err);

/* A watch (see watch.h) that fires whenever home or its calls may have changed. */
int xt_xs_handshake_watch(int *fd, struct xt_error *err);

/* The home's id, or XT_NO_HOME if the key holds no valid one. */
int xt_xs_handshake_find_home(struct xs_handle *store);
int xt_xs_handshake_find_self(struct xs_handle *store);

/* Write @info, and let @home read it and what we write later. */
int xt_xs_handshake_publish(struct xs_handle *store, const char *info, int home,
			    struct xt_error *err);
bool xt_xs_handshake_has_info(struct xs_handle *store);

/* Remove the agent info and every channel. */
void xt_xs_handshake_leave(struct xs_handle *store);

/* The names below the key of calls, which the caller frees as one block; or NULL. */
char **xt_xs_handshake_list_calls(struct xs_handle *store, unsigned int *count);
bool xt_xs_handshake_is_token(const char *name);

struct xt_label xt_xs_handshake_channel_path(const char *token);
void xt_xs_handshake_refuse(struct xs_handle *store, const char *token, const struct xt_error *why);
void xt_xs_handshake_remove_channel(struct xs_handle *store, const char *token);
