/*
 * libxentrail: tracepoints for programs
 *
 * Nothing here is meant to be called by hand. `xentrail-gen header` writes a typed function for
 * each event, and those use this. Whatever the machine, they write an event in one form: little-
 * endian, with no padding, and with 64 bits for a long or a pointer.
 */
#ifndef XENTRAIL_TRACEPOINT_H
#define XENTRAIL_TRACEPOINT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>
#include <sys/types.h>

#ifdef __cplusplus
extern "C" {
#endif

#define XENTRAIL_TRACEPOINT_VERSION 1

/* With the thread's ids and name, that makes an event's 64 KiB. */
#define XENTRAIL_MAX_PAYLOAD_BYTES 65511

#define XENTRAIL_API __attribute__((visibility("default")))
#define XENTRAIL_INLINE static inline __attribute__((always_inline, unused))
#define XENTRAIL_OUT_OF_LINE static __attribute__((noinline, unused))
/* One for each program or library, however many of its files include a header. */
#define XENTRAIL_ONCE __attribute__((weak, visibility("hidden")))
/* So that other constructors and destructors can trace. */
#define XENTRAIL_FIRST static __attribute__((constructor(101)))
#define XENTRAIL_LAST static __attribute__((destructor(101)))

struct xentrail_event {
	struct xentrail_routes *routes; /* NULL while no session wants it */
	const char *name;
	const char *fields;
};

/* The events of one header. The last two are the library's, and start as zero. */
struct xentrail_provider {
	uint32_t version;
	uint32_t event_count;
	struct xentrail_event *events;
	uint64_t state[2];
	struct xentrail_provider *next;
};

/* They nest. The first returns once the sessions that are running have enabled their events. */
XENTRAIL_API void xentrail_register(struct xentrail_provider *provider);
XENTRAIL_API void xentrail_unregister(struct xentrail_provider *provider);

/* A write in progress. It is the library's, and needs no initialisation. */
struct xentrail_write {
	const struct xentrail_routes *routes;
	unsigned long *readers;
	void *record;
	uint32_t *slot;
	uint32_t commit;
	uint32_t bytes;
	uint32_t cpu;
	uint32_t thread;
	uint32_t next_route;
	uint32_t spare[5];
};

/*
 * Each returns room for the payload in another session's buffer, or NULL at the end. The second
 * first commits the last room or, unless @is_whole, counts it as lost.
 */
XENTRAIL_API void *xentrail_begin(struct xentrail_write *write, const struct xentrail_event *event,
				  size_t bytes);
XENTRAIL_API void *xentrail_next(struct xentrail_write *write, bool is_whole);

XENTRAIL_INLINE bool xentrail_is_enabled(const struct xentrail_event *event)
{
	return __builtin_expect(__atomic_load_n(&event->routes, __ATOMIC_RELAXED) != NULL, 0);
}

/* The same code measures a payload and writes it. Texts may change in between, so it has a bound.
 */
struct xentrail_pen {
	bool is_measuring;
	unsigned char *data;
	size_t room;
	size_t used; /* SIZE_MAX if the payload cannot be recorded */
};

XENTRAIL_INLINE struct xentrail_pen xentrail_pen_to_measure(void)
{
	struct xentrail_pen pen = { true, NULL, XENTRAIL_MAX_PAYLOAD_BYTES, 0 };

	return pen;
}

XENTRAIL_INLINE struct xentrail_pen xentrail_pen_to_write(void *data, size_t room)
{
	struct xentrail_pen pen = { false, (unsigned char *)data, room, 0 };

	return pen;
}

XENTRAIL_INLINE bool xentrail_require(struct xentrail_pen *pen, bool holds)
{
	if (!holds)
		pen->used = SIZE_MAX;
	return holds;
}

XENTRAIL_INLINE void xentrail_put_bytes(struct xentrail_pen *pen, const void *bytes, size_t len)
{
	if (!xentrail_require(pen, pen->used <= pen->room && len <= pen->room - pen->used))
		return;
	if (!pen->is_measuring && len)
		memcpy(pen->data + pen->used, bytes, len);
	pen->used += len;
}

XENTRAIL_INLINE void xentrail_put_integer(struct xentrail_pen *pen, uint64_t value, size_t bytes)
{
#if __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__
	value = __builtin_bswap64(value);
#endif
	xentrail_put_bytes(pen, &value, bytes);
}

/* The value of a field that has only @bits. */
XENTRAIL_INLINE uint64_t xentrail_narrow(uint64_t value, unsigned int bits, bool is_signed)
{
	uint64_t top = UINT64_C(1) << (bits - 1);

	value &= top | (top - 1);
	return is_signed ? (value ^ top) - top : value;
}

XENTRAIL_INLINE void xentrail_put_f32(struct xentrail_pen *pen, float value)
{
	uint32_t bits;

	memcpy(&bits, &value, sizeof(bits));
	xentrail_put_integer(pen, bits, sizeof(bits));
}

XENTRAIL_INLINE void xentrail_put_f64(struct xentrail_pen *pen, double value)
{
	uint64_t bits;

	memcpy(&bits, &value, sizeof(bits));
	xentrail_put_integer(pen, bits, sizeof(bits));
}

/* Up to its NUL, or @most bytes. Compilers would warn of memchr() that @most may pass the end. */
XENTRAIL_API size_t xentrail_measure_string(const char *text, uint64_t most);

XENTRAIL_INLINE void xentrail_put_string(struct xentrail_pen *pen, const char *text, uint64_t most)
{
	if (!text && most) {
		xentrail_put_bytes(pen, "(null)", sizeof("(null)"));
		return;
	}
	xentrail_put_bytes(pen, text,
			   most == UINT64_MAX ? strlen(text) : xentrail_measure_string(text, most));
	xentrail_put_integer(pen, 0, 1);
}

/* Returns how many elements to put: none, if there cannot be so many. */
XENTRAIL_INLINE size_t xentrail_put_count(struct xentrail_pen *pen, const void *list,
					  uint64_t count)
{
	xentrail_put_integer(pen, count, 2);
	return xentrail_require(pen, count <= UINT16_MAX && (list || !count)) ? (size_t)count : 0;
}

/* Integers or floats that have @bytes here as in the event. */
XENTRAIL_INLINE void xentrail_put_numbers(struct xentrail_pen *pen, const void *list, size_t count,
					  size_t bytes)
{
#if __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__
	for (size_t i = 0; i < count * bytes; i++)
		xentrail_put_bytes(pen, (const unsigned char *)list + (i ^ (bytes - 1)), 1);
#else
	xentrail_put_bytes(pen, list, count * bytes);
#endif
}

#ifdef __cplusplus
}
#endif

#endif
