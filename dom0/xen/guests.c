#include "dom0/xen/guests.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>
#include <xengnttab.h>
#include <xenstore.h>

#include "dom0/xen/domain.h"
#include "dom0/xen/vchan.h"
#include "dom0/xen/xenstore.h"
#include "formats/base/io.h"
#include "formats/xenstore/transport.h"
#include "formats/xenstore/watch.h"

#define KEY_OF_GRANTS "xentrail/guests"
#define KEY_OF_RATE "xentrail/cpu_khz"

enum {
	FIRST_RESERVED_DOMAIN = 0x7ff0,
	REFUSAL_BYTES = 512,
};

struct xt_guests {
	struct xt_log *log;
	struct xs_handle *store;
	struct xt_xen *xen;	  /* in dom0 */
	xengnttab_handle *grants; /* or NULL */
	struct xt_home home;
	int news_fd;
};

struct path {
	char text[160];
};

XT_PRINTF(2, 3) static struct path below(uint32_t domain, const char *format, ...)
{
	struct path path;
	int len = snprintf(path.text, sizeof(path.text), "/local/domain/%u/", domain);
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(path.text + len, sizeof(path.text) - len, format, arguments);
	va_end(arguments);
	return path;
}

/* @value is empty if there is no such key. */
static bool read_key(struct xt_guests *guests, const char *path, char *value, size_t size)
{
	char *found = xs_read(guests->store, XBT_NULL, path, NULL);

	snprintf(value, size, "%s", found ?: "");
	free(found);
	return found;
}

static uint32_t read_number(struct xt_guests *guests, const char *path)
{
	char digits[16];

	read_key(guests, path, digits, sizeof(digits));
	return strtoul(digits, NULL, 10);
}

static bool write_key(struct xt_guests *guests, const char *path, const char *value)
{
	return xs_write(guests->store, XBT_NULL, path, value, strlen(value));
}

/* xapi gives dom0 a UUID, and xl leaves it all zeros. */
static void copy_uuid(char uuid[37], const struct xt_domain *domain)
{
	if (domain->id || domain->uuid[strspn(domain->uuid, "0-")])
		memcpy(uuid, domain->uuid, sizeof(domain->uuid));
}

static int find_home(struct xt_guests *guests, struct xt_error *err)
{
	struct xt_home *home = &guests->home;
	struct xt_domain dom0;
	char path[64];

	guests->store = (struct xs_handle *)xt_xenstore_open();
	home->domain = guests->store ? read_number(guests, "domid") : 0;
	if (home->domain) {
		read_key(guests, "name", home->name, sizeof(home->name));
		read_key(guests, "vm", path, sizeof(path));
		sscanf(path, "/vm/%36s", home->uuid);
		home->cpu_khz = read_number(guests, KEY_OF_RATE);
		return 0;
	}
	/* xt_xen_open() gives the better reason if this is no dom0, or we are not root. */
	if (xt_xen_open(guests->log, &guests->xen, err))
		return -ENODEV;
	if (!guests->store)
		return XT_FAIL(err, ENODEV, "no-xenstore",
			       "cannot reach xenstore, where agents are found; start xenstored");
	snprintf(home->name, sizeof(home->name), "dom0");
	if (xt_domain_find(guests->xen, 0, &dom0) == 0)
		copy_uuid(home->uuid, &dom0);
	home->cpu_khz = xt_xen_borrow_host(guests->xen)->cpu_khz;
	return 0;
}

int xt_guests_open(struct xt_log *log, struct xt_guests **out, struct xt_error *err)
{
	struct xt_guests *guests = calloc(1, sizeof(*guests));
	if (!guests)
		return XT_FAIL_MEMORY(err);

	guests->log = log;
	guests->news_fd = -1;
	int result = find_home(guests, err);
	if (result) {
		xt_guests_close(guests);
		return result;
	}
	guests->grants = xengnttab_open(&log->logger, 0);
	*out = guests;
	return 0;
}

