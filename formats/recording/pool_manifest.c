#include "formats/recording/pool_manifest.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "formats/base/io.h"
#include "formats/recording/json_file.h"

#define FORMAT "xentrail-pool"
#define NAME_CHARACTERS XT_WORD_CHARACTERS ".-@:%"

static const char *const state_words[] = { "failed", "pending", "copied" };

int xt_pool_manifest_add(struct xt_pool_manifest *manifest, const char *name, size_t len,
			 struct xt_error *err)
{
	if (!len || len >= XT_POOL_MANIFEST_NAME_BYTES || strspn(name, NAME_CHARACTERS) < len ||
	    *name == '-' || *name == '.' ||
	    (len == strlen(XT_POOL_MANIFEST_FILE) && memcmp(name, XT_POOL_MANIFEST_FILE, len) == 0))
		return XT_FAIL(
			err, EINVAL, "usage",
			"\"%.*s\" is not a host's name; write a,b or root@a, as ssh knows them",
			(int)xt_min(len, XT_POOL_MANIFEST_NAME_BYTES), name);
	for (size_t i = 0; i < manifest->host_count; i++) {
		if (strncmp(manifest->hosts[i].name, name, len) == 0 &&
		    !manifest->hosts[i].name[len])
			return XT_FAIL(err, EINVAL, "usage", "%.*s is named twice", (int)len, name);
	}
	if (manifest->host_count == XT_POOL_MANIFEST_MAX_HOSTS)
		return XT_FAIL(err, E2BIG, "limit", "that is more than the limit of %d hosts",
			       XT_POOL_MANIFEST_MAX_HOSTS);

	struct xt_pool_manifest_host *host =
		xt_array_grow(&manifest->hosts, manifest->host_count, sizeof(*host));
	if (!host)
		return XT_FAIL_MEMORY(err);
	memcpy(host->name, name, len);
	manifest->host_count++;
	return 0;
}

void xt_pool_manifest_release(struct xt_pool_manifest *manifest)
{
	free(manifest->hosts);
	*manifest = (struct xt_pool_manifest){ 0 };
}

void xt_pool_manifest_add_sounding(struct xt_pool_manifest_host *host, struct xt_sounding sounding)
{
	struct xt_sounding *all = host->soundings;

	if (host->sounding_count == XT_POOL_MANIFEST_MAX_SOUNDINGS) {
		host->sounding_count = 1;
		for (size_t i = 1; i + 1 < XT_POOL_MANIFEST_MAX_SOUNDINGS; i += 2)
			all[host->sounding_count++] =
				all[i + (all[i + 1].bound_ns < all[i].bound_ns)];
	}
	all[host->sounding_count++] = sounding;
}

bool xt_pool_manifest_is_in(const char *dir)
{
	char path[PATH_MAX + sizeof(XT_POOL_MANIFEST_FILE)];
	struct stat file;

	snprintf(path, sizeof(path), "%s/" XT_POOL_MANIFEST_FILE, dir);
	return stat(path, &file) == 0 && S_ISREG(file.st_mode);
}

static const char *borrow_text(const json_t *object, const char *key)
{
	return xt_json_file_borrow_text(object, key) ?: "";
}

static int load_host(struct xt_pool_manifest *manifest, const json_t *object, struct xt_error *err)
{
	const char *name = borrow_text(object, "name");
	const json_t *soundings = json_object_get(object, "soundings");

	if (xt_pool_manifest_add(manifest, name, strlen(name), err))
		return -EINVAL;

	struct xt_pool_manifest_host *host = &manifest->hosts[manifest->host_count - 1];
	while (strcmp(state_words[host->state], borrow_text(object, "state")) != 0) {
		if (host->state++ == XT_POOL_MANIFEST_COPIED)
			return XT_FAIL(err, EINVAL, "bad-manifest", "%s has no known state", name);
	}
	xt_json_file_get_text(object, "store", host->store, sizeof(host->store));
	xt_error_set(&host->fault, borrow_text(object, "tag"), "%s", borrow_text(object, "fault"));
	host->has_offset = json_is_true(json_object_get(object, "has_offset"));
	for (size_t i = 0; i < json_array_size(soundings); i++) {
		const json_t *each = json_array_get(soundings, i);
		struct xt_sounding sounding = { xt_json_file_get_number(each, "tsc"),
						xt_json_file_get_number(each, "time_ns"),
						xt_json_file_get_number(each, "bound_ns") };

		if (!sounding.tsc || !sounding.time_ns || !sounding.bound_ns)
			return XT_FAIL(err, EINVAL, "bad-manifest", "a sounding of %s is damaged",
				       name);
		xt_pool_manifest_add_sounding(host, sounding);
	}
	return 0;
}

