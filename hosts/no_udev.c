/* Stands in for libudev in a fully static program, since Debian's libhwloc.a needs it and it has no
 * static build. hwloc uses it only to name disks, and calls nothing more once udev_new has failed.
 * It is not part of libweft.a, where it could take the place of a host's real libudev. */
#include <stddef.h>

void *udev_new(void);
void *udev_new(void) { return NULL; }

void *udev_unref(void) __attribute__((alias("udev_new")));
void *udev_device_new_from_subsystem_sysname(void) __attribute__((alias("udev_new")));
void *udev_device_get_property_value(void) __attribute__((alias("udev_new")));
void *udev_device_unref(void) __attribute__((alias("udev_new")));
