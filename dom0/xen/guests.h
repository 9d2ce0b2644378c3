/*
 * The guests that this domain may trace, and how it calls their agents (see keys.h)
 *
 * dom0 sees every domain. Another home sees those that dom0 has listed in its own folder, as
 * xentrail/guests/ID = "TYPE UUID NAME", beside xentrail/cpu_khz.
 */
#pragma once

#include "dom0/xen/xsm.h"
#include "formats/wire/channel.h"
#include "formats/wire/keys.h"

/* What an agent says of itself. Each text may be anything. */
struct xt_agent_info {
	bool is_there; /* and its agent is not known to have died */
	uint32_t protocol;
	char version[32];
	char kernel[72];
	char abilities[160];
	char instance[40];
	bool takes_pings; /* nothing else shows whether it lives */
	bool is_silent;	  /* it has not answered one */
	bool has_one_home;
	uint32_t accepted_home; /* if so */
};

static inline bool xt_agent_info_refuses(const struct xt_agent_info *info, uint32_t home)
{
	return info->has_one_home && info->accepted_home != home;
}

struct xt_guest {
	uint32_t domain;
	char name[XT_NODE_NAME_BYTES];
	char uuid[37]; /* or empty */
	bool is_hvm;
	uint32_t vcpus; /* the most that it can have; 0 if that is not known */
	uint32_t home;
	struct xt_agent_info info;
	bool is_forbidden; /* Xen allows no channel between it and this domain */
};

/* The domain in which we run. */
struct xt_home {
	uint32_t domain;
	char name[XT_NODE_NAME_BYTES];
	uint32_t cpu_khz;
	char uuid[37]; /* or empty */
};

struct xt_run_token {
	char text[XT_TOKEN_DIGITS + 1];
};

struct xt_guests;

int xt_guests_open(struct xt_log *log, struct xt_guests **out, struct xt_error *err);
void xt_guests_close(struct xt_guests *guests); /* accepts NULL */

const struct xt_home *xt_guests_borrow_home(const struct xt_guests *guests);

/* By id, in an array for the caller to free. */
int xt_guests_list(struct xt_guests *guests, struct xt_guest **list, size_t *count,
		   struct xt_error *err);

/* False once it has shut down, crashed or gone. */
bool xt_guests_is_alive(struct xt_guests *guests, uint32_t domain);

/* Say why the channel to the agent of @domain has closed. Returns -EPIPE. */
static inline int xt_guests_explain_loss(struct xt_guests *guests, uint32_t domain,
					 struct xt_error *err)
{
	if (xt_guests_is_alive(guests, domain))
		return XT_FAIL(err, EPIPE, "agent-died", "its agent has ended or died");
	return XT_FAIL(err, EPIPE, "destroyed", "the guest has shut down or been destroyed");
}

/* Readable when some domain may have ended; or -1. The second function resets it. */
int xt_guests_news_fd(struct xt_guests *guests);
void xt_guests_take_news(struct xt_guests *guests);

int xt_guests_call(struct xt_guests *guests, uint32_t domain, const struct xt_run_token *token,
		   struct xt_error *err);

/* Returns 0; -EAGAIN while the agent has not answered the call; or another error. */
int xt_guests_connect(struct xt_guests *guests, uint32_t domain, const struct xt_run_token *token,
		      struct xt_transport *transport, struct xt_error *err);
void xt_guests_withdraw_call(struct xt_guests *guests, uint32_t domain,
			     const struct xt_run_token *token);

/* In dom0. */
enum xt_silo_mode xt_guests_find_silo_mode(struct xt_guests *guests);

/* In dom0: make @home the one domain that may trace @guest. 0 gives it back to dom0. */
int xt_guests_grant(struct xt_guests *guests, const struct xt_guest *guest, uint32_t home,
		    struct xt_error *err);
