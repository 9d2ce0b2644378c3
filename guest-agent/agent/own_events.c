#include "guest-agent/agent/own_events.h"

#include <stdio.h>
#include <stdlib.h>

#include "guest-agent/lib/protocol.h"

int xt_own_events_add_dir(const struct xt_config *config)
{
	const char *outer = getenv(XT_DIRS_VARIABLE);
	char *dirs = NULL;

	if (asprintf(&dirs, "%s%s%s", config->sockets, outer ? ":" : "", outer ?: "") < 0)
		return -1;

	int result = setenv(XT_DIRS_VARIABLE, dirs, true);
	free(dirs);
	return result;
}

void xt_own_event_write(const struct xentrail_event *event, struct xt_span payload)
{
	struct xentrail_write write;

	for (void *space = xentrail_begin(&write, event, payload.len); space;
	     space = xentrail_next(&write, true))
		memcpy(space, payload.data, payload.len);
}

bool xt_mark(const struct xt_config *config, const char *text)
{
	struct xentrail_event event = { NULL, XT_MARK_NAME, XT_MARK_FIELDS };
	struct xentrail_provider provider = { XENTRAIL_TRACEPOINT_VERSION, 1, &event };

	xt_own_events_add_dir(config);
	xentrail_register(&provider);

	bool is_wanted = xentrail_is_enabled(&event);
	xt_own_event_write(&event, (struct xt_span){ (const uint8_t *)text, strlen(text) + 1 });
	xentrail_unregister(&provider);
	return is_wanted;
}
