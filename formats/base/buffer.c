#include "formats/base/buffer.h"

#include <assert.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

uint8_t *xt_buffer_enlarge(struct xt_buffer *buffer, size_t len)
{
	if (buffer->failed)
		return NULL;

	size_t capacity = xt_max(xt_max(buffer->len + len, 2 * buffer->capacity), 64);
	uint8_t *data = len < SIZE_MAX / 4 ? realloc(buffer->data, capacity) : NULL;
	if (!data) {
		buffer->failed = true;
		return NULL;
	}
	buffer->data = data;
	buffer->capacity = capacity;
	return data + buffer->len;
}

void xt_buffer_printf(struct xt_buffer *buffer, const char *format, ...)
{
	va_list arguments;
	char *text = NULL;

	va_start(arguments, format);
	int len = vasprintf(&text, format, arguments);
	va_end(arguments);
	if (len < 0) {
		buffer->failed = true;
		return;
	}
	xt_buffer_add(buffer, text, len);
	free(text);
}

const char *xt_buffer_borrow_text(struct xt_buffer *buffer)
{
	uint8_t *end = xt_buffer_reserve(buffer, 1);

	if (!end)
		return "";
	*end = '\0';
	return (const char *)buffer->data;
}

void xt_buffer_consume(struct xt_buffer *buffer, size_t len)
{
	assert(len <= buffer->len);
	buffer->len -= len;
	if (buffer->len)
		memmove(buffer->data, buffer->data + len, buffer->len);
}

void xt_buffer_release(struct xt_buffer *buffer)
{
	free(buffer->data);
	*buffer = (struct xt_buffer){ 0 };
}

void *xt_array_grow(void *array, size_t count, size_t element_size)
{
	uint8_t *elements;

	memcpy(&elements, array, sizeof(elements));
	if ((count & (count - 1)) == 0) {
		elements = reallocarray(elements, count ? 2 * count : 1, element_size);
		if (!elements)
			return NULL;
		memcpy(array, &elements, sizeof(elements));
	}
	return memset(elements + count * element_size, 0, element_size);
}

size_t xt_array_sort_unique(void *list, size_t count, size_t element_size,
			    int (*compare)(const void *, const void *))
{
	uint8_t *elements = list;
	size_t kept = count != 0;

	if (count)
		qsort(list, count, element_size, compare);
	for (size_t i = 1; i < count; i++) {
		if (compare(elements + i * element_size, elements + (kept - 1) * element_size))
			memmove(elements + kept++ * element_size, elements + i * element_size,
				element_size);
	}
	return kept;
}
