/* Finding kernels by their code and name, and loading them into each context that uses them.
 *
 * A program is one source text or image, interned by its bytes. It has a module in each context
 * where it is loaded, and a kernel for each name that has been asked for. A kernel has a function
 * in each of those contexts, which a launch finds with no lock. Programs and kernels are never
 * freed, so a kernel from before a shutdown can be recognized as stale. */
#include "cuda_ctx/kernel/kernel.h"
#include "base/runtime/memory.h"
#include "base/runtime/tree.h"
#include "cuda_ctx/compiler/compile.h"
#include "cuda_ctx/compiler/image.h"
#include "cuda_ctx/queue/queue.h"
#include "sched/mutator.h"
#include <string.h>
#include <weft/error.h>

typedef struct program {
    const char *bytes; /* with a zero after them */
    size_t size;
    bool is_source;   /* CUDA C, and not an image */
    weft_mutex mutex; /* guards the fields below, and is held while compiling */
    struct module *modules;
    weft_gpu_kernel *kernels;  /* of every generation, newest first */
    weft__includes includes;   /* as they were when it was last compiled */
    struct program *successor; /* replaces this program after a header has changed */
} program;

/* A program in one context. */
typedef struct module {
    weft__resource resource;
    struct module *next;
    program *program;
    weft__cu_module handle;
    const char *image;
    char *compiled; /* `image`, if this module compiled it and so owns it */
} module;

struct weft_gpu_kernel {
    weft_gpu_kernel *next;
    uint64_t generation;
    program *program;
    weft__function *_Atomic functions; /* only grows, under the program's mutex */
    char name[];
};

static weft__lock programs_lock;
static void *programs; /* a tree, by their bytes */

/* ---- Programs. ---- */

static int compare_programs(const void *left, const void *right) {
    const program *a = left, *b = right;
    if (a->is_source != b->is_source) return a->is_source - b->is_source;
    return a->size != b->size ? (a->size < b->size ? -1 : 1) : memcmp(a->bytes, b->bytes, a->size);
}

static int add_program(program **added, const program *wanted) {
    program *made = weft__alloc(sizeof *made);
    char *bytes = made && wanted->size < PTRDIFF_MAX ? weft__alloc(wanted->size + 1) : NULL;
    int error = bytes ? 0 : weft_fail(WEFT_ENOMEM, "out of memory for a kernel");
    if (bytes) {
        *made =
            (program){memcpy(bytes, wanted->bytes, wanted->size), wanted->size, wanted->is_source};
        if (!made->is_source) error = weft__image_check(bytes, made->size);
        if (!error && !weft__tree_insert(&programs, made, compare_programs))
            error = weft_fail(WEFT_ENOMEM, "out of memory for a kernel");
    }
    if (error) {
        weft__free(bytes);
        weft__free(made);
    } else {
        *added = made;
    }
    return error;
}

static int intern_program(program **found, const program *wanted) {
    weft__lock_acquire(&programs_lock);
    program *known = weft__tree_find(&programs, wanted, compare_programs);
    int error = known ? 0 : add_program(found, wanted);
    if (known) *found = known;
    weft__lock_release(&programs_lock);
    return error;
}

typedef struct header_check {
    const weft__includes *includes;
    bool changed;
} header_check;

static void check_headers(void *arg) {
    header_check *self = arg;
    self->changed = weft__includes_changed(self->includes);
}

/* The program's mutex is held. Kernels that the host already has must keep their code. So a program
 * whose headers have changed is not compiled again, but gets a successor with the same source. */
static int add_successor_if_stale(program *self) {
    header_check check = {&self->includes};
    if (!self->successor && self->modules && self->includes.own)
        weft__run_safe(check_headers, &check);
    if (!check.changed) return 0;
    if (!(self->successor = weft__alloc(sizeof *self))) return WEFT_ENOMEM;
    *self->successor = (program){self->bytes, self->size, self->is_source};
    return 0;
}

/* ---- Modules. The program's mutex is held. ---- */

