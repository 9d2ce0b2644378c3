/*
 * Guests without Xen, for build/fake-xentrail
 *
 * Each is a folder $XENTRAIL_FAKE_GUESTS/ID with the files `name`, `uuid` and, if it has an agent,
 * `socket`. We are domain 1, called "home", so nothing asks for the hypervisor.
 */
#include "dom0/xen/guests.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "dom0/session/host_clock.h"
#include "formats/base/clock.h"

struct xt_guests {
	const char *dir;
	struct xt_home home;
};

static uint32_t measure_khz(void)
{
	uint64_t first_ns = xt_monotonic_ns();
	uint64_t first_tsc = xt_read_tsc();

	xt_sleep_ns(10 * XT_NS_PER_MS);
	return (xt_read_tsc() - first_tsc) * XT_NS_PER_MS / (xt_monotonic_ns() - first_ns);
}

int xt_guests_open(struct xt_log *log, struct xt_guests **out, struct xt_error *err)
{
	(void)log;
	*out = calloc(1, sizeof(**out));
	if (!*out)
		return XT_FAIL_MEMORY(err);
	**out = (struct xt_guests){ getenv("XENTRAIL_FAKE_GUESTS") ?: ".",
				    { 1, "home", measure_khz() } };
	return 0;
}

void xt_guests_close(struct xt_guests *guests)
{
	free(guests);
}

const struct xt_home *xt_guests_borrow_home(const struct xt_guests *guests)
{
	return &guests->home;
}

static struct sockaddr_un locate(const struct xt_guests *guests, uint32_t domain, const char *file)
{
	struct sockaddr_un address = { AF_UNIX };

	snprintf(address.sun_path, sizeof(address.sun_path), "%s/%u/%s", guests->dir, domain, file);
	return address;
}

static bool read_text(struct sockaddr_un file, char *text, size_t size)
{
	int fd = open(file.sun_path, O_RDONLY | O_CLOEXEC);

	if (fd < 0)
		return false;

	bool has_text = read(fd, text, size - 1) > 0;
	close(fd);
	return has_text;
}

static bool read_guest(const struct xt_guests *guests, struct xt_guest *guest)
{
	struct stat agent;

	if (!read_text(locate(guests, guest->domain, "name"), guest->name, sizeof(guest->name)))
		return false;
	read_text(locate(guests, guest->domain, "uuid"), guest->uuid, sizeof(guest->uuid));
	guest->vcpus = 256;
	guest->home = guests->home.domain;
	if (stat(locate(guests, guest->domain, "socket").sun_path, &agent) == 0) {
		guest->info = (struct xt_agent_info){ true, XT_WIRE_VERSION, "fake", "fake",
						      "kprobe,break" };
		snprintf(guest->info.instance, sizeof(guest->info.instance), "%ld",
			 agent.st_mtim.tv_nsec);
	}
	return true;
}

int xt_guests_list(struct xt_guests *guests, struct xt_guest **list, size_t *count,
		   struct xt_error *err)
{
	struct dirent **entries = NULL;
	int entry_count = scandir(guests->dir, &entries, NULL, versionsort);

	if (entry_count < 0)
		return XT_FAIL_ERRNO(err, "no-xenstore", "cannot list %s", guests->dir);
	*count = 0;
	*list = calloc(entry_count + 1, sizeof(**list));
	for (int i = 0; i < entry_count; i++) {
		struct xt_guest guest = { strtoul(entries[i]->d_name, NULL, 10) };

		if (*list && guest.domain && read_guest(guests, &guest))
			(*list)[(*count)++] = guest;
		free(entries[i]);
	}
	free(entries);
	return *list ? 0 : XT_FAIL_MEMORY(err);
}

bool xt_guests_is_alive(struct xt_guests *guests, uint32_t domain)
{
	return read_guest(guests, &(struct xt_guest){ domain });
}

int xt_guests_news_fd(struct xt_guests *guests)
{
	(void)guests;
	return -1;
}

void xt_guests_take_news(struct xt_guests *guests)
{
	(void)guests;
}

int xt_guests_call(struct xt_guests *guests, uint32_t domain, const struct xt_run_token *token,
		   struct xt_error *err)
{
	(void)token;
	return xt_guests_is_alive(guests, domain)
		       ? 0
		       : XT_FAIL(err, ENOENT, "no-xenstore", "it has gone");
}

int xt_guests_connect(struct xt_guests *guests, uint32_t domain, const struct xt_run_token *token,
		      struct xt_transport *transport, struct xt_error *err)
{
	struct sockaddr_un address = locate(guests, domain, "socket");
	int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);

	(void)token;
	if (fd < 0)
		return XT_FAIL_ERRNO(err, "no-driver", "cannot make a socket");
	if (connect(fd, (struct sockaddr *)&address, sizeof(address))) {
		close(fd);
		return -EAGAIN;
	}
	*transport = xt_transport_of_socket(fd);
	return 0;
}

void xt_guests_withdraw_call(struct xt_guests *guests, uint32_t domain,
			     const struct xt_run_token *token)
{
	(void)guests;
	(void)domain;
	(void)token;
}

enum xt_silo_mode xt_guests_find_silo_mode(struct xt_guests *guests)
{
	(void)guests;
	return XT_SILO_UNKNOWN;
}

int xt_guests_grant(struct xt_guests *guests, const struct xt_guest *guest, uint32_t home,
		    struct xt_error *err)
{
	(void)guests;
	return XT_FAIL(err, EPERM, "not-dom0", "cannot grant %s to domain %u", guest->name, home);
}
