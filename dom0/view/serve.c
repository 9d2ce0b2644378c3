#include "dom0/view/serve.h"

#include <ctype.h>
#include <stdio.h>

#include "dom0/view/listener.h"
#include "dom0/view/server.h"
#include "dom0/view/stop.h"

static void print_filters(const struct xt_texts *filters)
{
	struct xt_buffer all = { 0 };

	for (size_t i = 0; i < filters->count; i++)
		xt_buffer_printf(&all, filters->count == 1 ? "%s%s" : "%s(%s)", i ? " && " : "",
				 filters->list[i]);
	printf("%s", all.len ? "#filter=" : "");
	for (size_t i = 0; i < all.len; i++)
		printf(isalnum(all.data[i]) ? "%c" : "%%%02X", all.data[i]);
	xt_buffer_release(&all);
}

static void announce(const struct xt_view_listener *listener, const struct xt_guard *guard,
		     const struct xt_texts *filters, const struct xt_notes *notes)
{
	const char *name = listener->address.name;

	if (!listener->is_loopback)
		xt_note(notes, "not-loopback",
			"other machines can connect, and neither the token nor the trace is encrypted; an ssh tunnel is safer");
	printf(strchr(name, ':') ? "http://[%s]:%u/%s/" : "http://%s:%u/%s/", name, listener->port,
	       guard->token);
	print_filters(filters);
	putchar('\n');
	fflush(stdout);
}

int xt_viewer_serve(struct xt_viewer *viewer, const char *address, const struct xt_texts *filters,
		    const struct xt_notes *notes, struct xt_error *err)
{
	struct xt_server *server = NULL;
	struct xt_view_listener listener;
	struct xt_guard guard;
	struct xt_view_stop stop;

	int result = xt_view_stop_open(&stop, err) ?: xt_guard_init(&guard, listener.address.name, err)
			     ?: xt_view_listen(&listener, address, err)
			     ?: xt_server_create(viewer, &guard, listener.socket, &server, err)
			     ?: xt_viewer_begin(viewer, notes, err);
	if (result == 0)
		announce(&listener, &guard, filters, notes);
	/* With --control, the page can go on to another trace. */
	while (result == 0 && xt_server_take_turn(server, stop.fd)) {
		if (viewer->reader.phase == XT_READER_FAILED && !viewer->dir)
			result = XT_FAIL(err, EIO, "not-open", "the viewer has no trace to show");
	}
	xt_server_destroy(server);
	xt_view_stop_close(&stop);
	return result;
}
