/*
 * Selectors: the sends or receives that a user means
 *
 * A socket event of the wanted direction stands for itself. Any other event of a node stands for
 * the most recent such event of its thread, or else of its process.
 */
#pragma once

#include "dom0/analysis/flows/link_table.h"

enum {
	XT_MAX_CHOICES = 20,
};

enum xt_wanted {
	XT_WANTS_SEND,
	XT_WANTS_RECEIVE,
	XT_WANTS_EITHER, /* and where there is a choice, a receive */
};

/* NODE@SECONDS, as `dump` shows them; then #2 for the second socket event of that ns, and so on. */
struct xt_event_name {
	char node[XT_NODE_NAME_BYTES]; /* empty if no event is named */
	uint64_t ns;
	uint32_t number; /* or 0, for any */
};

/* With neither an event nor a process, it is every event that passes the cursor. */
struct xt_selector {
	enum xt_wanted wanted;
	struct xt_event_name event;
	char node[XT_NODE_NAME_BYTES]; /* of the process; or empty */
	const char *process;	       /* a name or a pid; or NULL */
	const char *process_text;      /* those two, as they were typed */
	uint64_t time;		       /* at which the process is meant */
};

struct xt_selection {
	size_t count;
	bool has_more;
	struct xt_sock_event list[XT_MAX_CHOICES]; /* in time order */
};

int xt_event_name_parse(const char *text, struct xt_event_name *name, struct xt_error *err);
bool xt_event_name_fits(const struct xt_event_name *name, const struct xt_trace *trace,
			const struct xt_sock_event *sock);

/* It borrows @text, which is [NODE:]NAME or [NODE:]PID. */
int xt_selector_set_process(struct xt_selector *selector, const char *text, struct xt_error *err);

/* Finding none is an error. */
int xt_select(struct xt_selector *selector, struct xt_link_table *links,
	      struct xt_selection *selection, struct xt_error *err);

typedef bool xt_actor_test(const struct xt_sock_event *from, const struct xt_actor *actor);

/*
 * The event of @from's run that comes next after it, or last before it, among those that @fits
 * accepts. *@found does not exist if there is none, or if that is not a socket event.
 */
int xt_find_neighbour(struct xt_link_table *links, const struct xt_sock_event *from, bool goes_back,
		      xt_actor_test *fits, struct xt_sock_event *found, struct xt_error *err);
