#include "dom0/view/page_files.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "dom0/analysis/registry.h"
#include "dom0/trace/input/plugin_path.h"
#include "formats/base/typed_file.h"

/* Each file's name and then its text, with a NUL after both. An empty name ends them. */
__asm__(".pushsection .rodata\n"
	"xt_page_files:\n"
	".irp name," XT_PAGE_FILES "\n"
	".asciz \"\\name\"\n"
	".incbin \"dom0/view/page/\\name\"\n"
	".byte 0\n"
	".endr\n"
	".byte 0\n"
	".popsection");
extern const char xt_page_files[] __attribute__((visibility("hidden")));

struct loading {
	struct xt_scripts *scripts;
	const struct xt_notes *notes;
};

const char *xt_page_borrow_file(const char *name)
{
	for (const char *at = xt_page_files; *at;) {
		const char *text = at + strlen(at) + 1;

		if (strcmp(at, name) == 0)
			return text;
		at = text + strlen(text) + 1;
	}
	return NULL;
}

const char *xt_page_borrow_type(const char *name)
{
	static const char *const types[][2] = {
		{ ".html", "text/html; charset=utf-8" },
		{ ".css", "text/css; charset=utf-8" },
		{ ".js", "text/javascript; charset=utf-8" },
		{ ".svg", "image/svg+xml" },
	};

	for (size_t i = 0; i < XT_COUNT(types); i++) {
		if (strcmp(strrchr(name, '.') ?: "", types[i][0]) == 0)
			return types[i][1];
	}
	return "text/plain; charset=utf-8";
}

static void load_script(void *context, const struct xtp_plugin *plugin, const char *library)
{
	const struct loading *loading = context;
	struct xt_scripts *scripts = loading->scripts;
	struct xt_script script = { 0 };
	struct xt_path path;
	struct xt_error err;

	if (!library)
		return;
	snprintf(path.text, sizeof(path.text), "%.*s.js", (int)(strlen(library) - strlen(".so")),
		 library);
	if (access(path.text, F_OK))
		return;

	int result = xt_plugin_check_owner(path.text, &err)
			     ?: xt_typed_file_read(path.text, &script.text, &err);
	if (!result && !((script.plugin = strdup(plugin->name)) &&
			 XT_APPEND(scripts->list, scripts->count, script)))
		result = XT_FAIL_MEMORY(&err);
	if (result) {
		loading->notes->deliver(loading->notes->context, &err);
		xt_buffer_release(&script.text);
		free(script.plugin);
	}
}

void xt_scripts_load(struct xt_scripts *scripts, const struct xt_notes *notes)
{
	xt_plugins_list(load_script, &(struct loading){ scripts, notes }, notes);
}

void xt_scripts_release(struct xt_scripts *scripts)
{
	for (size_t i = 0; i < scripts->count; i++) {
		free(scripts->list[i].plugin);
		xt_buffer_release(&scripts->list[i].text);
	}
	free(scripts->list);
}

const struct xt_script *xt_scripts_find(const struct xt_scripts *scripts, const char *path)
{
	for (size_t i = 0; i < scripts->count; i++) {
		struct xt_path own;

		snprintf(own.text, sizeof(own.text), XT_SCRIPT_DIR "%s.js",
			 scripts->list[i].plugin);
		if (strcmp(own.text, path) == 0)
			return &scripts->list[i];
	}
	return NULL;
}
