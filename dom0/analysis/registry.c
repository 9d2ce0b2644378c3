#include "dom0/analysis/registry.h"

#include <dirent.h>
#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "dom0/analysis/reports/reports.h"
#include "dom0/trace/input/plugin_path.h"
#include "formats/base/buffer.h"
#include "formats/base/nearest.h"

#define NAME_CHARACTERS XT_WORD_CHARACTERS "-"
#define SUFFIX ".so"

static const struct xtp_plugin *const built_in[] = {
	&xt_report_summary,
	&xt_report_runstate,
	&xt_report_latency,
	&xt_report_pcpu,
	&xt_report_disk,
	&xt_report_network,
	&xt_report_power,
	&xt_report_placement,
	&xt_report_exits,
	&xt_report_hypercalls,
	&xt_report_irqs,
	&xt_report_memory,
	&xt_report_period,
	&xt_report_threads,
	&xt_report_clocks,
	&xt_report_why,
	&xt_report_hypercall_latency,
	&xt_report_evtchn_latency,
	&xt_report_grants,
};

/* The stack of plugins whose dependencies are being added, the innermost first. */
struct chain {
	const char *name;
	const struct chain *outer;
};

static const struct xtp_plugin *find_built_in(const char *name)
{
	for (size_t i = 0; i < XT_COUNT(built_in); i++) {
		if (strcmp(built_in[i]->name, name) == 0)
			return built_in[i];
	}
	return NULL;
}

static bool find_file(const char *name, struct xt_path *file)
{
	struct xt_path dir;

	if (!*name || name[strspn(name, NAME_CHARACTERS)])
		return false;
	for (size_t position = 0; xt_plugin_next_dir(&position, &dir);) {
		if (snprintf(file->text, sizeof(file->text), "%s/%s" SUFFIX, dir.text, name) <
			    PATH_MAX &&
		    access(file->text, F_OK) == 0)
			return true;
	}
	return false;
}

bool xt_plugin_exists(const char *name)
{
	struct xt_path file;

	return find_built_in(name) || find_file(name, &file);
}

static int check_definition(const struct xtp_plugin *found, const char *name, const char *path,
			    struct xt_error *err)
{
	if (!found)
		return XT_FAIL(err, ENOEXEC, "bad-plugin",
			       "%s does not define xentrail_plugin; see <xentrail/plugin.h>", path);
	if (found->version != XTP_VERSION || found->size > sizeof(*found))
		return XT_FAIL(
			err, ENOEXEC, "bad-plugin",
			"%s was built for another xentrail (version %u of the interface, and this has %d); build it again",
			path, found->version, XTP_VERSION);
	if (found->size < offsetof(struct xtp_plugin, needs) || !found->name ||
	    strcmp(found->name, name) != 0)
		return XT_FAIL(err, ENOEXEC, "bad-plugin",
			       "%s must set its size, and the name \"%s\"", path, name);
	return 0;
}

static int load(const char *name, const char *path, struct xt_plugin *plugin, struct xt_error *err)
{
	if (xt_plugin_open(path, 0, &plugin->library, err))
		return -ENOEXEC;

	const struct xtp_plugin *found = dlsym(plugin->library, "xentrail_plugin");
	if (check_definition(found, name, path, err)) {
		dlclose(plugin->library);
		return -ENOEXEC;
	}
	memcpy(&plugin->definition, found, found->size);
	return 0;
}

static int explain_missing(const char *name, const struct chain *needer, struct xt_error *err)
{
	struct xt_nearest nearest = { .typed = name };

	if (needer)
		return XT_FAIL(
			err, ENOENT, "missing-plugin",
			"the plugin \"%s\" needs \"%s\", which is neither built in nor in XENTRAIL_PLUGIN_PATH or " XT_PLUGIN_FOLDER,
			needer->name, name);
	for (size_t i = 0; i < XT_COUNT(built_in); i++)
		xt_nearest_offer(&nearest, built_in[i]->name);
	xt_nearest_offer(&nearest, "compare");
	return XT_FAIL(err, ENOENT, "usage",
		       "there is no report called \"%s\" (--list has them all)%s", name,
		       xt_nearest_hint(&nearest).text);
}