void xt_guests_close(struct xt_guests *guests)
{
	if (!guests)
		return;
	if (guests->grants)
		xengnttab_close(guests->grants);
	xt_close(&guests->news_fd);
	xs_close(guests->store);
	xt_xen_close(guests->xen);
	free(guests);
}

const struct xt_home *xt_guests_borrow_home(const struct xt_guests *guests)
{
	return &guests->home;
}

static void read_info_line(const char *info, const char *key, char *value, size_t size)
{
	size_t key_len = strlen(key);

	for (const char *line = info; *line; line += *line == '\n') {
		size_t len = strcspn(line, "\n");

		if (strncmp(line, key, key_len) == 0 && line[key_len] == '=')
			snprintf(value, size, "%.*s", (int)(len - key_len - 1), line + key_len + 1);
		line += len;
	}
}

static bool read_info_number(const char *info, const char *key, uint32_t *number)
{
	char digits[16] = "";

	read_info_line(info, key, digits, sizeof(digits));
	*number = strtoul(digits, NULL, 10);
	return *digits;
}

static bool can_map_grants(const struct xt_guests *guests, uint32_t domain)
{
	return domain != guests->home.domain || xt_can_map_own_grants();
}

/* Where we cannot map the agent's page, we believe xenstore. */
static bool has_agent_died(struct xt_guests *guests, uint32_t domain, const char *info,
			   const char *instance)
{
	uint32_t grant;
	uint32_t reader;

	if (!guests->grants || !can_map_grants(guests, domain) ||
	    !read_info_number(info, "page", &grant) ||
	    !read_info_number(info, "page_reader", &reader) || reader != guests->home.domain)
		return false;

	char *page = xengnttab_map_grant_ref(guests->grants, domain, grant, PROT_READ);
	if (!page)
		return errno == EINVAL;

	bool is_alive = memcmp(page, instance, strlen(instance)) == 0;
	xengnttab_unmap(guests->grants, page, 1);
	return !is_alive;
}

static void read_info(struct xt_guests *guests, uint32_t domain, struct xt_agent_info *info)
{
	char text[2048];

	info->is_there = read_key(guests, below(domain, XT_KEY_OF_INFO).text, text, sizeof(text));
	read_info_number(text, "protocol", &info->protocol);
	info->takes_pings = read_info_number(text, "pings", &(uint32_t){ 0 });
	info->has_one_home = read_info_number(text, "accepts", &info->accepted_home);
	read_info_line(text, "version", info->version, sizeof(info->version));
	read_info_line(text, "kernel", info->kernel, sizeof(info->kernel));
	read_info_line(text, "abilities", info->abilities, sizeof(info->abilities));
	read_info_line(text, "instance", info->instance, sizeof(info->instance));
	if (has_agent_died(guests, domain, text, info->instance))
		*info = (struct xt_agent_info){ 0 };
}

static bool ask_xen(struct xt_guests *guests, struct xt_guest *guest)
{
	struct xt_domain domain;

	/* Of a later Xen we know only what xenstore says, and then assume no common counter. */
	guest->is_hvm = true;
	if (xt_domains_are_readable(guests->xen)) {
		if (xt_domain_find(guests->xen, guest->domain, &domain) ||
		    domain.id != guest->domain || domain.is_dying || domain.shutdown)
			return false;
		guest->is_hvm = domain.is_hvm;
		guest->vcpus = domain.vcpus;
		copy_uuid(guest->uuid, &domain);
	}
	if (!guest->domain)
		snprintf(guest->name, sizeof(guest->name), "dom0");
	return !guest->domain || read_key(guests, below(guest->domain, "name").text, guest->name,
					  sizeof(guest->name));
}

static bool read_grant(struct xt_guests *guests, struct xt_guest *guest)
{
	char grant[256];
	char type[8];
	int name_at = 0;

	read_key(guests, below(guests->home.domain, KEY_OF_GRANTS "/%u", guest->domain).text, grant,
		 sizeof(grant));
	if (sscanf(grant, "%7s %36s %n", type, guest->uuid, &name_at) != 2 || !name_at)
		return false;
	if (strcmp(guest->uuid, "-") == 0)
		*guest->uuid = '\0';
	guest->is_hvm = strcmp(type, "pv") != 0;
	snprintf(guest->name, sizeof(guest->name), "%s", grant + name_at);
	/* That key goes with the guest, while the grant stays. */
	return read_number(guests, below(guest->domain, XT_KEY_OF_HOME).text) ==
	       guests->home.domain;
}

