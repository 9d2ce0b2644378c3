#include "dom0/collect/flight.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "dom0/collect/budget.h"
#include "formats/base/clock.h"
#include "formats/base/io.h"

#define FILE_PREFIX "xentrail-flight-"
#define ANONYMOUS_NAME "xentrail-flight"

/*
 * Two slots for the description follow the shared ring. The header's description field holds a
 * serial number, whose lowest bit picks the slot, above 32 bits of length.
 */
#define SLOT_BYTES (32 * XT_MIB)
/* Of each, enough for a thousand domains is claimed with the ring. */
#define CLAIMED_SLOT_BYTES (256 * XT_KIB)

static uint64_t slot_offset(const struct xt_shm_ring *shm, uint64_t serial)
{
	return XT_SHM_RING_HEADER_BYTES + shm->shape.capacity + serial % 2 * SLOT_BYTES;
}

/* A page of tmpfs that could not be had later would kill the rings' owner with SIGBUS. */
static int claim_memory(const struct xt_shm_ring *shm, const char *place, struct xt_error *err)
{
	int code =
		posix_fallocate(shm->fd, 0, (off_t)(slot_offset(shm, 0) + CLAIMED_SLOT_BYTES))
			?: posix_fallocate(shm->fd, (off_t)slot_offset(shm, 1), CLAIMED_SLOT_BYTES);

	if (code)
		return XT_FAIL(err, ENOSPC, "no-room-for-ring",
			       "%s cannot hold a flight recorder of %s: %s", place,
			       xt_format_size(shm->shape.capacity).text, strerror(code));
	return 0;
}

/* No tmpfs limits it, and claiming too much would have Linux kill dom0's other processes. */
static int create_anonymous(uint64_t capacity, struct xt_error *err)
{
	uint64_t available = xt_read_available_memory();

	if (capacity > available / 4 * 3)
		return XT_FAIL(
			err, ENOMEM, "no-room-for-ring",
			"a flight recorder of %s would take more than three quarters of the %s of memory that is available",
			xt_format_size(capacity).text, xt_format_size(available).text);

	int fd = memfd_create(ANONYMOUS_NAME, MFD_CLOEXEC);
	return fd < 0 ? XT_FAIL_ERRNO(err, "no-memory", "cannot create a flight recorder") : fd;
}

static int create_in_dir(const char *dir, struct xt_error *err)
{
	int fd = open(dir, O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);

	return fd < 0 ? XT_FAIL_ERRNO(err, "cannot-open", "cannot create a flight recorder in %s",
				      dir)
		      : fd;
}

int xt_flight_publish(struct xt_flight *flight, struct xt_error *err)
{
	char unnamed[64];

	snprintf(unnamed, sizeof(unnamed), "/proc/self/fd/%d", flight->shm.fd);
	/* The lock is on a file of its own, because the rings' owner shares the shared ring's. */
	flight->alive_fd = open(unnamed, O_WRONLY | O_CLOEXEC);
	if (flight->is_anonymous)
		snprintf(flight->path, sizeof(flight->path), "/proc/self/fd/%d", flight->alive_fd);
	if (flight->alive_fd < 0 || xt_shm_ring_lock(flight->alive_fd, XT_SHM_RING_LOCK_ALIVE) ||
	    (!flight->is_anonymous &&
	     linkat(AT_FDCWD, unnamed, AT_FDCWD, flight->path, AT_SYMLINK_FOLLOW)))
		return XT_FAIL_ERRNO(err, "cannot-open", "cannot create %s", flight->path);
	return 0;
}

int xt_flight_create(struct xt_flight *flight, const char *dir, struct xt_shm_ring_shape shape,
		     struct xt_error *err)
{
	const char *place = dir ?: "memory";

