#include "dom0/trace/input/unpack.h"

#include <fcntl.h>
#include <locale.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "dom0/trace/input/libarchive.h"
#include "formats/base/io.h"
#include "formats/base/units.h"

#define NEW_FILE_FLAGS (O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC)
/* Some of Windows' archivers write backslashes. */
#define SEPARATORS "/\\"

enum {
	PIECE_BYTES = 128 * 1024,
	MAX_DEPTH = 3,
	MAX_FILES = 256 * 1024,
	FAULT_NOTES = 5,
	/* For the names that readers add to a folder's path. */
	PATH_SPACE = 256,
};

struct extraction {
	const struct xt_unpacker *unpacker;
	struct xt_input_stream *input;
	const char *name;
	const char *dir;
	unsigned int depth;
	struct xt_error *err;
	struct xt_libarchive lib;
	struct archive *reader;
	ssize_t last_read; /* what xt_input_stream_read() returned */
	bool has_ended;
	size_t fault_count;
	size_t link_count;
	uint8_t piece[PIECE_BYTES];
};

static int unpack_in_place(const struct xt_unpacker *unpacker, const char *path, unsigned int depth,
			   struct xt_error *err);

static la_ssize_t give_input(XT_UNUSED struct archive *reader, void *context, const void **data)
{
	struct extraction *job = context;

	*data = job->piece;
	if (job->last_read >= 0)
		job->last_read =
			xt_input_stream_read(job->input, job->piece, PIECE_BYTES, job->err);
	return job->last_read < 0 ? -1 : job->last_read;
}

static la_int64_t seek_input(XT_UNUSED struct archive *reader, void *context, la_int64_t offset,
			     int whence)
{
	const struct extraction *job = context;
	int64_t reached = xt_input_stream_seek(job->input, offset, whence);

	return reached < 0 ? ARCHIVE_FATAL : reached;
}

/* Count a fault. Returns whether it needs a note. */
static bool count_fault(struct extraction *job)
{
	return job->fault_count++ < FAULT_NOTES;
}

static void leave_out(struct extraction *job, const char *member, const char *cause)
{
	if (count_fault(job))
		xt_note(job->unpacker->notes, "damaged",
			"%s: cannot unpack %.300s (%s), so it is left out", job->name, member,
			cause);
}

/* libarchive has returned @status for the data of @member, or for a header if that is NULL. */
static void take_failure(struct extraction *job, int status, const char *member)
{
	const char *where = member ? "in " : "between two files";

	job->has_ended = status == ARCHIVE_FATAL;
	/* A fault of the layers below has its own message. */
	if (!count_fault(job) || job->last_read < 0 ||
	    (!job->last_read && xt_input_stream_borrow_state(job->input)->lacks_end))
		return;
	if (job->has_ended && !job->last_read)
		xt_note(job->unpacker->notes, "cut-short",
			"%s is cut short %s%.300s; reading what comes before, and any later files are missing",
			job->name, where, member ?: "");
	else
		xt_note(job->unpacker->notes, "damaged",
			"%s cannot be unpacked %s%.300s (%s); what is read from there may be wrong or missing",
			job->name, where, member ?: "",
			xt_libarchive_borrow_cause(&job->lib, job->reader));
}

static bool is_part(const char *part, size_t len, const char *word)
{
	return len == strlen(word) && memcmp(part, word, len) == 0;
}

/* Returns 1 and where @member goes; 0 if it is only what macOS adds; or -ENAMETOOLONG. */
static int choose_path(const struct extraction *job, const char *member, struct xt_path *path)
{
	size_t used = snprintf(path->text, sizeof(path->text), "%s", job->dir);

	for (const char *part = member; *part; part += strspn(part, SEPARATORS)) {
		size_t len = strcspn(part, SEPARATORS);

		if (is_part(part, len, "__MACOSX") || strncmp(part, "._", 2) == 0)
			return 0;
		if (used + len >= PATH_MAX - PATH_SPACE)
			return -ENAMETOOLONG;
		if (len && !is_part(part, len, ".") && !is_part(part, len, ".."))
			used += sprintf(path->text + used, "/%.*s", (int)len, part);
		part += len;
	}
	return 1;
}

