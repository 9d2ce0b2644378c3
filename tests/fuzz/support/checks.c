#include "tests/fuzz/support/checks.h"

#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "formats/base/io.h"

void check_error(const struct xt_error *err)
{
	assert(err->tag[0] && memchr(err->tag, '\0', sizeof(err->tag)));
	assert(err->text[0] && memchr(err->text, '\0', sizeof(err->text)));
}

static void check_note(void *context, const struct xt_error *note)
{
	(void)context;
	check_error(note);
}

struct xt_notes make_checked_notes(void)
{
	return (struct xt_notes){ check_note, NULL };
}

void check_printable(struct xt_span text)
{
	for (size_t i = 0; i < text.len; i++) {
		bool is_c1 = i && text.data[i - 1] == 0xc2 && text.data[i] < 0xa0;

		assert(text.data[i] >= ' ' && text.data[i] != 0x7f && !is_c1);
	}
}

void check_json_object(struct xt_span text)
{
	/* Jansson's integers are signed, and ours may fill 64 bits. */
	json_t *json =
		json_loadb((const char *)text.data, text.len,
			   JSON_DECODE_INT_AS_REAL | JSON_ALLOW_NUL | JSON_REJECT_DUPLICATES, NULL);

	assert(json_is_object(json));
	json_decref(json);
}

void *copy_bytes(const void *data, size_t len)
{
	void *copy = malloc(xt_max(len, 1));

	assert(copy);
	return len ? memcpy(copy, data, len) : copy;
}

char *copy_text(const uint8_t *data, size_t size)
{
	char *text = strndup((const char *)data, size);

	assert(text);
	return text;
}

struct memory_file create_memory_file(const void *data, size_t len)
{
	struct memory_file file = { .fd = memfd_create("input", MFD_CLOEXEC) };
	int result = xt_pwrite_all(file.fd, data, len, 0);

	assert(file.fd >= 0 && result == 0);
	snprintf(file.path, sizeof(file.path), "/proc/self/fd/%d", file.fd);
	return file;
}
