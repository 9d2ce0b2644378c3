/*
 * The counters through which BPF reads the TSC, one for each CPU
 *
 * BPF's own clocks will not do. In a guest they follow Xen's, and stand still whenever a vCPU has
 * moved to a CPU whose clock is behind. But perf has a counter of the TSC, and reading it leaves
 * the TSC's very value in the counter's structure. So sockets and tracefs have the same clock.
 *
 * A counter ends when its CPU goes offline, and a CPU that is offline cannot be given one.
 */
#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <linux/perf_event.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "guest-agent/sources/sockets/object.h"

#define TYPE_PATH "/sys/bus/event_source/devices/msr/type"

/* The msr driver's counter 0 is the TSC. Reading a pinned one fails once it has stopped. */
static int open_counter(uint32_t cpu)
{
	struct perf_event_attr attributes = { .size = sizeof(attributes), .pinned = true };
	FILE *file = fopen(TYPE_PATH, "re");
	char type[16] = "";

	if (!file)
		return -errno;
	if (fgets(type, sizeof(type), file))
		attributes.type = strtoul(type, NULL, 10);
	fclose(file);
	if (!attributes.type)
		return -ENOENT;

	int fd = (int)syscall(SYS_perf_event_open, &attributes, -1, cpu, -1, PERF_FLAG_FD_CLOEXEC);
	return fd < 0 ? -errno : fd;
}

/* Delete the old counter first, so that no BPF program pairs it with the new address. */
static int install(const struct xt_socket_object *object, struct xt_bpf_counter *counter)
{
	int counters = xt_socket_object_map(object, "counters");
	struct bpf_program *locator =
		bpf_object__find_program_by_name(object->bpf, "locate_reading");
	LIBBPF_OPTS(bpf_test_run_opts, run, .ctx_in = counter, .ctx_size_in = sizeof(*counter));

	bpf_map_delete_elem(counters, &counter->cpu);

	int result = bpf_prog_test_run_opts(bpf_program__fd(locator), &run);
	if (result || !run.retval)
		return result ?: -EIO;
	return bpf_map_update_elem(counters, &counter->cpu, &counter->fd, BPF_ANY);
}

int xt_socket_counter_renew(const struct xt_socket_object *object, uint32_t cpu)
{
	int fd = open_counter(cpu);

	if (fd < 0)
		return fd;

	int result = install(object, &(struct xt_bpf_counter){ cpu, fd });
	close(fd);
	return result;
}

int xt_socket_counters_open(const struct xt_socket_object *object, struct xt_error *err)
{
	for (uint32_t cpu = 0; cpu < object->cpu_count; cpu++) {
		int result = xt_socket_counter_renew(object, cpu);

		if (result && result != -ENODEV)
			return XT_FAIL(
				err, -result, "probe-failed",
				"cannot count CPU %u's TSC, by which sockets are timed: %s; the kernel needs perf's msr driver (" TYPE_PATH
				")",
				cpu, strerror(-result));
	}
	return 0;
}
