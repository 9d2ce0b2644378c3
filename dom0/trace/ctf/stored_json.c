#include "dom0/trace/ctf/stored_json.h"

#include <sys/stat.h>

#include "dom0/trace/input/dir.h"
#include "formats/base/typed_file.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

int xt_stored_read(const char *path, struct xt_buffer *contents, struct xt_error *err)
{
	struct xt_path packed;
	struct stat file;
	bool exists = stat(path, &file) == 0;

	if (!exists && errno == ENOENT && xt_find_maybe_compressed(path, &packed))
		return XT_FAIL(err, ENOENT, "cannot-open",
			       "%s is compressed, and must be unpacked to be read", packed.text);
	if (exists && !S_ISREG(file.st_mode))
		return XT_FAIL(err, EINVAL, "cannot-open", "%s is not a file", path);
	return xt_typed_file_read(path, contents, err);
}

json_t *xt_stored_load(const char *path, struct xt_error *err)
{
	struct xt_buffer contents = { 0 };
	json_error_t fault;
	json_t *root = NULL;

	if (xt_stored_read(path, &contents, err) == 0) {
		const char *text = xt_buffer_borrow_text(&contents);
		size_t mark = strncmp(text, BYTE_ORDER_MARK, 3) == 0 ? 3 : 0;

		root = contents.failed ? NULL
				       : json_loadb(text + mark, contents.len - mark, 0, &fault);
		if (contents.failed)
			(void)XT_FAIL_MEMORY(err);
		else if (!root)
			xt_error_set(err, "damaged", "%s:%d: %s", path, fault.line, fault.text);
		else if (!json_is_object(root))
			xt_error_set(err, "damaged", "%s is not a JSON object", path);
	}
	xt_buffer_release(&contents);
	if (json_is_object(root))
		return root;
	json_decref(root);
	return NULL;
}
