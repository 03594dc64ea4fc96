/* This copy of Weft in the process. Two would each stop only their own threads, and fight over the
 * signals, so only the first that was loaded may start. */
#pragma once

/* WEFT_EBUSY, naming both files, unless this is that one. */
int weft__copy_check(void);
