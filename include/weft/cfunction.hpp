/* A capturing lambda as a C function pointer. */
#pragma once
#include <functional>
#include <memory>
#include <string>
#include <weft/cfunction.h>
#include <weft/error.hpp>
#include <weft/gc.hpp>

namespace weft {

/* How a signature spells a struct that is passed by value. The host specialises it:
 *     template <> inline constexpr const char *weft::struct_type<point> = "{f64,f64}"; */
template <class T> inline constexpr const char *struct_type = nullptr;

namespace detail {

template <class T> std::string type_name() {
    if constexpr (std::is_void_v<T>) {
        return "void";
    } else if constexpr (std::is_pointer_v<T> || std::is_reference_v<T>) {
        return "ptr";
    } else if constexpr (std::is_enum_v<T>) {
        return type_name<std::underlying_type_t<T>>();
    } else if constexpr (std::is_arithmetic_v<T>) {
        static_assert(sizeof(T) <= 8, "a cfunction takes numbers of up to 64 bits");
        const char *kind = std::is_floating_point_v<T> ? "f" : std::is_signed_v<T> ? "i" : "u";
        return kind + std::to_string(8 * sizeof(T));
    } else {
        static_assert(std::is_trivially_copyable_v<T> && struct_type<T>,
                      "a class by value must be a plain struct, and have a weft::struct_type");
        const weft_signature *alone;
        check(weft_signature_parse(&alone, (struct_type<T> + std::string("()")).c_str()));
        if (weft_signature_result(alone)->size != sizeof(T))
            check(weft_fail(WEFT_EINVAL, "%s does not describe a struct of %zu bytes",
                            struct_type<T>, sizeof(T)));
        return struct_type<T>;
    }
}

template <class Result, class... Args> const weft_signature *parse_signature() {
    std::string arguments;
    ((arguments += (arguments.empty() ? "" : ",") + type_name<Args>()), ...);
    const weft_signature *signature;
    check(weft_signature_parse(&signature, (type_name<Result>() + "(" + arguments + ")").c_str()));
    return signature;
}

/* Only for its type: the signature that std::function deduces. */
template <class Signature> Signature *signature_of(std::function<Signature> *deduced);

} // namespace detail

/* Owns a managed cfunction and its callable, which may allocate, wait and throw. The signature is
 * deduced, except for a generic lambda: cfunction<int(int)>. */
template <class Signature> class cfunction;

template <class Result, class... Args> class cfunction<Result(Args...)> {
  public:
    using pointer = Result (*)(Args...);

    template <class Fn, class = std::enable_if_t<!std::is_same_v<Fn, cfunction>>>
    explicit cfunction(Fn fn) {
        using box = detail::box<Fn>;
        static const weft_signature *signature = detail::parse_signature<Result, Args...>();
        Result (*target)(Args..., box *) = [](Args... args, box *self) -> Result {
            return static_cast<Result>(self->value(std::forward<Args>(args)...));
        };
        callable = {new box(std::in_place, std::move(fn)),
                    [](void *self) { delete static_cast<box *>(self); }};
        weft_fn made;
        check(weft_cfunction_new(&made, signature, reinterpret_cast<weft_fn>(target),
                                 callable.get(), 0));
        code.reset(reinterpret_cast<void *>(made));
    }

    /* Valid until this object, or the one that it is moved to, is destroyed. */
    pointer get() const noexcept { return reinterpret_cast<pointer>(code.get()); }
    operator pointer() const noexcept { return get(); }

  private:
    using owner = std::unique_ptr<void, void (*)(void *)>;
    owner callable{nullptr, nullptr};
    owner code{nullptr, [](void *made) { weft_cfunction_free(reinterpret_cast<weft_fn>(made)); }};
};

template <class Fn, class Deduced = decltype(std::function(std::declval<Fn>()))>
cfunction(Fn)
    -> cfunction<std::remove_pointer_t<decltype(detail::signature_of(std::declval<Deduced *>()))>>;

} // namespace weft
