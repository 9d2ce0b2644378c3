/*
 * A bare vchan's throughput, from a guest to dom0:
 *
 *   lab-vchan serve RING_BYTES MIB     in the guest
 *   lab-vchan read DOMID [FILE]        in dom0; prints bytes and seconds
 *   lab-vchan store FILE MIB           the same for the file alone, with no vchan
 */
#include <fcntl.h>
#include <libxenvchan.h>
#include <unistd.h>

#include "common.h"

#define KEY "data/bare-vchan"

static char piece[256 * 1024];

static int serve(size_t ring_bytes, long mib)
{
	struct libxenvchan *channel = libxenvchan_server_init(NULL, 0, KEY, 4096, ring_bytes);

	if (!channel)
		die("vchan");
	channel->blocking = 1;
	puts("ready");
	fflush(stdout);
	if (libxenvchan_recv(channel, piece, 1) != 1)
		die("vchan");
	for (long left = mib << 20; left > 0; left -= sizeof(piece)) {
		if (libxenvchan_write(channel, piece, sizeof(piece)) < 0)
			die("vchan");
	}
	libxenvchan_close(channel);
	return 0;
}

static int take(const char *domain, const char *file)
{
	int fd = file ? open(file, O_WRONLY | O_CREAT | O_TRUNC, 0600) : -1;
	long long bytes = 0;
	char path[64];
	int got;

	snprintf(path, sizeof(path), "/local/domain/%s/" KEY, domain);

	struct libxenvchan *channel = libxenvchan_client_init(NULL, (int)number(domain), path);
	if (!channel)
		die("vchan");
	channel->blocking = 1;

	double began = seconds_now();
	libxenvchan_send(channel, piece, 1);
	while ((got = libxenvchan_read(channel, piece, sizeof(piece))) > 0) {
		if (file && write(fd, piece, got) != got)
			die(file);
		bytes += got;
	}
	printf("%lld %f\n", bytes, seconds_now() - began);
	libxenvchan_close(channel);
	return 0;
}

static int store(const char *file, long mib)
{
	int fd = open(file, O_WRONLY | O_CREAT | O_TRUNC, 0600);

	memset(piece, 1, sizeof(piece));

	double began = seconds_now();
	for (long left = mib << 20; left > 0; left -= sizeof(piece)) {
		if (write(fd, piece, sizeof(piece)) != sizeof(piece))
			die(file);
	}
	printf("%ld %f\n", mib << 20, seconds_now() - began);
	return 0;
}

int main(int argc, char **argv)
{
	if (argc == 4 && strcmp(argv[1], "serve") == 0)
		return serve(number(argv[2]), number(argv[3]));
	if (argc >= 3 && strcmp(argv[1], "read") == 0)
		return take(argv[2], argv[3]);
	if (argc == 4 && strcmp(argv[1], "store") == 0)
		return store(argv[2], number(argv[3]));
	die_of_usage("serve RING_BYTES MIB | read DOMID [FILE] | store FILE MIB");
}
