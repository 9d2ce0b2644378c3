#include "dom0/home/ledger.h"

#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "formats/base/clock.h"
#include "formats/base/io.h"
#include "formats/xentrace/classes.h"
#include "formats/xentrace/item.h"

#define WRITE_INTERVAL_NS XT_NS_PER_S
#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-"

enum {
	/* The log is in memory, and only its end is ever shown. */
	LOG_MAX_BYTES = 256 * 1024,
};

struct xt_ledger {
	int folder;
	int locks;
	int log;
	int slot;
	uint64_t written_ns;

	/* The parts of the entry. */
	struct xt_item facts;
	struct xt_item probes;
	struct xt_item nodes;
	struct xt_item details;
	enum xt_session_state state;
	char progress[256];
	pid_t collector;
};

int xt_ledger_check_name(const char *name, struct xt_error *err)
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

static struct xt_label name_file(const struct xt_ledger *ledger, const char *suffix)
{
	struct xt_label name;

	snprintf(name.text, sizeof(name.text), "%d%s", ledger->slot, suffix);
	return name;
}

/* Always a new one, since a reader may still hold that of the slot's last session. */
static int create_file(const struct xt_ledger *ledger, const char *suffix)
{
	struct xt_label name = name_file(ledger, suffix);

	unlinkat(ledger->folder, name.text, 0);
	return openat(ledger->folder, name.text, O_WRONLY | O_APPEND | O_CREAT | O_EXCL | O_CLOEXEC,
		      0600);
}

static void add_path(struct xt_item *item, const char *key, const char *path)
{
	struct xt_buffer whole = { 0 };
	char here[PATH_MAX];

	if (*path != '/' && getcwd(here, sizeof(here)))
		xt_buffer_printf(&whole, "%s/", here[1] ? here : "");
	xt_buffer_printf(&whole, "%s", path);
	xt_item_add_text(item, key, xt_buffer_borrow_text(&whole));
	xt_buffer_release(&whole);
}

static void set_list(struct xt_item *item, const char *key, const char *const *texts, size_t count)
{
	item->pairs.len = 0;
	for (size_t i = 0; i < count; i++)
		xt_item_add_text(item, key, texts[i]);
}

static void add_part(struct xt_item *entry, const struct xt_item *part)
{
	struct xt_field field;

	for (size_t position = 0; xt_item_next(part, &position, &field);) {
		if (field.is_number)
			xt_item_add_number(entry, field.key, field.number);
		else
			xt_item_add_text(entry, field.key, field.text);
	}
}

static void encode_entry(const struct xt_ledger *ledger, struct xt_buffer *records)
{
	static const char *const states[] = { "starting", "recording", "stopping" };
	struct xt_item entry = { 0 };

	xt_item_copy(&entry, &ledger->facts);
	xt_item_add_text(&entry, "state", states[ledger->state]);
	xt_item_add_text(&entry, "progress", ledger->progress);
	add_part(&entry, &ledger->details);
	if (ledger->collector)
		xt_item_add_number(&entry, "collector_pid", ledger->collector);

	/* The lists come last, and a reader can tell if the item had no room for all of them. */
	size_t listed = entry.pairs.len + ledger->nodes.pairs.len + ledger->probes.pairs.len;
	if (listed > XT_ITEM_MAX_BYTES)
		xt_item_add_number(&entry, "lists_are_cut", 1);
	add_part(&entry, &ledger->nodes);
	add_part(&entry, &ledger->probes);
	xt_item_encode(&entry, records);
	xt_item_release(&entry);
}

/* Returns 0, or -1 with errno set. */
static int write_entry(struct xt_ledger *ledger)
{
	struct xt_buffer records = { 0 };

	ledger->written_ns = xt_monotonic_ns();
	encode_entry(ledger, &records);
	int fd = records.failed ? -1 : create_file(ledger, ".new");
	int result = fd < 0 ? -1 : xt_write_all(fd, records.data, records.len);
	if (result == 0)
		result = renameat(ledger->folder, name_file(ledger, ".new").text, ledger->folder,
				  name_file(ledger, "").text);
	xt_close(&fd);
	xt_buffer_release(&records);
	return result;
}

