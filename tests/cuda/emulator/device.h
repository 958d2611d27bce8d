// What CUDA C needs to compile as C++. It is included before a program's unchanged source.
#pragma once
#include "kernel_api.h"

#define EMULATED
#define __global__
#define __device__
#define __forceinline__ inline
#define __launch_bounds__(threads)
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __shared__ static
#define UNROLL
#define NO_UNROLL


#define threadIdx (emulator::Position{emulator::thread_number()})
#define blockIdx (emulator::Position{emulator::block_number()})
#define __syncthreads() emulator::barrier(__LINE__)

#define READABLE(start, bytes) emulator::declare(start, bytes, sizeof(*start), emulator::Access::readable)
#define WRITABLE(start, bytes) emulator::declare(start, bytes, sizeof(*start), emulator::Access::writable)
#define SHARED(start, bytes) emulator::declare(start, bytes, sizeof(*start), emulator::Access::shared)

extern "C" {
float expf(float), expm1f(float), logf(float), log1pf(float), sqrtf(float), sinf(float), cosf(float), erff(float);
float tanhf(float), floorf(float), rintf(float), fabsf(float), powf(float, float), fmaf(float, float, float);
float fmodf(float, float);
}

inline float __uint_as_float(unsigned bits) { return __builtin_bit_cast(float, bits); }
inline unsigned __float_as_uint(float x) { return __builtin_bit_cast(unsigned, x); }

template <class T> T __shfl_xor_sync(unsigned mask, T value, int distance) {
    return __builtin_bit_cast(T, emulator::shuffle(mask, __builtin_bit_cast(unsigned, value), distance));
}

constexpr bool HAS_TENSOR_CORES = true;
template <class T> T* global_pointer(unsigned long long address) { return reinterpret_cast<T*>(address); }
template <class T> T load_readonly(const T* source) { return *source; }
template <int BYTES> void copy_async(void* target, const void* source, int live);
void commit_copies();
template <int PENDING> void wait_for_copies();
template <bool IS_TRANSPOSED> void load_matrices(unsigned (&words)[4], const void* row);
void multiply_bf16(float (&sums)[4], const unsigned (&lhs)[4], const unsigned (&rhs)[2]);

inline unsigned pack_bf16(float low, float high) {
    const auto rounded = [](float x) { return x != x ? 0x7fffu : (__float_as_uint(x) + 0x7fffu + (__float_as_uint(x) >> 16 & 1u)) >> 16; };
    return rounded(low) | rounded(high) << 16;
}

// To nearest, with ties away from zero.
inline unsigned round_to_tf32(float x) { return x != x ? 0x7fffffffu : (__float_as_uint(x) + 0x1000) & ~0x1fffu; }
using emulator::multiply_tf32;

namespace emulator {

// Grids and blocks have one dimension.
struct Position {
    unsigned x;
};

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
