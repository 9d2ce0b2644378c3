/* The breakpoints among the sessions. */
#include <inttypes.h>

#include "dom0/cli/breakpoints.h"
#include "dom0/render/json.h"
#include "dom0/render/table.h"

static const char *get_text(const struct xt_listed *session, const char *key)
{
	return xt_kv_borrow_text(&session->entry, key);
}

static bool is_breakpoint(const struct xt_listed *session)
{
	return get_text(session, "break_key");
}

const struct xt_listed *xt_break_find(const struct xt_session_list *listing, const char *word,
				      struct xt_error *err)
{
	const struct xt_listed *found = word ? xt_session_list_find(listing, word, err) : NULL;
	size_t count = 0;

	for (size_t i = 0; !word && i < listing->count; i++) {
		if (is_breakpoint(&listing->sessions[i]) && !count++)
			found = &listing->sessions[i];
	}
	if (found && is_breakpoint(found) && count <= 1)
		return found;
	if (word)
		xt_error_set(
			err, "no-breakpoint",
			"no breakpoint has the name or id \"%.80s\"; `xentrail break --list` lists them",
			word);
	else
		xt_error_set(err, "no-breakpoint", "there are %zu breakpoints; %s", count,
			     count ? "give the id of one, which `xentrail break --list` shows"
				   : "set one with `xentrail break`");
	return NULL;
}

static void describe(struct xt_json *json, json_t *object, const struct xt_listed *session)
{
	static const char *const texts[] = { "node", "process", "at",	 "where",
					     "user", "by",	"server" };
	static const char *const numbers[] = { "domain", "timeout_ns", "halts",	    "missed",
					       "passed", "halted_pid", "halted_tid" };
	char key[32];

	xt_json_set(json, object, "id", xt_json_count(session->pid));
	xt_json_set(json, object, "name", xt_json_text(session->name));
	for (size_t i = 0; i < XT_COUNT(texts); i++) {
		snprintf(key, sizeof(key), "break_%s", texts[i]);
		xt_json_set(json, object, texts[i], xt_json_text(get_text(session, key)));
	}
	for (size_t i = 0; i < XT_COUNT(numbers); i++) {
		snprintf(key, sizeof(key), "break_%s", numbers[i]);
		xt_json_set(json, object, numbers[i],
			    get_text(session, key)
				    ? xt_json_count(xt_kv_number(&session->entry, key))
				    : json_null());
	}
}

static int print_json(const struct xt_session_list *listing)
{
	struct xt_json json = { 0 };
	json_t *list = json_array();

	for (size_t i = 0; i < listing->count; i++) {
		if (is_breakpoint(&listing->sessions[i]))
			describe(&json, xt_json_append(&json, list, json_object()),
				 &listing->sessions[i]);
	}
	return xt_json_print(&json, list);
}

static int print_text(const struct xt_session_list *listing)
{
	static const char *const columns[] = { "break_node",   "break_process", "break_at",
					       "break_user",   "break_server",	"break_halts",
					       "break_missed", "break_passed" };
	struct xt_table table = { .alignments = "llllllrrrl" };

	xt_table_add_headings(&table, "ID NODE PROCESS AT USER ROUTE HALTS MISSED PASSED STATE");
	for (const struct xt_listed *session = listing->sessions;
	     session < listing->sessions + listing->count; session++) {
		uint64_t tid = xt_kv_number(&session->entry, "break_halted_tid");

		if (!is_breakpoint(session))
			continue;
		xt_table_add(&table, "%s", xt_listed_label(session).text);
		for (size_t i = 0; i < XT_COUNT(columns); i++)
			xt_table_add(&table, "%s", get_text(session, columns[i]) ?: "-");
		if (tid)
			xt_table_add(&table, "thread %" PRIu64 " is halted", tid);
		else
			xt_table_add(&table, "armed");
	}
	return xt_table_print(&table);
}

int xt_break_list(bool as_json, struct xt_console *console)
{
	struct xt_notes notes = xt_console_notes(console);
	struct xt_session_list listing;
	struct xt_error err;
	int result = xt_session_list_open(&listing, XT_SESSION_REGISTRY_DIR, &notes, &err);

	if (!result && (as_json ? print_json : print_text)(&listing))
		result = XT_FAIL_MEMORY(&err);
	xt_session_list_close(&listing);
	return result ? xt_console_fail(console, &err) : XT_EXIT_DONE;
}
