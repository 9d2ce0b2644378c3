#include "dom0/collect/shm_ring.h"

#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "formats/base/io.h"
#include "formats/base/units.h"

#ifndef MADV_POPULATE_WRITE
#define MADV_POPULATE_WRITE 23
#endif

enum {
	ENTRY_ALIGNMENT = 8,
	/* An empty queue starts over once it is this far in, which keeps its pages few and warm. */
	REWIND_BYTES = 128 * 1024,
};

_Static_assert(sizeof(struct xt_shm_ring_header) <= XT_SHM_RING_HEADER_BYTES,
	       "the header must fit");

static uint64_t entry_size(size_t len)
{
	return xt_round_up(sizeof(struct xt_entry) + XT_WINDOW_HEADER_BYTES + len, ENTRY_ALIGNMENT);
}

static struct xt_entry *entry_at(const struct xt_shm_ring *shm, uint64_t position)
{
	return (struct xt_entry *)(shm->data + position % shm->shape.capacity);
}

static uint64_t bytes_to_end(const struct xt_shm_ring *shm, uint64_t position)
{
	return shm->shape.capacity - position % shm->shape.capacity;
}

uint64_t xt_shm_ring_closing_bytes(uint32_t cpu_count)
{
	/* One more, for the skip at the end. */
	return (cpu_count + 1) * entry_size(2 * (size_t)XT_LOST_RECORD_BYTES);
}

static int map(struct xt_shm_ring *shm, struct xt_error *err)
{
	void *memory = mmap(NULL, XT_SHM_RING_HEADER_BYTES + shm->shape.capacity,
			    PROT_READ | PROT_WRITE, MAP_SHARED, shm->fd, 0);
	if (memory == MAP_FAILED)
		return XT_FAIL_ERRNO(err, "no-memory", "cannot map %s",
				     xt_format_size(shm->shape.capacity).text);
	/* An owner that we fork may outlive us, and must not keep this memory. */
	madvise(memory, XT_SHM_RING_HEADER_BYTES + shm->shape.capacity, MADV_DONTFORK);
	shm->header = memory;
	shm->data = (uint8_t *)memory + XT_SHM_RING_HEADER_BYTES;
	return 0;
}

int xt_shm_ring_format(struct xt_shm_ring *shm, int fd, const struct xt_shm_ring_shape *shape,
		       struct xt_error *err)
{
	*shm = (struct xt_shm_ring){ .fd = fd, .shape = *shape };
	shm->shape.capacity = xt_round_up(shape->capacity, ENTRY_ALIGNMENT);

	int result = ftruncate(fd, (off_t)(XT_SHM_RING_HEADER_BYTES + shm->shape.capacity))
			     ? XT_FAIL_ERRNO(err, "no-memory", "cannot make room for %s",
					     xt_format_size(shape->capacity).text)
			     : map(shm, err);
	if (result) {
		xt_close(&shm->fd);
		return result;
	}
	memcpy(shm->header->magic, XT_SHM_RING_MAGIC, sizeof(shm->header->magic));
	shm->header->version = XT_SHM_RING_VERSION;
	shm->header->shape = shm->shape;
	for (size_t i = 0; i < XT_SHM_RING_PINS; i++)
		shm->header->pins[i] = XT_SHM_RING_NO_PIN;
	return 0;
}

static int read_shape(struct xt_shm_ring *shm, struct xt_error *err)
{
	struct {
		char magic[8];
		uint64_t version;
		struct xt_shm_ring_shape shape;
	} start;
	struct stat file;

	if (fstat(shm->fd, &file) || xt_pread_all(shm->fd, &start, sizeof(start), 0) ||
	    memcmp(start.magic, XT_SHM_RING_MAGIC, sizeof(start.magic)) != 0)
		return XT_FAIL(err, EBADMSG, "bad-recorder",
			       "this is not a flight recorder's memory");
	if (start.version != XT_SHM_RING_VERSION)
		return XT_FAIL(
			err, EPROTONOSUPPORT, "newer-format",
			"it has format version %llu, and this xentrail reads %d; use a later one",
			(unsigned long long)start.version, XT_SHM_RING_VERSION);

	const struct xt_shm_ring_shape *shape = &start.shape;
	if (file.st_size < XT_SHM_RING_HEADER_BYTES ||
	    shape->capacity > (uint64_t)file.st_size - XT_SHM_RING_HEADER_BYTES ||
	    shape->capacity % ENTRY_ALIGNMENT || shape->limit >= shape->capacity ||
	    !shape->cpu_count || shape->cpu_count > XT_MAX_CPUS)
		return XT_FAIL(err, EBADMSG, "bad-recorder",
			       "its header is damaged, or it was cut short");
	shm->shape = *shape;
	return 0;
}

