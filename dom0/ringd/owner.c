#include "dom0/ringd/owner.h"

#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include "dom0/ringd/clients.h"
#include "formats/base/clock.h"
#include "formats/base/io.h"
#include "formats/base/spawn.h"

#define OWNER_NAME "xentrail-owner"
/* How long the sessions of a killed owner have to come back, before we switch tracing off. */
#define TIDY_DELAY_NS (2 * XT_NS_PER_S)

enum {
	LISTENER_FD = 3,
	LOCK_FD,

	/* The spare ones are for snapshots, and for telling a session that it is one too many. */
	MAX_CLIENTS = XT_MAX_SESSIONS + 16,
	/* The rings fill while we wait for a CPU, and a pass is short. */
	NICENESS = -10,
};

/* The places in the array that we poll. */
enum {
	INTERRUPT,
	LISTENER,
	FIRST_CLIENT,
};

struct owner {
	struct xt_clients clients;
	struct pollfd fds[FIRST_CLIENT + MAX_CLIENTS];
	size_t fd_count;
	int keeper;	  /* the client that keeps us alive, or -1 */
	uint64_t tidy_ns; /* or UINT64_MAX */
	bool has_resigned;
};

int xt_owner_spawn(int listener, int lock, bool has_threads, struct xt_error *err)
{
	const struct xt_spawn how = {
		.has_own_session = true,
		/* It may outlive the first session, and must not keep that one's pipes open. */
		.placed = XT_FDS(XT_DEV_NULL, XT_DEV_NULL, XT_DEV_NULL, listener, lock),
		/* `killall` reaches the sessions too, and they need the owner to end well. */
		.ignored = XT_SIGNAL(SIGINT) | XT_SIGNAL(SIGTERM) | XT_SIGNAL(SIGHUP) |
			   XT_SIGNAL(SIGQUIT) | XT_SIGNAL(SIGUSR1) | XT_SIGNAL(SIGALRM) |
			   XT_SIGNAL(SIGPIPE) | XT_SIGNAL(SIGXFSZ),
	};
	/*
	 * Loading the program again doubles what it costs to start a capture. It is needed only if
	 * another thread may hold one of the C library's locks.
	 */
	pid_t pid = has_threads
			    ? xt_spawn(&how, XT_THIS_PROGRAM, (const char *[]){ OWNER_NAME, NULL })
			    : xt_fork(&how);

	if (pid == 0)
		_exit(xt_owner_main());
	return pid > 0 ? pid : XT_FAIL_ERRNO(err, "no-owner", "cannot start the rings' owner");
}

bool xt_owner_is_called(char **argv)
{
	return argv[0] && strcmp(argv[0], OWNER_NAME) == 0;
}

/* This comes before our last answer, so that its receiver can start a new owner. */
static void resign(struct owner *owner)
{
	unlink(XT_CONTROL_SOCKET);
	close(LISTENER_FD);
	close(LOCK_FD);
	owner->has_resigned = true;
}

static void refuse(int socket, const struct xt_error *err)
{
	xt_control_send(socket,
			&(struct xt_control_msg){ .type = XT_CONTROL_MSG_FAILED, .error = *err },
			NULL, 0);
}