static void describe(struct xt_ledger *ledger, const struct xt_session_facts *facts)
{
	struct xt_item *item = &ledger->facts;
	struct xt_buffer events = { 0 };

	xt_item_add_text(item, "kind", "session");
	xt_item_add_number(item, "version", XT_LEDGER_VERSION);
	if (facts->name)
		xt_item_add_text(item, "name", facts->name);
	if (facts->output && strcmp(facts->output, "-") != 0)
		add_path(item, "output", facts->output);
	if (facts->selection) {
		xt_selection_format(facts->selection, &events);
		xt_item_add_text(item, "events", xt_buffer_borrow_text(&events));
		xt_buffer_release(&events);
	}
	xt_item_add_number(item, "flight_recorder", facts->is_flight_recorder);
	xt_item_add_number(item, "whole_host", facts->is_whole_host);
	xt_item_add_text(item, "started", xt_wall_time().text);
	xt_item_add_number(item, "started_ns", xt_monotonic_ns());
	set_list(&ledger->nodes, "node", facts->nodes, facts->node_count);
	set_list(&ledger->probes, "probe", facts->probes, facts->probe_count);
}

static int open_folder(struct xt_ledger *ledger, const char *folder, struct xt_error *err)
{
	char parent[PATH_MAX];

	if (mkdir(folder, 0700) && errno == ENOENT) {
		snprintf(parent, sizeof(parent), "%s", folder);
		if (mkdir(dirname(parent), 0700) && errno != EEXIST)
			return XT_FAIL_ERRNO(err, "cannot-open", "cannot create %s", folder);
		mkdir(folder, 0700);
	}
	ledger->folder = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (ledger->folder >= 0)
		ledger->locks = openat(ledger->folder, "locks",
				       O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);
	if (ledger->locks < 0)
		return XT_FAIL_ERRNO(err, "cannot-open", "cannot list this session in %s", folder);
	return 0;
}

/* Returns 0, -EBUSY if another process has it, or another error. */
static int lock_byte(const struct xt_ledger *ledger, uint64_t byte, struct xt_error *err)
{
	struct flock lock = { .l_type = F_WRLCK, .l_start = (off_t)byte, .l_len = 1 };

	if (fcntl(ledger->locks, F_SETLK, &lock) == 0)
		return 0;
	if (errno == EAGAIN || errno == EACCES)
		return -EBUSY;
	return XT_FAIL_ERRNO(err, "cannot-open", "cannot lock the list of sessions");
}

static int claim_name(const struct xt_ledger *ledger, const char *name, struct xt_error *err)
{
	uint64_t hash = 0xcbf29ce484222325; /* FNV-1a */

	for (const char *at = name; *at; at++)
		hash = (hash ^ (uint8_t)*at) * 0x100000001b3;

	int result = lock_byte(ledger, XT_LOCK_NAMES + hash % ((uint64_t)1 << 62), err);
	if (result == -EBUSY)
		xt_error_set(
			err, "name-in-use",
			"a session called %s is running; choose another name, or end it with `xentrail stop %s`",
			name, name);
	return result;
}

static int claim_slot(struct xt_ledger *ledger, struct xt_error *err)
{
	for (int slot = 0; slot < XT_LEDGER_SLOTS; slot++) {
		int result = lock_byte(ledger, XT_LOCK_SLOT + slot, err);

		if (result == 0)
			ledger->slot = slot;
		if (result != -EBUSY)
			return result;
	}
	return XT_FAIL(
		err, EBUSY, "limit",
		"%d sessions are running, which is the limit; see `xentrail sessions`, and stop one",
		XT_LEDGER_SLOTS);
}

static int publish(struct xt_ledger *ledger, const char *folder, struct xt_error *err)
{
	ledger->log = create_file(ledger, ".log");
	if (ledger->log < 0 || write_entry(ledger))
		return XT_FAIL_ERRNO(err, "write-failed", "cannot list this session in %s", folder);
	if (lock_byte(ledger, XT_LOCK_PUBLISHED + ledger->slot, err))
		return XT_FAIL(err, EIO, "cannot-open", "cannot lock this session's entry in %s",
			       folder);
	return 0;
}

