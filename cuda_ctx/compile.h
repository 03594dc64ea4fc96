/* From CUDA C text to an image for the device. */
#pragma once

/* The caller holds the device, and frees the image. May wait. */
int weft__compile(void **image, const char *source);
