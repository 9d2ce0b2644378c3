#include "guest-agent/agent/run_dir.h"

#include <dirent.h>
#include <endian.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "formats/base/clock.h"
#include "formats/base/io.h"

#define STATE_MAGIC 0x4554415453415458 /* "XTASTATE" */
#define DIR_FLAGS (O_RDONLY | O_DIRECTORY | O_CLOEXEC)

enum {
	STATE_VERSION = 1,
	MAX_ABANDONED_RUNS = 8,
	MAX_FILE_BYTES = 32 * 1024 * 1024,
	/* The process that had the run may not yet have seen its channel close. */
	LOCK_WAIT_MS = 5000,
	LOCK_PAUSE_MS = 20,
};

/* The state is little-endian words of 64 bits: these, and then those of each stream. */
enum {
	WORD_MAGIC,
	WORD_VERSION,
	WORD_TIME,
	WORD_IS_COMPLETE,
	WORD_OVERWRITES,
	WORD_NEXT_SERIAL,
	WORD_STREAM_COUNT,
	HEAD_WORDS,
	STREAM_WORDS = sizeof(struct xt_stream_counts) / sizeof(uint64_t),
};

struct abandoned {
	char run[XT_WIRE_RUN_DIGITS + 1];
	time_t changed;
};

static int fail_at(const struct xt_config *config, struct xt_error *err)
{
	bool is_full = errno == ENOSPC || errno == EDQUOT || errno == EFBIG;

	xt_error_set_errno(err, is_full ? "disk-full" : "bad-spool", "cannot write in %.500s",
			   config->spool);
	return is_full ? -ENOSPC : -EIO;
}

static int open_parent(const struct xt_config *config)
{
	char path[sizeof(config->spool)];

	snprintf(path, sizeof(path), "%s", config->spool);
	for (char *slash = path; (slash = strchr(slash + 1, '/')) && slash[1];) {
		*slash = '\0';
		mkdir(path, 0755);
		*slash = '/';
	}
	return mkdir(path, 0700) && errno != EEXIST ? -1 : open(path, DIR_FLAGS);
}

/* Returns the folder's descriptor, or -1 with errno set. */
static int lock_dir(int parent, const char *run)
{
	int dir = openat(parent, run, DIR_FLAGS | O_NOFOLLOW);

	if (dir >= 0 && flock(dir, LOCK_EX | LOCK_NB))
		xt_close(&dir);
	return dir;
}

static int open_file(const struct xt_run_dir *run_dir, const char *name, int flags)
{
	return openat(run_dir->dir, name, flags | O_CLOEXEC | O_NOFOLLOW, 0600);
}

static int make_dir(struct xt_run_dir *run_dir, const struct xt_config *config,
		    struct xt_error *err)
{
	if (run_dir->parent < 0)
		run_dir->parent = open_parent(config);
	if (run_dir->parent < 0 || mkdirat(run_dir->parent, run_dir->run, 0700)) {
		if (errno != EEXIST)
			return fail_at(config, err);
		return XT_FAIL(err, EEXIST, "run-exists", "%.500s has a run called %s already",
			       config->spool, run_dir->run);
	}
	run_dir->dir = openat(run_dir->parent, run_dir->run, DIR_FLAGS | O_NOFOLLOW);
	/* Wait for the lock, since xt_run_dir_tidy() in another process may hold it briefly. */
	if (run_dir->dir < 0 || flock(run_dir->dir, LOCK_EX))
		return fail_at(config, err);
	return 0;
}

int xt_run_dir_create(struct xt_run_dir *run_dir, const struct xt_config *config, const char *run,
		      struct xt_span classes, struct xt_error *err)
{
	snprintf(run_dir->run, sizeof(run_dir->run), "%s", run);

	int result = run_dir->dir < 0 ? make_dir(run_dir, config, err) : 0;
	if (result)
		return result;

	int fd = open_file(run_dir, "classes", O_WRONLY | O_CREAT | O_TRUNC);
	if (fd >= 0 && xt_write_all(fd, classes.data, classes.len) == 0)
		run_dir->state = open_file(run_dir, "state", O_RDWR | O_CREAT);
	run_dir->class_bytes = classes.len;
	xt_close(&fd);
	return run_dir->state < 0 ? fail_at(config, err) : 0;
}

int xt_run_dir_save_classes(struct xt_run_dir *run_dir, struct xt_span classes)
{
	if (classes.len <= run_dir->class_bytes)
		return 0;

	int fd = open_file(run_dir, "classes", O_WRONLY);
	int result =
		fd < 0 || xt_pwrite_all(fd, classes.data + run_dir->class_bytes,
					classes.len - run_dir->class_bytes, run_dir->class_bytes)
			? xt_negative(-errno)
			: 0;
	xt_close(&fd);
	run_dir->class_bytes = result ? run_dir->class_bytes : classes.len;
	return result;
}