	*flight = (struct xt_flight){ .alive_fd = -1,
				      .is_anonymous = !dir,
				      .describing = PTHREAD_MUTEX_INITIALIZER };
	shape.capacity += xt_shm_ring_closing_bytes(shape.cpu_count);
	snprintf(flight->path, sizeof(flight->path), "%s/" FILE_PREFIX "%d-%" PRIx64, place,
		 getpid(), xt_monotonic_ns());

	int fd = dir ? create_in_dir(dir, err) : create_anonymous(shape.capacity, err);
	if (fd < 0)
		return fd;

	int result = xt_shm_ring_format(&flight->shm, fd, &shape, err)
			     ?: claim_memory(&flight->shm, place, err);
	if (result)
		xt_flight_close(flight, false);
	return result;
}

int xt_flight_describe(struct xt_flight *flight, struct xt_metadata *metadata, struct xt_error *err)
{
	struct xt_shm_ring *shm = &flight->shm;
	struct xt_buffer records = { 0 };
	int result = 0;

	pthread_mutex_lock(&flight->describing);
	uint64_t serial = (shm->header->description >> 32) + 1;
	xt_metadata_encode(metadata, 0, true, &records);
	if (records.failed || records.len > SLOT_BYTES)
		result = XT_FAIL(err, ENOMEM, "no-memory", "no room to describe the host in %s",
				 flight->path);
	else if (xt_pwrite_all(shm->fd, records.data, records.len, slot_offset(shm, serial)))
		result = XT_FAIL_ERRNO(err, "write-failed", "cannot describe the host in %s",
				       flight->path);
	else
		shm->header->description = serial << 32 | records.len;
	pthread_mutex_unlock(&flight->describing);

	xt_buffer_release(&records);
	return result;
}

void xt_flight_close(struct xt_flight *flight, bool is_saved)
{
	if (!flight->shm.header)
		return;
	if (is_saved && !flight->is_anonymous)
		unlink(flight->path);
	xt_close(&flight->alive_fd);
	xt_shm_ring_close(&flight->shm);
}

uint64_t xt_flight_held_ns(const struct xt_shm_ring *shm)
{
	uint64_t oldest_tsc = shm->header->oldest_tsc;
	uint64_t newest_tsc = shm->header->newest_tsc;

	if (!oldest_tsc || newest_tsc < oldest_tsc || !shm->shape.cpu_khz)
		return 0;
	return xt_cycles_to_ns(newest_tsc - oldest_tsc, shm->shape.cpu_khz);
}

static struct xt_shortfall measure_shortfall(const struct xt_shm_ring *shm, uint64_t forgotten_tsc,
					     uint64_t newest_tsc)
{
	const struct xt_shm_ring_shape *shape = &shm->shape;
	uint64_t cycles = newest_tsc - xt_min(newest_tsc, forgotten_tsc);
	uint64_t held_ns = shape->cpu_khz ? xt_cycles_to_ns(cycles, shape->cpu_khz) : UINT64_MAX;

	if (held_ns >= shape->keep_ns)
		return (struct xt_shortfall){ 0 };
	return (struct xt_shortfall){ shape->keep_ns, held_ns, shape->limit };
}

struct xt_shortfall xt_flight_measure_shortfall(const struct xt_shm_ring *shm)
{
	if (!shm->header->forgot_early)
		return (struct xt_shortfall){ 0 };
	return measure_shortfall(shm, shm->header->forgotten_tsc, shm->header->newest_tsc);
}

static int read_description(const struct xt_shm_ring *shm, struct xt_buffer *records,
			    struct xt_error *err)
{
	uint64_t where;

	/* If it changed meanwhile, the session may have begun to reuse the slot that we read. */
	do {
		where = shm->header->description;
		size_t len = (uint32_t)where;
		uint8_t *space =
			len <= SLOT_BYTES && len % 4 == 0 ? xt_buffer_reserve(records, len) : NULL;

		if (!space || xt_pread_all(shm->fd, space, len, slot_offset(shm, where >> 32)))
			return XT_FAIL(err, EBADMSG, "bad-recorder", "its description is damaged");
	} while (where != shm->header->description);
	records->len += (uint32_t)where;
	return 0;
}

