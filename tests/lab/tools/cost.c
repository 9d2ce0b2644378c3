/* lab-cost COMMAND...: runs it, and prints the CPU time of it and all its descendants on stderr. */
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include "common.h"

int main(int argc, char **argv)
{
	struct rusage usage;
	int status = 0;

	if (argc < 2)
		die_of_usage("COMMAND...");
	/* A descendant that its parent leaves behind comes to us, and is counted too. */
	prctl(PR_SET_CHILD_SUBREAPER, 1);
	pid_t pid = vfork(); /* NOLINT(clang-analyzer-security.insecureAPI.vfork): no copying to
				count */
	if (pid == 0) {
		execvp(argv[1], argv + 1);
		_exit(LAB_TOOL_FAILED);
	}
	if (pid < 0 || waitpid(pid, &status, 0) < 0)
		die(argv[1]);
	while (wait(NULL) > 0)
		continue;

	getrusage(RUSAGE_CHILDREN, &usage);
	fprintf(stderr, "cpu_us=%ld\n",
		(usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) * 1000000 + usage.ru_utime.tv_usec +
			usage.ru_stime.tv_usec);
	return shell_status(status);
}
