/*
 * lab-load KIND [BUSY_MS IDLE_MS]: keeps one vCPU busy until it is killed.
 *
 *   spin     computes, and never enters Xen
 *   faults   touches fresh pages, which in a PV guest fills the trace quickly
 *   cpuid    runs CPUID, which in a PVH guest is an exit each time
 *   reads    reads a block of /dev/xvda, past the page cache
 */
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "common.h"

#ifdef __x86_64__
#include <cpuid.h>
#endif

enum {
	PAGE_BYTES = 4096,
	FAULT_AREA_BYTES = 16 * PAGE_BYTES,
};

static void spin(void)
{
	for (volatile int i = 0; i < 10000; i++)
		continue;
}

static void fault(void)
{
	char *area = mmap(NULL, FAULT_AREA_BYTES, PROT_READ | PROT_WRITE,
			  MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (area == MAP_FAILED)
		die("mmap");
	for (int at = 0; at < FAULT_AREA_BYTES; at += PAGE_BYTES)
		area[at] = 1;
	munmap(area, FAULT_AREA_BYTES);
}

#ifdef __x86_64__
static void identify_cpu(void)
{
	unsigned int registers[4];

	__cpuid(0, registers[0], registers[1], registers[2], registers[3]);
}
#endif

static void read_disk(void)
{
	static _Alignas(PAGE_BYTES) char block[PAGE_BYTES];
	static int disk = -1;

	if (disk < 0)
		disk = open("/dev/xvda", O_RDONLY | O_DIRECT);
	if (pread(disk, block, sizeof(block), 0) != sizeof(block))
		die("/dev/xvda");
}

int main(int argc, char **argv)
{
	void (*work)(void) = NULL;

	if (argc == 2 || argc == 4) {
		if (strcmp(argv[1], "spin") == 0)
			work = spin;
		else if (strcmp(argv[1], "faults") == 0)
			work = fault;
#ifdef __x86_64__
		else if (strcmp(argv[1], "cpuid") == 0)
			work = identify_cpu;
#endif
		else if (strcmp(argv[1], "reads") == 0)
			work = read_disk;
	}
	if (!work)
		die_of_usage("spin|faults|cpuid|reads [BUSY_MS IDLE_MS]");

	double busy_seconds = argc == 4 ? (double)number(argv[2]) / 1e3 : 1;
	long idle_us = argc == 4 ? number(argv[3]) * 1000 : 0;
	for (;;) {
		double until = seconds_now() + busy_seconds;

		while (seconds_now() < until)
			work();
		if (idle_us)
			usleep(idle_us);
	}
}
