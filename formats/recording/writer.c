#include "formats/recording/writer.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/utsname.h>
#include <time.h>
#include <unistd.h>

#include "formats/base/clock.h"
#include "formats/base/destination.h"
#include "formats/base/io.h"
#include "formats/recording/contents.h"

#define MANIFEST "manifest.json"
#define FORMAT "xentrail-recording"

enum {
	VERSION = 1,
	/* For the names of what lies in it. */
	PATH_SPACE = 256,
};

static int name_dir(struct xt_recording_writer *recording, const char *path, struct xt_error *err)
{
	size_t len = strlen(path);

	*recording = (struct xt_recording_writer){ .dir = -1, .nodes = -1 };
	while (len > 1 && path[len - 1] == '/')
		len--;
	if (!len || len >= PATH_MAX - PATH_SPACE)
		return XT_FAIL(err, ENAMETOOLONG, "cannot-open",
			       "the name of the recording is empty or too long");
	memcpy(recording->path, path, len);
	return 0;
}

static int lock_dir(struct xt_recording_writer *recording, struct xt_error *err)
{
	recording->dir = open(recording->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (recording->dir < 0)
		return XT_FAIL_ERRNO(err, "cannot-open", "cannot open the folder %s",
				     recording->path);
	if (flock(recording->dir, LOCK_EX | LOCK_NB) && errno == EWOULDBLOCK)
		return XT_FAIL(err, EBUSY, "in-use", "another xentrail is writing to %s",
			       recording->path);
	return 0;
}

static int open_nodes(struct xt_recording_writer *recording, struct xt_error *err)
{
	mkdirat(recording->dir, "nodes", 0700);
	recording->nodes =
		openat(recording->dir, "nodes", O_RDONLY | O_DIRECTORY | O_CLOEXEC | O_NOFOLLOW);
	return recording->nodes < 0
		       ? XT_FAIL_ERRNO(err, "cannot-open", "cannot make %s/nodes", recording->path)
		       : 0;
}

static json_t *begin_manifest(struct xt_recording_writer *recording,
			      const struct xt_recording_writer_origin *home)
{
	struct utsname host = { 0 };
	struct timespec now;

	uname(&host);
	clock_gettime(CLOCK_REALTIME, &now);

	struct xt_label time = xt_wall_time();
	recording->cpu_khz = home->cpu_khz;
	recording->wall_ns_at_zero = (int64_t)(now.tv_sec * XT_NS_PER_S + now.tv_nsec -
					       xt_cycles_to_ns(home->tsc, home->cpu_khz));
	return json_pack("{s:s,s:i,s:o,s:o,s:I,s:s,s:o,s:[],s:[]}", "format", FORMAT, "version",
			 VERSION, "host", xt_json_file_text(host.nodename), "home_domain",
			 xt_json_file_domain(home->domain), "cpu_khz", (json_int_t)home->cpu_khz,
			 "time", time.text, "tsc", xt_json_file_tsc(home->tsc), "probes",
			 "left_out");
}

int xt_recording_writer_create(struct xt_recording_writer *recording, const char *path,
			       const struct xt_recording_writer_origin *home, struct xt_error *err)
{
	if (name_dir(recording, path, err))
		return -EINVAL;
	recording->was_created = mkdir(recording->path, 0700) == 0;
	if (!recording->was_created && errno != EEXIST)
		return XT_FAIL_ERRNO(err, "cannot-open", "cannot make the folder %s",
				     recording->path);
	if (lock_dir(recording, err))
		return -EIO;
	if (!xt_dir_is_empty(recording->path, "lost+found"))
		return XT_FAIL(
			err, EEXIST, "not-empty",
			"%s is not empty, and a recording overwrites nothing; name a new folder",
			recording->path);
	recording->manifest = begin_manifest(recording, home);
	return recording->manifest ? open_nodes(recording, err) : XT_FAIL_MEMORY(err);
}

int xt_recording_writer_reopen(struct xt_recording_writer *recording, const char *path,
			       struct xt_error *err)
{
	char format[32];

	if (name_dir(recording, path, err) || lock_dir(recording, err))
		return -EIO;
	recording->manifest = xt_json_file_read(recording->dir, MANIFEST);
	xt_json_file_get_text(recording->manifest, "format", format, sizeof(format));
	recording->cpu_khz = xt_json_file_get_number(recording->manifest, "cpu_khz");
	if (strcmp(format, FORMAT) != 0 || !recording->cpu_khz)
		return XT_FAIL(err, EINVAL, "not-a-recording",
			       "%s has no valid " MANIFEST
			       "; name a folder that `record --on` made",
			       recording->path);
	if (xt_json_file_get_number(recording->manifest, "version") != VERSION)
		return XT_FAIL(err, EPROTONOSUPPORT, "newer-format",
			       "%s is of a later version than %d; use the xentrail that made it",
			       recording->path, VERSION);
	return open_nodes(recording, err);
}

int xt_recording_writer_create_snapshot(struct xt_recording_writer *snapshot,
					const struct xt_recording_writer *original, const char *dir,
					struct xt_error *err)
{
	*snapshot = *original;
	snapshot->dir = -1;
	snapshot->nodes = -1;
	snapshot->manifest = json_deep_copy(original->manifest);

	size_t len = strlen(original->path);
	if (dir)
		snprintf(snapshot->path, sizeof(snapshot->path), "%s", dir);
	for (unsigned int number = 1; !dir; number++) {
		snprintf(snapshot->path + len, sizeof(snapshot->path) - len, ".snap%u", number);
		if (mkdir(snapshot->path, 0700) == 0)
			break;
		if (errno != EEXIST)
			return XT_FAIL_ERRNO(err, "cannot-open", "cannot make the folder %s",
					     snapshot->path);
	}
	snapshot->was_created = true;
	return lock_dir(snapshot, err) ?: open_nodes(snapshot, err);
}

void xt_recording_writer_add_probe(struct xt_recording_writer *recording, const char *text)
{
	json_array_append_new(json_object_get(recording->manifest, "probes"),
			      xt_json_file_text(text));
}

void xt_recording_writer_leave_out(struct xt_recording_writer *recording, const char *node,
				   const struct xt_error *reason)
{
	json_array_append_new(json_object_get(recording->manifest, "left_out"),
			      json_pack("{s:o,s:s,s:o}", "node", xt_json_file_text(node), "tag",
					reason->tag, "text", xt_json_file_text(reason->text)));
}

static int write_manifest(struct xt_recording_writer *recording, struct xt_error *err)
{
	json_t *manifest = recording->manifest;

	xt_contents_add_pulled(json_object_get(manifest, "pulled"),
			       json_object_get(manifest, "runs"), recording->nodes);
	if (xt_json_file_write(recording->dir, MANIFEST, manifest, true))
		return XT_FAIL_ERRNO(err, errno == ENOSPC ? "disk-full" : "cannot-write",
				     "cannot write %s/" MANIFEST, recording->path);
	return 0;
}

int xt_recording_writer_list_pulled(struct xt_recording_writer *recording, struct xt_error *err)
{
	return json_object_get(recording->manifest, "pulled") ? write_manifest(recording, err) : 0;
}

int xt_recording_writer_save(struct xt_recording_writer *recording, bool is_complete,
			     struct xt_error *err)
{
	json_t *manifest = recording->manifest;

	json_object_del(manifest, "capture");
	json_object_del(manifest, "runs");
	json_object_del(manifest, "pulled");
	if (is_complete) {
		json_object_set_new(manifest, "capture",
				    xt_contents_describe_capture(recording->dir));
		json_object_set_new(manifest, "runs", xt_contents_list_runs(recording->nodes));
		json_object_set_new(manifest, "pulled", json_object());
	}
	json_object_set_new(manifest, "is_complete", json_boolean(is_complete));
	return write_manifest(recording, err);
}

static uint64_t measure_space(const struct xt_recording_writer *recording)
{
	struct statvfs disk;

	/* Some file systems have no size. */
	if (fstatvfs(recording->dir, &disk) || !disk.f_blocks)
		return UINT64_MAX;

	uint64_t free_bytes = (uint64_t)disk.f_bavail * disk.f_frsize;
	return free_bytes - xt_min(free_bytes, recording->reserve_bytes);
}

bool xt_recording_writer_claim_space(struct xt_recording_writer *recording, uint64_t bytes)
{
	if (recording->sure_space_bytes < bytes)
		recording->sure_space_bytes = xt_min(measure_space(recording), 4 * XT_MIB);
	if (recording->sure_space_bytes < bytes)
		return false;
	recording->sure_space_bytes -= bytes;
	return true;
}

void xt_recording_writer_discard(struct xt_recording_writer *recording)
{
	if (recording->nodes < 0 || !*recording->path ||
	    unlinkat(recording->dir, "nodes", AT_REMOVEDIR))
		return;
	unlinkat(recording->dir, MANIFEST, 0);
	unlinkat(recording->dir, XT_CAPTURE_FILE, 0);
	if (recording->was_created)
		rmdir(recording->path);
}

void xt_recording_writer_release(struct xt_recording_writer *recording)
{
	if (!*recording->path)
		return;
	xt_close(&recording->nodes);
	xt_close(&recording->dir);
	json_decref(recording->manifest);
	*recording = (struct xt_recording_writer){ 0 };
}
