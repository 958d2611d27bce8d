// The instructions that CUDA C has no words for, without headers. An emulator defines all of this instead.
typedef unsigned char u8;
typedef unsigned int u32;
typedef unsigned long long u64;

#define DEVICE __device__ __forceinline__
// Without the least number of blocks, the compiler may spill registers to fit one more block on a multiprocessor.
#define KERNEL(name) extern "C" __global__ void __launch_bounds__(THREADS, 1) name

#ifndef EMULATED
// These three tell an emulator which memory a kernel may touch.
#define READABLE(start, bytes)
#define WRITABLE(start, bytes)
#define SHARED(start, bytes)
#define UNROLL _Pragma("unroll")
#define NO_UNROLL _Pragma("unroll 1")

// Ampere brought `cp.async`, and tensor cores for bf16 and TF32.
constexpr bool HAS_TENSOR_CORES = __CUDA_ARCH__ >= 800;

// A pointer that the compiler knows to be global. One that is cast from an integer gets slower, generic accesses.
template <class T> DEVICE T* global_pointer(u64 address) { return static_cast<T*>(__cvta_global_to_generic(address)); }

// This is no generic lambda, since NVRTC can take one of those for a host function.
template <class Word, class T> DEVICE void load_as(T& value, const T* source) {
    const Word word = __ldg(reinterpret_cast<const Word*>(source));
    memcpy(&value, &word, sizeof(T));
}

// Reads global memory that nothing writes during the kernel, so the load may move above any store.
template <class T> DEVICE T load_readonly(const T* source) {
    static_assert(alignof(T) == sizeof(T) && sizeof(T) <= 16, "it must move in one access");
    T value;
    if constexpr (sizeof(T) == 1) load_as<u8>(value, source);
    if constexpr (sizeof(T) == 2) load_as<unsigned short>(value, source);
    if constexpr (sizeof(T) == 4) load_as<u32>(value, source);
    if constexpr (sizeof(T) == 8) load_as<uint2>(value, source);
    if constexpr (sizeof(T) == 16) load_as<uint4>(value, source);
    return value;
}

// Starts a copy of `live` bytes from global to shared memory, with zeros after them up to BYTES, which is 4, 8 or 16.
// Both addresses are aligned to BYTES, and only the live bytes need exist. Older GPUs copy at once.
template <int BYTES> DEVICE void copy_async(void* target, const void* source, int live) {
#if __CUDA_ARCH__ >= 800
    const u32 to = __cvta_generic_to_shared(target);
    const u64 from = __cvta_generic_to_global(source);
    if constexpr (BYTES == 16) {
        asm volatile("cp.async.cg.shared.global.L2::128B [%0], [%1], 16, %2;" ::"r"(to), "l"(from), "r"(live) : "memory");
    } else {
        asm volatile("cp.async.ca.shared.global [%0], [%1], %2, %3;" ::"r"(to), "l"(from), "n"(BYTES), "r"(live) : "memory");
    }
#else
    struct alignas(BYTES) Chunk {
        unsigned short of[BYTES / 2];
    } chunk = {};
    if (live == BYTES) {
        chunk = load_readonly(static_cast<const Chunk*>(source));
    } else {
        UNROLL for (int part = 0; part < BYTES / 2; part++) {
            if (2 * part < live) chunk.of[part] = load_readonly(static_cast<const unsigned short*>(source) + part);
        }
    }
    *static_cast<Chunk*>(target) = chunk;
#endif
}

// Closes a group of this thread's copies.
DEVICE void commit_copies() {
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.commit_group;" ::: "memory");
#endif
}

// Waits for all of this thread's groups but the latest PENDING. Other threads see the bytes only after a barrier.
template <int PENDING> DEVICE void wait_for_copies() {
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.wait_group %0;" ::"n"(PENDING) : "memory");
#endif
}

// Two floats as the nearest bf16s, with ties to even. A NaN stays one.
DEVICE u32 pack_bf16(float low, float high) {
#if __CUDA_ARCH__ >= 800
    u32 pair;
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
    return pair;
#else
    const auto rounded = [](float x) { return x != x ? 0x7fffu : (__float_as_uint(x) + 0x7fffu + (__float_as_uint(x) >> 16 & 1u)) >> 16; };
    return rounded(low) | rounded(high) << 16;
#endif
}

// One instruction, which is good to 2 ulp and flushes a subnormal result to zero.
DEVICE float approximate_exp2(float x) {
    asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
}

// The rest may be called only where HAS_TENSOR_CORES holds. All but the first need the whole warp.

DEVICE u32 round_to_tf32(float x) {
    u32 bits;
    asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(bits) : "f"(x));
    return bits;
}

// `ldmatrix` reads four matrices of 8 rows of 16 bytes from shared memory. Lane `l` names row `l % 8` of matrix `l / 8`.
// From each matrix it gets word `l % 4` of row `l / 4`, after transposing the matrix's 16-bit elements if IS_TRANSPOSED.
template <bool IS_TRANSPOSED> DEVICE void load_matrices(u32 (&words)[4], const void* row) {
    const u32 from = __cvta_generic_to_shared(row);
    if constexpr (IS_TRANSPOSED) {
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                     : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3]) : "r"(from) : "memory");
    } else {
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                     : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3]) : "r"(from) : "memory");
    }
}

#define MULTIPLY(shape_and_types)                                                                                                       \
    asm volatile("mma.sync.aligned." shape_and_types " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
                 : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])                                                           \
                 : "r"(lhs[0]), "r"(lhs[1]), "r"(lhs[2]), "r"(lhs[3]), "r"(rhs[0]), "r"(rhs[1]))

// Adds the product of a 16 by 8 and an 8 by 8 matrix to `sums`.
DEVICE void multiply_tf32(float (&sums)[4], const u32 (&lhs)[4], const u32 (&rhs)[2]) { MULTIPLY("m16n8k8.row.col.f32.tf32.tf32.f32"); }

// Adds the product of a 16 by 16 and a 16 by 8 matrix to `sums`.
DEVICE void multiply_bf16(float (&sums)[4], const u32 (&lhs)[4], const u32 (&rhs)[2]) { MULTIPLY("m16n8k16.row.col.f32.bf16.bf16.f32"); }
#endif