static void unload_module(weft__resource *resource) {
    module *self = weft__container(resource, module, resource);
    weft__cu.cuModuleUnload(self->handle);
    self->program->modules = NULL;
    weft__free(self->compiled);
    weft__free(self);
}

/* Devices of the same compute capability share one compiled image. */
static int find_image(module *self, weft__context *context) {
    if (!self->program->is_source) self->image = self->program->bytes;
    for (const module *each = self->program->modules; each; each = each->next)
        if (each->resource.context->device->info.capability == context->device->info.capability)
            self->image = each->image;
    if (self->image) return 0;
    int error =
        weft__compile(&self->compiled, &self->program->includes, self->program->bytes, context);
    self->image = self->compiled;
    return error;
}

static int find_module(const module **found, program *owner, weft__context *context) {
    for (*found = owner->modules; *found; *found = (*found)->next)
        if ((*found)->resource.context == context) return 0;
    module *made = weft__alloc(sizeof *made);
    if (!made) return WEFT_ENOMEM;
    *made = (module){.next = owner->modules, .program = owner};
    int error = find_image(made, context);
    if (!error) error = weft__compile_module(&made->handle, made->image, context);
    if (error) {
        weft__free(made->compiled);
        weft__free(made);
        return error;
    }
    if (weft__image_may_print(made->image)) context->prints = true;
    weft__resource_add(&made->resource, context, unload_module);
    *found = owner->modules = made;
    return 0;
}

/* ---- Functions. The program's mutex is held. ---- */

/* The driver reveals the number of parameters only by failing for an index past the last, and
 * NVIDIA's debugging tools report that failure as the program's error. So the driver is asked past
 * the last parameter only if the image does not give the count. */
static void read_parameters(weft__function *function, const char *image) {
    int in_image = function->parameter_count = weft__image_parameter_count(image, function->name);
    if (!weft__cu.cuFuncGetParamInfo) return;
    weft__cu_result result = 0;
    int count = 0;
    for (size_t offset, size; count != in_image; count++) {
        result = weft__cu.cuFuncGetParamInfo(function->handle, (size_t)count, &offset, &size);
        if (result) break;
        if (count < WEFT_GPU_MAX_ARGS) function->parameter_sizes[count] = (uint16_t)size;
    }
    if (result == WEFT__CU_INVALID_VALUE) function->parameter_count = count;
}

typedef struct lookup {
    weft__function *function;
    const module *module;
} lookup;

static int look_up(void *arg) {
    weft__function *function = ((lookup *)arg)->function;
    const module *source = ((lookup *)arg)->module;
    weft__cu_result result =
        weft__cu.cuModuleGetFunction(&function->handle, source->handle, function->name);
    if (result == WEFT__CU_NOT_FOUND)
        return weft_fail(WEFT_EINVAL, "there is no extern \"C\" kernel named %s", function->name);
    weft__cu_function handle = function->handle;
    int threads = 0, static_shared = 0;
    if (!result)
        result = weft__cu.cuFuncGetAttribute(&threads, WEFT__CU_FUNCTION_MAX_THREADS, handle);
    if (!result)
        result =
            weft__cu.cuFuncGetAttribute(&static_shared, WEFT__CU_FUNCTION_STATIC_SHARED, handle);
    function->most_threads = (unsigned)threads;
    function->most_shared_memory =
        source->resource.context->device->info.block_shared_memory - (size_t)static_shared;
    /* Without this a launch may ask for no more than 48 KiB. */
    if (!result)
        result = weft__cu.cuFuncSetAttribute(handle, WEFT__CU_FUNCTION_MAX_DYNAMIC_SHARED,
                                             (int)function->most_shared_memory);
    /* Without this a cluster may have no more than 8 blocks. A failure matters only to those. */
    if (!result && source->resource.context->device->info.capability >= WEFT__HOPPER)
        weft__cu.cuFuncSetAttribute(handle, WEFT__CU_FUNCTION_LARGE_CLUSTERS, true);
    if (!result) read_parameters(function, source->image);
    return weft__cu_check(result, "loading a kernel");
}

