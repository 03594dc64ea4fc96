/* Collected objects in C++, which keeps its data in malloc memory, where the collector does not
 * look: a handle that keeps an object alive wherever it is stored, make<T>, and an allocator. */
#pragma once
#include <cstring>
#include <functional>
#include <mutex>
#include <new>
#include <weft/error.hpp>
#include <weft/object.h>
#include <weft/self.h>
#include <weft/sync.hpp>

namespace weft {

/* A pointer that keeps its object alive. Where the collector would not find the handle, it retains
 * the object. Inside a collected object it does not, so cycles of handles are collected. */
template <class T> class handle {
  public:
    handle() noexcept = default;
    handle(T *object) { reset(object); }
    handle(const handle &other) { reset(other.get()); }
    // NOLINTNEXTLINE(bugprone-exception-escape): as for the assignment
    handle(handle &&other) noexcept { *this = std::move(other); }
    template <class U, class = std::enable_if_t<std::is_convertible_v<U *, T *>>>
    handle(const handle<U> &other) {
        reset(other.get());
    }
    ~handle() { replace(nullptr, nullptr); }

    handle &operator=(const handle &other) {
        if (this != &other) reset(other.get());
        return *this;
    }

    /* Ends the process if it has to retain the object, and there is no memory for that. */
    handle &operator=(handle &&other) noexcept { // NOLINT(bugprone-exception-escape)
        if (this == &other) return *this;
        if (other.retained && !weft_gc_scans(this))
            replace(other.get(), std::exchange(other.retained, nullptr));
        else
            reset(other.get());
        other.replace(nullptr, nullptr);
        return *this;
    }

    void reset(T *object = nullptr) {
        void *base = object && !weft_gc_scans(this) ? weft_gc_base(object) : nullptr;
        if (base) check(weft_gc_retain(base));
        replace(object, base);
    }

    /* Attaches the thread, so that the pointers in its registers and on its stack are found too. */
    T *get() const noexcept {
        weft_self_inline();
        __asm__ volatile("" : : : "memory"); /* so that the pointer is read afterwards */
        return pointer;
    }
    T *operator->() const noexcept { return get(); }
    std::add_lvalue_reference_t<T> operator*() const noexcept { return *get(); }
    explicit operator bool() const noexcept { return pointer; }
    friend bool operator==(const handle &a, const handle &b) noexcept {
        return a.pointer == b.pointer;
    }
    friend bool operator!=(const handle &a, const handle &b) noexcept {
        return a.pointer != b.pointer;
    }
    friend bool operator<(const handle &a, const handle &b) noexcept {
        return std::less<>()(a.pointer, b.pointer);
    }

  private:
    void replace(T *object, void *base) noexcept {
        void *released = std::exchange(retained, base);
        __asm__ volatile(""
                         :
                         : "r"(pointer)
                         : "memory"); /* keeps the old object alive up to here */
        pointer = object;
        __asm__ volatile(""
                         :
                         : "r"(this)
                         : "memory"); /* keeps that store, even in the destructor */
        if (released) weft_gc_release(released);
    }

    T *pointer = nullptr;
    void *retained = nullptr; /* the start of the object, if this handle has retained it */
};

namespace detail {

inline void *allocate(size_t size, size_t alignment) {
    return check(alignment <= 16 ? weft_gc_alloc(size)
                                 : weft_gc_alloc_aligned(WEFT_GC_CONSERVATIVE, size, alignment));
}

/* A base for objects that `new` is to put in memory that is a root. */
struct rooted {
    static void *operator new(size_t size, std::align_val_t alignment) {
        return check(weft_gc_malloc_root(size, size_t(alignment)));
    }
    static void *operator new(size_t size) { return operator new(size, std::align_val_t()); }
    static void *operator new[](size_t size) { return operator new(size); }
    static void *operator new[](size_t size, std::align_val_t alignment) {
        return operator new(size, alignment);
    }
    static void operator delete(void *memory) { weft_gc_free_root(memory); }
    static void operator delete(void *memory, std::align_val_t) { weft_gc_free_root(memory); }
    static void operator delete[](void *memory) { weft_gc_free_root(memory); }
    static void operator delete[](void *memory, std::align_val_t) { weft_gc_free_root(memory); }
};

template <class T> struct box : rooted {
    template <class... Args>
    explicit box(std::in_place_t, Args &&...args) : value(std::forward<Args>(args)...) {}
    T value;
};

/* The buffers that an allocator and its copies have given out, in a circular list. */
struct arena {
    struct buffer {
        buffer *previous, *next;
    } head{&head, &head};
    mutex lock;
};

} // namespace detail

/* A collected T. Its destructor runs as a finalizer, some time after it has become unreachable. */
template <class T, class... Args> handle<T> make(Args &&...args) {
    void *memory = detail::allocate(sizeof(T), alignof(T));
    T *object;
    if constexpr (std::is_constructible_v<T, Args...>)
        object = ::new (memory) T(std::forward<Args>(args)...);
    else
        object = ::new (memory) T{std::forward<Args>(args)...};
    if constexpr (!std::is_trivially_destructible_v<T>) {
        auto destroy = [](void *dead, void *) noexcept { static_cast<T *>(dead)->~T(); };
        if (int code = weft_gc_finalize(memory, destroy, nullptr)) {
            object->~T();
            throw error(code, "out of memory for registering a destructor");
        }
    }
    return object;
}

/* For a standard container of collected pointers. The buffers are collected objects, which the
 * allocator keeps alive through a handle. So they last wherever the container is, and yet a cycle
 * through a container in a collected object is collected. */
template <class T> class allocator {
  public:
    using value_type = T;
    using propagate_on_container_move_assignment = std::true_type;
    using propagate_on_container_swap = std::true_type;

    allocator() : arena(make<detail::arena>()) {}
    /* There is no move, since a container still uses its allocator after it has been moved from.
     * A copy may not throw, and so ends the process if there is no memory to retain the arena. */
    // NOLINTBEGIN(bugprone-exception-escape)
    allocator(const allocator &) noexcept = default;
    allocator &operator=(const allocator &) noexcept = default;
    template <class U> allocator(const allocator<U> &other) noexcept : arena(other.arena) {}
    // NOLINTEND(bugprone-exception-escape)
    allocator select_on_container_copy_construction() const { return {}; }

    T *allocate(size_t count) {
        if (count > (PTRDIFF_MAX - header()) / sizeof(T)) throw std::bad_array_new_length();
        auto *added =
            static_cast<buffer *>(detail::allocate(header() + count * sizeof(T), alignof(T)));
        if (may_hold_its_allocator(count)) check(weft_gc_retain(added));
        std::lock_guard<mutex> guard(arena->lock);
        *added = {&arena->head, arena->head.next};
        added->previous->next = added->next->previous = added;
        return static_cast<T *>(static_cast<void *>(added + header() / sizeof(buffer)));
    }

    void deallocate(T *elements, size_t count) noexcept {
        buffer *removed =
            static_cast<buffer *>(static_cast<void *>(elements)) - header() / sizeof(buffer);
        std::lock_guard<mutex> guard(arena->lock);
        removed->previous->next = removed->next;
        removed->next->previous = removed->previous;
        if (may_hold_its_allocator(count)) weft_gc_release(removed);
        /* Otherwise one stale pointer would keep a whole dead tree or list alive. */
        std::memset(removed, 0, header() + count * sizeof(T));
    }

    /* An erased element must keep nothing alive. */
    template <class U> void destroy(U *element) noexcept {
        element->~U();
        std::memset(const_cast<void *>(static_cast<const void *>(element)), 0, sizeof(U));
    }

    template <class U> bool operator==(const allocator<U> &other) const noexcept {
        return arena == other.arena;
    }
    template <class U> bool operator!=(const allocator<U> &other) const noexcept {
        return arena != other.arena;
    }

  private:
    template <class U> friend class allocator;
    using buffer = detail::arena::buffer;
    static constexpr size_t header() {
        return alignof(T) > sizeof(buffer) ? alignof(T) : sizeof(buffer);
    }

    /* The state of a shared_ptr or a promise contains the only copy of its allocator, and so has to
     * be a root. Such states have virtual functions, and a container's nodes do not. */
    static bool may_hold_its_allocator(size_t count) {
        return std::is_polymorphic_v<T> && count == 1;
    }

    handle<detail::arena> arena;
};

} // namespace weft

template <class T> struct std::hash<weft::handle<T>> {
    size_t operator()(const weft::handle<T> &key) const noexcept { return hash<T *>()(key.get()); }
};
