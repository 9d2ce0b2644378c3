#include "formats/wire/socket_choice.h"

#include <ctype.h>

#include "formats/base/nearest.h"
#include "formats/base/units.h"
#include "formats/base/words.h"

#define FAIL(err, ...) XT_FAIL(err, EINVAL, "bad-probe", __VA_ARGS__)

enum {
	MAX_PID = 1 << 22,
};

static int set_payload(struct xt_socket_choice *choice, const char *value, struct xt_error *err)
{
	uint64_t bytes = 0;

	if (xt_parse_size(value, 1, &bytes, err))
		return -EINVAL;
	if (bytes > XT_MAX_SOCKET_PAYLOAD_BYTES)
		return FAIL(err, "a payload of %.40s is past the limit of %d bytes", value,
			    XT_MAX_SOCKET_PAYLOAD_BYTES);
	choice->payload_bytes = bytes;
	return 0;
}

static int check_space(size_t count, const char *what, struct xt_error *err)
{
	if (count == XT_MAX_SOCKET_CHOICES)
		return FAIL(err, "there are more than the limit of %d %s", XT_MAX_SOCKET_CHOICES,
			    what);
	return 0;
}

static int add_name(struct xt_socket_choice *choice, const char *value, struct xt_error *err)
{
	for (const char *at = value; *at; at++) {
		if (*at == '"' || iscntrl((uint8_t)*at))
			return FAIL(err,
				    "a process's name cannot have quotes or control characters");
	}
	if (*value == '/')
		return FAIL(err, "give a process's name, such as \"%.40s\", and not its path",
			    strrchr(value, '/') + 1);
	if (strpbrk(value, "*?"))
		return FAIL(err, "a process's name has no wildcards; give each name in full");
	if (check_space(choice->name_count, "names", err))
		return -EINVAL;
	/* The kernel cuts a long name likewise. */
	memcpy(choice->names[choice->name_count++], value,
	       xt_min(strlen(value), XT_PROCESS_NAME_BYTES - 1));
	return 0;
}

static int add_pid(struct xt_socket_choice *choice, const char *value, struct xt_error *err)
{
	uint64_t pid = 0;

	if (!xt_parse_decimal(value, MAX_PID, &pid) || !pid)
		return FAIL(err, "\"%.40s\" is not a process's id; give a number from 1 to %d",
			    value, MAX_PID);
	if (check_space(choice->pid_count, "pids", err))
		return -EINVAL;
	choice->pids[choice->pid_count++] = pid;
	return 0;
}

static int add_port(struct xt_socket_choice *choice, const char *value, struct xt_error *err)
{
	uint64_t port = 0;

	if (!xt_parse_decimal(value, UINT16_MAX, &port) || !port)
		return FAIL(err, "\"%.40s\" is not a port; give a number from 1 to %d", value,
			    UINT16_MAX);
	if (check_space(choice->port_count, "ports", err))
		return -EINVAL;
	choice->ports[choice->port_count++] = port;
	return 0;
}

static const struct key {
	const char *name;
	int (*set)(struct xt_socket_choice *choice, const char *value, struct xt_error *err);
	const char *example; /* of its value; NULL if it takes none */
	bool takes_list;
	size_t flag_offset; /* if it takes no value */
} keys[] = {
	{ "stacks", .flag_offset = offsetof(struct xt_socket_choice, wants_stacks) },
	{ "children", .flag_offset = offsetof(struct xt_socket_choice, wants_children) },
	{ "payload", set_payload, "64" },
	{ "process", add_name, "nginx", true },
	{ "pid", add_pid, "1234", true },
	{ "port", add_port, "80", true },
};

static int set_each(struct xt_socket_choice *choice, const struct key *key, const char *list,
		    struct xt_error *err)
{
	while (list) {
		size_t len = 0;
		const char *at = xt_list_take(&list, &len);
		char word[256] = "";

		if (!len)
			return FAIL(err, "a value is missing; give one such as %s", key->example);
		memcpy(word, at, xt_min(len, sizeof(word) - 1));
		if (key->set(choice, word, err))
			return -EINVAL;
	}
	return 0;
}

int xt_socket_choice_set(struct xt_socket_choice *choice, const char *name, const char *value,
			 struct xt_error *err)
{
	struct xt_nearest nearest = { .typed = name };

	XT_EACH (key, keys, XT_COUNT(keys)) {
		xt_nearest_offer(&nearest, key->name);
		if (strcasecmp(name, key->name) != 0)
			continue;
		if (value && !key->example)
			return FAIL(err, "%s takes no value", key->name);
		if (!value && key->example)
			return FAIL(err, "%s needs a value, as in %s=%s", key->name, key->name,
				    key->example);
		if (value)
			return key->takes_list ? set_each(choice, key, value, err)
					       : key->set(choice, value, err);
		*(bool *)((char *)choice + key->flag_offset) = true;
		return 0;
	}
	return FAIL(
		err,
		"a socket probe has no \"%.40s\"; there are stacks, payload, process, pid, port and children%s",
		name, xt_nearest_hint(&nearest).text);
}

int xt_socket_choice_check(const struct xt_socket_choice *choice, struct xt_error *err)
{
	if (choice->wants_children && !choice->name_count && !choice->pid_count)
		return FAIL(err,
			    "children are those of a chosen process; give its name or its pid");
	return 0;
}

void xt_socket_choice_format(const struct xt_socket_choice *choice, struct xt_buffer *out)
{
	struct xt_buffer list = { 0 };

	if (choice->wants_stacks)
		xt_buffer_printf(&list, ", stacks");
	if (choice->payload_bytes)
		xt_buffer_printf(&list, ", payload=%u", choice->payload_bytes);
	for (size_t i = 0; i < choice->name_count; i++)
		xt_buffer_printf(&list, ", process=\"%s\"", choice->names[i]);
	for (size_t i = 0; i < choice->pid_count; i++)
		xt_buffer_printf(&list, ", pid=%u", choice->pids[i]);
	for (size_t i = 0; i < choice->port_count; i++)
		xt_buffer_printf(&list, ", port=%u", choice->ports[i]);
	if (choice->wants_children)
		xt_buffer_printf(&list, ", children");

	const char *text = xt_buffer_borrow_text(&list);
	xt_buffer_printf(out, "socket:*");
	if (*text)
		xt_buffer_printf(out, "(%s)", text + strlen(", "));
	out->failed |= list.failed;
	xt_buffer_release(&list);
}
