#include "guest-agent/agent/mark.h"

#include <stdlib.h>

#include "guest-agent/lib/include/xentrail/tracepoint.h"
#include "guest-agent/lib/protocol.h"
#include "guest-agent/programs/catalog.h"

static void look_in(const char *sockets)
{
	struct xt_buffer folders = { 0 };

	xt_buffer_printf(&folders, "%s:%s", sockets, getenv(XT_FOLDERS_VARIABLE) ?: "");
	setenv(XT_FOLDERS_VARIABLE, xt_buffer_borrow_text(&folders), true);
	xt_buffer_release(&folders);
}

bool xt_mark(const struct xt_config *config, const char *text)
{
	struct xentrail_event event = { NULL, XT_MARK_NAME, XT_MARK_FIELDS };
	struct xentrail_provider provider = { XENTRAIL_TRACEPOINT_VERSION, 1, &event };
	struct xentrail_write write;
	size_t bytes = strlen(text) + 1;

	look_in(config->sockets);
	xentrail_register(&provider);

	bool is_wanted = xentrail_is_enabled(&event);
	for (void *room = xentrail_begin(&write, &event, bytes); room;
	     room = xentrail_next(&write, true))
		memcpy(room, text, bytes);
	xentrail_unregister(&provider);
	return is_wanted;
}
