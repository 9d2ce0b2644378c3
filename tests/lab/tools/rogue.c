/*
 * lab-rogue PROTOCOL HEX...: poses as an agent, and answers each call with the next bytes, over and
 * over until home hangs up. "-" is silence, and "corrupt" spoils the ring's indices.
 */
#include <libxenvchan.h>
#include <unistd.h>
#include <xenstore.h>

#include "common.h"
#include "formats/wire/keys.h"

static char *await_call(struct xs_handle *store, const char *last)
{
	for (;;) {
		unsigned int count = 0;
		char **calls = xs_directory(store, XBT_NULL, XT_KEY_OF_CALLS, &count);
		char *token = count && strcmp(calls[0], last) != 0 ? strdup(calls[0]) : NULL;

		free(calls);
		if (token)
			return token;
		free(xs_read_watch(store, &count));
	}
}

static void misbehave(struct libxenvchan *channel, const char *script)
{
	uint8_t bytes[256];
	size_t len = 0;

	if (strcmp(script, "corrupt") == 0)
		channel->write.shr->prod = 0x7fffffff;
	else if (strcmp(script, "-") != 0)
		for (; script[2 * len] && len < sizeof(bytes); len++)
			bytes[len] = strtoul((char[]){ script[2 * len], script[2 * len + 1], 0 },
					     NULL, 16);
	channel->blocking = 1;
	while (len ? libxenvchan_write(channel, bytes, len) >= 0
		   : libxenvchan_read(channel, bytes, 1) >= 0)
		continue;
}

int main(int argc, char **argv)
{
	struct xs_handle *store = xs_open(0);
	char *token = strdup("");
	char text[128];

	if (argc < 2)
		die_of_usage("PROTOCOL HEX...");
	snprintf(text, sizeof(text), "protocol=%s\nkernel=\033[2J../..\ninstance=%d\n", argv[1],
		 getpid());
	if (!store || !token || !xs_watch(store, XT_KEY_OF_CALLS, "rogue") ||
	    !xs_write(store, XBT_NULL, XT_KEY_OF_INFO, text, strlen(text)))
		die("xenstore");
	puts("ready");
	fflush(stdout);
	for (int i = 2; i < argc; i++) {
		char *next = await_call(store, token);

		free(token);
		token = next;
		snprintf(text, sizeof(text), XT_KEY_OF_CHANNELS "/%s", token);

		struct libxenvchan *channel = libxenvchan_server_init(NULL, 0, text, 4096, 65536);
		if (!channel)
			die("vchan");
		misbehave(channel, argv[i]);
		libxenvchan_close(channel);
	}
	free(token);
	return 0;
}
