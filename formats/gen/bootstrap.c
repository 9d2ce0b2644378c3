/* For the xentrail-gen that makes the built-in tables, and so cannot have them. */
#include "formats/types/types.h"

const struct xt_event_set xt_xen_events = { 0 };
