/*
 * lab-rate MILLISECONDS: makes system calls that do nothing, and prints how many a second.
 * A 64-bit PV guest returns from each by the hypercall iret. Its kernel keeps privcmd from us.
 */
#include <sys/syscall.h>
#include <unistd.h>

#include "common.h"

enum {
	CALLS_BETWEEN_LOOKS = 1000
};

int main(int argc, char **argv)
{
	if (argc != 2)
		die_of_usage("MILLISECONDS");

	double start = seconds_now();
	long calls = 0;
	while (seconds_now() - start < (double)number(argv[1]) / 1e3)
		for (int i = 0; i < CALLS_BETWEEN_LOOKS; i++, calls++)
			syscall(SYS_getppid);
	printf("%.0f\n", (double)calls / (seconds_now() - start));
	return 0;
}