int xt_shm_ring_open(struct xt_shm_ring *shm, int fd, struct xt_error *err)
{
	*shm = (struct xt_shm_ring){ .fd = fd };

	int result = read_shape(shm, err);
	if (result == 0)
		result = map(shm, err);
	if (result)
		xt_close(&shm->fd);
	return result;
}

int xt_shm_ring_create_queue(struct xt_shm_ring *shm, uint64_t bytes, uint32_t cpu_count,
			     struct xt_error *err)
{
	struct xt_shm_ring_shape shape = {
		.capacity = bytes + xt_shm_ring_closing_bytes(cpu_count),
		.cpu_count = cpu_count,
	};

	int fd = memfd_create("xentrail-queue", MFD_CLOEXEC);
	if (fd < 0)
		return XT_FAIL_ERRNO(err, "no-memory", "cannot create the queue");
	return xt_shm_ring_format(shm, fd, &shape, err);
}

void xt_shm_ring_close(struct xt_shm_ring *shm)
{
	if (!shm->header)
		return;
	munmap(shm->header, XT_SHM_RING_HEADER_BYTES + shm->shape.capacity);
	close(shm->fd);
	*shm = (struct xt_shm_ring){ 0 };
}

void xt_shm_ring_prefault(struct xt_shm_ring *shm, uint64_t bytes)
{
	madvise(shm->data, xt_min(bytes, shm->shape.capacity), MADV_POPULATE_WRITE);
}

int xt_shm_ring_lock(int fd, int byte)
{
	struct flock lock = { .l_type = F_WRLCK, .l_start = byte, .l_len = 1 };

	return fcntl(fd, F_OFD_SETLK, &lock) ? -1 : 0;
}

bool xt_shm_ring_is_locked(int fd, int byte)
{
	struct flock lock = { .l_type = F_WRLCK, .l_start = byte, .l_len = 1 };

	return fcntl(fd, F_OFD_GETLK, &lock) != 0 || lock.l_type != F_UNLCK;
}

void xt_shm_ring_begin_round(struct xt_shm_ring *shm, uint64_t now_ns)
{
	shm->round_ns = now_ns;
	shm->round_is_empty = true;
}

void xt_shm_ring_end_pass(struct xt_shm_ring *shm)
{
	atomic_store(&shm->header->pass_end, atomic_load(&shm->header->head));
}

static bool has_waited_enough(struct xt_shm_ring *shm, uint64_t pin)
{
	if (!shm->held_up_ns || shm->held_up_at != pin) {
		shm->held_up_at = pin;
		shm->held_up_ns = shm->round_ns;
	}
	return shm->round_ns - shm->held_up_ns >= XT_SHM_RING_PIN_TIMEOUT_NS;
}

static bool can_pass_pin(struct xt_shm_ring *shm, int index, uint64_t end)
{
	/* Pairs with xt_shm_ring_pin(): we see its pin, or it sees our new tail. */
	uint64_t pin = atomic_load(&shm->header->pins[index]);

	if (pin == XT_SHM_RING_NO_PIN || end - pin <= shm->shape.capacity)
		return true;
	if (xt_shm_ring_is_locked(shm->fd, XT_SHM_RING_LOCK_FIRST_PIN + index) &&
	    !has_waited_enough(shm, pin))
		return false;
	/* Pairs with xt_shm_ring_copy_next(): it fails if we write over what it was copying. */
	return atomic_compare_exchange_strong(&shm->header->pins[index], &pin, XT_SHM_RING_NO_PIN);
}

/* Whether everything before @end can be written without touching what a reader needs. */
static bool has_space(struct xt_shm_ring *shm, uint64_t end)
{
	/* Pairs with xt_shm_ring_release(): the reader has finished with what lies before. */
	bool is_free = end - atomic_load(&shm->header->tail) <= shm->shape.capacity;

	for (int index = 0; is_free && shm->shape.limit && index < XT_SHM_RING_PINS; index++)
		is_free = can_pass_pin(shm, index, end);
	return is_free;
}

