/* bench-sampler DEVICES BUSY: the share of a core, and the readings a second, that sampling takes.
 */
#include <stdio.h>
#include <stdlib.h>

#include "formats/base/clock.h"
#include "tests/unit/support/fake_rings.h"

enum {
	SECONDS = 5,
};

static void read_no_counters(XT_UNUSED const struct xt_device *device,
			     XT_UNUSED struct xt_device_counters *counters)
{
}

/* It sleeps as the real one does, so that it pays for waking and for cold caches. */
static void measure(struct xt_sampler *sampler, struct fake_rings *fake)
{
	uint64_t end_ns = xt_monotonic_ns() + SECONDS * XT_NS_PER_S;
	struct xt_buffer records = { 0 };
	clock_t began = clock();

	while ((fake->now_ns = xt_monotonic_ns()) < end_ns) {
		xt_sleep_ns(xt_sampler_step(sampler, fake->now_ns, false, &records) - fake->now_ns);
		xt_buffer_release(&records);
	}
	printf("%f %f\n", (double)(clock() - began) / CLOCKS_PER_SEC / SECONDS,
	       (double)fake->reads / SECONDS);
}

int main(int argc, char **argv)
{
	size_t count = argc == 3 ? strtoul(argv[1], NULL, 10) : 0;
	if (!count)
		return EXIT_FAILURE;

	struct xt_device *devices = calloc(count, sizeof(*devices));
	struct fake_rings fake = { calloc(count, sizeof(*fake.rings)) };
	struct xt_sampler *sampler = xt_sampler_create(
		&(struct xt_sampler_source){ read_fake_rings, read_no_counters, &fake }, 1);
	bool is_ready = devices && fake.rings && sampler;
	for (size_t i = 0; is_ready && i < count; i++) {
		devices[i] =
			(struct xt_device){ i, .queue_count = 1, .slots = 32, .grants = { i } };
		if (i < strtoul(argv[2], NULL, 10))
			fake.rings[i] = (struct fake_ring){ XT_NS_PER_MS, 5 * XT_NS_PER_MS };
	}
	is_ready = is_ready && xt_sampler_set_devices(sampler, devices, count) == 0;
	if (is_ready)
		measure(sampler, &fake);
	xt_sampler_destroy(sampler);
	free(fake.rings);
	free(devices);
	return is_ready ? EXIT_SUCCESS : EXIT_FAILURE;
}
