/*
 * Shared rings: shared memory between the rings' owner and one session
 *
 *   | header | entry | entry | entry |        | entry | skip |
 *                                    ^ head   ^ tail
 *
 * An entry is one window as it will stand in the file, after its counts, so that whoever
 * saves it neither copies nor decodes. Positions only grow, and are taken modulo the capacity.
 * The owner alone moves head. There are two modes:
 *
 * - In a queue the session moves tail as it writes. A full queue refuses new windows.
 * - In a flight recorder the owner moves tail, forgetting the oldest rounds to stay within the
 *   limit. The capacity is larger than the limit. A reader sets a pin, and the owner writes on
 *   in the spare room but never over the pin, so that saving does not stop recording. Each
 *   pin has a file lock, which tells the owner when it has outlived its reader. A pin that
 *   holds the owner up for long without moving is broken, and its reader fails.
 *
 * Entries come in rounds, each with at most one window for each CPU, in ascending order. The
 * stock analyser expects a file to begin with a round.
 *
 * A flight recorder outlives its processes, so this layout is a stored format.
 */
#pragma once

#include <stdatomic.h>

#include "formats/base/buffer.h"
#include "formats/base/error.h"
#include "formats/xentrace/record.h"

#define XT_SHM_RING_MAGIC "xentrail"
#define XT_SHM_RING_NO_PIN UINT64_MAX
#define XT_SHM_RING_PIN_TIMEOUT_NS (5 * XT_NS_PER_S)

enum {
	XT_SHM_RING_VERSION = 1,
	XT_SHM_RING_HEADER_BYTES = 64 * 1024,
	XT_SHM_RING_PINS = 8,
	XT_WINDOW_MAX_BYTES = 256 * 1024,

	XT_ENTRY_SKIP = 1 << 0, /* only size and flags are there: go on at the start */
	XT_ENTRY_BEGINS_ROUND = 1 << 1,

	/* Bytes of the file on which locks are taken. */
	XT_SHM_RING_LOCK_ALIVE = 0,
	XT_SHM_RING_LOCK_FIRST_PIN = 1,
};

struct xt_shm_ring_shape {
	uint64_t capacity;
	uint64_t limit;	  /* what a flight recorder keeps; 0 for a queue */
	uint64_t keep_ns; /* it forgets what is older, unless this is 0 */
	uint32_t cpu_count;
	uint32_t cpu_khz;
};

struct xt_shm_ring_header {
	char magic[8];
	uint64_t version;
	struct xt_shm_ring_shape shape;
	_Atomic uint64_t head;
	_Atomic uint64_t tail;
	_Atomic uint64_t pins[XT_SHM_RING_PINS];
	_Atomic uint64_t description; /* see flight.c */

	/* Since the session began. */
	_Atomic uint64_t records;
	_Atomic uint64_t bytes;
	_Atomic uint64_t lost_in_xen;
	_Atomic uint64_t lost_in_shm;
	_Atomic uint64_t oldest_tsc; /* still held */
	_Atomic uint64_t newest_tsc;
	_Atomic uint64_t forgotten_tsc; /* the newest that is held no more */
	/* How far each CPU has got, so that a new owner delivers nothing twice. */
	_Atomic uint64_t delivered_tsc[XT_MAX_CPUS];
	_Atomic uint64_t overwritten; /* records, in Xen's own rings */
	_Atomic uint64_t pass_end;    /* the head as the last whole pass left it; 0 if not known */
	/* The newest that is held no more went for want of room, before keep_ns had passed. */
	_Atomic uint64_t forgot_early;
};

struct xt_entry {
	uint32_t size; /* with this header, and a multiple of 8 */
	uint32_t flags;
	uint64_t drained_ns; /* on the monotonic clock */
	struct xt_counts tally;
	uint32_t window[];
};

struct xt_shm_ring {
	int fd;
	struct xt_shm_ring_header *header;
	uint8_t *data;
	struct xt_shm_ring_shape shape; /* a checked copy */

	/* The owner's. */
	uint64_t reserved_at;
	uint64_t round_at;
	uint64_t round_ns;
	bool round_is_empty;
	uint64_t held_up_at; /* the pin that last left it no room, and since when */
	uint64_t held_up_ns;

	/* A flight recorder's reader's. */
	size_t pin_index;
	uint64_t pinned_at;
};

static inline size_t xt_entry_window_bytes(const struct xt_entry *entry)
{
	return XT_WINDOW_HEADER_BYTES + (size_t)entry->window[2];
}

/* The space for two LOST records for each CPU, which nothing else may use. */
uint64_t xt_shm_ring_closing_bytes(uint32_t cpu_count);

/* Each takes over @fd, even when it fails. Formatting needs an empty file. */
int xt_shm_ring_format(struct xt_shm_ring *shm, int fd, const struct xt_shm_ring_shape *shape,
		       struct xt_error *err);
int xt_shm_ring_open(struct xt_shm_ring *shm, int fd, struct xt_error *err);
int xt_shm_ring_create_queue(struct xt_shm_ring *shm, uint64_t bytes, uint32_t cpu_count,
			     struct xt_error *err);
void xt_shm_ring_close(struct xt_shm_ring *shm); /* accepts a zeroed one */

/* Map the first @bytes in one call, where the kernel can, and not in a page fault each. */
void xt_shm_ring_prefault(struct xt_shm_ring *shm, uint64_t bytes);

/* The owner's side. Reserving gives room for @len bytes of records, or NULL if it is full. */
void xt_shm_ring_begin_round(struct xt_shm_ring *shm, uint64_t now_ns);
uint32_t *xt_shm_ring_reserve(struct xt_shm_ring *shm, size_t len, bool closing);
void xt_shm_ring_commit(struct xt_shm_ring *shm, uint32_t cpu, size_t len,
			const struct xt_counts *tally);

/* Every ring has been emptied since the last call. */
void xt_shm_ring_end_pass(struct xt_shm_ring *shm);

/* A flight recorder forgets all before @position, and is whole only from @whole_from_tsc. */
void xt_shm_ring_forget(struct xt_shm_ring *shm, uint64_t position, uint64_t whole_from_tsc);

/* A reader's side. The entries from @at to @end stay until the reader releases them. */
struct xt_shm_ring_cursor {
	uint64_t at;
	uint64_t end;
};

struct xt_shm_ring_cursor xt_shm_ring_read_queue(struct xt_shm_ring *shm);

/* The pin lasts until the shared ring is closed. */
int xt_shm_ring_pin(struct xt_shm_ring *shm, struct xt_shm_ring_cursor *cursor,
		    struct xt_error *err);

/* Step over one entry. Returns 1, 0 at the end, or -EBADMSG. */
int xt_shm_ring_next(const struct xt_shm_ring *shm, struct xt_shm_ring_cursor *cursor,
		     const struct xt_entry **entry);

/*
 * As above for a pinned reader, but append a copy of the entry to @copies, and move the pin past
 * it. It may also return -ENOMEM, or -ESTALE if the pin was broken.
 */
int xt_shm_ring_copy_next(struct xt_shm_ring *shm, struct xt_shm_ring_cursor *cursor,
			  struct xt_buffer *copies);

/* A queue's reader is done with everything before @position. */
void xt_shm_ring_release(struct xt_shm_ring *shm, uint64_t position);

/* Open-file locks on one byte, which never wait. */
int xt_shm_ring_lock(int fd, int byte);	      /* 0, or -1 with errno set */
bool xt_shm_ring_is_locked(int fd, int byte); /* by another open file */
