#include "dom0/collect/budget.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "formats/base/io.h"

/* We allow each CPU 64 MiB in ten seconds: some 300,000 records a second. */
#define CPU_BYTES_PER_MS (64 * XT_MIB / 10000 + 1)
/* Without --keep the ring fills, and every crash file is as large as it. So we ask for little. */
#define DEFAULT_KEEP_NS XT_NS_PER_S
#define USUAL_SPARE_BYTES (8 * XT_MIB)

enum {
	/* Each default takes at most one part in this many of dom0's memory. */
	MEMORY_PARTS = 8,
	QUEUE_PASSES = 4,
	/* Past the usual, the spare room is at most one part in this many of what is kept. */
	SPARE_PARTS = 4,
};

uint64_t xt_read_available_memory(void)
{
	static const char key[] = "MemAvailable:";
	char text[512] = "";
	int fd = open("/proc/meminfo", O_RDONLY | O_CLOEXEC);
	const char *line =
		fd >= 0 && read(fd, text, sizeof(text) - 1) > 0 ? strstr(text, key) : NULL;

	xt_close(&fd);
	return line ? strtoull(line + strlen(key), NULL, 10) * XT_KIB : UINT64_MAX;
}

void xt_budget_read_memory(struct xt_budget *budget, const char *dir)
{
	struct statvfs space;

	budget->total_bytes = (uint64_t)sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
	budget->free_bytes = xt_read_available_memory();
	/* A tmpfs without a limit has no blocks. */
	if (dir && statvfs(dir, &space) == 0 && space.f_blocks)
		budget->free_bytes =
			xt_min(budget->free_bytes, (uint64_t)space.f_bavail * space.f_frsize);
}

static uint64_t share_bytes(const struct xt_budget *budget)
{
	return xt_min(budget->total_bytes / MEMORY_PARTS, budget->free_bytes / 2);
}

uint64_t xt_budget_pass_bytes(const struct xt_budget *budget)
{
	uint64_t bytes = budget->cpu_count * budget->buffer_bytes;

	return bytes + bytes / 8 + XT_MIB;
}

static uint64_t fit(uint64_t wanted_bytes, uint64_t min_bytes, uint64_t max_bytes)
{
	return xt_max(xt_min(wanted_bytes, max_bytes) / XT_MIB * XT_MIB, min_bytes);
}

uint64_t xt_budget_queue_bytes(const struct xt_budget *budget)
{
	return fit(QUEUE_PASSES * xt_budget_pass_bytes(budget), XT_MIN_DEFAULT_QUEUE_BYTES,
		   share_bytes(budget));
}

uint64_t xt_budget_flight_bytes(const struct xt_budget *budget, uint64_t keep_ns)
{
	uint64_t keep_ms = (keep_ns ?: DEFAULT_KEEP_NS) / XT_NS_PER_MS;
	uint64_t wanted;

	if (__builtin_mul_overflow(budget->cpu_count * CPU_BYTES_PER_MS, keep_ms, &wanted))
		wanted = UINT64_MAX;
	/* The spare room counts towards the share too. */
	return fit(wanted, XT_MIN_DEFAULT_FLIGHT_BYTES,
		   share_bytes(budget) / (SPARE_PARTS + 1) * SPARE_PARTS);
}

uint64_t xt_budget_spare_bytes(const struct xt_budget *budget, uint64_t flight_bytes)
{
	uint64_t usual = xt_min(xt_max(flight_bytes, XT_MIB), USUAL_SPARE_BYTES);
	uint64_t left = budget->free_bytes - xt_min(budget->free_bytes, flight_bytes);
	/* A pass comes all at once, however fast the snapshot's disk is. */
	uint64_t wanted = xt_min(xt_budget_pass_bytes(budget), flight_bytes / SPARE_PARTS);

	return xt_max(usual, xt_min(wanted, left / 2));
}
