#include "dom0/session/registry.h"

#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "formats/base/clock.h"
#include "formats/base/hash.h"
#include "formats/base/io.h"
#include "formats/xentrace/classes.h"
#include "formats/xentrace/kv.h"

#define WRITE_INTERVAL_NS XT_NS_PER_S
#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-"

enum {
	/* The log is in memory, and only its end is ever shown. */
	LOG_MAX_BYTES = 256 * 1024,
};

struct xt_session_registry {
	int dir;
	int locks;
	int log;
	int slot;
	uint64_t written_ns;

	/* The parts of the entry. */
	struct xt_kv facts;
	struct xt_kv probes;
	struct xt_kv nodes;
	struct xt_kv details;
	enum xt_session_state state;
	char progress[256];
};

int xt_session_registry_check_name(const char *name, struct xt_error *err)
{
	size_t len = strlen(name);

	if (len > XT_SESSION_NAME_MAX || strspn(name, NAME_CHARACTERS) != len ||
	    strchr("0123456789._-", *name))
		return XT_FAIL(
			err, EINVAL, "bad-name",
			"\"%s\" cannot name a session; begin with a letter, and use at most %d letters, digits, dots, dashes and underscores",
			name, XT_SESSION_NAME_MAX);
	return 0;
}

static struct xt_label name_file(const struct xt_session_registry *registry, const char *suffix)
{
	struct xt_label name;

	snprintf(name.text, sizeof(name.text), "%d%s", registry->slot, suffix);
	return name;
}

/* Always a new one, since a reader may still hold that of the slot's last session. */
static int create_file(const struct xt_session_registry *registry, const char *suffix)
{
	struct xt_label name = name_file(registry, suffix);

	unlinkat(registry->dir, name.text, 0);
	return openat(registry->dir, name.text, O_WRONLY | O_APPEND | O_CREAT | O_EXCL | O_CLOEXEC,
		      0600);
}

static void add_path(struct xt_kv *item, const char *key, const char *path)
{
	struct xt_buffer whole = { 0 };
	char here[PATH_MAX];

	if (*path != '/' && getcwd(here, sizeof(here)))
		xt_buffer_printf(&whole, "%s/", here[1] ? here : "");
	xt_buffer_printf(&whole, "%s", path);
	xt_kv_add_text(item, key, xt_buffer_borrow_text(&whole));
	xt_buffer_release(&whole);
}

static void set_list(struct xt_kv *item, const char *key, const char *const *texts, size_t count)
{
	item->pairs.len = 0;
	for (size_t i = 0; i < count; i++)
		xt_kv_add_text(item, key, texts[i]);
}

static void add_part(struct xt_kv *entry, const struct xt_kv *part)
{
	struct xt_kv_field field;

	for (size_t position = 0; xt_kv_next(part, &position, &field);) {
		if (field.is_number)
			xt_kv_add_number(entry, field.key, field.number);
		else
			xt_kv_add_text(entry, field.key, field.text);
	}
}

static void encode_entry(const struct xt_session_registry *registry, struct xt_buffer *records)
{
	static const char *const states[] = { "starting", "recording", "stopping" };
	struct xt_kv entry = { 0 };

	xt_kv_copy(&entry, &registry->facts);
	xt_kv_add_text(&entry, "state", states[registry->state]);
	xt_kv_add_text(&entry, "progress", registry->progress);
	add_part(&entry, &registry->details);

	/* The lists come last, and a reader can tell if there was no room for all of them. */
	size_t listed = entry.pairs.len + registry->nodes.pairs.len + registry->probes.pairs.len;
	if (listed > XT_KV_MAX_BYTES)
		xt_kv_add_number(&entry, "lists_are_cut", 1);
	add_part(&entry, &registry->nodes);
	add_part(&entry, &registry->probes);
	xt_kv_encode(&entry, records);
	xt_kv_release(&entry);
}