static void add_words(struct xt_buffer *out, const void *words, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		uint64_t word = htole64(((const uint64_t *)words)[i]);

		xt_buffer_add(out, &word, sizeof(word));
	}
}

static bool take_words(struct xt_span *in, void *words, size_t count)
{
	if (!xt_span_take(in, words, count * sizeof(uint64_t)))
		return false;
	for (uint64_t *word = words; count--; word++)
		*word = le64toh(*word);
	return true;
}

int xt_run_dir_save(const struct xt_run_dir *run_dir, const struct xt_run_state *state,
		    const struct xt_packet_writer *writer)
{
	const uint64_t head[HEAD_WORDS] = {
		[WORD_MAGIC] = STATE_MAGIC,
		[WORD_VERSION] = STATE_VERSION,
		[WORD_TIME] = state->time,
		[WORD_IS_COMPLETE] = state->is_complete,
		[WORD_OVERWRITES] = writer->limit.overwrites,
		[WORD_NEXT_SERIAL] = writer->spool.next_serial,
		[WORD_STREAM_COUNT] = writer->stream_count,
	};
	struct xt_buffer out = { 0 };
	int result = 0;

	add_words(&out, head, HEAD_WORDS);
	for (size_t i = 0; i < writer->stream_count; i++)
		add_words(&out, &writer->streams[i].counts, STREAM_WORDS);
	if (out.failed || xt_pwrite_all(run_dir->state, out.data, out.len, 0))
		result = out.failed ? -ENOMEM : -errno;
	xt_buffer_release(&out);
	return result;
}

int xt_run_dir_open(struct xt_run_dir *run_dir, const struct xt_config *config, const char *run,
		    uint64_t extra_wait_ns, struct xt_error *err)
{
	uint64_t deadline_ns = xt_monotonic_ns() + LOCK_WAIT_MS * XT_NS_PER_MS + extra_wait_ns;

	snprintf(run_dir->run, sizeof(run_dir->run), "%s", run);
	run_dir->parent = open(config->spool, DIR_FLAGS);
	while (run_dir->parent >= 0 && xt_monotonic_ns() < deadline_ns) {
		run_dir->dir = lock_dir(run_dir->parent, run);
		if (run_dir->dir >= 0 || errno != EWOULDBLOCK)
			break;
		xt_sleep_ns(LOCK_PAUSE_MS * XT_NS_PER_MS);
		errno = EWOULDBLOCK;
	}
	if (run_dir->dir >= 0)
		run_dir->state = open_file(run_dir, "state", O_RDWR);
	if (run_dir->state >= 0)
		return 0;
	if (errno == EWOULDBLOCK)
		return XT_FAIL(
			err, EBUSY, "run-busy",
			"another channel has the run %s; wait for its session or its pull to end",
			run);
	if (errno == ENOENT)
		return XT_FAIL(
			err, ENOENT, "no-run",
			"the agent has no data of the run %s; it is deleted after keep-abandoned, and a spool in memory is lost at a reboot",
			run);
	return XT_FAIL_ERRNO(err, "bad-spool", "cannot open %.500s/%s", config->spool, run);
}

static bool read_file(const struct xt_run_dir *run_dir, const char *name,
		      struct xt_buffer *contents)
{
	int fd = open_file(run_dir, name, O_RDONLY);
	struct stat status;
	bool is_read = fd >= 0 && fstat(fd, &status) == 0 && status.st_size <= MAX_FILE_BYTES &&
		       xt_buffer_reserve(contents, status.st_size + 1) &&
		       xt_pread_all(fd, contents->data, status.st_size, 0) == 0;

	contents->len = is_read ? status.st_size : 0;
	xt_close(&fd);
	return is_read;
}

static bool take_state(struct xt_span in, int dir, struct xt_run_state *state,
		       struct xt_packet_writer *writer)
{
	uint64_t head[HEAD_WORDS];

	if (!take_words(&in, head, HEAD_WORDS) || head[WORD_MAGIC] != STATE_MAGIC ||
	    head[WORD_VERSION] != STATE_VERSION || !head[WORD_STREAM_COUNT] ||
	    head[WORD_STREAM_COUNT] > XT_PACKET_MAX_STREAMS)
		return false;