static void destroy(struct xt_ledger *ledger)
{
	if (ledger->slot >= 0) {
		unlinkat(ledger->folder, name_file(ledger, "").text, 0);
		unlinkat(ledger->folder, name_file(ledger, ".log").text, 0);
	}
	xt_close(&ledger->log);
	xt_close(&ledger->locks);
	xt_close(&ledger->folder);
	xt_item_release(&ledger->facts);
	xt_item_release(&ledger->probes);
	xt_item_release(&ledger->nodes);
	xt_item_release(&ledger->details);
	free(ledger);
}

int xt_ledger_enter(const char *folder, const struct xt_session_facts *facts,
		    struct xt_ledger **out, struct xt_error *err)
{
	struct xt_ledger *ledger = malloc(sizeof(*ledger));

	*out = NULL;
	if (!ledger)
		return XT_FAIL_MEMORY(err);
	*ledger = (struct xt_ledger){ .folder = -1, .locks = -1, .log = -1, .slot = -1 };
	describe(ledger, facts);

	int result = open_folder(ledger, folder, err);
	if (result == 0 && facts->name)
		result = claim_name(ledger, facts->name, err);
	if (result == 0)
		result = claim_slot(ledger, err);
	if (result == 0)
		result = publish(ledger, folder, err);
	if (result)
		destroy(ledger);
	else
		*out = ledger;
	return result;
}

void xt_ledger_update(struct xt_ledger *ledger, enum xt_session_state state, const char *progress)
{
	if (!ledger)
		return;

	bool is_due = state != ledger->state ||
		      xt_monotonic_ns() - ledger->written_ns >= WRITE_INTERVAL_NS;
	ledger->state = state;
	if (progress)
		snprintf(ledger->progress, sizeof(ledger->progress), "%s", progress);
	if (is_due)
		write_entry(ledger);
}

void xt_ledger_set_nodes(struct xt_ledger *ledger, const char *const *nodes, size_t count)
{
	if (!ledger)
		return;
	set_list(&ledger->nodes, "node", nodes, count);
	write_entry(ledger);
}

void xt_ledger_set_details(struct xt_ledger *ledger, const struct xt_item *details)
{
	if (!ledger || xt_item_equal(&ledger->details, details))
		return;
	xt_item_release(&ledger->details);
	xt_item_copy(&ledger->details, details);
	write_entry(ledger);
}

void xt_ledger_set_collector(struct xt_ledger *ledger, pid_t pid)
{
	if (!ledger)
		return;
	ledger->collector = pid;
	write_entry(ledger);
}

/* In one write, so that the pairs stay together. It releases @news. */
static void add_to_log(const struct xt_ledger *ledger, struct xt_item *news)
{
	struct stat file;

	if (fstat(ledger->log, &file) == 0 &&
	    (file.st_size <= LOG_MAX_BYTES || ftruncate(ledger->log, 0) == 0))
		xt_write_all(ledger->log, news->pairs.data, news->pairs.len);
	xt_item_release(news);
}

void xt_ledger_announce(struct xt_ledger *ledger, uint64_t began_ns, const char *path,
			const struct xt_error *err)
{
	struct xt_item news = { 0 };

	if (!ledger)
		return;
	if (path) {
		add_path(&news, "snapshot", path);
	} else {
		xt_item_add_text(&news, "snapshot_tag", err->tag);
		xt_item_add_text(&news, "snapshot_error", err->text);
	}
	xt_item_add_number(&news, "snapshot_began_ns", began_ns);
	add_to_log(ledger, &news);
}

void xt_ledger_say(void *ledger, const char *line)
{
	struct xt_item news = { 0 };

	if (!ledger)
		return;
	xt_item_add_text(&news, "said", line);
	add_to_log(ledger, &news);
}

void xt_ledger_leave(struct xt_ledger *ledger, int status)
{
	struct xt_item news = { 0 };

	if (!ledger)
		return;
	xt_item_add_number(&news, "status", status);
	add_to_log(ledger, &news);
	destroy(ledger);
}
