#include "dom0/cli/live/mailbox.h"

#include <stdlib.h>

#include "formats/base/io.h"

#define BELL_BYTES XT_MIB
/* A run may always have its usual share, so that a flood from one costs the others nothing. */
#define USUAL_BYTES XT_MIB
#define CROWDED_BYTES (32 * XT_MIB)
#define MOST_BYTES_FOR_PACKETS (128 * XT_MIB)
#define MOST_BYTES (256 * XT_MIB)

struct envelope {
	struct envelope *next;
	struct xt_letter letter;
	uint8_t enclosed[];
};

struct xt_mailbox {
	int bell;
	pthread_mutex_t lock; /* for all below */
	struct envelope *first;
	struct envelope **end;
	size_t bytes;
	size_t *packet_bytes; /* of each run */
	size_t run_count;
	uint64_t refused_packets;
};

struct xt_mailbox *xt_mailbox_create(void)
{
	struct xt_mailbox *mailbox = calloc(1, sizeof(*mailbox));
	if (!mailbox)
		return NULL;

	pthread_mutex_init(&mailbox->lock, NULL);
	mailbox->end = &mailbox->first;
	mailbox->bell = xt_bell_create();
	if (mailbox->bell >= 0)
		return mailbox;
	xt_mailbox_destroy(mailbox);
	return NULL;
}

void xt_mailbox_destroy(struct xt_mailbox *mailbox)
{
	if (!mailbox)
		return;
	for (struct envelope *next; mailbox->first; mailbox->first = next) {
		next = mailbox->first->next;
		free(mailbox->first);
	}
	free(mailbox->packet_bytes);
	xt_close(&mailbox->bell);
	pthread_mutex_destroy(&mailbox->lock);
	free(mailbox);
}

int xt_mailbox_bell(const struct xt_mailbox *mailbox)
{
	return mailbox->bell;
}

static size_t measure_text(const char *text)
{
	return text ? strlen(text) + 1 : 0;
}

static size_t measure(const struct xt_letter *letter)
{
	size_t bytes = sizeof(struct envelope);

	if (letter->kind == XT_LETTER_PACKET)
		bytes += letter->packet.len;
	if (letter->kind == XT_LETTER_RUN || letter->kind == XT_LETTER_CLASSES)
		bytes += measure_text(letter->node.name) + measure_text(letter->node.uuid) +
			 letter->node.events_xml.len;
	return bytes;
}

/* Returns the copy. */
static const void *enclose(uint8_t **room, const void *data, size_t len)
{
	if (!len)
		return data;
	*room = mempcpy(*room, data, len);
	return *room - len;
}

static struct envelope *seal(const struct xt_letter *letter)
{
	struct envelope *envelope = malloc(measure(letter));
	if (!envelope)
		return NULL;

	struct xt_lookout_node *node = &envelope->letter.node;
	uint8_t *room = envelope->enclosed;

	*envelope = (struct envelope){ .letter = *letter };
	if (letter->kind == XT_LETTER_PACKET)
		envelope->letter.packet.data =
			enclose(&room, letter->packet.data, letter->packet.len);
	if (letter->kind == XT_LETTER_RUN || letter->kind == XT_LETTER_CLASSES) {
		node->name = enclose(&room, node->name, measure_text(node->name));
		node->uuid = enclose(&room, node->uuid, measure_text(node->uuid));
		node->events_xml.data = enclose(&room, node->events_xml.data, node->events_xml.len);
	}
	return envelope;
}

static bool admit_packet(struct xt_mailbox *mailbox, const struct xt_letter *letter)
{
	if (letter->run < 0 || mailbox->bytes >= MOST_BYTES_FOR_PACKETS)
		return false;
	for (; mailbox->run_count <= (size_t)letter->run; mailbox->run_count++) {
		if (!xt_array_grow(&mailbox->packet_bytes, mailbox->run_count, sizeof(size_t)))
			return false;
	}

	size_t *own_bytes = &mailbox->packet_bytes[letter->run];
	if (mailbox->bytes >= CROWDED_BYTES && *own_bytes >= USUAL_BYTES)
		return false;
	*own_bytes += measure(letter);
	return true;
}

bool xt_mailbox_post(struct xt_mailbox *mailbox, const struct xt_letter *letter)
{
	bool is_packet = letter->kind == XT_LETTER_PACKET;
	struct envelope *envelope = seal(letter);

	pthread_mutex_lock(&mailbox->lock);
	bool fits = envelope &&
		    (is_packet ? admit_packet(mailbox, letter) : mailbox->bytes < MOST_BYTES);
	if (fits) {
		*mailbox->end = envelope;
		mailbox->end = &envelope->next;
		mailbox->bytes += measure(letter);
	}
	mailbox->refused_packets += is_packet && !fits;
	bool is_much = mailbox->bytes >= BELL_BYTES;
	pthread_mutex_unlock(&mailbox->lock);

	if (!fits)
		free(envelope);
	if (is_much)
		xt_bell_ring(mailbox->bell);
	return fits;
}

uint64_t xt_mailbox_count_refused(struct xt_mailbox *mailbox)
{
	pthread_mutex_lock(&mailbox->lock);
	uint64_t count = mailbox->refused_packets;
	pthread_mutex_unlock(&mailbox->lock);
	return count;
}

void xt_mailbox_deliver(struct xt_mailbox *mailbox,
			void (*deliver)(void *context, const struct xt_letter *letter),
			void *context)
{
	xt_bell_silence(mailbox->bell);
	pthread_mutex_lock(&mailbox->lock);
	struct envelope *envelope = mailbox->first;
	mailbox->first = NULL;
	mailbox->end = &mailbox->first;
	mailbox->bytes = 0;
	for (size_t i = 0; i < mailbox->run_count; i++)
		mailbox->packet_bytes[i] = 0;
	pthread_mutex_unlock(&mailbox->lock);

	for (struct envelope *next; envelope; envelope = next) {
		next = envelope->next;
		deliver(context, &envelope->letter);
		free(envelope);
	}
}
