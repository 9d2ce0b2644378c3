#include "guest-agent/debug/targets.h"

#include <arpa/inet.h>
#include <fnmatch.h>
#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "formats/base/nearest.h"
#include "guest-agent/arch/arch.h"
#include "guest-agent/lib/protocol.h"
#include "guest-agent/os/symbols.h"

#define DELETED " (deleted)"

struct xt_program_path xt_find_program(uint32_t pid)
{
	struct xt_program_path program = { "" };

	if (readlink(xt_proc_path("%u/exe", pid).text, program.path, sizeof(program.path) - 1) < 0)
		*program.path = '\0';
	return program;
}

/* Match the executable, since a process can rename itself. An upgrade may have deleted the file. */
static bool is_allowed(const struct xt_config *config, struct xt_program_path program)
{
	size_t len = strlen(program.path);
	char patterns[sizeof(config->breakable)];
	char *rest = patterns;

	if (len > strlen(DELETED) && strcmp(program.path + len - strlen(DELETED), DELETED) == 0)
		program.path[len - strlen(DELETED)] = '\0';
	memcpy(patterns, config->breakable, sizeof(patterns));
	for (const char *pattern; (pattern = strsep(&rest, ","));) {
		const char *name = *pattern == '/' ? program.path : basename(program.path);

		if (fnmatch(pattern, name, FNM_PATHNAME) == 0)
			return true;
	}
	return false;
}

static int check_process(uint32_t pid, const struct xt_config *config, struct xt_error *err)
{
	struct xt_program_path program = xt_find_program(pid);

	if (!is_allowed(config, program))
		return XT_FAIL(
			err, EPERM, "break-not-allowed",
			"the agent's configuration allows no breakpoint in %.300s, which process %u runs; its owner can add that to \"break\"",
			program.path, pid);
	if (strcmp(program.path, xt_find_program(getpid()).path) == 0)
		return XT_FAIL(err, EPERM, "break-not-allowed", "the agent cannot halt itself");
	if (!xt_binary_is_native(xt_proc_path("%u/exe", pid).text))
		return XT_FAIL(err, ENOTSUP, "break-cannot-halt",
			       "%.300s is not an %s program, and only those can be halted",
			       program.path, xt_arch.name);
	return 0;
}

int xt_targets_choose(struct xt_proc_list *processes, const char *word,
		      const struct xt_config *config, struct xt_error *err)
{
	uint64_t pid = word[strspn(word, "0123456789")] ? 0 : strtoull(word, NULL, 10);
	struct xt_nearest nearest = { .typed = word };
	bool has_any = false;

	if (xt_proc_list_read(processes, err))
		return -EIO;
	XT_EACH (process, processes->list, processes->count) {
		struct xt_program_path program = xt_find_program(process->pid);

		if (!*program.path)
			continue;
		xt_nearest_offer(&nearest, process->name);
		/* The kernel cuts a long name. */
		process->is_chosen = process->pid == pid || strcmp(program.path, word) == 0 ||
				     strncmp(process->name, word, sizeof(process->name) - 1) == 0;
		if (process->is_chosen && check_process(process->pid, config, err))
			return -EPERM;
		has_any |= process->is_chosen;
	}
	if (!has_any)
		return XT_FAIL(err, ESRCH, "break-no-process",
			       "no process has the name, path or id \"%.100s\"%s", word,
			       xt_nearest_hint(&nearest).text);
	return 0;
}

static bool parse_number(const char *text, uint32_t bytes, __u64 *number)
{
	uint32_t spare_bits = 64 - 8 * bytes;
	int base = strcasestr(text, "0x") ? 16 : 10;
	char *end;

	errno = 0;
	*number = *text == '-' ? (uint64_t)strtoll(text, &end, base) : strtoull(text, &end, base);

	uint64_t lost = *text == '-' ? ~*number : *number;
	return !errno && end != text && !*end && lost << spare_bits >> spare_bits == lost;
}