	/* Only counts are added from now on, which no limit holds back. */
	const struct xt_limit limit = { INT64_MAX, head[WORD_OVERWRITES] };
	if (xt_packet_writer_init(writer, &limit, head[WORD_STREAM_COUNT], dir))
		return false;
	*state = (struct xt_run_state){ head[WORD_TIME], head[WORD_IS_COMPLETE] };
	writer->spool.next_serial = head[WORD_NEXT_SERIAL];
	for (size_t i = 0; i < writer->stream_count; i++) {
		if (!take_words(&in, &writer->streams[i].counts, STREAM_WORDS))
			return false;
	}
	return true;
}

/* Drop the last class if it is torn, as it is if the agent died while writing it. */
static bool drop_torn_class(struct xt_buffer *classes)
{
	struct xt_span in = xt_buffer_borrow(classes);
	struct xt_wire_message message;
	struct xt_error unused;
	int result;

	while ((result = xt_wire_take(&in, &message, &unused)) == 0) {
		if (message.type != XT_WIRE_CLASS)
			return false;
	}
	classes->len -= in.len;
	return result == -EAGAIN;
}

int xt_run_dir_load(const struct xt_run_dir *run_dir, struct xt_buffer *classes,
		    struct xt_run_state *state, struct xt_packet_writer *writer,
		    struct xt_error *err)
{
	struct xt_buffer saved = { 0 };
	bool is_good = read_file(run_dir, "classes", classes) && drop_torn_class(classes) &&
		       read_file(run_dir, "state", &saved) &&
		       take_state(xt_buffer_borrow(&saved), run_dir->dir, state, writer);

	xt_buffer_release(&saved);
	if (!is_good)
		return XT_FAIL(err, EBADMSG, "bad-spool",
			       "the agent's data of the run %s is damaged, or from another release",
			       run_dir->run);
	return xt_packet_writer_load(writer, err);
}

void xt_run_dir_close(struct xt_run_dir *run_dir)
{
	xt_close(&run_dir->state);
	xt_close(&run_dir->dir);
	xt_close(&run_dir->parent);
}

static void delete_run(int parent, int dir, const char *run)
{
	struct dirent **entries;
	int count = scandirat(dir, ".", &entries, NULL, NULL);

	/* The state goes first, so that a half-deleted run is never resumed. */
	unlinkat(dir, "state", 0);
	for (int i = 0; i < count; i++) {
		unlinkat(dir, entries[i]->d_name, 0);
		free(entries[i]);
	}
	if (count >= 0)
		free(entries);
	unlinkat(parent, run, AT_REMOVEDIR);
}

void xt_run_dir_delete(struct xt_run_dir *run_dir)
{
	if (run_dir->dir >= 0)
		delete_run(run_dir->parent, run_dir->dir, run_dir->run);
	xt_run_dir_close(run_dir);
}

static int is_run(const struct dirent *entry)
{
	return xt_wire_is_run(entry->d_name);
}

static int compare_newest_first(const void *first, const void *second)
{
	const struct abandoned *a = first;
	const struct abandoned *b = second;

	return XT_COMPARE(b->changed, a->changed);
}

static bool is_abandoned(int parent, const char *run, struct abandoned *found)
{
	int dir = lock_dir(parent, run);
	struct stat status;
	bool is_found =
		dir >= 0 && (fstatat(dir, "state", &status, 0) == 0 || fstat(dir, &status) == 0);

	xt_close(&dir);
	if (is_found) {
		memcpy(found->run, run, sizeof(found->run));
		found->changed = status.st_mtime;
	}
	return is_found;
}

static void delete_abandoned(int parent, const struct abandoned *runs, size_t count,
			     const struct xt_config *config)
{
	time_t oldest = time(NULL) - (time_t)(config->keep_abandoned_ns / XT_NS_PER_S);

	for (size_t i = 0; i < count; i++) {
		int dir = i >= MAX_ABANDONED_RUNS || runs[i].changed < oldest
				  ? lock_dir(parent, runs[i].run)
				  : -1;

		if (dir >= 0)
			delete_run(parent, dir, runs[i].run);
		xt_close(&dir);
	}
}

int xt_run_dir_tidy(const struct xt_config *config, struct xt_error *err)
{
	struct dirent **entries;
	int parent = open_parent(config);
	int count = parent < 0 ? -1 : scandirat(parent, ".", &entries, is_run, NULL);

	if (count < 0) {
		xt_close(&parent);
		return fail_at(config, err);
	}

	struct abandoned *runs = calloc(count + 1, sizeof(*runs));
	size_t found = 0;
	for (int i = 0; i < count; i++) {
		found += runs && is_abandoned(parent, entries[i]->d_name, &runs[found]);
		free(entries[i]);
	}
	if (found) {
		XT_SORT(runs, found, compare_newest_first);
		delete_abandoned(parent, runs, found, config);
	}
	free(runs);
	free(entries);
	xt_close(&parent);
	return 0;
}
