#include "dom0/ringd/client.h"

#include <stdlib.h>

#include "formats/base/io.h"
#include "formats/xentrace/classes.h"

bool xt_request_filters_in_dom0(const struct xt_request *request)
{
	return request->flags & XT_REQUEST_FILTER && !(request->flags & XT_REQUEST_OVERWRITE);
}

void xt_demand_add(struct xt_demand *demand, const struct xt_request *request)
{
	demand->selection |= request->selection;
	xt_cpuset_join(&demand->cpus, &request->cpus);
	demand->on |= !(request->flags & XT_REQUEST_ONLY_LISTEN);
	demand->overwrites |= request->flags & XT_REQUEST_OVERWRITE;
	/* Whoever switches tracing on for a listener clears Xen's filter. */
	demand->wants_all_domains |=
		!(request->flags & XT_REQUEST_FILTER) || request->flags & XT_REQUEST_ONLY_LISTEN;
	for (size_t i = 0; i < request->domains.count; i++)
		demand->domains[request->domains.ids[i] / 8] |= 1U << request->domains.ids[i] % 8;
	if (xt_request_filters_in_dom0(request))
		demand->selection |= xt_selection_of_mask(XT_MASK_RUNSTATES);
}

int xt_client_choose(struct xt_client *client, const struct xt_domain_set *domains,
		     struct xt_error *err)
{
	bool is_sound = domains->count <= XT_MAX_CHOSEN_DOMAINS;

	for (size_t i = 0; is_sound && i < domains->count; i++)
		is_sound = domains->ids[i] < XT_DOMAIN_FIRST_RESERVED;
	if (!is_sound)
		return XT_FAIL(err, EPROTO, "protocol",
			       "the session has chosen impossible domains");
	client->request.domains = *domains;
	if (xt_request_filters_in_dom0(&client->request) &&
	    xt_client_filter_choose_domains(client->filter, domains))
		return XT_FAIL_MEMORY(err);
	return 0;
}

void xt_client_destroy(struct xt_client *client)
{
	xt_client_filter_destroy(client->filter);
	xt_shm_ring_close(&client->shm);
	xt_close(&client->event_fd);
	free(client);
}

int xt_client_create(const struct xt_request *request, int fds[XT_CONTROL_MAX_FDS],
		     struct xt_client **out, struct xt_error *err)
{
	struct xt_client *client = calloc(1, sizeof(*client));
	if (!client) {
		xt_close(&fds[0]);
		xt_close(&fds[1]);
		return XT_FAIL_MEMORY(err);
	}

	client->request = *request;
	client->request.window_bytes = xt_max(request->window_bytes, XT_RECORD_MAX_BYTES);
	client->request.domains.count = 0;
	client->event_fd = fds[1];
	int result = xt_shm_ring_open(&client->shm, fds[0], err);
	if (result == 0) {
		xt_shm_ring_prefault(&client->shm, XT_WAKE_BYTES);
		client->filter =
			xt_client_filter_create(&client->shm, request->selection, &request->cpus);
		result = client->filter ? 0 : XT_FAIL_MEMORY(err);
	}
	if (result == 0 && request->flags & XT_REQUEST_FILTER)
		result = xt_client_choose(client, &request->domains, err);
	if (result)
		xt_client_destroy(client);
	else
		*out = client;
	return result;
}
