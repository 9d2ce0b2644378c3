/*
 * lab-intact [-w] PID: what a debugger has done to a process
 *
 * It prints how many bytes of its code differ from its files, how many of its threads are traced,
 * and the ids of those that are stopped. With -w it first waits, up to 30 s, until there is none of
 * these.
 */
#include <fcntl.h>
#include <glob.h>
#include <stdbool.h>
#include <unistd.h>

#include "tests/lab/tools/common.h"

enum {
	PAGE_BYTES = 4096,
	PATIENCE_S = 30,
	PAUSE_US = 200 * 1000,
};

struct harm {
	long traps;
	long traced;
	char stopped[256];
};

static long compare(int memory, const char *path, off_t start, off_t end, off_t offset)
{
	int file = open(path, O_RDONLY);
	long differences = 0;

	if (file < 0)
		die(path);
	for (off_t at = 0; at < end - start; at += PAGE_BYTES) {
		char running[PAGE_BYTES];
		char stored[PAGE_BYTES];
		ssize_t len = pread(file, stored, sizeof(stored), offset + at);

		if (len < 0 || pread(memory, running, len, start + at) != len)
			die("pread");
		if (memcmp(running, stored, len) == 0)
			continue;
		for (ssize_t i = 0; i < len; i++)
			differences += running[i] != stored[i];
	}
	close(file);
	return differences;
}

static void check_code(struct harm *harm)
{
	FILE *maps = fopen("maps", "r");
	int memory = open("mem", O_RDONLY);
	char line[512];

	if (!maps || memory < 0)
		die("the process");
	while (fgets(line, sizeof(line), maps)) {
		char *at;
		off_t start = strtoll(line, &at, 16);
		off_t end = strtoll(at + 1, &at, 16);

		line[strcspn(line, "\n")] = '\0';
		if (at[3] == 'x' && strchr(at, '/'))
			harm->traps += compare(memory, strchr(at, '/'), start, end,
					       strtoll(at + strlen(" rwxp "), NULL, 16));
	}
	fclose(maps);
	close(memory);
}

static void check_threads(struct harm *harm)
{
	glob_t threads;

	if (glob("task/*/status", 0, NULL, &threads))
		die("the threads");
	for (size_t i = 0; i < threads.gl_pathc; i++) {
		FILE *file = fopen(threads.gl_pathv[i], "r");
		char status[4096] = "";
		size_t len = strlen(harm->stopped);

		if (!file)
			continue;
		status[fread(status, 1, sizeof(status) - 1, file)] = '\0';
		fclose(file);
		harm->traced += *status && !strstr(status, "TracerPid:\t0\n");
		if (strcasestr(status, "State:\tt"))
			snprintf(harm->stopped + len, sizeof(harm->stopped) - len, " %ld",
				 number(threads.gl_pathv[i] + strlen("task/")));
	}
	globfree(&threads);
}

int main(int argc, char **argv)
{
	double deadline = seconds_now() + (argc == 3 ? PATIENCE_S : 0);
	struct harm harm;

	if (argc < 2 || argc > 3)
		die_of_usage("[-w] PID");
	if (chdir("/proc") || chdir(argv[argc - 1]))
		die("the process");
	do {
		harm = (struct harm){ 0 };
		check_threads(&harm);
		check_code(&harm);
	} while ((harm.traps || harm.traced || *harm.stopped) && seconds_now() < deadline &&
		 usleep(PAUSE_US) == 0);
	printf("%ld %ld%s\n", harm.traps, harm.traced, harm.stopped);
	return 0;
}
