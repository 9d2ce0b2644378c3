/* The files of the page: those that lie inside the program, and the scripts of plugins. */
#pragma once

#include "formats/base/buffer.h"
#include "formats/base/error.h"

#define XT_SCRIPT_DIR "plugins/"

/* One of dom0/view/page, or NULL. */
const char *xt_page_borrow_file(const char *name);

const char *xt_page_borrow_type(const char *name);

/* Start it zeroed. */
struct xt_scripts {
	struct xt_script {
		char *plugin;
		struct xt_buffer text;
	} * list;
	size_t count;
};

/* Read NAME.js beside each NAME.so, now, so that no request names a file. */
void xt_scripts_load(struct xt_scripts *scripts, const struct xt_notes *notes);
void xt_scripts_release(struct xt_scripts *scripts);

/* By "plugins/NAME.js"; or NULL. */
const struct xt_script *xt_scripts_find(const struct xt_scripts *scripts, const char *path);
