#include "guest-agent/agent/config.h"

#include <stdio.h>
#include <stdlib.h>

#include "formats/base/nearest.h"
#include "formats/base/typed_file.h"
#include "formats/base/units.h"
#include "formats/wire/halt.h"
#include "guest-agent/arch/arch.h"
#include "guest-agent/lib/protocol.h"

#define SPACES " \t"
#define FAIL(err, ...) XT_FAIL(err, EINVAL, "bad-config", __VA_ARGS__)

struct reader {
	struct xt_config *config;
	unsigned int seen; /* a bit for each key */
};

void xt_config_init(struct xt_config *config)
{
	*config = (struct xt_config){
		.kinds = XT_ALL_KINDS,
		.allows_pointers = true,
		.home = 0,
		.max_bytes = 256 * XT_MIB,
		.buffer_bytes = 2 * XT_MIB,
		.program_buffer_bytes = 4 * XT_MIB,
		.program_prefault_bytes = 128 * XT_MIB,
		.keep_abandoned_ns = XT_NS_PER_S * 3600 * 24,
		.max_halt_ns = XT_NS_PER_S * 600,
		.spool = "/var/lib/xentrail",
		.sockets = XT_PROGRAM_SOCKETS,
	};
}

static int refuse_kind(const char *text, size_t len, struct xt_error *err)
{
	char word[32] = "";
	struct xt_nearest nearest = { .typed = word };

	memcpy(word, text, xt_min(len, sizeof(word) - 1));
	for (size_t kind = 0; kind < XT_PROBE_KINDS; kind++)
		xt_nearest_offer(&nearest, xt_probe_kinds[kind]);
	return FAIL(err, "\"%s\" is not a kind of probe; give all, none, or some of %s%s", word,
		    xt_list_kinds(XT_ALL_KINDS).text, xt_nearest_hint(&nearest).text);
}

static int set_kinds(struct xt_config *config, const char *value, struct xt_error *err)
{
	config->kinds = strcasecmp(value, "all") == 0 ? XT_ALL_KINDS : 0;
	if (config->kinds || strcasecmp(value, "none") == 0)
		return 0;
	while (*value) {
		size_t len = strcspn(value, "," SPACES);
		enum xt_probe_kind kind = xt_probe_find_kind(value, len);

		if (kind == XT_PROBE_KINDS)
			return refuse_kind(value, len, err);
		config->kinds |= 1U << kind;
		value += len + strspn(value + len, "," SPACES);
	}
	return 0;
}

static int set_home(struct xt_config *config, const char *value, struct xt_error *err)
{
	uint64_t id = 0;

	if (strcasecmp(value, "any") == 0)
		config->home = XT_ANY_HOME;
	else if (strcasecmp(value, "dom0") == 0 || xt_parse_decimal(value, XT_MAX_DOMID, &id))
		config->home = (int)id;
	else
		return FAIL(err, "\"%.40s\" is not a home; give any, dom0 or a domain's id", value);
	return 0;
}

static int set_breakable(struct xt_config *config, const char *value, struct xt_error *err)
{
	char *end = config->breakable;

	*end = '\0';
	if (strcasecmp(value, "none") == 0 || strcasecmp(value, "no") == 0)
		return 0;
	if (!XT_HAS_BREAKPOINTS)
		return FAIL(err, "breakpoints work only on x86-64; give none");
	if (strcasecmp(value, "yes") == 0 || strcasecmp(value, "all") == 0)
		return FAIL(err, "name the programs that may be halted, such as /usr/sbin/nginx");
	if (strlen(value) >= sizeof(config->breakable))
		return FAIL(err, "the list of programs is longer than the limit of %d bytes",
			    PATH_MAX - 1);
	for (value += strspn(value, "," SPACES); *value; value += strspn(value, "," SPACES)) {
		size_t len = strcspn(value, "," SPACES);

		if (*value != '/' && memchr(value, '/', len))
			return FAIL(err, "\"%.*s\" is neither a program's name nor its whole path",
				    (int)xt_min(len, 80), value);
		end = mempcpy(stpcpy(end, end == config->breakable ? "" : ","), value, len);
		*end = '\0';
		value += len;
	}
	return 0;
}

static int set_max_halt(struct xt_config *config, const char *value, struct xt_error *err)
{
	if (xt_parse_duration(value, XT_NS_PER_S, &config->max_halt_ns, err))
		return -EINVAL;
	if (!config->max_halt_ns || config->max_halt_ns > XT_NS_PER_S * 3600 * 24)
		return FAIL(err,
			    "a halt lasts more than 0 and at most 24h; give a time such as 10m");
	return 0;
}

#define AT(member) offsetof(struct xt_config, member)

