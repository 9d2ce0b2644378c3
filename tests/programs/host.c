/* host PLUGIN TIMES: loads, calls and unloads it, and has no tracepoints itself. Prints its
 * threads. */
#include <dirent.h>
#include <dlfcn.h>
#include <stdint.h>

#include "tests/lab/tools/common.h"

static int count_threads(void)
{
	DIR *folder = opendir("/proc/self/task");
	int count = 0;

	if (!folder)
		die("/proc");
	for (const struct dirent *entry; (entry = readdir(folder));)
		count += *entry->d_name != '.';
	closedir(folder);
	return count;
}

int main(int argc, char **argv)
{
	if (argc != 3)
		die_of_usage("PLUGIN TIMES");
	for (long n = 0; n < number(argv[2]); n++) {
		void *plugin = dlopen(argv[1], RTLD_NOW);
		void (*call)(uint32_t) = plugin ? (void (*)(uint32_t))dlsym(plugin, "call") : NULL;

		if (!call)
			die(dlerror());
		call(n);
		if (dlclose(plugin) || dlopen(argv[1], RTLD_NOW | RTLD_NOLOAD))
			die("it is still loaded");
	}
	/* A thread that has been joined stays in /proc for a moment. */
	for (int i = 0; i < 20 && count_threads() > 1; i++)
		nanosleep(&(struct timespec){ 0, 10000000 }, NULL);
	printf("%d\n", count_threads());
	return 0;
}
