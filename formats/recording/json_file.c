#include "formats/recording/json_file.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "formats/base/io.h"
#include "formats/base/text.h"
#include "formats/xentrace/record.h"

/* Readers of CTF pass over a hidden file. */
#define UNFINISHED ".new"

json_t *xt_json_file_text(const char *text)
{
	struct xt_buffer safe = { 0 };

	if (!text || !*text)
		return json_null();
	xt_text_escape(&safe, text, strlen(text), XT_TEXT_FOR_JSON);

	json_t *string = safe.failed ? NULL : json_string(xt_buffer_borrow_text(&safe));
	xt_buffer_release(&safe);
	return string;
}

json_t *xt_json_file_tsc(uint64_t tsc)
{
	return tsc ? json_sprintf("%" PRIu64, tsc) : json_null();
}

json_t *xt_json_file_domain(uint32_t domain)
{
	return domain == XT_DOMAIN_UNKNOWN ? json_null() : json_integer(domain);
}

bool xt_json_file_find_number(const json_t *object, const char *key, uint64_t max, uint64_t *number)
{
	const json_t *value = json_object_get(object, key);
	const char *digits = json_string_value(value);
	bool is_digits = digits && *digits && !digits[strspn(digits, "0123456789")];

	errno = 0;

	uint64_t found =
		is_digits ? strtoull(digits, NULL, 10) : (uint64_t)json_integer_value(value);
	if (errno || found > max ||
	    !(is_digits || (json_is_integer(value) && json_integer_value(value) >= 0)))
		return false;
	*number = found;
	return true;
}

uint64_t xt_json_file_get_number(const json_t *document, const char *key)
{
	uint64_t number = 0;

	xt_json_file_find_number(document, key, UINT64_MAX, &number);
	return number;
}

void xt_json_file_get_text(const json_t *document, const char *key, char *text, size_t size)
{
	snprintf(text, size, "%s", xt_json_file_borrow_text(document, key) ?: "");
}

int xt_file_replace(int dir, const char *name, struct xt_buffer *contents, bool is_durable)
{
	errno = ENOMEM;

	int fd = contents->failed
			 ? -1
			 : openat(dir, UNFINISHED,
				  O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC | O_NOFOLLOW, 0600);
	bool is_done = fd >= 0 && xt_write_all(fd, contents->data, contents->len) == 0 &&
		       (!is_durable || fsync(fd) == 0) &&
		       renameat(dir, UNFINISHED, dir, name) == 0 &&
		       (!is_durable || fsync(dir) == 0);
	int cause = errno;

	xt_close(&fd);
	xt_buffer_release(contents);
	if (!is_done)
		unlinkat(dir, UNFINISHED, 0);
	errno = cause;
	return is_done ? 0 : -1;
}

int xt_json_file_write(int dir, const char *name, const json_t *document, bool is_durable)
{
	char *dumped = document ? json_dumps(document, JSON_INDENT(2)) : NULL;
	struct xt_buffer text = { .failed = !dumped };

	xt_buffer_printf(&text, "%s\n", dumped ?: "");
	free(dumped);
	return xt_file_replace(dir, name, &text, is_durable);
}

json_t *xt_json_file_read(int dir, const char *name)
{
	int fd = openat(dir, name, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	json_t *document = fd < 0 ? NULL : json_loadfd(fd, 0, NULL);

	xt_close(&fd);
	return document;
}
