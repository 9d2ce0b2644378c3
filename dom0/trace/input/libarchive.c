#include "dom0/trace/input/libarchive.h"

#define SONAME "libarchive.so.13"

int xt_libarchive_load(struct xt_libarchive *lib, struct xt_error *err)
{
	void *library = dlopen(SONAME, RTLD_LAZY | RTLD_NODELETE);
	bool has_all = library;

#define FIND(function) lib->function = xt_find_function(library, #function, &has_all);
	XT_LIBARCHIVE_FUNCTIONS(FIND)
	if (has_all)
		return 0;
	return XT_FAIL(err, ENOENT, "no-libarchive",
		       "bzip2, xz, tar and zip need libarchive (%s); install it", dlerror());
}

struct archive *xt_libarchive_create_reader(const struct xt_libarchive *lib, int packings)
{
	struct archive *reader = lib->archive_read_new();

	/* Enable only these formats. For some others, libarchive would run external programs. */
	if (reader && packings & XT_PACKING_COMPRESSED) {
		lib->archive_read_support_filter_bzip2(reader);
		lib->archive_read_support_filter_xz(reader);
		lib->archive_read_support_format_empty(reader);
		lib->archive_read_support_format_raw(reader);
	}
	if (reader && packings & XT_PACKING_ARCHIVE) {
		lib->archive_read_support_format_tar(reader);
		lib->archive_read_support_format_zip(reader);
	}
	return reader;
}

int xt_libarchive_identify(const struct xt_libarchive *lib, struct xt_span start)
{
	struct archive *reader =
		xt_libarchive_create_reader(lib, XT_PACKING_COMPRESSED | XT_PACKING_ARCHIVE);
	struct archive_entry *entry = NULL;
	int packing = 0;

	if (!reader)
		return -ENOMEM;
	/* Any bytes open as raw ones. Only a decompressor fails, for want of the rest. */
	if (lib->archive_read_open_memory(reader, start.data, start.len) != ARCHIVE_OK ||
	    lib->archive_filter_count(reader) > 1)
		packing = XT_PACKING_COMPRESSED;
	/* A capture whose start was zeroed looks like an empty tar. */
	else if (lib->archive_read_next_header(reader, &entry) != ARCHIVE_EOF &&
		 lib->archive_format(reader) != ARCHIVE_FORMAT_RAW)
		packing = XT_PACKING_ARCHIVE;
	lib->archive_read_free(reader);
	return packing;
}

const char *xt_libarchive_borrow_cause(const struct xt_libarchive *lib, struct archive *reader)
{
	return lib->archive_error_string(reader) ?: "no cause is given";
}
