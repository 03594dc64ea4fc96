/* Typed GPU arrays, and launches that learn from their arguments' types what they read and write.
 */
#pragma once
#include <algorithm>
#include <climits>
#include <iterator>
#include <vector>
#include <weft/cfunction.hpp>
#include <weft/error.hpp>
#include <weft/gc.hpp>
#include <weft/gpu.h>

namespace weft::gpu {

/* Elements on the task's device, which are kept alive wherever this object is, and are collected
 * afterwards. Counts and offsets are in elements. It cannot be copied, but a view shares it. */
template <class T> class array {
    static_assert(std::is_trivially_copyable_v<T>, "the elements are copied as bytes");
    using element = std::remove_const_t<T>;

  public:
    array() noexcept = default;
    array(array &&) noexcept = default; // NOLINT(bugprone-exception-escape): as for a handle
    array &operator=(array &&) noexcept = default;

    /* Of zeros. */
    explicit array(size_t count) : object(allocate(count)) { check(weft_gpu_fill(get(), "", 1)); }
    array(const T *values, size_t count) : object(allocate(count)) {
        check(weft_gpu_upload(get(), values, bytes(count)));
    }
    template <class Container, class = decltype(std::data(std::declval<const Container &>()))>
    explicit array(const Container &values) : array(std::data(values), std::size(values)) {}

    /* To and from the C API, for pinned and uninitialised arrays, products and other libraries. */
    static array from(weft_gpu_array *native) {
        array typed;
        typed.object.reset(native);
        return typed;
    }
    weft_gpu_array *get() const noexcept { return object.get(); }

    size_t size() const noexcept { return weft_gpu_array_size(get()) / sizeof(T); }
    array view(size_t first, size_t count) { return from(part(first, count)); }
    array<const T> view(size_t first, size_t count) const {
        return array<const T>::from(part(first, count));
    }

    void upload(const T *values, size_t count) {
        static_assert(!std::is_const_v<T>, "the array is read-only");
        check(weft_gpu_upload(get(), values, bytes(count)));
    }
    template <class Container> void upload(const Container &values) {
        upload(std::data(values), std::size(values));
    }
    void download(element *values, size_t count) const {
        check(weft_gpu_download(values, get(), bytes(count)));
    }
    std::vector<element> download() const {
        std::vector<element> values(size());
        download(values.data(), values.size());
        return values;
    }

  private:
    /* The C API refuses SIZE_MAX. */
    static size_t bytes(size_t count) {
        return count > SIZE_MAX / sizeof(T) ? SIZE_MAX : count * sizeof(T);
    }

    static weft_gpu_array *allocate(size_t count) {
        weft_gpu_array *made;
        check(weft_gpu_array_new(&made, bytes(count)));
        return made;
    }

    weft_gpu_array *part(size_t first, size_t count) const {
        weft_gpu_array *made;
        check(weft_gpu_array_view(&made, get(), bytes(first), bytes(count)));
        return made;
    }

    handle<weft_gpu_array> object;
};

template <class Container> array(const Container &) -> array<typename Container::value_type>;

/* {blocks, threads in each, bytes of dynamic shared memory}, or a weft_gpu_shape for more axes. */
struct shape : weft_gpu_shape {
    shape(const weft_gpu_shape &axes) : weft_gpu_shape(axes) {}
    template <class Blocks, class Threads, class Bytes = size_t>
    shape(Blocks blocks, Threads threads, Bytes shared = 0)
        : shape(weft_gpu_shape{{clamp(blocks), 1, 1}, {clamp(threads), 1, 1}, size_t(shared)}) {}

  private:
    template <class Count> static unsigned clamp(Count count) {
        return unsigned(std::min<uint64_t>(uint64_t(count), UINT_MAX));
    }
};

/* An extern "C" kernel of a CUDA C source, which is compiled once. */
class kernel {
  public:
    kernel(const char *source, const char *name) {
        check(weft_gpu_kernel_get(&native, source, name));
    }
    explicit kernel(const weft_gpu_kernel *loaded) noexcept : native(loaded) {}

    /* Queues the kernel. A const array is read, any other array is written, and other arguments are
     * copied, so each must have its parameter's type. */
    template <class... Args> void operator()(const shape &size, Args &&...args) const {
        const weft_gpu_arg arguments[] = {argument(args)..., {}};
        const size_t sizes[] = {sizeof args..., 0};
        weft_gpu_launch_options options{};
        options.size = sizeof options;
        options.value_sizes = sizes;
        check(weft_gpu_launch_with(native, &size, arguments, sizeof...(args), &options));
    }

    /* The block size that fills the device best, if a block of n threads needs shared_memory(n)
     * bytes of dynamic shared memory. */
    template <class Fn = size_t(int)> unsigned block_size(const Fn &shared_memory = none) const {
        unsigned threads;
        check(
            weft_gpu_occupancy(native, cfunction<size_t(int)>(std::cref(shared_memory)), &threads));
        return threads;
    }

  private:
    static size_t none(int /* threads */) { return 0; }

    template <class T> static weft_gpu_arg argument(const array<T> &read) {
        return {read.get(), nullptr, nullptr};
    }
    template <class T> static weft_gpu_arg argument(array<T> &written) {
        if (std::is_const_v<T>) return argument(std::as_const(written));
        return {nullptr, written.get(), nullptr};
    }
    template <class T> static weft_gpu_arg argument(const T &value) {
        static_assert(std::is_trivially_copyable_v<T>,
                      "a kernel takes GPU arrays and plain values");
        return {nullptr, nullptr, &value};
    }

    const weft_gpu_kernel *native;
};

/* The launches that record() makes, to be queued together by each call of the graph. */
class graph {
  public:
    template <class Fn, class = std::enable_if_t<!std::is_same_v<Fn, graph>>>
    explicit graph(const Fn &record) {
        detail::first_exception first;
        auto call = [&] { return first.capture(record) ? 0 : int(WEFT_ECANCELED); };
        weft_gpu_graph *made;
        int code = weft_gpu_graph_new(
            &made, [](void *arg) { return (*static_cast<decltype(call) *>(arg))(); }, &call);
        first.rethrow();
        check(code);
        object.reset(made);
    }

    void operator()() const { check(weft_gpu_graph_launch(object.get())); }

  private:
    handle<weft_gpu_graph> object;
};

inline void sync() { check(weft_gpu_sync()); }

} // namespace weft::gpu
