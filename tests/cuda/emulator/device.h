// What CUDA C needs to compile as C++. It is included before a program's unchanged source.
#pragma once
#include "kernel_api.h"

#define EMULATED
// g++ shows the checker no struct that a call takes from memory or returns to it, so a kernel must make no such call.
#define __global__ __attribute__((flatten))
#define __device__
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __align__(bytes) __attribute__((aligned(bytes)))
#define UNROLL
#define NO_UNROLL

namespace emulator {
// Grids and blocks have one dimension.
struct Position {
    unsigned x;
};
}  // namespace emulator

#define threadIdx (emulator::Position{emulator::thread_number()})
#define blockIdx (emulator::Position{emulator::block_number()})
#define __syncthreads() emulator::barrier(__LINE__)

#ifdef EMULATED_QUICKLY
#define __shared__ static thread_local
#define READABLE(start, bytes)
#define WRITABLE(start, bytes)
#define SHARED(start, bytes)
#else
#define __shared__ static
#define READABLE(start, bytes) emulator::declare(start, bytes, sizeof(*start), emulator::Access::readable)
#define WRITABLE(start, bytes) emulator::declare(start, bytes, sizeof(*start), emulator::Access::writable)
#define SHARED(start, bytes) emulator::declare(start, bytes, sizeof(*start), emulator::Access::shared)
#endif

extern "C" {
float expf(float), exp2f(float), expm1f(float), logf(float), log2f(float), log1pf(float), sqrtf(float), sinf(float), cosf(float);
float erff(float), tanhf(float), floorf(float), rintf(float), fabsf(float), powf(float, float), fmaf(float, float, float);
float fmodf(float, float), fmaxf(float, float), fminf(float, float);
}

#ifdef EMULATED_WITH_COUNTS
#define fmaf(a, b, c) (emulator::count_fma(), fmaf(a, b, c))
#endif

inline float __uint_as_float(unsigned bits) { return __builtin_bit_cast(float, bits); }
inline unsigned __float_as_uint(float x) { return __builtin_bit_cast(unsigned, x); }
inline int __ffs(int bits) { return __builtin_ffs(bits); }
inline int __popc(unsigned bits) { return __builtin_popcount(bits); }

inline void __syncwarp(unsigned mask = 0xffffffff) { emulator::sync_warp(mask); }
inline unsigned __ballot_sync(unsigned mask, int vote) { return emulator::ballot(mask, vote != 0); }

// The warp is cut into runs of `width` lanes, and `lane` counts within the caller's.
template <class T> T __shfl_sync(unsigned mask, T value, int lane, int width = 32) {
    const unsigned source = (threadIdx.x % 32 & -width) | (lane & (width - 1));
    return __builtin_bit_cast(T, emulator::shuffle(mask, __builtin_bit_cast(unsigned, value), source));
}

template <class T> T __shfl_xor_sync(unsigned mask, T value, int distance) {
    return __builtin_bit_cast(T, emulator::shuffle(mask, __builtin_bit_cast(unsigned, value), threadIdx.x % 32 ^ distance));
}

constexpr bool HAS_TENSOR_CORES = __CUDA_ARCH__ >= 800;
template <class T> T* global_pointer(unsigned long long address) { return reinterpret_cast<T*>(address); }

template <class T> T load_readonly(const T* source) {
    static_assert(alignof(T) == sizeof(T) && sizeof(T) <= 16, "it must move in one access");
#ifdef EMULATED_QUICKLY
    return *source;
#else
    T value;
    emulator::load_readonly(&value, source, sizeof(T));
    return value;
#endif
}

#ifdef EMULATED_QUICKLY
template <int BYTES> void copy_async(void* target, const void* source, int live) {
    if (live == BYTES) return void(__builtin_memcpy(target, source, BYTES));
    __builtin_memset(target, 0, BYTES);
    if (live > 0) __builtin_memcpy(target, source, live);
}

inline void commit_copies() {}
template <int PENDING> void wait_for_copies() {}
#else
template <int BYTES> void copy_async(void* target, const void* source, int live) {
    static_assert(BYTES == 4 || BYTES == 8 || BYTES == 16);
    emulator::copy_async(target, source, BYTES, live);
    if (!HAS_TENSOR_CORES) emulator::commit_copies(), emulator::wait_for_copies(0);
}

using emulator::commit_copies;
template <int PENDING> void wait_for_copies() { emulator::wait_for_copies(PENDING); }
#endif

inline unsigned pack_bf16(float low, float high) {
    const auto rounded = [](float x) { return x != x ? 0x7fffu : (__float_as_uint(x) + 0x7fffu + (__float_as_uint(x) >> 16 & 1u)) >> 16; };
    return rounded(low) | rounded(high) << 16;
}

inline float approximate_exp2(float x) { return x < -126.0f ? 0.0f : exp2f(x); }

inline void require_tensor_cores() {
    if (!HAS_TENSOR_CORES) emulator::fault("an instruction that needs sm_80");
}

// To nearest, with ties away from zero.
inline unsigned round_to_tf32(float x) {
    require_tensor_cores();
    return x != x ? 0x7fffffffu : (__float_as_uint(x) + 0x1000) & ~0x1fffu;
}

template <bool IS_TRANSPOSED> void load_matrices(unsigned (&words)[4], const void* row) {
    require_tensor_cores();
    IS_TRANSPOSED ? emulator::load_transposed_matrices(words, row) : emulator::load_matrices(words, row);
}

inline void multiply_tf32(float (&sums)[4], const unsigned (&lhs)[4], const unsigned (&rhs)[2]) {
    require_tensor_cores();
    emulator::multiply_tf32(sums, lhs, rhs);
}

inline void multiply_bf16(float (&sums)[4], const unsigned (&lhs)[4], const unsigned (&rhs)[2]) {
    require_tensor_cores();
    emulator::multiply_bf16(sums, lhs, rhs);
}

namespace emulator {

template <class... Parameters, Size... NUMBERS>
__attribute__((no_sanitize("thread"))) void call(void (*kernel)(Parameters...), void* const* values, Numbers<NUMBERS...>) {
    kernel(*static_cast<Parameters*>(values[NUMBERS])...);
}

template <auto KERNEL, class... Parameters> constexpr Kernel describe(void (*)(Parameters...)) {
    constexpr auto run = [](void* const* values) { call(KERNEL, values, Numbers<__integer_pack(sizeof...(Parameters))...>{}); };
    return {run, sizeof...(Parameters), {sizeof(Parameters)...}};
}

}  // namespace emulator

#define DESCRIBE(kernel) extern "C" __attribute__((visibility("default"))) const emulator::Kernel kernel##_described = emulator::describe<kernel>(kernel);
