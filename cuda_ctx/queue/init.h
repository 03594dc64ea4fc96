/* Starting the GPU layer. */
#pragma once

/* Starts the driver if need be, and refuses shutdowns until it is dropped. The caller has entered.
 * May wait. */
int weft__gpu_start(void);
