/* Giving a finished recording another name, on any file system. */
#pragma once

#include "formats/base/error.h"

/* Refuse @to early, unless it is new or an empty folder, in a folder that exists. */
int xt_move_check(const char *to, struct xt_error *err);

/* @to appears whole or not at all, and @from goes only after that. It holds files and folders. */
int xt_move_dir(const char *from, const char *to, struct xt_error *err);
