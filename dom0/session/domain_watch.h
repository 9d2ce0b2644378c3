/*
 * The domain watcher: which domains there are, as they come and go
 *
 * A thread lists the domains whenever xenstore reports one arriving or leaving, and now and
 * then for changes of name, weight and affinity, and keeps the metadata set up to date. A domain
 * is its id together with its UUID, since ids are reused. It keeps that UUID while xapi gives it
 * a temporary one: see guest_uuid.h.
 *
 * It asks Xen first and xenstore second. That sees a crash before the toolstack has destroyed
 * the evidence, and still lists the domains when xenstored hangs.
 */
#pragma once

#include "dom0/collect/metadata.h"
#include "dom0/xen/domain.h"
#include "formats/base/domain_match.h"
#include "formats/base/units.h"

struct xt_domain_watch_options {
	struct xt_xen *xen;
	struct xt_metadata *metadata;
	struct xt_notes notes;
	/*
	 * May be NULL. It is called on the domain watcher's thread at each end that may be a crash,
	 * and takes over the `crash` key/value record.
	 */
	void (*ended)(void *context, struct xt_kv *crash);
	void *context;
	const char *console_dir;
	/* May be NULL. Each update calls it for each domain, and once more when that has gone. */
	void (*counted)(void *context, const struct xt_domain_ref *domain, bool is_present);
	void *counted_context;
};

struct xt_domain_watch;

/* Returns when the domains that exist now are in the metadata set, or xenstore has had its time. */
int xt_domain_watch_start(const struct xt_domain_watch_options *options,
			  struct xt_domain_watch **out, struct xt_error *err);

/* Update once more, and free it. It accepts NULL. For false, see xt_worker_join(). */
bool xt_domain_watch_stop(struct xt_domain_watch *watch);
