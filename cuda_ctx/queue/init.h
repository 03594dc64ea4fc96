/* Starting the GPU layer. */
#pragma once

/* Begins a generation unless there is one, and takes a reference to it, which the caller ends with
 * weft__generation_release. The caller is inside weft__enter. May wait. */
int weft__gpu_start(void);
