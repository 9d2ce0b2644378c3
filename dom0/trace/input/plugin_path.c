#include "dom0/trace/input/plugin_path.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

bool xt_plugin_next_dir(size_t *position, struct xt_path *dir)
{
	const char *list = getenv("XENTRAIL_PLUGIN_PATH") ?: "";
	size_t len = strlen(list);

	if (*position > len)
		return false;
	*position += strspn(list + *position, ":");
	if (*position == len) {
		snprintf(dir->text, sizeof(dir->text), "%s", XT_PLUGIN_FOLDER);
		++*position;
		return true;
	}

	size_t own = strcspn(list + *position, ":");
	snprintf(dir->text, sizeof(dir->text), "%.*s", (int)own, list + *position);
	*position += own;
	return true;
}

int xt_plugin_check_owner(const char *path, struct xt_error *err)
{
	struct stat file;

	/* It will run with our rights, which are often root's. */
	if (stat(path, &file) == 0 &&
	    (file.st_mode & S_IWOTH || (file.st_uid && file.st_uid != geteuid())))
		return XT_FAIL(
			err, EPERM, "bad-plugin",
			"%s belongs to another user, or anybody may write to it; chown or chmod it",
			path);
	return 0;
}

int xt_plugin_check_loader(const char *path, struct xt_error *err)
{
	/* Only a program with a dynamic loader can open itself. */
	if (dlopen(NULL, RTLD_LAZY))
		return 0;
	return XT_FAIL(err, ENOEXEC, "static-build",
		       "%s cannot be loaded, since this xentrail is static and plugins are shared "
		       "libraries; copy the trace to a machine with the usual build",
		       path);
}

int xt_plugin_open(const char *path, int flags, void **library, struct xt_error *err)
{
	if (xt_plugin_check_loader(path, err))
		return -ENOEXEC;
	if (xt_plugin_check_owner(path, err))
		return -EPERM;
	*library = dlopen(path, RTLD_NOW | RTLD_LOCAL | flags);
	if (!*library)
		return XT_FAIL(err, ENOEXEC, "bad-plugin", "cannot load a plugin: %s", dlerror());
	return 0;
}