static bool identify(struct xt_guests *guests, struct xt_guest *guest)
{
	return guests->xen ? ask_xen(guests, guest) : read_grant(guests, guest);
}

bool xt_guests_is_alive(struct xt_guests *guests, uint32_t domain)
{
	return identify(guests, &(struct xt_guest){ domain });
}

static int compare_ids(const void *first, const void *second)
{
	return (int)((const struct xt_guest *)first)->domain -
	       (int)((const struct xt_guest *)second)->domain;
}

int xt_guests_list(struct xt_guests *guests, struct xt_guest **list, size_t *count,
		   struct xt_error *err)
{
	unsigned int id_count = 0;
	char **ids = xs_directory(guests->store, XBT_NULL,
				  guests->xen ? "/local/domain" : KEY_OF_GRANTS, &id_count);

	if (!ids && !guests->xen)
		return XT_FAIL(
			err, EPERM, "not-home",
			"this is domain %u, which has been granted no guests; in dom0, run `xentrail grant %u GUEST`",
			guests->home.domain, guests->home.domain);
	if (!ids)
		return XT_FAIL_ERRNO(err, "no-xenstore", "cannot list the domains in xenstore");
	*count = 0;
	*list = calloc(id_count + 1, sizeof(**list));
	for (unsigned int i = 0; *list && i < id_count; i++) {
		struct xt_guest guest = { strtoul(ids[i], NULL, 10) };

		if (guest.domain >= FIRST_RESERVED_DOMAIN || !identify(guests, &guest))
			continue;
		guest.home = read_number(guests, below(guest.domain, XT_KEY_OF_HOME).text);
		read_info(guests, guest.domain, &guest.info);
		guest.is_forbidden =
			!guests->xen && xt_xsm_forbids_channel(guests->log, guest.domain);
		(*list)[(*count)++] = guest;
	}
	free(ids);
	if (!*list)
		return XT_FAIL_MEMORY(err);
	XT_SORT(*list, *count, compare_ids);
	return 0;
}

int xt_guests_news_fd(struct xt_guests *guests)
{
	if (guests->news_fd < 0)
		guests->news_fd = xt_xenstore_watch_domains();
	return guests->news_fd;
}

void xt_guests_take_news(struct xt_guests *guests)
{
	xt_xs_watch_silence(&guests->news_fd);
}

int xt_guests_call(struct xt_guests *guests, uint32_t domain, const struct xt_run_token *token,
		   struct xt_error *err)
{
	struct path path = below(domain, XT_KEY_OF_CALLS "/%s", token->text);

	return write_key(guests, path.text, "")
		       ? 0
		       : XT_FAIL_ERRNO(err, "no-xenstore", "cannot write %s", path.text);
}

void xt_guests_withdraw_call(struct xt_guests *guests, uint32_t domain,
			     const struct xt_run_token *token)
{
	xs_rm(guests->store, XBT_NULL, below(domain, XT_KEY_OF_CALLS "/%s", token->text).text);
}

static int explain_refusal(char *text, struct xt_error *err)
{
	struct xt_kv item = { 0 };
	char *reason = text + strcspn(text, " ");

	if (*reason)
		*reason++ = '\0';
	xt_kv_add_text(&item, "tag", text);
	xt_kv_add_text(&item, "text", reason);
	xt_wire_read_error(&item, err);
	xt_kv_release(&item);
	return -ECONNREFUSED;
}

static bool read_channel_key(struct xt_guests *guests, const struct path *dir, const char *key,
			     char text[REFUSAL_BYTES])
{
	char path[2 * sizeof(*dir)];

	snprintf(path, sizeof(path), "%s/%s", dir->text, key);
	return read_key(guests, path, text, REFUSAL_BYTES);
}

