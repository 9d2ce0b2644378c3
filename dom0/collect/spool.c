#include "dom0/collect/spool.h"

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

_Static_assert(sizeof(struct xt_spool_header) <= XT_SPOOL_HEADER_BYTES, "the header must fit");

static uint64_t entry_size(size_t len)
{
	return xt_round_up(sizeof(struct xt_entry) + XT_WINDOW_HEADER_BYTES + len, ENTRY_ALIGNMENT);
}

static struct xt_entry *entry_at(const struct xt_spool *spool, uint64_t position)
{
	return (struct xt_entry *)(spool->data + position % spool->shape.capacity);
}

static uint64_t bytes_to_end(const struct xt_spool *spool, uint64_t position)
{
	return spool->shape.capacity - position % spool->shape.capacity;
}

uint64_t xt_spool_closing_bytes(uint32_t cpu_count)
{
	/* One more, for the skip at the end. */
	return (cpu_count + 1) * entry_size(2 * (size_t)XT_LOST_RECORD_BYTES);
}

static int map(struct xt_spool *spool, struct xt_error *err)
{
	void *memory = mmap(NULL, XT_SPOOL_HEADER_BYTES + spool->shape.capacity,
			    PROT_READ | PROT_WRITE, MAP_SHARED, spool->fd, 0);
	if (memory == MAP_FAILED)
		return XT_FAIL_ERRNO(err, "no-memory", "cannot map %s",
				     xt_format_size(spool->shape.capacity).text);
	/* An owner that we fork may outlive us, and must not keep this memory. */
	madvise(memory, XT_SPOOL_HEADER_BYTES + spool->shape.capacity, MADV_DONTFORK);
	spool->header = memory;
	spool->data = (uint8_t *)memory + XT_SPOOL_HEADER_BYTES;
	return 0;
}

int xt_spool_format(struct xt_spool *spool, int fd, const struct xt_spool_shape *shape,
		    struct xt_error *err)
{
	*spool = (struct xt_spool){ .fd = fd, .shape = *shape };
	spool->shape.capacity = xt_round_up(shape->capacity, ENTRY_ALIGNMENT);

	int result = ftruncate(fd, (off_t)(XT_SPOOL_HEADER_BYTES + spool->shape.capacity))
			     ? XT_FAIL_ERRNO(err, "no-memory", "cannot make room for %s",
					     xt_format_size(shape->capacity).text)
			     : map(spool, err);
	if (result) {
		xt_close(&spool->fd);
		return result;
	}
	memcpy(spool->header->magic, XT_SPOOL_MAGIC, sizeof(spool->header->magic));
	spool->header->version = XT_SPOOL_VERSION;
	spool->header->shape = spool->shape;
	for (size_t i = 0; i < XT_SPOOL_PINS; i++)
		spool->header->pins[i] = XT_SPOOL_NO_PIN;
	return 0;
}

static int read_shape(struct xt_spool *spool, struct xt_error *err)
{
	struct {
		char magic[8];
		uint64_t version;
		struct xt_spool_shape shape;
	} start;
	struct stat file;

	if (fstat(spool->fd, &file) || xt_pread_all(spool->fd, &start, sizeof(start), 0) ||
	    memcmp(start.magic, XT_SPOOL_MAGIC, sizeof(start.magic)) != 0)
		return XT_FAIL(err, EBADMSG, "bad-recorder",
			       "this is not a flight recorder's memory");
	if (start.version != XT_SPOOL_VERSION)
		return XT_FAIL(
			err, EPROTONOSUPPORT, "newer-format",
			"it has format version %llu, and this xentrail reads %d; use a later one",
			(unsigned long long)start.version, XT_SPOOL_VERSION);

	const struct xt_spool_shape *shape = &start.shape;
	if (file.st_size < XT_SPOOL_HEADER_BYTES ||
	    shape->capacity > (uint64_t)file.st_size - XT_SPOOL_HEADER_BYTES ||
	    shape->capacity % ENTRY_ALIGNMENT || shape->limit >= shape->capacity ||
	    !shape->cpu_count || shape->cpu_count > XT_MAX_CPUS)
		return XT_FAIL(err, EBADMSG, "bad-recorder",
			       "its header is damaged, or it was cut short");
	spool->shape = *shape;
	return 0;
}

