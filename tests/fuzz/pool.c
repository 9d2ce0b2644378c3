/* Any bytes as what a host of a pool sends, and as a pool's logbook. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "dom0/pool/copy.h"
#include "formats/base/io.h"
#include "formats/recording/documents.h"
#include "formats/recording/logbook.h"
#include "tests/fuzz/support/checks.h"

static void check_path(const char *path)
{
	struct xt_buffer enclosed = { 0 };

	xt_buffer_printf(&enclosed, "/%s/", path);
	assert(!strstr(xt_buffer_borrow_text(&enclosed), "/../") && *path != '/');
	xt_buffer_release(&enclosed);
}

static void hear_host(const uint8_t *data, size_t size)
{
	struct xt_cable cable = { -1, -1 };
	struct xt_copy copy = XT_COPY_NONE;
	struct xt_cable_letter letter;
	struct xt_error err;

	xt_buffer_add(&cable.received, data, size);

	int result = xt_cable_take_greeting(&cable, &err);
	while (result == 0) {
		result = xt_cable_take(&cable, &letter, &err);
		if (result == 0 && xt_item_is(&letter.item, "file"))
			result = xt_copy_expect(&copy, &letter.item, &err);
		assert(cable.taken <= size);
	}
	if (result != -EAGAIN)
		check_error(&err);
	for (size_t i = 0; i < copy.count; i++)
		check_path(copy.files[i].path);
	xt_copy_release(&copy);
	xt_cable_close(&cable);
}

static void read_logbook(const uint8_t *data, size_t size)
{
	struct xt_logbook logbook = { 0 };
	struct xt_error err;
	char path[256];

	snprintf(path, sizeof(path), "%s/xentrail-fuzz-XXXXXX", getenv("TMPDIR") ?: "/tmp");

	int folder = mkdtemp(path) ? open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
	int result =
		xt_file_replace(folder, XT_LOGBOOK_FILE, (struct xt_span){ data, size }, false);
	assert(result == 0);
	if (xt_logbook_load(&logbook, path, &err))
		check_error(&err);
	for (size_t i = 0; i < logbook.host_count; i++) {
		check_path(logbook.hosts[i].name);
		assert(*logbook.hosts[i].name != '-' && !strpbrk(logbook.hosts[i].name, " /$`;"));
		assert(logbook.hosts[i].sounding_count <= XT_LOGBOOK_MOST_SOUNDINGS);
	}
	xt_logbook_release(&logbook);
	unlinkat(folder, XT_LOGBOOK_FILE, 0);
	xt_close(&folder);
	rmdir(path);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	hear_host(data, size);
	read_logbook(data, size);
	return 0;
}