static bool links_to_anonymous(const char *path)
{
	char target[64] = "";

	return strncmp(path, "/proc/", strlen("/proc/")) == 0 &&
	       readlink(path, target, sizeof(target) - 1) > 0 &&
	       strcmp(target, "/memfd:" ANONYMOUS_NAME " (deleted)") == 0;
}

static int open_recorder(const char *path, struct xt_shm_ring *shm, struct xt_error *err)
{
	/* Anybody can make a name in /dev/shm, such as a link to one of root's files. */
	int fd = open(path, O_RDWR | O_CLOEXEC | O_NONBLOCK |
				    (links_to_anonymous(path) ? 0 : O_NOFOLLOW));
	if (fd < 0)
		return XT_FAIL_ERRNO(err, "cannot-open", "cannot open it");

	int result = xt_shm_ring_open(shm, fd, err);
	if (result == 0 && !shm->shape.limit)
		result = XT_FAIL(err, EBADMSG, "bad-recorder",
				 "this is not a flight recorder's memory");
	return result;
}

int xt_snapshot_take(struct xt_snapshot *snapshot, const char *path, struct xt_error *err)
{
	*snapshot = (struct xt_snapshot){ 0 };

	int result = open_recorder(path, &snapshot->shm, err);
	uint64_t earlier_pass_end = result ? 0 : snapshot->shm.header->pass_end;
	if (result == 0)
		result = xt_shm_ring_pin(&snapshot->shm, &snapshot->cursor, err);
	if (result == 0) {
		/* After the pin, so that it is not too early. */
		snapshot->forgotten_tsc = snapshot->shm.header->forgotten_tsc;
		snapshot->forgot_early = snapshot->shm.header->forgot_early;
		snapshot->is_recovered =
			!xt_shm_ring_is_locked(snapshot->shm.fd, XT_SHM_RING_LOCK_ALIVE);
		uint64_t pass_end = snapshot->shm.header->pass_end;
		snapshot->pass_end = pass_end <= snapshot->cursor.end ? pass_end : earlier_pass_end;
		result = read_description(&snapshot->shm, &snapshot->description, err);
	}
	if (result)
		xt_error_prefix(err, "%s", path);
	snapshot->cpu_khz = snapshot->shm.shape.cpu_khz;
	return result;
}

static int write_description(struct xt_snapshot *snapshot, struct xt_output *output,
			     struct xt_error *err)
{
	struct xt_shm_ring_cursor ahead = snapshot->cursor;
	const struct xt_entry *first = NULL;
	struct xt_kv item = { 0 };

	if (!snapshot->description.len)
		return 0;
	xt_kv_add_text(&item, "kind", "snapshot");
	xt_kv_add_text(&item, "time", xt_wall_time().text);
	if (snapshot->is_recovered)
		xt_kv_add_number(&item, "recovered", 1);
	if (snapshot->shm.header->overwritten)
		xt_kv_add_number(&item, "overwritten", snapshot->shm.header->overwritten);
	if (snapshot->cursor.at || snapshot->forgotten_tsc)
		xt_kv_add_tsc(&item, "whole_from_tsc", snapshot->forgotten_tsc);
	if (snapshot->shortfall.keep_ns) {
		xt_kv_add_number(&item, "keep_ns", xt_min(snapshot->shortfall.keep_ns, INT64_MAX));
		xt_kv_add_number(&item, "held_ns", snapshot->shortfall.held_ns);
	}
	xt_kv_encode(&item, &snapshot->description);
	xt_kv_release(&item);

	if (xt_shm_ring_next(&snapshot->shm, &ahead, &first) > 0)
		snapshot->describing_cpu = first->window[1];
	return xt_output_describe(output, snapshot->describing_cpu, &snapshot->description, err);
}

