/* Windows's error codes, for the *_windows files only. */
#pragma once

/* The errno for a code from GetLastError or from Winsock. It is EIO for one that has no
 * counterpart. */
int weft__errno_from_windows(unsigned long code);

/* The same for the calling thread's latest code. */
int weft__last_errno(void);
