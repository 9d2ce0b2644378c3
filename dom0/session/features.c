#include "dom0/session/features.h"

#include "formats/xentrace/classes.h"
#include "formats/xentrace/patches.h"

/* In the order of their bits. */
static const char *const names[] = {
	"get-state", "flush-lost", "hotplug", "resize", "filter",     "overwrite",
	"signature", "log-state",  "evtchn",  "grants", "hypercalls", "lifecycle",
	"ioreq",     "softirq",	   "ipi",     "nmi",
};

static const struct {
	const char *name;
	uint32_t mask;
	uint32_t features; /* any of them */
	const char *patch;
} subclasses[] = {
	{ "dom0op.lifecycle", 0x042000, XT_FEATURE_LIFECYCLE,
	  "domain: trace pauses, shutdowns and crashes" },
	{ "dom0op.ioreq", 0x044000, XT_FEATURE_IOREQ, "ioreq: trace the wait for a device model" },
	{ "dom0op.hypercall", 0x048000, XT_FEATURE_HYPERCALLS,
	  "x86: trace the entry to and the return from hypercalls" },
	{ "hw.kick", 0x804000, XT_FEATURE_SOFTIRQ | XT_FEATURE_IPI | XT_FEATURE_NMI,
	  "softirq: trace each handler which is run" },
	{ "hw.evtchn", 0x808000, XT_FEATURE_EVTCHN, "evtchn: trace sends and deliveries" },
};

void xt_features_format(uint32_t features, struct xt_buffer *out)
{
	const char *separator = "";

	if (!features)
		xt_buffer_printf(out, "none");
	for (size_t bit = 0; bit < 32; bit++) {
		if (!(features >> bit & 1))
			continue;
		if (bit < XT_COUNT(names))
			xt_buffer_printf(out, "%s%s", separator, names[bit]);
		else
			xt_buffer_printf(out, "%sbit-%zu", separator, bit);
		separator = ",";
	}
}

void xt_features_explain(uint32_t features, const struct xt_session_options *options,
			 const struct xt_notes *notes)
{
	if (*options->domains && !(features & XT_FEATURE_FILTER))
		xt_note(notes, "filter-in-dom0",
			"this Xen lacks the patch \"trace: add a filter by domain\", so it traces all domains and dom0 filters. That goes by runstate records, and keeps all of a CPU's records until its first");
	if (options->overwrites && !(features & XT_FEATURE_OVERWRITE))
		xt_note(notes, "overwrite-in-dom0",
			"this Xen lacks the patch \"trace: add an overwrite mode\", so the flight recorder is in dom0, which copies every record");
	for (size_t i = 0; i < XT_COUNT(subclasses); i++) {
		if (xt_selection_has(options->named_subclasses, subclasses[i].mask) &&
		    !(features & subclasses[i].features))
			xt_note(notes, "needs-patch",
				"this Xen logs nothing in %s; it lacks the patch \"%s\"",
				subclasses[i].name, subclasses[i].patch);
	}
}