static void make_parents(const struct extraction *job, struct xt_path *path)
{
	for (char *slash = path->text + strlen(job->dir);
	     *slash && (slash = strchr(slash + 1, '/'));) {
		*slash = '\0';
		job->unpacker->scratch->files += mkdir(path->text, 0700) == 0;
		*slash = '/';
	}
}

/* errno tells why @member could not be made. Only a fault of its name lets the others go on. */
static int fail_to_create(struct extraction *job, const char *member)
{
	if (errno != EEXIST && errno != ENOTDIR && errno != ENAMETOOLONG && errno != ENOENT &&
	    errno != EPERM && errno != EILSEQ && errno != EINVAL)
		return xt_temporary_fail(job->name, job->err);
	leave_out(job, member, strerror(errno));
	return 0;
}

static int copy_data(struct extraction *job, int fd, uint64_t size, const char *member)
{
	struct xt_scratch *scratch = job->unpacker->scratch;
	int status = ARCHIVE_OK;
	uint64_t end = 0;

	if (xt_temporary_check_space(fd, size, scratch->bytes, job->name, job->err))
		return -ENOSPC;
	while (status == ARCHIVE_OK) {
		const void *block = NULL;
		la_int64_t offset = 0;
		size_t len = 0;

		status = job->lib.archive_read_data_block(job->reader, &block, &len, &offset);
		/* A zip's wrong checksum is a warning, which comes with the last block. */
		if ((status != ARCHIVE_OK && status != ARCHIVE_WARN) || !len)
			continue;
		if (xt_temporary_write(fd, (struct xt_span){ block, len }, offset, scratch->bytes,
				       job->name, job->err))
			return -EIO;
		scratch->bytes += len;
		end = offset + len;
		xt_progress_report(job->unpacker->progress, "unpacking", scratch->bytes, 0);
	}
	if (status != ARCHIVE_EOF)
		take_failure(job, status, member);
	/* A sparse file may end in a hole. */
	else if (end < size && ftruncate(fd, (off_t)size))
		return xt_temporary_fail(job->name, job->err);
	return 0;
}

static int extract_file(struct extraction *job, struct archive_entry *entry, const char *member,
			const char *path)
{
	const char *original = job->lib.archive_entry_hardlink(entry);
	struct xt_path linked;

	if (original && choose_path(job, original, &linked) <= 0)
		return 0;
	/* tar lists a file that it was given twice as a link to itself. */
	if (original && strcmp(linked.text, path) == 0)
		return 0;
	if (unlink(path) == 0)
		xt_note(job->unpacker->notes, "named-twice",
			"%s has %.300s twice; the later one is read", job->name, member);
	if (original)
		return link(linked.text, path) ? fail_to_create(job, member) : 0;

	int fd = open(path, NEW_FILE_FLAGS, 0600);
	if (fd < 0)
		return fail_to_create(job, member);

	int result = copy_data(job, fd, job->lib.archive_entry_size(entry), member);
	xt_close(&fd);
	if (result || job->depth == MAX_DEPTH)
		return result;
	return unpack_in_place(job->unpacker, path, job->depth + 1, job->err);
}

static int extract_entry(struct extraction *job, struct archive_entry *entry)
{
	const char *member = job->lib.archive_entry_pathname(entry);
	mode_t type = job->lib.archive_entry_filetype(entry);
	struct xt_path path;
	int is_wanted = member ? choose_path(job, member, &path) : -EILSEQ;

	if (is_wanted < 0)
		leave_out(job, member ?: "a file's name", strerror(-is_wanted));
	if (is_wanted <= 0 || type == AE_IFDIR)
		return 0;
	if (type != AE_IFREG && !job->lib.archive_entry_hardlink(entry)) {
		if (job->link_count++ < FAULT_NOTES)
			xt_note(job->unpacker->notes, "passed-over",
				"%s: %.300s is a link or a device, and is left out", job->name,
				member);
		return 0;
	}
	if (job->lib.archive_entry_is_encrypted(entry))
		return XT_FAIL(
			job->err, EACCES, "encrypted",
			"%s is encrypted; unpack it with its password, and name what comes out",
			job->name);
	if (++job->unpacker->scratch->files > MAX_FILES)
		return XT_FAIL(
			job->err, E2BIG, "limit",
			"%s unpacks to more than the limit of %s files; unpack it, and name the trace",
			job->name, xt_format_count(MAX_FILES).text);
	make_parents(job, &path);
	return extract_file(job, entry, member, path.text);
}

