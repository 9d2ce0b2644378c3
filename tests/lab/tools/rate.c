/* lab-rate MILLISECONDS: makes the cheapest hypercall for so long, and prints how many a second. */
#include <xencall.h>
#include <xenctrl.h>

#include "common.h"

enum {
	CALLS_BETWEEN_LOOKS = 1000
};

int main(int argc, char **argv)
{
	if (argc != 2)
		die_of_usage("MILLISECONDS");

	xencall_handle *xen = xencall_open(NULL, 0);
	if (!xen)
		die("privcmd");

	double start = seconds_now();
	long calls = 0;
	while (seconds_now() - start < (double)number(argv[1]) / 1e3)
		for (int i = 0; i < CALLS_BETWEEN_LOOKS; i++, calls++)
			if (xencall2(xen, __HYPERVISOR_xen_version, XENVER_version, 0) < 0)
				die("xen_version");
	printf("%.0f\n", (double)calls / (seconds_now() - start));
	xencall_close(xen);
	return 0;
}