static int write_copies(struct xt_buffer *copies, struct xt_output *output, struct xt_error *err)
{
	int result = 0;

	for (size_t at = 0; result == 0 && at < copies->len;) {
		const struct xt_entry *entry = (const struct xt_entry *)(copies->data + at);

		xt_output_add(output, entry);
		at += entry->size;
		if (at == copies->len || xt_output_is_full(output))
			result = xt_output_flush(output, err);
	}
	copies->len = 0;
	return result;
}

/* It writes from copies, so that a write which blocks cannot be overtaken by the recording. */
static int write_windows(struct xt_snapshot *snapshot, struct xt_output *output,
			 struct xt_error *err)
{
	struct xt_shm_ring_cursor *cursor = &snapshot->cursor;
	struct xt_buffer copies = { 0 };
	int result = 0;
	int found;

	do {
		found = xt_shm_ring_copy_next(&snapshot->shm, cursor, &copies);
		if (found <= 0 || copies.len >= XT_BATCH_BYTES / 2)
			result = write_copies(&copies, output, err);
	} while (result == 0 && found > 0);
	xt_buffer_release(&copies);

	if (result || found == 0)
		return result;
	if (found == -ENOMEM)
		return XT_FAIL_MEMORY(err);
	if (found == -ESTALE)
		return XT_FAIL(
			err, ESTALE, "snapshot-overtaken",
			"%s stalled for so long that recording had to go on over the last %s of the snapshot; save to a local disk",
			output->target.name, xt_format_size(cursor->end - cursor->at).text);
	return XT_FAIL(
		err, EBADMSG, "bad-recorder",
		"the flight recorder is damaged; %s has what came before, without the last %s",
		output->target.name, xt_format_size(cursor->end - cursor->at).text);
}

/*
 * While recording goes on, a pass that is under way is left to later snapshots, so that this one
 * has every CPU's last window. A ring that is mostly that pass is saved as it is.
 */
static void end_on_whole_pass(struct xt_snapshot *snapshot)
{
	struct xt_shm_ring_cursor *cursor = &snapshot->cursor;

	if (snapshot->pass_end > cursor->at + (cursor->end - cursor->at) / 2)
		cursor->end = xt_min(cursor->end, snapshot->pass_end);
}

static uint64_t find_newest_tsc(const struct xt_snapshot *snapshot)
{
	struct xt_shm_ring_cursor ahead = snapshot->cursor;
	const struct xt_entry *entry = NULL;
	uint64_t newest_tsc = 0;

	while (xt_shm_ring_next(&snapshot->shm, &ahead, &entry) > 0)
		newest_tsc = xt_max(newest_tsc, entry->tally.last_tsc);
	return newest_tsc;
}

int xt_snapshot_save(struct xt_snapshot *snapshot, struct xt_output *output, struct xt_error *err)
{
	if (!snapshot->is_recovered && !output->has_lost_source)
		end_on_whole_pass(snapshot);
	if (snapshot->forgot_early)
		snapshot->shortfall = measure_shortfall(&snapshot->shm, snapshot->forgotten_tsc,
							find_newest_tsc(snapshot));

	int result = xt_output_begin(output, err);

	if (result == 0)
		result = write_description(snapshot, output, err);
	if (result == 0)
		result = write_windows(snapshot, output, err);
	if (result == 0 && snapshot->pass_end == snapshot->cursor.end && snapshot->description.len)
		result = xt_output_mark_end(output, snapshot->describing_cpu, NULL, err);
	return xt_output_close(output, result, err);
}

void xt_snapshot_release(struct xt_snapshot *snapshot)
{
	xt_shm_ring_close(&snapshot->shm);
	xt_buffer_release(&snapshot->description);
}

