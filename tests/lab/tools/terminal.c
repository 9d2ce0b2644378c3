/* lab-terminal COMMAND...: runs it on a terminal of its own, and prints what that shows. */
#include <pty.h>
#include <unistd.h>

#include "common.h"

int main(int argc, char **argv)
{
	char shown[4096];
	ssize_t len;
	int terminal;
	int status = 0;

	if (argc < 2)
		die_of_usage("COMMAND...");
	pid_t pid = forkpty(&terminal, NULL, NULL, &(struct winsize){ .ws_row = 24, .ws_col = 80 });
	if (pid < 0)
		die("forkpty");
	if (pid == 0) {
		execvp(argv[1], argv + 1);
		die(argv[1]);
	}
	while ((len = read(terminal, shown, sizeof(shown))) > 0)
		fwrite(shown, 1, len, stdout);
	waitpid(pid, &status, 0);
	return shell_status(status);
}
