/* A listener that passes what the nodes send to the live reader. */
#pragma once

#include "dom0/live/live_reader.h"
#include "dom0/session/agents/agent_conn.h"

struct xt_agent_conn_listener xt_live_feed(struct xt_live_reader *reader);
