/* lab-in GUEST COMMAND: runs a shell command in a guest, waiting for it to boot if need be. */
#include <unistd.h>

#include "channel.h"

static long find_guest(struct xs_handle *store, const char *name)
{
	unsigned int count = 0;
	char **ids = xs_directory(store, XBT_NULL, "/local/domain", &count);
	long found = -1;

	for (unsigned int i = 0; i < count; i++) {
		char path[64];

		snprintf(path, sizeof(path), "/local/domain/%s/name", ids[i]);
		char *value = xs_read(store, XBT_NULL, path, NULL);
		if (value && strcmp(value, name) == 0)
			found = number(ids[i]);
		free(value);
	}
	free(ids);
	if (found < 0) {
		errno = ENOENT;
		die(name);
	}
	return found;
}

int main(int argc, char **argv)
{
	static struct frame frame = { .kind = FRAME_COMMAND };
	char channel_path[64];
	char request_path[64];

	if (argc != 3 || strlen(argv[2]) >= sizeof(frame.data))
		die_of_usage("GUEST COMMAND");
	struct xs_handle *store = xs_open(0);
	if (!store)
		die("xenstore");
	long domid = find_guest(store, argv[1]);

	snprintf(channel_path, sizeof(channel_path), "/lab/%d", getpid());
	struct libxenvchan *channel = libxenvchan_server_init(
		NULL, (int)domid, channel_path, CHANNEL_RING_BYTES, CHANNEL_RING_BYTES);
	if (!channel)
		die("vchan");
	channel->blocking = 1;

	frame.len = snprintf(frame.data, sizeof(frame.data), "%s", argv[2]) + 1;
	send_frame(channel, &frame);
	snprintf(request_path, sizeof(request_path), "/local/domain/%ld/data/lab/%d", domid,
		 getpid());
	if (!xs_write(store, XBT_NULL, request_path, "", 0))
		die(request_path);

	for (receive_frame(channel, &frame); frame.kind != FRAME_STATUS;
	     receive_frame(channel, &frame)) {
		FILE *stream = frame.kind == FRAME_STDOUT ? stdout : stderr;

		fwrite(frame.data, 1, frame.len, stream);
		fflush(stream);
	}
	libxenvchan_close(channel);
	return (unsigned char)frame.data[0];
}
