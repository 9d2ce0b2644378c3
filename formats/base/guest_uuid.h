/*
 * A guest's UUID, while xapi replaces it
 *
 * xapi finds a domain by its UUID, so it gives temporary ones where two domains could share one:
 *
 *   xxxxxxxx-xxxx-xxxx-xxxx-000000000001   a migration's receiver, until just before it is unpaused
 *   xxxxxxxx-xxxx-xxxx-xxxx-000000000000   its sender, once that has been suspended and sent
 *   deadbeef-dead-beef-dead-beef0000ID     any domain that it is about to destroy
 *
 * Each function accepts NULL, or any text.
 */
#pragma once

#include "formats/base/common.h"

enum {
	/* How much of the guest's own UUID a migration leaves. */
	XT_UUID_KEPT_BYTES = 24,
};

/* Whether it looks like one of these. Somebody may also have chosen it for a guest. */
bool xt_uuid_is_temporary(const char *uuid);

/* Whether they are equal, or differ only as they would in a migration. */
bool xt_uuid_may_be_one_guest(const char *a, const char *b);

/*
 * For two UUIDs that one domain id has had in turn: the one to know the domain by, or NULL if the
 * id has passed to another domain.
 */
const char *xt_uuid_choose_lasting(const char *earlier, const char *later);
