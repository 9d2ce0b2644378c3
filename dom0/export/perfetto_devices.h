/* Guests' disks and network interfaces in a Perfetto trace: counters under each domain. */
#pragma once

#include "dom0/export/device_series.h"
#include "dom0/export/tracks.h"

/* It borrows @tracks. The caller gives it the host's events, and releases it. */
struct xt_device_follower xt_perfetto_begin_devices(struct xt_tracks *tracks, uint16_t host);
void xt_perfetto_finish_devices(struct xt_device_follower *follower);
