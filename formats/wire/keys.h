/*
 * How home and an agent meet in xenstore, below the guest's /local/domain/ID
 *
 *   data/xentrail/agent     The agent's announcement, which home may read, and which the agent
 *                           removes when it ends. It has lines of KEY=VALUE: protocol, version,
 *                           kernel, abilities, and an instance that differs at each start. It may
 *                           also have accepts, the one domain whose calls are taken; and page, a
 *                           grant that the domain page_reader can map. A killed agent leaves the
 *                           key, so that page begins with the instance only while the agent lives.
 *                           An agent that has no page says pings=1.
 *   xentrail/home           The id of the domain that may trace this one; 0 if there is no key.
 *                           Only dom0 can write here.
 *   xentrail/calls/TOKEN    Home asks for a channel, and removes this once it has one. Only dom0
 *                           and home can write here. A token that begins with "p" is a ping,
 *                           which a live agent refuses at once.
 *   data/xentrail/c/TOKEN   The agent serves a vchan there, to home alone, or else the channel of
 *                           formats/xenstore/transport.h. If it will not, it writes "TAG TEXT"
 *                           to refused below it, until the call is removed.
 *
 * The guest grants the pages, since dom0 may grant only 1,024 in all. The paths are short because
 * libxenvchan cuts one at 49 characters.
 */
#pragma once

#define XT_KEY_OF_INFO "data/xentrail/agent"
#define XT_KEY_OF_CHANNELS "data/xentrail/c"
#define XT_KEY_OF_HOME "xentrail/home"
#define XT_KEY_OF_CALLS "xentrail/calls"
#define XT_KEY_OF_REFUSAL "refused"

/* It follows "the agent", and takes the home that is accepted and the one that is not. */
#define XT_HOME_REFUSAL \
	"accepts only domain %d as its home; the guest's owner must set \"home = %d\" or \"home = any\" in /etc/xentrail/agent.conf, and restart the agent"

enum {
	XT_TOKEN_DIGITS = 8,  /* lower-case hexadecimal */
	XT_PING_LETTER = 'p', /* in place of the first */
};