/* libarchive accepts a tar that stops between two files, without the zeros that end one. */
static bool lacks_end_mark(const struct extraction *job)
{
	const struct xt_libarchive *lib = &job->lib;

	return (lib->archive_format(job->reader) & ARCHIVE_FORMAT_BASE_MASK) ==
		       ARCHIVE_FORMAT_TAR &&
	       lib->archive_filter_bytes(job->reader, 0) ==
		       lib->archive_read_header_position(job->reader);
}

static int extract_all(struct extraction *job)
{
	const struct xt_libarchive *lib = &job->lib;
	bool is_searching = false;
	int result = 0;

	lib->archive_read_set_options(job->reader, "tar:read_concatenated_archives");
	if (xt_input_stream_borrow_state(job->input)->can_seek)
		lib->archive_read_set_seek_callback(job->reader, seek_input);
	if (lib->archive_read_open(job->reader, job, NULL, give_input, NULL) != ARCHIVE_OK)
		take_failure(job, ARCHIVE_FATAL, NULL);
	while (result == 0 && !job->has_ended) {
		struct archive_entry *entry = NULL;
		int status = lib->archive_read_next_header(job->reader, &entry);

		job->has_ended = status == ARCHIVE_EOF;
		if (status == ARCHIVE_EOF && lacks_end_mark(job))
			status = ARCHIVE_FATAL;
		/* A warning is about a name's encoding, or an attribute that we do not keep. */
		if (status == ARCHIVE_OK || status == ARCHIVE_WARN)
			result = extract_entry(job, entry);
		else if (status != ARCHIVE_EOF && !(is_searching && status == ARCHIVE_RETRY))
			take_failure(job, status, NULL);
		is_searching = status == ARCHIVE_RETRY;
	}
	/* Only at the end do a wrong checksum, and a change to the file, show. */
	for (const void *unused; result == 0 && give_input(job->reader, job, &unused) > 0;)
		continue;
	return result ?: job->last_read < 0 ? (int)job->last_read : 0;
}

static int extract(const struct xt_unpacker *unpacker, struct xt_input_stream *input,
		   const char *name, const char *dir, unsigned int depth, struct xt_error *err)
{
	if (mkdir(dir, 0700))
		return xt_temporary_fail(name, err);

	struct extraction *job = malloc(sizeof(*job));
	if (!job)
		return XT_FAIL_MEMORY(err);
	*job = (struct extraction){ unpacker, input, name, dir, depth, err };

	/* libarchive gives a zip's names in the locale's encoding, and ours has only ASCII. */
	locale_t utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", (locale_t)0);
	locale_t before = uselocale(utf8);
	int result = xt_libarchive_load(&job->lib, err);
	if (result == 0) {
		job->reader = xt_libarchive_create_reader(&job->lib, XT_PACKING_ARCHIVE);
		result = job->reader ? extract_all(job) : XT_FAIL_MEMORY(err);
		job->lib.archive_read_free(job->reader);
	}
	uselocale(before);
	if (utf8)
		freelocale(utf8);
	if (job->fault_count > FAULT_NOTES)
		xt_note(unpacker->notes, "damaged", "%s has %s more faults", name,
			xt_format_count(job->fault_count - FAULT_NOTES).text);
	unpacker->scratch->faulty_count +=
		job->fault_count || xt_input_stream_borrow_state(input)->lacks_end;
	free(job);
	return result;
}

int xt_unpack_archive(const struct xt_unpacker *unpacker, struct xt_input_stream *input,
		      const char *name, struct xt_path *dir, struct xt_error *err)
{
	return xt_scratch_add(unpacker->scratch, name, dir, err)
		       ?: extract(unpacker, input, name, dir->text, 1, err);
}

