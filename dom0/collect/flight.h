/*
 * Flight recorders
 *
 * A flight recorder is a shared ring in a file on tmpfs, with its session's description after it.
 * The session, `xentrail snapshot` and `xentrail recover` all save it in the same way, by its
 * path, so it makes no difference whether the session is still there.
 *
 * Where no tmpfs can hold it, it is an anonymous file. Its path is then that of the session's
 * descriptor in /proc, and it ends with the session.
 */
#pragma once

#include <pthread.h>

#include "dom0/collect/metadata.h"
#include "dom0/collect/output.h"

#define XT_FLIGHT_DIR "/dev/shm"

/* A session's own recorder. */
struct xt_flight {
	struct xt_shm_ring shm;
	char path[PATH_MAX];
	int alive_fd;
	bool is_anonymous;
	pthread_mutex_t describing; /* taken before the metadata set's lock */
};

/*
 * The capacity of @shape is its limit and the spare room. All of the memory is claimed now. Without
 * a @dir, the recorder is anonymous.
 */
int xt_flight_create(struct xt_flight *flight, const char *dir, struct xt_shm_ring_shape shape,
		     struct xt_error *err);

/* Give the file its name, once it is described well enough for others to use. */
int xt_flight_publish(struct xt_flight *flight, struct xt_error *err);

/* Replace the stored description. A reader finds the old one or the new, whenever we die. */
int xt_flight_describe(struct xt_flight *flight, struct xt_metadata *metadata,
		       struct xt_error *err);

/* Unless it @is_saved, the file stays for `xentrail recover`. It accepts a zeroed one. */
void xt_flight_close(struct xt_flight *flight, bool is_saved);

/* The time from the oldest record that @shm holds to the newest. */
uint64_t xt_flight_held_ns(const struct xt_shm_ring *shm);

/* All 0, unless a recorder is too small for the time that it was asked to keep. */
struct xt_shortfall {
	uint64_t keep_ns;
	uint64_t held_ns; /* for which it has every CPU's records */
	uint64_t ring_bytes;
};

struct xt_shortfall xt_flight_measure_shortfall(const struct xt_shm_ring *shm);

/* What a recorder holds at one moment. It keeps recording while the snapshot is open. */
struct xt_snapshot {
	struct xt_shm_ring shm;
	struct xt_shm_ring_cursor cursor;
	struct xt_buffer description; /* records; the caller may add to it, or empty it */
	uint32_t cpu_khz;
	bool is_recovered; /* its session is gone */
	uint64_t pass_end; /* before the cursor's end, if it was taken in the middle of a pass */
	uint32_t describing_cpu;
	uint64_t forgotten_tsc;
	bool forgot_early;
	struct xt_shortfall shortfall; /* once it is saved */
};

int xt_snapshot_take(struct xt_snapshot *snapshot, const char *path, struct xt_error *err);

/* Begin @output, write to it and close it. */
int xt_snapshot_save(struct xt_snapshot *snapshot, struct xt_output *output, struct xt_error *err);
void xt_snapshot_release(struct xt_snapshot *snapshot); /* also after a failure to take it */

/* A recorder that was found in a folder. */
struct xt_recorder {
	char path[PATH_MAX];
	bool is_alive;
	uint64_t held_ns;
	uint64_t memory_bytes;
	/* From its "recorder" item. */
	uint64_t pid;
	char output[PATH_MAX]; /* empty for stdout */
	bool compress;
};

/* This user's recorders, in an array for the caller to free. Unreadable ones become notes. */
int xt_flight_list(const char *dir, const struct xt_notes *notes, struct xt_recorder **recorders,
		   size_t *count, struct xt_error *err);

/* If the collector @pid has an anonymous recorder, append it to such an array. */
int xt_flight_add_anonymous(pid_t pid, struct xt_recorder **recorders, size_t *count,
			    struct xt_error *err);