int xt_spool_open(struct xt_spool *spool, int fd, struct xt_error *err)
{
	*spool = (struct xt_spool){ .fd = fd };

	int result = read_shape(spool, err);
	if (result == 0)
		result = map(spool, err);
	if (result)
		xt_close(&spool->fd);
	return result;
}

int xt_spool_create_queue(struct xt_spool *spool, uint64_t bytes, uint32_t cpu_count,
			  struct xt_error *err)
{
	struct xt_spool_shape shape = {
		.capacity = bytes + xt_spool_closing_bytes(cpu_count),
		.cpu_count = cpu_count,
	};

	int fd = memfd_create("xentrail-queue", MFD_CLOEXEC);
	if (fd < 0)
		return XT_FAIL_ERRNO(err, "no-memory", "cannot create the queue");
	return xt_spool_format(spool, fd, &shape, err);
}

void xt_spool_close(struct xt_spool *spool)
{
	if (!spool->header)
		return;
	munmap(spool->header, XT_SPOOL_HEADER_BYTES + spool->shape.capacity);
	close(spool->fd);
	*spool = (struct xt_spool){ 0 };
}

void xt_spool_prefault(struct xt_spool *spool, uint64_t bytes)
{
	madvise(spool->data, xt_min(bytes, spool->shape.capacity), MADV_POPULATE_WRITE);
}

int xt_spool_lock(int fd, int byte)
{
	struct flock lock = { .l_type = F_WRLCK, .l_start = byte, .l_len = 1 };

	return fcntl(fd, F_OFD_SETLK, &lock) ? -1 : 0;
}

bool xt_spool_is_locked(int fd, int byte)
{
	struct flock lock = { .l_type = F_WRLCK, .l_start = byte, .l_len = 1 };

	return fcntl(fd, F_OFD_GETLK, &lock) != 0 || lock.l_type != F_UNLCK;
}

void xt_spool_begin_round(struct xt_spool *spool, uint64_t now_ns)
{
	spool->round_ns = now_ns;
	spool->round_is_empty = true;
}

void xt_spool_end_pass(struct xt_spool *spool)
{
	atomic_store(&spool->header->pass_end, atomic_load(&spool->header->head));
}

static bool has_waited_enough(struct xt_spool *spool, uint64_t pin)
{
	if (!spool->held_up_ns || spool->held_up_at != pin) {
		spool->held_up_at = pin;
		spool->held_up_ns = spool->round_ns;
	}
	return spool->round_ns - spool->held_up_ns >= XT_SPOOL_PIN_PATIENCE_NS;
}

static bool can_pass_pin(struct xt_spool *spool, int index, uint64_t end)
{
	/* Pairs with xt_spool_pin(): we see its pin, or it sees the tail that we stored before. */
	uint64_t pin = atomic_load(&spool->header->pins[index]);

	if (pin == XT_SPOOL_NO_PIN || end - pin <= spool->shape.capacity)
		return true;
	if (xt_spool_is_locked(spool->fd, XT_SPOOL_LOCK_FIRST_PIN + index) &&
	    !has_waited_enough(spool, pin))
		return false;
	/* Pairs with xt_spool_copy_next(): it fails if we write over what it was copying. */
	return atomic_compare_exchange_strong(&spool->header->pins[index], &pin, XT_SPOOL_NO_PIN);
}

/* Whether everything before @end can be written without touching what a reader needs. */
static bool has_room(struct xt_spool *spool, uint64_t end)
{
	/* Pairs with xt_spool_release(): the reader has finished with what lies before. */
	bool is_free = end - atomic_load(&spool->header->tail) <= spool->shape.capacity;

	for (int index = 0; is_free && spool->shape.limit && index < XT_SPOOL_PINS; index++)
		is_free = can_pass_pin(spool, index, end);
	return is_free;
}

static uint64_t rewind_if_empty(struct xt_spool *spool, uint64_t head)
{
	if (spool->shape.limit || head % spool->shape.capacity < REWIND_BYTES ||
	    atomic_load(&spool->header->tail) != head)
		return head;

	/* The reader leaves tail alone while there is nothing to read. */
	head += bytes_to_end(spool, head);
	atomic_store(&spool->header->tail, head);
	atomic_store(&spool->header->head, head);
	return head;
}

