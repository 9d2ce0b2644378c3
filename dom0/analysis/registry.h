/* Finding plugins, and sorting them by their dependencies. */
#pragma once

#include "dom0/analysis/include/xentrail/plugin.h"
#include "formats/base/error.h"

enum {
	XT_MAX_PLUGINS = 64,
};

struct xt_plugin {
	struct xtp_plugin definition; /* members that a plugin built earlier lacks are zero */
	bool is_asked;
	void *library; /* NULL if it is built in */
};

/* Each comes after those that it needs. Start it zeroed. */
struct xt_plugin_set {
	struct xt_plugin plugins[XT_MAX_PLUGINS];
	size_t count;
};

/* Add the plugin @name, and those that it needs. It is built in, or NAME.so on the search path. */
int xt_plugin_set_add(struct xt_plugin_set *plugins, const char *name, struct xt_error *err);
void xt_plugin_set_release(struct xt_plugin_set *plugins);

bool xt_plugin_exists(const char *name);

/* Visit every plugin. @path is NULL if it is built in. One that cannot be loaded gives a note. */
void xt_plugins_list(void (*visit)(void *context, const struct xtp_plugin *plugin,
				   const char *path),
		     void *context, const struct xt_notes *notes);