/* The agent may be static, and the process in a container, so we read its own file. */
static int find_uid(const char *value, struct xt_rule *rule, struct xt_error *err)
{
	if (parse_number(value, sizeof(uid_t), &rule->number))
		return 0;

	struct xt_proc_path path = xt_proc_path("%u/root/etc/passwd", rule->pid);
	struct stat status;
	FILE *file = stat(path.text, &status) == 0 && S_ISREG(status.st_mode)
			     ? fopen(path.text, "re")
			     : NULL;
	const struct passwd *entry = NULL;
	while (file && (entry = fgetpwent(file)) && strcmp(entry->pw_name, value) != 0)
		continue;
	if (file)
		fclose(file);
	if (!entry)
		return XT_FAIL(err, ENOENT, "break-no-user",
			       "the guest's /etc/passwd has no \"%s\"; give the uid with --is",
			       value);
	rule->number = entry->pw_uid;
	return 0;
}

static int parse_peer(const char *value, struct xt_rule *rule, struct xt_error *err)
{
	if (inet_pton(AF_INET6, value, rule->peer) == 1)
		return 0;
	rule->peer[2] = htonl(0xffff);
	if (inet_pton(AF_INET, value, &rule->peer[3]) == 1)
		return 0;
	return XT_FAIL(err, EINVAL, "break-no-user",
		       "\"%s\" is not an IP address; give the user's with --is", value);
}

static int find_tag(const struct xt_debuggee *debuggee, struct xt_rule *rule, struct xt_error *err)
{
	rule->tag_distance_at = xt_places_find_section(debuggee, XT_USER_SECTION);
	if (rule->tag_distance_at)
		return 0;
	return XT_FAIL(
		err, ENOENT, "break-no-tag",
		"%.300s is not linked with xentrail_set_user(), so its threads have no tags; tell users apart with --by uid, --by peer, or a value such as --by arg0:string",
		debuggee->program);
}

static int follow_argument(const struct xt_places *places, const struct xt_probe_argument *argument,
			   const char *value, struct xt_rule *rule, struct xt_error *err)
{
	for (size_t i = 0; i < places->count; i++) {
		if (!places->list[i].is_entry)
			return XT_FAIL(
				err, EINVAL, "break-not-entry",
				"arguments are known only where a function begins, and %.200s is past that; break at the function, and set gdb's own breakpoint from there",
				places->where);
	}
	rule->argument = argument->index;
	rule->read_count = argument->read_count;
	memcpy(rule->offsets, argument->offsets, sizeof(rule->offsets));
	rule->by = strstr(argument->type, "string") ? XT_RULE_BY_STRING : XT_RULE_BY_NUMBER;
	/* The types are u8 to x64, and "address". */
	rule->number_bytes = strtoul(argument->type + 1, NULL, 10) / 8 ?: sizeof(uint64_t);
	if (rule->by == XT_RULE_BY_NUMBER &&
	    !parse_number(value, rule->number_bytes, &rule->number))
		return XT_FAIL(err, EINVAL, "break-no-user",
			       "\"%s\" is not a number of type %s; give the user's with --is",
			       value, argument->type);
	return 0;
}

int xt_targets_make_rule(const struct xt_debuggee *debuggee, const struct xt_places *places,
			 const struct xt_user_key *by, const char *value, struct xt_rule *rule,
			 struct xt_error *err)
{
	*rule = (struct xt_rule){ .pid = debuggee->maps->pid };
	if (!*value || strlen(value) >= sizeof(rule->text))
		return XT_FAIL(err, EINVAL, "break-no-user", "a user has from 1 to %zu bytes",
			       sizeof(rule->text) - 1);
	memcpy(rule->text, value, strlen(value));
	switch (by->kind) {
	case XT_BY_TAG:
		rule->by = XT_RULE_BY_TAG;
		return find_tag(debuggee, rule, err);
	case XT_BY_UID:
		rule->by = XT_RULE_BY_UID;
		return find_uid(value, rule, err);
	case XT_BY_PEER:
		rule->by = XT_RULE_BY_PEER;
		return parse_peer(value, rule, err);
	default:
		return follow_argument(places, &by->argument, value, rule, err);
	}
}
