#include "dom0/live/queue.h"

#include <pthread.h>
#include <stdlib.h>

#include "formats/base/io.h"

#define WAKE_BYTES XT_MIB
/* A run gets this even past the shared limit, so one run's flood costs the others nothing. */
#define GUARANTEED_BYTES XT_MIB
#define MAX_SHARED_BYTES (32 * XT_MIB)
#define MAX_BYTES_FOR_PACKETS (128 * XT_MIB)
#define MAX_BYTES (256 * XT_MIB)

struct entry {
	struct entry *next;
	struct xt_msg msg;
	uint8_t copies[];
};

struct xt_queue {
	int event_fd;
	pthread_mutex_t lock; /* for all below */
	struct entry *first;
	struct entry **end;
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
	for (struct entry *next; queue->first; queue->first = next) {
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
	size_t bytes = sizeof(struct entry);

	if (msg->kind == XT_MSG_PACKET)
		bytes += msg->packet.len;
	if (msg->kind == XT_MSG_RUN || msg->kind == XT_MSG_CLASSES)
		bytes += measure_text(msg->node.name) + measure_text(msg->node.uuid) +
			 msg->node.events_xml.len;
	return bytes;
}

/* Returns the copy. */
static const void *copy_bytes(uint8_t **space, const void *data, size_t len)
{
	if (!len)
		return data;
	*space = mempcpy(*space, data, len);
	return *space - len;
}

static struct entry *make_entry(const struct xt_msg *msg)
{
	struct entry *entry = malloc(measure(msg));
	if (!entry)
		return NULL;

	struct xt_live_node *node = &entry->msg.node;
	uint8_t *space = entry->copies;

	*entry = (struct entry){ .msg = *msg };
	if (msg->kind == XT_MSG_PACKET)
		entry->msg.packet.data = copy_bytes(&space, msg->packet.data, msg->packet.len);
	if (msg->kind == XT_MSG_RUN || msg->kind == XT_MSG_CLASSES) {
		node->name = copy_bytes(&space, node->name, measure_text(node->name));
		node->uuid = copy_bytes(&space, node->uuid, measure_text(node->uuid));
		node->events_xml.data =
			copy_bytes(&space, node->events_xml.data, node->events_xml.len);
	}
	return entry;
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
	if (queue->bytes >= MAX_SHARED_BYTES && *own_bytes >= GUARANTEED_BYTES)
		return false;
	*own_bytes += measure(msg);
	return true;
}

bool xt_queue_post(struct xt_queue *queue, const struct xt_msg *msg)
{
	bool is_packet = msg->kind == XT_MSG_PACKET;
	struct entry *entry = make_entry(msg);

	pthread_mutex_lock(&queue->lock);
	bool fits = entry && (is_packet ? admit_packet(queue, msg) : queue->bytes < MAX_BYTES);
	if (fits) {
		*queue->end = entry;
		queue->end = &entry->next;
		queue->bytes += measure(msg);
	}
	queue->refused_packets += is_packet && !fits;
	bool must_wake = queue->bytes >= WAKE_BYTES;
	pthread_mutex_unlock(&queue->lock);

	if (!fits)
		free(entry);
	if (must_wake)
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
	struct entry *entry = queue->first;
	queue->first = NULL;
	queue->end = &queue->first;
	queue->bytes = 0;
	for (size_t i = 0; i < queue->run_count; i++)
		queue->packet_bytes[i] = 0;
	pthread_mutex_unlock(&queue->lock);

	for (struct entry *next; entry; entry = next) {
		next = entry->next;
		deliver(context, &entry->msg);
		free(entry);
	}
}