/* It leaves the regular file @fd where it stood. Its faults are told when it is read. */
static bool is_archive(int fd)
{
	off_t start = lseek(fd, 0, SEEK_CUR);
	struct xt_input_stream *input = xt_input_stream_create(fd, "", NULL);
	struct xt_error unused;
	bool is_one = input && xt_input_stream_begin(input, &unused) == 0 &&
		      xt_input_stream_borrow_state(input)->is_archive;

	xt_input_stream_destroy(input);
	lseek(fd, start, SEEK_SET);
	return is_one;
}

static int unpack_file(const struct xt_unpacker *unpacker, int fd, const char *name,
		       const char *dir, unsigned int depth, struct xt_error *err)
{
	struct xt_input_stream *input = xt_input_stream_create(fd, name, unpacker->notes);
	int result = !input ? XT_FAIL_MEMORY(err)
			     : xt_input_stream_begin(input, err)
				       ?: extract(unpacker, input, name, dir, depth, err);

	xt_input_stream_destroy(input);
	return result;
}

/* If the file at @path, in scratch space, is an archive, it becomes the folder of its contents. */
static int unpack_in_place(const struct xt_unpacker *unpacker, const char *path, unsigned int depth,
			   struct xt_error *err)
{
	int fd = open(path, O_RDONLY | O_CLOEXEC);
	int result = fd < 0 ? xt_temporary_fail(path, err) : 0;

	if (result == 0 && is_archive(fd)) {
		unlink(path);
		result = unpack_file(unpacker, fd, path, path, depth, err);
	}
	xt_close(&fd);
	return result;
}

static int copy_pipe(const struct xt_unpacker *unpacker, int from, const char *name,
		     const char *path, struct xt_error *err)
{
	uint8_t *piece = malloc(PIECE_BYTES);
	int to = open(path, NEW_FILE_FLAGS, 0600);
	int result = to < 0 ? xt_temporary_fail(name, err) : piece ? 0 : XT_FAIL_MEMORY(err);
	uint64_t size = 0;

	for (ssize_t got; result == 0 && (got = read(from, piece, PIECE_BYTES));) {
		if (got < 0) {
			result = errno == EINTR ? 0
						: XT_FAIL_ERRNO(err, "cannot-read",
								"cannot read %s", name);
			continue;
		}
		result = xt_temporary_write(to, (struct xt_span){ piece, got }, size, size, name,
					    err);
		size += got;
		xt_progress_report(unpacker->progress, "copying", size, 0);
	}
	xt_close(&to);
	free(piece);
	return result;
}

/*
 * tee() looks into a pipe and takes nothing. A plain capture there need not be read yet, so a slip
 * in a filter shows at once, and not when the pipe ends.
 */
static bool is_capture_on_stdin(void)
{
	uint8_t start[4];
	int ends[2];

	if (pipe2(ends, O_CLOEXEC))
		return false;

	bool is_capture =
		tee(STDIN_FILENO, ends[1], sizeof(start), 0) == sizeof(start) &&
		read(ends[0], start, sizeof(start)) == sizeof(start) &&
		xt_format_variant_begins_with_window((struct xt_span){ start, sizeof(start) });
	close(ends[0]);
	close(ends[1]);
	return is_capture;
}

int xt_unpack_input(const struct xt_unpacker *unpacker, const char *given, struct xt_path *path,
		    struct xt_error *err)
{
	const char *name = NULL;
	struct stat file;
	int result = 0;

	snprintf(path->text, sizeof(path->text), "%s", given);
	if (strcmp(given, "-") == 0 && is_capture_on_stdin())
		return 0;

	/* A folder is not for us, and whoever opens a file next tells why it cannot be. */
	int fd = xt_trace_file_open(given, &name, err);
	if (fd < 0)
		return 0;
	if (fstat(fd, &file) == 0 && !S_ISREG(file.st_mode))
		result = xt_scratch_add(unpacker->scratch, name, path, err)
				 ?: copy_pipe(unpacker, fd, name, path->text, err)
				 ?: unpack_in_place(unpacker, path->text, 1, err);
	else if (is_archive(fd))
		result = xt_scratch_add(unpacker->scratch, name, path, err)
				 ?: unpack_file(unpacker, fd, name, path->text, 1, err);
	xt_close(&fd);
	return result;
}
