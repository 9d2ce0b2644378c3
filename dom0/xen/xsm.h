/*
 * Whether Xen's security module lets two guests share a channel
 *
 * SILO, the default on XenServer and on Arm, forbids grants and event channels between guests. No
 * hypercall names the module, and dom0 cannot try, since SILO allows all that dom0 asks for.
 */
#pragma once

#include "dom0/xen/xen.h"

enum xt_silo_mode {
	XT_SILO_OFF,
	XT_SILO_ON,
	XT_SILO_UNKNOWN,
};

/* In dom0, from what Xen printed as it booted, if its console still has that. */
enum xt_silo_mode xt_xsm_find_silo_mode(struct xt_xen *xen);

/* In a guest: whether Xen refuses it an event channel to @domain. */
bool xt_xsm_forbids_channel(struct xt_log *log, uint32_t domain);
