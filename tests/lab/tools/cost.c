/*
 * lab-cost COMMAND...: runs it, and prints on stderr the CPU time that dom0 used meanwhile.
 *
 * The figure is Xen's. dom0's own would include the time for which Xen ran a guest instead.
 */
#include <spawn.h>
#include <unistd.h>
#include <xenctrl.h>

#include "common.h"

static unsigned long long dom0_cpu_ns(xc_interface *xen)
{
	xc_domaininfo_t dom0;

	if (xc_domain_getinfolist(xen, 0, 1, &dom0) != 1)
		die("dom0's CPU time");
	return dom0.cpu_time;
}

int main(int argc, char **argv)
{
	xc_interface *xen = xc_interface_open(NULL, NULL, 0);
	int status = 0;
	pid_t pid = 0;

	if (argc < 2)
		die_of_usage("COMMAND...");
	if (!xen)
		die("Xen");

	unsigned long long before_ns = dom0_cpu_ns(xen);
	errno = posix_spawnp(&pid, argv[1], NULL, NULL, argv + 1, environ);
	if (errno || waitpid(pid, &status, 0) < 0)
		die(argv[1]);
	fprintf(stderr, "cpu_us=%llu\n", (dom0_cpu_ns(xen) - before_ns) / 1000);
	return shell_status(status);
}
