/*
 * Bytes that grow. A zeroed buffer is empty and ready.
 *
 * Running out of memory sets @failed and makes later additions do nothing, so a caller
 * builds the whole thing and checks once.
 */
#pragma once

#include "formats/base/span.h"

struct xt_buffer {
	uint8_t *data;
	size_t len;
	size_t capacity;
	bool failed;
};

/* The slow part of xt_buffer_reserve(). */
uint8_t *xt_buffer_enlarge(struct xt_buffer *buffer, size_t len);

/* Room for @len more bytes at the end, or NULL. The caller adds what it used to buffer->len. */
static inline uint8_t *xt_buffer_reserve(struct xt_buffer *buffer, size_t len)
{
	if (!buffer->failed && buffer->data && len <= buffer->capacity - buffer->len)
		return buffer->data + buffer->len;
	return xt_buffer_enlarge(buffer, len);
}

static inline void xt_buffer_add(struct xt_buffer *buffer, const void *data, size_t len)
{
	uint8_t *space = len ? xt_buffer_reserve(buffer, len) : NULL;

	if (space) {
		memcpy(space, data, len);
		buffer->len += len;
	}
}

XT_PRINTF(2, 3) void xt_buffer_printf(struct xt_buffer *buffer, const char *format, ...);

/* The contents with a NUL after them, valid until the next change. */
const char *xt_buffer_borrow_text(struct xt_buffer *buffer);

/* Forget the first @len bytes. */
void xt_buffer_consume(struct xt_buffer *buffer, size_t len);
void xt_buffer_release(struct xt_buffer *buffer);

static inline struct xt_span xt_buffer_borrow(const struct xt_buffer *buffer)
{
	return (struct xt_span){ buffer->data, buffer->len };
}

/*
 * Make room for one more element in an array that holds @count, where @array is the address
 * of its pointer. The capacity is implied: it doubles at each power of two. The new element
 * is zeroed and returned; NULL means no memory, and the array is as it was.
 */
void *xt_array_grow(void *array, size_t count, size_t element_size);

/* Append a value to such an array, and count it. It yields false if there is no memory. */
#define XT_APPEND(list, count, ...)                                    \
	(xt_array_grow(&(list), count, sizeof(__typeof__(*(list)))) && \
	 ((list)[(count)++] = __VA_ARGS__, true))

/* Sort @list and drop its duplicates. Returns how many elements are left. */
size_t xt_array_sort_unique(void *list, size_t count, size_t element_size,
			    int (*compare)(const void *, const void *));
