/* Any bytes as a flight recorder's memory, which is then listed and saved. */
#include "dom0/collect/flight.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "formats/base/io.h"
#include "tests/fuzz/support/checks.h"

/* The input leaves out the rest of the header, which is long and which no reader uses. */
static void write_recorder(const char *path, const uint8_t *data, size_t size)
{
	size_t header_len = xt_min(size, offsetof(struct xt_shm_ring_header, delivered_tsc));
	int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);

	int result = xt_pwrite_all(fd, data, header_len, 0)
			     ?: xt_pwrite_all(fd, data + header_len, size - header_len,
					      XT_SHM_RING_HEADER_BYTES);
	assert(fd >= 0 && result == 0);
	xt_close(&fd);
}

static bool is_listed(const char *dir, size_t size)
{
	const struct xt_notes notes = make_checked_notes();
	struct xt_recorder *recorders = NULL;
	struct xt_error err = { 0 };
	size_t count = 0;

	int result = xt_flight_list(dir, &notes, &recorders, &count, &err);
	assert(result == 0 && count <= 1);
	assert(!count || (!recorders->is_alive && recorders->memory_bytes <= size));
	free(recorders);
	return count;
}

static void check_whole_windows(int fd, uint64_t written_bytes)
{
	uint64_t end = lseek(fd, 0, SEEK_END);
	uint64_t at = 0;

	while (at < end) {
		uint32_t header[XT_WINDOW_HEADER_BYTES / 4] = { 0 };

		int result = xt_pread_all(fd, header, sizeof(header), at);
		assert(result == 0 && header[0] == XT_WINDOW_HEADER_WORD);
		assert(header[1] < XT_MAX_CPUS && header[2] % 4 == 0);
		at += sizeof(header) + header[2];
	}
	assert(at == end && end == written_bytes);
}

static void save(struct xt_snapshot *snapshot)
{
	struct memory_file saved = create_memory_file("", 0);
	struct xt_output output = { .target = { dup(saved.fd), "saved", .is_file = true } };
	struct xt_error err = { 0 };

	int result = xt_snapshot_save(snapshot, &output, &err);
	if (result) {
		assert(result == -EBADMSG);
		check_error(&err);
	}
	check_whole_windows(saved.fd, output.written_bytes);
	xt_close(&saved.fd);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct xt_snapshot snapshot;
	struct xt_error err = { 0 };
	char dir[PATH_MAX / 2];
	char path[PATH_MAX];

	/* A recorder is never opened through a link, so a file in memory will not do. */
	snprintf(dir, sizeof(dir), "%s/xentrail-fuzz-XXXXXX", getenv("TMPDIR") ?: "/tmp");
	const char *made = mkdtemp(dir);
	assert(made);
	snprintf(path, sizeof(path), "%s/xentrail-flight-1", dir);
	write_recorder(path, data, size);

	bool was_listed = is_listed(dir, size);
	if (xt_snapshot_take(&snapshot, path, &err)) {
		check_error(&err);
	} else {
		assert(was_listed);
		save(&snapshot);
	}
	xt_snapshot_release(&snapshot);
	unlink(path);
	rmdir(dir);
	return 0;
}
