#include "dom0/view/guard.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "formats/base/io.h"

#define SCHEME "http://"

int xt_guard_init(struct xt_guard *guard, const char *own_name, struct xt_error *err)
{
	uint8_t bytes[XT_VIEW_TOKEN_DIGITS / 2];
	int fd = open("/dev/urandom", O_RDONLY | O_CLOEXEC);
	bool is_drawn = fd >= 0 && read(fd, bytes, sizeof(bytes)) == sizeof(bytes);

	xt_close(&fd);
	if (!is_drawn)
		return XT_FAIL_ERRNO(err, "cannot-open", "cannot read /dev/urandom");
	for (size_t i = 0; i < sizeof(bytes); i++)
		snprintf(guard->token + 2 * i, 3, "%02x", bytes[i]);
	guard->own_name = own_name;
	return 0;
}

bool xt_address_split(const char *text, struct xt_address *address)
{
	bool has_brackets = *text == '[';
	const char *name = text + has_brackets;
	size_t len = strcspn(name, has_brackets ? "]" : ":");

	if (!len || len >= sizeof(address->name) || (has_brackets && !name[len]))
		return false;

	const char *rest = name + len + has_brackets;
	snprintf(address->name, sizeof(address->name), "%.*s", (int)len, name);
	address->port = rest + (*rest == ':');
	return (!*rest || *rest == ':') && !address->port[strspn(address->port, "0123456789")];
}

static bool is_our_name(const struct xt_guard *guard, const char *host)
{
	struct xt_address address;
	struct in6_addr unused;

	return host && xt_address_split(host, &address) &&
	       (strcasecmp(address.name, "localhost") == 0 ||
		strcasecmp(address.name, guard->own_name) == 0 ||
		inet_pton(*host == '[' ? AF_INET6 : AF_INET, address.name, &unused) == 1);
}

/* Compare in constant time, so that timing does not reveal a correct prefix. */
static bool has_token(const struct xt_guard *guard, const char *path)
{
	unsigned int difference = 0;

	if (*path != '/' || strcspn(path + 1, "/") != XT_VIEW_TOKEN_DIGITS)
		return false;
	for (size_t i = 0; i < XT_VIEW_TOKEN_DIGITS; i++)
		difference |= (uint8_t)path[1 + i] ^ (uint8_t)guard->token[i];
	return !difference;
}

const char *xt_guard_admit(const struct xt_guard *guard, const char *path, const char *host,
			   const char *origin, struct xt_error *err)
{
	if (!is_our_name(guard, host))
		xt_error_set(err, "bad-host",
			     "this viewer goes only by its address, or by localhost");
	else if (origin && (strncmp(origin, SCHEME, strlen(SCHEME)) != 0 ||
			    strcasecmp(origin + strlen(SCHEME), host) != 0))
		xt_error_set(err, "bad-origin", "this viewer answers only its own page");
	else if (!has_token(guard, path))
		xt_error_set(
			err, "bad-token",
			"this address lacks the viewer's token, which is new at each start; use the one that `xentrail view` printed");
	else
		return path + 1 + XT_VIEW_TOKEN_DIGITS;
	return NULL;
}