static void free_function(weft__resource *resource) {
    weft__free(weft__container(resource, weft__function, resource));
}

static const weft__function *function_in(const weft_gpu_kernel *kernel,
                                         const weft__context *context) {
    const weft__function *each = kernel->functions;
    while (each && each->resource.context != context) each = each->next;
    return each;
}

static int load_function(weft_gpu_kernel *kernel, weft__context *context) {
    if (function_in(kernel, context)) return 0;
    lookup job = {weft__alloc(sizeof *job.function)};
    if (!job.function) return WEFT_ENOMEM;
    *job.function = (weft__function){.next = kernel->functions, .name = kernel->name};
    int error = find_module(&job.module, kernel->program, context);
    if (!error) error = weft__context_run_blocking(context, look_up, &job);
    if (error) {
        weft__free(job.function);
        return error;
    }
    weft__resource_add(&job.function->resource, context, free_function);
    kernel->functions = job.function;
    return 0;
}

int weft__kernel_function(const weft__function **found, const weft_gpu_kernel *kernel,
                          weft__context *context) {
    int error = weft__generation_check(kernel->generation, "the kernel");
    if (error || (*found = function_in(kernel, context))) return error;
    weft__guard_lock(&kernel->program->mutex);
    error = load_function((weft_gpu_kernel *)kernel, context);
    weft__guard_unlock(&kernel->program->mutex);
    *found = function_in(kernel, context);
    return error;
}

/* ---- Kernels. ---- */

static int find_kernel(const weft_gpu_kernel **found, program *owner, const char *name,
                       weft__context *context) {
    for (weft_gpu_kernel *each = owner->kernels; each && each->generation == weft__gpu_generation;
         each = each->next) {
        if (strcmp(each->name, name) != 0) continue;
        *found = each;
        return load_function(each, context);
    }
    size_t size = strlen(name) + 1;
    weft_gpu_kernel *kernel = weft__alloc(sizeof *kernel + size);
    if (!kernel) return WEFT_ENOMEM;
    *kernel = (weft_gpu_kernel){owner->kernels, weft__gpu_generation, owner};
    memcpy(kernel->name, name, size);
    int error = load_function(kernel, context);
    if (error)
        weft__free(kernel);
    else
        *found = owner->kernels = kernel;
    return error;
}

/* Some editors start a text with a byte order mark, which the compilers refuse. */
static int get_kernel(const weft_gpu_kernel **kernel, program wanted, const char *name,
                      weft__context *context) {
    static const char mark[3] = {'\xef', '\xbb', '\xbf'};
    if (!kernel || !wanted.bytes || !name)
        return weft_fail(WEFT_EINVAL, "it needs a place, the kernel's code and its name");
    if (wanted.size >= sizeof mark && memcmp(wanted.bytes, mark, sizeof mark) == 0) {
        wanted.bytes += sizeof mark;
        wanted.size -= sizeof mark;
    }
    program *owner = NULL;
    int error = intern_program(&owner, &wanted);
    for (program *next; owner; owner = next) {
        weft__guard_lock(&owner->mutex);
        error = add_successor_if_stale(owner);
        next = owner->successor;
        if (!error && !next) error = find_kernel(kernel, owner, name, context);
        weft__guard_unlock(&owner->mutex);
    }
    return error;
}

int weft_gpu_kernel_get(const weft_gpu_kernel **kernel, const char *source, const char *name) {
    int error;
    weft__gpu_queue *queue = weft__gpu_queue_enter(&error);
    program wanted = {source, source ? strlen(source) : 0, true};
    if (queue) error = get_kernel(kernel, wanted, name, queue->stream->context);
    return weft__gpu_queue_leave(queue, __func__, error);
}

int weft_gpu_kernel_load(const weft_gpu_kernel **kernel, const void *image, size_t size,
                         const char *name) {
    int error;
    weft__gpu_queue *queue = weft__gpu_queue_enter(&error);
    if (queue) error = get_kernel(kernel, (program){image, size}, name, queue->stream->context);
    return weft__gpu_queue_leave(queue, __func__, error);
}
