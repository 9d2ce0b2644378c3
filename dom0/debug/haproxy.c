#include "dom0/debug/haproxy.h"

#include <ctype.h>
#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "formats/base/buffer.h"
#include "formats/base/clock.h"
#include "formats/base/io.h"

#define MAX_ANSWER_BYTES (16 * XT_MIB)
#define FAIL(err, ...) XT_FAIL(err, EIO, "route-failed", __VA_ARGS__)

enum {
	TIMEOUT_S = 5,
};

/* The words of a line of `show servers state`, and values of its two states. */
enum {
	WORD_BACKEND = 1,
	WORD_SERVER = 3,
	WORD_OPERATION = 5,
	WORD_ADMINISTRATION = 6,
	WORD_WEIGHT = 7,
	OPERATION_RUNNING = 2,
	FORCED_DRAIN = 0x08,
	DISABLED_IN_CONFIGURATION = 0x04, /* which stays after it has been enabled */
};

static const char *const show_servers[] = { "show servers state", NULL };

int xt_haproxy_check_word(const char *word, struct xt_error *err)
{
	for (const char *at = word; *at; at++) {
		if (!isalnum((uint8_t)*at) && (uint8_t)*at < 0x80 && !strchr("_.@:+=/-", *at))
			return XT_FAIL(
				err, EINVAL, "route-failed",
				"\"%.100s\" cannot be given to HAProxy, since it has a sign other than _.@:+=/-; use --route-hook, or --no-route",
				word);
	}
	return 0;
}

static int connect_to(int family, const void *address, socklen_t len)
{
	const struct timeval timeout = { TIMEOUT_S };
	int fd = socket(family, SOCK_STREAM | SOCK_CLOEXEC, 0);

	if (fd >= 0 && (setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof(timeout)) ||
			setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof(timeout)) ||
			connect(fd, address, len)))
		xt_close(&fd);
	return fd;
}

/* Returns -1 with errno set. */
static int open_socket(const char *name)
{
	struct sockaddr_un local = { AF_UNIX };
	struct addrinfo *found = NULL;
	const char *colon = strrchr(name, ':');
	char host[256];
	int fd = -1;

	if (*name == '/' || !colon) {
		snprintf(local.sun_path, sizeof(local.sun_path), "%s", name);
		return connect_to(AF_UNIX, &local, sizeof(local));
	}

	int brackets = *name == '[' && colon[-1] == ']';
	snprintf(host, sizeof(host), "%.*s", (int)(colon - name) - 2 * brackets, name + brackets);
	if (getaddrinfo(host, colon + 1, &(struct addrinfo){ .ai_socktype = SOCK_STREAM },
			&found)) {
		errno = EHOSTUNREACH;
		return -1;
	}
	for (const struct addrinfo *at = found; at && fd < 0; at = at->ai_next)
		fd = connect_to(at->ai_family, at->ai_addr, at->ai_addrlen);

	int cause = errno;
	freeaddrinfo(found);
	errno = cause;
	return fd;
}

static bool converse(int fd, struct xt_span command, struct xt_buffer *answer)
{
	uint64_t deadline_ns = xt_monotonic_ns() + TIMEOUT_S * XT_NS_PER_S;
	char chunk[4096];
	ssize_t got = send(fd, command.data, command.len, MSG_NOSIGNAL);

	while (got > 0 && answer->len < MAX_ANSWER_BYTES && xt_monotonic_ns() < deadline_ns) {
		got = read(fd, chunk, sizeof(chunk));
		xt_buffer_add(answer, chunk, got > 0 ? got : 0);
	}
	if (got > 0 || (got < 0 && errno == EAGAIN))
		errno = ETIMEDOUT;
	return got == 0;
}

/* @words end with NULL. The caller releases @answer. */
static int ask(const char *socket, const char *const *words, struct xt_buffer *answer,
	       struct xt_error *err)
{
	struct xt_buffer command = { 0 };
	int fd = open_socket(socket);

	if (fd < 0) {
		bool is_absent = errno == ENOENT || errno == ECONNREFUSED;

		xt_error_set_errno(err, "route-failed",
				   "cannot reach HAProxy's runtime API at %.200s", socket);
		return is_absent ? -ECONNREFUSED : -EIO;
	}
	for (; *words; words++)
		xt_buffer_printf(&command, "%s%s", *words, words[1] ? " " : "\n");

	bool is_complete = !command.failed && converse(fd, xt_buffer_borrow(&command), answer);
	if (!is_complete)
		xt_error_set_errno(err, "route-failed", "HAProxy at %.200s did not answer", socket);
	xt_close(&fd);
	xt_buffer_release(&command);
	return is_complete ? 0 : -EIO;
}

static const char *skip_words(const char *line, int count)
{
	for (int i = 0; i < count; i++) {
		line += strcspn(line, " \n");
		line += *line == ' ';
	}
	return line;
}

static const char *next_line(const char *line)
{
	line += strcspn(line, "\n");
	return line + (*line == '\n');
}

static bool has_word(const char *line, int index, const char *word)
{
	const char *at = skip_words(line, index);

	return *line != '#' && strcspn(at, " \n") == strlen(word) &&
	       strncmp(at, word, strlen(word)) == 0;
}

/* The first line whose word number @index is @word; or NULL. */
static const char *find_line(const char *text, int index, const char *word)
{
	for (const char *line = text; *line; line = next_line(line)) {
		if (has_word(line, index, word))
			return line;
	}
	return NULL;
}