/* Returns 0, or -1 with errno set. */
static int write_entry(struct xt_session_registry *registry)
{
	struct xt_buffer records = { 0 };

	registry->written_ns = xt_monotonic_ns();
	encode_entry(registry, &records);
	int fd = records.failed ? -1 : create_file(registry, ".new");
	int result = fd < 0 ? -1 : xt_write_all(fd, records.data, records.len);
	if (result == 0)
		result = renameat(registry->dir, name_file(registry, ".new").text, registry->dir,
				  name_file(registry, "").text);
	xt_close(&fd);
	xt_buffer_release(&records);
	return result;
}

static void describe(struct xt_session_registry *registry, const struct xt_session_facts *facts)
{
	struct xt_kv *item = &registry->facts;
	struct xt_buffer events = { 0 };

	xt_kv_add_text(item, "kind", "session");
	xt_kv_add_number(item, "version", XT_SESSION_REGISTRY_VERSION);
	if (facts->name)
		xt_kv_add_text(item, "name", facts->name);
	if (facts->output && strcmp(facts->output, "-") != 0)
		add_path(item, "output", facts->output);
	if (facts->selection) {
		xt_selection_format(facts->selection, &events);
		xt_kv_add_text(item, "events", xt_buffer_borrow_text(&events));
		xt_buffer_release(&events);
	}
	xt_kv_add_number(item, "flight_recorder", facts->is_flight_recorder);
	xt_kv_add_number(item, "whole_host", facts->is_whole_host);
	xt_kv_add_text(item, "started", xt_wall_time().text);
	xt_kv_add_number(item, "started_ns", xt_monotonic_ns());
	set_list(&registry->nodes, "node", facts->nodes, facts->node_count);
	set_list(&registry->probes, "probe", facts->probes, facts->probe_count);
}

