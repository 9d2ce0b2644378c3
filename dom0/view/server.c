#include "dom0/view/server.h"

#include <stdlib.h>
#include <unistd.h>
#include <zstd.h>

#include "dom0/view/microhttpd.h"

#define API "api/"
#define JSON_TYPE "application/json"
#define MIN_PACKED_BYTES (4 * XT_KIB)

enum {
	MAX_CONNECTIONS = 64,
	MAX_TASKS = 8,
	MAX_PARAMETERS = 64,
	/* For a request's line and headers. None has a body. */
	CONNECTION_BYTES = 32 * 1024,
	IDLE_SECONDS = 30,
};

/* Trusted Types makes the browser itself refuse to turn any text into markup. */
static const char *const headers[][2] = {
	{ "Cache-Control", "no-store" },
	{ "Referrer-Policy", "same-origin" },
	{ "X-Content-Type-Options", "nosniff" },
	{ "Cross-Origin-Resource-Policy", "same-origin" },
	{ "Content-Security-Policy",
	  "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
	  "img-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
	  "require-trusted-types-for 'script'" },
};

/* One request, from its headers until its reply has gone. */
struct exchange {
	struct MHD_Connection *connection;
	struct xt_api_outcome outcome;
	unsigned int status; /* 0 until the reply is ready */
	const char *type;
	struct xt_buffer reply;
};

struct xt_server {
	struct xt_microhttpd http;
	struct MHD_Daemon *daemon;
	struct xt_viewer *viewer;
	const struct xt_guard *guard;
	struct exchange *waiting[MAX_TASKS]; /* their connections are suspended */
};

struct parameters {
	struct xt_parameter list[MAX_PARAMETERS];
	size_t count;
	bool are_bad;
};

static void refuse(struct exchange *exchange, unsigned int status, const struct xt_error *why,
		   bool is_for_script)
{
	exchange->status = status;
	exchange->type = is_for_script ? JSON_TYPE : xt_page_borrow_type("");
	if (is_for_script)
		xt_reply_refusal(&exchange->reply, why);
	else
		xt_buffer_printf(&exchange->reply, "xentrail: %s [%s]\n", why->text, why->tag);
}

static enum MHD_Result add_parameter(void *context, XT_UNUSED enum MHD_ValueKind kind,
				     const char *key, size_t key_len, const char *value,
				     size_t value_len)
{
	struct parameters *parameters = context;

	value = value ?: "";
	parameters->are_bad = parameters->count == MAX_PARAMETERS || strlen(key) != key_len ||
			      strlen(value) != value_len;
	if (parameters->are_bad)
		return MHD_NO;
	parameters->list[parameters->count++] = (struct xt_parameter){ key, value };
	return MHD_YES;
}

static unsigned int choose_status(int result)
{
	switch (-result) {
	case ENOENT:
		return MHD_HTTP_NOT_FOUND;
	case EPERM:
		return MHD_HTTP_FORBIDDEN;
	case EPROTO:
		return MHD_HTTP_METHOD_NOT_ALLOWED;
	case EINVAL:
		return MHD_HTTP_BAD_REQUEST;
	default:
		return MHD_HTTP_SERVICE_UNAVAILABLE;
	}
}

static struct exchange **find_free_place(struct xt_server *server)
{
	for (size_t i = 0; i < MAX_TASKS; i++) {
		if (!server->waiting[i])
			return &server->waiting[i];
	}
	return NULL;
}

static int call_api(struct xt_server *server, struct exchange *exchange, const char *name,
		    bool is_post, struct xt_error *err)
{
	struct exchange **place = find_free_place(server);
	struct parameters parameters = { 0 };

	server->http.MHD_get_connection_values_n(exchange->connection, MHD_GET_ARGUMENT_KIND,
						 add_parameter, &parameters);
	if (parameters.are_bad)
		return XT_FAIL(err, EINVAL, "limit",
			       "a request has up to %d parameters, and no NUL in them",
			       MAX_PARAMETERS);
	if (!place)
		return XT_FAIL(err, EBUSY, "busy",
			       "the viewer is at work on its limit of %d requests; try again",
			       MAX_TASKS);

	const struct xt_api_request request = { name, is_post, parameters.list, parameters.count };
	int result = xt_viewer_take(server->viewer, &request, &exchange->outcome, err);
	if (result)
		return result;
	exchange->type = JSON_TYPE;
	if (!exchange->outcome.answer) {
		*place = exchange;
		server->http.MHD_suspend_connection(exchange->connection);
		return 0;
	}

	char *text = json_dumps(exchange->outcome.answer, JSON_COMPACT | JSON_ENCODE_ANY);
	xt_buffer_printf(&exchange->reply, "{\"ok\":true,\"answer\":%s,\"notes\":[]}",
			 text ?: "null");
	exchange->status = MHD_HTTP_OK;
	free(text);
	return 0;
}

