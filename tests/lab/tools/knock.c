/* lab-knock UID VERSION: sends the rings' owner a SYNC as that user, and prints its answer. */
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "common.h"
#include "dom0/ringd/control.h"

int main(int argc, char **argv)
{
	const struct sockaddr_un address = { AF_UNIX, "/run/xentrail/control" };
	struct xt_control_msg message = { .type = XT_CONTROL_MSG_SYNC };

	if (argc != 3)
		die_of_usage("UID VERSION");
	message.version = number(argv[2]);
	if (setuid(number(argv[1])))
		die("setuid");

	int fd = socket(AF_UNIX, SOCK_SEQPACKET, 0);
	if (connect(fd, (const struct sockaddr *)&address, sizeof(address)))
		die("connect");
	/* The owner may have refused us and hung up already. Its answer can still be read. */
	send(fd, &message, sizeof(message), MSG_NOSIGNAL);
	ssize_t got = recv(fd, &message, sizeof(message), 0);
	if (got < 0 && errno == ECONNRESET)
		got = recv(fd, &message, sizeof(message), 0);
	if (got <= 0)
		die("recv");
	puts(message.type == XT_CONTROL_MSG_SYNCED ? "synced" : message.error.tag);
	return 0;
}
