// What emulated kernels call. It includes nothing, since their names would collide with the library's.
#pragma once

namespace emulator {

using Size = decltype(sizeof(0));
template <Size...> struct Numbers {};

enum class Access { readable, writable, shared };

struct Kernel {
    void (*run)(void* const* parameters);
    Size parameter_count;
    Size parameter_bytes[4];
};

// Prints the fault and ends the process, so that no caller can ignore it.
[[noreturn]] __attribute__((cold)) void fault(const char* what);

// These two are constant for as long as a kernel's function runs.
__attribute__((const)) unsigned thread_number();
__attribute__((const)) unsigned block_number();
void barrier(int line);
void declare(const void* start, Size bytes, Size element_bytes, Access access);
void count_fma();

void load_readonly(void* value, const void* source, Size bytes);
void copy_async(void* target, const void* source, int bytes, int live);
void commit_copies();
void wait_for_copies(int pending);

// The rest need the whole warp.
void sync_warp(unsigned mask);
unsigned shuffle(unsigned mask, unsigned value, unsigned source_lane);
unsigned ballot(unsigned mask, bool vote);
void load_matrices(unsigned (&words)[4], const void* row);
void load_transposed_matrices(unsigned (&words)[4], const void* row);
void multiply_tf32(float (&sums)[4], const unsigned (&lhs)[4], const unsigned (&rhs)[2]);
void multiply_bf16(float (&sums)[4], const unsigned (&lhs)[4], const unsigned (&rhs)[2]);

}  // namespace emulator
