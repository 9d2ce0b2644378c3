#include "dom0/session/agents/agent_ping.h"

#include <stdio.h>

#include "formats/base/clock.h"
#include "formats/base/random.h"

#define TIMEOUT_NS (3 * XT_NS_PER_S)

/* Returns whether any is still silent. */
static bool take_answers(struct xt_guests *guests, struct xt_guest *list, size_t count,
			 const struct xt_run_token *token, bool is_last_time)
{
	bool is_any_silent = false;

	XT_EACH (guest, list, count) {
		struct xt_transport transport;
		struct xt_error unused;

		if (!guest->info.is_silent)
			continue;

		int result = xt_guests_connect(guests, guest->domain, token, &transport, &unused);
		if (result == 0)
			transport.close(&transport);
		guest->info.is_silent = result == -EAGAIN;
		is_any_silent |= guest->info.is_silent;
		if (is_last_time || !guest->info.is_silent)
			xt_guests_withdraw_call(guests, guest->domain, token);
	}
	return is_any_silent && !is_last_time;
}

void xt_agent_ping_all(struct xt_guests *guests, struct xt_guest *list, size_t count)
{
	struct xt_run_token token;
	struct xt_error unused;

	snprintf(token.text, sizeof(token.text), "%08x", (uint32_t)xt_random_word());
	*token.text = XT_PING_LETTER;
	XT_EACH (guest, list, count) {
		guest->info.is_silent = guest->info.takes_pings &&
					guest->home == xt_guests_borrow_home(guests)->domain &&
					xt_guests_call(guests, guest->domain, &token, &unused) == 0;
	}

	uint64_t began_ns = xt_monotonic_ns();
	for (uint64_t waited_ns = 0;
	     take_answers(guests, list, count, &token, waited_ns >= TIMEOUT_NS);
	     waited_ns = xt_monotonic_ns() - began_ns)
		xt_sleep_ns(XT_NS_PER_MS + waited_ns / 8);
}