static int open_dir(struct xt_session_registry *registry, const char *dir, struct xt_error *err)
{
	char parent[PATH_MAX];

	if (mkdir(dir, 0700) && errno == ENOENT) {
		snprintf(parent, sizeof(parent), "%s", dir);
		if (mkdir(dirname(parent), 0700) && errno != EEXIST)
			return XT_FAIL_ERRNO(err, "cannot-open", "cannot create %s", dir);
		mkdir(dir, 0700);
	}
	registry->dir = open(dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (registry->dir >= 0)
		registry->locks = openat(registry->dir, "locks",
					 O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);
	if (registry->locks < 0)
		return XT_FAIL_ERRNO(err, "cannot-open", "cannot list this session in %s", dir);
	return 0;
}

/* Returns 0, -EBUSY if another process has it, or another error. */
static int lock_byte(const struct xt_session_registry *registry, uint64_t byte,
		     struct xt_error *err)
{
	struct flock lock = { .l_type = F_WRLCK, .l_start = (off_t)byte, .l_len = 1 };

	if (fcntl(registry->locks, F_SETLK, &lock) == 0)
		return 0;
	if (errno == EAGAIN || errno == EACCES)
		return -EBUSY;
	return XT_FAIL_ERRNO(err, "cannot-open", "cannot lock the list of sessions");
}

static int claim_name(const struct xt_session_registry *registry, const char *name,
		      struct xt_error *err)
{
	uint64_t hash = xt_fnv1a(XT_FNV1A_START, name, strlen(name));
	int result = lock_byte(registry, XT_LOCK_NAMES + hash % ((uint64_t)1 << 62), err);

	if (result == -EBUSY)
		xt_error_set(
			err, "name-in-use",
			"a session called %s is running; choose another name, or end it with `xentrail stop %s`",
			name, name);
	return result;
}

static int claim_slot(struct xt_session_registry *registry, struct xt_error *err)
{
	for (int slot = 0; slot < XT_SESSION_REGISTRY_SLOTS; slot++) {
		int result = lock_byte(registry, XT_LOCK_SLOT + slot, err);

		if (result == 0)
			registry->slot = slot;
		if (result != -EBUSY)
			return result;
	}
	return XT_FAIL(
		err, EBUSY, "limit",
		"%d sessions are running, which is the limit; see `xentrail sessions`, and stop one",
		XT_SESSION_REGISTRY_SLOTS);
}

static int publish(struct xt_session_registry *registry, const char *dir, struct xt_error *err)
{
	registry->log = create_file(registry, ".log");
	if (registry->log < 0 || write_entry(registry))
		return XT_FAIL_ERRNO(err, "write-failed", "cannot list this session in %s", dir);
	if (lock_byte(registry, XT_LOCK_PUBLISHED + registry->slot, err))
		return XT_FAIL(err, EIO, "cannot-open", "cannot lock this session's entry in %s",
			       dir);
	return 0;
}

static void destroy(struct xt_session_registry *registry)
{
	if (registry->slot >= 0) {
		unlinkat(registry->dir, name_file(registry, "").text, 0);
		unlinkat(registry->dir, name_file(registry, ".log").text, 0);
	}
	xt_close(&registry->log);
	xt_close(&registry->locks);
	xt_close(&registry->dir);
	xt_kv_release(&registry->facts);
	xt_kv_release(&registry->probes);
	xt_kv_release(&registry->nodes);
	xt_kv_release(&registry->details);
	free(registry);
}

int xt_session_registry_enter(const char *dir, const struct xt_session_facts *facts,
			      struct xt_session_registry **out, struct xt_error *err)
{
	struct xt_session_registry *registry = malloc(sizeof(*registry));

	*out = NULL;
	if (!registry)
		return XT_FAIL_MEMORY(err);
	*registry = (struct xt_session_registry){ .dir = -1, .locks = -1, .log = -1, .slot = -1 };
	describe(registry, facts);

	int result = open_dir(registry, dir, err);
	if (result == 0 && facts->name)
		result = claim_name(registry, facts->name, err);
	if (result == 0)
		result = claim_slot(registry, err);
	if (result == 0)
		result = publish(registry, dir, err);
	if (result)
		destroy(registry);
	else
		*out = registry;
	return result;
}

void xt_session_registry_update(struct xt_session_registry *registry, enum xt_session_state state,
				const char *progress)
{
	if (!registry)
		return;

	bool is_due = state != registry->state ||
		      xt_monotonic_ns() - registry->written_ns >= WRITE_INTERVAL_NS;
	registry->state = state;
	if (progress)
		snprintf(registry->progress, sizeof(registry->progress), "%s", progress);
	if (is_due)
		write_entry(registry);
}

void xt_session_registry_set_nodes(struct xt_session_registry *registry, const char *const *nodes,
				   size_t count)
{
	if (!registry)
		return;
	set_list(&registry->nodes, "node", nodes, count);
	write_entry(registry);
}

void xt_session_registry_set_details(struct xt_session_registry *registry,
				     const struct xt_kv *details)
{
	if (!registry || xt_kv_equal(&registry->details, details))
		return;
	xt_kv_release(&registry->details);
	xt_kv_copy(&registry->details, details);
	write_entry(registry);
}

/* In one write, so that the pairs stay together. It releases @news. */
static void add_to_log(const struct xt_session_registry *registry, struct xt_kv *news)
{
	struct stat file;

	if (fstat(registry->log, &file) == 0 &&
	    (file.st_size <= LOG_MAX_BYTES || ftruncate(registry->log, 0) == 0))
		xt_write_all(registry->log, news->pairs.data, news->pairs.len);
	xt_kv_release(news);
}

void xt_session_registry_announce(struct xt_session_registry *registry, uint64_t began_ns,
				  const char *path, const struct xt_error *err)
{
	struct xt_kv news = { 0 };

	if (!registry)
		return;
	if (path) {
		add_path(&news, "snapshot", path);
	} else {
		xt_kv_add_text(&news, "snapshot_tag", err->tag);
		xt_kv_add_text(&news, "snapshot_error", err->text);
	}
	xt_kv_add_number(&news, "snapshot_began_ns", began_ns);
	add_to_log(registry, &news);
}

void xt_session_registry_log(void *registry, const char *line)
{
	struct xt_kv news = { 0 };

	if (!registry)
		return;
	xt_kv_add_text(&news, "said", line);
	add_to_log(registry, &news);
}

void xt_session_registry_leave(struct xt_session_registry *registry, int status)
{
	struct xt_kv news = { 0 };

	if (!registry)
		return;
	xt_kv_add_number(&news, "status", status);
	add_to_log(registry, &news);
	destroy(registry);
}