static uint64_t rewind_if_empty(struct xt_shm_ring *shm, uint64_t head)
{
	if (shm->shape.limit || head % shm->shape.capacity < REWIND_BYTES ||
	    atomic_load(&shm->header->tail) != head)
		return head;

	/* The reader leaves tail alone while there is nothing to read. */
	head += bytes_to_end(shm, head);
	atomic_store(&shm->header->tail, head);
	atomic_store(&shm->header->head, head);
	return head;
}

uint32_t *xt_shm_ring_reserve(struct xt_shm_ring *shm, size_t len, bool closing)
{
	/* An owner that was killed in the middle of a rewind leaves tail ahead of head. */
	uint64_t head = xt_max(atomic_load(&shm->header->head), atomic_load(&shm->header->tail));
	uint64_t size = entry_size(len);
	uint64_t spare = closing ? 0 : xt_shm_ring_closing_bytes(shm->shape.cpu_count);

	head = rewind_if_empty(shm, head);
	uint64_t skip = size > bytes_to_end(shm, head) ? bytes_to_end(shm, head) : 0;
	if (!has_space(shm, head + skip + size + spare))
		return NULL;
	if (skip) {
		const uint32_t marker[] = { skip, XT_ENTRY_SKIP };

		memcpy(entry_at(shm, head), marker, sizeof(marker));
	}
	shm->reserved_at = head + skip;
	return entry_at(shm, shm->reserved_at)->window + XT_WINDOW_HEADER_BYTES / 4;
}

static bool has_expired(const struct xt_shm_ring *shm, const struct xt_entry *entry)
{
	return shm->shape.keep_ns && shm->round_ns - entry->drained_ns > shm->shape.keep_ns;
}

static bool must_forget(const struct xt_shm_ring *shm, uint64_t at, uint64_t new_head)
{
	const struct xt_entry *entry = entry_at(shm, at);

	if (new_head - at > shm->shape.limit || entry->flags & XT_ENTRY_SKIP)
		return true;
	/* A round goes whole, unless it is the one being written. */
	if (at < shm->round_at && !(entry->flags & XT_ENTRY_BEGINS_ROUND))
		return true;
	return has_expired(shm, entry);
}

static void forget_oldest(struct xt_shm_ring *shm, uint64_t new_head)
{
	struct xt_shm_ring_header *header = shm->header;
	uint64_t tail = atomic_load(&header->tail);

	while (tail < shm->reserved_at && must_forget(shm, tail, new_head)) {
		const struct xt_entry *entry = entry_at(shm, tail);
		uint32_t size = entry->size;

		if (!(entry->flags & XT_ENTRY_SKIP) &&
		    entry->tally.last_tsc > header->forgotten_tsc) {
			header->forgot_early = shm->shape.keep_ns && !has_expired(shm, entry);
			header->forgotten_tsc = entry->tally.last_tsc;
		}
		/* Only damage gives such a size. It must not stall the other sessions. */
		tail = size && size % ENTRY_ALIGNMENT == 0 ? tail + size : shm->reserved_at;
	}
	tail = xt_min(tail, shm->reserved_at);
	atomic_store(&header->tail, tail);

	uint64_t oldest_tsc = entry_at(shm, tail)->tally.first_tsc;
	if (oldest_tsc)
		atomic_store_explicit(&header->oldest_tsc, oldest_tsc, memory_order_relaxed);
}

void xt_shm_ring_forget(struct xt_shm_ring *shm, uint64_t position, uint64_t whole_from_tsc)
{
	struct xt_shm_ring_header *header = shm->header;

	header->forgotten_tsc = xt_max(header->forgotten_tsc, whole_from_tsc);
	header->oldest_tsc = header->forgotten_tsc;
	atomic_store(&header->tail, xt_max(atomic_load(&header->tail), position));
}

void xt_shm_ring_commit(struct xt_shm_ring *shm, uint32_t cpu, size_t len,
			const struct xt_counts *tally)
{
	struct xt_shm_ring_header *header = shm->header;
	struct xt_entry *entry = entry_at(shm, shm->reserved_at);

	*entry = (struct xt_entry){
		.size = entry_size(len),
		.flags = shm->round_is_empty ? XT_ENTRY_BEGINS_ROUND : 0,
		.drained_ns = shm->round_ns,
		.tally = *tally,
	};
	xt_window_encode(entry->window, cpu, len);
	if (shm->round_is_empty)
		shm->round_at = shm->reserved_at;
	shm->round_is_empty = false;

	uint64_t head = shm->reserved_at + entry->size;
	if (shm->shape.limit)
		forget_oldest(shm, head);

	/* Before head, so that an owner killed between the two loses a window and repeats none. */
	if (tally->last_tsc)
		header->delivered_tsc[cpu] = tally->last_tsc;
	header->newest_tsc = xt_max(header->newest_tsc, tally->last_tsc);
	header->records += tally->records;
	header->bytes += XT_WINDOW_HEADER_BYTES + len;

	/* Pairs with the readers' load of head: the entry is whole before it can be seen. */
	atomic_store(&header->head, head);
}

