/* Devices are found as each backend and frontend describes them, and so is what holds a disk. */
#include "dom0/devices/discovery.h"

#include <sys/stat.h>
#include <unistd.h>

#include "dom0/devices/backing.h"
#include "tests/unit/support/fake_xenstore.h"
#include "tests/unit/support/testing.h"

#define FRONT "\n/local/domain/5/device/vbd/768/"
#define BACKEND(type)                                          \
	FRONT "backend=/local/domain/0/backend/" type "/5/768" \
	      "\n/local/domain/0/backend/" type "/5/768/state=4"
#define TWO_QUEUES                                                       \
	FRONT "multi-queue-num-queues=2" FRONT "ring-page-order=1" FRONT \
	      "queue-0/ring-ref0=20" FRONT "queue-1/ring-ref0=22"

static struct xt_device describe(const char *keys)
{
	struct xt_device device = { 5, XT_DEVICE_DISK, 768 };

	assert_true(xt_discovery_describe((struct xt_xenstore *)keys, &device));
	return device;
}

TEST(the_keys_that_a_boot_loaders_driver_left_are_passed_over)
{
	struct xt_device device = describe(BACKEND("qdisk") FRONT "ring-ref0=9" FRONT "ring-ref=8");

	assert_true(device.queue_count == 1 && device.slots == 32 && device.grants[0] == 8);
	device = describe(BACKEND("vbd3") FRONT "ring-ref=8" FRONT "ring-ref0=9" FRONT
						"num-ring-pages=4");
	assert_true(device.slots == 128 && device.grants[0] == 9);
	assert_string_equal(device.backend, "vbd3");
	device = describe(BACKEND("vbd") FRONT
			  "ring-ref=8" TWO_QUEUES
			  "\n/local/domain/0/backend/vbd/5/768/multi-queue-max-queues=4");
	assert_true(device.queue_count == 2 && device.slots == 64 && device.grants[1] == 22);
}

TEST(a_device_that_cannot_be_sampled_says_why_and_a_made_up_one_is_none)
{
	struct xt_device device = { 5, XT_DEVICE_DISK, 768 };

	assert_false(xt_discovery_describe(
		(struct xt_xenstore *)FRONT
		"backend=/local/domain/0/backend/vbd/6/768\n/local/domain/0/backend/vbd/6/768/state=4",
		&device));
	device = describe(
		FRONT
		"backend=/local/domain/2/backend/vbd/5/768\n/local/domain/2/backend/vbd/5/768/state=4" FRONT
		"ring-ref=8");
	assert_true(!device.queue_count && strstr(device.not_sampled, "driver domain"));
	device = describe(BACKEND("vbd") TWO_QUEUES);
	assert_true(!device.queue_count && !device.is_unused &&
		    strstr(device.not_sampled, "no rings"));
	assert_true(describe(BACKEND("vbd") FRONT "device-type=cdrom").is_unused);
}

/* With "->" in front, @text makes a link. */
static void put(const char *path, const char *text)
{
	char folder[128];

	for (const char *slash = path; (slash = strchr(slash + 1, '/'));) {
		snprintf(folder, sizeof(folder), "%.*s", (int)(slash - path), path);
		mkdir(folder, 0700);
	}
	if (strncmp(text, "->", 2) == 0)
		assert_int_equal(symlink(text + 2, path), 0);
	else
		write_file(path, &(struct xt_buffer){ (uint8_t *)text, strlen(text) });
}

static struct xt_device find(const char *physical_device, const char *params)
{
	struct xt_device device = { 5, XT_DEVICE_DISK, 768, .backend = "vbd" };

	xt_backing_find(".", &device, physical_device, params);
	return device;
}

TEST(a_disk_is_followed_down_to_its_store)
{
	struct xt_device_counters counters = { 0 };

	put("sys/block/sdb/sdb1/partition", "1\n");
	put("sys/block/sda/size", "1\n");
	put("sys/block/dm-3/slaves/sdb1", "->../../sdb/sdb1");
	put("sys/block/dm-3/slaves/sda", "->../../sda");
	put("sys/block/dm-3/stat", "  10 0 80 30   5 0 40 20   2 45 50\n");
	put("sys/block/loop0/loop/backing_file", "/mnt/my images/web.img\n");
	put("sys/dev/block/253:19", "->../../block/dm-3");
	put("sys/dev/block/7:0", "->../../block/loop0");
	put("sys/bus/xen-backend/devices/vbd-5-768/statistics/rd_sect", "8\n");
	put("sys/bus/xen-backend/devices/vbd-5-768/statistics/wr_sect", "2\n");
	put("proc/self/mounts",
	    "none / tmpfs rw 0 0\nnas:/vm /mnt/my\\040images nfs rw 0 0\nother:/x /mnt/my nfs rw 0 0\n");

	struct xt_device volume = find("fd:13", "/dev/vg/web");
	assert_string_equal(volume.backing, "dm-3");
	assert_string_equal(volume.store, "sda,sdb");
	xt_backing_read_counters(".", &volume, &counters);
	assert_true(counters.has_bytes && counters.in_bytes == 4096 && counters.out_bytes == 1024);
	assert_true(counters.has_backing && counters.requests == 15 && counters.in_flight_ms == 50);

	assert_string_equal(find("7:0", "/dev/loop0").store, "nas:/vm");
	assert_string_equal(find("", "qcow2:/mnt/my images/db.qcow2").store, "nas:/vm");
	assert_string_equal(find("7:0", "/dev/sm/backend/1234/5678").store, "SR 1234");
	assert_int_equal(find("7:0", "/dev/sm/backend/1234/5678").backing_major, 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_keys_that_a_boot_loaders_driver_left_are_passed_over),
		cmocka_unit_test(
			a_device_that_cannot_be_sampled_says_why_and_a_made_up_one_is_none),
		in_scratch_dir(a_disk_is_followed_down_to_its_store),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