static int load_document(struct xt_pool_manifest *manifest, const json_t *document,
			 struct xt_error *err)
{
	const json_t *hosts = json_object_get(document, "hosts");
	uint64_t version = xt_json_file_get_number(document, "version");

	if (strcmp(borrow_text(document, "format"), FORMAT) == 0 &&
	    version > XT_POOL_MANIFEST_VERSION)
		return XT_FAIL(err, EINVAL, "newer-format", "it is from a later xentrail; upgrade");
	xt_json_file_get_text(document, "id", manifest->id, sizeof(manifest->id));
	xt_json_file_get_text(document, "output", manifest->output, sizeof(manifest->output));
	if (strcmp(borrow_text(document, "format"), FORMAT) != 0 || !version || !*manifest->id ||
	    !*manifest->output || strchr(manifest->output, '/') || !json_array_size(hosts))
		return XT_FAIL(err, EINVAL, "bad-manifest",
			       "it is unreadable or damaged; name the hosts' own folders instead");
	for (size_t i = 0; i < json_array_size(hosts); i++) {
		if (load_host(manifest, json_array_get(hosts, i), err)) {
			snprintf(err->tag, sizeof(err->tag), "bad-manifest");
			return -EINVAL;
		}
	}
	return 0;
}

int xt_pool_manifest_load(struct xt_pool_manifest *manifest, const char *dir, struct xt_error *err)
{
	int fd = open(dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	json_t *document = fd < 0 ? NULL : xt_json_file_read(fd, XT_POOL_MANIFEST_FILE);
	int result = load_document(manifest, document, err);

	if (result)
		xt_error_prefix(err, "%s/" XT_POOL_MANIFEST_FILE, dir);
	json_decref(document);
	xt_close(&fd);
	return result;
}

static json_t *describe_host(const struct xt_pool_manifest_host *host)
{
	json_t *soundings = json_array();

	XT_EACH (each, host->soundings, host->sounding_count)
		json_array_append_new(soundings,
				      json_pack("{so sI sI}", "tsc", xt_json_file_tsc(each->tsc),
						"time_ns", (json_int_t)each->time_ns, "bound_ns",
						(json_int_t)each->bound_ns));
	return json_pack("{ss ss ss so so so sb}", "name", host->name, "store", host->store,
			 "state", state_words[host->state], "tag",
			 xt_json_file_text(host->fault.tag), "fault",
			 xt_json_file_text(host->fault.text), "soundings", soundings, "has_offset",
			 host->has_offset);
}

int xt_pool_manifest_save(const struct xt_pool_manifest *manifest, int dir)
{
	json_t *hosts = json_array();
	json_t *document =
		json_pack("{ss si ss ss so}", "format", FORMAT, "version", XT_POOL_MANIFEST_VERSION,
			  "id", manifest->id, "output", manifest->output, "hosts", hosts);
	int result = document ? 0 : -1;

	errno = ENOMEM;
	for (size_t i = 0; result == 0 && i < manifest->host_count; i++)
		result = json_array_append_new(hosts, describe_host(&manifest->hosts[i]));
	result = result ?: xt_json_file_write(dir, XT_POOL_MANIFEST_FILE, document, true);
	json_decref(document);
	return result ? -1 : 0;
}
