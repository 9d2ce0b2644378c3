#include "dom0/view/api.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>

#include "dom0/analysis/registry.h"
#include "formats/base/spawn.h"
#include "formats/base/units.h"

#define FAIL(err, ...) XT_FAIL(err, EINVAL, "usage", __VA_ARGS__)

const char *xt_api_borrow(const struct xt_api_call *call, const char *key)
{
	for (size_t i = 0; i < call->request->parameter_count; i++) {
		if (strcmp(call->request->parameters[i].key, key) == 0)
			return call->request->parameters[i].value;
	}
	return NULL;
}

int xt_api_run(struct xt_api_call *call, enum xt_task_manner manner, struct xt_error *err)
{
	if (call->words.oom)
		return XT_FAIL_MEMORY(err);
	return xt_task_run(&call->outcome->task, (const char *const *)call->words.list, manner,
			   err);
}

static json_t *list_words(const struct xt_words *words)
{
	json_t *list = json_array();

	for (size_t i = 0; i < words->count; i++)
		json_array_append_new(list, xt_json_text(words->list[i]));
	return list;
}

static int answer_status(struct xt_api_call *call, struct xt_error *err)
{
	static const char *const phases[] = { "absent", "opening", "ready", "failed" };
	const struct xt_viewer *viewer = call->viewer;
	const struct xt_reader *reader = &viewer->reader;
	json_t *scripts = json_array();

	for (size_t i = 0; i < viewer->scripts.count; i++)
		json_array_append_new(scripts, xt_json_text(viewer->scripts.list[i].plugin));
	call->outcome->answer =
		json_pack("{ss sO? sO? so so so so}", "phase", phases[reader->phase], "progress",
			  reader->progress, "notes", reader->notes, "paths",
			  list_words(&viewer->paths), "scripts", scripts, "folder",
			  xt_json_text(viewer->dir), "results", list_words(&viewer->results));
	return call->outcome->answer ? 0 : XT_FAIL_MEMORY(err);
}

static int get_number(const struct xt_api_call *call, const char *key, uint64_t *number,
		      struct xt_error *err)
{
	const char *text = xt_api_borrow(call, key);

	if (text && !xt_parse_decimal(text, INT64_MAX, number))
		return FAIL(err, "%s is not a whole number below 2^63", key);
	return 0;
}

static int get_lanes(const struct xt_api_call *call, struct xt_question *question,
		     struct xt_error *err)
{
	uint64_t lane;

	for (const char *at = xt_api_borrow(call, "lanes") ?: ""; *at; at += *at == ',') {
		if (question->lane_count == XT_MAX_LANES_ASKED || !xt_take_decimal(&at, &lane) ||
		    lane > UINT16_MAX)
			return FAIL(err, "lanes is a list of up to %d numbers", XT_MAX_LANES_ASKED);
		question->lanes[question->lane_count++] = lane;
	}
	return 0;
}

static int ask_reader(struct xt_api_call *call, struct xt_error *err)
{
	static const char *const kinds[] = { [XT_ASKS_OUTLINE] = "outline",
					     [XT_ASKS_PICTURE] = "picture",
					     [XT_ASKS_EVENTS] = "events",
					     [XT_ASKS_FILTER] = "filter",
					     [XT_ASKS_SAMPLES] = "samples" };
	struct xt_question question = { .to_time = INT64_MAX, .count = 100 };
	const char *filter = xt_api_borrow(call, "filter") ?: "";

	while (strcmp(kinds[question.kind], call->request->name) != 0)
		question.kind++;
	if (snprintf(question.filter, sizeof(question.filter), "%s", filter) >= XT_MAX_FILTER_BYTES)
		return XT_FAIL(err, EINVAL, "limit",
			       "the filter is longer than the limit of %d bytes",
			       XT_MAX_FILTER_BYTES - 1);
	return get_number(call, "from", &question.from_time, err)
		       ?: get_number(call, "to", &question.to_time, err)
		       ?: get_number(call, "count", &question.count, err)
		       ?: get_number(call, "skip", &question.skip, err)
		       ?: get_number(call, "exact", &question.wants_exact, err)
		       ?: get_lanes(call, &question, err)
		       ?: xt_task_ask(&call->outcome->task, &call->viewer->reader, &question, err);
}

/* @operand may be NULL. */
static int read_trace_after(struct xt_api_call *call, const char *operand, struct xt_error *err)
{
	const struct xt_viewer *viewer = call->viewer;

	if (viewer->reader.phase != XT_READER_READY)
		return XT_FAIL(err, EAGAIN, "not-open", "no trace is open yet");
	for (size_t i = 0; i < viewer->options.count; i++)
		xt_words_add(&call->words, "%s", viewer->options.list[i]);
	xt_words_add(&call->words, "--");
	if (operand)
		xt_words_add(&call->words, "%s", operand);
	for (size_t i = 0; i < viewer->paths.count; i++)
		xt_words_add(&call->words, "%s", viewer->paths.list[i]);
	return xt_api_run(call, XT_TASK_READS, err);
}

static int read_trace(struct xt_api_call *call, struct xt_error *err)
{
	return read_trace_after(call, NULL, err);
}

static int make_report(struct xt_api_call *call, struct xt_error *err)
{
	const char *name = xt_api_borrow(call, "name") ?: "";

	/* The command would take any other word for a file. */
	if (!xt_plugin_exists(name))
		return FAIL(err, "there is no report called \"%.80s\"", name);
	return read_trace_after(call, name, err);
}

