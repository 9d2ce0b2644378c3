/* libxentrail: saying whose request a thread is serving, for `xentrail break --user`. */
#ifndef XENTRAIL_USER_H
#define XENTRAIL_USER_H

#ifdef __cplusplus
extern "C" {
#endif

#define XENTRAIL_MAX_USER_BYTES 63

/*
 * The calling thread serves @name from now on; or nobody, if it is NULL or longer than the limit.
 * It only copies the name, so it takes no lock and makes no system call.
 */
__attribute__((visibility("default"))) void xentrail_set_user(const char *name);

#ifdef __cplusplus
}
#endif

#endif