static int first_line_len(const char *text)
{
	return (int)xt_min(strcspn(text, "\n"), 200);
}

int xt_haproxy_check_server(const char *socket, const char *server, struct xt_error *err)
{
	struct xt_buffer answer = { 0 };
	int result = ask(socket, show_servers, &answer, err);

	if (!result && !find_line(xt_buffer_borrow_text(&answer), WORD_SERVER, server))
		result = FAIL(
			err,
			"HAProxy at %.200s has no server called %.100s; give its name there with --server",
			socket, server);
	xt_buffer_release(&answer);
	return result;
}

/* A line is "0xADDRESS USER SERVER". */
int xt_haproxy_look_up(const char *socket, const char *map, const char *user,
		       struct xt_haproxy_entry *entry, struct xt_error *err)
{
	struct xt_buffer answer = { 0 };
	int result = ask(socket, (const char *[]){ "show map", map, NULL }, &answer, err);
	const char *text = xt_buffer_borrow_text(&answer);
	const char *server = skip_words(find_line(text, 1, user) ?: "", 2);

	if (!result && first_line_len(text) && strncmp(text, "0x", 2) != 0)
		result = FAIL(
			err,
			"HAProxy at %.200s will not show the map %.200s, and says \"%.*s\"; its configuration must use that file, as the sample does, or give another with --map",
			socket, map, first_line_len(text), text);
	snprintf(entry->server, sizeof(entry->server), "%.*s", first_line_len(server), server);
	xt_buffer_release(&answer);
	return result;
}

/* A command that succeeds has no answer. @kind and @name say what it changes. */
static int change(const char *socket, const char *const *words, const char *kind, const char *name,
		  struct xt_error *err)
{
	struct xt_buffer answer = { 0 };
	int result = ask(socket, words, &answer, err);
	const char *text = xt_buffer_borrow_text(&answer);

	if (!result && first_line_len(text))
		result = FAIL(
			err,
			"HAProxy at %.200s will not change the %s %.200s, and says \"%.*s\"; its socket needs \"level admin\"",
			socket, kind, name, first_line_len(text), text);
	xt_buffer_release(&answer);
	return result;
}

int xt_haproxy_change(const char *socket, const char *map, const char *user, const char *server,
		      struct xt_error *err)
{
	const char *const words[] = { server ? "add map" : "del map", map, user, server, NULL };

	return change(socket, words, "map", map, err);
}

static long read_word(const char *line, int index)
{
	return strtol(skip_words(line, index), NULL, 10);
}

static long read_administration(const char *line)
{
	return read_word(line, WORD_ADMINISTRATION) & ~DISABLED_IN_CONFIGURATION;
}

int xt_haproxy_list_backends(const char *socket, const char *server, struct xt_buffer *backends,
			     struct xt_error *err)
{
	struct xt_buffer answer = { 0 };
	int result = ask(socket, show_servers, &answer, err);

	for (const char *line = xt_buffer_borrow_text(&answer); *line; line = next_line(line)) {
		const char *backend = skip_words(line, WORD_BACKEND);

		if (has_word(line, WORD_SERVER, server) && !read_administration(line))
			xt_buffer_printf(backends, "%.*s ", (int)strcspn(backend, " \n"), backend);
	}
	xt_buffer_release(&answer);
	return result;
}

static int set_state(const char *socket, const char *backend, const char *server, bool drains,
		     struct xt_error *err)
{
	char name[512];
	const char *const words[] = { "set server", name, "state", drains ? "drain" : "ready",
				      NULL };

	snprintf(name, sizeof(name), "%s/%s", backend, server);
	return xt_haproxy_check_word(name, err) ?: change(socket, words, "server", name, err);
}

/* A server's state in one backend, and whether the others can go elsewhere. */
struct membership {
	long administration; /* -1 if it is no longer there */
	bool has_other;
};

static struct membership find_membership(const char *text, const char *backend, const char *server)
{
	struct membership membership = { -1 };

	for (const char *line = text; *line; line = next_line(line)) {
		if (!has_word(line, WORD_BACKEND, backend))
			continue;
		if (has_word(line, WORD_SERVER, server))
			membership.administration = read_administration(line);
		else if (read_word(line, WORD_OPERATION) == OPERATION_RUNNING &&
			 !read_administration(line) && read_word(line, WORD_WEIGHT))
			membership.has_other = true;
	}
	return membership;
}

int xt_haproxy_drain(const char *socket, const char *server, const char *backends, bool drains,
		     struct xt_error *err)
{
	struct xt_buffer answer = { 0 };
	int result = ask(socket, show_servers, &answer, err);
	int alone = 0;

	for (const char *at = backends; !result && *at && *at != '\n'; at = skip_words(at, 1)) {
		char backend[256];

		snprintf(backend, sizeof(backend), "%.*s", (int)strcspn(at, " "), at);

		struct membership found =
			find_membership(xt_buffer_borrow_text(&answer), backend, server);
		bool is_wanted = drains && found.has_other;
		if (found.administration == (is_wanted ? 0 : FORCED_DRAIN))
			result = set_state(socket, backend, server, is_wanted, err);
		alone += drains && !is_wanted;
	}
	xt_buffer_release(&answer);
	return result ?: alone;
}