int xt_guests_connect(struct xt_guests *guests, uint32_t domain, const struct xt_run_token *token,
		      struct xt_transport *transport, struct xt_error *err)
{
	struct path dir = below(domain, XT_KEY_OF_CHANNELS "/%s", token->text);
	char text[REFUSAL_BYTES];

	if (read_channel_key(guests, &dir, XT_KEY_OF_REFUSAL, text))
		return explain_refusal(text, err);
	if (read_channel_key(guests, &dir, XT_XS_TRANSPORT_KEY, text))
		return xt_xs_transport_connect((struct xs_handle *)xt_xenstore_open(), dir.text,
					       transport)
			       ? XT_FAIL_ERRNO(err, "no-xenstore",
					       "cannot open a channel through xenstore")
			       : 0;
	if (!read_channel_key(guests, &dir, "event-channel", text))
		return -EAGAIN;
	if (!can_map_grants(guests, domain))
		return XT_FAIL(
			err, ENOTSUP, "no-channel",
			"its agent offers a vchan, which this domain cannot have with itself; upgrade the agent");
	if (xt_vchan_connect(guests->log, domain, dir.text, transport) == 0)
		return 0;
	if (access("/dev/xen/gntdev", F_OK) || access("/dev/xen/evtchn", F_OK))
		return XT_FAIL(
			err, ENODEV, "no-driver",
			"a channel needs /dev/xen/gntdev and evtchn here; run `modprobe -a xen-gntdev xen-evtchn`");
	/* The server writes its keys, and lets us read them, one at a time. */
	return -EAGAIN;
}

/* dom0 owns the key, so it counts against no guest's quota. */
static bool share_key(struct xt_guests *guests, const char *path, uint32_t guest, uint32_t home,
		      unsigned int rights)
{
	struct xs_permissions list[] = { { 0, XS_PERM_NONE },
					 { home, rights },
					 { guest, XS_PERM_READ } };

	if (!home)
		list[1] = list[2];
	return xs_set_permissions(guests->store, XBT_NULL, path, list, home ? 3 : 2);
}

static bool notify_home(struct xt_guests *guests, const struct xt_guest *guest, uint32_t home)
{
	char text[256];

	snprintf(text, sizeof(text), "%u", guests->home.cpu_khz);
	if (!write_key(guests, below(home, KEY_OF_RATE).text, text))
		return false;
	snprintf(text, sizeof(text), "%s %s %s", guest->is_hvm ? "hvm" : "pv",
		 *guest->uuid ? guest->uuid : "-", guest->name);
	return write_key(guests, below(home, KEY_OF_GRANTS "/%u", guest->domain).text, text);
}

enum xt_silo_mode xt_guests_find_silo_mode(struct xt_guests *guests)
{
	return xt_xsm_find_silo_mode(guests->xen);
}

int xt_guests_grant(struct xt_guests *guests, const struct xt_guest *guest, uint32_t home,
		    struct xt_error *err)
{
	struct path calls = below(guest->domain, XT_KEY_OF_CALLS);
	struct path choice = below(guest->domain, XT_KEY_OF_HOME);
	char id[16];

	snprintf(id, sizeof(id), "%u", home);
	if (guest->home)
		xs_rm(guests->store, XBT_NULL,
		      below(guest->home, KEY_OF_GRANTS "/%u", guest->domain).text);
	xs_rm(guests->store, XBT_NULL, calls.text);
	if (write_key(guests, calls.text, "") &&
	    share_key(guests, calls.text, guest->domain, home, XS_PERM_READ | XS_PERM_WRITE) &&
	    write_key(guests, choice.text, id) &&
	    share_key(guests, choice.text, guest->domain, home, XS_PERM_READ) &&
	    (!home || notify_home(guests, guest, home)))
		return 0;
	return XT_FAIL_ERRNO(err, "no-xenstore", "cannot write the grant of %s to xenstore",
			     guest->name);
}