static int run_why(struct xt_api_call *call, struct xt_error *err)
{
	const char *domain = xt_api_borrow(call, "domain");

	return domain ? read_trace_after(call, domain, err) : FAIL(err, "name a domain");
}

static int run_alone(struct xt_api_call *call, struct xt_error *err)
{
	return xt_api_run(call, XT_TASK_READS, err);
}

/* Lists have a space after each word. An option that ends with = takes a value. */
static const struct route {
	const char *name;
	xt_api_handler *handle;
	const char *own_keys;
	const char *command;
	const char *options;
	bool is_control;
} routes[] = {
	{ "status", answer_status },
	{ "outline", ask_reader },
	{ "filter", ask_reader, "filter " },
	{ "picture", ask_reader, "from to count lanes filter exact " },
	{ "samples", ask_reader, "from to count lanes " },
	{ "events", ask_reader, "from to count lanes filter skip " },
	{ "reports", run_alone, NULL, "report --list --json " },
	{ "report", make_report, "name ", "report --layout ", "from= to= filter= set= top= " },
	{ "why", run_why, "domain ", "why --layout ", "from= to= " },
	{ "sender", read_trace, NULL, "sender --json --context=0 ", "event= other= follow " },
	{ "receiver", read_trace, NULL, "receiver --json --context=0 ", "event= other= follow " },
	{ "explain", read_trace, NULL, "explain --json ", "event= other= " },
	{ "nodes", run_alone, NULL, "nodes --json ", NULL, true },
	{ "sessions", run_alone, NULL, "sessions --json ", NULL, true },
	{ "probes", xt_control_api_list_probes, "node pattern ", "probes --json -- ", NULL, true },
	{ "start", xt_control_api_start, NULL, "start ",
	  "name= evt-mask= on= probe= threads sockets stacks keep= time-interval= ", true },
	{ "snapshot", xt_control_api_snapshot, NULL, "snapshot ", "session= ", true },
	{ "stop", xt_control_api_stop, "session ", "stop -- ", NULL, true },
	{ "open", xt_control_api_open, "result ", NULL, NULL, true },
};

static bool has_word(const char *list, const char *word, const char *ending)
{
	for (const char *at = list ?: ""; *at; at += strcspn(at, " ") + 1) {
		if (!strpbrk(word, " =") && strncmp(at, word, strlen(word)) == 0 &&
		    strncmp(at + strlen(word), ending, strlen(ending)) == 0)
			return true;
	}
	return false;
}

static int compose(struct xt_api_call *call, const struct route *route, struct xt_error *err)
{
	xt_words_add(&call->words, "xentrail");
	for (const char *at = route->command ?: ""; *at; at += strcspn(at, " ") + 1)
		xt_words_add(&call->words, "%.*s", (int)strcspn(at, " "), at);
	XT_EACH (parameter, call->request->parameters, call->request->parameter_count) {
		if (has_word(route->options, parameter->key, "= "))
			xt_words_add(&call->words, "--%s=%s", parameter->key, parameter->value);
		else if (has_word(route->options, parameter->key, " "))
			xt_words_add(&call->words, "--%s", parameter->key);
		else if (!has_word(route->own_keys, parameter->key, " "))
			return FAIL(err, "%s has no parameter \"%.80s\"", route->name,
				    parameter->key);
	}
	return 0;
}

int xt_viewer_take(struct xt_viewer *viewer, const struct xt_api_request *request,
		   struct xt_api_outcome *outcome, struct xt_error *err)
{
	struct xt_api_call call = { viewer, request, outcome };
	const struct route *route = routes;

	while (route < routes + XT_COUNT(routes) && strcmp(route->name, request->name) != 0)
		route++;
	if (route == routes + XT_COUNT(routes))
		return XT_FAIL(err, ENOENT, "no-route", "there is no such page");
	if (route->is_control && !viewer->dir)
		return XT_FAIL(err, EPERM, "no-control",
			       "this viewer was started without --control");
	if (route->is_control != request->is_post)
		return XT_FAIL(err, EPROTO, "bad-method", "%s needs %s", route->name,
			       route->is_control ? "POST" : "GET");

	int result = compose(&call, route, err) ?: route->handle(&call, err);
	xt_words_release(&call.words);
	return result;
}

int xt_viewer_open_trace(struct xt_viewer *viewer, struct xt_error *err)
{
	xt_reader_stop(&viewer->reader);
	if (viewer->paths.oom || viewer->options.oom)
		return XT_FAIL_MEMORY(err);
	return xt_reader_start(&viewer->reader, viewer->read, viewer->context,
			       (const char *const *)viewer->paths.list, viewer->paths.count, err);
}

int xt_viewer_begin(struct xt_viewer *viewer, const struct xt_notes *notes, struct xt_error *err)
{
	xt_scripts_load(&viewer->scripts, notes);
	/* If the host already has a daemon, this one exits at once. */
	if (viewer->dir)
		viewer->daemon = xt_task_spawn((const char *[]){ "xentrail", "home", NULL },
					       (int[]){ XT_DEV_NULL, XT_DEV_NULL }, false);
	return viewer->paths.count ? xt_viewer_open_trace(viewer, err) : 0;
}

void xt_viewer_release(struct xt_viewer *viewer)
{
	xt_reader_stop(&viewer->reader);
	if (viewer->daemon > 0) {
		kill(viewer->daemon, SIGTERM);
		waitpid(viewer->daemon, NULL, 0);
	}
	xt_scripts_release(&viewer->scripts);
	xt_words_release(&viewer->results);
	xt_words_release(&viewer->options);
	xt_words_release(&viewer->paths);
}