static const struct key {
	const char *name;
	enum {
		OTHER,
		YES_OR_NO,
		SIZE,
		DURATION,
		DIRECTORY
	} type;
	size_t offset;
	uint64_t min;
	uint64_t max;
	int (*set)(struct xt_config *config, const char *value, struct xt_error *err);
} keys[] = {
	{ "allow", .set = set_kinds },
	{ "follow-pointers", YES_OR_NO, AT(allows_pointers) },
	{ "uprobe-offsets", YES_OR_NO, AT(allows_uprobe_offsets) },
	{ "break", .set = set_breakable },
	{ "max-halt", .set = set_max_halt },
	{ "home", .set = set_home },
	{ "max-data", SIZE, AT(max_bytes), 4 * XT_KIB, 1024 * XT_GIB },
	{ "buffer-size", SIZE, AT(buffer_bytes), 4 * XT_KIB, XT_GIB },
	{ "keep-abandoned", DURATION, AT(keep_abandoned_ns) },
	{ "spool", DIRECTORY, AT(spool) },
	{ "program-buffer-size", SIZE, AT(program_buffer_bytes), XT_MIN_PROGRAM_BUFFER_BYTES,
	  XT_MAX_PROGRAM_BUFFER_BYTES },
	{ "program-prefault", SIZE, AT(program_prefault_bytes), 0, XT_GIB },
	{ "program-sockets", DIRECTORY, AT(sockets) },
};

static int set(struct xt_config *config, const struct key *key, const char *value,
	       struct xt_error *err)
{
	void *member = (char *)config + key->offset;

	switch (key->type) {
	case YES_OR_NO:
		*(bool *)member = strcasecmp(value, "yes") == 0;
		if (!*(bool *)member && strcasecmp(value, "no") != 0)
			return FAIL(err, "\"%.40s\" is neither yes nor no", value);
		return 0;
	case SIZE:
		if (xt_parse_size(value, 1, member, err))
			return -EINVAL;
		if (*(uint64_t *)member < key->min || *(uint64_t *)member > key->max)
			return FAIL(err, "%.40s is not between %s and %s; give a size such as 16M",
				    value, xt_format_size(key->min).text,
				    xt_format_size(key->max).text);
		return 0;
	case DURATION:
		return xt_parse_duration(value, XT_NS_PER_S, member, err);
	case DIRECTORY:
		if (*value != '/' || strlen(value) >= PATH_MAX)
			return FAIL(err, "give a folder's whole path, such as %s", (char *)member);
		snprintf(member, PATH_MAX, "%s", value);
		return 0;
	default:
		return key->set(config, value, err);
	}
}

static int set_unquoted(struct xt_config *config, const struct key *key, const char *value,
			struct xt_error *err)
{
	size_t len = strlen(value);
	bool is_quoted = len > 1 && (*value == '"' || *value == '\'') && value[len - 1] == *value;
	char *bare = is_quoted ? strndup(value + 1, len - 2) : strdup(value);

	if (!bare)
		return XT_FAIL_MEMORY(err);

	int result = *bare ? set(config, key, bare, err) : FAIL(err, "%s has no value", key->name);
	free(bare);
	return result;
}

static int take_line(void *context, const char *line, struct xt_error *err)
{
	struct reader *reader = context;
	size_t len = strcspn(line, "=" SPACES);
	const char *rest = line + len + strspn(line + len, SPACES);
	char name[32] = "";
	struct xt_nearest nearest = { .typed = name };

	if (*rest != '=')
		return FAIL(err, "expected KEY = VALUE, and found \"%.60s\"", line);
	memcpy(name, line, xt_min(len, sizeof(name) - 1));
	for (size_t i = 0; i < XT_COUNT(keys); i++) {
		xt_nearest_offer(&nearest, keys[i].name);
		if (strcasecmp(name, keys[i].name) != 0)
			continue;
		if (reader->seen & 1U << i)
			return FAIL(err, "%s is set twice; keep one", keys[i].name);
		reader->seen |= 1U << i;
		return set_unquoted(reader->config, &keys[i], rest + 1 + strspn(rest + 1, SPACES),
				    err);
	}
	return FAIL(err, "no key is called \"%s\"%s", name, xt_nearest_hint(&nearest).text);
}

int xt_config_parse(struct xt_config *config, struct xt_span text, const char *name,
		    struct xt_error *err)
{
	return xt_typed_lines_split(text, name, take_line, &(struct reader){ config }, err);
}

int xt_config_read(struct xt_config *config, const char *path, struct xt_error *err)
{
	return xt_typed_lines_read(path, take_line, &(struct reader){ config }, err);
}

struct xt_kind_list xt_list_kinds(unsigned int kinds)
{
	struct xt_kind_list list = { "" };
	char *end = list.text;

	for (size_t kind = 0; kind < XT_PROBE_KINDS; kind++) {
		if (kinds & 1U << kind)
			end = stpcpy(stpcpy(end, end == list.text ? "" : ","),
				     xt_probe_kinds[kind]);
	}
	return list;
}

struct xt_kind_list xt_list_abilities(const struct xt_config *config, unsigned int kinds)
{
	struct xt_kind_list list = xt_list_kinds(kinds);

	if (*config->breakable)
		stpcpy(stpcpy(strchr(list.text, 0), kinds ? "," : ""), XT_BREAK_ABILITY);
	return list;
}
