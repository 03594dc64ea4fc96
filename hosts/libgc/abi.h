/* The part of the Boehm collector's binary interface, as of its version 8.2, that is offered here.
 * Its own header says what each name means, and docs/libgc.md says where this differs. */
#pragma once
#include <pthread.h>
#include <signal.h>
#include <stddef.h>

#pragma GCC visibility push(default)

typedef unsigned long GC_word;
enum { GC_SUCCESS, GC_DUPLICATE, GC_NO_MEMORY, GC_UNIMPLEMENTED };

/* ---- start.c ---- */

typedef void GC_warn_proc(char *format, GC_word arg);

int GC_is_init_called(void);
unsigned GC_get_version(void);
void GC_set_warn_proc(GC_warn_proc *warn);
GC_warn_proc *GC_get_warn_proc(void);
void GC_ignore_warn_proc(char *format, GC_word arg);
__attribute__((noreturn)) void GC_abort_on_oom(void);

/* ---- settings.c ---- */

extern int GC_all_interior_pointers, GC_java_finalization, GC_no_dls;

void GC_set_all_interior_pointers(int on);
int GC_get_all_interior_pointers(void);
void GC_register_displacement(size_t offset);
void GC_set_java_finalization(int on);
void GC_set_no_dls(int on);
void GC_set_handle_fork(int mode);
void GC_set_free_space_divisor(GC_word value);
void GC_set_dont_expand(int on);
void GC_set_max_heap_size(GC_word size);
int GC_expand_hp(size_t size);
void GC_disable(void);
void GC_enable(void);
int GC_is_disabled(void);

/* ---- allocate.c ---- */

typedef void *GC_oom_func(size_t size);

void *GC_malloc(size_t size);
void *GC_malloc_atomic(size_t size);
void *GC_malloc_ignore_off_page(size_t size);
void *GC_malloc_atomic_ignore_off_page(size_t size);
void *GC_malloc_uncollectable(size_t size);
void *GC_malloc_atomic_uncollectable(size_t size);
void *GC_malloc_many(size_t size);
void *GC_memalign(size_t alignment, size_t size);
void *GC_realloc(void *object, size_t size);
char *GC_strdup(const char *text);
char *GC_strndup(const char *text, size_t most);
void GC_free(void *object);
void *GC_base(void *address);
size_t GC_size(const void *object);
int GC_is_heap_ptr(const void *address);
void GC_set_oom_fn(GC_oom_func *fn);
GC_oom_func *GC_get_oom_fn(void);

/* ---- roots.c ---- */

typedef void GC_callback(void);

void GC_add_roots(void *begin, void *end);
void GC_remove_roots(void *begin, void *end);
void GC_clear_roots(void);
void GC_set_push_other_roots(GC_callback *push);
GC_callback *GC_get_push_other_roots(void);
void GC_push_all(void *begin, void *end);
void GC_push_all_eager(void *begin, void *end);

/* ---- finalize.c ---- */

typedef void GC_finalization_proc(void *object, void *data);

void GC_register_finalizer(void *object, GC_finalization_proc *fn, void *data,
                           GC_finalization_proc **old_fn, void **old_data);
void GC_register_finalizer_ignore_self(void *object, GC_finalization_proc *fn, void *data,
                                       GC_finalization_proc **old_fn, void **old_data);
void GC_register_finalizer_no_order(void *object, GC_finalization_proc *fn, void *data,
                                    GC_finalization_proc **old_fn, void **old_data);
int GC_invoke_finalizers(void);
int GC_general_register_disappearing_link(void **link, const void *object);
int GC_register_disappearing_link(void **link);
int GC_unregister_disappearing_link(void **link);

/* ---- threads.c ---- */

struct GC_stack_base {
    void *mem_base;
};

extern char *GC_stackbottom;

void GC_init(void);
void GC_allow_register_threads(void);
int GC_register_my_thread(const struct GC_stack_base *base);
int GC_unregister_my_thread(void);
int GC_thread_is_registered(void);
int GC_get_stack_base(struct GC_stack_base *base);
void *GC_get_my_stackbottom(struct GC_stack_base *base);
void GC_set_stackbottom(void *handle, const struct GC_stack_base *base);
void *GC_do_blocking(void *(*fn)(void *arg), void *arg);
int GC_get_suspend_signal(void);
int GC_pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*fn)(void *arg),
                      void *arg);
int GC_pthread_join(pthread_t thread, void **value);
int GC_pthread_detach(pthread_t thread);
int GC_pthread_cancel(pthread_t thread);
__attribute__((noreturn)) void GC_pthread_exit(void *value);
int GC_pthread_sigmask(int how, const sigset_t *set, sigset_t *old);
void *GC_dlopen(const char *path, int flags);

/* ---- usage.c ---- */

void GC_gcollect(void);
int GC_collect_a_little(void);
void GC_set_start_callback(GC_callback *fn);
GC_callback *GC_get_start_callback(void);
GC_word GC_get_gc_no(void);
size_t GC_get_heap_size(void);
size_t GC_get_free_bytes(void);
size_t GC_get_bytes_since_gc(void);
size_t GC_get_total_bytes(void);
void GC_get_heap_usage_safe(GC_word *heap, GC_word *unused, GC_word *unmapped, GC_word *recent,
                            GC_word *total);
size_t GC_get_prof_stats(GC_word *fields, size_t size);

#pragma GCC visibility pop
