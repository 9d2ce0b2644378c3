/*
 * libarchive, loaded when an input first turns out not to be a plain capture
 *
 * Distributions build it with libxml2. Linking it would make every command map and relocate all
 * that, `xentrail record` in dom0 too.
 */
#pragma once

#include <archive.h>
#include <archive_entry.h>

#include "formats/base/error.h"
#include "formats/base/on_demand.h"

#define XT_LIBARCHIVE_FUNCTIONS(EACH)           \
	EACH(archive_entry_filetype)            \
	EACH(archive_entry_hardlink)            \
	EACH(archive_entry_is_encrypted)        \
	EACH(archive_entry_pathname)            \
	EACH(archive_entry_size)                \
	EACH(archive_error_string)              \
	EACH(archive_filter_bytes)              \
	EACH(archive_filter_count)              \
	EACH(archive_format)                    \
	EACH(archive_read_data_block)           \
	EACH(archive_read_free)                 \
	EACH(archive_read_header_position)      \
	EACH(archive_read_new)                  \
	EACH(archive_read_next_header)          \
	EACH(archive_read_open)                 \
	EACH(archive_read_open_memory)          \
	EACH(archive_read_set_options)          \
	EACH(archive_read_set_seek_callback)    \
	EACH(archive_read_support_filter_bzip2) \
	EACH(archive_read_support_filter_xz)    \
	EACH(archive_read_support_format_empty) \
	EACH(archive_read_support_format_raw)   \
	EACH(archive_read_support_format_tar)   \
	EACH(archive_read_support_format_zip)

struct xt_libarchive {
	XT_LIBARCHIVE_FUNCTIONS(XT_FUNCTION_POINTER)
};

/* What a reader is to undo. They may be combined. */
enum {
	XT_PACKING_COMPRESSED = 1,
	XT_PACKING_ARCHIVE = 2,
};

/* The library then stays loaded. */
int xt_libarchive_load(struct xt_libarchive *lib, struct xt_error *err);

/* NULL means no memory. */
struct archive *xt_libarchive_create_reader(const struct xt_libarchive *lib, int packings);

/* The packing of a file that begins with @start; 0 for none; or -ENOMEM. */
int xt_libarchive_identify(const struct xt_libarchive *lib, struct xt_span start);

/* Why @reader last failed. */
const char *xt_libarchive_borrow_cause(const struct xt_libarchive *lib, struct archive *reader);