uint32_t *xt_spool_reserve(struct xt_spool *spool, size_t len, bool closing)
{
	/* An owner that was killed in the middle of a rewind leaves tail ahead of head. */
	uint64_t head =
		xt_max(atomic_load(&spool->header->head), atomic_load(&spool->header->tail));
	uint64_t size = entry_size(len);
	uint64_t spare = closing ? 0 : xt_spool_closing_bytes(spool->shape.cpu_count);

	head = rewind_if_empty(spool, head);
	uint64_t skip = size > bytes_to_end(spool, head) ? bytes_to_end(spool, head) : 0;
	if (!has_room(spool, head + skip + size + spare))
		return NULL;
	if (skip) {
		const uint32_t marker[] = { skip, XT_ENTRY_SKIP };

		memcpy(entry_at(spool, head), marker, sizeof(marker));
	}
	spool->reserved_at = head + skip;
	return entry_at(spool, spool->reserved_at)->window + XT_WINDOW_HEADER_BYTES / 4;
}

static bool must_forget(const struct xt_spool *spool, uint64_t at, uint64_t new_head)
{
	const struct xt_entry *entry = entry_at(spool, at);

	if (new_head - at > spool->shape.limit || entry->flags & XT_ENTRY_SKIP)
		return true;
	/* A round goes whole, unless it is the one being written. */
	if (at < spool->round_at && !(entry->flags & XT_ENTRY_BEGINS_ROUND))
		return true;
	return spool->shape.keep_ns && spool->round_ns - entry->drained_ns > spool->shape.keep_ns;
}

static void forget_oldest(struct xt_spool *spool, uint64_t new_head)
{
	struct xt_spool_header *header = spool->header;
	uint64_t tail = atomic_load(&header->tail);

	while (tail < spool->reserved_at && must_forget(spool, tail, new_head)) {
		const struct xt_entry *entry = entry_at(spool, tail);
		uint32_t size = entry->size;

		if (!(entry->flags & XT_ENTRY_SKIP) &&
		    entry->tally.last_tsc > header->forgotten_tsc)
			header->forgotten_tsc = entry->tally.last_tsc;
		/* Only damage gives such a size. It must not stall the other sessions. */
		tail = size && size % ENTRY_ALIGNMENT == 0 ? tail + size : spool->reserved_at;
	}
	tail = xt_min(tail, spool->reserved_at);
	atomic_store(&header->tail, tail);

	uint64_t oldest_tsc = entry_at(spool, tail)->tally.first_tsc;
	if (oldest_tsc)
		atomic_store_explicit(&header->oldest_tsc, oldest_tsc, memory_order_relaxed);
}

void xt_spool_forget(struct xt_spool *spool, uint64_t position, uint64_t whole_from_tsc)
{
	struct xt_spool_header *header = spool->header;

	header->forgotten_tsc = xt_max(header->forgotten_tsc, whole_from_tsc);
	header->oldest_tsc = header->forgotten_tsc;
	atomic_store(&header->tail, xt_max(atomic_load(&header->tail), position));
}

void xt_spool_commit(struct xt_spool *spool, uint32_t cpu, size_t len, const struct xt_tally *tally)
{
	struct xt_spool_header *header = spool->header;
	struct xt_entry *entry = entry_at(spool, spool->reserved_at);

	*entry = (struct xt_entry){
		.size = entry_size(len),
		.flags = spool->round_is_empty ? XT_ENTRY_BEGINS_ROUND : 0,
		.drained_ns = spool->round_ns,
		.tally = *tally,
	};
	xt_window_encode(entry->window, cpu, len);
	if (spool->round_is_empty)
		spool->round_at = spool->reserved_at;
	spool->round_is_empty = false;

	uint64_t head = spool->reserved_at + entry->size;
	if (spool->shape.limit)
		forget_oldest(spool, head);

	/* Before head, so that an owner killed between the two loses a window and repeats none. */
	if (tally->last_tsc)
		header->delivered_tsc[cpu] = tally->last_tsc;
	header->newest_tsc = xt_max(header->newest_tsc, tally->last_tsc);
	header->records += tally->records;
	header->bytes += XT_WINDOW_HEADER_BYTES + len;

	/* Pairs with the readers' load of head: the entry is whole before it can be seen. */
	atomic_store(&header->head, head);
}

