/* Any bytes as what a host of a pool sends, and as a pool's pool manifest. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "dom0/session/pool/copy.h"
#include "formats/base/io.h"
#include "formats/recording/json_file.h"
#include "formats/recording/pool_manifest.h"
#include "tests/fuzz/support/checks.h"

static void check_path(const char *path)
{
	struct xt_buffer enclosed = { 0 };

	xt_buffer_printf(&enclosed, "/%s/", path);
	assert(!strstr(xt_buffer_borrow_text(&enclosed), "/../") && *path != '/');
	xt_buffer_release(&enclosed);
}

static void on_host(const uint8_t *data, size_t size)
{
	struct xt_ssh_channel channel = { -1, -1 };
	struct xt_copy copy = XT_COPY_NONE;
	struct xt_ssh_message message;
	struct xt_error err;

	xt_buffer_add(&channel.received, data, size);

	int result = xt_ssh_channel_take_greeting(&channel, &err);
	while (result == 0) {
		result = xt_ssh_channel_take(&channel, &message, &err);
		if (result == 0 && xt_kv_is(&message.item, "file"))
			result = xt_copy_expect(&copy, &message.item, &err);
		assert(channel.taken <= size);
	}
	if (result != -EAGAIN)
		check_error(&err);
	for (size_t i = 0; i < copy.count; i++)
		check_path(copy.files[i].path);
	xt_copy_release(&copy);
	xt_ssh_channel_close(&channel);
}

static void read_manifest(const uint8_t *data, size_t size)
{
	struct xt_pool_manifest manifest = { 0 };
	struct xt_error err;
	struct xt_buffer contents = { 0 };
	char path[256];

	xt_buffer_add(&contents, data, size);
	snprintf(path, sizeof(path), "%s/xentrail-fuzz-XXXXXX", getenv("TMPDIR") ?: "/tmp");

	int dir = mkdtemp(path) ? open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
	int result = xt_file_replace(dir, XT_POOL_MANIFEST_FILE, &contents, false);
	assert(result == 0);
	if (xt_pool_manifest_load(&manifest, path, &err))
		check_error(&err);
	for (size_t i = 0; i < manifest.host_count; i++) {
		check_path(manifest.hosts[i].name);
		assert(*manifest.hosts[i].name != '-' && !strpbrk(manifest.hosts[i].name, " /$`;"));
		assert(manifest.hosts[i].sounding_count <= XT_POOL_MANIFEST_MAX_SOUNDINGS);
	}
	xt_pool_manifest_release(&manifest);
	unlinkat(dir, XT_POOL_MANIFEST_FILE, 0);
	xt_close(&dir);
	rmdir(path);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	on_host(data, size);
	read_manifest(data, size);
	return 0;
}
