/* lab-order UID VERSION: orders `record -V` from the daemon as that user, and prints its answer. */
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "common.h"
#include "formats/xentrace/kv.h"
#include "formats/xentrace/record.h"

enum {
	WORDS_IN_RECORD = 7,
	RECORDS = 2,
};

/* A key/value record, written from its layout in docs/formats.md. */
struct packet {
	uint32_t begin[4];
	struct {
		uint32_t header;
		char text[4 * WORDS_IN_RECORD];
	} data[64];
};

static void compose(struct packet *packet, const char *version)
{
	char pairs[RECORDS * sizeof(packet->data[0].text)] = "";
	int len = snprintf(pairs, sizeof(pairs), "kind=start%cversion#%.4s%cfolder=/%cword=-V", 0,
			   version, 0, 0);

	*packet = (struct packet){ { 3U << 28 | XT_EVENT_KV_BEGIN, XT_KV_MAGIC, 1, len + 1 } };
	for (size_t i = 0; i < RECORDS; i++) {
		packet->data[i].header = (uint32_t)WORDS_IN_RECORD << 28 | XT_EVENT_KV_DATA;
		memcpy(packet->data[i].text, pairs + i * sizeof(packet->data[i].text),
		       sizeof(packet->data[i].text));
	}
}

/* The tag of a refusal, or else the kind. */
static void print_answer(const struct packet *packet)
{
	char pairs[sizeof(*packet)] = "";

	for (size_t i = 0; i < XT_COUNT(packet->data); i++)
		memcpy(pairs + i * sizeof(packet->data[i].text), packet->data[i].text,
		       sizeof(packet->data[i].text));

	const char *tag = memmem(pairs, sizeof(pairs), "\0tag=", 5);
	puts(tag ? tag + 5 : pairs + strlen("kind="));
}

int main(int argc, char **argv)
{
	const struct sockaddr_un address = { AF_UNIX, "/run/xentrail/home" };
	struct packet packet;

	if (argc != 3)
		die_of_usage("UID VERSION");
	if (setuid(number(argv[1])))
		die("setuid");

	int fd = socket(AF_UNIX, SOCK_SEQPACKET, 0);
	if (connect(fd, (const struct sockaddr *)&address, sizeof(address)))
		die("connect");
	/* The daemon may have refused us and hung up already. Its answer can still be read. */
	compose(&packet, argv[2]);
	send(fd, &packet, sizeof(packet), MSG_NOSIGNAL);
	ssize_t got = recv(fd, &packet, sizeof(packet), 0);
	if (got < 0 && errno == ECONNRESET)
		got = recv(fd, &packet, sizeof(packet), 0);
	if (got <= 0)
		die("recv");
	print_answer(&packet);
	return 0;
}
