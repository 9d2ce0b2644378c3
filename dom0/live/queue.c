#include "dom0/live/queue.h"

#include <stdlib.h>

#include "formats/base/io.h"

#define EVENT_FD_BYTES XT_MIB
/* A run may always have its usual share, so that a flood from one costs the others nothing. */
#define DEFAULT_BYTES XT_MIB
#define CROWDED_BYTES (32 * XT_MIB)
#define MAX_BYTES_FOR_PACKETS (128 * XT_MIB)
#define MAX_BYTES (256 * XT_MIB)

struct envelope {
	struct envelope *next;
	struct xt_msg msg;
	uint8_t enclosed[];
};

struct xt_queue {
	int event_fd;
	pthread_mutex_t lock; /* for all below */
	struct envelope *first;
	struct envelope **end;
	size_t bytes;
	size_t *packet_bytes; /* of each run */
	size_t run_count;
	uint64_t refused_packets;
};

struct xt_queue *xt_queue_create(void)
{
	struct xt_queue *queue = calloc(1, sizeof(*queue));
	if (!queue)
		return NULL;

	pthread_mutex_init(&queue->lock, NULL);
	queue->end = &queue->first;
	queue->event_fd = xt_eventfd_create();
	if (queue->event_fd >= 0)
		return queue;
	xt_queue_destroy(queue);
	return NULL;
}

void xt_queue_destroy(struct xt_queue *queue)
{
	if (!queue)
		return;
	for (struct envelope *next; queue->first; queue->first = next) {
		next = queue->first->next;
		free(queue->first);
	}
	free(queue->packet_bytes);
	xt_close(&queue->event_fd);
	pthread_mutex_destroy(&queue->lock);
	free(queue);
}

int xt_queue_event_fd(const struct xt_queue *queue)
{
	return queue->event_fd;
}

static size_t measure_text(const char *text)
{
	return text ? strlen(text) + 1 : 0;
}

static size_t measure(const struct xt_msg *msg)
{
	size_t bytes = sizeof(struct envelope);

	if (msg->kind == XT_MSG_PACKET)
		bytes += msg->packet.len;
	if (msg->kind == XT_MSG_RUN || msg->kind == XT_MSG_CLASSES)
		bytes += measure_text(msg->node.name) + measure_text(msg->node.uuid) +
			 msg->node.events_xml.len;
	return bytes;
}

/* Returns the copy. */
static const void *enclose(uint8_t **space, const void *data, size_t len)
{
	if (!len)
		return data;
	*space = mempcpy(*space, data, len);
	return *space - len;
}

static struct envelope *seal(const struct xt_msg *msg)
{
	struct envelope *envelope = malloc(measure(msg));
	if (!envelope)
		return NULL;

	struct xt_live_reader_node *node = &envelope->msg.node;
	uint8_t *space = envelope->enclosed;

	*envelope = (struct envelope){ .msg = *msg };
	if (msg->kind == XT_MSG_PACKET)
		envelope->msg.packet.data = enclose(&space, msg->packet.data, msg->packet.len);
	if (msg->kind == XT_MSG_RUN || msg->kind == XT_MSG_CLASSES) {
		node->name = enclose(&space, node->name, measure_text(node->name));
		node->uuid = enclose(&space, node->uuid, measure_text(node->uuid));
		node->events_xml.data =
			enclose(&space, node->events_xml.data, node->events_xml.len);
	}
	return envelope;
}

static bool admit_packet(struct xt_queue *queue, const struct xt_msg *msg)
{
	if (msg->run < 0 || queue->bytes >= MAX_BYTES_FOR_PACKETS)
		return false;
	for (; queue->run_count <= (size_t)msg->run; queue->run_count++) {
		if (!xt_array_grow(&queue->packet_bytes, queue->run_count, sizeof(size_t)))
			return false;
	}

	size_t *own_bytes = &queue->packet_bytes[msg->run];
	if (queue->bytes >= CROWDED_BYTES && *own_bytes >= DEFAULT_BYTES)
		return false;
	*own_bytes += measure(msg);
	return true;
}

bool xt_queue_post(struct xt_queue *queue, const struct xt_msg *msg)
{
	bool is_packet = msg->kind == XT_MSG_PACKET;
	struct envelope *envelope = seal(msg);

	pthread_mutex_lock(&queue->lock);
	bool fits = envelope && (is_packet ? admit_packet(queue, msg) : queue->bytes < MAX_BYTES);
	if (fits) {
		*queue->end = envelope;
		queue->end = &envelope->next;
		queue->bytes += measure(msg);
	}
	queue->refused_packets += is_packet && !fits;
	bool is_much = queue->bytes >= EVENT_FD_BYTES;
	pthread_mutex_unlock(&queue->lock);

	if (!fits)
		free(envelope);
	if (is_much)
		xt_eventfd_signal(queue->event_fd);
	return fits;
}

uint64_t xt_queue_count_refused(struct xt_queue *queue)
{
	pthread_mutex_lock(&queue->lock);
	uint64_t count = queue->refused_packets;
	pthread_mutex_unlock(&queue->lock);
	return count;
}

void xt_queue_deliver(struct xt_queue *queue,
		      void (*deliver)(void *context, const struct xt_msg *msg), void *context)
{
	xt_eventfd_silence(queue->event_fd);
	pthread_mutex_lock(&queue->lock);
	struct envelope *envelope = queue->first;
	queue->first = NULL;
	queue->end = &queue->first;
	queue->bytes = 0;
	for (size_t i = 0; i < queue->run_count; i++)
		queue->packet_bytes[i] = 0;
	pthread_mutex_unlock(&queue->lock);

	for (struct envelope *next; envelope; envelope = next) {
		next = envelope->next;
		deliver(context, &envelope->msg);
		free(envelope);
	}
}