struct xt_shm_ring_cursor xt_shm_ring_read_queue(struct xt_shm_ring *shm)
{
	/* In this order, a rewind between the two loads looks like an empty queue. */
	uint64_t head = atomic_load(&shm->header->head);
	uint64_t tail = atomic_load(&shm->header->tail);

	return (struct xt_shm_ring_cursor){ tail, xt_max(head, tail) };
}

int xt_shm_ring_pin(struct xt_shm_ring *shm, struct xt_shm_ring_cursor *cursor,
		    struct xt_error *err)
{
	struct xt_shm_ring_header *header = shm->header;

	while (xt_shm_ring_lock(shm->fd, XT_SHM_RING_LOCK_FIRST_PIN + (int)shm->pin_index)) {
		if (errno != EAGAIN && errno != EACCES)
			return XT_FAIL_ERRNO(err, "bad-recorder",
					     "cannot lock the flight recorder");
		if (++shm->pin_index == XT_SHM_RING_PINS)
			return XT_FAIL(
				err, EBUSY, "limit",
				"%d snapshots of it are being written, which is the limit; wait for one, or end it",
				XT_SHM_RING_PINS);
	}

	/* The owner may have moved on before it could see the pin, so ask again. */
	shm->pinned_at = atomic_load(&header->tail);
	atomic_store(&header->pins[shm->pin_index], shm->pinned_at);
	cursor->at = atomic_load(&header->tail);
	cursor->end = xt_max(atomic_load(&header->head), cursor->at);

	if (cursor->end - cursor->at > shm->shape.capacity || cursor->at % ENTRY_ALIGNMENT)
		return XT_FAIL(err, EBADMSG, "bad-recorder",
			       "the flight recorder's header is damaged");
	return 0;
}

static bool is_sound(const struct xt_shm_ring *shm, const struct xt_entry *entry, uint32_t size)
{
	return size >= entry_size(0) && entry->window[0] == XT_WINDOW_HEADER_WORD &&
	       entry->window[1] < shm->shape.cpu_count && entry->window[2] % 4 == 0 &&
	       entry_size(entry->window[2]) == size;
}

int xt_shm_ring_next(const struct xt_shm_ring *shm, struct xt_shm_ring_cursor *cursor,
		     const struct xt_entry **entry)
{
	while (cursor->at < cursor->end) {
		const struct xt_entry *found = entry_at(shm, cursor->at);
		uint64_t to_end = bytes_to_end(shm, cursor->at);
		bool is_skip = found->flags & XT_ENTRY_SKIP;
		/* Read once, since it changes under a broken pin. */
		uint32_t size = *(const volatile uint32_t *)&found->size;

		if (size > xt_min(to_end, cursor->end - cursor->at) ||
		    (is_skip ? size != to_end : !is_sound(shm, found, size)))
			return -EBADMSG;
		cursor->at += size;
		if (!is_skip) {
			*entry = found;
			return 1;
		}
	}
	return 0;
}

int xt_shm_ring_copy_next(struct xt_shm_ring *shm, struct xt_shm_ring_cursor *cursor,
			  struct xt_buffer *copies)
{
	const struct xt_entry *entry = NULL;
	size_t len_before = copies->len;

	int found = xt_shm_ring_next(shm, cursor, &entry);
	if (found > 0) {
		size_t end = (cursor->at - 1) % shm->shape.capacity + 1;

		xt_buffer_add(copies, entry, shm->data + end - (const uint8_t *)entry);
	}
	if (!atomic_compare_exchange_strong(&shm->header->pins[shm->pin_index], &shm->pinned_at,
					    cursor->at)) {
		copies->len = len_before;
		return -ESTALE;
	}
	shm->pinned_at = cursor->at;
	return copies->failed ? -ENOMEM : found;
}

void xt_shm_ring_release(struct xt_shm_ring *shm, uint64_t position)
{
	/* Pairs with has_space(). */
	atomic_store(&shm->header->tail, position);
}