struct xt_spool_cursor xt_spool_read_queue(struct xt_spool *spool)
{
	/* In this order, a rewind between the two loads looks like an empty queue. */
	uint64_t head = atomic_load(&spool->header->head);
	uint64_t tail = atomic_load(&spool->header->tail);

	return (struct xt_spool_cursor){ tail, xt_max(head, tail) };
}

int xt_spool_pin(struct xt_spool *spool, struct xt_spool_cursor *cursor, struct xt_error *err)
{
	struct xt_spool_header *header = spool->header;

	while (xt_spool_lock(spool->fd, XT_SPOOL_LOCK_FIRST_PIN + (int)spool->pin_index)) {
		if (errno != EAGAIN && errno != EACCES)
			return XT_FAIL_ERRNO(err, "bad-recorder",
					     "cannot lock the flight recorder");
		if (++spool->pin_index == XT_SPOOL_PINS)
			return XT_FAIL(
				err, EBUSY, "limit",
				"%d snapshots of it are being written, which is the limit; wait for one, or end it",
				XT_SPOOL_PINS);
	}

	/* The owner may have moved on before it could see the pin, so ask again. */
	spool->pinned_at = atomic_load(&header->tail);
	atomic_store(&header->pins[spool->pin_index], spool->pinned_at);
	cursor->at = atomic_load(&header->tail);
	cursor->end = xt_max(atomic_load(&header->head), cursor->at);

	if (cursor->end - cursor->at > spool->shape.capacity || cursor->at % ENTRY_ALIGNMENT)
		return XT_FAIL(err, EBADMSG, "bad-recorder",
			       "the flight recorder's header is damaged");
	return 0;
}

static bool is_sound(const struct xt_spool *spool, const struct xt_entry *entry, uint32_t size)
{
	return size >= entry_size(0) && entry->window[0] == XT_WINDOW_HEADER_WORD &&
	       entry->window[1] < spool->shape.cpu_count && entry->window[2] % 4 == 0 &&
	       entry_size(entry->window[2]) == size;
}

int xt_spool_next(const struct xt_spool *spool, struct xt_spool_cursor *cursor,
		  const struct xt_entry **entry)
{
	while (cursor->at < cursor->end) {
		const struct xt_entry *found = entry_at(spool, cursor->at);
		uint64_t to_end = bytes_to_end(spool, cursor->at);
		bool is_skip = found->flags & XT_ENTRY_SKIP;
		/* Read once, since it changes under a broken pin. */
		uint32_t size = *(const volatile uint32_t *)&found->size;

		if (size > xt_min(to_end, cursor->end - cursor->at) ||
		    (is_skip ? size != to_end : !is_sound(spool, found, size)))
			return -EBADMSG;
		cursor->at += size;
		if (!is_skip) {
			*entry = found;
			return 1;
		}
	}
	return 0;
}

int xt_spool_copy_next(struct xt_spool *spool, struct xt_spool_cursor *cursor,
		       struct xt_buffer *copies)
{
	const struct xt_entry *entry = NULL;
	size_t len_before = copies->len;

	int found = xt_spool_next(spool, cursor, &entry);
	if (found > 0) {
		size_t end = (cursor->at - 1) % spool->shape.capacity + 1;

		xt_buffer_add(copies, entry, spool->data + end - (const uint8_t *)entry);
	}
	if (!atomic_compare_exchange_strong(&spool->header->pins[spool->pin_index],
					    &spool->pinned_at, cursor->at)) {
		copies->len = len_before;
		return -ESTALE;
	}
	spool->pinned_at = cursor->at;
	return copies->failed ? -ENOMEM : found;
}

void xt_spool_release(struct xt_spool *spool, uint64_t position)
{
	/* Pairs with has_room(). */
	atomic_store(&spool->header->tail, position);
}
