/* lab-unlocked FILE: wait until nobody has a lock on FILE. */
#include <fcntl.h>
#include <sys/file.h>

int main(int argc, char **argv)
{
	int fd = argc == 2 ? open(argv[1], O_RDONLY) : -1;

	return fd < 0 || flock(fd, LOCK_EX);
}
