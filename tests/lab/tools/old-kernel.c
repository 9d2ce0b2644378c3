/*
 * lab-old-kernel COMMAND...: runs it, and kills it at any system call newer than Linux 4.4.
 *
 * The C library itself offers rseq and clone3 to every kernel, and does without them. Those two
 * get the answer that 4.4 gives. With --4.19 first, so does every call that is newer than 4.19.
 */
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "common.h"

int main(int argc, char **argv)
{
	struct sock_filter steps[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		/* mlock2 was the last that 4.4 added. */
		BPF_JUMP(BPF_JMP | BPF_JGT | BPF_K, SYS_mlock2, 1, 0),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_rseq, 2, 0),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_clone3, 1, 0),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | ENOSYS),
	};
	struct sock_filter steps_of_4_19[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		/* rseq was the last before 5.1. */
		BPF_JUMP(BPF_JMP | BPF_JGT | BPF_K, SYS_rseq, 1, 0),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | ENOSYS),
	};
	struct sock_fprog filter = { sizeof(steps) / sizeof(steps[0]), steps };

	if (argc > 1 && strcmp(argv[1], "--4.19") == 0) {
		filter = (struct sock_fprog){ sizeof(steps_of_4_19) / sizeof(steps[0]),
					      steps_of_4_19 };
		argc--;
		argv++;
	}
	if (argc < 2)
		die_of_usage("[--4.19] COMMAND...");
	if (prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter))
		die("seccomp");
	/* With this argument it proves that the filter bites. */
	if (strcmp(argv[1], "--offend") == 0)
		return syscall(SYS_pidfd_open, getpid(), 0) < 0 ? errno : 0;
	execvp(argv[1], argv + 1);
	die(argv[1]);
}