static void format_cycle(const struct chain *link, const char *start, struct xt_buffer *out)
{
	if (link->outer && strcmp(link->name, start) != 0)
		format_cycle(link->outer, start, out);
	xt_buffer_printf(out, "%s needs ", link->name);
}

static int check_count(size_t count, struct xt_error *err)
{
	if (count < XT_MAX_PLUGINS)
		return 0;
	return XT_FAIL(err, E2BIG, "limit", "more than the limit of %d plugins are needed",
		       XT_MAX_PLUGINS);
}

static int refuse_cycle(const char *name, const struct chain *needer, struct xt_error *err)
{
	struct xt_buffer cycle = { 0 };
	const struct chain *link = needer;
	size_t depth = 0;

	for (; link && strcmp(link->name, name) != 0; link = link->outer)
		depth++;
	if (!link)
		return check_count(depth, err);
	format_cycle(needer, name, &cycle);
	xt_error_set(err, "plugin-cycle",
		     "plugins need each other: %s%s; one of them must do without",
		     xt_buffer_borrow_text(&cycle), name);
	xt_buffer_release(&cycle);
	return -ELOOP;
}

static int add(struct xt_plugin_set *plugins, const char *name, const struct chain *needer,
	       struct xt_error *err)
{
	const struct xtp_plugin *own = find_built_in(name);
	struct xt_plugin plugin = { .is_asked = !needer };
	struct xt_path file;

	for (size_t i = 0; i < plugins->count; i++) {
		if (strcmp(plugins->plugins[i].definition.name, name) == 0) {
			plugins->plugins[i].is_asked |= !needer;
			return 0;
		}
	}
	if (refuse_cycle(name, needer, err))
		return -ELOOP;
	if (own)
		plugin.definition = *own;
	else if (!find_file(name, &file))
		return explain_missing(name, needer, err);
	else if (load(name, file.text, &plugin, err))
		return -ENOEXEC;

	int result = 0;
	for (const char *const *need = plugin.definition.needs; result == 0 && need && *need;
	     need++)
		result = add(plugins, *need, &(struct chain){ name, needer }, err);
	result = result ?: check_count(plugins->count, err);
	if (result == 0)
		plugins->plugins[plugins->count++] = plugin;
	else if (plugin.library)
		dlclose(plugin.library);
	return result;
}

int xt_plugin_set_add(struct xt_plugin_set *plugins, const char *name, struct xt_error *err)
{
	return add(plugins, name, NULL, err);
}

void xt_plugin_set_release(struct xt_plugin_set *plugins)
{
	for (size_t i = 0; i < plugins->count; i++) {
		if (plugins->plugins[i].library)
			dlclose(plugins->plugins[i].library);
	}
	plugins->count = 0;
}

/* Whether @entry is the file that its name would load. It cuts the suffix, and fills in @file. */
static bool is_reachable(const struct xt_path *dir, char *entry, struct xt_path *file)
{
	char *suffix = strrchr(entry, '.');

	if (!suffix || strcmp(suffix, SUFFIX) != 0)
		return false;
	*suffix = '\0';
	return !find_built_in(entry) && find_file(entry, file) &&
	       strlen(file->text) == strlen(dir->text) + strlen(entry) + strlen("/" SUFFIX) &&
	       strncmp(file->text, dir->text, strlen(dir->text)) == 0;
}

void xt_plugins_list(void (*visit)(void *context, const struct xtp_plugin *plugin,
				   const char *path),
		     void *context, const struct xt_notes *notes)
{
	struct xt_path dir;

	for (size_t i = 0; i < XT_COUNT(built_in); i++)
		visit(context, built_in[i], NULL);
	for (size_t position = 0; xt_plugin_next_dir(&position, &dir);) {
		struct dirent **entries = NULL;
		int count = scandir(dir.text, &entries, NULL, alphasort);

		for (int i = 0; i < count; i++) {
			struct xt_plugin plugin = { 0 };
			struct xt_error err;
			struct xt_path file;

			if (!is_reachable(&dir, entries[i]->d_name, &file)) {
				/* It is something else, or an earlier one of its name hides it. */
			} else if (load(entries[i]->d_name, file.text, &plugin, &err)) {
				xt_note(notes, err.tag, "%s", err.text);
			} else {
				visit(context, &plugin.definition, file.text);
				dlclose(plugin.library);
			}
			free(entries[i]);
		}
		free(entries);
	}
}