static void give_file(const struct xt_server *server, struct exchange *exchange, const char *name)
{
	const struct xt_script *script = xt_scripts_find(&server->viewer->scripts, name);
	const char *text = xt_page_borrow_file(name);

	exchange->status = MHD_HTTP_OK;
	exchange->type = xt_page_borrow_type(name);
	if (text)
		xt_buffer_add(&exchange->reply, text, strlen(text));
	else if (script)
		xt_buffer_add(&exchange->reply, script->text.data, script->text.len);
	else
		refuse(exchange, MHD_HTTP_NOT_FOUND,
		       &(struct xt_error){ "no-route", "there is no such page" }, false);
}

static const char *borrow_header(const struct xt_server *server, const struct exchange *exchange,
				 const char *name)
{
	return server->http.MHD_lookup_connection_value(exchange->connection, MHD_HEADER_KIND,
							name);
}

static void take_request(struct xt_server *server, struct exchange *exchange, const char *url,
			 const char *method)
{
	struct xt_error err;
	const char *path =
		xt_guard_admit(server->guard, url, borrow_header(server, exchange, "Host"),
			       borrow_header(server, exchange, "Origin"), &err);
	bool is_api = path && strncmp(path, "/" API, strlen("/" API)) == 0;
	bool is_post = strcmp(method, "POST") == 0;
	int result = 0;

	if (!path)
		refuse(exchange, MHD_HTTP_FORBIDDEN, &err, false);
	else if (strcmp(method, "GET") != 0 && !(is_api && is_post))
		result = XT_FAIL(&err, EPROTO, "bad-method", "that method is of no use here");
	else if (is_api)
		result = call_api(server, exchange, path + strlen("/" API), is_post, &err);
	else if (!*path)
		result = XT_FAIL(&err, ENOENT, "no-route", "the address needs a slash at its end");
	else
		give_file(server, exchange, path[1] ? path + 1 : "index.html");
	if (result)
		refuse(exchange, choose_status(result), &err, is_api);
}

/* Compress the reply, in case the tunnel is slow. Returns whether it did. */
static bool pack(const struct xt_server *server, struct exchange *exchange)
{
	struct xt_buffer packed = { 0 };
	size_t space = ZSTD_compressBound(exchange->reply.len);

	if (exchange->reply.len < MIN_PACKED_BYTES ||
	    !strstr(borrow_header(server, exchange, "Accept-Encoding") ?: "", "zstd") ||
	    !xt_buffer_reserve(&packed, space))
		return false;
	packed.len =
		ZSTD_compress(packed.data, space, exchange->reply.data, exchange->reply.len, 1);

	bool is_packed = !ZSTD_isError(packed.len);
	xt_buffer_release(is_packed ? &exchange->reply : &packed);
	if (is_packed)
		exchange->reply = packed;
	return is_packed;
}

static enum MHD_Result send_reply(const struct xt_server *server, struct exchange *exchange)
{
	const struct xt_microhttpd *http = &server->http;

	if (exchange->reply.failed)
		return MHD_NO;

	bool is_packed = pack(server, exchange);
	struct MHD_Response *response = http->MHD_create_response_from_buffer(
		exchange->reply.len, exchange->reply.data, MHD_RESPMEM_PERSISTENT);
	if (!response)
		return MHD_NO;
	for (size_t i = 0; i < XT_COUNT(headers); i++)
		http->MHD_add_response_header(response, headers[i][0], headers[i][1]);
	http->MHD_add_response_header(response, "Content-Type", exchange->type);
	if (is_packed)
		http->MHD_add_response_header(response, "Content-Encoding", "zstd");

	enum MHD_Result result =
		http->MHD_queue_response(exchange->connection, exchange->status, response);
	http->MHD_destroy_response(response);
	return result;
}

static bool has_body(const struct xt_server *server, const struct exchange *exchange)
{
	return borrow_header(server, exchange, "Transfer-Encoding") ||
	       strcmp(borrow_header(server, exchange, "Content-Length") ?: "0", "0") != 0;
}

/* It is called for the headers, again for the end of the request, and again after a task. */
/* NOLINTBEGIN(readability-non-const-parameter) */
static enum MHD_Result handle(void *context, struct MHD_Connection *connection, const char *url,
			      const char *method, const char *version, const char *body,
			      size_t *body_len, void **own)
/* NOLINTEND(readability-non-const-parameter) */
{
	struct xt_server *server = context;
	struct exchange *exchange = *own;

	(void)version;
	(void)body;
	(void)body_len;
	if (!exchange) {
		*own = exchange = calloc(1, sizeof(*exchange));
		if (!exchange)
			return MHD_NO;
		exchange->connection = connection;
		if (has_body(server, exchange))
			refuse(exchange, MHD_HTTP_CONTENT_TOO_LARGE,
			       &(struct xt_error){ "limit", "no request has a body" }, false);
	} else if (!exchange->status) {
		take_request(server, exchange, url, method);
	}
	return exchange->status ? send_reply(server, exchange) : MHD_YES;
}