static void read_recorder_item(struct xt_buffer *description, struct xt_recorder *recorder)
{
	struct xt_kv item = { 0 };

	if (!xt_kv_find(xt_buffer_borrow(description), "recorder", &item))
		return;
	snprintf(recorder->output, sizeof(recorder->output), "%s",
		 xt_kv_borrow_text(&item, "output") ?: "");
	recorder->pid = xt_kv_number(&item, "pid");
	recorder->compress = xt_kv_number(&item, "compress");
	xt_kv_release(&item);
}

static int examine(struct xt_recorder *recorder, struct xt_error *err)
{
	struct xt_shm_ring shm = { 0 };
	struct xt_buffer description = { 0 };

	int result = open_recorder(recorder->path, &shm, err);
	if (result == 0)
		result = read_description(&shm, &description, err);
	if (result == 0) {
		recorder->is_alive = xt_shm_ring_is_locked(shm.fd, XT_SHM_RING_LOCK_ALIVE);
		recorder->held_ns = xt_flight_held_ns(&shm);
		recorder->memory_bytes = shm.shape.capacity;
		read_recorder_item(&description, recorder);
	}
	xt_shm_ring_close(&shm);
	xt_buffer_release(&description);
	return result;
}

static bool is_our_recorder(DIR *dir, const char *name)
{
	struct stat file;

	return strncmp(name, FILE_PREFIX, strlen(FILE_PREFIX)) == 0 &&
	       fstatat(dirfd(dir), name, &file, AT_SYMLINK_NOFOLLOW) == 0 &&
	       S_ISREG(file.st_mode) && file.st_uid == geteuid() && !(file.st_mode & 022);
}

int xt_flight_list(const char *dir, const struct xt_notes *notes, struct xt_recorder **recorders,
		   size_t *count, struct xt_error *err)
{
	const struct dirent *entry;
	int result = 0;

	*recorders = NULL;
	*count = 0;
	DIR *listing = opendir(dir);
	if (!listing && errno == ENOENT && strcmp(dir, XT_FLIGHT_DIR) == 0)
		return 0;
	if (!listing)
		return XT_FAIL_ERRNO(err, "cannot-open", "cannot look for flight recorders in %s",
				     dir);

	while (result == 0 && (entry = readdir(listing))) {
		struct xt_error problem;

		if (!is_our_recorder(listing, entry->d_name))
			continue;
		struct xt_recorder *recorder = xt_array_grow(recorders, *count, sizeof(*recorder));
		if (!recorder) {
			result = XT_FAIL_MEMORY(err);
			break;
		}
		snprintf(recorder->path, sizeof(recorder->path), "%s/%s", dir, entry->d_name);
		if (examine(recorder, &problem))
			xt_note(notes, problem.tag, "%s: %s", recorder->path, problem.text);
		else
			++*count;
	}
	closedir(listing);
	return result;
}

/* Of the collector's descriptors of the recorder, only the write-only one stays open. */
static bool find_anonymous(pid_t pid, char path[PATH_MAX])
{
	const struct dirent *entry = NULL;
	struct stat link;

	snprintf(path, PATH_MAX, "/proc/%d/fd", pid);
	DIR *listing = opendir(path);
	if (!listing)
		return false;
	while ((entry = readdir(listing))) {
		snprintf(path, PATH_MAX, "/proc/%d/fd/%s", pid, entry->d_name);
		if (links_to_anonymous(path) && lstat(path, &link) == 0 &&
		    !(link.st_mode & S_IRUSR))
			break;
	}
	closedir(listing);
	return entry;
}

int xt_flight_add_anonymous(pid_t pid, struct xt_recorder **recorders, size_t *count,
			    struct xt_error *err)
{
	struct xt_recorder found = { 0 };
	struct xt_error has_ended;

	if (!find_anonymous(pid, found.path) || examine(&found, &has_ended) || !found.is_alive)
		return 0;

	struct xt_recorder *recorder = xt_array_grow(recorders, *count, sizeof(*recorder));
	if (!recorder)
		return XT_FAIL_MEMORY(err);
	*recorder = found;
	++*count;
	return 0;
}
