/* lab-guest: a guest's main process. It runs each command that lab-in announces in xenstore. */
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/pidfd.h>
#include <unistd.h>

#include "channel.h"

static pid_t start_command(const char *command, int out, int err)
{
	pid_t pid = fork();
	if (pid < 0)
		die("fork");
	if (pid > 0)
		return pid;

	dup2(out, STDOUT_FILENO);
	dup2(err, STDERR_FILENO);
	execl("/bin/sh", "sh", "-c", command, NULL);
	die("/bin/sh");
}

static void forward_output(struct libxenvchan *channel, int fd, enum frame_kind kind)
{
	static struct frame frame;
	ssize_t got = read(fd, frame.data, sizeof(frame.data));

	if (got < 0)
		die("pipe");
	frame.kind = kind;
	frame.len = got;
	send_frame(channel, &frame);
}

/* Ends with the command, not with its pipes, which a background process may keep open. */
static void serve(const char *request)
{
	static struct frame frame;
	char path[64];
	int out[2];
	int err[2];

	signal(SIGCHLD, SIG_DFL);
	snprintf(path, sizeof(path), "/lab/%s", request);
	struct libxenvchan *channel = libxenvchan_client_init(NULL, 0, path);
	if (!channel || pipe2(out, O_CLOEXEC) || pipe2(err, O_CLOEXEC))
		die(path);
	channel->blocking = 1;
	receive_frame(channel, &frame);

	pid_t pid = start_command(frame.data, out[1], err[1]);
	struct pollfd fds[] = {
		{ out[0], POLLIN, 0 },
		{ err[0], POLLIN, 0 },
		{ pidfd_open(pid, 0), POLLIN, 0 },
	};
	do {
		poll(fds, 3, -1);
		if (fds[0].revents)
			forward_output(channel, out[0], FRAME_STDOUT);
		if (fds[1].revents)
			forward_output(channel, err[0], FRAME_STDERR);
	} while (fds[0].revents || fds[1].revents || !fds[2].revents);

	int status = 0;
	waitpid(pid, &status, 0);
	frame.kind = FRAME_STATUS;
	frame.len = 1;
	frame.data[0] = (char)shell_status(status);
	send_frame(channel, &frame);
	libxenvchan_close(channel);
}

static void take_requests(struct xs_handle *store, const char *program)
{
	unsigned int count = 0;
	char **requests = xs_directory(store, XBT_NULL, "data/lab", &count);

	for (unsigned int i = 0; i < count; i++) {
		char path[64];

		snprintf(path, sizeof(path), "data/lab/%s", requests[i]);
		xs_rm(store, XBT_NULL, path);
		/* libxenstore has a thread by now, so the child starts afresh. */
		if (fork() == 0) {
			execlp(program, program, requests[i], NULL);
			die(program);
		}
	}
	free(requests);
}

int main(int argc, char **argv)
{
	if (argc == 2) {
		serve(argv[1]);
		return 0;
	}

	signal(SIGCHLD, SIG_IGN);
	struct xs_handle *store = xs_open(0);
	if (!store || !xs_watch(store, "data/lab", "lab"))
		die("xenstore");
	for (;;) {
		unsigned int count;

		free(xs_read_watch(store, &count));
		take_requests(store, argv[0]);
	}
}