static void end_exchange(XT_UNUSED void *context, XT_UNUSED struct MHD_Connection *connection,
			 void **own, XT_UNUSED enum MHD_RequestTerminationCode code)
{
	struct exchange *exchange = *own;

	if (!exchange)
		return;
	json_decref(exchange->outcome.answer);
	free(exchange->outcome.result);
	xt_buffer_release(&exchange->reply);
	free(exchange);
}

int xt_server_create(struct xt_viewer *viewer, const struct xt_guard *guard, int socket,
		     struct xt_server **out, struct xt_error *err)
{
	struct xt_server *server = calloc(1, sizeof(*server));
	int result = server ? xt_microhttpd_load(&server->http, err) : XT_FAIL_MEMORY(err);

	*out = server;
	if (result) {
		close(socket);
		return result;
	}
	server->viewer = viewer;
	server->guard = guard;
	server->daemon = server->http.MHD_start_daemon(
		MHD_USE_EPOLL | MHD_ALLOW_SUSPEND_RESUME, 0, NULL, NULL, handle, server,
		MHD_OPTION_LISTEN_SOCKET, socket, MHD_OPTION_CONNECTION_LIMIT, MAX_CONNECTIONS,
		MHD_OPTION_CONNECTION_MEMORY_LIMIT, (size_t)CONNECTION_BYTES,
		MHD_OPTION_CONNECTION_TIMEOUT, IDLE_SECONDS, MHD_OPTION_NOTIFY_COMPLETED,
		end_exchange, NULL, MHD_OPTION_END);
	return server->daemon ? 0 : XT_FAIL_ERRNO(err, "cannot-listen", "cannot start the server");
}

static void end_task(struct xt_server *server, size_t place, bool is_finished)
{
	struct exchange *exchange = server->waiting[place];
	struct xt_api_outcome *outcome = &exchange->outcome;
	bool has_succeeded = is_finished && xt_task_finish(&outcome->task, &exchange->reply);

	if (has_succeeded && outcome->result)
		xt_words_add(&server->viewer->results, "%s", outcome->result);
	xt_task_release(&outcome->task);
	exchange->status = has_succeeded ? MHD_HTTP_OK : MHD_HTTP_UNPROCESSABLE_CONTENT;
	server->waiting[place] = NULL;
	server->http.MHD_resume_connection(exchange->connection);
}

void xt_server_destroy(struct xt_server *server)
{
	for (size_t i = 0; server && i < MAX_TASKS; i++) {
		if (server->waiting[i])
			end_task(server, i, false);
	}
	if (server && server->daemon)
		server->http.MHD_stop_daemon(server->daemon);
	free(server);
}

struct polls {
	struct pollfd stop;
	struct pollfd daemon;
	struct pollfd reader;
	struct {
		struct pollfd outputs[XT_TASK_FDS];
		struct pollfd browser; /* which libmicrohttpd does not watch meanwhile */
	} tasks[MAX_TASKS];
};

static void prepare_polls(const struct xt_server *server, struct polls *polls)
{
	const struct xt_microhttpd *http = &server->http;

	polls->daemon = (struct pollfd){
		http->MHD_get_daemon_info(server->daemon, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd,
		POLLIN
	};
	polls->reader = (struct pollfd){ xt_reader_borrow_fd(&server->viewer->reader), POLLIN };
	for (size_t i = 0; i < MAX_TASKS; i++) {
		const struct exchange *exchange = server->waiting[i];
		const struct xt_task *task = exchange ? &exchange->outcome.task : NULL;

		for (size_t k = 0; k < XT_TASK_FDS; k++)
			polls->tasks[i].outputs[k] =
				(struct pollfd){ task ? task->fds[k] : -1, POLLIN };
		polls->tasks[i].browser = (struct pollfd){ -1, POLLRDHUP };
		if (task && task->manner != XT_TASK_CONTROLS)
			polls->tasks[i].browser.fd =
				http->MHD_get_connection_info(exchange->connection,
							      MHD_CONNECTION_INFO_CONNECTION_FD)
					->connect_fd;
	}
}

bool xt_server_take_turn(struct xt_server *server, int stop_fd)
{
	struct polls polls = { { stop_fd, POLLIN } };
	MHD_UNSIGNED_LONG_LONG timeout_ms;
	bool has_timeout = server->http.MHD_get_timeout(server->daemon, &timeout_ms) == MHD_YES;

	prepare_polls(server, &polls);
	poll((struct pollfd *)&polls, sizeof(polls) / sizeof(struct pollfd),
	     has_timeout ? (int)timeout_ms : -1);
	if (polls.reader.revents)
		xt_reader_listen(&server->viewer->reader);
	for (size_t i = 0; i < MAX_TASKS; i++) {
		if (polls.tasks[i].browser.revents)
			end_task(server, i, false);
		else if (server->waiting[i] &&
			 xt_task_serve(&server->waiting[i]->outcome.task, polls.tasks[i].outputs))
			end_task(server, i, true);
	}
	server->http.MHD_run(server->daemon);
	return !polls.stop.revents;
}
