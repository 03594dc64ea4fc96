/* DLManagedTensorVersioned of DLPack 1, with its nested records flattened but laid out as the
 * specification asks. The struct keeps DLPack's tag, so that a host that includes DLPack's own
 * header needs no cast. */
#pragma once
#include <stdint.h>

enum {
    WEFT__DLPACK_MAJOR = 1,
    WEFT__DLPACK_CUDA = 2,      /* a type of device */
    WEFT__DLPACK_READ_ONLY = 1, /* a flag */
};

typedef struct DLManagedTensorVersioned {
    uint32_t major, minor; /* the version; another `major` may lay out the rest differently */
    void *manager;
    void (*deleter)(struct DLManagedTensorVersioned *self); /* may be NULL */
    uint64_t flags;

    void *data;
    int32_t device_type, device;
    int32_t dimensions;
    uint8_t type, bits;
    uint16_t lanes;
    int64_t *shape, *strides;
    uint64_t byte_offset;
} weft__tensor;