static void accept_client(struct owner *owner)
{
	struct xt_error err;

	int socket = accept4(LISTENER_FD, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
	if (socket < 0)
		return;
	if (!xt_control_peer_is_trusted(socket)) {
		xt_error_set(&err, "peer-refused", "only user %u may share this capture",
			     geteuid());
	} else if (owner->fd_count == XT_COUNT(owner->fds)) {
		xt_error_set(&err, "limit",
			     "the rings' owner has %d connections, which is the limit",
			     MAX_CLIENTS);
	} else {
		owner->fds[owner->fd_count++] = (struct pollfd){ socket, POLLIN, 0 };
		return;
	}
	refuse(socket, &err);
	close(socket);
}

/* End a client, and its session if it has one. It is told @reason, or else how leaving went. */
static void dismiss(struct owner *owner, size_t index, const struct xt_error *reason)
{
	int socket = owner->fds[index].fd;
	struct xt_error err;

	int result = xt_clients_leave(&owner->clients, socket, &err);
	owner->fds[index] = owner->fds[--owner->fd_count];
	bool was_keeper = socket == owner->keeper;
	if (was_keeper) {
		owner->keeper = -1;
		xt_clients_tidy(&owner->clients);
	}
	if (!owner->has_resigned && !owner->clients.count && owner->keeper < 0 &&
	    (result != -ENOENT || was_keeper || owner->fd_count == FIRST_CLIENT))
		resign(owner);

	if (reason || (result && result != -ENOENT))
		refuse(socket, reason ? reason : &err);
	else
		xt_control_send(socket,
				&(struct xt_control_msg){ .type = XT_CONTROL_MSG_LEFT,
							  .was_last = owner->has_resigned },
				NULL, 0);
	close(socket);
}

static void serve(struct owner *owner, size_t index)
{
	int socket = owner->fds[index].fd;
	int fds[XT_CONTROL_MAX_FDS];
	struct xt_control_msg message;
	struct xt_control_msg reply = { .type = XT_CONTROL_MSG_JOINED };
	struct xt_error err;

	int result = xt_control_receive(socket, &message, fds);
	if (result == 0 && message.type == XT_CONTROL_MSG_JOIN) {
		if (xt_clients_join(&owner->clients, socket, &message.request, fds, &reply.welcome,
				    &err))
			dismiss(owner, index, &err);
		else
			xt_control_send(socket, &reply, NULL, 0);
		return;
	}

	bool has_samples = result == 0 && message.type == XT_CONTROL_MSG_SAMPLES;
	if (has_samples)
		xt_clients_add_samples(&owner->clients, socket, fds[0]);
	xt_close(&fds[0]);
	xt_close(&fds[1]);
	if (result == 0 && message.type == XT_CONTROL_MSG_SYNC) {
		reply.type = XT_CONTROL_MSG_SYNCED;
		if (message.is_for_client)
			reply.drained = xt_clients_drain(&owner->clients, socket);
		else
			xt_clients_sync(&owner->clients);
		xt_control_send(socket, &reply, NULL, 0);
	} else if (result == 0 && message.type == XT_CONTROL_MSG_KEEP) {
		owner->keeper = socket;
		owner->tidy_ns = xt_monotonic_ns() + TIDY_DELAY_NS;
		reply.welcome.owner_pid = getpid();
		xt_control_send(socket, &reply, NULL, 0);
	} else if (result == 0 && message.type == XT_CONTROL_MSG_CHOOSE) {
		if (xt_clients_choose(&owner->clients, socket, &message.request.domains, &err))
			dismiss(owner, index, &err);
	} else if (result == -EPIPE || (result == 0 && message.type == XT_CONTROL_MSG_LEAVE)) {
		dismiss(owner, index, NULL);
	} else if (result != -EAGAIN && !has_samples) {
		xt_error_set(
			&err, "protocol",
			"the running capture is xentrail " XT_VERSION
			", which speaks control protocol %d and did not understand this request of protocol %u; use the same program as that capture, or stop it",
			XT_CONTROL_VERSION, message.version);
		dismiss(owner, index, &err);
	}
}

static void run_once(struct owner *owner)
{
	struct xt_clients *clients = &owner->clients;
	uint64_t deadline_ns = xt_clients_deadline_ns(clients);
	struct xt_error err;

	owner->fds[INTERRUPT].fd = clients->count ? clients->tracing.interrupt_fd : -1;
	int ready = poll(owner->fds, owner->fd_count,
			 xt_poll_timeout_ms(xt_min(deadline_ns, owner->tidy_ns)));
	if (ready < 0)
		return;
	if (owner->tidy_ns != UINT64_MAX && xt_monotonic_ns() >= owner->tidy_ns) {
		owner->tidy_ns = UINT64_MAX;
		xt_clients_tidy(clients);
	}

	bool was_interrupted = owner->fds[INTERRUPT].revents;
	if ((was_interrupted || !ready || xt_monotonic_ns() >= deadline_ns) && clients->count &&
	    xt_clients_work(clients, &err)) {
		while (owner->fd_count > FIRST_CLIENT)
			dismiss(owner, FIRST_CLIENT, &err);
		return;
	}
	/* After the pass, which cannot wait. An interrupt during it stays pending. */
	if (was_interrupted)
		xt_tbuf_acknowledge(clients->tracing.xen);

	/* Backwards, because dismissing a client moves the last one into its place. */
	for (size_t i = owner->fd_count; i-- > FIRST_CLIENT && !owner->has_resigned;) {
		if (owner->fds[i].revents)
			serve(owner, i);
	}
	if (owner->fds[LISTENER].revents && !owner->has_resigned)
		accept_client(owner);
}

int xt_owner_main(void)
{
	/* What matters reaches the sessions as notes, and they do the logging. */
	struct xt_log log;
	xt_log_init(&log, false, NULL, NULL);

	if (fcntl(LISTENER_FD, F_GETFD) < 0 || fcntl(LOCK_FD, F_GETFD) < 0 || chdir("/"))
		return EXIT_FAILURE;
	prctl(PR_SET_NAME, OWNER_NAME);
	setpriority(PRIO_PROCESS, 0, NICENESS);

	struct owner *owner = calloc(1, sizeof(*owner));
	if (!owner)
		return EXIT_FAILURE;

	owner->clients.log = &log;
	owner->clients.lock_fd = LOCK_FD;
	owner->fds[INTERRUPT] = (struct pollfd){ -1, POLLIN, 0 };
	owner->fds[LISTENER] = (struct pollfd){ LISTENER_FD, POLLIN, 0 };
	owner->fd_count = FIRST_CLIENT;
	owner->keeper = -1;
	owner->tidy_ns = UINT64_MAX;
	while (!owner->has_resigned)
		run_once(owner);
	free(owner);
	return EXIT_SUCCESS;
}
